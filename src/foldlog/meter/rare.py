"""Letters that the tokenizer hardly knows, in scripts that it knows well. Garbled text is full of them."""

import re
from functools import cache

from foldlog.meter.common_letters import COMMON_LETTERS

# Greek and Cyrillic, Han, Hangul, half-width kana, and the Han beyond 16 bits.
SCRIPTS = ((0x370, 0x52F), (0x4E00, 0x9FFF), (0xAC00, 0xD7A3), (0xFF61, 0xFFDC), (0x20000, 0x3FFFF))
_PAGES = {page for first, last in SCRIPTS[:-1] for page in range(first >> 8, (last >> 8) + 1)} | {0xD8}
_OTHER_PAGES = bytes(set(range(256)) - _PAGES)
_TOKENS_EACH = 1.5  # on top of what a common letter costs


def rare_tokens(text: str, pages: bytes) -> int:
    """`pages` holds the high byte of each of the text's UTF-16 units."""
    return round(_TOKENS_EACH * len(_rare().findall(text))) if pages.translate(None, _OTHER_PAGES) else 0


@cache
def _rare() -> re.Pattern[str]:
    scripts = "".join(f"{chr(first)}-{chr(last)}" for first, last in SCRIPTS)
    return re.compile(f"[{scripts}](?<![{COMMON_LETTERS}])")
