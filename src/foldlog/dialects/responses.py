"""OpenAI Responses, where a step is several items."""

from collections.abc import Sequence

from foldlog.content import Block, Media, Reading, Reasoning, Text, ToolCall, ToolResult
from foldlog.dialects.base import Change, Dialect, as_text, inline, objects, opaque, string
from foldlog.jsonio import Json

_CALL_BODIES = ("arguments", "input", "action", "actions", "operation")


class Responses(Dialect):
    name = "responses"
    text_part = "input_text"

    def read(self, message: Json) -> Reading:
        kind = str(message.get("type") or ("message" if "role" in message or "id" not in message else "item_reference"))
        if kind == "message":
            return super().read(message)
        sealed = len(as_text(message.get("encrypted_content") or ""))
        if kind == "reasoning":
            parts = objects(message.get("summary") or [], "summary") + objects(message.get("content") or [], "content")
            return Reading("assistant", (Reasoning("\n".join(as_text(p.get("text", "")) for p in parts), sealed),))
        if kind == "compaction":
            return Reading("system", (Reasoning("", sealed),), "before")
        if kind in ("additional_tools", "mcp_list_tools"):
            return Reading("system", (opaque(message),), "before")
        if kind == "mcp_approval_response":
            return Reading("tool", (ToolResult(string(message, "approval_request_id"), (opaque(message),)),))
        if kind == "mcp_approval_request":
            return Reading("assistant", (_read_call(message, "id", kind),))
        if kind.endswith("_call_output") or (kind.endswith("_output") and message.get("call_id")):
            call_id = string(message, "id" if kind == "local_shell_call_output" and "id" in message else "call_id")
            return Reading(
                "tool", (ToolResult(call_id, self._read_output(message), message.get("status") == "failed"),)
            )
        if kind == "function_call" or message.get("call_id"):
            return Reading("assistant", (_read_call(message, "call_id", kind),))
        if kind == "image_generation_call":
            return Reading("assistant", (Media("image", as_text(message.get("result") or "")),))
        return Reading("assistant", (opaque(message),))

    def _read_output(self, item: Json) -> tuple[Block, ...]:
        output = item.get("output")
        if output is None:
            return (opaque(item),)
        return self.read_content([output] if isinstance(output, dict) else output)

    def read_part(self, part: Json) -> Block:
        match part.get("type"):
            case "input_image" | "computer_screenshot":
                return Media("image", inline(part.get("image_url")))
            case "input_file":
                return Media("file", as_text(part.get("file_data") or ""))
            case None if "stdout" in part:
                return Text(f"{part['stdout']}\n{part.get('stderr', '')}")
        return super().read_part(part)

    def edit_part(self, part: Json, change: Change, call_id: str | None) -> Json:
        if "stdout" in part:
            streams = [name for name in ("stdout", "stderr") if name in part]
            return part | {name: self.edit_content(part[name], change, call_id) for name in streams}
        return super().edit_part(part, change, call_id)

    def without_bound_reasoning(self, message: Json) -> Json:
        """The Agents SDK carries Claude's thinking in reasoning items, and replays none from an empty one."""
        origin = message.get("provider_data") if message.get("type") == "reasoning" else None
        model = str(origin.get("model")).lower() if isinstance(origin, dict) else ""
        if "claude" in model or "anthropic" in model:
            return {"type": "reasoning", "id": message.get("id"), "summary": []}
        return message

    def result_messages(self, results: Sequence[tuple[ToolCall, str]], *, is_error: bool = False) -> list[Json]:
        return [{"type": "function_call_output", "call_id": call.id, "output": text} for call, text in results]

    def tool_definition(self, name: str, description: str, schema: Json) -> Json:
        return {"type": "function", "name": name, "description": description, "parameters": schema, "strict": False}


def _read_call(item: Json, id_field: str, kind: str) -> ToolCall:
    body = next((item[field] for field in _CALL_BODIES if item.get(field)), "")
    return ToolCall(string(item, id_field), as_text(item.get("name") or kind.removesuffix("_call")), as_text(body))


DIALECT = Responses()
