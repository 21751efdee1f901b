"""What all three plug-ins promise, run in each framework's own loop against the strict provider.

FOLDLOG_FULL_PLUGINS=1 runs every scenario on every client in every mode, which takes about four minutes.
"""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from itertools import pairwise

import pytest
from archive_task import CHECKPOINT, NOTES, RULE, SECRET, TASK, WINDOW, Model, deploy, read, reading, steps, summaries
from fake_provider import Call, FakeProvider, Reply, count_text
from frameworks import SYSTEM, LangChain, OpenAIAgents, PydanticAI

# Between them, every client of every framework, and every way to run each framework.
SETUPS = [
    (LangChain, "chat", "sync"),
    (LangChain, "anthropic", "stream"),
    (LangChain, "responses", "async"),
    (PydanticAI, "chat", "sync"),
    (PydanticAI, "anthropic", "stream"),
    (PydanticAI, "responses", "async"),
    (OpenAIAgents, "chat", "sync"),
    (OpenAIAgents, "responses", "stream"),
    (OpenAIAgents, "responses", "async"),
]
ONE_EACH = [SETUPS[0], SETUPS[4], SETUPS[8]]
IS_FULL = bool(os.environ.get("FOLDLOG_FULL_PLUGINS"))
if IS_FULL:
    ONE_EACH = SETUPS = [
        (framework, api, mode)
        for framework, api in dict.fromkeys(setup[:2] for setup in SETUPS)
        for mode in ("sync", "async", "stream")
    ]


def on(setups):
    return pytest.mark.parametrize("setup", setups, ids=lambda setup: "-".join([setup[0].__name__, *setup[1:]]))


class World:
    def __init__(self, stack, setup, served, tools, settings):
        framework, api, mode = setup
        self.model = Model()
        self.provider = stack.enter_context(FakeProvider(self.model, **{"window": WINDOW, **served}))
        self.agent = framework(self.provider, api, mode, tools, **{"window": WINDOW, **settings})
        stack.callback(self.agent.close)

    def say(self, text, calls=()):
        self.model.plan = list(calls)
        assert self.agent.say(text) == "Done."
        assert not self.model.plan

    @property
    def steps(self):
        return steps(self.provider)

    @property
    def summaries(self):
        return summaries(self.provider)

    @property
    def refused(self):
        return [refusal.rule for refusal in self.provider.refusals]


@pytest.fixture
def start(setup):
    with ExitStack() as stack:
        yield lambda served=(), tools=(read,), **settings: World(stack, setup, dict(served), list(tools), settings)


def recall_id(request):
    return re.findall(r"\b[0-9a-f]{32}\b", request.text)[-1]


def long_task(world, pages, lines):
    world.say(TASK)
    world.say(RULE, reading(range(pages), lines))

    last = world.steps[-1]
    assert world.refused == []
    assert len(world.steps) == pages + 2
    assert sum(len(read(page, lines)) for page in range(pages)) / 4 > 5 * WINDOW
    assert TASK in last.text and RULE in last.text and CHECKPOINT in last.text
    assert json.dumps(last.body).count(SYSTEM) == 1
    # The agent's own model wrote the summary, and neither the stream nor the stored history shows any of it.
    assert NOTES in last.text
    assert {request.model for request in world.summaries} == {last.model}
    assert "".join(world.agent.streamed) == ("Done.Done." if world.agent.mode == "stream" else "")
    stored = world.agent.stored()
    assert CHECKPOINT not in stored and NOTES not in stored
    assert all(f"Line 0 of page {page} " in stored for page in range(pages))
    # Between rewrites each request extends the last, or the prompt cache would be lost.
    breaks = sum(after.messages[: len(before.messages)] != before.messages for before, after in pairwise(world.steps))
    assert 0 < breaks <= len(world.agent.reports)


@on(SETUPS)
def test_a_task_of_five_windows_keeps_the_task_and_the_rule(start):
    long_task(start(), pages=20, lines=66)


@on(SETUPS if IS_FULL else [SETUPS[0], SETUPS[3], SETUPS[7]])
def test_a_task_of_300_steps(start):
    long_task(start(), pages=300, lines=5)


@on(ONE_EACH)
def test_history_search_finds_what_only_a_shadowed_result_held(start):
    world = start()
    search = lambda request: Call("history_search", {"id": recall_id(request), "query": "vault opens"})  # noqa: E731
    world.say(TASK, [*reading(range(7)), search])
    asked, answered = world.steps[-2:]
    assert SECRET not in asked.text
    assert SECRET in answered.last_text
    assert world.refused == []


@on(ONE_EACH)
def test_a_result_larger_than_the_window_is_shortened_and_can_be_read(start):
    world = start()
    middle = read(1, 2000).index("Line 1000 ")
    page = lambda request: Call("history_read", {"id": recall_id(request), "offset": middle, "limit": 200})  # noqa: E731
    world.say(TASK, [reading([1], 2000) + reading([2], 1), page])
    shortened, paged = world.steps[-2:]
    assert "Line 0 of page 1 " in shortened.text and "Line 0 of page 2 " in shortened.text
    assert "Line 1000 " not in shortened.text and "Line 1000 " in paged.last_text
    assert "Line 1500 " in world.agent.stored()
    assert world.refused == []


def broken(prompt):
    raise RuntimeError("no summary today")


@on(ONE_EACH)
@pytest.mark.parametrize("failure", ["raises", "is refused", "is cut off"])
def test_a_failed_summarizer_does_not_stop_the_task(start, failure):
    world = start(summarizer=broken if failure == "raises" else None)
    world.model.summary = Reply(status=400) if failure == "is refused" else Reply("Half a thought. " * WINDOW)
    world.say(TASK, reading(range(4), 66))
    assert world.refused == []
    assert TASK in world.steps[-1].text and CHECKPOINT in world.steps[-1].text
    assert "Half a thought" not in world.steps[-1].text
    assert re.search("raised|cut off", world.agent.reports[0].fallback)
    assert bool(world.summaries) == (failure != "raises")


@on(ONE_EACH)
def test_a_pause_for_approval_at_the_cut_outlasts_a_restart(start, tmp_path):
    world = start(tools=(read, deploy), store=tmp_path / "log.db", background=False, count_tokens=count_text)
    at_pause = []
    world.agent.on_pause = lambda: (at_pause.append(len(world.agent.reports)), world.agent.restart())
    world.say(TASK, [*reading(range(3)), [*reading([3], 1), Call("deploy", {"lines": 100})]])
    assert at_pause == [0]
    assert [report.folded > 0 for report in world.agent.reports] == [True]
    assert CHECKPOINT in world.steps[-1].text and "Published." in world.steps[-1].text
    assert "Line 0 of page 2 " not in world.steps[-1].text and "Line 0 of page 3 " in world.steps[-1].text
    assert world.refused == []


@on(SETUPS)
def test_a_restart_goes_on_from_the_same_checkpoint(start, tmp_path):
    world = start(store=tmp_path / "log.db", background=False)
    world.say(TASK, [*reading(range(3), 60), *reading([3], 1)])
    before, asked = world.steps[-1], len(world.summaries)
    world.agent.restart()
    world.say(RULE)
    assert CHECKPOINT in before.text
    assert world.steps[-1].messages[: len(before.messages)] == before.messages
    assert len(world.summaries) == asked
    assert world.refused == []


@on(SETUPS)
def test_an_overflow_is_recovered_from_and_the_window_learned(start):
    world = start(window=100_000)
    world.say(TASK, reading(range(7), 66))
    assert [request.refusal.rule for request in world.steps if request.refusal] == ["overflow"]
    assert TASK in world.steps[-1].text


@on(ONE_EACH)
def test_other_errors_pass_through_at_once(start):
    world = start()
    world.provider.script = Reply(status=429, error="Request too large on tokens per min")
    with pytest.raises(Exception, match="tokens per min"):
        world.agent.say(TASK)
    assert len(world.provider.requests) == 1


@on(ONE_EACH)
def test_an_overflow_that_nothing_cures_is_the_providers_error(start):
    world = start(served={"window": 100})
    with pytest.raises(Exception, match=r"too long|context") as raised:
        world.agent.say(TASK)
    assert not type(raised.value).__module__.startswith("foldlog")
    assert len(world.provider.requests) == 1


@on([setup for setup in SETUPS if setup[1] == "chat"])  # a Claude is expected to count this high from the start
def test_reported_usage_corrects_the_meter(start):
    world = start(served={"scale": 1.7, "window": 3 * WINDOW}, window=3 * WINDOW)
    world.say(TASK, reading(range(13), 40))
    assert world.agent.reports
    assert world.refused == []


@on(ONE_EACH)
@pytest.mark.parametrize("large", ["system", "tool"])
def test_the_system_prompt_and_tools_are_counted(start, large):
    def verbose() -> str:
        return ""

    verbose.__doc__ = text = "Say it again and again. " * 1000
    world = start(system=text) if large == "system" else start(tools=[verbose])
    with pytest.raises(Exception, match="leaves no room for messages"):
        world.agent.say(TASK)
    assert world.provider.requests == []


@on(ONE_EACH)
def test_the_compact_tool_folds_and_pins_come_from_the_context(start):
    world = start(pins=lambda context: [RULE], scope=lambda context: "tenant")
    world.say(TASK, [*reading(range(2)), Call("compact", {"focus": "the winter sales"})])
    assert [report.reason for report in world.agent.reports] == ["requested"]
    assert "the winter sales" in world.summaries[0].text
    assert RULE in world.steps[-1].text
    assert world.refused == []


@on([(LangChain, "anthropic", "sync"), (PydanticAI, "anthropic", "async")])
def test_thinking_that_a_new_tool_invalidates_is_dropped(start):
    world = start()
    world.say(TASK, reading([1], 1))
    world.agent.tools.append(deploy)
    world.agent.restart()
    world.say(RULE, reading([2], 1))
    assert world.refused == ["signature"]


@on(ONE_EACH)
def test_a_summary_that_outlives_its_turn_is_used_in_a_later_one(start):
    world = start()
    world.model.summary = Reply(NOTES, delay=0.2)
    for page in range(9):
        world.say(f"Now page {page}.", reading([page]))
    assert NOTES in world.steps[-1].text
    assert world.refused == []


@on(ONE_EACH[:2])
def test_the_log_can_be_searched_without_the_framework(start, tmp_path):
    world = start(store=tmp_path / "log.db")
    world.say(TASK, reading(range(7)))
    program = (
        "import sys, foldlog; print(foldlog.Compactor(store=sys.argv[1]).history_search(sys.argv[2], 'vault opens'));"
        "assert not {'langchain_core', 'pydantic_ai'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", program, tmp_path / "log.db", recall_id(world.steps[-1])]
    assert SECRET in subprocess.run(command, capture_output=True, text=True, check=True).stdout
