"""LangChain's messages, as `model_dump` writes them. Their content holds standard blocks or any provider's own."""

from collections.abc import Sequence
from typing import Any

from foldlog.content import Block, Media, Reading, Reasoning, Role, Text, ToolCall, ToolResult
from foldlog.dialects import anthropic, chat, responses
from foldlog.dialects.base import Change, Dialect, as_text, inline, objects, opaque, string
from foldlog.errors import InputError
from foldlog.jsonio import Json

_ROLES: dict[str, Role] = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool"}
_CALLS = ("tool_use", "tool_call", "function_call", "custom_tool_call", "invalid_tool_call")  # also in `tool_calls`
_THINKING = ("thinking", "redacted_thinking")
_REASONING = (*_THINKING, "reasoning", "reasoning_content")
_MEDIA: dict[str, Any] = {"image": "image", "audio": "audio", "file": "file", "video": "file", "media": "file"}


class LangChain(Dialect):
    name = "langchain"

    def read(self, message: Json) -> Reading:
        role = _ROLES.get(string(message, "type"))
        if role is None:
            raise InputError(f"unknown type {message['type'][:40]!r}")
        content = message.get("content")
        if role == "tool":
            is_error = message.get("status") == "error"
            return Reading(role, (ToolResult(string(message, "tool_call_id"), self.read_content(content), is_error),))
        if role != "assistant":
            return Reading(role, self.read_content(content), "after" if role == "system" else None)
        survives = isinstance(content, list) and "compaction" in map(_kind, content)
        if isinstance(content, list):
            content = [part for part in content if _kind(part) not in _CALLS]
        thought = (message.get("additional_kwargs") or {}).get("reasoning_content")
        calls = [*(message.get("tool_calls") or ()), *(message.get("invalid_tool_calls") or ())]
        blocks = (
            *([Reasoning(as_text(thought))] if thought else ()),
            *self.read_content(content),
            *(_read_call(call, hosted=False) for call in objects(calls, "tool_calls")),
        )
        return Reading(role, blocks, "before" if survives else None)

    def read_content(self, content: Any) -> tuple[Block, ...]:
        if isinstance(content, list):
            content = [{"type": "text", "text": part} if isinstance(part, str) else part for part in content]
        return super().read_content(content)

    def read_part(self, part: Json) -> Block:
        kind = str(part.get("type"))
        if kind == "non_standard" and _kind(part) in _THINKING:
            return anthropic.DIALECT.read_part(part["value"])
        if kind in _MEDIA and "source" not in part:
            if "file" in part:
                return chat.DIALECT.read_part(part)
            return Media(_MEDIA[kind], as_text(part.get("base64") or part.get("data") or inline(part.get("url"))))
        match kind:
            case "reasoning":
                state = part | (part.get("extras") or {})
                sealed = as_text(state.get("encrypted_content") or state.get("signature") or "")
                return Reasoning(as_text(part.get("reasoning") or part.get("summary") or ""), len(sealed))
            case "reasoning_content":
                return Reasoning(as_text(part.get(kind)))
            case "server_tool_call":
                return _read_call(part, hosted=True)
            case "server_tool_result":
                return ToolResult(string(part, "tool_call_id"), (opaque(part.get("output")),))
            case "text-plain" if "text" in part:
                return Text(string(part, "text"))
            case "image_url" | "input_audio":
                return chat.DIALECT.read_part(part)
            case "input_image" | "input_file":
                return responses.DIALECT.read_part(part)
        return anthropic.DIALECT.read_part(part)

    def edit_part(self, part: Any, change: Change, call_id: str | None) -> Any:
        if isinstance(part, str):
            return self.edit_content(part, change, call_id)
        if _kind(part) in ("document", "search_result"):
            return anthropic.DIALECT.edit_part(part, change, call_id)
        return part if _kind(part) in _CALLS else super().edit_part(part, change, call_id)

    def surviving_part(self, message: Json) -> Json:
        if message["type"] == "system":
            return message
        content = [part for part in message["content"] if _kind(part) == "compaction"]
        return {"type": "ai", "content": content, "response_metadata": message.get("response_metadata") or {}}

    def without_bound_reasoning(self, message: Json) -> Json:
        """Only Claude binds its thinking. Other providers use blocks of the same names, and want them back."""
        about = message.get("response_metadata") or {}
        provider, model = about.get("model_provider"), str(about.get("model_name"))
        bound = _REASONING if provider == "anthropic" or "claude" in model else () if provider else _THINKING
        if not isinstance(message.get("content"), list):
            return message
        return {**message, "content": [part for part in message["content"] if _kind(part) not in bound]}

    def user_message(self, text: str) -> Json:
        return {"type": "human", "content": text}

    def result_messages(self, results: Sequence[tuple[ToolCall, str]], *, is_error: bool = False) -> list[Json]:
        status = "error" if is_error else "success"
        return [{"type": "tool", "content": text, "tool_call_id": call.id, "status": status} for call, text in results]

    def tool_definition(self, name: str, description: str, schema: Json) -> Json:
        return chat.DIALECT.tool_definition(name, description, schema)


def _kind(part: Any) -> str:
    """The block's type, seen through the wrapper that standard content puts around a provider's own block."""
    if not isinstance(part, dict):
        return "text"
    return _kind(part.get("value")) if part.get("type") == "non_standard" else str(part.get("type"))


def _read_call(call: Json, *, hosted: bool) -> ToolCall:
    return ToolCall(call.get("id") or "", call.get("name") or "", as_text(call.get("args") or ""), hosted)


DIALECT = LangChain()
