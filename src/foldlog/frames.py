"""Putting conversation text inside a prompt: it cannot close its frame, and it can be cut to size."""

import re
from collections.abc import Callable, Sequence

Count = Callable[[str], int]

# Every tag that foldlog frames text with.
_OWN_TAG = re.compile(r"<(?=\s{0,8}/?\s{0,8}(?:foldlog-[a-z]+|said|pinned|recap|attached|earlier)\b)", re.IGNORECASE)
_MAX_CHARACTERS_PER_TOKEN = 32


def inert(text: str) -> str:
    return _OWN_TAG.sub("&lt;", text) if "<" in text else text


def one_line(text: str, width: int) -> str:
    line = " ".join(text[: 4 * width].split())
    return inert(line if len(line) <= width and len(text) <= 4 * width else line[: width - 1] + "…")


def omission(start: int, end: int) -> str:
    return f" […{end - start} characters left out…] "


def clip(text: str, tokens: int, count: Count, gap: Callable[[int, int], str] = omission) -> str:
    """Keep the beginning and the end, with `gap(start, end)` for the rest. The gap stays even if nothing else fits."""
    sample = text[: max(tokens, 1) * _MAX_CHARACTERS_PER_TOKEN]
    size = count(sample)
    if size <= tokens and len(sample) == len(text):
        return text
    kept = min(len(sample) * max(tokens, 0) // max(size, 1), len(text) - 1)
    while True:
        start, end = kept * 3 // 5, len(text) - kept * 2 // 5
        clipped = text[:start] + gap(start, end) + text[end:]
        size = count(clipped)
        if size <= tokens or kept <= 0:
            return clipped
        kept = int(kept * min(0.97, tokens / size))


def fair_share(sizes: Sequence[int], total: int) -> int:
    """The highest cap under which the sizes add up to at most `total`."""
    for done, size in enumerate(sorted(sizes)):
        share = total // (len(sizes) - done)
        if size > share:
            return max(share, 0)
        total -= size
    return max(sizes, default=0)
