"""Running a proxy on uvicorn."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from foldlog.errors import SettingError
from foldlog.proxy.app import Proxy

LOOPBACK = "127.0.0.1"
_KEEP_ALIVE_SECONDS = 120  # longer than clients keep an idle connection, so that they are the ones to close it


def listen(host: str = LOOPBACK, port: int = 0) -> tuple[socket.socket, str]:
    """A socket that already accepts connections, and its URL. Port 0 takes a free one."""
    family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise SettingError(f"cannot listen on {name}:{port}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, f"http://{name}:{listener.getsockname()[1]}"


def run_server(proxy: Proxy, listener: socket.socket) -> None:
    """Until SIGINT or SIGTERM, and then until the replies under way have ended. A second SIGINT does not wait."""
    _server(proxy, None).run([listener])


@contextmanager
def serving(proxy: Proxy) -> Iterator[str]:
    """Serve on a free loopback port, from a thread. Gives the URL."""
    listener, url = listen()
    server = _server(proxy, 1)
    thread = threading.Thread(target=server.run, args=([listener],), name="foldlog-proxy", daemon=True)
    thread.start()
    try:
        yield url
    finally:
        server.should_exit = True
        thread.join()
        listener.close()


def _server(proxy: Proxy, patience: int | None) -> uvicorn.Server:
    config = uvicorn.Config(
        proxy,
        http="h11",  # httptools loses the body of a request that offers HTTP/2, as Java's client does
        ws="none",
        lifespan="on",
        log_config=None,
        log_level="error",
        access_log=False,  # a query may hold a key
        server_header=False,
        date_header=False,
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=patience,
    )
    return uvicorn.Server(config)
