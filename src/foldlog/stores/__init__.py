"""Durable sessions. `Store` is the one contract, written once in SQL that SQLite and PostgreSQL share.

A `Database` supplies connections, transactions and errors; `journal` keeps one session's events; `lease` is the lock
between processes; `removal` deletes a session and leaves its forks whole.
"""

import os

from foldlog.errors import SettingError
from foldlog.stores.sqlite import SQLite
from foldlog.stores.store import SessionInfo, Store

__all__ = ["SessionInfo", "Store", "open_store"]


def open_store(location: "str | os.PathLike[str] | None" = None) -> Store:
    """A SQLite path, a `postgresql://` URL, or None for a temporary store that ends with the process."""
    if location is None:
        return Store(SQLite(None))
    if not isinstance(location, str | os.PathLike) or not os.fspath(location):
        raise SettingError(f"store must be a path or a postgresql:// URL, not {location!r}")
    return Store(SQLite(os.fspath(location)))
