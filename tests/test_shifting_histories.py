"""Clients whose every step is a fork: they end each request with a note, or blank a result a few steps back."""

import copy
import json
import random
import threading

import pytest
from fake_provider import APIS, Call, FakeProvider, Refused, Reply, said
from histories import (
    assistant,
    body,
    checkpoint_in,
    finish_drafts,
    fit,
    history_of,
    prose,
    results,
    step,
    text_in,
    user,
    work,
)

from foldlog import Compactor, open_store
from foldlog.stores.audit import verify

each_api = pytest.mark.parametrize("api", APIS)


def steps(api, count):
    history = [user("Tidy the reports.")]
    for n in range(count):
        history += work(api, 1, start=n)
        yield [*history, user(f"Status at step {n}.")]


@each_api
@pytest.mark.parametrize("summarizer", [None, lambda prompt: "the gist"])
def test_a_note_does_not_cost_the_checkpoint(api, summarizer):
    reports = []
    compactor = Compactor(8000, summarizer=summarizer, background=False, on_compaction=reports.append)
    checkpoints = {checkpoint_in(fit(api, history, 8000, compactor=compactor)) for history in steps(api, 60)}
    assert 2 <= len(reports) == len(checkpoints - {None}) <= 5
    assert list(verify(compactor.store)) == []


@each_api
@pytest.mark.parametrize(
    ("settings", "refusals"), [({"scale": 1.6}, 0), ({"window": 5300, "overflow": "responses"}, 1)]
)
@pytest.mark.parametrize("restarts", [False, True])
def test_what_the_provider_said_outlives_the_note(api, settings, refusals, restarts):
    provider, store = FakeProvider("ok", **{"window": 8000} | settings), open_store()
    compactor = Compactor(8000, store=store)
    for history in steps(api, 60):
        compactor = Compactor(8000, store=store) if restarts else compactor
        request = compactor.fit(body(api, history))
        try:
            answer = provider.answer(api, request)
        except Refused as refused:
            request, refusals = compactor.recover(request, refused), refusals - 1
            answer = provider.answer(api, request)
        compactor.observe(request, answer)
    assert refusals == 0


@each_api
@pytest.mark.parametrize("kept_results", [2, 7])
@pytest.mark.parametrize("summarizes", [False, True])
def test_blanking_old_results_does_not_fold_each_request_anew(api, kept_results, summarizes):
    reports, prompts, checkpoints = [], [], set()
    summarizer = (lambda prompt: prompts.append(prompt) or "the gist") if summarizes else None
    compactor = Compactor(12_000, summarizer=summarizer, on_compaction=reports.append)
    provider, history, places = FakeProvider(window=12_000, bind_thinking=False), [user("Tidy the reports.")], []
    for n in range(60):
        provider.script = Reply(prose(300, n), [Call("read", {"path": f"src/file_{n}.py"}, f"c{n}")], "hm")
        request = compactor.fit(body(api, history, cap=400))
        answer = provider.answer(api, request)
        compactor.observe(request, answer)
        finish_drafts()
        checkpoints.add(checkpoint_in(request))
        assert text_in(request).count("value_") == min(n, kept_results)
        history += [*said(api, answer), *results(api, (f"c{n}", f"value_{n}_x {prose(400, -n)}"))]
        places.append(len(history) - 1)
        if (old := n - kept_results) >= 0:
            history[places[old]] = results(api, (f"c{old}", "[cleared]"))[0]
    assert 2 <= len(reports) == len(checkpoints - {None}) <= 8
    assert len(prompts) <= len(reports) + 1
    assert list(verify(compactor.store)) == []


SLIDES = {
    "the oldest dropped": lambda history: history[-71:],
    "all but the first of them dropped": lambda history: history[:1] + history[-70:],
    "the middle dropped": lambda history: history[:21] + history[-50:],
    "the first rewritten": lambda history: [user(f"It is step {len(history)}."), *history[1:]],
    "the first kept, and two notes": lambda history: [
        *history[:1],
        *history[-70:],
        *(user(f"{kind} at {len(history)}.") for kind in ("Status", "Plan")),
    ],
}


@pytest.mark.parametrize("slide", SLIDES)
@pytest.mark.parametrize("summarizes", [False, True])
def test_a_sliding_history_pays_for_no_draft_until_it_settles(slide, summarizes):
    prompts, history = [], [user("Tidy the reports.")]
    summarizer = (lambda prompt: prompts.append(prompt) or "the gist") if summarizes else None
    compactor = Compactor(100_000, budget=8000, summarizer=summarizer)
    compactor.fit([*history, assistant("Another conversation opened alike."), user("Indeed.")])
    for n in range(50):
        history += [assistant(prose(200, -n)), user(f"Next, {n}. {prose(200, n)}")]
        if n >= 40:
            for _ in range(2):  # as a client does that counts its request first
                request = compactor.fit(body("chat", kept := SLIDES[slide](history)))
                finish_drafts()
    assert len(prompts) == summarizes  # the first history could not be known to slide
    assert (history_of(request) == kept) == summarizes  # with no model to pay, it is folded to the budget

    for n in range(2):
        kept += [assistant("Done."), user(f"And then, {n}?")]
        request = compactor.fit(body("chat", kept))
        finish_drafts()
    assert ("the gist" in checkpoint_in(request)) == summarizes


def test_a_failing_summarizer_gets_its_pause_although_each_step_is_a_fork():
    attempts, history = [], [user("Tidy the reports.")]
    compactor = Compactor(8000, summarizer=lambda prompt: attempts.append(prompt) or "")
    for n in range(100):
        history += step("chat", f"c{n}", prose(200, n), text=prose(100, -n))
        history[max(-7, 2 - len(history))]["content"] = "[cleared]"
        request = compactor.fit(copy.deepcopy(history))
        finish_drafts()
    assert "The summarizer failed" in request[0]["content"]
    assert 2 <= len(attempts) <= 6


def test_a_step_reads_back_nothing_but_the_last_request(monkeypatch):
    compactor, histories = Compactor(8000), list(steps("chat", 150))
    for history in histories[:100]:
        compactor.fit(history)
    run, rows = compactor.store.database.run, []
    monkeypatch.setattr(compactor.store.database, "run", lambda *sql: rows.append(run(*sql)) or rows[-1])
    for history in histories[100:]:
        compactor.fit(history)
    assert sum(map(len, rows)) < 10 * 50


@pytest.mark.parametrize("seed", range(12))
def test_a_live_conversation_forks_as_a_stored_one_does(seed, tmp_path):
    """One side keeps its `Compactor`. The other makes a new one for each call, so it has only the store."""
    rng, api, passes_back = random.Random(seed), APIS[seed % 3], seed % 2
    live, store = Compactor(6000, store=tmp_path / "live.db"), open_store()
    provider, kept, dropped = FakeProvider("ok", scale=1.2), [user("Tidy the reports.")], []
    for n in range(50):
        kept += work(api, rng.choice((1, 1, 2)), rng.choice((30, 300, 300, 2500)), start=10 * n)
        names = " ".join(f"gone_{n}_{word} {prose(6)}" for word in prose(rng.choice((2, 2, 40, 900)), n).split())
        ending = rng.choice(([], [user(names)], [user(names)], step(api, f"x{n}", names)[-1:]))
        is_result = ending not in ([], [user(names)])  # which the client then replaces
        if is_result:
            kept += step(api, f"x{n}", "")[:-1]
        request = body(api, kept + ending)
        sent = live.fit(request)
        assert sent == Compactor(6000, store=store).fit(request)
        assert not any(marker in text_in(sent) for marker in dropped)
        answer = provider.answer(api, sent)
        live.observe(sent, answer)
        Compactor(6000, store=store).observe(sent, answer)
        if passes_back and history_of(sent)[-1:] == (kept + ending)[-1:]:
            kept = history_of(sent)[: len(history_of(sent)) - len(ending)]
        if is_result:
            kept += step(api, f"x{n}", "nothing")[-1:]
        dropped += [f"gone_{n}_"] if ending and not passes_back else []
        if seed >= 6 and len(kept) > 12:
            at = rng.randrange(len(kept) - 10, len(kept))
            kept[at] = json.loads(json.dumps(kept[at]).replace(" noon ", " dusk "))
    assert list(verify(live.store)) == []


def test_a_side_request_to_a_smaller_model_does_not_fold_the_conversation():
    compactor, (*_, history) = Compactor(), steps("chat", 40)
    side = body("chat", [*history[:-1], user("Give this a title.")], model="gpt-4")
    assert checkpoint_in(compactor.fit(side))
    request = body("chat", history, model="gpt-4o")
    assert compactor.fit(request) == request


def test_a_summary_that_another_branch_steered_is_not_taken_over():
    compactor = Compactor(50_000, summarizer=lambda prompt: "On plan B." if "plan B" in prompt else "the gist")
    shared = [user("Tidy the reports."), *work("chat", 20)]
    asked = [*work("chat", 1, start=50), *step("chat", "x", "ok", "compact", focus="plan B")]
    assert "On plan B." in text_in(compactor.fit([*shared, *asked]))
    assert "plan B" not in text_in(compactor.fit([*shared, *asked[:2], *work("chat", 3, start=60)]))


def test_deleting_a_fork_deletes_the_summaries_made_for_it():
    compactor = Compactor(8000, summarizer=lambda prompt: "the gist", background=False)
    for history in steps("chat", 40):
        compactor.fit(history)
    store = compactor.store
    assert store.database.run("SELECT count(*) FROM foldlog_drafts")[0][0]
    store.delete(*(info.id for info in store.sessions()[:-3]))
    assert store.database.run("SELECT count(*) FROM foldlog_drafts") == [(0,)]


def test_requests_that_differ_only_in_their_notes_do_not_mix():
    compactor, (*_, history), sent = Compactor(8000), steps("chat", 40), {}

    def ask(name):
        for n in range(20):
            sent[name, n] = compactor.fit([*history[:-1], user(f"note_{name}_{n}.")])

    threads = [threading.Thread(target=ask, args=(name,)) for name in "abcd"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    finish_drafts()
    assert len(sent) == 80
    for (name, n), request in sent.items():
        assert request[-1] == user(f"note_{name}_{n}.")
        assert text_in(request).count("note_") == 1
    assert list(verify(compactor.store)) == []


@pytest.mark.parametrize("seed", [0, 40, 53])
def test_another_worker_knows_every_request_that_a_blanking_client_was_given(seed):
    """Also one whose checkpoint a fork repeated and folded again at once, and a later fork went back to."""
    rng, store, api = random.Random(seed), open_store(), "anthropic"
    compactor, provider = Compactor(2500, store=store), FakeProvider(bind_thinking=False)
    history = [user("Tidy the reports.")]
    for n in range(30):
        provider.script = Reply("ok", [Call("read", {"path": f"src/file_{n}.py"}, f"c{n}")], "hm")
        request = compactor.fit(body(api, history))
        answer, newest = provider.answer(api, request), store.sessions()[0]
        Compactor(2500, store=store).observe(request, answer)
        assert store.journal(newest.id).read(newest.events)[1].type == "meter/usage"
        history += [*said(api, answer), *results(api, (f"c{n}", prose(rng.choice((5, 100, 400, 1500)), n)))]
        if n >= 4:
            history[-9] = results(api, (f"c{n - 4}", "[cleared]"))[0]
