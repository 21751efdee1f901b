"""`foldlog serve`: the proxy."""

import gc
import logging
import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

from foldlog.cli.store_option import StoreOption, default_store
from foldlog.compaction.service import logger
from foldlog.compactor import Compactor
from foldlog.errors import SettingError

WindowOption = Annotated[
    int | None, typer.Option(help="In tokens. Default: from the server, a table of models, or the first overflow.")
]
BudgetOption = Annotated[int | None, typer.Option(help="A soft target for the input, below the window.")]


def serve(
    upstream: Annotated[str, typer.Option(help="The provider's URL, which takes the place of the proxy's origin.")],
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8787,
    window: WindowOption = None,
    budget: BudgetOption = None,
    store: StoreOption = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    allow_host: Annotated[list[str] | None, typer.Option(help="Also accept this Host. May be repeated.")] = None,
    max_body: Annotated[int, typer.Option(min=1, help="The largest request, in MiB after decompression.")] = 128,
) -> None:
    """Compact the conversations of any agent that is pointed at this proxy."""
    from foldlog.proxy import Proxy, listen, run_server
    from foldlog.proxy.upstream import upstream_url

    target = upstream_url(upstream)
    if target.port == port and target.host in (host, "localhost", "127.0.0.1"):
        raise SettingError("the upstream is this proxy itself: give the provider's URL, or another --port")
    listener, url = listen(host, port)
    with listener, Compactor(window, budget=budget, store=store or default_store()) as compactor:
        proxy = Proxy(upstream, compactor, allowed_hosts=[host, *(allow_host or ())], max_body=max_body << 20)
        tune_process()
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn passes it on once the streams have ended
        logger.info("serving %s for %s", url, proxy.upstream.url)
        with suppress(KeyboardInterrupt):
            run_server(proxy, listener)


def tune_process() -> None:
    """For a process that is a proxy and nothing else."""
    logger.setLevel(logging.INFO)
    # A long history is tens of thousands of objects that die with the request, and collecting among them frees nothing.
    gc.freeze()
    gc.set_threshold(200_000)
