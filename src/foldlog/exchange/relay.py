"""Passing a reply on byte for byte, and reading it on the way."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable

from foldlog.dialects.refusals import Refusal, read_refusal
from foldlog.dialects.replies import Api, ReplyReader
from foldlog.exchange.line import Incoming

HOLD_SECONDS = 10  # after this, keep-alives go through, since clients give up on silence
_CODINGS = ("identity", "gzip", "deflate", "br", "zstd")


class Relay:
    """Iterate for the body as the provider sent it, then close it. This one reads nothing."""

    def __init__(self, incoming: Incoming) -> None:
        self.incoming, self.response = incoming, incoming.response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for _ in self.incoming:
            yield self._release()

    async def aclose(self) -> None:
        await self.incoming.aclose()

    async def refusal(self) -> Refusal | None:
        return None

    def _release(self) -> bytes:
        data = b"".join(self.incoming.taken)
        self.incoming.taken.clear()
        return data


def relay_of(incoming: Incoming, api: Api, observe: Callable[[int], Awaitable[None]], *, streams: bool) -> Relay:
    if incoming.response.headers.get("content-encoding", "identity").lower() not in _CODINGS:
        return Relay(incoming)
    return _ReadingRelay(incoming, api, observe, streams)


class _ReadingRelay(Relay):
    """Usage is reported before the bytes that end the reply are passed on, so the next request cannot overtake it."""

    def __init__(self, incoming: Incoming, api: Api, observe: Callable[[int], Awaitable[None]], streams: bool) -> None:
        super().__init__(incoming)
        kind = self.response.headers.get("content-type", "")
        self._is_stream = self.response.is_success and ("event-stream" in kind or (streams and "json" not in kind))
        self._pieces, self._reader = incoming.readable().aiter_bytes(), ReplyReader(api)
        self._whole = bytearray()
        self._observe: Callable[[int], Awaitable[None]] | None = observe
        self._has_ended = False

    async def refusal(self) -> Refusal | None:
        """Holds the reply back until the model has produced something, or the provider has said why it will not."""
        reader, until = self._reader, time.monotonic() + HOLD_SECONDS
        while not (self._has_ended or reader.begun or reader.error or time.monotonic() > until):
            await self._read()
        if not self.response.is_success:
            return read_refusal(self._whole, self.response.status_code)
        return read_refusal(reader.error) if reader.error and not reader.begun else None

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while True:
            if data := self._release():
                yield data
            if self._has_ended:
                return
            await self._read()

    async def _read(self) -> None:
        reader, piece = self._reader, await anext(self._pieces, None)
        if piece is None:
            self._has_ended = True
            if self._is_stream:
                reader.close()
            else:
                reader.take(bytes(self._whole))
        elif self._is_stream:
            reader.feed(piece)
        else:
            self._whole += piece
        if self._observe and (reader.is_finished or self._has_ended) and (tokens := reader.usage.input_tokens):
            observe, self._observe = self._observe, None
            await observe(tokens)
