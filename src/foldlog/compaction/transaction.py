"""The one transaction behind every backend.

    order  event                  role
    1      compact/start          takes the lock
    2      compact/summary        says what was shadowed, and by which summary
    3      user/message, replace  the checkpoint: the only change to the surface
    4      compact/end            releases the lock; has `error` if the compaction failed

The lock is the log itself: a start with no end, in the open turn. Events 2 to 4 are saved together, so a crash leaves
either a whole compaction or a lone start, which changes nothing and stops being a lock when its turn is closed.
A backend that summarizes first opens a batch around all of it, and then never holds the lock while it waits.
"""

from collections.abc import Sequence
from contextlib import suppress
from types import TracebackType
from typing import Self

from foldlog.compaction.service import CompactionResult
from foldlog.dialects import dialect_named
from foldlog.dialects.identity import canonical
from foldlog.errors import CompactionError, FoldlogError, SessionError
from foldlog.jsonio import Json
from foldlog.session import Node, Session
from foldlog.session.pairing import Pairing

RANGE_CHANGED = "the range changed while the summary was being written"


def require_free(session: Session) -> None:
    if not session.state.in_turn:
        raise CompactionError("compaction needs an open turn")
    if session.state.lock is not None:
        raise CompactionError(f"the compaction that began at seq {session.state.lock} holds the lock")


def region(session: Session, start: int, end: int) -> list[Node]:
    """The nodes from `start` to `end`, if they may be compacted now."""
    require_free(session)
    try:
        low, high = session.surface.span(start, end)
    except SessionError as error:
        raise CompactionError(str(error)) from None
    balanced = Pairing(session.surface.nodes).balanced
    for cut, where in ((low, f"before seq {start}"), (high, f"after seq {end}")):
        if not balanced[cut]:
            raise CompactionError(f"the cut {where} is unbalanced: it parts a step, or a call from its result")
    return session.surface.nodes[low:high]


def survivors(nodes: Sequence[Node]) -> list[Node]:
    """The context among these nodes that outlives a fold. Of identical messages, the latest."""
    found = [kept for node in nodes for kept in (*node.carried, node) if kept.reading.survives]
    latest = {canonical(node.message): node for node in found}
    return sorted(latest.values(), key=lambda node: node.number)


class Transaction:
    """Entering takes the lock. Leaving without `commit`, or with an exception, releases it and changes nothing."""

    def __init__(self, session: Session, shadowed: Sequence[Node]) -> None:
        self._session = session
        self._seqs = [node.seq for node in shadowed]

    def __enter__(self) -> Self:
        require_free(self._session)
        self._turn = self._session.state.turns
        self._start = self._session.append("compact/start", {"turn": self._turn}).seq
        return self

    def commit(
        self, summary: str, checkpoint: str, tokens: int, carried: Sequence[Node], details: Json | None = None
    ) -> CompactionResult:
        session, seqs = self._session, self._seqs
        if session.state.lock != self._start:
            raise CompactionError("the turn ended while the summary was being written")
        current = [node.seq for node in session.surface.nodes]
        low = current.index(seqs[0]) if seqs[0] in current else 0
        if current[low : low + len(seqs)] != seqs:
            raise CompactionError(RANGE_CHANGED)
        blocks, ends = [{"type": "text", "text": summary}], (seqs[0], seqs[-1])
        provenance = {
            "summary": blocks,
            "shadowed_range": [*ends],
            "shadowed_seqs": seqs,
            "shadowed_token_count": tokens,
        }
        data = {
            "message": dialect_named(session.state.dialect).user_message(checkpoint),
            "checkpoint": details or {},
            "carried": [node.seq for node in carried],
        }
        with session.batch():
            noted = session.append("compact/summary", provenance).seq
            session.append("user/message", data, replace=ends, sources=(self._start, noted, *seqs))
            ended = session.append("compact/end", {"turn": self._turn}).seq
        return CompactionResult(self._start, noted, ended, blocks, ends, seqs, tokens)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._session.state.lock == self._start:
            cause = str(error) if isinstance(error, Exception) else "cancelled"
            with suppress(FoldlogError):  # if this cannot be saved either, the lock is an orphan, as after a crash
                self._session.append("compact/end", {"turn": self._turn, "error": cause})
