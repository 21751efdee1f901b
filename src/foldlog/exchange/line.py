"""The caller's way to the provider.

The exchange is written once, as coroutines. On a `BlockingLine` none of them ever suspends, so `finish` runs one to
its end with no event loop.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, TypeVar

import httpx2

from foldlog import jobs

T = TypeVar("T")


def finish(step: Awaitable[T]) -> T:
    try:
        step.__await__().send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise RuntimeError("a step on a blocking line was suspended")


class Incoming(httpx2.AsyncByteStream):
    """A reply whose body is still to come. Whatever is taken from the wire is also put in `taken`, undecoded."""

    def __init__(self, response: httpx2.Response) -> None:
        self.response = response
        self.stream: Any = response.stream
        self.taken: list[bytes] = []

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self.stream:
            self.taken.append(chunk)
            yield chunk

    async def aclose(self) -> None:
        await self.stream.aclose()

    def readable(self) -> httpx2.Response:
        """The reply as an async response, which decompresses it."""
        response = self.response
        if response.is_stream_consumed:  # by an event hook of the caller's
            headers = {"content-type": response.headers.get("content-type", "")}
            return httpx2.Response(response.status_code, headers=headers, content=response.content)
        return httpx2.Response(response.status_code, headers=response.headers.raw, stream=self)


class _BlockingIncoming(Incoming):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self.stream:
            self.taken.append(chunk)
            yield chunk

    async def aclose(self) -> None:
        self.stream.close()


class Line:
    def __init__(self, send: Callable[[httpx2.Request], Any]) -> None:
        """`send` gives a response whose body is unread."""
        self._send = send

    async def send(self, request: httpx2.Request) -> Incoming:
        return Incoming(await self._send(request))

    async def run(self, work: Callable[[], T]) -> T:
        """Run the engine, which may block."""
        return await jobs.off_loop(work)

    def for_engine(self, step: Coroutine[Any, Any, T]) -> T | Awaitable[T]:
        """A step as the engine's threads can wait for it."""
        return step


class BlockingLine(Line):
    async def send(self, request: httpx2.Request) -> Incoming:
        return _BlockingIncoming(self._send(request))

    async def run(self, work: Callable[[], T]) -> T:
        return work()

    def for_engine(self, step: Coroutine[Any, Any, T]) -> T:
        return finish(step)
