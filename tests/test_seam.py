"""The compaction seam: the transaction under both backends, and the rules of `BasicCompaction`."""

import asyncio
import logging
import math

import pytest
from histories import assistant, calls, prose, step, text_in, user, work

from foldlog import (
    BasicCompaction,
    CompactContext,
    CompactionError,
    LayeredCompaction,
    Session,
    SettingError,
    Summarizer,
    Summary,
    SummaryError,
)
from foldlog.compaction.basic import estimate
from foldlog.dialects import dialect_named

CONTEXT = CompactContext(model="agent-model")


def basic(summarizer=lambda prompt: "the gist", **settings):
    return BasicCompaction(**{"context_window": 2000, "retain_tokens": 300, "summarizer": summarizer, **settings})


def layered(summarizer=lambda prompt: "the gist"):
    return LayeredCompaction(window=2500, summarizer=summarizer, summarizer_window=100_000)


both = pytest.mark.parametrize("backend", [basic, layered])


def busy(steps=10):
    session = Session()
    session.start_turn()
    for message in [user("Tidy the reports."), *work("chat", steps)]:
        session.add(message)
    return session


def seqs(session):
    return [node.seq for node in session.surface]


class Recording(Summarizer):
    def __init__(self, summary=Summary("the gist")):  # noqa: B008
        self.summary, self.requests = summary, []

    def summarize(self, request):
        self.requests.append(request)
        return self.summary


@both
def test_a_compaction_is_four_events_and_one_change_to_the_surface(backend):
    session = busy()
    before, length = seqs(session), len(session.events)
    result = backend().compact_region(session, before[0], before[4], CONTEXT)
    start, summary, checkpoint, end = session.events[length:]
    assert [start.type, summary.type, checkpoint.type, end.type] == [
        "compact/start",
        "compact/summary",
        "user/message",
        "compact/end",
    ]
    assert start.data == end.data == {"turn": 1}
    assert (result.start_seq, result.summary_seq, result.end_seq) == (start.seq, summary.seq, end.seq)
    assert result.shadowed_seqs == summary.data["shadowed_seqs"] == before[:5]
    assert (
        result.shadowed_range == checkpoint.replace == tuple(summary.data["shadowed_range"]) == (before[0], before[4])
    )
    assert result.shadowed_token_count == summary.data["shadowed_token_count"] > 400
    assert result.summary == summary.data["summary"] == [{"type": "text", "text": "the gist"}]
    assert checkpoint.sources == (start.seq, summary.seq, *before[:5])
    assert seqs(session) == [checkpoint.seq, *before[5:]]
    assert "the gist" in text_in(session.messages()[:1])


@both
def test_a_second_compaction_has_start_above_end_and_merges_the_first(backend):
    session, summarizer = busy(), Recording()
    service = backend(summarizer)
    service.compact_region(session, 1, 5, CONTEXT)
    start, end = seqs(session)[0], seqs(session)[4]
    result = service.compact_region(session, start, end, CONTEXT)
    assert start > end
    assert result.shadowed_seqs == [start, 6, 7, 8, 9]
    assert "the gist" in summarizer.requests[1].prompt
    assert Session.replay(session.events).messages() == session.messages()


@both
def test_a_range_in_the_middle_can_be_forced(backend):
    session, summarizer = busy(), Recording()
    before = session.messages()
    backend(summarizer).compact_region(session, 4, 9, CONTEXT)
    after = session.messages()
    assert (after[:3], after[4:]) == (before[:3], before[9:])
    assert "value_1_x" in summarizer.requests[0].prompt
    assert "value_0_x" not in summarizer.requests[0].prompt + text_in(after[3:4])


@both
@pytest.mark.parametrize(
    ("start", "end", "cause"),
    [
        (0, 5, "not on the surface"),
        (1, 999, "not on the surface"),
        (5, 1, "comes after"),
        (1, 4, "unbalanced"),
        (3, 5, "unbalanced"),
    ],
)
def test_a_bad_range_is_refused(backend, start, end, cause):
    session = busy()
    with pytest.raises(CompactionError, match=cause):
        backend().compact_region(session, start, end, CONTEXT)
    assert len(session.events) == 22


@both
def test_compaction_needs_an_open_turn(backend):
    session = busy()
    session.end_turn()
    with pytest.raises(CompactionError, match="open turn"):
        backend().compact_region(session, 1, 5, CONTEXT)


@both
def test_an_orphaned_start_locks_its_own_turn_and_no_later_one(backend):
    crashed = busy()
    crashed.append("compact/start", {"turn": 1})
    with pytest.raises(CompactionError, match="lock"):
        backend().compact_region(crashed, 1, 5, CONTEXT)
    resumed = Session.replay(crashed.events)
    resumed.start_turn()
    assert [event.type for event in resumed.events[-3:]] == ["compact/start", "turn/end", "turn/start"]
    assert resumed.messages() == crashed.messages()
    assert backend().compact_if_needed(resumed, CONTEXT)


@both
def test_nothing_happens_under_the_threshold(backend):
    session = busy(2)
    assert backend().compact_if_needed(session, CONTEXT) is None
    assert len(session.events) == 6


@both
def test_a_runaway_turn_compacts_its_own_early_steps(backend):
    session, service = busy(0), backend()
    for n in range(60):
        service.before_step(session, CONTEXT)
        assert len(text_in(session.messages())) / 4 < 2500
        with session.step():
            for message in work("chat", 1, start=n):
                session.add(message)
    assert sum(event.type == "turn/start" for event in session.events) == 1
    assert sum(event.type == "compact/summary" for event in session.events) >= 6


@both
def test_an_open_tail_step_is_held_back(backend):
    session = busy()
    pending = calls("chat", ("open", "deploy", {}))[0]
    session.add(pending)
    service = backend()
    service.retain_tokens = 0
    assert service.compact_if_needed(session, CONTEXT)
    assert session.messages()[-1] == pending


@both
@pytest.mark.parametrize("forced", [True, False])
def test_cancelling_tears_down_the_model_call_and_leaves_the_surface(backend, forced):
    session = busy()
    before = session.messages()

    async def main():
        began, torn_down = asyncio.Event(), asyncio.Event()

        async def slow(prompt):
            began.set()
            try:
                await asyncio.sleep(60)
            finally:
                torn_down.set()

        service = backend(slow)
        verb = (
            service.acompact_region(session, 1, 5, CONTEXT) if forced else service.acompact_if_needed(session, CONTEXT)
        )
        task = asyncio.create_task(verb)
        await began.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert session.state.lock is None
        await asyncio.wait_for(torn_down.wait(), 5)

    asyncio.run(main())
    assert session.messages() == before
    if backend is basic:
        assert (session.events[-1].type, session.events[-1].data["error"]) == ("compact/end", "cancelled")
    assert backend().compact_region(session, 1, 5, CONTEXT)


@both
def test_a_message_that_arrives_during_the_summary_is_kept(backend):
    session, arrivals = busy(), [user("one more thing")]

    def summarize(prompt):
        if arrivals:
            session.add(arrivals.pop(), type="steering/message")
        return "the gist"

    assert backend(summarize).compact_if_needed(session, CONTEXT)
    assert session.messages()[-1] == user("one more thing")


@both
def test_a_checkpoint_commits_only_over_an_unchanged_range(backend):
    session = busy()

    def summarize(prompt):
        session.append("tool/result", {"message": step("chat", "c0", "edited")[1]}, replace=(3, 3))
        return "the gist"

    with pytest.raises(CompactionError, match="changed"):
        backend(summarize).compact_region(session, 1, 5, CONTEXT)
    assert "the gist" not in text_in(session.messages())
    assert session.state.lock is None


@both
def test_a_later_system_message_survives_a_fold(backend):
    session, rule = busy(1), {"role": "system", "content": "Use metric units."}
    for message in [rule, *work("chat", 10, start=1)]:
        session.add(message)
    backend().compact_if_needed(session, CONTEXT)
    assert session.messages()[1] == rule


def test_the_estimate():
    read = dialect_named("chat").read
    assert estimate(read(user("x" * 400))) == 108
    assert (
        estimate(read(user([{"type": "text", "text": "abcd"}, {"type": "image_url", "image_url": {"url": "u"}}]))) == 94
    )


def test_the_threshold_is_inclusive_and_counts_system_prompt_and_tools():
    def compacts(context, ratio):
        service = basic(context_window=2100, threshold_ratio=ratio, estimator=lambda message: 50, retain_tokens=100)
        return service.compact_if_needed(busy(), context) is not None

    assert compacts(CONTEXT, 0.5)
    assert not compacts(CONTEXT, 0.51)
    assert compacts(CompactContext(system="s"), 0.51)
    assert compacts(CompactContext(tools=[{"name": "ls"}]), 0.51)


@pytest.mark.parametrize(("retain", "kept"), [(0, 0), (100, 2), (200, 2), (201, 4), (300, 4)])
def test_the_walk_retains_enough_and_moves_towards_the_head(retain, kept):
    session = busy()
    basic(estimator=lambda message: 100, retain_tokens=retain).compact_if_needed(session, CONTEXT)
    assert len(session.surface) == 1 + kept


def test_with_no_cut_nothing_happens():
    assert basic(retain_tokens=10**6).compact_if_needed(busy(), CONTEXT) is None


def test_the_summary_request_has_the_sections_the_model_and_the_cap():
    summarizer = Recording()
    basic(summarizer).compact_if_needed(busy(), CONTEXT)
    basic(summarizer, summarization_model="small", max_tokens=5).compact_if_needed(busy(), CONTEXT)
    assert [(request.model, request.max_tokens) for request in summarizer.requests] == [
        ("agent-model", 8192),
        ("small", 5),
    ]
    sections = "Request|Concepts|Files|Errors and fixes|Pending|Current work|Next step|Critical context"
    assert all(f"## {section}\n" in summarizer.requests[0].prompt for section in sections.split("|"))


def test_a_reasoning_models_thoughts_are_stripped_and_the_summary_is_not_capped():
    long = prose(200)
    result = basic(lambda prompt: f"<think>{prose(5000)}</think>\n{long}", max_tokens=10).compact_if_needed(
        busy(), CONTEXT
    )
    assert result.summary == [{"type": "text", "text": long}]


@pytest.mark.parametrize(
    ("summary", "cause"),
    [
        (Summary(" \n"), "empty"),
        (Summary("<think>only this"), "empty"),
        (Summary("half a", "length"), "cut off"),
        (Summary(prose(9000)), "not smaller"),
    ],
)
def test_a_bad_summary_is_refused_before_the_surface_changes(summary, cause):
    session = busy()
    before = session.messages()
    with pytest.raises(SummaryError, match=cause):
        basic(Recording(summary)).compact_if_needed(session, CONTEXT)
    assert session.messages() == before
    assert [event.type for event in session.events[-2:]] == ["compact/start", "compact/end"]
    assert cause in session.events[-1].data["error"]


@pytest.mark.parametrize("retries", [0, 1, 2])
def test_it_compacts_again_while_over_the_threshold_and_then_raises(retries):
    sizes, session = iter([1900, 1800, 1700]), busy()
    with pytest.raises(CompactionError, match="over the threshold"):
        basic(lambda prompt: "word" * next(sizes), compaction_retries=retries).compact_if_needed(session, CONTEXT)
    assert sum(event.type == "compact/summary" for event in session.events) == 1 + retries


def test_a_retry_that_gets_under_the_threshold_succeeds():
    sizes = iter([1900, 10])
    result = basic(lambda prompt: "word" * next(sizes)).compact_if_needed(busy(), CONTEXT)
    assert result.summary[0]["text"] == "word" * 10


def test_the_automatic_check_logs_a_failure_and_lets_the_step_go_on(caplog):
    with caplog.at_level(logging.WARNING, "foldlog"):
        assert basic(lambda prompt: 1 / 0).before_step(busy(), CONTEXT) is None
    assert "ZeroDivisionError" in caplog.text


def test_auto_false_is_manual_only():
    session, service = busy(), basic(auto=False)
    assert service.before_step(session, CONTEXT) is None
    assert service.compact_if_needed(session, CONTEXT)


def test_with_no_summarizer_no_model_is_needed():
    session = busy(5)
    for message in [assistant("Half are tidy."), *work("chat", 5, start=5)]:
        session.add(message)
    summary = basic(None).compact_if_needed(session, CONTEXT).summary[0]["text"]
    assert "Tidy the reports." in summary
    assert "Half are tidy." in summary


def test_the_defaults():
    service = BasicCompaction()
    assert (service.context_window, service.threshold_ratio, service.retain_tokens) == (128_000, 0.8, 20_480)
    assert (service.summarization_model, service.max_tokens, service.compaction_retries, service.auto) == (
        None,
        8192,
        1,
        True,
    )


NOT_INTEGERS = [True, 1.5, "1", None, math.nan, -1]
INVALID = {
    "context_window": [*NOT_INTEGERS, 0],
    "threshold_ratio": [0, -0.1, 1.01, math.nan, math.inf, True, "0.8", None],
    "retain_tokens": NOT_INTEGERS,
    "summarization_model": [1, True, b"m"],
    "max_tokens": [*NOT_INTEGERS, 0],
    "compaction_retries": NOT_INTEGERS,
    "auto": [1, "yes", None],
    "summarizer": ["gpt"],
    "estimator": [4],
}


@pytest.mark.parametrize(("name", "value"), [(name, value) for name, values in INVALID.items() for value in values])
def test_an_invalid_setting_fails_at_construction_by_name(name, value):
    with pytest.raises(SettingError, match=name):
        BasicCompaction(**{name: value})
