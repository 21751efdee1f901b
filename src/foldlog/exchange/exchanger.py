"""Fit, send, read usage, recover. Whatever goes wrong in foldlog, the caller's own request still goes out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import httpx2

from foldlog.compaction.service import logger
from foldlog.compactor import Compactor
from foldlog.compactor.call import CallOptions
from foldlog.dialects.envelope import Envelope, is_managed_by_server
from foldlog.dialects.refusals import Refusal
from foldlog.errors import FoldlogError, UnknownWindowError
from foldlog.exchange.bodies import BodyTooLargeError, read_body, with_body
from foldlog.exchange.line import Line
from foldlog.exchange.own_model import OwnModel
from foldlog.exchange.relay import Relay, relay_of
from foldlog.exchange.routes import Route, route_of
from foldlog.jsonio import Json
from foldlog.summarizers.served_window import ServedWindows

SCOPE_HEADER = "x-foldlog-scope"
MAX_RECOVERIES = 8  # each is strictly smaller; more than one is needed when the error names no window
_MAX_UNKNOWN_MODELS = 1000


class Exchanger:
    """Serves any number of callers at once, and keeps nothing of theirs."""

    def __init__(
        self,
        compactor: Compactor,
        *,
        scope: str | None = None,
        pins: Sequence[str] | None = None,
        max_body: int | None = None,
    ) -> None:
        self.compactor, self.scope, self.pins, self.max_body = compactor, scope, pins, max_body
        self.windows = ServedWindows()
        self._unknown: set[str] = set()

    async def send(self, request: httpx2.Request, line: Line) -> Relay:
        """Raises `BodyTooLargeError`, and whatever the line raises."""
        scope = request.headers.pop(SCOPE_HEADER, None)
        route = route_of(request)
        if route is None:
            return Relay(await line.send(request))
        # The header divides the scope that was set in code, and cannot leave it.
        scope = f"{self.scope}\n{scope}" if self.scope and scope else self.scope or scope
        return await _Exchange(self, request, route, line, scope).run()

    @contextmanager
    def excusing(self, outcome: str) -> Iterator[None]:
        try:
            yield
        except BodyTooLargeError:
            raise
        except UnknownWindowError as error:
            if str(error) not in self._unknown and len(self._unknown) < _MAX_UNKNOWN_MODELS:
                self._unknown.add(str(error))
                logger.warning("%s until an overflow shows the window: %s", outcome, error)
        except Exception as error:  # a foreign message may quote the conversation, so only its type is repeated
            logger.warning("%s: %s", outcome, error if isinstance(error, FoldlogError) else type(error).__name__)


class _Exchange:
    def __init__(self, owner: Exchanger, request: httpx2.Request, route: Route, line: Line, scope: str | None) -> None:
        self._owner, self._compactor, self._route, self._line = owner, owner.compactor, route, line
        self._request = request
        self._body: Json | None = None  # of that request, unless it is none of foldlog's business
        self._options: CallOptions = {"scope": scope, "pins": owner.pins, "dialect": route.api}

    async def run(self) -> Relay:
        line = self._line
        await line.run(self._fit)
        if self._body is None or self._route.only_counts:
            return Relay(await line.send(self._request))
        recoveries, streams = 0, bool(self._body.get("stream"))
        while True:
            relay = relay_of(await line.send(self._request), self._route.api, self._observe, streams=streams)
            try:
                refusal = await relay.refusal()
                if not refusal or recoveries == MAX_RECOVERIES or not await self._recover(refusal):
                    return relay
            except BaseException:
                await relay.aclose()
                raise
            await relay.aclose()
            recoveries += 1

    def _fit(self) -> None:
        owner = self._owner
        with owner.excusing("request forwarded as it came"):
            body = read_body(self._request, owner.max_body)
            if is_managed_by_server(body) or (self._route.only_counts and len(Envelope(body).history) < 2):
                return  # clients count a lone message to size a file, and need its true size
            self._body = body
            self._options["summarizer"] = OwnModel(
                self._request, body, self._route, self._line, owner.windows, self._compactor.summarizer
            )
            self._replace(self._compactor.fit(body, **self._options))

    async def _recover(self, refusal: Refusal) -> bool:
        def recover() -> bool:
            with self._owner.excusing("the provider's refusal was passed on"):
                return self._replace(self._compactor.recover(self._body, refusal, **self._options))
            return False

        return await self._line.run(recover)

    async def _observe(self, tokens: int) -> None:
        def observe() -> None:
            with self._owner.excusing("usage was not recorded"):
                self._compactor.observe(self._body, tokens, **self._options)

        await self._line.run(observe)

    def _replace(self, body: Json | None) -> bool:
        """An unchanged request keeps its bytes."""
        if body is None or body == self._body:
            return False
        self._request, self._body = with_body(self._request, body), body
        return True
