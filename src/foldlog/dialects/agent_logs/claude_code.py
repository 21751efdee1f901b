"""Claude Code's session files, as an Anthropic Messages body.

The records form a tree by `parentUuid`: a rewind starts a new branch, and a compaction a new root. One reply is
split into a record for each block, and the results of its parallel calls hang off those records as side branches.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from foldlog.dialects.agent_logs.records import NO_MESSAGES, NO_RESULT, shaped
from foldlog.errors import InputError
from foldlog.jsonio import Json

_NO_MODEL = "<synthetic>"  # on replies that Claude Code wrote itself


class _Message(Struct):
    content: str | list[Json] = ""
    id: str | None = None
    model: str | None = None


class _Block(Struct):
    type: str
    text: str = ""
    id: str = ""
    tool_use_id: str = ""


class _Attachment(Struct):
    type: str = ""
    prompt: Any = None


class _Kept(Struct, rename="camel"):
    """What a compaction kept word for word: a list, or in older versions the two ends of a run."""

    anchor_uuid: str
    uuids: list[str] = []
    head_uuid: str | None = None
    tail_uuid: str | None = None


class _Compaction(Struct, rename="camel"):
    preserved_messages: _Kept | None = None
    preserved_segment: _Kept | None = None


class _Record(Struct, rename="camel"):
    type: str
    uuid: str
    parent_uuid: str | None = None
    logical_parent_uuid: str | None = None  # where a compaction took over
    is_compact_summary: bool = False
    is_sidechain: bool = False
    is_api_error_message: bool = False
    message: _Message = field(default_factory=_Message)
    attachment: _Attachment | None = None
    rendered: list[_Message] | None = None
    compact_metadata: _Compaction | None = None
    line: int = 0

    def blocks(self) -> Iterator[Json]:
        """What the model saw of this record."""
        messages = self.rendered or [self.message]
        if not self.rendered and self.attachment and self.attachment.type == "queued_command":
            messages = [shaped({"content": self.attachment.prompt}, _Message, self.line)]
        for message in messages:
            content = message.content
            for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
                if shaped(block, _Block, self.line).text.strip() or block["type"] != "text":
                    yield block


def claude_code_request(records: dict[int, Json], *, whole: bool) -> Json:
    tree = _tree(records)
    if whole:
        _undo_compactions(tree)
    branch = [record for record in _with_whole_replies(_live_branch(tree), tree) if not record.is_api_error_message]
    results = {
        block.get("tool_use_id"): block
        for record in (*tree.values(), *branch)  # a result on the branch wins
        for block in record.blocks()
        if block["type"] == "tool_result"
    }
    messages = _messages(branch, results)
    if not messages:
        raise InputError(NO_MESSAGES)
    models = [record.message.model for record in (*tree.values(), *branch)]
    model = next((model for model in reversed(models) if model and model != _NO_MODEL), None)
    return {"model": model, "messages": messages} if model else {"messages": messages}


def _tree(records: dict[int, Json]) -> dict[str, _Record]:
    linked = [
        shaped({**record, "line": line}, _Record, line) for line, record in records.items() if "parentUuid" in record
    ]
    tree: dict[str, _Record] = {}
    # A subagent's own file holds nothing but its sidechain.
    for record in [record for record in linked if not record.is_sidechain] or linked:
        tree.setdefault(record.uuid, record)  # later copies repeat history
    previous = None
    for record in tree.values():
        if record.parent_uuid and record.parent_uuid not in tree:
            record.parent_uuid = previous  # a parent that was never written must not cut off all before it
        previous = record.uuid
    return tree


def _undo_compactions(tree: dict[str, _Record]) -> None:
    """Joins each new root to the history before it. A summary stays only where the file lacks that history."""
    latest = None
    for record in tree.values():
        if record.compact_metadata and latest:
            named = tree.get(record.logical_parent_uuid or "")
            record.parent_uuid = named.uuid if named and named.line < record.line else latest
            record.compact_metadata = None
        elif record.is_compact_summary and latest:
            record.message = _Message()
        elif record.type in ("user", "assistant"):
            latest = record.uuid


def _live_branch(tree: dict[str, _Record]) -> list[_Record]:
    leaf = next((record.uuid for record in reversed(tree.values()) if record.type in ("user", "assistant")), None)
    branch = _ancestry(tree, leaf)
    compaction = branch[0].compact_metadata if branch else None
    kept = compaction and (compaction.preserved_messages or compaction.preserved_segment)
    if not kept:
        return branch
    run = [tree[uuid] for uuid in kept.uuids if uuid in tree] or _ancestry(tree, kept.tail_uuid, kept.head_uuid)
    place = next((index for index, record in enumerate(branch, 1) if record.uuid == kept.anchor_uuid), 1)
    return list({record.uuid: record for record in branch[:place] + run + branch[place:]}.values())


def _ancestry(tree: dict[str, _Record], last: str | None, first: str | None = None) -> list[_Record]:
    chain: dict[str, _Record] = {}
    while last in tree:
        record = tree[last]
        if last in chain:
            raise InputError(f"line {record.line}: this record is its own ancestor")
        chain[last] = record
        last = None if last == first or record.compact_metadata else record.parent_uuid
    return list(reversed(chain.values()))


def _with_whole_replies(branch: list[_Record], tree: dict[str, _Record]) -> Iterator[_Record]:
    """The branch runs through the call that finished last, and so can miss the later calls of the same reply."""
    on_branch = {record.uuid for record in branch}
    rest_of_reply = {
        record.parent_uuid: record
        for record in tree.values()
        if record.uuid not in on_branch and record.parent_uuid and record.message.id
        if tree[record.parent_uuid].message.id == record.message.id
    }
    for record in branch:
        part: _Record | None = record
        while part:
            yield part
            part = rest_of_reply.pop(part.uuid, None)


def _messages(branch: list[_Record], results: dict[Any, Json]) -> list[Json]:
    """Alternating messages, with each reply's results first in the message after it, in the order of its calls."""
    messages: list[Json] = []
    answers: list[Json] = []
    reply_id = None

    def add(role: str, blocks: list[Json]) -> None:
        if blocks and messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        elif blocks:
            messages.append({"role": role, "content": blocks})

    for record in branch:
        blocks = [block for block in record.blocks() if block["type"] != "tool_result"]
        if not blocks:
            continue
        if record.type != "assistant" or record.message.id != reply_id:
            add("user", answers)
            answers = []
        reply_id = record.message.id
        add("assistant" if record.type == "assistant" else "user", blocks)
        answers += [_result(block.get("id"), results) for block in blocks if block["type"] == "tool_use"]
    add("user", answers)
    return messages


def _result(call_id: Any, results: dict[Any, Json]) -> Json:
    missing = {"type": "tool_result", "tool_use_id": call_id, "content": NO_RESULT, "is_error": True}
    return results.get(call_id, missing)
