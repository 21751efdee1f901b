"""Durable sessions. `Store` is the one contract, written once in SQL that SQLite and PostgreSQL share.

A `Database` (`sqlite`, `postgres`) supplies connections, transactions and errors; `journal` keeps one session's events,
each as one of `records`, packed by `format_1` or `format_2`; `lease` is the lock between processes; `removal` deletes a
session and leaves its forks whole; `scan` searches records; `audit` checks logs; `archive` exports and imports them.
"""

import os
import re

from foldlog.errors import SettingError, StoreError
from foldlog.stores.sqlite import SQLite
from foldlog.stores.store import SessionInfo, Store

__all__ = ["SessionInfo", "Store", "open_store"]

# Meant for another database, or mistyped: taken as a file's name, it would put its password in a message.
_NOT_A_PATH = re.compile(r"^\s*[\w+.-]{2,}:/|://|(^|\s)(host|dbname|password)=|^:memory:$|\x00")


def open_store(location: "str | os.PathLike[str] | None" = None, *, create: bool = True) -> Store:
    """A SQLite path, a `postgresql://` URL, or None for a temporary store that ends with the process."""
    if location is None:
        return Store(SQLite(None))
    text = os.fspath(location) if isinstance(location, str | os.PathLike) else None
    if isinstance(text, str) and text.startswith(("postgresql://", "postgres://")):
        try:
            from foldlog.stores.postgres import Postgres
        except ImportError as error:
            raise StoreError(
                "a PostgreSQL store needs the extra 'postgres', or: pip install 'psycopg[binary,pool]'"
            ) from error
        return Store(Postgres(text, create=create))
    if not isinstance(text, str) or not text or _NOT_A_PATH.search(text):
        raise SettingError("store must be the path of a SQLite file, or a URL that begins with postgresql://")
    return Store(SQLite(text, create=create))
