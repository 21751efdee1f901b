"""Summaries by the conversation's own model, asked for over its own line and with its own credentials."""

from collections.abc import AsyncIterator, Awaitable
from contextlib import aclosing, asynccontextmanager

import httpx2
from msgspec.structs import replace

from foldlog import jobs
from foldlog.dialects.continuation import with_breakpoint
from foldlog.exchange.bodies import with_body
from foldlog.exchange.line import Line
from foldlog.exchange.routes import Route
from foldlog.jsonio import Json
from foldlog.summarizers import Summarizer, Summary, SummaryRequest
from foldlog.summarizers.http import CONNECT_SECONDS, HTTP_SUMMARIZERS, SILENCE_SECONDS
from foldlog.summarizers.served_window import TIMEOUT_SECONDS, ServedWindows


class OwnModel(Summarizer):
    """Made for one request, and gone with it or with the summary that it started: nothing else holds a credential.

    A summarizer that the user `chose` writes in its place. The window is still asked of the conversation's server.
    """

    def __init__(
        self,
        request: httpx2.Request,
        body: Json,
        route: Route,
        line: Line,
        windows: ServedWindows,
        chosen: Summarizer | None,
    ) -> None:
        self._request, self._body, self._route, self._line = request, body, route, line
        self._windows, self._chosen = windows, chosen
        self.extends_prefix = chosen.extends_prefix if chosen else True

    def summarize(self, request: SummaryRequest) -> Summary | str | Awaitable[Summary | str]:
        if self._chosen:
            return self._chosen.summarize(request)
        if request.prefix:
            request = replace(request, prefix=with_breakpoint(self._route.api, request.prefix, self._body))
        speaker = HTTP_SUMMARIZERS[self._route.api](base_url=str(self._root), api_key="", post=self._post)
        return self._line.for_engine(speaker.summarize(request))

    def own_window(self) -> int | None:
        return self._chosen.own_window() if self._chosen else None

    def served_window(self, model: str) -> int | None:
        def get(url: httpx2.URL) -> bytes:
            return jobs.call(lambda url: self._line.for_engine(self._get(url)), url, 2 * TIMEOUT_SECONDS)

        return self._windows.find(self._root, model, get)

    @property
    def _root(self) -> httpx2.URL:
        return self._request.url.copy_with(path=self._route.root)

    async def _get(self, url: httpx2.URL) -> bytes:
        async with self._send(None, url, httpx2.Timeout(TIMEOUT_SECONDS)) as response:
            return await response.aread() if response.is_success else b""

    @asynccontextmanager
    async def _post(self, body: Json) -> AsyncIterator[httpx2.Response]:
        url = self._request.url
        if self._route.only_counts:
            url = url.copy_with(path=url.path.rstrip("/").rpartition("/")[0])
        async with self._send(body, url, httpx2.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS)) as response:
            yield response

    @asynccontextmanager
    async def _send(
        self, body: Json | None, url: httpx2.URL, timeout: httpx2.Timeout
    ) -> AsyncIterator[httpx2.Response]:
        request = with_body(self._request, body, url, timeout=timeout.as_dict())
        async with aclosing(await self._line.send(request)) as incoming:
            yield incoming.readable()
