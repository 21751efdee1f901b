"""The `--store` option that commands share, and the store that they use without it."""

from pathlib import Path
from typing import Annotated

import typer

from foldlog.stores import Store, open_store

StoreOption = Annotated[
    str | None,
    typer.Option(
        "--store",
        envvar="FOLDLOG_STORE",
        help="A SQLite file or a postgresql:// URL. Default: store.db in your data folder.",
        show_default=False,
    ),
]


def default_path() -> Path:
    from platformdirs import user_data_path

    return user_data_path("foldlog", appauthor=False) / "store.db"


def default_store() -> str:
    """For a command that writes: the folder is made, and only its owner can enter it."""
    path = default_path()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    return str(path)


def existing_store(location: str | None) -> Store:
    """For a command that has nothing to add: it makes no file, folder or table."""
    return open_store(location or default_path(), create=False)
