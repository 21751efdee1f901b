"""The one server that a proxy talks to. No cookie is kept and no redirect is followed."""

import asyncio
import urllib.request
from collections.abc import Iterable
from weakref import WeakSet

import httpx2

from foldlog.errors import SettingError
from foldlog.exchange import Line
from foldlog.proxy.guard import is_loopback
from foldlog.summarizers.http import CONNECT_SECONDS, server_url

Headers = list[tuple[bytes, bytes]]

_HOP_BY_HOP = {b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade"}
_FOR_THE_PROXY = {b"host", b"expect", b"content-length", b"proxy-authorization", b"proxy-connection"}
_TIMEOUT = httpx2.Timeout(None, connect=CONNECT_SECONDS).as_dict()  # how long to wait is the client's choice


class Upstream:
    def __init__(self, url: str) -> None:
        self.url = upstream_url(url)
        self._path = self.url.raw_path.rstrip(b"/")
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=30)
        try:
            self._transport = httpx2.AsyncHTTPTransport(limits=limits, proxy=_system_proxy(self.url))
        except (ImportError, ValueError, httpx2.InvalidURL):  # their messages may quote a password
            raise SettingError("HTTPS_PROXY or ALL_PROXY is no HTTP proxy's URL; SOCKS needs httpx2[socks]") from None
        self._senders: WeakSet[asyncio.Task[object]] = WeakSet()
        self.line = Line(self._send)

    def request(self, method: str, target: bytes, headers: Headers, body: bytes) -> httpx2.Request:
        """`target` is a path with its query, so it cannot name another host."""
        prefix = self._path.removesuffix(b"/v1") if target.startswith(b"/v1/") else self._path
        url = self.url.copy_with(raw_path=prefix + target)
        headers = [header for header in end_to_end(headers) if header[0] not in _FOR_THE_PROXY]
        return httpx2.Request(method, url, headers=headers, content=body, extensions={"timeout": _TIMEOUT})

    async def aclose(self) -> None:
        """Summaries under way are cancelled first, since one that failed would be asked for again."""
        await asyncio.gather(*(task for task in self._senders if task.cancel()), return_exceptions=True)
        await self._transport.aclose()

    async def _send(self, request: httpx2.Request) -> httpx2.Response:
        if task := asyncio.current_task():
            self._senders.add(task)
        return await self._transport.handle_async_request(request)


def upstream_url(text: str) -> httpx2.URL:
    url = server_url("the upstream", text)
    if url.userinfo or url.query or url.fragment:
        raise SettingError("the upstream must have no user, password or query: each client sends its own credentials")
    return url


def end_to_end(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    """Without the headers that describe one connection."""
    lowered = [(name.lower(), value) for name, value in headers]
    named = {token.strip().lower() for name, value in lowered if name == b"connection" for token in value.split(b",")}
    return [(name, value) for name, value in lowered if name not in _HOP_BY_HOP and name not in named]


def _system_proxy(url: httpx2.URL) -> str | None:
    if is_loopback(url.host) or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return proxy if proxy is None or "://" in proxy else f"http://{proxy}"
