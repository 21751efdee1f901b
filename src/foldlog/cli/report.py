"""`foldlog report`: the page for a stored conversation. Also the table and the file that `replay` puts out."""

import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foldlog.cli.files import refuse_overwrite
from foldlog.cli.store_option import StoreOption, default_path
from foldlog.cli.terminal import printable
from foldlog.errors import SettingError
from foldlog.stores import open_store

if TYPE_CHECKING:
    from foldlog.report.score import Comparison


def report(
    id: Annotated[
        str | None, typer.Argument(help="A session id, or a checkpoint's id. Default: the latest conversation.")
    ] = None,
    store: StoreOption = None,
    window: Annotated[int | None, typer.Option(min=1, help="In tokens. Default: the one that it ran under.")] = None,
    output: Annotated[Path, typer.Option("--output", "-o", dir_okay=False, help="The page to write.")] = Path(
        "foldlog-report.html"
    ),
) -> None:
    """Write one HTML page that shows what compaction did to a stored conversation."""
    from foldlog.report.stored import find_session, review

    location = store or str(default_path())
    check_page_path(output, [os.path.expanduser(location)])
    with open_store(location, create=False) as opened:
        comparison = review(find_session(opened, id), window)
    print_scores(comparison)
    write_page(output, [comparison])


def print_scores(comparison: "Comparison") -> None:
    from foldlog.report import table

    print(printable(table.as_text(comparison)), flush=True)


def check_page_path(path: Path, inputs: Sequence[str]) -> None:
    """Before the work, which may be long. `--html a.json b.json`, meant as a flag, must not destroy a.json."""
    refuse_overwrite(path, inputs)
    if path.is_file() and path.stat().st_size and path.suffix.lower() not in (".html", ".htm"):
        raise SettingError(f"{path}: the page would overwrite a file whose name does not end in .html")
    if not path.parent.is_dir():
        raise SettingError(f"{path}: there is no such folder")


def write_page(path: Path, comparisons: "Sequence[Comparison]") -> None:
    from foldlog.report.page import render

    page = render(comparisons)
    with open(path, "wb", opener=partial(os.open, mode=0o600)) as file:  # it holds the conversation
        file.write(page)
    print(f"wrote {printable(str(path))}", file=sys.stderr)
