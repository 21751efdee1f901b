"""A failed, slow or useless summarizer never stops the agent and never costs history."""

import asyncio
import inspect
import threading

import pytest
from fake_provider import APIS, Call, FakeProvider, Reply, count_text
from histories import Agent, body, checkpoint_in, finish_drafts, fit, prose, recall_id, step, text_in, user, work

from foldlog import CompactContext, Compactor, LayeredCompaction, Session, open_store
from foldlog.summarizers.http import HTTP_SUMMARIZERS

each_api = pytest.mark.parametrize("api", APIS)
TASK = user("Tidy the reports.")
BAD_REPLIES = {
    "raises": Reply(status=500),
    "dies mid-stream": Reply("BAD " * 50, die=True),
    "nothing": Reply(""),
    "only reasoning": Reply(thinking="BAD"),
    "a tool call": Reply("BAD", calls=[Call("read")]),
    "a length stop": Reply("BAD", finish="length"),
    "more than it was given": Reply("BAD " * 7000),
    "reads almost nothing": Reply("BAD", input_tokens=9),
}


@pytest.fixture(scope="module")
def server():
    with FakeProvider() as provider:
        yield provider


def over_http(server, api, script, **settings):
    server.script, server.requests[:] = script, []
    return HTTP_SUMMARIZERS[api](base_url=server.base_url(api), api_key="k", **settings)


@each_api
@pytest.mark.parametrize("fault", BAD_REPLIES)
def test_a_bad_summary_is_never_committed(server, api, fault):
    reports = []
    summarizer = over_http(server, api, BAD_REPLIES[fault], window=100_000)
    compactor = Compactor(4000, summarizer=summarizer, background=False, on_compaction=reports.append)
    history = [TASK, *work(api, 10)]
    assert fit(api, history, 4000, compactor=compactor) == body(api, history)
    tried = [request.body for request in server.requests]
    assert len(tried) == (1 if fault == "reads almost nothing" else 2)
    assert all(tried.count(request) == 1 for request in tried)

    sent = fit(api, history + work(api, 10, start=10), 4000, compactor=compactor)
    assert "The summarizer failed" in checkpoint_in(sent)
    assert "BAD" not in text_in(sent)
    assert len(server.requests) == len(tried)  # it is backing off
    assert [bool(report.fallback) for report in reports] == [True]
    assert compactor.history_search(recall_id(sent), "value_3_x")


@pytest.mark.parametrize("answer", [None, {"tool_calls": []}, "", "<think>hm</think>"])
def test_a_function_that_returns_no_text_is_a_failure(answer):
    sent = fit("chat", [TASK, *work("chat", 20)], 4000, compactor=Compactor(4000, summarizer=lambda prompt: answer))
    assert "The summarizer failed" in checkpoint_in(sent)


def test_a_retry_that_works_is_used():
    answers = iter(["", "the gist"])
    compactor = Compactor(4000, summarizer=lambda prompt: next(answers), summarizer_window=10**6)
    assert "the gist" in checkpoint_in(fit("chat", [TASK, *work("chat", 20)], 4000, compactor=compactor))


def test_after_an_outage_the_summarizer_reads_what_it_missed(monkeypatch):
    monkeypatch.setattr("foldlog.compaction.layered.drafts.FIRST_BACKOFF_SECONDS", 0)
    read, is_down = [], True

    def summarize(prompt):
        return 1 / 0 if is_down else read.append(prompt) or "the gist"

    agent = Agent("chat", 4000, compactor=Compactor(4000, summarizer=summarize, background=False)).work(20)
    is_down = False
    assert "summarizer failed" not in checkpoint_in(agent.work(12).sent[-1])
    assert all(f"value_{n}_x" in "".join(read) for n in range(1, 21))


def test_a_small_summarizer_reads_everything_in_chunks_at_once():
    prompts, together = [], threading.Barrier(2, timeout=5)

    def summarize(prompt):
        prompts.append(prompt)
        if "part 1 of" in prompt or "part 2 of" in prompt:
            together.wait()
        return f"gist_{len(prompts)}"

    huge = " ".join(f"word_{n}" for n in range(3000))
    history = [TASK, *step("chat", "big", huge), *work("chat", 60), *step("chat", "last", prose(1000))]
    sent = fit("chat", history, 8000, compactor=Compactor(8000, summarizer=summarize, summarizer_window=2000))
    assert max(map(count_text, prompts)) < 2000
    assert set("\n".join(prompts).split()) >= {*huge.split(), *(f"value_{n}_x" for n in range(60))}
    assert prompts[-1].count("gist_") == len(prompts) - 1
    assert f"gist_{len(prompts)}" in checkpoint_in(sent)


@each_api
@pytest.mark.parametrize("truncate", [False, True])
def test_a_summarizers_smaller_window_is_learned(api, truncate):
    with FakeProvider("the gist", window=2500, truncate=truncate) as small:
        compactor = Compactor(16_000, summarizer=over_http(small, api, "the gist"))
        assert "the gist" in checkpoint_in(fit(api, [TASK, *work(api, 60)], 16_000, compactor=compactor))
    read = "".join(request.text for request in small.requests if not request.refusal and not request.dropped)
    assert all(f"value_{n}_x" in read for n in range(50))


class Gate:
    """A summarizer that answers when the test says so."""

    def __init__(self):
        self.prompts, self.called, self.open = [], threading.Event(), threading.Event()

    def __call__(self, prompt):
        self.prompts.append(prompt)
        self.called.set()
        assert self.open.wait(10)
        return "the gist"


@pytest.fixture
def gate():
    gate = Gate()
    yield gate
    gate.open.set()
    finish_drafts()


def test_a_summarizer_that_never_answers_is_waited_for_once_and_its_late_answer_is_used(gate):
    reports = []
    compactor = Compactor(4000, summarizer=gate, summarizer_window=10**6, deadline=0.05, on_compaction=reports.append)
    agent = Agent("chat", 4000, compactor=compactor).work(30)
    assert len(gate.prompts) == 1
    assert {report.fallback for report in reports} == {"the summary was not ready within 0.05 s"}
    gate.open.set()
    finish_drafts()
    agent.work(10)
    assert "the gist" in gate.prompts[1]


@each_api
def test_the_summary_is_drafted_ahead_and_no_request_that_fits_waits(gate, api):
    agent = Agent(api, 8000, compactor=Compactor(8000, summarizer=gate)).work(17)
    assert gate.called.wait(5)
    assert agent.work(4).rewrites == 0  # now over the threshold
    gate.open.set()
    finish_drafts()
    assert "the gist" in checkpoint_in(agent.ask())
    assert len(gate.prompts) == 1


def test_a_draft_survives_a_restart_and_a_regenerated_turn(gate):
    gate.open.set()
    store, history = open_store(), [TASK, *work("chat", 17)]
    assert Compactor(8000, summarizer=gate, store=store).fit(history) == history
    finish_drafts()
    regenerated = [*history[:-2], *work("chat", 4, start=100)]
    assert "the gist" in Compactor(8000, summarizer=gate, store=store).fit(regenerated)[0]["content"]
    assert len(gate.prompts) == 1


@pytest.mark.parametrize("more", [step("chat", "big", prose(4000)), step("chat", "k", "ok", "compact", focus="dates")])
def test_another_worker_builds_on_a_draft_that_ends_too_early(gate, more):
    gate.open.set()
    store, history = open_store(), [TASK, *work("chat", 17)]
    Compactor(8000, summarizer=gate, store=store).fit(history)
    finish_drafts()
    other = Compactor(8000, summarizer=gate, store=store)
    assert "the gist" in other.fit([*history, *work("chat", 8, start=100), *more])[0]["content"]
    assert ["value_0_x" in prompt for prompt in gate.prompts] == [True, False]
    assert "the gist" in gate.prompts[1]


def test_a_draft_never_serves_a_history_that_lacks_what_it_read(gate):
    gate.open.set()
    compactor, history = Compactor(8000, summarizer=gate), [TASK, *work("chat", 17)]
    compactor.fit(history)
    finish_drafts()
    gate.open.clear()
    edited = [*history[:9], *work("chat", 14, start=100)]
    assert compactor.fit(edited) == edited


def test_a_retry_after_a_cancelled_request_joins_the_same_job(gate):
    compactor, history = Compactor(4000, summarizer=gate, summarizer_window=10**6), [TASK, *work("chat", 20)]

    async def main():
        first = asyncio.create_task(compactor.afit(history))
        await asyncio.to_thread(gate.called.wait, 5)
        first.cancel()
        await asyncio.wait([first])
        retry = asyncio.create_task(compactor.afit(history))
        await asyncio.sleep(0.05)
        gate.open.set()
        return await retry

    assert "the gist" in asyncio.run(main())[0]["content"]
    assert len(gate.prompts) == 1


def test_an_async_summarizer_runs_on_the_callers_loop():
    loops = set()

    async def summarize(prompt):
        loops.add(asyncio.get_running_loop())
        return "the gist"

    async def main():
        await Compactor(4000, summarizer=summarize).afit([TASK, *work("chat", 20)])
        assert loops == {asyncio.get_running_loop()}

    asyncio.run(main())


def test_a_finished_draft_is_used_when_a_large_step_passes_the_limit(gate):
    gate.open.set()
    compactor, history = Compactor(8000, summarizer=gate), [TASK, *work("chat", 17)]
    compactor.fit(body("chat", history))
    finish_drafts()
    gate.open.clear()
    assert "the gist" in checkpoint_in(fit("chat", history + work("chat", 2, 1700, 17), 8000, compactor=compactor))
    assert len(gate.prompts) == 1


def test_a_conversation_does_not_wait_behind_another_that_only_ends_alike(gate):
    compactor = Compactor(4000, summarizer=gate, summarizer_window=10**6)
    first, second = ([user(opening), *work("chat", 1)] for opening in ("One.", "Two."))
    compactor.fit(first)
    waiting = threading.Thread(target=compactor.fit, args=(first + work("chat", 20, start=1),))
    waiting.start()
    assert gate.called.wait(5)
    assert compactor.fit(second) == second
    assert waiting.is_alive()
    gate.open.set()
    waiting.join()


def test_a_draft_that_could_read_one_callers_pins_reaches_another_without_them():
    answers, history = ["the gist"], [TASK, *work("chat", 30)]
    compactor = Compactor(8000, summarizer=lambda prompt: answers[-1], summarizer_window=10**6)
    compactor.fit(history, pins=["secret A"])
    answers.append("the gist, with secret A")
    history += work("chat", 13, start=30)
    compactor.fit(history, pins=["secret A"])
    finish_drafts()
    for n in range(43, 53):
        history += work("chat", 1, start=n)
        assert "secret A" not in text_in(compactor.fit(history))
        finish_drafts()
    assert "the gist, with \n" in text_in(compactor.fit(history))


def test_a_coroutine_that_comes_after_the_call_was_given_up_is_closed():
    made, called, given_up = [], threading.Event(), threading.Event()

    def summarize(prompt):
        called.set()
        given_up.wait(5)
        made.append(asyncio.sleep(0, "the gist"))
        return made[-1]

    async def main():
        session, backend = Session(), LayeredCompaction(window=4000, summarizer=summarize, summarizer_window=10**6)
        with session.turn():
            for message in [TASK, *work("chat", 20)]:
                session.add(message)
            check = asyncio.create_task(backend.abefore_step(session, CompactContext()))
            await asyncio.to_thread(called.wait, 5)
            check.cancel()
            await asyncio.wait([check])

    asyncio.run(main())
    given_up.set()
    finish_drafts()
    assert [inspect.getcoroutinestate(coroutine) for coroutine in made] == [inspect.CORO_CLOSED]
