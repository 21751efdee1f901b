"""Reasoning state stays valid after a rewrite."""

import pytest
from fake_provider import FakeProvider
from histories import Agent, checkpoint_in, history_of, prose, results

from foldlog import Compactor

styles = pytest.mark.parametrize("style", ["whole", "returned"])
MANUAL = {"thinking": {"type": "enabled", "budget_tokens": 1024}, "cap": 1100}


def thinking_blocks(request):
    return str(request["messages"]).count("'signature'")


@styles
@pytest.mark.parametrize(
    ("api", "settings"),
    [("anthropic", {}), ("responses", {}), ("chat", {"deepseek": True}), ("chat", {"gemini": True})],
)
def test_a_thinking_agent_is_never_refused(api, settings, style):
    agent = Agent(api, 4000, provider=FakeProvider(window=4000, **settings), style=style)
    for size in (300, 300, 9000, 300, 1500):
        agent.work(1, size, thinking=prose(40)).work(8, thinking=prose(40), text="Next.")
    assert 5 <= agent.rewrites <= 20


def test_only_thinking_from_before_the_rewrite_is_stripped_and_always_the_same_way():
    agent = Agent("anthropic", 8000)
    while not agent.rewrites:
        agent.work(1, thinking="hm")
    assert thinking_blocks(agent.sent[-1]) == 0
    assert len(agent.sent[-1]["messages"]) > 3
    agent.work(2, thinking="hm")
    assert (thinking_blocks(agent.sent[-1]), agent.rewrites) == (2, 1)


def test_shortening_strips_only_the_thinking_behind_it():
    agent = Agent("anthropic", 16_000).work(1, 20, thinking="hm").work(1, 50_000, thinking="hm").work(1, thinking="hm")
    assert not checkpoint_in(agent.sent[-1])
    assert thinking_blocks(agent.sent[-1]) == 2


@styles
def test_manual_thinking_is_kept_where_the_provider_does_not_bind_it(style):
    provider = FakeProvider(window=6000, bind_thinking=False, manual_thinking=True)
    agent = Agent("anthropic", 6000, provider=provider, style=style, **MANUAL).work(40, thinking="hm")
    assert agent.rewrites >= 3


@styles
@pytest.mark.parametrize("insists", [False, True])
def test_manual_thinking_is_stripped_after_a_signature_error(style, insists):
    provider = FakeProvider(window=6000, manual_thinking=insists)
    agent = Agent("anthropic", 6000, provider=provider, style=style, **MANUAL)
    agent.recoveries = []
    agent.work(40, thinking="hm")
    assert 3 <= agent.rewrites <= len(agent.recoveries) <= (2 if insists else 1) * agent.rewrites


def test_thinking_bound_to_a_lost_checkpoint_is_recovered():
    agent = Agent("anthropic", 4000).work(16, thinking="hm")
    agent.compactor, agent.provider, agent.recoveries = Compactor(64_000), FakeProvider(), []
    agent.work(3, thinking="hm")
    assert len(agent.recoveries) == 1
    assert thinking_blocks(agent.sent[-1]) == 2


def test_a_kept_step_keeps_its_unknown_fields():
    agent = Agent("responses", 4000).work(20, thinking="hm", text="Next.")
    agent.history[-1:] = results("responses", ("call_20", prose(9000)))
    agent.history[-1]["x_trace"] = 7
    sent = history_of(agent.ask())
    assert sent[-4:-1] == agent.history[-5:-2]
    assert sent[-1]["x_trace"] == 7


def test_a_regenerated_reply_is_not_sent_with_its_thinking_behind_a_later_fold():
    agent, before = Agent("anthropic", 4000), []
    while not agent.rewrites:
        before.append(list(agent.history))
        agent.work(1, 60, thinking="hm")
    agent.history = before[-2]
    assert checkpoint_in(agent.work(2, 60, thinking="another thought").sent[-1])
