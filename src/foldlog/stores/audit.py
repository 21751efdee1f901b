"""Replaying logs to check them. Nothing here writes, and no finding quotes a message."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from foldlog.dialects.identity import canonical, chain_link, digest
from foldlog.errors import FoldlogError, SessionError
from foldlog.session import Event, Node, Session
from foldlog.session.events import MESSAGE_HASH, SURFACE_TYPES
from foldlog.session.snapshots import outline
from foldlog.stores.journal import StoredJournal
from foldlog.stores.store import Store

# What a record that is JSON, but not of the right shape, makes the log's own code raise.
_MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError)


class Finding(NamedTuple):
    session: str | None
    text: str
    is_damage: bool = True  # otherwise a harmless trace of a crash


def verify(store: Store) -> Iterator[Finding]:
    for text in store.database.damage():
        yield Finding(None, text)
    for info in store.sessions():
        journal = store.journal(info.id)
        try:
            for text in _check_stored(journal):
                yield Finding(info.id, text, is_damage=False)
        except (FoldlogError, *_MISSHAPEN) as error:
            if store.key_of(info.id) == journal.key:  # else it was deleted meanwhile
                yield Finding(info.id, str(error) if isinstance(error, FoldlogError) else "a snapshot is misshapen")


def replay_checked(events: Sequence[Event]) -> Session:
    """Raises `SessionError` at the first event that breaks a rule of the log."""
    session = Session.replay([])
    for seq, event in enumerate(events):
        try:
            if event.type in SURFACE_TYPES:
                _check_message(session, event)
            if event.type == "compact/summary":
                _check_compaction(session, event, events[seq + 1 : seq + 3])
            session.journal.write([event], None, ())
            session.catch_up()
        except FoldlogError as error:
            raise SessionError(f"seq {seq}: {error}") from None
        except _MISSHAPEN:
            raise SessionError(f"seq {seq}: the event's data is misshapen") from None
    return session


def _check_message(session: Session, event: Event) -> None:
    Node.of(event).dialect.read(event.data["message"])
    actual = digest(canonical(event.data["message"]))
    if event.data.get(MESSAGE_HASH, actual.hex()) != actual.hex():
        raise SessionError("its message was changed: it does not match its hash")
    if not event.is_original:
        return
    state, chain = session.state, bytes.fromhex(event.data["chain"])
    if event.data["number"] != state.messages + 1:
        raise SessionError(f"message #{state.messages + 1} has another number")
    # The first link comes from the scope, which is not stored.
    if state.chain and chain != chain_link(bytes.fromhex(state.chain), actual):
        raise SessionError(f"message #{state.messages + 1} was changed: it does not match its hash")


def _check_compaction(session: Session, summary: Event, rest: Sequence[Event]) -> None:
    start, end = summary.data["shadowed_range"]
    if session.state.lock is None:
        raise SessionError("a compaction without the lock")
    if len(rest) < 2 or rest[0].replace != (start, end) or rest[1].type != "compact/end":
        raise SessionError("a summary that its checkpoint and compact/end do not follow")
    low, high = session.surface.span(start, end)
    if [node.seq for node in session.surface.nodes[low:high]] != summary.data["shadowed_seqs"]:
        raise SessionError("a summary that names other messages than its checkpoint shadows")


def _essence(session: Session) -> object:
    return session.state, session.surface.generation, outline(session.surface)


def _check_stored(journal: StoredJournal) -> Iterator[str]:
    """Yields what a crash left behind."""
    was_held = journal.is_held()
    opened = Session(journal.id, journal=journal)
    events = opened.events
    if _essence(replay_checked(events)) != _essence(opened):
        raise SessionError("its snapshot differs from its log")
    links = {chain.hex() for chain, _ in journal.links(inherited=True)}
    if lost := next((event for event in events if event.is_original and event.data["chain"] not in links), None):
        raise SessionError(f"message #{lost.data['number']} is missing from the index")

    is_live = was_held or journal.is_held() or bool(opened.catch_up())
    lock = None
    for event in events:
        if lock is not None and event.type in ("turn/end", "compact/start"):
            yield f"orphaned lock at seq {lock}: that compaction never ended, and blocks nothing"
        if event.type in ("turn/end", "compact/start", "compact/end"):
            lock = event.seq if event.type == "compact/start" else None
    if opened.state.in_turn and not is_live:
        if lock is not None:
            yield f"orphaned lock at seq {lock}: its holder is gone, and the next open releases it"
        yield f"turn {opened.state.turns} was left open by a process that is gone; the next open closes it"
