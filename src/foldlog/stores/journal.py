"""One session's events in a database. Nothing is written, not even its row, until it logs something."""

import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from foldlog import jobs
from foldlog.errors import ConflictError
from foldlog.jsonio import Json
from foldlog.session.events import Event, Snapshot
from foldlog.stores import format_1, format_2, lease
from foldlog.stores.database import LINEAGE, Transaction, batches, placeholders
from foldlog.stores.records import Format, load_events, load_json

if TYPE_CHECKING:
    from foldlog.stores.store import Store

LATEST = "length, (SELECT body FROM foldlog_snapshots WHERE session = key ORDER BY seq DESC LIMIT 1)"
_FORMATS: dict[int, Format] = {1: format_1, 2: format_2}
_END = 1 << 62
_SCAN_EVENTS = 2000
_EVENTS_PER_PICK = 5


class StoredJournal:
    """With `parent`, a fork that shares the first `base` events of the session with that key."""

    def __init__(
        self,
        store: "Store",
        id: str,
        key: int | None,
        parent: int | None = None,
        base: int = 0,
        *,
        is_root: bool = False,
        latest: Sequence[Any] = (),
    ) -> None:
        self.store, self.id, self.key = store, id, key
        self._database, self._parent, self._base = store.database, parent, base
        self._format = _FORMATS[store.database.version]
        self._is_root = is_root  # known to be no fork, which it then never becomes
        self._latest = latest  # its `LATEST` columns, if the query that found it read them

    @cached_property
    def _turn(self) -> lease.Lease:
        return lease.Lease(self._database, f"turn:{self.id}", self.id)

    def read(self, start: int, stop: int | None = None) -> list[Event]:
        if stop is None:
            stop = self._base if self.key is None else self._own("length")[0]
        if start >= stop:
            return []
        events = load_events(self.records(start, stop))
        if len(events) != stop - start:
            raise ConflictError(f"session {self.id} has lost events between seq {start} and {stop}: deleted or damaged")
        return events

    def pick(self, seqs: Sequence[int]) -> dict[int, Event]:
        # A surface ends in a run of messages with only markers between them, which is read as a range.
        dense = (seq for at, seq in enumerate(seqs) if seqs[-1] - seq <= _EVENTS_PER_PICK * (len(seqs) - at))
        run = self.records(next(dense), seqs[-1] + 1, "AND e.number >= 0") if seqs else []
        found = {event.seq: event for event in load_events(run)}
        if all(map(found.__contains__, seqs)):  # as at most opens, which this spares the sets below
            return found
        for some in batches(sorted(set(seqs).difference(found))):
            # Adding 0 keeps the planner from walking all of the range in place of looking each one up.
            among = f"AND e.seq IN ({placeholders(some)})"
            bodies = self._select("events", some[0], some[-1] + 1, among, some, seq="e.seq + 0")
            if len(bodies) != len(some):
                raise ConflictError(f"session {self.id} has lost events on its surface: deleted or damaged")
            found |= zip(some, load_events(self._format.unpack(bodies)), strict=True)
        return found

    def records(self, start: int, stop: int, condition: str = "", parameters: Sequence[Any] = ()) -> Iterable[bytes]:
        """Encoded events in order, inherited ones included. `condition` begins with AND."""
        return self._format.unpack(self._select("events", start, stop, condition, parameters))

    def originals_backwards(self, start: int, stop: int) -> Iterator[bytes]:
        """Encoded, and fetched a few at a time: memory stays small, and writers get their turn."""
        for end in range(stop, start, -_SCAN_EVENTS):
            bodies = self._select("events", max(start, end - _SCAN_EVENTS), end, "AND e.number > 0")
            yield from self._format.unpack(reversed(bodies))

    def next_original(self, seq: int) -> int | None:
        rows = self._in_lineage(
            "SELECT min((SELECT e.seq FROM foldlog_events e WHERE e.session = line.key"
            " AND e.seq > ? AND e.seq < line.stop AND e.number > 0 ORDER BY e.seq LIMIT 1)) FROM line",
            (seq,),
            seq + 1,
        )
        return rows[0][0] if rows else None

    def links(self, start: int) -> list[tuple[bytes, int]]:
        """The hashes that lead into this session, each with its seq. Inherited ones before `start` may be missing."""
        rows = self._in_lineage(f"SELECT e.seq, e.hash FROM {self._rows('chains', 'e.seq < line.stop')}", (), start)
        return [(chain, seq) for seq, chain in sorted(set(rows))]

    def misfiled(self, start: int, events: Sequence[Event]) -> Event | None:
        """Of the events from `start` on, the first whose row is not marked as it should be, so that a search errs."""
        rows = self._rows("events", "e.seq >= ? AND e.seq < line.stop")
        numbers = dict(self._in_lineage(f"SELECT e.seq, e.number FROM {rows}", (start,), start))
        return next((event for event in events if (numbers.get(event.seq) or 0) != (_number(event) or 0)), None)

    def latest(self) -> tuple[int, Json | None]:
        length, body = self._base, None
        if self.key is not None:
            length, body = self._latest or self._own(LATEST)
        if body is None and not self._is_root:
            body = next(iter(self._select("snapshots", 0, length, order="DESC LIMIT 1")), None)
        return length, None if body is None else load_json(body)

    def _own(self, columns: str) -> tuple[Any, ...]:
        rows = self._database.run(f"SELECT {columns} FROM foldlog_sessions WHERE key = ?", (self.key,))
        if not rows:
            raise ConflictError(f"session {self.id} was deleted")
        return rows[0]

    def _select(
        self,
        table: str,
        start: int,
        stop: int,
        condition: str = "",
        parameters: Sequence[Any] = (),
        *,
        seq: str = "e.seq",
        order: str = "",
    ) -> list[bytes]:
        def select(source: str) -> str:
            return f"SELECT e.body FROM {source} ORDER BY e.seq {order}"

        if self._is_root:  # compiling the recursion would be a tenth of an open
            own = f"foldlog_{table} e WHERE e.session = ? AND {seq} >= ? AND {seq} < ? {condition}"
            rows = self._database.run(select(own), (self.key, start, stop, *parameters))
        else:
            inherited = self._rows(table, f"{seq} >= ? AND {seq} < line.stop {condition}")
            rows = self._in_lineage(select(inherited), (start, *parameters), start, stop)
        return [body for (body,) in rows]

    def _rows(self, table: str, condition: str) -> str:
        return self._database.per_session.format(table=f"foldlog_{table}", condition=condition)

    def _in_lineage(
        self, sql: str, parameters: Sequence[Any], start: int = 0, stop: int = _END
    ) -> list[tuple[Any, ...]]:
        key = self.key
        if key is None:
            key, stop = self._parent, min(stop, self._base)
        return [] if key is None else self._database.run(LINEAGE + sql, (stop, stop, key, start, *parameters))

    def write(self, events: Sequence[Event], snapshot: Snapshot | None, links: Sequence[tuple[bytes, int]]) -> None:
        rows = [(event.seq, _number(event), self._format.pack(event)) for event in events]
        with self._database.transaction() as transaction:
            key = self._claim(transaction, events[0], events[-1])
            transaction.run_many("INSERT INTO foldlog_events VALUES (?, ?, ?, ?)", [(key, *row) for row in rows])
            if links:
                transaction.run_many(
                    "INSERT INTO foldlog_chains VALUES (?, ?, ?)"
                    " ON CONFLICT (hash, session) DO UPDATE SET seq = excluded.seq",
                    [(chain, key, seq) for chain, seq in links],
                )
            if snapshot:
                transaction.run(
                    "DELETE FROM foldlog_snapshots WHERE session = ?"
                    " AND seq > (SELECT min(seq) FROM foldlog_snapshots WHERE session = ? AND seq >= ?)",
                    (key, key, snapshot.rewrite),
                )
                transaction.run("INSERT INTO foldlog_snapshots VALUES (?, ?, ?)", (key, snapshot.seq, snapshot.body))
        self.key = key
        self.store.wrote(sum(len(body) for _, _, body in rows), self.id)

    def _claim(self, transaction: Transaction, first: Event, last: Event) -> int:
        """The compare of compare-and-append. It also fails while somebody else holds the turn."""
        if self.key is not None:
            claimed = transaction.run(
                "UPDATE foldlog_sessions SET length = ?, updated = ? WHERE key = ? AND length = ? AND NOT EXISTS"
                f" (SELECT 1 FROM foldlog_leases l WHERE l.key = ? AND holder <> ? AND expires >= {self._database.now})"
                " RETURNING key",
                (last.seq + 1, last.time, self.key, first.seq, self._turn.key, self._turn.holder),
            )
        else:
            owner = None
            if self._base:  # a fork hangs from the session that owns its last inherited event
                owners = transaction.run(
                    LINEAGE + "SELECT key FROM line WHERE base < stop AND stop = ?",
                    (self._base, self._base, self._parent, self._base - 1, self._base),
                )
                if not owners:
                    raise ConflictError(f"the session that {self.id} forks from was deleted")
                owner = owners[0][0]
            claimed = transaction.run(
                "INSERT INTO foldlog_sessions (id, parent, base, length, created, updated) VALUES (?, ?, ?, ?, ?, ?)"
                " ON CONFLICT (id) DO NOTHING RETURNING key",
                (self.id, owner, first.seq, last.seq + 1, first.time, last.time),
            )
        if not claimed:
            raise ConflictError(f"another writer holds, changed or deleted session {self.id}; nothing was written")
        key: int = claimed[0][0]
        return key

    def hold(self, *, wait: bool) -> bool:
        deadline = time.monotonic() + (lease.SECONDS * 1.05 if wait else 0)
        while not self._turn.acquire():
            if time.monotonic() >= deadline:
                return False
            jobs.wait(None, 0.05)
        if self.key is None and self._parent is None:  # another process may have created it meanwhile
            self.key = self.store.key_of(self.id)
        return True

    def is_held(self) -> bool:
        """Whether a live process has the turn."""
        return bool(self.store.leased([self._turn.key]))

    def release(self) -> None:
        self._turn.release()


def _number(event: Event) -> int | None:
    return event.data["number"] if event.is_original else 0 if event.replace else None
