import base64
import io
import random
import struct
import subprocess
import sys
import wave
import zlib

import pytest

from foldlog.content import Media
from foldlog.meter.media import media_tokens
from foldlog.meter.models import family_scale, table_window
from foldlog.meter.text import estimate_text

NOISE = random.Random(0).randbytes(900_000)


def tokens(kind, data):
    return media_tokens(Media(kind, base64.b64encode(data).decode()))


def png(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header))


def pdf(pages, packed):
    objects = b"<< /Type /Pages >>" + b"<</Type/Page/Parent 1 0 R>>" * pages
    if packed:
        objects = b"2 0 obj <</Type/ObjStm/Filter/FlateDecode>>\nstream\r\n" + zlib.compress(objects) + b"\nendstream"
    return b"%PDF-1.7\n" + objects + b"\n%%EOF"


@pytest.mark.parametrize(
    ("width", "height", "expected"),
    [(16, 16, 1120), (1280, 800, 46 * 29), (1920, 1080, 69 * 39), (513, 1537, 85 + 8 * 170), (8000, 6000, 4784)],
)
def test_an_image_costs_what_the_dearest_provider_charges_whatever_its_weight(width, height, expected):
    assert tokens("image", png(width, height)) == tokens("image", png(width, height) + NOISE) == expected


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
@pytest.mark.parametrize("prefix", ["", "data:image/jpeg;base64,"])
def test_dimensions_are_found_behind_a_cameras_metadata(encode, prefix):
    profile = b"\xff\xe2" + struct.pack(">H", 60_002) + NOISE[:60_000]
    frame = b"\xff\xc0" + struct.pack(">HBHHB", 17, 8, 1080, 1920, 3)
    jpeg = b"\xff\xd8" + profile * 3 + frame + NOISE
    assert media_tokens(Media("image", prefix + encode(jpeg).decode())) == 69 * 39


@pytest.mark.parametrize("data", ["", "A", "not an image", "é\ud83d", "data:image/png;base64,", "QUJD" * 20])
def test_an_unreadable_image_costs_as_much_as_the_largest(data):
    assert media_tokens(Media("image", data)) == 4784


def test_what_the_provider_fetches_has_a_fixed_cost():
    assert [media_tokens(Media(kind)) for kind in ("file", "audio")] == [15_000, 1920]


@pytest.mark.parametrize("packed", [False, True])
def test_a_pdf_costs_by_its_pages(packed):
    assert tokens("file", pdf(7, packed)) == tokens("file", pdf(7, packed) + NOISE) == 7 * 3000


def test_a_pdf_with_hidden_pages_costs_by_its_size():
    assert tokens("file", b"%PDF-1.7 <</Type/ObjStm>>stream\n" + NOISE[:290_000]) == 10 * 3000


def test_a_text_file_costs_what_it_says_and_a_picture_what_it_shows():
    text = "The shop opens at nine. " * 1000
    assert tokens("file", text.encode()) == estimate_text(text)
    assert tokens("file", png(1920, 1080)) == 69 * 39


@pytest.mark.parametrize("rate", [8000, 44_100])
def test_a_recording_costs_by_its_length(rate):
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, rate, 0, "NONE", ""))
        sound.writeframes(bytes(rate * 19))  # 9.5 seconds
    assert tokens("audio", file.getvalue()) == 10 * 32


def test_compressed_audio_is_taken_for_speech():
    assert tokens("audio", b"ID3" + NOISE[:239_000]) == 60 * 32


@pytest.mark.parametrize(
    ("scale", "models"),
    [
        (1.0, [None, "", "gpt-4o", "gpt-5.5", "o3", "house-model", "magnum-opus"]),
        (1.1, ["deepseek-v4-flash"]),
        (1.3, ["claude-3-5-sonnet-20241022", "claude-sonnet-4-20250514", "claude-opus-4-6", "claude-4-sonnet"]),
        (1.3, ["anthropic/claude-sonnet-4.5", "us.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-opus-4@20250514"]),
        (1.7, ["claude-opus-4-7", "claude-opus-4.10", "Claude-Sonnet-5", "claude-fable-5-1", "claude", "opus"]),
    ],
)
def test_family_scale(scale, models):
    assert {model: family_scale(model) for model in models} == dict.fromkeys(models, scale)


@pytest.mark.parametrize(
    ("window", "models"),
    [
        (128_000, ["gpt-4o", "GPT-4o-mini", "openai:gpt-4o", "gpt-5-chat-latest"]),
        (272_000, ["gpt-5", "gpt-5-mini", "gpt-5.2", "openrouter/openai/gpt-5"]),
        (922_000, ["gpt-5.4", "gpt-5.5", "gpt-5.6-terra"]),
        (200_000, ["claude-sonnet-4-5", "anthropic/claude-sonnet-4.5", "us.anthropic.claude-haiku-4-5-20251001-v1:0"]),
        (1_000_000, ["gpt-4.1", "claude-opus-4-6"]),
        (1_048_576, ["gemini-2.5-pro", "models/gemini-2.5-flash"]),
        (None, ["", "house-model", "gpt-99", "claude-opus-4-10", "gpt-4o-homemade"]),
        (None, ["deepseek-r1:8b", "deepseek-r1-distill-qwen-7b", "ollama/gpt-oss-20b"]),
    ],
)
def test_table_window(window, models):
    assert {model: table_window(model) for model in models} == dict.fromkeys(models, window)


def test_the_libraries_load_only_when_needed():
    code = (
        "import sys, foldlog.meter.media, foldlog.meter.models; print({'imagesize', 'genai_prices'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
