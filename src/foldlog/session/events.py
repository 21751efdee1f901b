"""Events, and the journal that keeps them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from foldlog.content import Reading
from foldlog.jsonio import Json

SURFACE_TYPES = frozenset({"user/message", "assistant/message", "tool/result", "context/message", "steering/message"})
CHECKPOINT_OPENING, CHECKPOINT_CLOSING = "<foldlog-checkpoint>", "</foldlog-checkpoint>"
MESSAGE_HASH = "message_hash"  # in the data of the first message and of each replacement
# Logged when a provider rejects a thinking signature: no thinking logged before it is sent again.
STRIP_REASONING = "compact/strip-reasoning"


class Event(Struct, frozen=True, gc=False, array_like=True):
    """A surface event appends, unless it has `replace`. Its data holds the `message` as it came and its `dialect`.

    One that appends is an *original*, and also holds its `number`, from 1, and its `chain` hash.
    """

    type: str
    seq: int
    time: float
    data: dict[str, Any]
    replace: tuple[int, int] | None = None
    sources: tuple[int, ...] = ()

    @property
    def is_original(self) -> bool:
        return self.replace is None and self.type in SURFACE_TYPES


def type_for(reading: Reading) -> str:
    """The event type under which a wire message is logged."""
    if reading.survives or (reading.role == "user" and reading.words.startswith(CHECKPOINT_OPENING)):
        return "context/message"
    return {"user": "user/message", "assistant": "assistant/message", "tool": "tool/result"}[reading.role]


class Snapshot(NamedTuple):
    """Lets a later open skip the events up to `seq`."""

    seq: int
    body: bytes
    # The seq of the latest rewrite that was saved before. Its snapshot stays, for forks; this one replaces later ones.
    rewrite: int | None


class Journal(Protocol):
    """Where one session's events are kept."""

    def read(self, start: int, stop: int | None = None) -> list[Event]: ...

    def pick(self, seqs: Sequence[int]) -> dict[int, Event]:
        """By seq: the events at these seqs, which are in rising order, and perhaps some between them."""

    def write(self, events: Sequence[Event], snapshot: Snapshot | None, links: Sequence[tuple[bytes, int]]) -> None:
        """All or nothing; raises `ConflictError` unless the first seq is the next one.

        `links` are chain hashes to index, each with its seq.
        """

    def latest(self) -> tuple[int, Json | None]:
        """The length of the log, and the body of its latest snapshot."""

    def hold(self, *, wait: bool) -> bool:
        """Claim the open turn for this process. False while a live one has it."""

    def release(self) -> None: ...


class MemoryJournal:
    def __init__(self, events: Sequence[Event] = ()) -> None:
        self._events = list(events)

    def read(self, start: int, stop: int | None = None) -> list[Event]:
        return self._events[start:stop]

    def pick(self, seqs: Sequence[int]) -> dict[int, Event]:
        return {seq: self._events[seq] for seq in seqs}

    def write(self, events: Sequence[Event], snapshot: Snapshot | None, links: Sequence[tuple[bytes, int]]) -> None:
        self._events += events

    def latest(self) -> tuple[int, Json | None]:
        return len(self._events), None

    def hold(self, *, wait: bool) -> bool:
        return True

    def release(self) -> None:
        pass
