"""A lock between processes that a dead holder loses within `SECONDS`."""

import os
import threading
import weakref
from contextlib import suppress

from foldlog.errors import StoreError
from foldlog.stores.database import Database

SECONDS = 10.0


class Lease:
    def __init__(self, database: Database, key: str) -> None:
        self._database, self._key, self._holder = database, key, os.urandom(8).hex()
        self._released: threading.Event | None = None

    def acquire(self) -> bool:
        """Once held, it renews itself until it is released or dropped."""
        now = self._database.now
        taken = self._database.run(
            f"INSERT INTO foldlog_leases VALUES (?, ?, {now} + ?) ON CONFLICT (key) DO UPDATE"
            " SET holder = excluded.holder, expires = excluded.expires"
            f" WHERE foldlog_leases.holder = excluded.holder OR foldlog_leases.expires < {now} RETURNING key",
            (self._key, self._holder, SECONDS),
        )
        if taken and self._released is None:
            self._released = threading.Event()
            arguments = (weakref.ref(self), self._released)
            threading.Thread(target=_keep_renewing, args=arguments, name="foldlog-lease", daemon=True).start()
        return bool(taken)

    def renew(self) -> None:
        self._database.run(
            f"UPDATE foldlog_leases SET expires = {self._database.now} + ? WHERE key = ? AND holder = ?",
            (SECONDS, self._key, self._holder),
        )

    def release(self) -> None:
        if self._released is not None:
            self._released.set()
            self._released = None
            with suppress(StoreError):  # it expires by itself
                self._database.run("DELETE FROM foldlog_leases WHERE key = ? AND holder = ?", (self._key, self._holder))


def _keep_renewing(reference: "weakref.ref[Lease]", released: threading.Event) -> None:
    while not released.wait(SECONDS / 4) and (lease := reference()):
        with suppress(StoreError):  # the next beat tries again
            lease.renew()
        del lease
