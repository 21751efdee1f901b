"""An o200k-like token count that needs no tokenizer.

A text costs the sum of fitted weights: one for each byte, one for each pair of neighbouring byte classes (which is
where tokens begin), and one for each character's Unicode page. Every pass over the text runs in C.
After a change to `features` or the classes, run benchmarks/estimate_fit.py. `rare` adds what garbled text costs.
"""

import re
import sys
from zlib import adler32

from foldlog.meter.rare import rare_tokens
from foldlog.meter.text_weights import BYTE_WEIGHTS, LONG_NUMBER_WEIGHT, PAGE_WEIGHTS, PAIR_WEIGHTS

UNIT = 64  # weights are in 64ths of a token
LONG_NUMBER = b"\x11\x11\x11"  # three more digits after a digit: a token holds three at most

# A byte has one class as the first of a pair and one as the second, grouped by what predicts o200k best.
# Classes 1 to 13 are listed; 0 is the edge of the text, 14 any other ASCII and 15 the rest.
_EITHER = (b"0123456789", b" ", b"\n\r", b"ABCDEFGHIJKLMNOPQRSTUVWXYZ")
_FIRST = (*_EITHER, b"beno", b"ajux", b"i", b"dflrst", b"chkpqvwz", b"gmy", b"\"'(./\\", b"),:>_{", b"\t#*-;=~")
_SECOND = (*_EITHER, b"e", b"ho", b"iky", b"alrstu", b"bcdfgmnpw", b"jqvxz", b"\"'(", b"\\_", b"\t#*-.=>~")


def _classes(groups: tuple[bytes, ...]) -> list[int]:
    listed = {byte: number for number, group in enumerate(groups, 1) for byte in group}
    return [listed.get(byte, 14) for byte in range(128)] + [15] * 128


_CLASSES = bytes(second << 4 | first for first, second in zip(_classes(_FIRST), _classes(_SECOND), strict=True))
_HIGH_BYTE = 3 if sys.byteorder == "little" else 2  # past the BOM; naming a byte order takes a slower codec path
_from_bytes = int.from_bytes

# Lao and Odia share their pages with Thai and Tamil, which o200k knows far better: page, UTF-8 lead, extra weight.
_COSTLY_SCRIPTS = ((0x0E, b"\xe0\xba", 100), (0x0E, b"\xe0\xbb", 100), (0x0B, b"\xe0\xac", 50), (0x0B, b"\xe0\xad", 50))
_LONG, _STRIDE = 64, 16
_LETTER_CLASSES = range(4, 11)
_IS_LETTER = bytes(pair & 15 in _LETTER_CLASSES for pair in range(256))
_STARTS_WORD = bytes(_IS_LETTER[pair] and pair >> 4 not in _LETTER_CLASSES for pair in range(256))
# Padding and masks: one character many times over. Rules of dashes and the like are left to the weights.
_RUN = re.compile(r"([A-Za-z\"$&'(),<>?@\[\\\]^`{|}])\1{47,}")
_SAMPLED_RUN = re.compile(r"([^\s\d#*./=_-])\1\1\1")
_MERGES_WELL = "abcdefhiklmorsvxyABCEFILMOXY\"$'(),<>?@\\^|"


def estimate_text(text: str) -> int:
    """About 1.05 times what o200k counts for an agent's messages. Only the empty text costs nothing."""
    if not text:
        return 0
    extra_tokens = 0
    if len(text) >= _LONG and _has_run(text):
        extra_tokens = sum(len(run[0]) // (4 if run[1] in _MERGES_WELL else 2) for run in _RUN.finditer(text))
        text = _RUN.sub(" ", text)
    data, pairs, pages = features(text)
    weights = data.translate(BYTE_WEIGHTS) + pairs.translate(PAIR_WEIGHTS)
    if pages:
        weights += pages.translate(PAGE_WEIGHTS)
        extra_tokens += sum(data.count(lead) * extra for page, lead, extra in _COSTLY_SCRIPTS if page in pages) // UNIT
        extra_tokens += rare_tokens(text, pages)
    total = UNIT // 2 + pairs.count(LONG_NUMBER) * LONG_NUMBER_WEIGHT
    total += _sum(weights, 256)
    return extra_tokens + max(total // UNIT, _least(pairs) if len(pairs) > _LONG else 1)


def _has_run(text: str) -> bool:
    samples = _SAMPLED_RUN.finditer(text[::_STRIDE])
    return any(_RUN.search(text, sample.start() * _STRIDE, sample.end() * _STRIDE) for sample in samples)


def _least(pairs: bytes) -> int:
    """The weights suit ordinary text. A few words repeated can fool them, but each word is still a token."""
    words, letters = _sum(pairs.translate(_STARTS_WORD), 65_000), _sum(pairs.translate(_IS_LETTER), 65_000)
    # Letters that never break into words, as in a DNA sequence, take a token for every two.
    return max(words, letters * 2 // 9, (letters - 10 * words) * 3 // 5)


def _sum(values: bytes, stretch: int) -> int:
    """Adler-32's low half is the plain sum of a stretch of bytes, while that stays below 65,521."""
    if len(values) <= stretch:
        return adler32(values, 0) & 0xFFFF
    return sum([adler32(values[start : start + stretch], 0) & 0xFFFF for start in range(0, len(values), stretch)])


def features(text: str) -> tuple[bytes, bytes, bytes]:
    """The text's bytes, its pairs of classes, and the high byte of each UTF-16 unit (none for ASCII)."""
    pages = b""
    if not text.isascii():
        for line in "─━═":  # drawn lines merge into long tokens, as dashes do
            if line in text:
                text = text.replace(line * 2, "---")
        pages = text.encode("utf-16", "surrogatepass")[_HIGH_BYTE::2]
    data = text.encode("utf-8", "surrogatepass")
    # A shift of half a byte puts each byte's first class beside the next one's second class.
    pairs = (_from_bytes(data.translate(_CLASSES)) << 4).to_bytes(len(data) + 1)
    return data, pairs, pages
