"""`foldlog run`: one command, behind a proxy of its own."""

import functools
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated

import typer

from foldlog.cli.serve import BudgetOption, WindowOption, tune_process
from foldlog.cli.store_option import StoreOption, default_store
from foldlog.compaction.service import logger
from foldlog.compactor import Compactor
from foldlog.errors import SettingError

_HELD_LINES = 10_000


def run(
    command: Annotated[list[str], typer.Argument(help="After --: claude, codex, or any program that uses an SDK.")],
    upstream: Annotated[str | None, typer.Option(help="The provider. Default: the one the command would use.")] = None,
    window: WindowOption = None,
    budget: BudgetOption = None,
    store: StoreOption = None,
) -> None:
    """Run a command with its model calls going through a proxy on a free port."""
    from foldlog.proxy import Proxy, serving
    from foldlog.proxy.launch import redirected

    if not (program := shutil.which(command[0])):
        raise SettingError(f"{command[0]}: no such command")
    proxies: list[Proxy] = []
    with _log_after_the_command(), ExitStack() as stack:
        compactor = stack.enter_context(Compactor(window, budget=budget, store=store or default_store()))

        @functools.cache
        def start(origin: str) -> str:
            proxies.append(Proxy(origin, compactor))
            return stack.enter_context(serving(proxies[-1]))

        tune_process()
        status = _wait_for(*redirected([program, *command[1:]], os.environ, upstream, start))
        if not any(proxy.forwarded for proxy in proxies):
            logger.warning("no request came through the proxy; the command's own settings may name another URL")
    raise typer.Exit(status)


def _wait_for(command: list[str], environment: dict[str, str]) -> int:
    signal.signal(signal.SIGINT, lambda *_: None)  # the terminal sends it to the command, which may carry on
    child = subprocess.Popen(command, env=environment)
    signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    status = child.wait()
    return status if status >= 0 else 128 - status


@contextmanager
def _log_after_the_command() -> Iterator[None]:
    """On a terminal, a line would land in the middle of the command's own screen."""
    from logging.handlers import MemoryHandler

    if sys.stderr.isatty():
        logger.handlers = [MemoryHandler(_HELD_LINES, flushLevel=100, target=handler) for handler in logger.handlers]
    try:
        yield
    finally:
        for handler in logger.handlers:
            handler.flush()
