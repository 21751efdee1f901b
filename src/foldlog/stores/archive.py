"""Sessions as JSON Lines: for each a header, its events, and last the chain hashes that lead into it.

A fork that follows its parent in one archive holds only its own events, and shares the rest again when imported.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec.structs import astuple

from foldlog.errors import FoldlogError, InputError, SessionError, SettingError
from foldlog.jsonio import MAX_DEPTH, Json, decode, encode, plain
from foldlog.session import Event, Session, snapshots
from foldlog.stores.audit import replay_checked
from foldlog.stores.journal import StoredJournal
from foldlog.stores.store import SessionInfo, Store

ARCHIVE_VERSION = 1
_EVENTS_AT_ONCE = 2000
_SHORT_FORK = 256  # events

T = TypeVar("T")
Lines = Iterator[tuple[int, str]]


class _Header(msgspec.Struct, omit_defaults=True):
    foldlog: int
    session: str
    events: int
    parent: str | None = None
    shared: int = 0


class _EventLine(msgspec.Struct, omit_defaults=True):
    type: str
    seq: int
    time: float
    data: Json
    replace: tuple[int, int] | None = None
    sources: tuple[int, ...] = ()


class _Links(msgspec.Struct):
    links: list[tuple[str, int]]


def export_sessions(store: Store, sessions: Sequence[SessionInfo]) -> Iterator[bytes]:
    exported: set[str | None] = set()
    for info in sorted(sessions, key=lambda info: (info.shared, info.created, info.id)):  # parents come first
        parent, shared = (info.parent, info.shared) if info.parent in exported else (None, 0)
        journal = store.journal(info.id)
        yield encode(_Header(ARCHIVE_VERSION, info.id, info.events, parent, shared)) + b"\n"
        for start in range(shared, info.events, _EVENTS_AT_ONCE):
            for event in journal.read(start, min(start + _EVENTS_AT_ONCE, info.events)):
                yield encode(_EventLine(*astuple(event))) + b"\n"
        links = [(chain.hex(), seq) for chain, seq in journal.links(shared) if seq < info.events]
        yield encode(_Links(links)) + b"\n"
        exported.add(info.id)


def import_sessions(store: Store, text: Iterable[str]) -> Iterator[tuple[str, int]]:
    """Each session is checked, then saved whole. Yields its id, and how many of its events the store lacked.

    Nothing is overwritten: a stored session is extended if the archive goes on from it, and refused if they differ.
    """
    lines = ((number, line) for number, line in enumerate(text, 1) if not line.isspace())
    number = 0
    for number, line in lines:
        header = _parse(number, line, _Header, "the header of an exported session")
        if header.foldlog != ARCHIVE_VERSION:
            raise InputError(
                f"line {number}: export format {header.foldlog}, and this foldlog reads {ARCHIVE_VERSION}: "
                "upgrade foldlog"
            )
        if not 0 <= header.shared < header.events or (header.parent is None) != (header.shared == 0):
            raise InputError(f"line {number}: the header's counts of events cannot be right")
        events = [
            Event(*astuple(_next(lines, _EventLine, f"event {seq}"))) for seq in range(header.shared, header.events)
        ]
        links = _next(lines, _Links, "the links that end a session").links
        try:
            yield header.session, _save(store, header, events, links)
        except (SessionError, SettingError) as error:
            raise InputError(f"line {number}: session {header.session:.60}: {error}") from None
    if not number:
        raise InputError("empty")


def _next(lines: Lines, kind: type[T], what: str) -> T:
    if line := next(lines, None):
        return _parse(*line, kind, what)
    raise InputError(f"cut short before {what}")


def _parse(number: int, line: str, kind: type[T], what: str) -> T:
    try:
        value: Any = decode(line)
        if kind is _EventLine:
            value = plain(value, MAX_DEPTH + 2)  # as it would have been logged: no NaN, and nested no deeper
        return msgspec.convert(value, kind)
    except (ValueError, msgspec.ValidationError) as error:
        cause = error if isinstance(error, FoldlogError | msgspec.ValidationError) else "not JSON"
        raise InputError(f"line {number}: expected {what} ({cause})") from None


def _save(store: Store, header: _Header, own: list[Event], links: list[tuple[str, int]]) -> int:
    shared, journal = header.shared, store.journal(header.session)
    start = StoredJournal(store, header.session, None)
    if header.parent is not None:
        parent = store.journal(header.parent)
        if parent.latest()[0] < shared:
            raise SessionError("the session that it forks from is neither before it nor in the store")
        start = store.fork(parent, shared, header.session)
    # The forks of a short fork begin before its end, and can open only from a snapshot that comes earlier.
    length = shared + 1 if shared and len(own) < _SHORT_FORK else header.events
    mark = replay_checked(own, Session(header.session, journal=start).mark(), [length])[length]
    chains = _checked_links(start, own, links) | {
        bytes.fromhex(event.data["chain"]): event.seq for event in own if event.is_original
    }
    stored = journal.read(shared)
    if journal.key is not None and (not stored or stored[: len(own)] != own[: len(stored)]):
        raise SessionError("the store has another session with this id; delete that one first")
    if new := own[len(stored) :]:
        snapshot = snapshots.take(mark.state, mark.surface()) if length > new[0].seq else None
        (journal if stored else start).write(new, snapshot, list(chains.items()))
    return len(new)


def _checked_links(start: StoredJournal, own: list[Event], links: list[tuple[str, int]]) -> dict[bytes, int]:
    inherited = start.pick(sorted({seq for _, seq in links if 0 <= seq < own[0].seq}))
    originals = {event.seq for event in (*inherited.values(), *own) if event.is_original}
    if not all(seq in originals and re.fullmatch("[0-9a-f]{32}", chain) for chain, seq in links):
        raise SessionError("a link is not a hash that leads to a message")
    return {bytes.fromhex(chain): seq for chain, seq in links}
