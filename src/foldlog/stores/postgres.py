"""PostgreSQL through a pool. Every setting is local to its transaction, and no message holds the password."""

import os
import time
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool, PoolTimeout

from foldlog.errors import SettingError, StoreError
from foldlog.stores import database
from foldlog.stores.database import Transaction, checked_format, create_tables

MAX_CONNECTIONS = 10
_LOCK = int.from_bytes(b"foldlog")  # advisory: writers share it; creating tables and deleting take it alone
_PROBE_SECONDS = 1.0
# Without these, a server that vanishes from the network would hang its callers for many minutes.
_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
    "fallback_application_name": "foldlog",
}
_HAS_TABLES = "SELECT 1 FROM pg_tables WHERE tablename = 'foldlog_format' AND schemaname = ANY (current_schemas(false))"

Connection = psycopg.Connection[tuple[Any, ...]]


class Postgres:
    now = "date_part('epoch', clock_timestamp())"
    # Given a plain join, the planner may read every session's rows and hash them.
    per_session = "line, LATERAL (SELECT * FROM {table} e WHERE e.session = line.key AND {condition} OFFSET 0) e"
    is_shared = True

    def __init__(self, url: str, *, create: bool = True) -> None:
        given = _parse(url)
        self._settings: dict[str, Any] = {**_DEFAULTS, **given, "autocommit": True}
        self.name = f"PostgreSQL database {given.get('dbname', '(default)')} at {given.get('host', 'localhost')}"
        self._pools: dict[int, ConnectionPool[Connection]] = {}  # by process: a forked child leaves its parent's alone
        self._close = weakref.finalize(self, _close_pool, self._pools)
        with self._translated(), psycopg.connect(**self._settings) as connection:
            statements = _Statements(connection)
            if not statements.run(_HAS_TABLES):
                if not create:
                    raise StoreError(f"{self.name} holds no foldlog store")
                connection.execute(_begin(exclusive=True))
                if not statements.run(_HAS_TABLES):
                    serial = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
                    create_tables(statements, serial=serial, bytes="BYTEA", clustered="")
            self.version = checked_format(statements, self.name)

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        with self._opening_with(sql, parameters) as (_, rows):
            return rows

    @contextmanager
    def transaction(self, *, exclusive: bool = False) -> Iterator[Transaction]:
        with self._opening_with(_begin(exclusive=exclusive), None) as (connection, _):
            yield _Statements(connection)
            connection.commit()

    @contextmanager
    def _opening_with(
        self, sql: str, parameters: Sequence[Any] | None
    ) -> Iterator[tuple[Connection, list[tuple[Any, ...]]]]:
        """A connection that died in the pool shows it at its first statement, which is always safe to repeat."""
        with self._translated():
            pool = self._pool()
            for spare in range(MAX_CONNECTIONS, -1, -1):
                connection = self._borrow(pool)
                try:
                    try:
                        rows = _Statements(connection).run(sql, parameters)
                    except psycopg.Error:
                        if connection.broken and spare:
                            continue
                        raise
                    yield connection, rows
                    return
                finally:
                    with suppress(psycopg.Error):
                        connection.rollback()
                    pool.putconn(connection)

    def _pool(self) -> ConnectionPool[Connection]:
        if not self._close.alive:
            raise StoreError(f"{self.name}: the store is closed")
        if (process := os.getpid()) not in self._pools:
            pool: ConnectionPool[Connection] = ConnectionPool(
                kwargs=self._settings,
                min_size=1,
                max_size=MAX_CONNECTIONS,
                open=False,
                reconnect_timeout=_PROBE_SECONDS,  # a longer back-off would outlast the outage
                num_workers=1,
            )
            self._pools.setdefault(process, pool)
        if self._pools[process].closed:
            self._pools[process].open()
        return self._pools[process]

    def _borrow(self, pool: ConnectionPool[Connection]) -> Connection:
        deadline = time.monotonic() + database.BUSY_SECONDS
        while True:
            try:
                return pool.getconn(_PROBE_SECONDS)
            except PoolTimeout:
                if time.monotonic() > deadline:
                    raise
                psycopg.connect(**self._settings).close()  # if the server is down, this says why; the pool does not

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            cause = error.diag.message_primary or str(error).partition("\n")[0]  # the detail may quote a row
            raise StoreError(f"{self.name}: {cause}") from None

    def is_full(self) -> bool:
        return False

    def scrub(self) -> None:
        self.run("VACUUM (SKIP_LOCKED, TRUNCATE false) foldlog_events, foldlog_snapshots, foldlog_drafts")

    def damage(self) -> list[str]:
        return []

    def close(self) -> None:
        self._close()


class _Statements:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def run(self, sql: str, parameters: Sequence[Any] | None = ()) -> list[tuple[Any, ...]]:
        """With None for `parameters`, `sql` may be several statements."""
        is_script = parameters is None
        cursor = self._connection.execute(
            sql.replace("?", "%s"), parameters, binary=not is_script, prepare=False if is_script else None
        )
        return cursor.fetchall() if cursor.rownumber is not None else []

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self._connection.cursor().executemany(sql.replace("?", "%s"), rows)


def _begin(*, exclusive: bool) -> str:
    """The server ends a transaction whose process froze in it, before those who wait for it give up."""
    milliseconds = int(database.BUSY_SECONDS * 1000)
    return (
        f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {milliseconds};"
        f" SET LOCAL idle_in_transaction_session_timeout = {milliseconds * 9 // 10};"
        f" SELECT pg_advisory_xact_lock{'' if exclusive else '_shared'}({_LOCK})"
    )


def _parse(url: str) -> dict[str, Any]:
    """An unescaped `@` or `/` in a password would make part of it the host, and so put it in an error."""
    with suppress(psycopg.Error, UnicodeError):
        given = conninfo_to_dict(url)
        if not any("@" in str(value) for name, value in given.items() if name not in ("user", "password")):
            return given
    raise SettingError(
        "the store's URL is not of the form postgresql://user:password@host:port/database?setting=value; "
        "percent-encode any @ / % or space in the password"
    )


def _close_pool(pools: dict[int, ConnectionPool[Connection]]) -> None:
    if pool := pools.get(os.getpid()):
        pool.close()
