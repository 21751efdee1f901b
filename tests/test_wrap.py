import asyncio
import json

import anthropic
import httpx2
import openai
import pytest
import trio
from fake_provider import FakeProvider, Reply
from sdk_agent import SUMMARY, Agent, eventually, script, sdk_client, steps_of, summaries_of

from foldlog import Compactor, SettingError, wrap

HELLO = {"model": "fake", "messages": [{"role": "user", "content": "hi"}]}


@pytest.fixture
def provider():
    with FakeProvider(script(), window=8000) as provider:
        yield provider


@pytest.mark.parametrize("api", ["chat", "anthropic"])
def test_the_type_and_every_setting_are_kept_for_summaries_too(api, provider):
    seen = []
    hooks = {"request": [seen.append], "response": [lambda response: response.read()]}
    http = httpx2.Client(event_hooks=hooks, headers={"x-http": "1"})
    settings = {"default_headers": {"x-sdk": "2"}, "default_query": {"q": "3"}, "timeout": 17, "max_retries": 4}
    original = sdk_client(api, provider.url, http_client=http, **settings)
    with wrap(original, window=8000) as client:
        assert (type(client), client.timeout, client.max_retries) == (type(original), 17, 4)
        Agent(api, client.with_options(timeout=9), stream=True).steps(10, size=4000)
        eventually(lambda: len(seen) == len(provider.requests))
        assert not client.is_closed()
    assert summaries_of(provider)
    assert provider.refusals == []
    for request in provider.requests:
        assert (request.headers["x-http"], request.headers["x-sdk"], request.path[-4:]) == ("1", "2", "?q=3")
    assert client.is_closed()


def test_a_request_that_fits_is_the_one_the_sdk_made_and_the_original_client_is_left_alone(provider):
    with sdk_client("chat", provider.url) as original:
        client = wrap(original, window=8000)
        original.chat.completions.create(**HELLO)
        raw = client.chat.completions.with_raw_response.create(**HELLO)
        assert raw.content == provider.requests[1].sent
        assert raw.elapsed.total_seconds() > 0
        assert (provider.requests[0].raw, provider.requests[0].headers.keys() | {"x-stainless-raw-response"}) == (
            provider.requests[1].raw,
            provider.requests[1].headers.keys(),
        )
        assert client.models.list().data[0].id == "fake"
        with pytest.raises(openai.BadRequestError):
            Agent("chat", original).steps(10, size=4000)


def test_a_transport_with_no_socket_also_carries_the_summary():
    provider = FakeProvider(script(), window=8000)
    transport = httpx2.MockTransport(
        lambda call: httpx2.Response(200, json=provider.answer("chat", json.loads(call.content)))
    )
    client = wrap(sdk_client("chat", "http://127.0.0.1:1", http_client=httpx2.Client(transport=transport)), window=8000)
    Agent("chat", client).steps(10, size=4000)
    assert SUMMARY in provider.requests[-1].text


def test_the_older_httpx_client_works(provider):
    httpx = pytest.importorskip("httpx")
    with wrap(sdk_client("responses", provider.url, http_client=httpx.Client())) as client:
        Agent("responses", client, stream=True).steps(10, size=4000)
    assert SUMMARY in provider.requests[-1].text


def test_azure_keeps_its_path_and_key():
    provider, calls = FakeProvider(script(), window=8000), []

    def answer(call):
        calls.append((call.url.raw_path, call.headers["api-key"]))
        return httpx2.Response(200, json=provider.answer("chat", json.loads(call.content)))

    http = httpx2.Client(transport=httpx2.MockTransport(answer))
    azure = openai.AzureOpenAI(azure_endpoint="http://127.0.0.1:1", api_key="k", api_version="v", http_client=http)
    Agent("chat", wrap(azure, window=8000)).steps(10, size=4000)
    assert SUMMARY in provider.requests[-1].text
    assert set(calls) == {(b"/openai/deployments/fake/chat/completions?api-version=v", "k")}


def test_closing_a_stream_early_closes_the_connection(provider):
    provider.script = Reply("many words " * 50, event_delay=0.05)
    with wrap(sdk_client("chat", provider.url), window=8000) as client:
        with client.chat.completions.create(**HELLO, stream=True) as stream:
            next(stream)
        assert provider.requests[0].hung_up.wait(5)


def test_a_scope_header_divides_the_clients_scope_and_cannot_leave_it(provider):
    with Compactor(8000) as compactor, anthropic.Anthropic(base_url=provider.url, api_key="k") as original:
        for scope, header in [("a", {}), ("a", {}), ("b", {}), ("b", {"X-Foldlog-Scope": "a"})]:
            Agent("anthropic", wrap(original, compactor, scope=scope)).step(extra_headers=header)
        assert len(compactor.store.sessions()) == 3
    assert "x-foldlog-scope" not in provider.requests[-1].headers


def test_an_async_client_is_used_only_on_its_own_loop_even_if_that_stops_between_calls(provider):
    loops = set()

    async def note(request):
        loops.add(asyncio.get_running_loop())

    http = httpx2.AsyncClient(event_hooks={"request": [note]})
    provider.script = script(lambda request: Reply(finish="tool_call") if "tools" in request.body else SUMMARY)
    with asyncio.Runner() as runner:
        client = wrap(sdk_client("chat", provider.url, is_async=True, http_client=http), window=8000)
        Agent("chat", client, runner.run).steps(24, size=3000)
        runner.run(client.close())
        assert loops == {runner.get_loop()}
    assert SUMMARY in steps_of(provider)[-1].text


@pytest.mark.parametrize("api", ["chat", "anthropic"])
def test_an_async_client_works_under_trio_with_a_summarizer(api, provider):
    async def awaited(step):
        return await step

    async def main():
        async with wrap(
            sdk_client(api, provider.url, is_async=True), window=8000, summarizer=lambda _: SUMMARY
        ) as client:
            agent = Agent(api, client, lambda step: trio.from_thread.run(awaited, step))
            await trio.to_thread.run_sync(lambda: agent.steps(24, size=3000))

    trio.run(main)
    assert SUMMARY in steps_of(provider)[-1].text


def test_wrapping_again_replaces_the_settings(provider):
    first = []
    with wrap(wrap(sdk_client("chat", provider.url), window=4000, on_compaction=first.append), window=8000) as client:
        Agent("chat", client).steps(10, size=4000)
    assert first == provider.refusals == []


def test_what_cannot_be_wrapped_is_refused_at_once():
    client = sdk_client("chat", "http://127.0.0.1:1")
    vertex = anthropic.AnthropicVertex(region="r", project_id="p", access_token="t", base_url="http://127.0.0.1:1")
    for arguments, settings, cause in [
        ((object(),), {}, "not object"),
        ((client.chat,), {}, "not Chat"),
        ((vertex,), {}, "Compactor.fit"),
        ((client, 8000), {}, "compactor must be"),
        ((client, Compactor(8000)), {"window": 1}, "give window"),
        ((client,), {"window": 0}, "window"),
        ((client,), {"pins": "one"}, "pins"),
    ]:
        with pytest.raises(SettingError, match=cause):
            wrap(*arguments, **settings)
