"""What an image, a document or a recording costs, in the provider's tokens. Its base64 is never counted as text.

No model is known here, so each figure is about the highest that the large providers charge by default.
"""

import io
import re
import zlib
from math import ceil

from foldlog.content import Media
from foldlog.meter.text import estimate_text

SMALLEST_IMAGE = 1120  # Gemini's flat price
LARGEST_IMAGE = 4784  # Claude scales a larger image down to this
PAGE = 3000  # a page goes in twice, as its text and as its picture
AUDIO_SECOND = 32
UNSEEN = {"image": LARGEST_IMAGE, "file": 5 * PAGE, "audio": 60 * AUDIO_SECOND}

_HEAD = 400_000  # characters; a camera puts a preview and a colour profile before the dimensions
_BYTES_PER_PAGE = 30_000
_SPEECH_BYTES_PER_SECOND = 4000  # 32 kbit/s: a low rate errs toward a long recording
_MAX_INFLATED = 32 << 20
_PDF_PAGE = rb"/Type\s*/Page\b"
_PDF_PACKED_OBJECTS = rb"(?s)/ObjStm\b.{0,300}?stream\r?\n"


def media_tokens(media: Media) -> int:
    start = media.data.find(",", 0, 256) + 1  # past a data: URL's header
    head = _decode(media.data[start : start + _HEAD])
    if not head:
        return UNSEEN[media.kind]
    if media.kind == "audio":
        return _audio_tokens(head, (len(media.data) - start) * 3 // 4)
    if media.kind == "image":
        return _image_tokens(head) or LARGEST_IMAGE
    return _image_tokens(head) or _file_tokens(_decode(media.data[start:])) or UNSEEN["file"]


def _decode(text: str) -> bytes:
    from base64 import urlsafe_b64decode  # takes either alphabet

    text = "".join(text.split()) + "=="
    try:
        return urlsafe_b64decode(text[: len(text) // 4 * 4])
    except ValueError:
        return b""


def _image_tokens(head: bytes) -> int | None:
    import imagesize  # type: ignore[import-untyped]

    width, height = imagesize.get(io.BytesIO(head), exif_rotation=False)
    if width <= 0 or height <= 0:
        return None
    patches = -(-width // 28) * -(-height // 28)  # Claude's; newer GPT models charge less for the same area
    tiles = min(8, -(-width // 512) * -(-height // 512))  # GPT-4o's
    return int(min(LARGEST_IMAGE, max(SMALLEST_IMAGE, patches, 85 + 170 * tiles)))


def _audio_tokens(head: bytes, size: int) -> int:
    stated_rate = int.from_bytes(head[28:32], "little") if head[8:16] == b"WAVEfmt " else 0
    return ceil(size / (stated_rate or _SPEECH_BYTES_PER_SECOND)) * AUDIO_SECOND


def _file_tokens(data: bytes) -> int:
    pages = 0
    if b"%PDF-" in data[:1024]:
        pages = _pdf_pages(data)
    elif b"\0" not in data:  # a text file, which the provider decodes and reads
        return estimate_text(data.decode(errors="replace"))
    return PAGE * (pages or ceil(len(data) / _BYTES_PER_PAGE))


def _pdf_pages(data: bytes) -> int:
    """Page objects, loose or packed in compressed streams. Zero when encryption hides them."""
    pages = len(re.findall(_PDF_PAGE, data))
    room = _MAX_INFLATED
    for packed in re.split(_PDF_PACKED_OBJECTS, data)[1:]:
        try:
            objects = zlib.decompressobj().decompress(packed, room)
        except zlib.error:
            continue
        pages += len(re.findall(_PDF_PAGE, objects))
        room -= len(objects)
        if not room:
            break
    return pages
