"""The `foldlog` command: thin doors with no policy. Each command has a file, and imports what is heavy when it runs."""

import logging
import os
import sys

import typer

from foldlog.cli import compact, mcp, recall, replay, report, run, serve, sessions, verify
from foldlog.cli.terminal import printable
from foldlog.errors import FoldlogError

app = typer.Typer(
    help="Context compaction for LLM agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(compact.compact)
app.command()(serve.serve)
app.command(context_settings={"allow_interspersed_args": False})(run.run)
app.command()(mcp.mcp)
app.command()(replay.replay)
app.command()(report.report)
app.add_typer(sessions.app, name="sessions")
app.command()(recall.search)
app.command()(recall.read)
app.command()(verify.verify)


@app.callback()
def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("foldlog: %(message)s"))
    logging.getLogger("foldlog").handlers = [handler]


def main() -> None:
    try:
        app(prog_name="foldlog")
    except BrokenPipeError:  # the reader left, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (FoldlogError, OSError) as error:
        sys.exit(f"foldlog: {printable(' '.join(str(error).splitlines()))}")
