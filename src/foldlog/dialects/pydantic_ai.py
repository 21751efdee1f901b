"""Pydantic AI's requests and responses, as `ModelMessagesTypeAdapter` writes them."""

from collections.abc import Sequence
from typing import Any

from foldlog.content import Block, Media, Reading, Reasoning, Text, ToolCall, ToolResult
from foldlog.dialects.base import Change, Dialect, as_text, objects, opaque, string
from foldlog.errors import InputError
from foldlog.jsonio import Json

_SAID = ("user-prompt", "system-prompt", "text")
_LINKS: dict[str, Any] = {
    "image-url": "image",
    "audio-url": "audio",
    **dict.fromkeys(("document-url", "video-url", "uploaded-file"), "file"),
}


class PydanticAI(Dialect):
    name = "pydantic_ai"

    def read(self, message: Json) -> Reading:
        parts = objects(message.get("parts"), "parts")
        kinds = {string(part, "part_kind") for part in parts}
        blocks = tuple(block for part in parts for block in self._blocks(part))
        if string(message, "kind") == "response":
            return Reading("assistant", blocks, "before" if "compaction" in kinds else None)
        if message["kind"] != "request":
            raise InputError(f"unknown kind {message['kind'][:40]!r}")
        if kinds == {"compaction"}:  # another capability's summary: the framework sends nothing that stands before it
            return Reading("system", tuple(opaque(part.get("content") or "") for part in parts), "before")
        if kinds == {"system-prompt"} and parts[0].get("scope") != "request":
            return Reading("system", blocks, "after")
        return Reading("tool" if any(isinstance(block, ToolResult) for block in blocks) else "user", blocks)

    def _blocks(self, part: Json) -> tuple[Block, ...]:
        kind, content = part["part_kind"], part.get("content")
        if kind in ("tool-call", "builtin-tool-call"):
            arguments, is_hosted = as_text(part.get("args") or ""), kind != "tool-call"
            return (ToolCall(string(part, "tool_call_id"), string(part, "tool_name"), arguments, is_hosted),)
        if kind == "builtin-tool-return" or _is_result(part):
            is_error = kind == "retry-prompt" or part.get("outcome", "success") != "success"
            return (ToolResult(string(part, "tool_call_id"), self.read_content(content), is_error),)
        if kind in ("thinking", "compaction"):
            sealed = part.get("signature") or part.get("encrypted_content") or ""
            return (Reasoning(as_text(content or ""), len(as_text(sealed))),)
        blocks = self.read_content(content)
        if kind in _SAID and part.get("scope") != "request":
            return blocks
        # What the framework or a capability added is never taken for the user's words.
        return tuple(opaque(block.text) if isinstance(block, Text) else block for block in blocks)

    def read_content(self, content: Any) -> tuple[Block, ...]:
        return () if content is None else tuple(map(_read_item, content if isinstance(content, list) else [content]))

    def edit(self, message: Json, change: Change) -> Json:
        def edited(part: Json) -> Json:
            if not (_is_result(part) or part["part_kind"] in _SAID) or "content" not in part:
                return part
            return {**part, "content": self.edit_content(part["content"], change, part.get("tool_call_id"))}

        return {**message, "parts": list(map(edited, message["parts"]))}

    def edit_part(self, part: Any, change: Change, call_id: str | None) -> Any:
        block = _read_item(part)
        return (change(block, call_id) if isinstance(block, Text | Media) else None) or part

    def surviving_part(self, message: Json) -> Json:
        if message["kind"] == "request":
            return message
        return {**message, "parts": [part for part in message["parts"] if part["part_kind"] == "compaction"]}

    def without_bound_reasoning(self, message: Json) -> Json:
        """Only Claude binds its thinking. Other providers keep their state in the same part, and want it back."""
        is_claude = "claude" in str(message.get("model_name"))
        kept = [
            part
            for part in message["parts"]
            if part["part_kind"] != "thinking" or not (is_claude or part.get("provider_name") == "anthropic")
        ]
        return {**message, "parts": kept}

    def user_message(self, text: str) -> Json:
        return {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": text}]}

    def result_messages(self, results: Sequence[tuple[ToolCall, str]], *, is_error: bool = False) -> list[Json]:
        common = {"part_kind": "tool-return", "outcome": "failed" if is_error else "success"}
        parts = [{**common, "tool_name": call.name, "tool_call_id": call.id, "content": text} for call, text in results]
        return [{"kind": "request", "parts": parts}]

    def tool_definition(self, name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "parameters_json_schema": schema}


def _is_result(part: Json) -> bool:
    return part["part_kind"] == "tool-return" or (part["part_kind"] == "retry-prompt" and bool(part.get("tool_name")))


def _read_item(item: Any) -> Block:
    if isinstance(item, str):
        return Text(item)
    kind = str(item.get("kind")) if isinstance(item, dict) else ""
    if kind == "binary":
        family = str(item.get("media_type")).partition("/")[0]
        return Media(_LINKS.get(f"{family}-url", "file"), as_text(item.get("data") or ""))
    if kind in ("text-content", "structured-content"):
        return Text(string(item, "content"))
    return Media(_LINKS[kind]) if kind in _LINKS else opaque(item)


DIALECT = PydanticAI()
