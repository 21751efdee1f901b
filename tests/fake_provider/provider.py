"""Judging, counting and answering, with no I/O."""

import itertools
import json
import math
from dataclasses import replace

from . import anthropic_api, chat, responses
from .refusals import CAP_COUNTS, OVERFLOWS, Refused, envelope, refusal
from .script import Outcome, Reply, Request
from .server import Server
from .settings import Settings
from .tokens import PrefixCache, count_text, count_unit

PATHS = {"chat": "/v1/chat/completions", "anthropic": "/v1/messages", "responses": "/v1/responses"}
APIS = tuple(PATHS)
_MODULES = {"chat": chat, "anthropic": anthropic_api, "responses": responses}


def said(api, reply_body):
    return _MODULES[api].said(reply_body)


class FakeProvider:
    def __init__(self, script="ok", **settings):
        self.script = script
        self.settings = Settings(**settings)
        self.requests, self.refusals, self.lookups = [], [], []
        self._cache = PrefixCache()
        self._serials = itertools.count(1)
        self._server = None

    def __enter__(self):
        self._server = Server(self, {path: api for api, path in PATHS.items()})
        self.url = self._server.url
        return self

    def __exit__(self, *exc_info):
        self._server.stop()

    def base_url(self, api):
        """What that API's SDK takes as its base URL."""
        return self.url if api == "anthropic" else f"{self.url}/v1"

    def count(self, api, body):
        return sum(self._sizes(_MODULES[api].units(body)))

    def check(self, api, body, headers=None):
        request = Request(api, body, headers or {})
        self._judge(request)
        return request.tokens

    def answer(self, api, body, headers=None):
        reply, whole = self.respond(Request(api, body, headers or {}))
        if reply.error is not None:
            raise Refused("scripted", reply.error, reply.status)
        return whole

    def respond(self, request):
        """Records and judges a request. Returns the settled `Reply` and, unless that is an error, its body."""
        self.requests.append(request)
        try:
            units, sizes = self._judge(request)
        except Refused as refused:
            request.refusal = refused
            self.refusals.append(refused)
            raise
        request.cached, written = self._cache.use((request.api, request.model), units, sizes)
        reply = self.script(request) if callable(self.script) else self.script
        reply = Reply(reply) if isinstance(reply, str) else reply
        if reply.status != 200 or reply.error is not None:
            error = reply.error or "The server had an error."
            error = envelope(request.api, error, reply.status) if isinstance(error, str) else error
            return replace(reply, error=error), None
        reply, output_tokens = _capped(reply, request.cap)
        numbers = (sum(sizes), output_tokens, request.cached, written)
        if reply.input_tokens is not None:
            numbers = (reply.input_tokens, output_tokens, 0, 0)
        outcome = Outcome(request, reply, f"{next(self._serials):06}", *numbers)
        return reply, _MODULES[request.api].reply_body(outcome, self.settings)

    def events(self, request, reply, whole):
        module = _MODULES[request.api]
        return module.error_events(reply.error) if whole is None else list(module.events(whole, request.body))

    def _sizes(self, units):
        return [math.ceil(count_unit(unit) * self.settings.scale) for unit in units]

    def _judge(self, request):
        api, body, settings = request.api, request.body, self.settings
        raw = request.raw or json.dumps(body, ensure_ascii=False).encode("utf-8", "backslashreplace")
        if len(raw) > settings.max_bytes:
            raise refusal(api, "too_large", "Request exceeds the maximum allowed number of bytes.", 413)
        try:
            _MODULES[api].check(body, request.headers, settings)
            units = _MODULES[api].units(body)
        except (KeyError, TypeError, AttributeError, IndexError) as error:
            raise refusal(api, "shape", f"Malformed request: {error!r}") from error
        sizes = self._sizes(units)
        request.tokens, request.cap = sum(sizes), _MODULES[api].cap(body, settings)
        wording, window, cap = settings.overflow or api, settings.window_of(request.model), request.cap or 0
        excess = request.tokens + (cap if wording in CAP_COUNTS else 0) - window
        if excess > 0 and (settings.truncate or body.get("truncation") == "auto"):
            for index, unit in enumerate(units):
                if not unit.fixed and request.dropped < excess:
                    lost = min(sizes[index], excess - request.dropped) if unit is units[-1] else sizes[index]
                    sizes[index] -= lost
                    request.dropped += lost
        elif excess > 0:
            raise Refused("overflow", OVERFLOWS[wording](request.tokens, window, cap))
        return units, sizes


def _capped(reply, cap):
    """The reply as the cap leaves it, and its output tokens."""
    thought, spoken = count_text(reply.thinking or ""), count_text(reply.text)
    if cap and thought + spoken > cap:
        kept = len(reply.text) * max(cap - thought, 0) // max(spoken, 1)
        return replace(reply, text=reply.text[:kept], calls=(), finish="length"), cap
    finish = reply.finish or ("tool_call" if reply.calls else "stop")
    return replace(reply, finish=finish), thought + spoken + sum(count_text(call.json) for call in reply.calls)
