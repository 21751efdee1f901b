"""SQLite: a WAL file that only its owner can read, or an anonymous temporary database."""

import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from foldlog.errors import StoreError
from foldlog.stores.database import check_format, create_tables

TEMPORARY_BYTES = 1 << 30
BUSY_SECONDS = 10
_PAGE_BYTES = 8192  # 1 KB messages waste a quarter of the default page


class SQLite:
    now = "((julianday('now') - 2440587.5) * 86400.0)"

    def __init__(self, path: str | None) -> None:
        self.is_shared = path is not None
        self._name = path or "the temporary store"
        self._lock = threading.RLock()
        try:
            if path is not None:
                path = os.path.abspath(os.path.expanduser(path))
                if not os.path.exists(path):  # closing a file that SQLite has open would drop its locks
                    os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
            self._connection = sqlite3.connect(path or "", BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        except (OSError, sqlite3.Error) as error:
            raise self._failure(error) from error
        if not self._has_tables():
            self._create()
        check_format(self, self._name)
        self.run(f"PRAGMA synchronous = {'NORMAL' if self.is_shared else 'OFF'}")
        self.run(f"PRAGMA secure_delete = {'ON' if self.is_shared else 'OFF'}")

    def _has_tables(self) -> bool:
        return bool(self.run("SELECT 1 FROM sqlite_master WHERE name = 'foldlog_format'"))

    def _create(self) -> None:
        self.run(f"PRAGMA page_size = {_PAGE_BYTES}")
        self.run(f"PRAGMA journal_mode = {'WAL' if self.is_shared else 'MEMORY'}")
        with self.transaction():
            if not self._has_tables():
                create_tables(self, serial="INTEGER PRIMARY KEY AUTOINCREMENT", bytes="BLOB", clustered="WITHOUT ROWID")

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        with self._lock:
            try:
                return self._connection.execute(sql, parameters).fetchall()
            except sqlite3.Error as error:
                raise self._failure(error) from error

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        try:
            self._connection.executemany(sql, rows)
        except sqlite3.Error as error:
            raise self._failure(error) from error

    @contextmanager
    def transaction(self, *, exclusive: bool = False) -> Iterator["SQLite"]:
        with self._lock:
            self.run("BEGIN IMMEDIATE")
            try:
                yield self
                self.run("COMMIT")
            finally:
                if self._connection.in_transaction:
                    self.run("ROLLBACK")

    def is_full(self) -> bool:
        if self.is_shared:
            return False
        used: int = self.run("PRAGMA page_count")[0][0] - self.run("PRAGMA freelist_count")[0][0]
        return used * _PAGE_BYTES > TEMPORARY_BYTES

    def scrub(self) -> None:
        if self.is_shared:
            self.run("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _failure(self, error: Exception) -> StoreError:
        return StoreError(f"{self._name}: {getattr(error, 'strerror', None) or error}")
