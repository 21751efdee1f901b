"""A lock between processes that a dead holder loses within `SECONDS`."""

import os
import threading
import weakref
from contextlib import suppress

from foldlog.errors import StoreError
from foldlog.stores.database import Database

SECONDS = 9.5  # so that whoever polls for it has it within ten


class Lease:
    """Deleting the session that it is for takes it away."""

    def __init__(self, database: Database, key: str, session_id: str) -> None:
        self._database, self.key, self._session_id = database, key, session_id
        self._token = os.urandom(8).hex()
        self._released: threading.Event | None = None

    @property
    def holder(self) -> str:
        return f"{self._token}:{os.getpid()}"  # a forked child does not hold what its parent does

    def acquire(self) -> bool:
        """Once held, it renews itself until it is released, lost or dropped."""
        now = self._database.now
        taken = self._database.run(
            f"INSERT INTO foldlog_leases VALUES (?, ?, ?, {now} + ?) ON CONFLICT (key) DO UPDATE"
            " SET holder = excluded.holder, expires = excluded.expires"
            f" WHERE foldlog_leases.holder = excluded.holder OR foldlog_leases.expires < {now} RETURNING key",
            (self.key, self._session_id, self.holder, SECONDS),
        )
        self._stop_renewing()
        if taken:
            self._released = threading.Event()
            arguments = (weakref.ref(self), self._released)
            threading.Thread(target=_keep_renewing, args=arguments, name="foldlog-lease", daemon=True).start()
        return bool(taken)

    def renew(self) -> None:
        self._database.run(
            f"UPDATE foldlog_leases SET expires = {self._database.now} + ? WHERE key = ? AND holder = ?",
            (SECONDS, self.key, self.holder),
        )

    def release(self) -> None:
        if self._released is not None:
            self._stop_renewing()
            with suppress(StoreError):  # it expires by itself
                self._database.run("DELETE FROM foldlog_leases WHERE key = ? AND holder = ?", (self.key, self.holder))

    def _stop_renewing(self) -> None:
        if self._released is not None:
            self._released.set()
            self._released = None


def _keep_renewing(reference: "weakref.ref[Lease]", released: threading.Event) -> None:
    while not released.wait(SECONDS / 4) and (lease := reference()):
        with suppress(StoreError):  # the next beat tries again
            lease.renew()
        del lease
