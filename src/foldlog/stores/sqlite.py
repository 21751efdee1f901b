"""SQLite: a WAL file that only its owner can read, or an anonymous temporary database."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from foldlog.errors import StoreError
from foldlog.stores import database
from foldlog.stores.database import checked_format, create_tables

TEMPORARY_BYTES = 1 << 30
_PAGE_BYTES = 4096  # larger pages make a small file mostly empty tables; smaller ones take more reads

_opened: "weakref.WeakSet[SQLite]" = weakref.WeakSet()
_opening = threading.RLock()


class SQLite:
    now = "((julianday('now') - 2440587.5) * 86400.0)"
    per_session = "line CROSS JOIN {table} e ON e.session = line.key AND {condition}"

    def __init__(self, path: str | None, *, create: bool = True) -> None:
        self.is_shared = path is not None
        self.name = path or "the temporary store"
        self._path = os.path.abspath(os.path.expanduser(path)) if path else ""
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._is_closed = False
        with _opening:
            _opened.add(self)
        with self._lock:
            self._connect(create=create)

    def _connect(self, *, create: bool = False) -> sqlite3.Connection:
        if self._is_closed:
            raise StoreError(f"{self.name}: the store is closed")
        try:
            if self.is_shared and not os.path.isfile(self._path):
                if not create:
                    raise StoreError(f"{self.name}: there is no store here")
                _create_private(self._path)
            self._connection = sqlite3.connect(
                self._path, database.BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._prepare(create=create or not self.is_shared)
        except BaseException as error:
            self._disconnect()
            if isinstance(error, OSError | sqlite3.Error):
                raise self._failure(error) from error
            raise
        return self._connection

    def _prepare(self, *, create: bool) -> None:
        try:
            self.version = checked_format(self, self.name)
        except StoreError as error:
            if getattr(error.__cause__, "sqlite_errorcode", 0) != sqlite3.SQLITE_ERROR:  # as for a missing table
                raise
            if not self._has_tables():
                if not create:
                    raise StoreError(f"{self.name}: there is no store here") from None
                self._create_tables()
            self.version = checked_format(self, self.name)
        self.run(f"PRAGMA synchronous = {'NORMAL' if self.is_shared else 'OFF'}")
        self.run(f"PRAGMA secure_delete = {'ON' if self.is_shared else 'OFF'}")

    def _has_tables(self) -> bool:
        names = self.run("SELECT name FROM sqlite_master")
        if names and ("foldlog_format",) not in names:
            raise StoreError(f"{self.name}: this is another program's database, not a foldlog store")
        return bool(names)

    def _create_tables(self) -> None:
        self.run(f"PRAGMA page_size = {_PAGE_BYTES}")
        if self.is_shared:
            os.chmod(self._path, 0o600)  # it may have been there, empty; the WAL takes the same mode
            self._run_when_free("PRAGMA journal_mode = WAL")
        else:
            self.run("PRAGMA journal_mode = MEMORY")
        with self.transaction():
            if not self._has_tables():
                create_tables(self, serial="INTEGER PRIMARY KEY AUTOINCREMENT", bytes="BLOB", clustered="WITHOUT ROWID")
                if not self.is_shared:  # a forked child begins anew, and must not reuse the keys that it remembers
                    self.run("INSERT INTO sqlite_sequence VALUES ('foldlog_sessions', ?)", (time.time_ns() // 1000,))

    def _run_when_free(self, pragma: str) -> None:
        """For the two pragmas that may report a lock at once, by an error or by a 1, and not wait for it."""
        deadline = time.monotonic() + database.BUSY_SECONDS
        while True:
            try:
                if self.run(pragma)[0][0] != 1:
                    return
            except StoreError as error:
                if getattr(error.__cause__, "sqlite_errorcode", 0) & 0xFF != sqlite3.SQLITE_BUSY:
                    raise
            if time.monotonic() > deadline:
                raise StoreError(f"{self.name}: database is locked")
            time.sleep(0.01)

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        with self._lock:
            try:
                return (self._connection or self._connect()).execute(sql, parameters).fetchall()
            except sqlite3.Error as error:
                raise self._failure(error) from error

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        try:
            (self._connection or self._connect()).executemany(sql, rows)
        except sqlite3.Error as error:
            raise self._failure(error) from error

    @contextmanager
    def transaction(self, *, exclusive: bool = False) -> Iterator["SQLite"]:
        with self._lock:
            try:
                self.run("BEGIN IMMEDIATE")
                yield self
                self.run("COMMIT")
            finally:
                if self._connection and self._connection.in_transaction:
                    self.run("ROLLBACK")

    def is_full(self) -> bool:
        if self.is_shared:
            return False
        used: int = self.run("PRAGMA page_count")[0][0] - self.run("PRAGMA freelist_count")[0][0]
        return used * _PAGE_BYTES > TEMPORARY_BYTES

    def scrub(self) -> None:
        if self.is_shared:
            self.run("VACUUM")  # secure_delete misses the copies that a row leaves behind when it moves between pages
            self._run_when_free("PRAGMA wal_checkpoint(TRUNCATE)")

    def damage(self) -> list[str]:
        return [finding for (finding,) in self.run("PRAGMA integrity_check(10)") if finding != "ok"]

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._disconnect()

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _failure(self, error: Exception) -> StoreError:
        is_read_only = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_READONLY
        hint = " (check also its folder, and its -wal and -shm files)" if is_read_only else ""
        return StoreError(f"{self.name}: {getattr(error, 'strerror', None) or error}{hint}")


_creating = threading.Lock()


def _create_private(path: str) -> None:
    with _creating:
        if not os.path.isfile(path):  # closing a file that SQLite has open would drop this process's locks on it
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))


# A child does not inherit file locks, but SQLite in it would believe so, and lose commits. So no connection to a file
# crosses a fork: both sides connect again when they need to. A temporary store stays with the parent.
_forking: list[SQLite] = []


def _before_fork() -> None:
    _opening.acquire()
    _forking.extend(_opened)
    for opened in _forking:
        opened._lock.acquire()
        if opened.is_shared:
            opened._disconnect()


def _after_fork(*, is_child: bool) -> None:
    while _forking:
        opened = _forking.pop()
        if is_child:
            opened._disconnect()
        opened._lock.release()
    _opening.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(is_child=False),
        after_in_child=lambda: _after_fork(is_child=True),
    )
