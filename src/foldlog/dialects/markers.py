"""Cache markers. Clients move them on every request, so the ones in the log are stale and only the request's count."""

from typing import Any

from foldlog.jsonio import Json

MARKERS = _ANTHROPIC, _OPENAI = "cache_control", "prompt_cache_breakpoint"
_UNMARKABLE = ("thinking", "redacted_thinking")


def marker_of(message: Any) -> Json:
    """The message's last marker as `{field: value}`, or nothing."""
    if not isinstance(message, dict):
        return {}
    content = message.get("content")
    inner = next(filter(None, map(marker_of, reversed(content))), {}) if isinstance(content, list) else {}
    return {field: message[field] for field in MARKERS if message.get(field)} or inner


def remove_markers(messages: list[Any]) -> None:
    for message in messages:
        if type(message) is dict:
            if _ANTHROPIC in message:  # no loop over MARKERS: this runs for every message sent
                del message[_ANTHROPIC]
            if _OPENAI in message:
                del message[_OPENAI]
            if type(content := message.get("content")) is list:
                remove_markers(content)


def marked(message: Json, marker: Json, text_part: str) -> Json:
    """The message with the marker on its last block, where that block can take one."""
    content = message.get("content")
    if not marker or not content:
        return message
    *rest, last = [{"type": text_part, "text": content}] if isinstance(content, str) else content
    if not isinstance(last, dict) or last.get("type") in _UNMARKABLE:
        return message
    return {**message, "content": [*rest, last | marker]}
