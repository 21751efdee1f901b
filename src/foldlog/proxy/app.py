"""The proxy as an ASGI application."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, MutableMapping
from contextlib import aclosing
from typing import Any

import httpx2

from foldlog import jsonio
from foldlog.compaction.service import logger
from foldlog.compactor import Compactor
from foldlog.errors import require_integer
from foldlog.exchange import BodyTooLargeError, Exchanger
from foldlog.proxy.guard import objection
from foldlog.proxy.upstream import Upstream, end_to_end

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

MAX_BODY = 128 << 20


class Proxy:
    def __init__(
        self, upstream: str, compactor: Compactor, *, allowed_hosts: Collection[str] = (), max_body: int = MAX_BODY
    ) -> None:
        require_integer("max_body", max_body, 1)
        self.upstream = Upstream(upstream)
        self.forwarded = 0
        self._exchanger, self._max_body = Exchanger(compactor, max_body=max_body), max_body
        self._allowed_hosts = {name.lower() for name in allowed_hosts}

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await receive()
            await send({"type": "lifespan.startup.complete"})
            await receive()
            await self.upstream.aclose()
            return await send({"type": "lifespan.shutdown.complete"})
        headers = dict(scope["headers"])
        if reason := objection(headers, self._allowed_hosts):
            return await _refuse(send, 403, reason)
        if headers.get(b"upgrade", b"").lower() == b"websocket":  # on this status Codex falls back to HTTP
            return await _refuse(send, 426, "WebSockets are not served; use HTTP")
        if scope["path"] == "/healthz":
            return await _answer(send, 200, {"status": "ok"})
        try:
            if (body := await self._read_body(receive, headers)) is not None:
                await _until_client_leaves(self._forward(self._request(scope, body), send), receive)
        except BodyTooLargeError as error:
            logger.warning("request refused: %s", error)
            await _refuse(send, 413, str(error))
        except httpx2.InvalidURL:
            await _refuse(send, 400, "the request's target is not a valid path")

    def _request(self, scope: Message, body: bytes) -> httpx2.Request:
        path, query = scope["raw_path"], scope["query_string"]
        if not path.startswith(b"/") or not (path + query).isascii():
            raise httpx2.InvalidURL("")
        return self.upstream.request(scope["method"], path + b"?" + query if query else path, scope["headers"], body)

    async def _read_body(self, receive: Receive, headers: dict[bytes, bytes]) -> bytes | None:
        """None if the client left."""
        chunks, size, declared = [], 0, int(headers.get(b"content-length", 0))
        while max(size, declared) <= self._max_body:
            message = await receive()
            if message["type"] == "http.disconnect":
                return None
            chunks.append(message["body"])
            size += len(chunks[-1])
            if not message.get("more_body") and size <= self._max_body:
                return b"".join(chunks)
        raise BodyTooLargeError(self._max_body)

    async def _forward(self, request: httpx2.Request, send: Send) -> None:
        self.forwarded += 1
        has_started = False
        try:
            async with aclosing(await self._exchanger.send(request, self.upstream.line)) as relay:
                status, headers = relay.response.status_code, end_to_end(relay.response.headers.raw)
                await send({"type": "http.response.start", "status": status, "headers": headers})
                has_started = True
                async for chunk in relay:
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body"})
        except httpx2.HTTPError as error:  # its message may quote a header
            reason = f"the call to {self.upstream.url.netloc.decode()} failed: {type(error).__name__}"
            logger.warning("%s", reason)
            if not has_started:  # otherwise the connection is dropped, so that half a reply does not pass for whole
                await _refuse(send, 502, reason)


async def _until_client_leaves(work: Awaitable[None], receive: Receive) -> None:
    """The provider stops generating, and charging, when its connection closes."""
    leaving = asyncio.ensure_future(receive())

    def stop(_: object) -> None:
        if is_working:
            limit.reschedule(0)

    is_working = True
    try:
        async with asyncio.timeout(None) as limit:
            leaving.add_done_callback(stop)
            await work
    except TimeoutError:
        if not limit.expired():
            raise
    finally:
        is_working = False
        leaving.cancel()


async def _refuse(send: Send, status: int, reason: str) -> None:
    """In a shape that the clients of all three APIs can show."""
    await _answer(send, status, {"type": "error", "error": {"type": "foldlog_error", "message": f"foldlog: {reason}"}})


async def _answer(send: Send, status: int, body: object) -> None:
    data = jsonio.encode(body)
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(data))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": data})
