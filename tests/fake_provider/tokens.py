"""The provider's own token count, roughly o200k's, and its prompt cache."""

import json
import math
import re
from typing import NamedTuple

MEDIA_TOKENS = 1000
LOOK_BACK = 20
_WIDE = re.compile("[\u2e80-\U0010ffff]+")
_MEDIA = {"image", "image_url", "input_image", "computer_screenshot", "input_audio", "file", "input_file", "base64"}
_FREE = {
    *("type", "role", "id", "call_id", "tool_call_id", "tool_use_id", "status", "cache_control"),
    *("signature", "thought_signature", "encrypted_content", "encrypted_index", "data"),
}
_IS_MEDIA = object()
canonical = json.JSONEncoder(sort_keys=True, ensure_ascii=False, separators=(",", ":")).encode


class Unit(NamedTuple):
    """A stretch of the prompt that is cached or dropped whole."""

    value: object
    fixed: bool = False  # tools and system prompt, which truncation spares
    breakpoint: bool = True  # whether the prefix ending here is written to the cache
    overhead: int = 3


def count_text(text):
    narrow = len(text) if text.isascii() else len(_WIDE.sub("", text))
    return math.ceil(narrow / 4) + len(text) - narrow


def count_unit(unit):
    return unit.overhead + sum(MEDIA_TOKENS if leaf is _IS_MEDIA else count_text(leaf) for leaf in _leaves(unit.value))


def texts(value):
    return [leaf for leaf in _leaves(value) if leaf is not _IS_MEDIA]


def tool_units(tools):
    return [Unit(canonical(tool), fixed=True) for tool in tools or ()]


def _leaves(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    elif isinstance(value, dict):
        kind = str(value.get("type"))
        if kind in _MEDIA:
            yield _IS_MEDIA
            return
        for key, item in value.items():
            if key == "input" and isinstance(item, dict):
                yield canonical(item)
            elif key not in _FREE or (key, kind) == ("data", "text"):
                yield from _leaves(item)


class PrefixCache:
    """Never expires and has no minimum. A hit must lie within LOOK_BACK units of a breakpoint."""

    def __init__(self):
        self._prefixes = set()

    def use(self, scope, units, sizes):
        """Returns the tokens read from the cache and those newly written to it."""
        key, total, read, covered = hash(scope), 0, 0, 0
        hit_at, hit_total, written = 0, 0, []
        for index, (unit, size) in enumerate(zip(units, sizes, strict=True)):
            key, total = hash((key, canonical(unit.value))), total + size
            if key in self._prefixes:
                hit_at, hit_total = index, total
            if unit.breakpoint:
                written.append(key)
                covered = total
                if index - hit_at <= LOOK_BACK:
                    read = hit_total
        self._prefixes.update(written)
        return read, covered - read
