"""OpenAI Chat Completions, and the many servers that speak it."""

from collections.abc import Sequence

from foldlog.content import Block, Media, Reading, Reasoning, ToolCall, ToolResult
from foldlog.dialects.base import Dialect, as_text, inline, mapping, objects, opaque, string
from foldlog.jsonio import Json


class Chat(Dialect):
    name = "chat"

    def read(self, message: Json) -> Reading:
        role = message.get("role")
        if role in ("tool", "function"):
            call_id = string(message, "tool_call_id" if role == "tool" else "name")
            return Reading("tool", (ToolResult(call_id, self.read_content(message.get("content"))),))
        if role != "assistant":
            return super().read(message)
        blocks = list(self.read_content(message.get("content")))
        thought = message.get("reasoning_content") or message.get("reasoning") or ""
        details = message.get("reasoning_details")
        if thought or details:
            blocks.insert(0, Reasoning(as_text(thought), len(as_text(details)) if details else 0))
        if message.get("refusal"):
            blocks.append(opaque(message["refusal"]))
        if message.get("tool_calls"):
            blocks += map(_read_call, objects(message["tool_calls"], "tool_calls"))
        if message.get("function_call"):
            call = mapping(message, "function_call")
            blocks.append(_read_call({"id": call.get("name"), "function": call}))
        return Reading("assistant", tuple(blocks))

    def read_part(self, part: Json) -> Block:
        match part.get("type"):
            case "image_url":
                image = part.get("image_url")
                return Media("image", inline(image.get("url") if isinstance(image, dict) else image))
            case "input_audio":
                return Media("audio", as_text(mapping(part, "input_audio").get("data") or ""))
            case "file":
                return Media("file", as_text(mapping(part, "file").get("file_data") or ""))
        return super().read_part(part)

    def result_messages(self, results: Sequence[tuple[ToolCall, str]], *, is_error: bool = False) -> list[Json]:
        return [{"role": "tool", "tool_call_id": call.id, "content": text} for call, text in results]

    def tool_definition(self, name: str, description: str, schema: Json) -> Json:
        return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


def _read_call(call: Json) -> ToolCall:
    body = mapping(call, "custom" if call.get("custom") else "function")
    return ToolCall(string(call, "id"), string(body, "name"), as_text(body.get("arguments") or body.get("input") or ""))


DIALECT = Chat()
