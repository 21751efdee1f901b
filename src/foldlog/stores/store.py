"""The store contract: sessions, the index of chain hashes, drafts and leases."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

from foldlog.errors import ConflictError, SettingError, StoreError
from foldlog.jsonio import Json, encode
from foldlog.session import Event, Session
from foldlog.stores.database import Database, batches, placeholders
from foldlog.stores.journal import LATEST, StoredJournal
from foldlog.stores.lease import Lease
from foldlog.stores.records import load_json
from foldlog.stores.removal import remove_orphaned_drafts, remove_session, remove_stale

MAX_ID = 500
_SIZE_CHECK_BYTES = 1 << 20


class SessionInfo(NamedTuple):
    id: str
    parent: str | None
    events: int
    created: float
    updated: float
    shared: int = 0  # how many of the events are its parent's


class Place(NamedTuple):
    """An original message in the store."""

    journal: StoredJournal
    seq: int

    def original(self) -> Event:
        return self.journal.pick([self.seq])[self.seq]


class Store:
    """Safe across threads and processes."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._unchecked_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    # Sessions

    def session(self, id: str) -> Session:
        """Open or begin a hand-driven session. A turn left open by a dead process is repaired."""
        session = Session(id, journal=self.journal(id))
        session.repair()
        return session

    def journal(self, id: str) -> StoredJournal:
        rows = self.database.run(f"SELECT key, base, {LATEST} FROM foldlog_sessions WHERE id = ?", (_checked(id),))
        key, base, *latest = rows[0] if rows else (None, None)
        return StoredJournal(self, id, key, is_root=base == 0, latest=latest)

    def key_of(self, id: str) -> int | None:
        return self.journal(id).key

    def sessions(self) -> list[SessionInfo]:
        """The latest written first."""
        rows = self.database.run(
            "SELECT s.id, p.id, s.length, s.created, s.updated, s.base FROM foldlog_sessions s"
            " LEFT JOIN foldlog_sessions p ON p.key = s.parent ORDER BY s.updated DESC, s.key DESC"
        )
        return [SessionInfo(*row) for row in rows]

    def delete(self, *ids: str) -> int:
        """Delete sessions, and return how many existed. Their forks stay whole."""
        return len(self._delete(list(map(_checked, ids))))

    def prune(self, before: float) -> list[str]:
        """Delete the sessions last written before a Unix time, and return their ids."""
        return self._delete([info.id for info in self.sessions() if info.updated < before], before)

    def _delete(self, ids: list[str], before: float | None = None) -> list[str]:
        deleted = []
        for id in ids:  # one at a time, so that no writer waits for long
            with self.database.transaction(exclusive=True) as transaction:
                is_in_use = before is not None and transaction.run(
                    "SELECT 1 FROM foldlog_sessions WHERE id = ? AND updated >= ?", (id, before)
                )
                if not is_in_use and remove_session(transaction, id):
                    deleted.append(id)
        try:
            with self.database.transaction(exclusive=True) as transaction:
                remove_stale(transaction, self.database.now)
                remove_orphaned_drafts(transaction)
            self.database.scrub()
        except StoreError as error:
            raise StoreError(f"deleted, but traces remain until the next delete or prune: {error}") from None
        return deleted

    def wrote(self, size: int, id: str) -> None:
        """A temporary store that has outgrown its size evicts the sessions idle longest, but never `id`."""
        self._unchecked_bytes += size
        if self._unchecked_bytes < _SIZE_CHECK_BYTES:
            return
        self._unchecked_bytes = 0
        with suppress(StoreError):  # the write is saved, and must not seem to have failed
            if self.database.is_full():
                idle = [info.id for info in self.sessions() if info.id != id]
                while idle and self.database.is_full():
                    self.delete(*(idle.pop() for _ in range(len(idle) // 20 + 1)))

    # Chains

    def locate(self, chains: Sequence[bytes]) -> tuple[int, Place] | None:
        """The last of these hashes that the store knows: its index, and the original it leads to.

        Of several sessions that hold it, the newest has the word.
        """
        for some in reversed(batches(chains)):
            rows = self.database.run(
                "SELECT c.hash, s.id, s.key, s.base, c.seq FROM foldlog_chains c"
                f" JOIN foldlog_sessions s ON s.key = c.session WHERE c.hash IN ({placeholders(some)}) ORDER BY s.key",
                some,
            )
            if rows:
                found = {chain: row for chain, *row in rows}
                chain = next(chain for chain in reversed(some) if chain in found)
                id, key, base, seq = found[chain]
                return chains.index(chain), Place(StoredJournal(self, id, key, is_root=base == 0), seq)
        return None

    def next_original(self, place: Place) -> int | None:
        """The seq at which the session goes on to another message."""
        return place.journal.next_original(place.seq)

    def fork(self, parent: StoredJournal, base: int, id: str) -> StoredJournal:
        """A journal that begins with the first `base` events of another, shared and not copied."""
        if parent.key is None:
            raise ConflictError(f"session {parent.id} is not in the store")
        return StoredJournal(self, id, None, parent.key, base)

    # Drafts and leases

    def drafts(self, keys: Sequence[str]) -> dict[str, Json]:
        rows = self._among("SELECT key, body FROM foldlog_drafts WHERE", keys)
        return {key: load_json(body) for key, body in rows}

    def save_draft(self, key: str, session_id: str, draft: Json) -> Json:
        """Under the lease of that key. Returns the draft that stands, which is the first one saved.

        Nothing is saved once the lease is gone, as it is when the session was deleted meanwhile.
        """
        with self.database.transaction() as transaction:
            remove_stale(transaction, self.database.now)
            transaction.run(
                f"INSERT INTO foldlog_drafts SELECT key, ?, {self.database.now}, ? FROM foldlog_leases WHERE key = ?"
                " ON CONFLICT (key) DO NOTHING",
                (session_id, encode(draft), key),
            )
        return self.drafts([key]).get(key, draft)

    def lease(self, key: str, session_id: str = "") -> Lease:
        return Lease(self.database, key, session_id)

    def leased(self, keys: Sequence[str]) -> set[str]:
        """Those of the keys that a live process holds."""
        rows = self._among(f"SELECT key FROM foldlog_leases WHERE expires >= {self.database.now} AND", keys)
        return {key for (key,) in rows}

    def _among(self, select: str, keys: Sequence[str]) -> list[tuple[Any, ...]]:
        return [
            row for some in batches(keys) for row in self.database.run(f"{select} key IN ({placeholders(some)})", some)
        ]


def _checked(id: str) -> str:
    if not isinstance(id, str) or not 0 < len(id) <= MAX_ID or not id.isprintable():
        raise SettingError(f"a session id must be printable text of 1 to {MAX_ID} characters, not {id!r:.60}")
    return id
