"""`foldlog replay`: what compaction would do to a recorded conversation."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foldlog.cli.files import name_of, read_request
from foldlog.cli.options import DEADLINE_SECONDS, ApiOption, BaseUrlOption, DialectOption, ModelOption, summarizer_from
from foldlog.cli.report import check_page_path, print_scores, write_page
from foldlog.cli.terminal import printable
from foldlog.errors import InputError, WindowError
from foldlog.jsonio import encode

if TYPE_CHECKING:
    from foldlog.report.replay import Settings
    from foldlog.report.score import Comparison

_SECONDS_BETWEEN_LINES = 5


def replay(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...", help="Request bodies, message arrays, JSON Lines or agent logs; - for stdin."
        ),
    ],
    window: Annotated[
        list[int] | None, typer.Option(min=1, help="In tokens. May be repeated. Default: that of the recorded model.")
    ] = None,
    budget: Annotated[int | None, typer.Option(min=1, help="A soft target for the default policy's input.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not tables.")] = False,
    html: Annotated[Path | None, typer.Option(dir_okay=False, help="Also write the report, one HTML page.")] = None,
    as_model: Annotated[
        str | None, typer.Option(help="Count and price tokens as this model would. Default: the recorded one.")
    ] = None,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    api: ApiOption = None,
    dialect: DialectOption = None,
) -> None:
    """Play conversations with no compaction, the basic policy and the default, and compare them."""
    from foldlog.report import table
    from foldlog.report.replay import Settings

    if html:
        check_page_path(html, files)
    summarizer = summarizer_from(model, base_url, api)
    settings = Settings(window or (), budget, dialect, as_model, summarizer, model, DEADLINE_SECONDS)
    figures, pages = [], []
    for file in files:
        try:
            comparison = _replay_file(file, settings)
        except (InputError, WindowError) as error:  # one bad file in a folder of logs must not cost the rest
            print(f"foldlog: {printable(str(error))}", file=sys.stderr)
            continue
        figures.append(table.as_json(comparison))
        if html:
            pages.append(comparison)
        if not as_json:
            print_scores(comparison)
    if figures and not any(run["compactions"] for file in figures for run in file["runs"]):
        print("nothing was compacted; try a smaller --window, or a --budget", file=sys.stderr)
    if as_json:
        sys.stdout.buffer.write(encode(figures) + b"\n")
        sys.stdout.flush()
    if html and pages:
        write_page(html, pages)
    if len(figures) < len(files):
        raise typer.Exit(1)


def _replay_file(file: str, settings: "Settings") -> "Comparison":
    from foldlog.report.replay import replay

    name, request = name_of(file), read_request(file, whole=True)
    try:
        with _progress(f"replaying {name}") as progress:
            return replay(name, request, settings, progress)
    except (InputError, WindowError) as error:
        raise type(error)(f"{name}: {error}") from None


@contextmanager
def _progress(task: str) -> Iterator[Callable[[float], object]]:
    """A bar on a terminal. Elsewhere a line now and then, and none for quick work."""
    if not sys.stderr.isatty():
        told = time.monotonic()

        def tell(share: float) -> None:
            nonlocal told
            if time.monotonic() > told + _SECONDS_BETWEEN_LINES:
                told = time.monotonic()
                print(f"{task}: {share:.0%}", file=sys.stderr, flush=True)

        yield tell
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task_id = bar.add_task(task, total=1)
        yield lambda share: bar.update(task_id, completed=share)
