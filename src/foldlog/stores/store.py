"""The store contract: sessions, the index of chain hashes, drafts and leases."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from foldlog.errors import ConflictError, SettingError
from foldlog.jsonio import Json, encode
from foldlog.session import Event, Session
from foldlog.stores.database import Database, batches, placeholders
from foldlog.stores.journal import StoredJournal, load_json
from foldlog.stores.lease import Lease
from foldlog.stores.removal import remove_session

_SIZE_CHECK_BYTES = 1 << 20


class SessionInfo(NamedTuple):
    id: str
    parent: str | None
    events: int
    created: float
    updated: float


class Place(NamedTuple):
    """An original message in the store."""

    journal: StoredJournal
    seq: int

    def original(self) -> Event:
        return self.journal.pick([self.seq])[0]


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
        if not isinstance(id, str) or not id or not id.isprintable():
            raise SettingError(f"a session id must be printable text, not {id!r}")
        session = Session(id, journal=self.journal(id))
        session.repair()
        return session

    def journal(self, id: str) -> StoredJournal:
        return StoredJournal(self, id, self.key_of(id))

    def key_of(self, id: str) -> int | None:
        rows = self.database.run("SELECT key FROM foldlog_sessions WHERE id = ?", (id,))
        return rows[0][0] if rows else None

    def sessions(self) -> list[SessionInfo]:
        """The latest written first."""
        rows = self.database.run(
            "SELECT s.id, p.id, s.length, s.created, s.updated FROM foldlog_sessions s"
            " LEFT JOIN foldlog_sessions p ON p.key = s.parent ORDER BY s.updated DESC, s.key DESC"
        )
        return [SessionInfo(*row) for row in rows]

    def delete(self, *ids: str) -> int:
        """Delete sessions, and return how many existed. Their forks stay whole."""
        with self.database.transaction(exclusive=True) as transaction:
            count = sum(remove_session(transaction, id) for id in ids)
        self.database.scrub()
        return count

    def wrote(self, size: int, id: str) -> None:
        """A temporary store that has outgrown its size evicts the sessions idle longest, but never `id`."""
        self._unchecked_bytes += size
        if self._unchecked_bytes < _SIZE_CHECK_BYTES:
            return
        self._unchecked_bytes = 0
        if self.database.is_full():
            idle = [info.id for info in self.sessions() if info.id != id]
            while idle and self.database.is_full():
                self.delete(*(idle.pop() for _ in range(len(idle) // 20 + 1)))

    # Chains

    def locate(self, chains: Sequence[bytes]) -> tuple[int, Place] | None:
        """The last of these hashes that the store knows: its index, and the original it leads to."""
        for some in reversed(batches(chains)):
            rows = self.database.run(
                "SELECT c.hash, s.id, s.key, c.seq FROM foldlog_chains c JOIN foldlog_sessions s ON s.key = c.session"
                f" WHERE c.hash IN ({placeholders(some)})",
                some,
            )
            if rows:
                found = {chain: row for chain, *row in rows}
                chain = next(chain for chain in reversed(some) if chain in found)
                id, key, seq = found[chain]
                return chains.index(chain), Place(StoredJournal(self, id, key), seq)
        return None

    def next_original(self, place: Place) -> int | None:
        """The seq at which the session goes on to another message."""
        rows = self.database.run(
            "SELECT seq FROM foldlog_events WHERE session = ? AND seq > ? AND number IS NOT NULL ORDER BY seq LIMIT 1",
            (place.journal.key, place.seq),
        )
        return rows[0][0] if rows else None

    def fork(self, parent: StoredJournal, base: int, id: str) -> StoredJournal:
        """A journal that begins with the first `base` events of another, shared and not copied."""
        if parent.key is None:
            raise ConflictError(f"session {parent.id} is not in the store")
        return StoredJournal(self, id, None, parent.key, base)

    # Drafts and leases

    def drafts(self, keys: Sequence[str]) -> dict[str, Json]:
        rows = self._among("SELECT key, body FROM foldlog_drafts WHERE", keys)
        return {key: load_json(body) for key, body in rows}

    def save_draft(self, key: str, session_id: str, draft: Json) -> None:
        """The first one saved under a key stands."""
        self.database.run(
            f"INSERT INTO foldlog_drafts VALUES (?, ?, {self.database.now}, ?) ON CONFLICT (key) DO NOTHING",
            (key, session_id, encode(draft)),
        )

    def lease(self, key: str) -> Lease:
        return Lease(self.database, key)

    def leased(self, keys: Sequence[str]) -> set[str]:
        """Those of the keys that a live process holds."""
        rows = self._among(f"SELECT key FROM foldlog_leases WHERE expires >= {self.database.now} AND", keys)
        return {key for (key,) in rows}

    def _among(self, select: str, keys: Sequence[str]) -> list[tuple[Any, ...]]:
        return [
            row for some in batches(keys) for row in self.database.run(f"{select} key IN ({placeholders(some)})", some)
        ]
