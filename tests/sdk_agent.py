"""A tool loop on the real SDKs, and a provider's script for it. The agent keeps and sends its whole history."""

import asyncio
import functools
import threading
import time
import zlib
from contextlib import ExitStack, contextmanager

import anthropic
import httpx2
import openai
from fake_provider import Call, Reply, said

from foldlog import Compactor, wrap
from foldlog.dialects import dialect_named
from foldlog.proxy import Proxy, serving

SUMMARY = "Goal: read every file. State: THE-SUMMARY."
ERRORS = (openai.APIError, anthropic.APIError)
MARKER = {"type": "ephemeral"}
_SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}


def is_summary(request):
    return "Reply with the summary alone" in request.last_text


def steps_of(provider):
    return [request for request in provider.requests if not is_summary(request)]


def summaries_of(provider):
    return [request for request in provider.requests if is_summary(request)]


def script(summary=SUMMARY, **reply):
    def answer(request):
        if is_summary(request):
            return summary(request) if callable(summary) else summary
        name = f"part_{zlib.crc32(request.last_text.encode())}"  # the same in every run, whenever summaries arrive
        return Reply("Reading on.", [Call("read", {"path": f"src/{name}.py"}, id=name)], **reply)

    return answer


def eventually(condition, seconds=10):
    until = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < until, "it never happened"
        time.sleep(0.005)


@functools.cache
def _tls():
    return httpx2.create_ssl_context()  # slow to make


def sdk_client(api, url, *, is_async=False, key="key-1", **settings):
    settings = {"api_key": key, "max_retries": 0, **settings}
    settings.setdefault("http_client", (httpx2.AsyncClient if is_async else httpx2.Client)(verify=_tls(), timeout=30))
    if api == "anthropic":
        return (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)(base_url=url, **settings)
    return (openai.AsyncOpenAI if is_async else openai.OpenAI)(base_url=f"{url}/v1", **settings)


@contextmanager
def door(kind, api, provider, window=None, **settings):
    """A client whose calls are compacted: by "wrap", "async wrap" or "proxy". Gives it with a way to await."""
    with ExitStack() as stack:
        compactor = stack.enter_context(Compactor(window, **settings))
        if kind == "proxy":
            client = sdk_client(api, stack.enter_context(serving(Proxy(provider.url, compactor))))
        else:
            client = wrap(sdk_client(api, provider.url, is_async=kind == "async wrap"), compactor)
        if kind == "async wrap":
            runner = stack.enter_context(asyncio.Runner())
            stack.callback(lambda: runner.run(client.close()))
            yield client, runner.run
        else:
            yield stack.enter_context(client), None


class Agent:
    def __init__(self, api, client=None, run=None, *, stream=False, task="Read every file.", **fields):
        self.api, self.client, self.run, self.stream, self.fields = api, client, run, stream, fields
        self.history = [{"role": "user", "content": task}]
        self.system = "You are a careful engineer."

    def request(self):
        tools = [dialect_named(self.api).tool_definition("read", "Read a file.", _SCHEMA)]
        body = {"model": "fake", "tools": tools}
        if self.api == "chat":
            body["messages"] = [{"role": "system", "content": self.system}, *self.history]
        elif self.api == "responses":
            body |= {"instructions": self.system, "input": list(self.history), "store": False}
        else:
            *earlier, last = self.history
            *parts, end = [{"type": "text", "text": last["content"]}] if not earlier else last["content"]
            body["system"] = [{"type": "text", "text": self.system, "cache_control": MARKER}]
            body["messages"] = [*earlier, {**last, "content": [*parts, {**end, "cache_control": MARKER}]}]
            body["max_tokens"] = 300
        return body | self.fields

    def step(self, size=1600, **options):
        reply = self.run(self._acall(options)) if self.run else self._call(options)
        self.record(reply.model_dump(mode="json", exclude_none=True, warnings=False), size)
        return reply

    def steps(self, count, size=1600, **options):
        for _ in range(count):
            self.step(size, **options)
        return self

    def paced_steps(self, count, size=1600):
        """Each draft ends before the next step, so that the outcome does not depend on a race."""
        old = set(threading.enumerate())

        def is_idle():
            if self.run:
                self.run(asyncio.sleep(0.001))
            return not any(thread.name == "foldlog-job" for thread in {*threading.enumerate()} - old)

        for _ in range(count):
            self.step(size)
            eventually(is_idle)
        return self

    def record(self, reply, size=1600):
        dialect, messages = dialect_named(self.api), said(self.api, reply)
        calls = [block for message in messages for block in dialect.read(message).blocks if hasattr(block, "arguments")]
        text = f"result {len(self.history)}: " + ("the quick brown fox jumps over it " * size)[:size]
        self.history += messages + dialect.result_messages([(call, text) for call in calls])

    def _call(self, options):
        if not self.stream:
            return self._resource().create(**self.request(), **options)
        with self._open_stream(options) as stream:
            return self._final(stream)

    async def _acall(self, options):
        if not self.stream:
            return await self._resource().create(**self.request(), **options)
        async with self._open_stream(options) as stream:
            return await self._final(stream)

    def _resource(self):
        client = self.client
        return client.chat.completions if self.api == "chat" else getattr(client, _RESOURCES[self.api])

    def _open_stream(self, options):
        request = self.request()
        if self.api == "chat":  # the helper accepts only strict tools
            options = {
                **options,
                "stream_options": {"include_usage": True},
                "extra_body": {"tools": request.pop("tools")},
            }
        return self._resource().stream(**request, **options)

    def _final(self, stream):
        return getattr(stream, f"get_final_{_FINALS[self.api]}")()


_RESOURCES = {"anthropic": "messages", "responses": "responses"}
_FINALS = {"chat": "completion", "anthropic": "message", "responses": "response"}
