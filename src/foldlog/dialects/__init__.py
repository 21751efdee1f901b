"""The only code that knows a provider's JSON.

A `Dialect` reads and edits single messages; `Envelope` is the request around them; `identity` says when two messages
are the same; `refusals` and `replies` read what comes back. A framework's message type is one more dialect.
"""

import functools
import importlib
from collections.abc import Iterable
from typing import Any

from foldlog.dialects.base import Dialect
from foldlog.errors import SettingError

__all__ = ["DIALECTS", "WIRE_DIALECTS", "Dialect", "detect", "dialect_named"]

WIRE_DIALECTS = ("chat", "anthropic", "responses")
# Each is a module of this folder with a `DIALECT`. Logs record these names, so they never change.
DIALECTS = (*WIRE_DIALECTS, "langchain", "pydantic_ai")

_PART_MARKS = {
    **dict.fromkeys(("input_text", "output_text", "input_image", "input_file"), "responses"),
    **dict.fromkeys(("tool_use", "tool_result", "server_tool_use", "mcp_tool_use", "redacted_thinking"), "anthropic"),
    **dict.fromkeys(("image", "document", "search_result", "compaction"), "anthropic"),
    **dict.fromkeys(("image_url", "input_audio", "file"), "chat"),
}


def dialect_named(name: str) -> Dialect:
    if name not in DIALECTS:
        raise SettingError(f"dialect must be one of {', '.join(DIALECTS)}, not {name!r}")
    return _load(name)


@functools.cache
def _load(name: str) -> Dialect:
    dialect: Dialect = importlib.import_module(f"{__name__}.{name}").DIALECT
    return dialect


def detect(messages: Iterable[Any]) -> str | None:
    """The wire dialect that these messages show. Plain text shows none, and reads the same in all."""
    return next(filter(None, map(_mark, messages)), None)


def _mark(message: Any) -> str | None:
    if not isinstance(message, dict):
        return None
    role = message.get("role")
    if role in ("tool", "function") or message.get("tool_calls") or message.get("reasoning_content"):
        return "chat"
    if message.get("type") not in (None, "message"):
        return "responses"
    content = message.get("content")
    for part in content if isinstance(content, list) else ():
        if isinstance(part, dict):
            mark = "anthropic" if "signature" in part else _PART_MARKS.get(str(part.get("type")))
            if mark:
                return mark
    return None
