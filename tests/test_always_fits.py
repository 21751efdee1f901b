"""No request over the window, and none invalid, under default settings."""

import base64
import json
import random

import pytest
from fake_provider import APIS, FakeProvider, Reply
from histories import (
    Agent,
    assistant,
    body,
    calls,
    checkpoint_in,
    fit,
    history_of,
    image,
    prose,
    results,
    step,
    text_in,
    text_part,
    user,
    work,
)

from foldlog import Compactor, WindowTooSmallError, open_store
from foldlog.jsonio import decode, encode

each_api = pytest.mark.parametrize("api", APIS)
TASK = user("Tidy the reports.")
DENSE = {
    "chinese": "我们需要在明天之前整理所有的报告并发送给客户。",
    "japanese": "明日までにすべての報告書を整理して顧客に送ります。",
    "emoji": "🎉🚀🔥🙂",
    "json": '{"a":[1,2],"b":{"c":null}},',
    "base64": base64.b64encode(random.Random(0).randbytes(300)).decode(),
}


def tools(api, count, tokens):
    from foldlog.dialects import dialect_named

    return [dialect_named(api).tool_definition(f"tool_{n}", prose(tokens, n), {"type": "object"}) for n in range(count)]


# The count


@each_api
@pytest.mark.parametrize("kind", DENSE)
def test_dense_text_fits(api, kind):
    text = DENSE[kind] * (900 // len(DENSE[kind]))
    assert checkpoint_in(fit(api, [TASK, *(m for n in range(40) for m in step(api, f"c{n}", text))], 8000))


@each_api
def test_a_large_image_is_priced_as_an_image(api):
    request = body(api, [user([text_part(api, "What is this?"), image(api, 3_000_000)])])
    assert Compactor(8000).fit(request) == request


@each_api
def test_tool_schemas_and_the_output_cap_take_room(api):
    history, provider = [TASK, *work(api, 40)], FakeProvider(window=64_000, overflow="deepseek")
    assert not checkpoint_in(fit(api, history, 64_000, provider))
    assert checkpoint_in(fit(api, history, 64_000, provider, tools=tools(api, 50, 1000)))
    assert checkpoint_in(fit(api, history, 64_000, provider, cap=55_000))


def test_a_real_tokenizer_can_be_plugged_in():
    sent = Compactor(8000, count_tokens=len).fit(body("chat", [TASK, *work("chat", 10)]))
    assert checkpoint_in(sent)
    assert len(text_in(sent)) < 8000


def test_claude_is_expected_to_count_more():
    request = body("anthropic", [TASK, *work("anthropic", 16)])
    assert Compactor(8000).fit(request) == request
    assert checkpoint_in(Compactor(8000).fit(request | {"model": "claude-opus-4-7"}))


# Nothing can be cut, or the cut does not fit


@each_api
def test_a_history_of_five_windows_in_one_turn_fits(api):
    history = [TASK, *work(api, 200, 200)]
    sent = fit(api, history, 8000)
    assert history_of(sent)[-2:] == history[-2:]
    assert "Tidy the reports." in checkpoint_in(sent)


@each_api
@pytest.mark.parametrize("before", [0, 20])
def test_a_newest_result_above_the_window_is_shortened_and_can_be_read(api, before):
    compactor, huge = Compactor(8000), f"FIRST {prose(40_000)} LAST"
    sent = fit(api, [TASK, *work(api, before), *step(api, "big", huge)], 8000, compactor=compactor)
    shortened = text_in(history_of(sent)[-1:])
    assert (shortened[:5], shortened[-4:]) == ("FIRST", "LAST")
    assert len(shortened) > 8000
    id = shortened.split("under id ")[1][:32]
    assert compactor.history_read(id, offset=50_000, limit=500).text == huge[50_000:50_500]


@each_api
def test_a_parallel_batch_above_the_window_keeps_every_result(api):
    ids = [f"p{n}" for n in range(20)]
    batch = calls(api, *((id, "read", {}) for id in ids)) + results(api, *((id, f"{id}! {prose(2000)}") for id in ids))
    sent = fit(api, [TASK, *batch], 8000)
    assert all(f"{id}! " in text_in(history_of(sent)[1:]) for id in ids)


@each_api
@pytest.mark.parametrize("before", [[], [TASK, assistant("Which ones?")]])
def test_a_pasted_message_above_the_window_keeps_its_ends(api, before):
    sent = fit(api, [*before, user(f"Read this. {prose(40_000)} Answer in French.")], 8000)
    assert history_of(sent)[-1]["content"].startswith("Read this.")
    assert history_of(sent)[-1]["content"].endswith("Answer in French.")


@each_api
def test_a_huge_call_goes_with_its_whole_step_and_is_never_shortened(api):
    sent = fit(api, [TASK, *step(api, "w", "Saved.", "write", path="out/report.md", content=prose(40_000))], 8000)
    assert len(history_of(sent)) == 1
    assert "write out/report.md" in checkpoint_in(sent)


@pytest.mark.parametrize(("api", "together"), [("chat", False), ("anthropic", True), ("responses", False)])
def test_screenshots_above_the_byte_limit_fit(api, together):
    shot = image(api, 750_000)
    history = [user([shot] * 40)] if together else [m for _ in range(40) for m in (assistant("Next."), user([shot]))]
    sent = fit(api, [TASK, assistant("Show me."), user("Here."), *history], 1_000_000)
    assert history_of(sent)[-1]["content"][-1] == shot


@each_api
def test_the_only_refusal_gives_the_sizes(api):
    request = body(api, [TASK], system=prose(3000), cap=1500, tools=tools(api, 4, 1000))
    with pytest.raises(
        WindowTooSmallError, match=r"8000 .* system prompt takes 3\d{3}, tools 4\d{3}, pins 10\d\d .* reply 1500"
    ):
        Compactor(8000).fit(request, pins=[prose(1000)])


@each_api
@pytest.mark.parametrize("spare", [30, 60, 120, 250, 500])
def test_the_smallest_room_still_gets_a_valid_request(api, spare):
    provider = FakeProvider(window=4000, overflow="deepseek")
    fit(api, [TASK, *work(api, 20)], 4000, provider, cap=4000 - spare)


# A call and its result


@each_api
@pytest.mark.parametrize("window", range(3000, 9000, 700))
def test_no_cut_falls_among_parallel_results(api, window):
    history = [TASK]
    for batch in range(8):
        ids = [f"b{batch}_{n}" for n in range(20)]
        history += calls(api, *((id, "read", {}) for id in ids)) + results(api, *((id, prose(40)) for id in ids))
    assert checkpoint_in(fit(api, history, window))


def test_text_beside_a_result_is_the_users():
    history = [TASK, *step("anthropic", "a", "some output"), *work("anthropic", 30)]
    history[2]["content"].append({"type": "text", "text": "Also, skip the 2019 ones."})
    assert "<said n=3>Also, skip the 2019 ones.</said>" in checkpoint_in(fit("anthropic", history, 4000))


@each_api
def test_a_call_abandoned_long_ago_never_blocks(api):
    assert checkpoint_in(fit(api, [TASK, *calls(api, ("lost", "deploy", {})), user("Stop."), *work(api, 30)], 4000))


@each_api
@pytest.mark.parametrize("size", [10, 20_000])
def test_a_call_awaiting_approval_is_held_back(api, size):
    compactor, pending = Compactor(4000), calls(api, ("wait", "deploy", {"plan": prose(size)}))
    history = [TASK, *work(api, 30), *pending]
    assert history_of(compactor.fit(body(api, history)))[-1:] == pending
    fit(api, history + results(api, ("wait", "approved")), 4000, compactor=compactor)


# Thrash


@each_api
@pytest.mark.parametrize(
    "fields", [{"system": prose(6000)}, {"cap": 6000}], ids=["large system prompt", "large output cap"]
)
def test_budgets_scale_with_the_room_that_is_left(api, fields):
    assert 2 <= Agent(api, 8000, **fields).work(60, 60).rewrites <= 20


@each_api
def test_there_is_no_second_attempt_without_new_material(api):
    reports, prompts = [], []
    compactor = Compactor(
        8000, summarizer=lambda p: prompts.append(p) or "gist", summarizer_window=10**6, on_compaction=reports.append
    )
    history = [TASK, *work(api, 30), *step(api, "big", prose(5500))]
    sent = [fit(api, history, 8000, compactor=compactor) for _ in range(4)]
    assert sent[1:] == sent[:-1]
    assert (len(reports), len(prompts)) == (1, 1)


@each_api
def test_a_summary_that_grows_each_round_does_not_take_over(api):
    sizes = iter(range(200, 10**6, 200))
    compactor = Compactor(4000, summarizer=lambda prompt: prose(min(next(sizes), len(prompt) // 5)), background=False)
    assert Agent(api, 4000, compactor=compactor).work(100, 150).rewrites <= 25


def test_a_budget_is_soft():
    agent = Agent("chat", 64_000, compactor=Compactor(64_000, budget=6000)).work(60)
    assert max(agent.provider.count("chat", request) for request in agent.sent) <= 6000
    history = [TASK, *step("chat", "big", prose(20_000))]
    assert history_of(Compactor(64_000, budget=100).fit(body("chat", history, system=prose(2000))))[-2:] == history[-2:]


# The shape


def test_roles_alternate_under_a_strict_template():
    agent = Agent("chat", 4000, provider=FakeProvider(window=4000, alternate=True))
    for n in range(40):
        agent.work(n % 3).ask(Reply(prose(100, n)))
        agent.history.append(user(prose(9000 if n % 11 == 10 else 150, n)))
    assert agent.rewrites >= 5


@each_api
def test_no_tools_field_is_invented(api):
    assert fit(api, [TASK, *work(api, 30)], 4000).keys() == body(api, [TASK]).keys()


@pytest.mark.parametrize(
    ("api", "context", "position"),
    [
        ("chat", {"role": "developer", "content": "Use metric units."}, 1),
        ("anthropic", {"role": "system", "content": "Use metric units."}, 1),
        (
            "responses",
            {"type": "additional_tools", "role": "developer", "tools": [{"type": "function", "name": "x"}]},
            0,
        ),
        ("responses", {"type": "compaction", "id": "cmp_1", "encrypted_content": "sealed"}, 0),
    ],
)
@pytest.mark.parametrize("style", ["whole", "returned"])
def test_context_survives_every_fold_once_and_validly_placed(api, context, position, style):
    agent = Agent(api, 4000, provider=FakeProvider(window=4000, trust_foreign_state=True), style=style).work(2)
    agent.history.append(context)
    sent = history_of(agent.work(40).sent[-1])
    assert agent.rewrites >= 3
    assert (sent.index(context), sent.count(context)) == (position, 1)


def test_the_providers_own_compaction_block_stays_first_without_its_calls():
    block = {"type": "compaction", "content": "Earlier work."}
    opening = step("anthropic", "a", "x")
    opening[0]["content"].insert(0, block)
    sent = fit("anthropic", [*opening, *work("anthropic", 30)], 4000)
    assert sent["messages"][0] == assistant([block])


def test_more_context_than_fits_gives_way_oldest_first():
    history = [
        m for n in range(60) for m in (*work("chat", 1, 20, n), {"role": "system", "content": f"#{n} {prose(150)}"})
    ]
    sent = fit("chat", [TASK, *history, *work("chat", 1, start=99)], 4000)
    assert history[-1] in sent["messages"]
    assert "context messages among them no longer fit" in checkpoint_in(sent)


@each_api
def test_lone_surrogates_survive_hashing_storage_and_output(api):
    store, odd = open_store(), "half \ud83d a pair"
    history = [user(odd), *step(api, "a", odd, path=odd), *work(api, 30), *step(api, "b", odd + prose(9000))]
    sent = Compactor(4000, store=store).fit(body(api, history))
    assert odd in checkpoint_in(sent)
    assert (
        Compactor(4000, store=store).fit(body(api, history)) == sent == decode(encode(sent)) == json.loads(encode(sent))
    )


@each_api
def test_a_result_of_many_small_blocks_is_shortened_as_one_text(api):
    blocks = [text_part(api, f"row_{n} {prose(60, n)}") for n in range(400)]
    shown = text_in(history_of(fit(api, [TASK, *step(api, "big", blocks)], 16_000))[-1:])
    assert "row_0 " in shown
    assert len(shown) > 30_000


def test_a_pile_of_developer_notes_does_not_defeat_the_budget():
    history = [m for n in range(200) for m in (*work("chat", 1, 20, n), {"role": "developer", "content": prose(80, n)})]
    assert FakeProvider().count("chat", Compactor(128_000, budget=8000).fit(body("chat", [TASK, *history]))) < 8000


def test_a_system_prompt_that_is_too_large_by_itself_is_refused():
    with pytest.raises(WindowTooSmallError):
        Compactor(2000).fit(body("chat", [], system=prose(9000)))
