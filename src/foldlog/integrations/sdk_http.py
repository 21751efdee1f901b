"""An HTTP client for the SDKs that runs the exchange, and sends everything through the client that they had."""

import functools
import sys
from collections.abc import AsyncIterator, Iterator
from typing import Any

from foldlog.compactor import Compactor
from foldlog.errors import SettingError
from foldlog.exchange import BlockingLine, Exchanger, Line, Relay, finish


def compacting(inner: Any, exchanger: Exchanger, owned: Compactor | None) -> Any:
    """`owned` is closed with the client."""
    if isinstance(inner, _Client):  # wrapping again replaces the settings
        inner = inner.inner
    for library in filter(None, map(sys.modules.get, ("httpx2", "httpx"))):  # OpenAI's SDK takes either
        for base, stream, client in (
            (library.Client, library.SyncByteStream, _SyncClient),
            (library.AsyncClient, library.AsyncByteStream, _AsyncClient),
        ):
            if isinstance(inner, base):
                return _mixed(client, base)(inner, exchanger, owned, _mixed(_Stream, stream))
    raise SettingError(f"wrap cannot send through an HTTP client of type {type(inner).__name__}")


@functools.cache
def _mixed(ours: type, theirs: type) -> type:
    """The SDKs and the HTTP libraries check types."""
    return type(theirs.__name__, (ours, theirs), {})


class _Stream:
    def __init__(self, relay: Relay) -> None:
        self._relay = relay

    @property
    def elapsed(self) -> object:
        return getattr(self._relay.incoming.stream, "elapsed", None)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(self._relay)

    async def aclose(self) -> None:
        await self._relay.aclose()

    def __iter__(self) -> Iterator[bytes]:
        chunks = aiter(self._relay)
        while (chunk := finish(anext(chunks, None))) is not None:
            yield chunk

    def close(self) -> None:
        finish(self._relay.aclose())


class _Client:
    """Has no state of its own: what it does not define is read from the inner client."""

    def __init__(self, inner: Any, exchanger: Exchanger, owned: Compactor | None, stream: type) -> None:
        self.inner, self._exchanger, self._owned, self._stream = inner, exchanger, owned, stream

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "inner"), name)

    def build_request(self, *arguments: Any, **options: Any) -> Any:
        return self.inner.build_request(*arguments, **options)

    async def _exchange(self, request: Any, kind: type[Line], options: dict[str, Any]) -> Any:
        relay = await self._exchanger.send(request, kind(functools.partial(self.inner.send, stream=True, **options)))
        relay.response.stream = self._stream(relay)
        return relay.response

    def _close_store(self) -> None:
        if self._owned:
            self._owned.close()


class _SyncClient(_Client):
    def send(self, request: Any, *, stream: bool = False, **options: Any) -> Any:
        response = finish(self._exchange(request, BlockingLine, options))
        if not stream:
            try:
                response.read()
            finally:
                response.close()
        return response

    def close(self) -> None:
        self.inner.close()
        self._close_store()


class _AsyncClient(_Client):
    async def send(self, request: Any, *, stream: bool = False, **options: Any) -> Any:
        response = await self._exchange(request, Line, options)
        if not stream:
            try:
                await response.aread()
            finally:
                await response.aclose()
        return response

    async def aclose(self) -> None:
        await self.inner.aclose()
        self._close_store()
