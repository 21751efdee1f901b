"""One run's messages as the engine sees them, and the way back.

A response is one entry. So is each part of a request, because the framework merges and splits requests between runs.
An entry holds only what the model reads: timestamps, run ids and metadata are no part of a conversation's identity.

Some parts are *standing*: the opening system prompt, and the framework's records of instructions, state and tools in
force. They count as system prompt, and those that a fold covers are sent again in front of its checkpoint.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import chain, groupby, repeat
from operator import attrgetter, itemgetter
from typing import Any

from pydantic_ai import messages as ai
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse

from foldlog.content import text_of
from foldlog.dialects.pydantic_ai import DIALECT
from foldlog.integrations.plugin import sources
from foldlog.jsonio import Json, plain

Place = tuple[int, int]  # of a message in the history, and of a part in it

_FIELDS = {
    "system-prompt": ("scope", "context_id"),
    "tool-call": ("tool_name", "tool_call_id", "args"),
    "builtin-tool-call": ("tool_name", "tool_call_id", "args"),
    "tool-return": ("tool_name", "tool_call_id", "outcome"),
    "builtin-tool-return": ("tool_name", "tool_call_id", "outcome"),
    "retry-prompt": ("tool_name",),
    "thinking": ("signature", "provider_name"),
    "compaction": ("id", "kind", "encrypted_content", "provider_name", "provider_details"),
}
_RECORDS = ("instruction-baseline", "tool-availability-delta", "capability-load-delta", "model-settings-delta")
_parts_of = attrgetter("parts")


class Mirror:
    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self.entries: list[Json] = []
        self._messages: Sequence[ModelMessage] = ()
        self._places: list[Place] = []  # of the entries
        self._standing: list[tuple[Place, Hashable]] = []
        self._standing_texts: dict[Hashable, str] = {}
        self._seen: list[list[Any]] = [[], [], []]

    @property
    def standing(self) -> Iterable[str]:
        return self._standing_texts.values()

    def follow(self, messages: Sequence[ModelMessage]) -> None:
        """Converts only the new messages, unless an earlier one has changed."""
        if _outline(messages[: len(self._messages)]) != self._seen:
            self._clear()
        added = messages[len(self._messages) :]
        for index, message in enumerate(added, len(self._messages)):
            self._add(index, message)
        parts, contents, arguments = _outline(added)
        for seen, more in zip(self._seen, (map(list, parts), contents, arguments), strict=True):
            seen += more
        self._messages = list(messages)

    def _add(self, index: int, message: ModelMessage) -> None:
        if isinstance(message, ModelResponse):
            entry: Json = {"kind": "response", "parts": list(map(_as_json, message.parts))}
            if any(part.part_kind == "thinking" for part in message.parts):
                entry["model_name"] = message.model_name
            self.entries.append(entry)
            self._places.append((index, 0))
            return
        for position, part in enumerate(message.parts):
            data = _as_json(part)
            is_opening = not self.entries and data["part_kind"] == "system-prompt" and data["scope"] != "request"
            if key := (index, position) if is_opening else _standing_key(part):
                self._standing.append(((index, position), key))
                self._standing_texts[key] = text_of(DIALECT.read_content(data.get("content")))
            if not is_opening and part.part_kind not in _RECORDS:
                self.entries.append({"kind": "request", "parts": [data]})
                self._places.append((index, position))

    def restore(self, fitted: list[Json], run_id: str | None) -> list[ModelMessage]:
        """The framework's messages for the entries that `fit` returned."""
        found = sources(self.entries, fitted, DIALECT)
        first = next((index for index in found if index is not None), len(self.entries))
        cut = self._after(first - 1) if first else (0, 0)
        restored: list[ModelMessage] = []
        owners = (None if index is None else self._places[index][0] for index in found)
        for owner, group in groupby(zip(owners, found, fitted, strict=True), itemgetter(0)):
            if owner is None:
                restored += ai.ModelMessagesTypeAdapter.validate_python([entry for _, _, entry in group])
            else:
                edits = {index: entry for _, index, entry in group if index is not None}
                restored.append(self._edited(owner, cut[1] if owner == cut[0] else 0, edits))
        # A request with no entries is all standing parts, which are sent as if it had been folded.
        sent = {self._places[index][0] for index in found if index is not None}
        latest: dict[Hashable, Any] = {}
        for (index, position), key in self._standing:
            if index not in sent or (index, position) < cut:
                latest.pop(key, None)
                message = self._messages[index]
                if _lasts(part := message.parts[position], message, run_id):
                    latest[key] = part
        return [ModelRequest(list(latest.values())), *restored] if latest else restored

    def _after(self, entry: int) -> Place:
        index, position = self._places[entry]
        return index, position + 1

    def _edited(self, index: int, start: int, entries: dict[int, Json]) -> Any:
        """That message from its part `start` on. The very same object, if nothing in it changed."""
        message: Any = self._messages[index]
        changed = {number: entry for number, entry in entries.items() if entry is not self.entries[number]}
        if not changed and not start:
            return message
        parts: list[Any] = list(message.parts)
        for number, entry in changed.items():
            if isinstance(message, ModelRequest):
                position = self._places[number][1]
                parts[position] = _with_content(parts[position], self.entries[number]["parts"][0], entry["parts"][0])
            else:
                thoughts = [data for data in entry["parts"] if data["part_kind"] == "thinking"]
                pairs = [
                    (part, data)
                    for part, data in zip(parts, self.entries[number]["parts"], strict=True)
                    if data["part_kind"] != "thinking" or data in thoughts
                ]
                parts = [_with_content(*pair, data) for pair, data in zip(pairs, entry["parts"], strict=True)]
        return replace(message, parts=parts[start:])


def _outline(messages: Sequence[ModelMessage]) -> list[list[Any]]:
    """The objects that a change to a message would replace. Comparing them is quick where they are still the same."""
    parts = list(map(_parts_of, messages))
    flat = list(chain.from_iterable(parts))
    return [parts, *(list(map(getattr, flat, repeat(name), repeat(None))) for name in ("content", "args"))]


def _standing_key(part: Any) -> Hashable:
    """Of the standing parts with one key, the latest is in force. None for ordinary history."""
    if part.part_kind == "instruction-baseline":
        return "baseline"
    if part.part_kind in _RECORDS:
        return id(part)
    if isinstance(part, ai.InstructionDeltaPart):
        return "instruction", str(part.id)
    if isinstance(part, ai.StatePart):
        return part.kind, part.key
    if not isinstance(part, ai.CapabilityPart) or part.scope == "request":
        return None
    if part.compaction_survival:
        return part.kind, *(repr(getattr(part, name, None)) for name in part.compaction_survival.keep_latest_by)
    return (part.kind, part.capability_id, str(part.model_content())) if part.rendering.voice == "instruction" else None


def _lasts(part: Any, message: ModelMessage, run_id: str | None) -> bool:
    survival = getattr(part, "compaction_survival", None)
    return survival is None or survival.lifetime != "run" or (part.origin_run_id or message.run_id) == run_id


def _as_json(part: Any) -> Json:
    data = {"part_kind": part.part_kind}
    for name in _FIELDS.get(part.part_kind, ()):
        data[name] = getattr(part, name)
    if data.get("tool_name") and part.part_kind == "retry-prompt":
        data["tool_call_id"] = part.tool_call_id
    if items := [_item_as_json(item) for item in _items(part)]:
        data["content"] = items[0] if len(items) == 1 and isinstance(items[0], str) else items
    return data


def _items(part: Any) -> list[Any]:
    """The texts and media that the model reads in a part."""
    if isinstance(part, ai.BaseToolReturnPart):
        return [part.model_response_str(wrap_if_error=False), *part.files]
    if part.part_kind in ("retry-prompt", "retry-feedback"):
        return [part.model_response()]
    if isinstance(part, ai.SpeechPart):
        content: Any = part.transcript
    else:
        content = part.model_content() if isinstance(part, ai.CapabilityPart) else getattr(part, "content", None)
    items = content if isinstance(content, list | tuple) else [content]
    return [item for item in items if item is not None and not isinstance(item, ai.CachePoint)]


def _item_as_json(item: Any) -> Any:
    if isinstance(item, ai.BinaryContent):
        return {"kind": "binary", "media_type": item.media_type, "data": plain(item.data)}
    if isinstance(item, ai.UploadedFile):
        return {"kind": item.kind, "file_id": item.file_id}
    if isinstance(item, ai.FileUrl):
        return {"kind": getattr(item, "kind", None), "url": item.url}
    return item.content if isinstance(item, ai.TextContent) else item


def _with_content(part: Any, before: Json, after: Json) -> Any:
    if after.get("content") == before.get("content"):
        return part
    content = after["content"]
    if isinstance(content, list):  # the media that stay are the caller's own objects
        content = [new if isinstance(new, str) else old for old, new in zip(_items(part), content, strict=True)]
    if isinstance(part, ai.ToolReturnPart):  # a typed result's class would not take text
        return ai.ToolReturnPart(part.tool_name, content, part.tool_call_id, outcome=part.outcome)
    return replace(part, content=content)
