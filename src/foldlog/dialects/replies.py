"""Reads what a provider sent back, whole or as a stream: its text, how it finished, its usage, or its error."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from msgspec import Struct

from foldlog import jsonio
from foldlog.jsonio import Json

Api = Literal["chat", "anthropic", "responses"]
Finish = Literal["stop", "length", "tool_call", "refused"]


class Usage(Struct, frozen=True):
    input_tokens: int | None = None  # cached ones included
    output_tokens: int | None = None
    cached_tokens: int | None = None


class Reply(Struct, frozen=True):
    text: str  # without reasoning
    finish: Finish | None  # None if it never finished
    usage: Usage
    error: Json | None  # the body or event that states an error, for `read_refusal`


# Each input field, with the fields that its provider leaves out of it.
_INPUT_FIELDS = {
    "prompt_tokens": (),
    "input_tokens": ("cache_read_input_tokens", "cache_creation_input_tokens"),
    "inputTokens": ("cacheReadInputTokens", "cacheWriteInputTokens"),
    "promptTokenCount": (),
    "prompt_token_count": (),
    "prompt_eval_count": (),
}
_OUTPUT_FIELDS = (
    "completion_tokens",
    "output_tokens",
    "outputTokens",
    "candidatesTokenCount",
    "candidates_token_count",
    "eval_count",
)
_CACHED_FIELDS = (
    "prompt_tokens_details.cached_tokens",
    "input_tokens_details.cached_tokens",
    "cache_read_input_tokens",
    "prompt_cache_hit_tokens",
    "cacheReadInputTokens",
    "cachedContentTokenCount",
    "cached_content_token_count",
)
_USAGE_PLACES = ("usage", "usage_metadata", "usageMetadata", "response.usage", "message.usage")
_SIDE_ITERATIONS = ("compaction", "advisor_message")  # their input is not the conversation's


def input_tokens(usage: object) -> int | None:
    """The whole input, cached part included, from a number, any provider's usage, or a response that holds one."""
    return _count(usage) if isinstance(usage, int) else read_usage(usage).input_tokens


def read_usage(value: object) -> Usage:
    for usage in (value, *(_at(value, place) for place in _USAGE_PLACES)):
        iterations = [step for step in _list(usage, "iterations") if _at(step, "type") not in _SIDE_ITERATIONS]
        last = iterations[-1] if iterations else usage
        for name, left_out in _INPUT_FIELDS.items():
            if (count := _count(_at(last, name))) is not None:
                total = count + sum(_count(_at(last, other)) or 0 for other in left_out)
                return Usage(total, _first_count(usage, _OUTPUT_FIELDS), _first_count(last, _CACHED_FIELDS))
    return Usage()


def _at(value: Any, path: str) -> Any:
    for name in path.split("."):
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value


def _list(value: object, name: str) -> list[Any]:
    items = _at(value, name)
    return items if isinstance(items, list) else []


def _count(value: object) -> int | None:
    return value if type(value) is int and value >= 0 else None


def _first_count(usage: object, paths: tuple[str, ...]) -> int | None:
    return next((count for path in paths if (count := _count(_at(usage, path))) is not None), None)


# Any other reason, "length" and "max_tokens" among them, means that the text was cut short.
_FINISHES: dict[str, Finish] = {
    **dict.fromkeys(("stop", "end_turn", "stop_sequence", "completed", "eos", "eos_token"), "stop"),
    **dict.fromkeys(("tool_calls", "function_call", "tool_use", "pause_turn"), "tool_call"),
    **dict.fromkeys(("content_filter", "refusal"), "refused"),
}
# Servers with no reasoning parser leave the model's thoughts at the start of its text.
_INLINE_REASONING = re.compile(r"\A\s*<(think|thinking|thought)>.*?(?:</\1>\s*|\Z)", re.DOTALL)
_UNREADABLE: Json = {"error": {"type": "unreadable_reply"}}


class ReplyReader:
    """Takes a reply piece by piece, and raises nothing whatever the pieces hold."""

    def __init__(self, api: Api) -> None:
        self.error: Json | None = None
        self.begun = False  # whether the model has produced anything, so that the request was accepted
        self._read = self._READERS[api]
        self._texts: list[str] = []
        self._usage: Json = {}
        self._reason: str | None = None
        self._instead: Finish | None = None  # what a plain stop really was
        self._line = bytearray()
        self._data: list[bytes] = []

    @property
    def is_finished(self) -> bool:
        return self._reason is not None

    @property
    def usage(self) -> Usage:
        """As reported so far."""
        return read_usage(self._usage)

    def feed(self, chunk: bytes) -> None:
        """Server-sent events, split anywhere."""
        self._line += chunk
        if b"\n" not in chunk:
            return
        *lines, rest = bytes(self._line).split(b"\n")
        self._line = bytearray(rest)
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:])
            elif self._data and line in (b"", b"\r"):
                data, self._data = b"\n".join(self._data).strip(), []
                if data.startswith(b"{"):
                    self.take(data)

    def take(self, event: Json | bytes) -> None:
        """One event, or a whole body."""
        try:
            parsed: Json = jsonio.decode(event) if isinstance(event, bytes) else event
            if parsed.get("error") or "error" in (parsed.get("type"), parsed.get("object")):
                self.error = self.error or parsed
            else:
                self._read(self, parsed)
        except (ValueError, TypeError, AttributeError, LookupError):
            self.error = self.error or _UNREADABLE

    def close(self) -> Reply:
        """Call it once the stream has ended."""
        self.feed(b"\n\n")
        finish = _FINISHES.get(self._reason, "length") if self._reason else None
        if finish == "stop":
            finish = self._instead or finish
        return Reply(_INLINE_REASONING.sub("", "".join(self._texts)), finish, self.usage, self.error)

    def _say(self, text: object) -> None:
        if text and isinstance(text, str):
            self._texts.append(text)

    def _parts(self, parts: list[Json]) -> None:
        for part in parts:
            if part.get("type") in ("text", "text_delta", "output_text"):
                self._say(part["text"])
            elif part.get("type") == "refusal":
                self._instead = "refused"

    def _note(self, reason: object, usage: Json | None) -> None:
        if reason:
            self._reason = str(reason).lower()
        if usage:  # a later report may be partial
            self._usage.update({name: value for name, value in usage.items() if value is not None})

    def _chat(self, event: Json) -> None:
        self._note(None, event.get("usage"))
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            message = choice.get("delta") or choice.get("message") or {}
            self.begun = self.begun or any(value for name, value in message.items() if name != "role")
            content = message.get("content")
            if isinstance(content, list):
                self._parts(content)
            self._say(content)
            if message.get("tool_calls") or message.get("refusal"):
                self._instead = "refused" if message.get("refusal") else "tool_call"
            if choice.get("error") or choice.get("finish_reason") == "error":
                self.error = self.error or {"error": choice.get("error")}
            self._note(choice.get("finish_reason"), None)

    def _anthropic(self, event: Json) -> None:
        part = event.get("delta") or event.get("content_block")
        message = event.get("message") or event
        self.begun = self.begun or bool(part or message.get("content"))
        self._parts([part] if part else message.get("content") or [])
        self._note((part or message).get("stop_reason"), message.get("usage"))

    def _responses(self, event: Json) -> None:
        response = event.get("response") or event
        self.begun = self.begun or bool("delta" in event or "item" in event or response.get("output"))
        if event.get("type") == "response.output_text.delta":
            self._say(event["delta"])
        status = response.get("status")
        if status == "failed":
            self.error = self.error or event
        elif status in ("completed", "incomplete", "cancelled"):
            if response.get("output"):  # the final word; some servers send only the deltas
                self._texts.clear()
            for item in response.get("output") or ():
                if item["type"] == "message":
                    self._parts(item["content"])
                elif item["type"] in ("function_call", "custom_tool_call"):
                    self._instead = "tool_call"
            self._note(_at(response, "incomplete_details.reason") or status, response.get("usage"))

    _READERS: ClassVar = {"chat": _chat, "anthropic": _anthropic, "responses": _responses}


def read_reply(api: Api, body: Json | bytes) -> Reply:
    """A reply that was not streamed."""
    reader = ReplyReader(api)
    reader.take(body)
    return reader.close()
