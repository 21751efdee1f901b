"""Anthropic Messages."""

from collections.abc import Sequence

from foldlog.content import Block, Media, Opaque, Reading, Reasoning, Text, ToolCall, ToolResult
from foldlog.dialects.base import Change, Dialect, as_text, mapping, opaque, string
from foldlog.jsonio import Json

_THINKING = ("thinking", "redacted_thinking")


class Anthropic(Dialect):
    name = "anthropic"

    def read(self, message: Json) -> Reading:
        reading = super().read(message)
        if isinstance(message.get("content"), list):
            kinds = [part.get("type") for part in message["content"]]
            if "compaction" in kinds:  # the provider ignores whatever stands before it
                return Reading(reading.role, reading.blocks, "before")
            if reading.role == "user" and "tool_result" in kinds:
                return Reading("tool", reading.blocks)
        return reading

    def read_part(self, part: Json) -> Block:
        kind = str(part.get("type"))
        if kind.endswith("tool_use"):
            return ToolCall(string(part, "id"), string(part, "name"), as_text(part.get("input")), kind != "tool_use")
        if kind == "tool_result":
            blocks = self.read_content(part.get("content"))
            return ToolResult(string(part, "tool_use_id"), blocks, bool(part.get("is_error")))
        if kind.endswith("_tool_result"):
            return ToolResult(string(part, "tool_use_id"), (opaque(part.get("content")),))
        if kind in _THINKING:
            sealed = as_text(part.get("signature") or part.get("data") or "")
            return Reasoning(as_text(part.get("thinking") or ""), len(sealed))
        if kind in ("image", "document"):
            source = mapping(part, "source")
            if source.get("type") in ("text", "content"):
                return opaque(source.get("data") or source.get("content"))
            return Media("image" if kind == "image" else "file", as_text(source.get("data") or ""))
        return super().read_part(part)

    def edit_part(self, part: Json, change: Change, call_id: str | None) -> Json:
        if part.get("type") == "tool_result" and "content" in part:
            return {**part, "content": self.edit_content(part["content"], change, part["tool_use_id"])}
        if part.get("type") in ("document", "search_result") and isinstance(block := self.read_part(part), Opaque):
            text = change(Text(block.text), call_id)
            return part if text is None else {"type": "text", "text": text}
        return super().edit_part(part, change, call_id)

    def surviving_part(self, message: Json) -> Json:
        if message["role"] == "system":
            return message
        return {**message, "content": [part for part in message["content"] if part.get("type") == "compaction"]}

    def without_bound_reasoning(self, message: Json) -> Json:
        if not isinstance(message.get("content"), list):
            return message
        kept = [part for part in message["content"] if part.get("type") not in _THINKING]
        return {**message, "content": kept or [{"type": "text", "text": "(thinking omitted)"}]}  # empty is refused

    def result_messages(self, results: Sequence[tuple[ToolCall, str]], *, is_error: bool = False) -> list[Json]:
        flag = {"is_error": True} if is_error else {}
        parts = [{"type": "tool_result", "tool_use_id": call.id, "content": text, **flag} for call, text in results]
        return [{"role": "user", "content": parts}]

    def tool_definition(self, name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "input_schema": schema}


DIALECT = Anthropic()
