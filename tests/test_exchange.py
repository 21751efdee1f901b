"""What `wrap` and the proxy share, driven by the real SDKs against the strict fake provider."""

import copy
import json
import logging
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from fake_provider import APIS, FakeProvider, Reply
from sdk_agent import ERRORS, SUMMARY, Agent, door, eventually, script, sdk_client, steps_of, summaries_of

from foldlog import Compactor, open_store, wrap
from foldlog.dialects.markers import remove_markers

DOORS = ("wrap", "async wrap", "proxy")
PAIRS = list(zip(DOORS, APIS, strict=True))
WINDOW = 8000
# A history of 18 steps is then folded at once, and what is folded fits one summary request.
AT_ONCE = {"window": 50_000, "budget": 6000, "background": False}


@pytest.fixture
def provider():
    with FakeProvider(script(thinking="Which file next?"), window=WINDOW) as provider:
        yield provider


@pytest.fixture
def roomy(provider):
    provider.settings.window = AT_ONCE["window"]


def bare(request):
    messages = copy.deepcopy(request.messages)
    remove_markers(messages)
    return messages


def long_agent(api, steps, client, run, **options):
    """One with a history that foldlog has not seen."""
    agent, offline = Agent(api, client, run, **options), FakeProvider(script())
    for _ in range(steps):
        agent.record(offline.answer(api, agent.request()))
    return agent


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("kind", DOORS)
def test_a_loop_of_three_windows_is_never_refused_and_keeps_its_cache(kind, api, provider):
    reports, stream = [], (DOORS.index(kind) + APIS.index(api)) % 2 == 0
    with door(kind, api, provider, WINDOW, on_compaction=reports.append) as (client, run):
        agent = Agent(api, client, run, stream=stream).paced_steps(30, size=3200)
    steps = steps_of(provider)
    assert provider.count(api, agent.request()) > 3 * WINDOW
    assert provider.refusals == []
    assert SUMMARY in steps[-1].text
    rewrites = sum(bare(b)[: len(a.messages)] != bare(a) for a, b in pairwise(steps[1:]))
    assert rewrites == len(reports)
    assert 3 <= rewrites <= 10
    for summary in summaries_of(provider):
        assert summary.body["tools"] == steps[0].body["tools"]
        assert summary.cached > 0.75 * summary.tokens
    if api == "anthropic":
        assert {json.dumps(request.body).count("cache_control") for request in provider.requests} == {2}


@pytest.mark.parametrize(
    ("api", "shaping", "kept"),
    [
        ("chat", {"tool_choice": "required", "response_format": {"type": "json_object"}, "stop": ["\n"]}, {"seed": 3}),
        ("responses", {"tool_choice": "required", "text": {"format": {"type": "json_object"}}}, {"top_p": 0.5}),
        (
            "anthropic",
            {"output_config": {"format": {"type": "json_schema", "schema": {}}}, "stop_sequences": ["\n"]},
            {
                "tool_choice": {"type": "auto"},
                "thinking": {"type": "enabled", "budget_tokens": 19_000},
                "max_tokens": 20_000,
            },
        ),
    ],
)
def test_a_summary_request_keeps_the_settings_but_forces_nothing(api, shaping, kept, provider, roomy):
    with door("wrap", api, provider, **AT_ONCE) as (client, run):
        long_agent(api, 18, client, run, **shaping, **kept).step()
    [summary], [step] = summaries_of(provider), steps_of(provider)
    assert not shaping.keys() & summary.body.keys()
    assert kept.items() <= summary.body.items()
    assert shaping.items() <= step.body.items()
    assert provider.refusals == []


def test_a_summary_request_suits_a_strict_template(provider, roomy):
    provider.settings.alternate, provider.script = True, SUMMARY
    messages = [{"role": ("user", "assistant")[n % 2], "content": f"{n} " + "some words " * 100} for n in range(31)]
    with door("wrap", "chat", provider, **AT_ONCE) as (client, _):
        client.chat.completions.create(model="fake", messages=messages, max_completion_tokens=100)
    [summary] = summaries_of(provider)
    assert len(summary.messages) > 1
    assert "max_tokens" not in summary.body
    assert provider.refusals == []


@pytest.mark.parametrize(("kind", "api"), PAIRS)
def test_a_model_that_calls_a_tool_instead_is_asked_with_a_flat_transcript(kind, api, provider, roomy):
    provider.script = script(lambda request: Reply(finish="tool_call") if "tools" in request.body else SUMMARY)
    with door(kind, api, provider, **AT_ONCE) as (client, run):
        long_agent(api, 18, client, run).steps(2)
    assert ["tools" in request.body for request in summaries_of(provider)][:2] == [True, False]
    assert SUMMARY in steps_of(provider)[-1].text


@pytest.mark.parametrize("in_stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_an_unknown_window_is_learned_from_an_overflow_that_the_client_never_sees(api, in_stream, provider):
    provider.settings.overflow_in_stream, provider.settings.gzip = in_stream, api != "chat"
    with door(DOORS[APIS.index(api) - in_stream], api, provider) as (client, run):
        agent = Agent(api, client, run, stream=in_stream).steps(8, size=4000)
        agent.steps(8, size=4000)
    assert [refused.rule for refused in provider.refusals] == ["overflow"]
    assert SUMMARY in steps_of(provider)[-1].text


@pytest.mark.parametrize(("kind", "api"), PAIRS)
def test_the_window_is_asked_of_the_conversations_server_once(kind, api, provider):
    provider.settings.advertise = "max_model_len"
    with door(kind, api, provider, summarizer=lambda prompt: "A chosen summary.") as (client, run):
        long_agent(api, 30, client, run).steps(2)
    [(path, headers)] = provider.lookups
    assert path == "/v1/models"
    assert "key-1" in headers.get("x-api-key", headers.get("authorization"))
    assert provider.refusals == summaries_of(provider) == []
    assert "A chosen summary." in provider.requests[-1].text


@pytest.mark.parametrize(("kind", "api"), PAIRS)
def test_when_compaction_cannot_help_the_error_is_the_providers(kind, api, provider):
    with door(kind, api, provider, WINDOW) as (client, run), pytest.raises(ERRORS) as raised:
        agent = Agent(api, client, run)
        agent.system = "rule " * 9000
        agent.step()
    assert raised.value.response.json() == provider.refusals[0].body
    assert len(provider.requests) == 1


@pytest.mark.parametrize(("kind", "api"), PAIRS)
def test_a_rate_limit_that_speaks_of_tokens_is_not_retried(kind, api, provider):
    provider.script = Reply(status=429, error="prompt is too long: 9 tokens > 8 maximum", headers={"retry-after": "7"})
    with door(kind, api, provider, WINDOW) as (client, run), pytest.raises(ERRORS) as raised:
        long_agent(api, 5, client, run).step()
    assert (raised.value.status_code, raised.value.response.headers["retry-after"]) == (429, "7")
    assert len(provider.requests) == 1


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("kind", "api"), PAIRS)
def test_usage_is_in_the_store_before_the_reply_ends(kind, api, stream, provider, tmp_path):
    provider.settings.gzip = stream
    with (
        door(kind, api, provider, WINDOW, store=tmp_path / "s.db") as (client, run),
        open_store(tmp_path / "s.db") as store,
    ):
        agent = Agent(api, client, run, stream=stream)
        for count in (1, 2, 3):
            agent.step()
            [info] = store.sessions()
            assert sum(event.type == "meter/usage" for event in store.session(info.id).events) == count


def test_a_rejected_thinking_signature_is_recovered_once(provider):
    with door("wrap", "anthropic", provider, WINDOW) as (client, _):
        agent = Agent("anthropic", client).steps(2)
        agent.system = "Another prompt, to which that thinking is not bound."
        agent.steps(2)
    assert [refused.rule for refused in provider.refusals] == ["signature"]


# Stalls


@pytest.mark.parametrize(("kind", "api"), PAIRS)
def test_a_summary_that_never_comes_delays_one_request_to_the_deadline(kind, api, provider):
    provider.script, reports = script(Reply(SUMMARY, delay=600)), []
    with door(kind, api, provider, WINDOW, deadline=0.2, on_compaction=reports.append) as (client, run):
        Agent(api, client, run).steps(22)
    [summary] = summaries_of(provider)
    unfolded = [request for request in steps_of(provider) if "checkpoint" not in request.text]
    assert len(unfolded[-1].messages) > len(summary.messages) + 4  # it began early, and steps went on beside it
    assert "not ready" in reports[0].fallback
    assert provider.refusals == []


def test_a_client_that_gives_up_and_retries_joins_the_same_summary(provider, roomy):
    release = threading.Event()
    provider.script = script(lambda request: release.wait(30) and SUMMARY)
    with door("proxy", "chat", provider, **AT_ONCE) as (client, _), ThreadPoolExecutor() as pool:
        agent = long_agent("chat", 18, client, None)
        with pytest.raises(ERRORS):
            agent.step(timeout=0.3)
        eventually(lambda: summaries_of(provider))
        retry = pool.submit(agent.step)
        release.set()
        retry.result()
    assert len(summaries_of(provider)) == 1
    assert [SUMMARY in request.text for request in steps_of(provider)] == [True]


def test_a_draft_outlives_a_restart(provider, tmp_path):
    path, agent = tmp_path / "s.db", Agent("chat")
    with door("proxy", "chat", provider, WINDOW, store=path) as (agent.client, _):
        agent.steps(13)
        eventually(lambda: sqlite3.connect(path).execute("SELECT 1 FROM foldlog_drafts").fetchall())
    assert SUMMARY not in steps_of(provider)[-1].text
    with door("proxy", "chat", provider, WINDOW, store=path) as (agent.client, _):
        agent.steps(3)
    assert SUMMARY in steps_of(provider)[-1].text
    assert len(summaries_of(provider)) == 1


# Conversations that must not mix


def test_two_scopes_with_one_history_share_no_summary_id_or_credential(provider, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "foldlog")
    provider.script = script(lambda request: f"Summary {len(request.headers['authorization'])}.")
    with door("proxy", "chat", provider, WINDOW, store=tmp_path / "s.db") as (client, _):
        for scope, key in (("a", "secret-a"), ("b", "secret-bb")):
            own = client.with_options(api_key=key, default_headers={"X-Foldlog-Scope": scope})
            long_agent("chat", 18, own, None).step()
    first, second = (request.messages[1]["content"] for request in steps_of(provider))
    assert ("Summary 15." in first, "Summary 16." in second) == (True, True)
    assert first.replace("Summary 15.", "") != second.replace("Summary 16.", "")  # the recall ids
    assert not any("x-foldlog-scope" in request.headers for request in provider.requests)
    assert "compacted" in caplog.text
    assert b"secret" not in caplog.text.encode() + b"".join(path.read_bytes() for path in tmp_path.iterdir())


def test_pins_stay_with_their_client(provider):
    with Compactor(WINDOW) as compactor, sdk_client("chat", provider.url) as client:
        for pins in (["PIN-ONE"], ["PIN-TWO"], None):
            long_agent("chat", 18, wrap(client, compactor, pins=pins), None).step()
    shown = [[pin for pin in ("PIN-ONE", "PIN-TWO") if pin in request.text] for request in steps_of(provider)]
    assert shown == [["PIN-ONE"], ["PIN-TWO"], []]


def test_a_rotated_key_and_a_clock_in_the_system_prompt_keep_the_checkpoint(provider, roomy):
    with door("proxy", "responses", provider, **AT_ONCE) as (client, _):
        agent = long_agent("responses", 18, client, None).steps(1)
        agent.client, agent.system = client.with_options(api_key="key-2"), "It is 10:02."
        agent.step()
    before, after = steps_of(provider)
    assert after.messages[: len(before.messages)] == before.messages
    assert [request.headers["authorization"] for request in provider.requests] == ["Bearer key-1"] * 2 + [
        "Bearer key-2"
    ]


def test_a_subagent_and_a_client_that_compacts_itself_get_no_foreign_checkpoint(provider):
    with door("proxy", "anthropic", provider, WINDOW) as (client, _):
        parent = long_agent("anthropic", 19, client, None).steps(1)
        subagent = Agent("anthropic", client)
        subagent.history = parent.history[:3]
        subagent.step()
        parent.step()
        parent.history = [{"role": "user", "content": "My own summary."}, *parent.history[-2:]]
        parent.history[1] = {**parent.history[1], "content": parent.history[1]["content"][1:]}  # less its thinking
        parent.step()
    assert [SUMMARY in request.text for request in steps_of(provider)] == [True, False, True, False]
    assert provider.refusals == []
