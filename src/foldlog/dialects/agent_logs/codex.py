"""Codex CLI's rollout files, as a Responses body."""

import re
from collections.abc import Callable
from uuid import UUID

from msgspec import Struct

from foldlog.dialects.agent_logs.records import NO_MESSAGES, NO_RESULT, shaped
from foldlog.errors import InputError
from foldlog.jsonio import Json

# Gives the records of the rollout with this thread id. A fork logs only what came after its parent's history.
OpenRollout = Callable[[UUID], dict[int, Json]]

_UNSENT_FIELD = "internal_chat_message_metadata_passthrough"
_UNSENT_TYPES = ("ghost_snapshot", "other")
_CALL_TYPES = ("function_call", "custom_tool_call")
# Codex sends its own context as user messages, each one tagged element or a project's instructions.
_CONTEXT = re.compile(r"\s*(<([\w ]+)>.*</\2>\s*\Z|# AGENTS\.md instructions)", re.DOTALL)


class _Instructions(Struct):
    text: str


class _Base(Struct):
    thread_id: UUID
    end_ordinal_exclusive: int


class _Line(Struct):
    ordinal: int = 0


class _Session(Struct):
    base_instructions: _Instructions | None = None
    history_base: _Base | None = None


class _Turn(Struct):
    model: str | None = None


class _Compacted(Struct):
    message: str = ""
    replacement_history: list[Json] | None = None


class _Event(Struct):
    type: str
    num_turns: int = 0


class _Item(Struct):
    type: str
    call_id: str | None = None
    content: list[Json] | None = None


def codex_request(records: dict[int, Json], open_rollout: OpenRollout, *, whole: bool) -> Json:
    body: Json = {}
    items = _history(records, open_rollout, body, whole)
    if not items:
        raise InputError(NO_MESSAGES)
    return {**body, "input": _with_every_output(items)}


def _history(records: dict[int, Json], open_rollout: OpenRollout, body: Json, whole: bool) -> list[Json]:
    """The live items. The latest model and instructions go into `body`."""
    items: list[Json] = []
    for line, record in records.items():
        payload = record.get("payload")
        match record.get("type"):
            case "session_meta":
                session = shaped(payload, _Session, line)
                if session.history_base:
                    items = _inherited(session.history_base, open_rollout, body, whole)
                if session.base_instructions:
                    body["instructions"] = session.base_instructions.text
            case "turn_context":
                if model := shaped(payload, _Turn, line).model:
                    body["model"] = model
            case "response_item":
                items += _as_sent([shaped(payload, Json, line)], line)
            case "compacted" if whole and items:
                if _is_summary(items[-1], shaped(payload, _Compacted, line)):
                    items.pop()
            case "compacted":
                items = _after_compaction(items, shaped(payload, _Compacted, line), line)
            case "event_msg":
                event = shaped(payload, _Event, line)
                if event.type == "thread_rolled_back":
                    _roll_back(items, event.num_turns)
    return items


def _inherited(base: _Base, open_rollout: OpenRollout, body: Json, whole: bool) -> list[Json]:
    try:
        records = open_rollout(base.thread_id).items()
        end = base.end_ordinal_exclusive
        shared = {line: record for line, record in records if shaped(record, _Line, line).ordinal < end}
        return _history(shared, open_rollout, body, whole)
    except InputError as error:
        raise InputError(f"forked from rollout {base.thread_id}: {error}") from None


def _as_sent(items: list[Json], line: int) -> list[Json]:
    return [
        {key: value for key, value in item.items() if key != _UNSENT_FIELD}
        for item in items
        if shaped(item, _Item, line).type not in _UNSENT_TYPES
    ]


def _after_compaction(items: list[Json], compacted: _Compacted, line: int) -> list[Json]:
    if compacted.replacement_history is not None:
        return _as_sent(compacted.replacement_history, line)
    # Older versions log the summary alone, and keep the user's messages before it.
    summary = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": compacted.message}]}
    return [*(item for item in items if item.get("role") in ("user", "developer")), summary]


def _is_summary(item: Json, compacted: _Compacted) -> bool:
    """Codex logs the model's summary as an ordinary reply, just before the compaction that quotes it."""
    text = "".join(_texts(item)).strip()
    return item.get("role") == "assistant" and bool(text) and compacted.message.rstrip().endswith(text)


def _texts(item: Json) -> list[str]:
    return [str(part.get("text", "")) for part in item.get("content") or ()]


def _roll_back(items: list[Json], turns: int) -> None:
    while items and turns > 0:
        item = items.pop()
        if item.get("role") == "user" and not any(map(_CONTEXT.match, _texts(item))):
            turns -= 1


def _with_every_output(items: list[Json]) -> list[Json]:
    """An interrupted call has no output in the log, and the API refuses a call without one."""
    answered = {item.get("call_id") for item in items if item["type"].endswith("_output")}
    complete = []
    for item in items:
        complete.append(item)
        if item["type"] in _CALL_TYPES and item.get("call_id") not in answered:
            complete.append({"type": f"{item['type']}_output", "call_id": item.get("call_id"), "output": NO_RESULT})
    return complete
