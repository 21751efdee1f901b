"""`observe` and `recover`: learning the provider's count and its window."""

import pytest
from fake_provider import APIS, OVERFLOWS, FakeProvider, Refused
from histories import Agent, assistant, body, checkpoint_in, prose, user, work

from foldlog import ChatSummarizer, Compactor, UnknownWindowError, WindowTooSmallError

each_api = pytest.mark.parametrize("api", APIS)
TASK = user("Tidy the reports.")


@each_api
@pytest.mark.parametrize("style", ["whole", "returned"])
def test_usage_teaches_a_denser_tokenizer(api, style):
    assert Agent(api, 8000, provider=FakeProvider(window=8000, scale=1.55), style=style).work(80).rewrites >= 4


@pytest.mark.parametrize("result_tokens", [6500, 7000, 7500, 9000])
def test_text_that_was_counted_low_does_not_let_a_large_result_overflow(result_tokens):
    compactor, provider, history = Compactor(8000), FakeProvider(window=8000), [TASK]
    for n in range(8):
        history += work("chat", 1, start=n)
        request = compactor.fit(body("chat", history))
        compactor.observe(request, round(0.7 * provider.count("chat", request)))
    request = compactor.fit(body("chat", history + work("chat", 1, result_tokens, start=99)))
    counted_low = 0 if checkpoint_in(request) else 0.3 * provider.count("chat", body("chat", history))
    assert provider.count("chat", request) - counted_low <= 8000 - 200


def test_usage_anchors_the_next_request_even_with_the_reply_appended():
    history = [TASK, *work("chat", 18)]
    for reported, extra in ((0, []), (6800, []), (6800, [assistant("Done.")])):
        compactor = Compactor(8000)
        compactor.fit(body("chat", history))
        compactor.observe(body("chat", history + extra), {"prompt_tokens": reported})
        assert bool(checkpoint_in(compactor.fit(body("chat", history + extra)))) == bool(reported)


@each_api
@pytest.mark.parametrize(
    "distort", [lambda n: 0, lambda n: None, lambda n: {}, lambda n: 2 * n, lambda n: n // 10, lambda n: -n]
)
def test_implausible_usage_is_ignored(api, distort):
    told, untold, provider, history = Compactor(8000), Compactor(8000), FakeProvider(), [TASK, *work(api, 8)]
    for n in range(8, 50):
        history += work(api, 1, start=n)
        sent = told.fit(body(api, history))
        assert sent == untold.fit(body(api, history))
        told.observe(sent, distort(provider.count(api, sent)))


def test_usage_from_before_the_last_rewrite_is_ignored():
    agent = Agent("chat", 8000)
    while not agent.rewrites:
        agent.work(1)
    stale = agent.provider.count("chat", agent.sent[-2])
    for request in agent.sent[-2:]:
        agent.compactor.observe(request, stale)
    assert agent.work(3).rewrites == 1


@pytest.mark.parametrize(
    ("api", "wording"), [*(("chat", wording) for wording in OVERFLOWS), ("anthropic", None), ("responses", None)]
)
def test_a_smaller_served_window_is_learned_and_each_retry_is_strictly_smaller(api, wording):
    agent = Agent(api, 128_000, provider=FakeProvider(window=6000, overflow=wording))
    agent.recoveries = []
    agent.work(70)
    assert 1 <= len(agent.recoveries) <= 2
    assert all(
        agent.provider.count(api, after) < agent.provider.count(api, before) for before, after in agent.recoveries
    )


@pytest.mark.parametrize(("wording", "is_shared"), [("chat", True), ("responses", False)])
def test_a_stated_window_is_the_models_and_an_inferred_one_stays_with_its_conversation(wording, is_shared):
    compactor = Compactor(128_000)
    assert compactor.recover(body("chat", [TASK, *work("chat", 30)]), OVERFLOWS[wording](9000, 6000, 0))
    assert bool(checkpoint_in(compactor.fit(body("chat", [user("Another."), *work("chat", 30)])))) == is_shared


def test_usage_that_leaves_out_cached_tokens_is_not_taken_for_truncation():
    compactor, history = Compactor(128_000), [TASK]
    for n in range(12):
        history += work("chat", 1, 1500, n)
        compactor.observe(compactor.fit(history), 1520)
    assert compactor.fit(history) == history


@each_api
def test_a_far_too_large_request_comes_down_in_a_few_retries(api):
    agent = Agent(api, 1_000_000, provider=FakeProvider(window=4000))
    agent.history, agent.recoveries = [TASK, *work(api, 300)], []
    agent.ask()
    assert len(agent.recoveries) <= 5


def test_an_overflow_corrects_the_count_when_the_window_was_right():
    agent = Agent("chat", 8000, provider=FakeProvider(window=8000, scale=3))
    agent.history, agent.recoveries = [TASK, *work("chat", 12)], []
    agent.work(60, 100)
    assert len(agent.recoveries) == 1


def test_silent_truncation_teaches_the_window():
    agent = Agent("chat", 128_000, provider=FakeProvider(window=6000, truncate=True)).work(80)
    dropped = [bool(request.dropped) for request in agent.provider.requests]
    assert 1 <= sum(dropped) <= 10
    assert not any(dropped[40:])


def test_a_rate_limit_that_mentions_tokens_is_no_overflow():
    compactor, request = Compactor(8000), body("chat", [TASK, *work("chat", 10)])
    error = {
        "error": {"code": "rate_limit_exceeded", "message": "Request too large for m on tokens per min (TPM): Limit 30"}
    }
    for cause in (Refused("scripted", error, 429), ValueError("no"), None):
        assert compactor.recover(compactor.fit(request), cause) is None
    assert compactor.fit(request) == request


def test_an_overflow_that_compaction_cannot_mend_says_so():
    agent = Agent("responses", 128_000, provider=FakeProvider(window=2000), system=prose(5000))
    agent.recoveries = []
    with pytest.raises(WindowTooSmallError, match="system prompt takes"):
        agent.ask()


def test_an_unknown_window_is_an_error_until_an_overflow_teaches_it():
    compactor, provider, request = Compactor(), FakeProvider(window=4000), body("chat", [TASK, *work("chat", 30)])
    with pytest.raises(UnknownWindowError, match="'fake'"):
        compactor.fit(request)
    with pytest.raises(Refused) as refused:
        provider.check("chat", request)
    assert provider.check("chat", compactor.recover(request, refused.value)) == provider.check(
        "chat", compactor.fit(request)
    )


def test_the_window_comes_from_the_argument_then_the_server_then_the_table():
    request = body("chat", [TASK, *work("chat", 30)]) | {"model": "gpt-4o"}
    with FakeProvider("gist", windows={"gpt-4o": 4000}, advertise="max_model_len") as provider:
        summarizer = ChatSummarizer(base_url=provider.base_url("chat"), api_key="k")
        assert Compactor(64_000, summarizer=summarizer).fit(request) == request
        assert checkpoint_in(Compactor(summarizer=summarizer).fit(request))
    assert Compactor().fit(request) == request
    assert checkpoint_in(Compactor().fit(request | {"messages": [TASK, *work("chat", 30, 6000)]}))


def test_a_short_request_is_never_given_up_to_mend_an_overflow():
    compactor, request = Compactor(4000), body("responses", [TASK], system=prose(500))
    with pytest.raises(WindowTooSmallError):
        compactor.recover(request, OVERFLOWS["responses"](0, 0, 0))
    assert compactor.fit(request) == request


def test_images_that_the_provider_counts_low_are_not_taken_for_truncation():
    agent = Agent("chat", 64_000).work(8)
    for _ in range(25):
        agent.ask()
        agent.history.append(user([{"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}]))
    assert agent.rewrites == 0
