"""The request around the history: a body of any of the three APIs, or a bare list of messages."""

from collections.abc import Iterable, Mapping
from typing import Any

from foldlog.content import text_of
from foldlog.dialects import detect, dialect_named
from foldlog.dialects.base import as_text
from foldlog.errors import InputError
from foldlog.jsonio import Json, plain

_CAP_FIELDS = ("max_completion_tokens", "max_output_tokens", "max_tokens")
_SCHEMA_FIELDS = ("response_format", "text", "output_config", "output_format")


class Envelope:
    def __init__(self, request: Any) -> None:
        self.request = request
        self.body: Mapping[str, Any] = request if isinstance(request, Mapping) else {}
        self.key = "input" if "input" in self.body and "messages" not in self.body else "messages"
        messages = self.body.get(self.key) if isinstance(request, Mapping) else request
        if isinstance(messages, str) and self.key == "input":
            messages = [{"role": "user", "content": messages}]
        if not isinstance(messages, list | tuple):
            raise InputError("a request must be a list of messages, or an object with one under 'messages' or 'input'")
        self._messages = messages = list(messages)
        count = 0
        while count < len(messages) and _is_system(messages[count]):
            count += 1
        self.leading: list[Any] = messages[:count]  # outside the chain and the surface
        self.history: list[Any] = messages[count:] if count else messages

    @property
    def model(self) -> str | None:
        model = self.body.get("model")
        return model if isinstance(model, str) else None

    @property
    def system(self) -> str:
        """The full system prompt, wherever the request keeps it."""
        reader = dialect_named("chat")
        given = self.body.get("system") or self.body.get("instructions")
        try:
            contents = [given, *(plain(message).get("content") for message in self.leading)]
            return "\n".join([text_of(reader.read_content(plain(content))) for content in contents if content])
        except InputError as error:
            raise InputError(f"system prompt: {error}") from None

    @property
    def tools(self) -> list[Any]:
        """Tool definitions, and the output schemas that take room in the same way."""
        tools = self.body.get("tools") or self.body.get("functions") or []
        if not isinstance(tools, list | tuple):
            raise InputError("'tools' must be a list")
        return [*tools, *(self.body[field] for field in _SCHEMA_FIELDS if self.body.get(field))]

    @property
    def output_cap(self) -> int | None:
        caps = (self.body.get(field) for field in _CAP_FIELDS)
        return next((cap for cap in caps if type(cap) is int and cap > 0), None)

    def dialect(self, messages: Iterable[Any], default: str = "chat") -> str:
        """The wire dialect that the request shows, by its own fields or by these messages of it."""
        if self.key == "input":
            return "responses"
        return detect(messages) or ("anthropic" if "system" in self.body else default)

    @property
    def needs_thinking(self) -> bool:
        """Anthropic's manual thinking wants the last assistant turn to open with its thinking."""
        thinking = self.body.get("thinking")
        return isinstance(thinking, Mapping) and thinking.get("type") == "enabled"

    def with_history(self, history: list[Any]) -> Any:
        """The request in the shape it came in."""
        messages = self.leading + history if self.leading else history
        if not isinstance(self.request, Mapping):
            return messages
        if isinstance(self.body[self.key], str) and messages == self._messages:
            return dict(self.body)
        return {**self.body, self.key: messages}


def is_managed_by_server(request: Any) -> bool:
    """The provider holds this history, or is being asked to compact it."""
    if not isinstance(request, Mapping):
        return False
    if request.get("previous_response_id") or request.get("conversation") or request.get("compaction"):
        return True
    items = request.get("input")
    if items is None:
        return "messages" not in request and isinstance(request.get("prompt"), Mapping)
    last = items[-1] if isinstance(items, list) and items else None
    return isinstance(last, Mapping) and last.get("type") == "compaction_trigger"


def tool_names(tools: Iterable[Json]) -> set[str]:
    """Also the names inside a namespace of tools."""
    names = set()
    for tool in tools:
        if isinstance(tool, dict):
            named = tool["function"] if isinstance(tool.get("function"), dict) else tool
            names.add(as_text(named.get("name") or ""))
            if isinstance(tool.get("tools"), list):
                names |= tool_names(tool["tools"])
    return names


def _is_system(message: Any) -> bool:
    fields = message if isinstance(message, Mapping) else getattr(message, "__dict__", {})
    return fields.get("role") in ("system", "developer") and fields.get("type") in (None, "message")
