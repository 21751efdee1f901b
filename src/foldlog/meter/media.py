"""What an image, a document or a recording costs. Its base64 is never counted as text."""

import binascii
import io
from math import ceil

from foldlog.content import Media

UNSEEN_IMAGE = 4784


def media_tokens(media: Media) -> int:
    import imagesize

    try:
        head = binascii.a2b_base64(media.data[media.data.find(",", 0, 256) + 1 :][:65536])
    except ValueError:
        return UNSEEN_IMAGE
    width, height = imagesize.get(io.BytesIO(head))
    return min(UNSEEN_IMAGE, max(1120, ceil(width / 28) * ceil(height / 28))) if width > 0 else UNSEEN_IMAGE
