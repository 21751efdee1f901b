"""Replaying logs to check them. Nothing here writes, and no finding quotes a message."""

import copy
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from foldlog.dialects.identity import canonical, chain_link, digest
from foldlog.errors import FoldlogError, SessionError
from foldlog.session import Event, Node, Session, Surface
from foldlog.session.events import MESSAGE_HASH, SURFACE_TYPES
from foldlog.session.snapshots import outline
from foldlog.session.state import Mark, State, apply
from foldlog.stores.journal import StoredJournal
from foldlog.stores.store import SessionInfo, Store

# What a record that is JSON, but not of the right shape, makes the log's own code raise.
_MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError)


class Finding(NamedTuple):
    session: str | None
    text: str
    is_damage: bool = True  # otherwise a harmless trace of a crash


def verify(store: Store) -> Iterator[Finding]:
    """A fork is replayed from where its parent's replay stood, so that no event is checked twice."""
    for text in store.database.damage():
        yield Finding(None, text)
    sessions = store.sessions()
    bases = {info.id: info.shared for info in sessions}
    forks: defaultdict[str | None, list[SessionInfo]] = defaultdict(list)
    for info in sessions:
        forks[info.parent if bases.get(info.parent or "", info.shared) < info.shared else None].append(info)
    empty = Session().mark()
    waiting = [(info, empty) for info in reversed(forks[None])]
    while waiting:
        info, start = waiting.pop()
        journal, marks = store.journal(info.id), dict[int, Mark]()
        try:
            notes, marks = _check_stored(journal, start, {fork.shared for fork in forks[info.id]})
            yield from (Finding(info.id, text, is_damage=False) for text in notes)
        except (FoldlogError, *_MISSHAPEN) as error:
            if journal.key is not None and store.key_of(info.id) == journal.key:  # else it was deleted meanwhile
                yield Finding(info.id, str(error) if isinstance(error, FoldlogError) else "a snapshot is misshapen")
        waiting += [(fork, marks.get(fork.shared, start)) for fork in forks[info.id]]


def replay_checked(events: Sequence[Event], start: Mark, lengths: Container[int]) -> dict[int, Mark]:
    """How the log stands at these lengths and at its end. Raises `SessionError` at an event that breaks a rule."""
    state, surface, marks = copy.copy(start.state), start.surface(), {}
    for at, event in enumerate(events):
        if state.length in lengths:
            marks[state.length] = Mark.of(state, surface)
        try:
            if event.type in SURFACE_TYPES:
                _check_message(state, event)
            if event.type == "compact/summary":
                _check_compaction(state, surface, event, events[at + 1 : at + 3])
            apply(state, surface, event)
        except FoldlogError as error:
            raise SessionError(f"seq {state.length}: {error}") from None
        except _MISSHAPEN:
            raise SessionError(f"seq {start.state.length + at}: the event's data is misshapen") from None
    return marks | {state.length: Mark.of(state, surface)}


def _check_message(state: State, event: Event) -> None:
    Node.of(event).dialect.read(event.data["message"])
    actual = digest(canonical(event.data["message"]))
    if event.data.get(MESSAGE_HASH, actual.hex()) != actual.hex():
        raise SessionError("its message was changed: it does not match its hash")
    if not event.is_original:
        return
    chain = bytes.fromhex(event.data["chain"])
    if event.data["number"] != state.messages + 1:
        raise SessionError(f"message #{state.messages + 1} has another number")
    # The first link comes from the scope, which is not stored.
    if state.chain and chain != chain_link(bytes.fromhex(state.chain), actual):
        raise SessionError(f"message #{state.messages + 1} was changed: it does not match its hash")


def _check_compaction(state: State, surface: Surface, summary: Event, rest: Sequence[Event]) -> None:
    start, end = summary.data["shadowed_range"]
    if state.lock is None:
        raise SessionError("a compaction without the lock")
    if len(rest) < 2 or rest[0].replace != (start, end) or rest[1].type != "compact/end":
        raise SessionError("a summary that its checkpoint and compact/end do not follow")
    low, high = surface.span(start, end)
    if [node.seq for node in surface.nodes[low:high]] != summary.data["shadowed_seqs"]:
        raise SessionError("a summary that names other messages than its checkpoint shadows")


def _essence(mark: Mark) -> object:
    return mark.state, mark.generation, outline(mark.surface())


def _check_stored(journal: StoredJournal, start: Mark, lengths: Container[int]) -> tuple[list[str], dict[int, Mark]]:
    """From the mark on. Returns what a crash left behind, and how the log stands at these lengths."""
    was_held = journal.is_held()
    opened = Session(journal.id, journal=journal)
    events = opened.read(start.state.length, opened.state.length)
    marks = replay_checked(events, start, lengths)
    if _essence(marks[max(marks)]) != _essence(opened.mark()):
        raise SessionError("its snapshot differs from its log")
    _check_index(journal, start.state.length, events)
    is_live = was_held or journal.is_held() or bool(opened.catch_up())
    return list(_traces(events, None if is_live else opened.state)), marks


def _check_index(journal: StoredJournal, start: int, events: Sequence[Event]) -> None:
    links = {(chain.hex(), seq) for chain, seq in journal.links(start)}
    for event in events:
        if event.is_original and (event.data["chain"], event.seq) not in links:
            raise SessionError(f"message #{event.data['number']} is missing from the index")
    if astray := {seq for _, seq in links} & {event.seq for event in events if not event.is_original}:
        raise SessionError(f"the index leads to seq {min(astray)}, which is no message")
    if misfiled := journal.misfiled(start, events):
        raise SessionError(f"seq {misfiled.seq} is filed under another number")


def _traces(events: Sequence[Event], abandoned: State | None) -> Iterator[str]:
    """`abandoned` is the session's state, unless a live process is writing to it."""
    lock = None
    for event in events:
        if lock is not None and event.type in ("turn/end", "compact/start"):
            yield f"orphaned lock at seq {lock}: that compaction never ended, and blocks nothing"
        if event.type in ("turn/end", "compact/start", "compact/end"):
            lock = event.seq if event.type == "compact/start" else None
    if abandoned and abandoned.in_turn:
        if lock is not None:
            yield f"orphaned lock at seq {lock}: its holder is gone, and the next open releases it"
        yield f"turn {abandoned.turns} was left open by a process that is gone; the next open closes it"
