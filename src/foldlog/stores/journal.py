"""One session's events in a database. Nothing is written, not even its row, until it logs something."""

import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from foldlog import jobs
from foldlog.errors import ConflictError
from foldlog.jsonio import Json, encode
from foldlog.session import Event
from foldlog.stores import lease
from foldlog.stores.database import LINEAGE, ROOT_LINEAGE, Transaction, batches, placeholders
from foldlog.stores.records import dump_event, load_events, load_json

if TYPE_CHECKING:
    from foldlog.stores.store import Store

_END = 1 << 62
_SCAN_EVENTS = 2000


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
    ) -> None:
        self.store, self.id, self.key = store, id, key
        self._database, self._parent, self._base = store.database, parent, base
        self._lineage = ROOT_LINEAGE if is_root else LINEAGE
        self._turn = lease.Lease(store.database, f"turn:{id}", id)

    def read(self, start: int, stop: int | None = None) -> list[Event]:
        if self.key is not None and stop is None:
            lengths = self._database.run("SELECT length FROM foldlog_sessions WHERE key = ?", (self.key,))
            if not lengths:
                raise ConflictError(f"session {self.id} was deleted")
            stop = lengths[0][0]
        if stop is not None and start >= stop:
            return []
        events = load_events(self.bodies("e.seq >= ?", (start,), stop))
        if stop is not None and len(events) != stop - start:
            raise ConflictError(f"session {self.id} has lost events between seq {start} and {stop}: deleted or damaged")
        return events

    def pick(self, seqs: Sequence[int]) -> list[Event]:
        # Adding 0 keeps the planner from walking all of the range in place of looking each one up.
        among = "e.seq + 0 < line.stop AND e.seq IN ({})"
        bodies = [body for some in batches(seqs) for body in self._bodies(among.format(placeholders(some)), some)]
        events = load_events(bodies)
        if len(events) != len(seqs):
            raise ConflictError(f"session {self.id} has lost events on its surface: deleted or damaged")
        return events

    def bodies(self, condition: str, parameters: Sequence[Any] = (), stop: int | None = None) -> list[bytes]:
        """Encoded events in order, inherited ones included."""
        return self._bodies(f"e.seq < line.stop AND {condition}", parameters, stop)

    def _bodies(self, condition: str, parameters: Sequence[Any], stop: int | None = None) -> list[bytes]:
        rows = self._in_lineage(f"SELECT e.seq, e.body FROM {self._rows('events', condition)}", parameters, stop)
        return [body for _, body in sorted(rows)]

    def originals_backwards(self, start: int, stop: int) -> Iterator[bytes]:
        """Encoded, and fetched a few at a time: memory stays small, and writers get their turn."""
        for end in range(stop, start, -_SCAN_EVENTS):
            yield from reversed(self.bodies("e.seq >= ? AND e.number > 0", (max(start, end - _SCAN_EVENTS),), end))

    def next_original(self, seq: int) -> int | None:
        rows = self._in_lineage(
            "SELECT min((SELECT e.seq FROM foldlog_events e WHERE e.session = line.key"
            " AND e.seq > ? AND e.seq < line.stop AND e.number > 0 ORDER BY e.seq LIMIT 1)) FROM line",
            (seq,),
        )
        return rows[0][0] if rows else None

    def links(self, *, inherited: bool) -> list[tuple[bytes, int]]:
        """The chain hashes that lead into this session, each with its seq."""
        links = self._rows("chains", "e.seq < line.stop AND (? OR line.key = ?)")
        rows = self._in_lineage(f"SELECT e.seq, e.hash FROM {links}", (inherited, self.key))
        return [(chain, seq) for seq, chain in sorted(set(rows))]

    def snapshot(self) -> Json | None:
        latest = f"SELECT e.session, e.seq FROM {self._rows('snapshots', 'e.seq < line.stop')} ORDER BY 2 DESC LIMIT 1"
        rows = self._in_lineage(f"SELECT body FROM foldlog_snapshots WHERE (session, seq) = ({latest})")
        return load_json(rows[0][0]) if rows else None

    def _rows(self, table: str, condition: str) -> str:
        return self._database.per_session.format(table=f"foldlog_{table}", condition=condition)

    def _in_lineage(self, sql: str, parameters: Sequence[Any] = (), stop: int | None = None) -> list[tuple[Any, ...]]:
        key, limit = self.key, _END if stop is None else stop
        if key is None:
            key, limit = self._parent, min(limit, self._base)
        return [] if key is None else self._database.run(self._lineage + sql, (limit, limit, key, *parameters))

    def write(self, events: Sequence[Event], snapshot: Json | None, links: Sequence[tuple[bytes, int]]) -> None:
        rows = [(event.seq, event.data["number"] if event.is_original else None, dump_event(event)) for event in events]
        last = events[-1].seq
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
                transaction.run("INSERT INTO foldlog_snapshots VALUES (?, ?, ?)", (key, last, encode(snapshot)))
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
                    (self._base, self._base, self._parent, self._base),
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
