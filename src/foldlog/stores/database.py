"""What a store needs from a database, and the tables it keeps there."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from foldlog.errors import StoreError

FORMAT_VERSION = 2  # of a new store. An older one keeps its own, so that workers of two releases can share it
MAX_PARAMETERS = 500
BUSY_SECONDS = 10.0  # how long to wait for a lock or a connection

# A fork owns its events from `base` on; the earlier ones are its parent's. `key` is never reused, so a worker that
# still holds a deleted session cannot write into a new one with the same id. Sessions may hold the same chain hash,
# each in a row of its own, so deleting one takes nothing from another. An event's `number` is an original's own; for
# a replacement it is 0, or NULL as for the rest.
SCHEMA = """
CREATE TABLE foldlog_format (version INTEGER NOT NULL);
CREATE TABLE foldlog_sessions (
    key {serial}, id TEXT NOT NULL UNIQUE, parent BIGINT, base BIGINT NOT NULL, length BIGINT NOT NULL,
    created DOUBLE PRECISION NOT NULL, updated DOUBLE PRECISION NOT NULL);
CREATE INDEX foldlog_forks ON foldlog_sessions (parent);
CREATE TABLE foldlog_events (
    session BIGINT NOT NULL, seq BIGINT NOT NULL, number BIGINT, body {bytes} NOT NULL, PRIMARY KEY (session, seq));
CREATE TABLE foldlog_snapshots (
    session BIGINT NOT NULL, seq BIGINT NOT NULL, body {bytes} NOT NULL, PRIMARY KEY (session, seq)) {clustered};
CREATE TABLE foldlog_chains (
    hash {bytes} NOT NULL, session BIGINT NOT NULL, seq BIGINT NOT NULL, PRIMARY KEY (hash, session)) {clustered};
CREATE INDEX foldlog_chains_by_session ON foldlog_chains (session);
CREATE TABLE foldlog_drafts (
    key TEXT PRIMARY KEY, session_id TEXT NOT NULL, created DOUBLE PRECISION NOT NULL,
    body {bytes} NOT NULL) {clustered};
CREATE TABLE foldlog_leases (
    key TEXT PRIMARY KEY, session_id TEXT NOT NULL, holder TEXT NOT NULL, expires DOUBLE PRECISION NOT NULL) {clustered}
"""

# The sessions that hold a range of one session's log, each with the seq at which its share stops.
# Takes (stop, stop, key, start).
LINEAGE = """
WITH RECURSIVE line (key, parent, base, stop) AS (
    SELECT key, parent, base, CASE WHEN length < ? THEN length ELSE ? END FROM foldlog_sessions WHERE key = ?
    UNION ALL
    SELECT s.key, s.parent, s.base, CASE WHEN line.base < line.stop THEN line.base ELSE line.stop END
    FROM line JOIN foldlog_sessions s ON s.key = line.parent WHERE line.base > ?)
"""


class Transaction(Protocol):
    def run(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]: ...

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...


class Database(Protocol):
    """Safe across threads. Parameters are written `?`. Every failure is a `StoreError`."""

    name: str  # for messages
    version: int  # of its format
    now: str  # SQL for the database's clock, in seconds: machines' own clocks may disagree
    # SQL that joins `line` to the rows `e` of a {table} that meet a {condition}, by index and one session at a time
    per_session: str
    is_shared: bool  # whether another process can write to it

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        """One statement that is safe to repeat, in a transaction of its own."""

    def transaction(self, *, exclusive: bool = False) -> AbstractContextManager[Transaction]:
        """`exclusive` keeps every other writer out."""

    def is_full(self) -> bool:
        """Whether a temporary database has outgrown its size. A named one never has."""

    def scrub(self) -> None:
        """Remove what traces of deleted rows the database can."""

    def damage(self) -> list[str]:
        """What the database's own check of its files finds."""

    def close(self) -> None: ...


def create_tables(transaction: Transaction, **types: str) -> None:
    for statement in SCHEMA.format(**types).split(";"):
        transaction.run(statement)
    transaction.run("INSERT INTO foldlog_format VALUES (?)", (FORMAT_VERSION,))


def checked_format(transaction: Transaction, name: str) -> int:
    versions = [version for (version,) in transaction.run("SELECT version FROM foldlog_format")]
    if len(versions) != 1:
        raise StoreError(f"{name} is damaged: it does not say which store format it has")
    version: int = versions[0]
    if version not in range(1, FORMAT_VERSION + 1):
        raise StoreError(
            f"{name} has store format {version}, and this foldlog reads up to {FORMAT_VERSION}: upgrade foldlog"
        )
    return version


def placeholders(values: Sequence[Any]) -> str:
    return ",".join("?" * len(values))


def batches(values: Sequence[Any]) -> list[Sequence[Any]]:
    return [values[start : start + MAX_PARAMETERS] for start in range(0, len(values), MAX_PARAMETERS)]
