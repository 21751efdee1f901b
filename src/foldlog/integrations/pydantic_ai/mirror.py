"""One run's messages as the engine sees them, and the way back.

A response is one entry. So is each part of a request, because the framework merges and splits requests between runs.
An entry holds only what the model reads: timestamps, run ids and metadata are no part of a conversation's identity.

The opening system prompt and the `standing` parts count as system prompt, and are sent again beside a checkpoint.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import chain, repeat
from operator import attrgetter
from typing import Any

from pydantic_ai import messages as ai
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse

from foldlog.dialects.pydantic_ai import DIALECT
from foldlog.integrations.plugin import sources
from foldlog.integrations.pydantic_ai.standing import RECORDS, Standing, lasts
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
_parts_of = attrgetter("parts")


class Mirror:
    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self.entries: list[Json] = []
        self._messages: Sequence[ModelMessage] = ()
        self._places: list[Place] = []  # of the entries
        self._opening: list[Any] = []
        self._reader = Standing()
        self._standing: list[tuple[Place, Hashable, Any]] = []
        self._texts: dict[Hashable, str] = {}
        self._seen: list[list[Any]] = [[], [], []]

    @property
    def system(self) -> Iterable[str]:
        return self._texts.values()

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
        parts = list(map(_as_json, message.parts))
        for position, (part, data) in enumerate(zip(message.parts, parts, strict=True)):
            if not self.entries and data["part_kind"] == "system-prompt" and data["scope"] != "request":
                self._opening.append(part)
                self._texts[index, position] = data["content"]
                continue
            for key, standing in self._reader.read(part):
                self._standing.append(((index, position), key, standing))
                self._texts[key] = "\n".join(item for item in map(_item_as_json, _items(standing)) if type(item) is str)
            if message.kind == "request" and part.part_kind not in RECORDS:
                self.entries.append({"kind": "request", "parts": [data]})
                self._places.append((index, position))
        if isinstance(message, ModelResponse):
            thinks = any(part.part_kind == "thinking" for part in message.parts)
            self.entries.append(
                {"kind": "response", "parts": parts} | ({"model_name": message.model_name} if thinks else {})
            )
            self._places.append((index, 0))

    def restore(self, fitted: list[Json], run_id: str | None) -> list[ModelMessage]:
        """The framework's messages for the entries that `fit` returned."""
        edits: defaultdict[int, dict[int, Json]] = defaultdict(dict)
        written, first = [], len(self.entries)
        for number, entry in zip(sources(self.entries, fitted, DIALECT), fitted, strict=True):
            if number is None:
                written.append(entry)
                continue
            first = min(first, number)
            if entry is not self.entries[number]:
                edits[self._places[number][0]][number] = entry
        start, part = cut = self._cut_before(first)
        tail = list(self._messages[start:])
        for index, changed in edits.items():
            tail[index - start] = self._edited(tail[index - start], changed)
        if part:
            tail[0] = replace(tail[0], parts=tail[0].parts[part:])  # type: ignore[arg-type]
        if not first:
            return tail
        checkpoint = ai.ModelMessagesTypeAdapter.validate_python(written)
        head = [ModelRequest(self._opening), *checkpoint, ModelRequest(self._in_force(cut, run_id))]
        return [*(message for message in head if message.parts), *tail]

    def _cut_before(self, entry: int) -> Place:
        """Inside a message only where that message has entries on both sides."""
        if not entry:
            return 0, 0
        folded = self._places[entry - 1][0]
        is_inside = entry < len(self._places) and self._places[entry][0] == folded
        return self._places[entry] if is_inside else (folded + 1, 0)

    def _in_force(self, cut: Place, run_id: str | None) -> list[Any]:
        """From the folded messages alone, so that what is sent stays the same until the next fold."""
        latest: dict[Hashable, Any] = {}
        for place, key, part in self._standing:
            if place < cut:
                latest.pop(key, None)
                if part is not None and lasts(part, self._messages[place[0]], run_id):
                    latest[key] = part
        return list(latest.values())

    def _edited(self, message: Any, changed: dict[int, Json]) -> Any:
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
        return replace(message, parts=parts)


def _outline(messages: Sequence[ModelMessage]) -> list[list[Any]]:
    """The objects that a change to a message would replace. Comparing them is quick where they are still the same."""
    parts = list(map(_parts_of, messages))
    flat = list(chain.from_iterable(parts))
    return [parts, *(list(map(getattr, flat, repeat(name), repeat(None))) for name in ("content", "args"))]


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
    if getattr(part, "part_kind", None) in ("retry-prompt", "retry-feedback"):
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
