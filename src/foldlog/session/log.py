"""The session: an append-only log, written in turns and steps and saved in batches."""

import copy
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from foldlog.content import Reading
from foldlog.dialects import Dialect, detect, dialect_named
from foldlog.dialects.identity import canonical, chain_link, chain_root, digest
from foldlog.errors import ConflictError, InputError, SessionBusyError, SessionError, StoreError
from foldlog.jsonio import Json, plain
from foldlog.session import snapshots
from foldlog.session.events import MESSAGE_HASH, SURFACE_TYPES, Event, Journal, MemoryJournal, Snapshot, type_for
from foldlog.session.layout import Slot, from_log, layout
from foldlog.session.pairing import Pairing
from foldlog.session.state import Mark, State, apply
from foldlog.session.surface import Node, Surface

INTERRUPTED_RESULT = "Error: the agent stopped before this call returned. It may or may not have taken effect."


class Session:
    """Not safe across threads by itself. `Session()` lives in memory; a store's `session(id)` is durable."""

    def __init__(self, id: str | None = None, *, journal: Journal | None = None, root: bytes | None = None) -> None:
        self.id = id or os.urandom(8).hex()
        self.journal = journal or MemoryJournal()
        self._root = root
        self._batch: list[Event] | None = None
        self._links: list[tuple[bytes, int]] = []
        self._on_commit: list[Callable[[], None]] = []
        self._snapshot: Snapshot | None = None
        self._opened_here = False
        length, snapshot = self.journal.latest()
        self.state, self.surface = (
            snapshots.restore(snapshot, self.journal.pick) if snapshot else (State(), Surface([]))
        )
        self._snapshot_length = self.state.length
        self.catch_up(length)

    @classmethod
    def replay(cls, events: Sequence[Event], id: str | None = None) -> "Session":
        """The session that these events give, exactly; `repair` is a separate step."""
        return cls(id, journal=MemoryJournal(events))

    # Reading

    @property
    def events(self) -> list[Event]:
        return self.read(0, self.state.length)

    def read(self, start: int, stop: int) -> list[Event]:
        unsaved = self._batch or []
        saved = self.state.length - len(unsaved)
        older = self.journal.read(start, min(stop, saved)) if start < saved else []
        return older + unsaved[max(0, start - saved) : max(0, stop - saved)]

    def originals(self, nodes: Sequence[Node], after: int = -1) -> list[Node]:
        """The originals that these nodes stand for, from the first one whose seq is above `after`."""
        found = []
        for node in nodes:
            if node.last.seq <= after:
                continue
            if node.count == 1:
                found.append(node if node.last is node.event else Node.of(node.last))
            else:
                events = self.read(max(node.first_seq, after + 1), node.last.seq + 1)
                found += [Node.of(event) for event in events if event.is_original]
        return found

    def slots(self, *, needs_thinking: bool = False) -> list[Slot]:
        return layout(self.surface, self.state.strip_before, needs_thinking=needs_thinking)

    def messages(self, *, needs_thinking: bool = False) -> list[Json]:
        """What to send now. Pass `needs_thinking` under Anthropic's `thinking.type: "enabled"`."""
        return from_log(self.slots(needs_thinking=needs_thinking))

    # Turns and steps

    def start_turn(self) -> None:
        if self.state.in_turn and self._opened_here:
            raise SessionError("a turn is already open")
        if not self.journal.hold(wait=True):
            raise SessionBusyError(f"session {self.id} has an open turn in another live process")
        try:
            self.catch_up()
            self._repair()
            self.append("turn/start", {"turn": self.state.turns + 1})
        except BaseException:
            self._let_go()
            raise
        self._opened_here = True

    def end_turn(self, reason: str = "completed") -> None:
        self.append("turn/end", {"turn": self.state.turns, "reason": reason})
        self.after_commit(self._release_if_closed)

    def _release_if_closed(self) -> None:
        if not self.state.in_turn:  # the same batch may have begun another
            self._let_go()

    def _let_go(self) -> None:
        self._opened_here = False
        self.journal.release()

    def start_step(self) -> None:
        self.append("step/start", {"turn": self.state.turns, "step": self.state.steps + 1})

    def end_step(self) -> None:
        self.append("step/end", {"turn": self.state.turns, "step": self.state.steps})

    @contextmanager
    def turn(self) -> Iterator[None]:
        """An exception ends the turn as a crash would: unanswered calls get error results."""
        self.start_turn()
        try:
            yield
            self.end_turn()
        except BaseException:
            self._opened_here = False
            with suppress(StoreError):  # the next turn repairs it, and the caller needs the first error
                self.repair()
            self._let_go()
            raise

    @contextmanager
    def atomic_turn(self) -> Iterator[None]:
        """A turn saved all at once, so that nobody ever finds it open. If nothing is logged in it, nor is it."""
        with self.batch():
            before = copy.copy(self.state)
            if not before.in_turn:  # a fork begins inside its parent's turn
                self.append("turn/start", {"turn": before.turns + 1})
            length = self.state.length
            yield
            if self.state.length > length:
                self.append("turn/end", {"turn": self.state.turns, "reason": "completed"})
            elif self._batch and not before.in_turn:
                self._batch.pop()
                self.state = before

    @contextmanager
    def step(self) -> Iterator[None]:
        self.start_step()
        yield
        self.end_step()

    def repair(self) -> None:
        """Close a turn that a dead process left open. One that a live process holds is left alone."""
        if self.state.in_turn and not self._opened_here and self.journal.hold(wait=False):
            try:
                self.catch_up()
                self._repair()
            finally:
                self.journal.release()

    def _repair(self) -> None:
        if not self.state.in_turn:
            return
        with self.batch():
            unanswered = [call for call in Pairing(self.surface.nodes).pending if not call.hosted]
            if unanswered:
                results = [(call, INTERRUPTED_RESULT) for call in unanswered]
                for message in dialect_named(self.state.dialect).result_messages(results, is_error=True):
                    self.add(message)
            if self.state.in_step:
                self.end_step()
            self.append("turn/end", {"turn": self.state.turns, "reason": "interrupted"})

    # Writing

    def add(self, message: Any, *, type: str | None = None, dialect: str | None = None) -> Event:
        """Log one wire message, or an SDK's message object, under the type that its role calls for."""
        return self._append_message(type, {"message": plain(message), "dialect": dialect}, None, ())

    def add_known(self, message: Json, dialect: Dialect, message_digest: bytes) -> Event:
        """`add`, for a message that is already a private copy and already hashed."""
        return self._append_message(None, {"message": message, "dialect": dialect.name}, None, (), message_digest)

    def append(
        self,
        type: str,
        data: Json | None = None,
        *,
        replace: tuple[int, int] | None = None,
        sources: Sequence[int] = (),
    ) -> Event:
        """Log any event. The data of the five surface types must hold a `message`."""
        data = plain(data) if data else {}
        if type in SURFACE_TYPES:
            return self._append_message(type, data, replace, sources)
        return self._commit(Event(type, self.state.length, _now(), data, replace, tuple(sources)))

    def _append_message(
        self,
        type: str | None,
        data: Json,
        replace: tuple[int, int] | None,
        sources: Sequence[int],
        message_digest: bytes | None = None,
    ) -> Event:
        message = data.get("message")
        if not isinstance(message, dict):
            raise InputError("a message must be an object")
        if type is not None and type not in SURFACE_TYPES:
            raise SessionError(f"{type} is log-only and cannot join the surface")
        data["dialect"] = data.get("dialect") or detect([message]) or self.state.dialect
        reading = dialect_named(data["dialect"]).read(message)
        message_digest = message_digest or digest(canonical(message))
        if replace is None:
            previous = bytes.fromhex(self.state.chain) or self._root or chain_root(f"session:{self.id}")
            data["number"] = self.state.messages + 1
            data["chain"] = chain_link(previous, message_digest).hex()
        if replace or not self.state.chain:  # no link that can be checked covers these
            data[MESSAGE_HASH] = message_digest.hex()
        event = Event(type or type_for(reading), self.state.length, _now(), data, replace, tuple(sources))
        return self._commit(event, reading)

    def _commit(self, event: Event, reading: Reading | None = None) -> Event:
        if self._batch is None:
            with self.batch():
                return self._commit(event, reading)
        apply(self.state, self.surface, event, reading)
        self._batch.append(event)
        if event.is_original:
            self._links.append((bytes.fromhex(event.data["chain"]), event.seq))
        return event

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Everything appended inside is saved at once, or not at all. Batches nest."""
        if self._batch is not None:
            yield
            return
        events = self._batch = []
        before = self.mark()
        try:
            yield
            if events:
                self._save(events, before.generation)
        except BaseException as error:
            if events:
                self.state, self.surface = before.state, before.surface()
            if isinstance(error, ConflictError):  # the turn is lost; the next one begins by catching up
                self._let_go()
            raise
        finally:
            on_commit, self._batch, self._links, self._on_commit = self._on_commit, None, [], []
            self._snapshot = None
        for callback in on_commit:
            callback()

    def _save(self, events: list[Event], generation_before: int) -> None:
        state, surface, snapshot = self.state, self.surface, self._snapshot
        is_due = not state.in_turn and snapshots.is_due(surface, state.length - self._snapshot_length)
        if not snapshot and (is_due or surface.generation != generation_before):
            snapshot = snapshots.take(state, surface, generation_before)
        self.journal.write(events, snapshot, self._links)
        if snapshot:
            self._snapshot_length = snapshot.seq + 1

    def snapshot_here(self) -> None:
        """Within a batch: take its snapshot now, not at its end, so that a fork from its later events can use it."""
        self._snapshot = snapshots.take(self.state, self.surface)

    def link(self, chain: bytes, seq: int) -> None:
        """Within a batch: let this chain hash lead to the original at `seq`."""
        self._links.append((chain, seq))

    def after_commit(self, callback: Callable[[], None]) -> None:
        if self._batch is None:
            callback()
        else:
            self._on_commit.append(callback)

    # Going back

    def mark(self) -> Mark:
        return Mark.of(self.state, self.surface)

    def become_fork(self, mark: Mark, id: str, journal: Journal) -> None:
        """Go on as another session, whose journal holds this one's events up to the mark, without reading them."""
        self.id, self.journal = id, journal
        self.state, self.surface = mark.state, mark.surface()
        self.surface.family = mark.family
        mark.family.fork_at(self.state.length)

    # Replay

    def catch_up(self, stop: int | None = None) -> list[Event]:
        """Apply, and return, what other workers have logged."""
        events = self.journal.read(self.state.length, stop)
        for event in events:
            apply(self.state, self.surface, event)
        return events


def _now() -> float:
    return round(time.time(), 3)
