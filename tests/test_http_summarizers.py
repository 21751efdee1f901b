import asyncio
import threading

import pytest
from fake_provider import APIS, Call, FakeProvider, Reply

from foldlog.dialects.refusals import read_refusal
from foldlog.errors import ProviderError, SettingError, SummaryError
from foldlog.summarizers.base import Summary, SummaryRequest
from foldlog.summarizers.http import HTTP_SUMMARIZERS, AnthropicSummarizer, ChatSummarizer

each_api = pytest.mark.parametrize("api", APIS)


@pytest.fixture
def provider(monkeypatch):
    with FakeProvider("The story.") as provider:
        for prefix, api in (("OPENAI", "chat"), ("ANTHROPIC", "anthropic")):
            monkeypatch.setenv(f"{prefix}_BASE_URL", provider.base_url(api))
            monkeypatch.setenv(f"{prefix}_API_KEY", "sk-environment\n")
        yield provider


def summarize(summarizer, prompt="Sum it up", model="fake"):
    return asyncio.run(summarizer.summarize(SummaryRequest(prompt, 50, model)))


@each_api
def test_a_summary_comes_without_reasoning_on_any_event_loop(api, provider):
    provider.script = Reply("The story.", thinking="hm")
    summarizer = HTTP_SUMMARIZERS[api]()
    assert summarize(summarizer) == Summary("The story.", "stop", 6, 4, 0)
    assert summarize(summarizer, "broken \ud83d").text == "The story."
    sent = provider.requests[0]
    assert (sent.stream, sent.cap, sent.model, sent.text) == (True, 50, "fake", "Sum it up")
    assert sent.body.get("store") is (False if api == "responses" else None)
    assert {"sk-environment", "Bearer sk-environment"} & set(sent.headers.values())


@each_api
@pytest.mark.parametrize("given", [{"api_key": "mine"}, {"headers": {"Authorization": "Bearer mine"}}])
def test_arguments_win_over_the_environment(api, given, provider):
    with FakeProvider() as other:
        summarize(HTTP_SUMMARIZERS[api]("small", other.url + "/v1/?version=2", **given))
    (sent,) = other.requests
    assert (sent.model, sent.path.endswith("?version=2")) == ("small", True)
    assert "mine" in str(sent.headers)
    assert "sk-environment" not in str(sent.headers)


@each_api
def test_finish_reasons(api, provider):
    def finish(reply):
        provider.script = reply
        return summarize(HTTP_SUMMARIZERS[api]()).finish

    assert finish("word " * 200) == "length"
    assert finish(Reply(calls=[Call("ls")])) == "tool_call"
    assert finish(Reply("No", finish="refused")) == "refused"
    provider.settings.hide_cap = True
    assert finish("word " * 200) == "length"


@pytest.mark.parametrize(("rule", "refusals"), [("openai", 1), ("mistral", 1), ("ollama", 0)])
def test_the_cap_field_is_learned_once(rule, refusals, provider):
    provider.settings.cap_rule = rule
    summarizer = ChatSummarizer()
    assert [summarize(summarizer).text for _ in range(2)] == ["The story."] * 2
    assert (len(provider.refusals), provider.requests[-1].cap) == (refusals, 50)


def test_a_server_that_refuses_both_cap_fields_is_not_asked_forever(provider):
    provider.script = Reply(status=400, error="max_tokens or max_completion_tokens is too large")
    with pytest.raises(ProviderError):
        summarize(ChatSummarizer())
    assert len(provider.requests) == 2


@each_api
@pytest.mark.parametrize("die", [True, "cleanly"])
def test_a_stream_that_dies_is_no_summary(api, die, provider):
    provider.script = Reply("Half of the story", die=die)
    with pytest.raises(SummaryError):
        summarize(HTTP_SUMMARIZERS[api]())


@each_api
@pytest.mark.parametrize("in_stream", [False, True])
def test_an_overflow_can_be_read_from_the_error(api, in_stream, provider):
    provider.settings.window, provider.settings.overflow_in_stream = 100, in_stream
    with pytest.raises(ProviderError, match="overflow") as raised:
        summarize(HTTP_SUMMARIZERS[api](), "x" * 1000)
    assert read_refusal(raised.value).kind == "overflow"


@each_api
def test_a_refusal_quotes_neither_key_nor_request(api, provider):
    provider.script = Reply(status=401, error="sk-environment may not ask: Sum it up")
    with pytest.raises(ProviderError, match="_API_KEY") as raised:
        summarize(HTTP_SUMMARIZERS[api]())
    assert (raised.value.status_code, "Sum it up" in str(raised.value.body)) == (401, True)
    assert "sk-" not in str(raised.value)
    assert "Sum it up" not in str(raised.value)


@pytest.mark.parametrize("reply", [Reply("late", delay=60), Reply("slow", event_delay=60)])
def test_cancelling_closes_the_connection(reply, provider):
    arrived = threading.Event()
    provider.script = lambda request: arrived.set() or reply

    async def cancel():
        task = asyncio.create_task(ChatSummarizer().summarize(SummaryRequest("Sum it up", 50, "fake")))
        await asyncio.to_thread(arrived.wait, 10)
        await asyncio.sleep(0.05)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return await asyncio.to_thread(provider.requests[0].hung_up.wait, 10)

    assert asyncio.run(cancel())


@pytest.mark.parametrize(
    "advertise",
    [
        "max_model_len",
        "context_length",
        "max_context_length",
        "max_input_tokens",
        "llama.cpp",
        "props",
        "ollama",
        "lmstudio",
        None,
    ],
)
def test_the_served_window_is_asked_for_once(advertise, provider):
    settings = provider.settings
    settings.advertise, settings.window, settings.models, settings.windows = advertise, 4096, ("other",), {"a/b": 4096}
    for summarizer in (ChatSummarizer("a/b"), AnthropicSummarizer("a/b")):
        assert summarizer.own_window() == (4096 if advertise else None)
        asked = len(provider.lookups)
        assert summarizer.served_window("a/b") == (4096 if advertise else None)
        assert len(provider.lookups) == asked


def test_a_window_belongs_to_its_model(provider):
    provider.settings.advertise, provider.settings.windows = "max_model_len", {"small": 2048}
    assert [ChatSummarizer().served_window(name) for name in ("fake", "small", "absent")] == [1_000_000, 2048, None]
    assert (ChatSummarizer().own_window(), ChatSummarizer("small", window=1000).own_window()) == (None, 1000)


def test_a_server_that_has_gone():
    with FakeProvider() as gone:
        summarizer = ChatSummarizer("fake", gone.base_url("chat"), api_key="")
    assert summarizer.own_window() is None
    with pytest.raises(SummaryError, match="ConnectError"):
        summarize(summarizer)


def test_a_missing_model_is_named(provider):
    with pytest.raises(SummaryError, match="no model"):
        summarize(ChatSummarizer(), model=None)


@pytest.mark.parametrize(
    "setting",
    [{"base_url": "localhost:8080"}, {"base_url": "http://a:b"}, {"window": 0}, {"model": 3}, {"api_key": "sk-a\nb"}],
)
def test_bad_settings_fail_at_once(setting):
    with pytest.raises(SettingError) as raised:
        ChatSummarizer(**setting)
    assert "sk-" not in str(raised.value)
