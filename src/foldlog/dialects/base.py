"""What the engine asks of a message format, with the answers that the three wire formats share."""

from collections.abc import Callable, Sequence
from typing import Any

from foldlog.content import Block, Media, Opaque, Reading, Role, Text, ToolCall, text_of
from foldlog.errors import InputError
from foldlog.jsonio import Json, encode

# Given a text or a medium, and the id of the call it answers if any: the text to put in its place, or None to keep it.
Change = Callable[[Text | Media, str | None], str | None]

TEXT_PARTS = ("text", "input_text", "output_text")
_MANY_PARTS = 8
_ROLES: dict[str, Role] = {"user": "user", "assistant": "assistant", "system": "system", "developer": "system"}


class Dialect:
    """Methods take plain JSON and never change it."""

    name: str
    text_part = "text"

    def read(self, message: Json) -> Reading:
        """Raises `InputError` for what is no message of this dialect."""
        role = _ROLES.get(string(message, "role"))
        if role is None:
            raise InputError(f"unknown role {message['role'][:40]!r}")
        return Reading(role, self.read_content(message.get("content")), "after" if role == "system" else None)

    def read_content(self, content: Any) -> tuple[Block, ...]:
        if isinstance(content, str):
            return (Text(content),)
        if content is None:
            return ()
        return tuple(map(self.read_part, objects(content, "content")))

    def read_part(self, part: Json) -> Block:
        return Text(string(part, "text")) if part.get("type") in TEXT_PARTS else opaque(part)

    def user_message(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def result_messages(self, results: Sequence[tuple[ToolCall, str]], *, is_error: bool = False) -> list[Json]:
        """The messages that answer one step's calls."""
        raise NotImplementedError

    def tool_definition(self, name: str, description: str, schema: Json) -> Json:
        raise NotImplementedError

    def edit(self, message: Json, change: Change) -> Json:
        """A copy with texts and media passed through `change`, in order. Calls and reasoning are never offered."""
        field = "output" if "output" in message else "content"
        if field not in message:
            return message
        call_id = message.get("tool_call_id") or message.get("call_id")
        return {**message, field: self.edit_content(message[field], change, call_id)}

    def edit_content(self, content: Any, change: Change, call_id: str | None) -> Any:
        if isinstance(content, str):
            return change(Text(content), call_id) or content
        if (
            isinstance(content, list)
            and len(content) > _MANY_PARTS
            and all(p.get("type") in TEXT_PARTS for p in content)
        ):
            text = change(Text(text_of(self.read_content(content))), call_id)  # each is too small to shorten by itself
            return content if text is None else [{"type": content[0]["type"], "text": text}]
        if isinstance(content, list):
            return [self.edit_part(part, change, call_id) for part in content]
        return content

    def edit_part(self, part: Json, change: Change, call_id: str | None) -> Json:
        block = self.read_part(part)
        text = change(block, call_id) if isinstance(block, Text | Media) else None
        if text is None:
            return part
        return {**part, "text": text} if isinstance(block, Text) else {"type": self.text_part, "text": text}

    def surviving_part(self, message: Json) -> Json:
        """What remains of a message whose reading `survives`, once the step around it is folded."""
        return message

    def without_bound_reasoning(self, message: Json) -> Json:
        """The message without reasoning that is valid only behind the prefix it was written under."""
        return message


def string(holder: Json, key: str) -> str:
    value = holder.get(key)
    if not isinstance(value, str):
        raise InputError(f"{key!r} is missing" if value is None else f"{key!r} must be a string")
    return value


def mapping(holder: Json, key: str) -> Json:
    value = holder.get(key)
    if not isinstance(value, dict):
        raise InputError(f"{key!r} must be an object")
    return value


def objects(value: Any, name: str) -> list[Json]:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise InputError(f"{name!r} must be {'a string or ' if name == 'content' else ''}a list of objects")
    return value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else encode(value).decode()


def opaque(value: Any) -> Opaque:
    return Opaque(as_text(value))


def inline(url: Any) -> str:
    """The data of a data: URL. Any other address is the provider's to fetch."""
    return url if isinstance(url, str) and url.startswith("data:") else ""
