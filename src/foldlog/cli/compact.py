"""`foldlog compact`: fit one request."""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from foldlog.cli.files import read_request, refuse_overwrite
from foldlog.cli.options import DEADLINE_SECONDS, ApiOption, BaseUrlOption, DialectOption, ModelOption, summarizer_from
from foldlog.compaction import CompactionReport
from foldlog.compactor import Compactor
from foldlog.dialects.envelope import Envelope, is_managed_by_server
from foldlog.errors import InputError, WindowError
from foldlog.jsonio import encode


def compact(
    file: Annotated[str, typer.Argument(help="A request body, message array, JSON Lines or agent log; - for stdin.")],
    window: Annotated[int | None, typer.Option(help="In tokens. Default: that of the request's model.")] = None,
    budget: Annotated[int | None, typer.Option(help="A soft target for the input, below the window.")] = None,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    api: ApiOption = None,
    dialect: DialectOption = None,
    pin: Annotated[list[str] | None, typer.Option(help="Text to keep word for word. May be repeated.")] = None,
    store: Annotated[str | None, typer.Option(help="Keep the originals here, to search and read them later.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write here, not to stdout.")] = None,
) -> None:
    """Print the request, compacted to fit the window."""
    refuse_overwrite(output, [file])
    summarizer, request = summarizer_from(model, base_url, api), read_request(file)
    reports: list[CompactionReport] = []
    compactor = Compactor(
        window,
        budget=budget,
        summarizer=summarizer,
        store=store,
        dialect=dialect,
        background=False,
        deadline=DEADLINE_SECONDS,
        on_compaction=reports.append,
    )
    try:
        with compactor, _progress(model):
            fitted = compactor.fit(request, pins=pin)
    except (InputError, WindowError) as error:
        raise type(error)(f"{'standard input' if file == '-' else file}: {error}") from None
    if output:
        output.write_bytes(encode(fitted) + b"\n")
    else:
        sys.stdout.buffer.write(encode(fitted) + b"\n")
        sys.stdout.flush()
    print(_report(request, fitted, reports), file=sys.stderr)


def _progress(model: str | None) -> AbstractContextManager[Any]:
    if model is None:
        return nullcontext()
    if not sys.stderr.isatty():
        print(f"fitting, with {model} for any summary...", file=sys.stderr, flush=True)
        return nullcontext()
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    progress = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    progress.add_task(f"summarizing with {model}", total=None)
    return progress


def _report(request: Any, fitted: Any, reports: list[CompactionReport]) -> str:
    if is_managed_by_server(request):
        return "unchanged: the provider holds this request's history"
    before, after = (len(envelope.leading) + len(envelope.history) for envelope in map(Envelope, (request, fitted)))
    if not reports:
        return f"{before} messages fit; nothing to fold" if request == fitted else f"{before} messages, {after} to send"
    last = reports[-1]
    return (
        f"before  {before:>6,} messages  {reports[0].tokens_before:>9,} tokens (estimated)\n"
        f"after   {after:>6,} messages  {last.tokens_after:>9,} tokens\n"
        f"folded {last.folded:,} into a checkpoint and shortened {last.shortened} in {last.seconds:.2f} s"
        + (f", with no model: {last.fallback}" if last.fallback else "")
    )
