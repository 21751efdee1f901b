"""`foldlog compact`: fit one request."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from foldlog.cli.files import read_request
from foldlog.compaction import CompactionReport
from foldlog.compactor import Compactor
from foldlog.dialects import WIRE_DIALECTS
from foldlog.dialects.envelope import Envelope, is_managed_by_server
from foldlog.errors import InputError, SettingError, WindowError
from foldlog.jsonio import encode
from foldlog.summarizers import Summarizer
from foldlog.summarizers.http import HTTP_SUMMARIZERS

_DEADLINE_SECONDS = 1800  # nobody is waiting but the person who asked for this summary
_DIALECTS = ", ".join(WIRE_DIALECTS)


def compact(
    file: Annotated[str, typer.Argument(help="A request body, message array, JSON Lines or agent log; - for stdin.")],
    window: Annotated[int | None, typer.Option(help="In tokens. Default: that of the request's model.")] = None,
    budget: Annotated[int | None, typer.Option(help="A soft target for the input, below the window.")] = None,
    model: Annotated[str | None, typer.Option(help="Summarize with this model. Default: no model is called.")] = None,
    base_url: Annotated[str | None, typer.Option(help="Where that model is served.")] = None,
    api: Annotated[str | None, typer.Option(help=f"The API it speaks: {_DIALECTS}.")] = None,
    dialect: Annotated[str | None, typer.Option(help=f"The file's format, if not detected: {_DIALECTS}.")] = None,
    pin: Annotated[list[str] | None, typer.Option(help="Text to keep word for word. May be repeated.")] = None,
    store: Annotated[str | None, typer.Option(help="Keep the originals here, to search and read them later.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write here, not to stdout.")] = None,
) -> None:
    """Print the request, compacted to fit the window."""
    if output and file != "-" and output.exists() and os.path.exists(file) and output.samefile(file):
        raise SettingError(f"{output}: the output would overwrite the input")
    summarizer, request = _summarizer(model, base_url, api), read_request(file)
    reports: list[CompactionReport] = []
    compactor = Compactor(
        window,
        budget=budget,
        summarizer=summarizer,
        store=store,
        dialect=dialect,
        background=False,
        deadline=_DEADLINE_SECONDS,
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


def _summarizer(model: str | None, base_url: str | None, api: str | None) -> Summarizer | None:
    if model is None:
        if base_url or api:
            raise SettingError("--base-url and --api need --model")
        return None
    api = api or ("anthropic" if model.startswith("claude") and not base_url else "chat")
    if api not in WIRE_DIALECTS:
        raise SettingError(f"--api must be one of {_DIALECTS}, not {api!r}")
    return HTTP_SUMMARIZERS[api](model=model, base_url=base_url)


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
