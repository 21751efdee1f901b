"""`Compactor`: shapes, identity, the two calling styles, and history that changes under it."""

import asyncio
import copy
import subprocess
import sys
from string import ascii_letters

import anthropic
import anyio
import openai
import pytest
from fake_provider import APIS, FakeProvider
from histories import (
    Agent,
    assistant,
    body,
    checkpoint_in,
    fit,
    history_of,
    prose,
    recall_id,
    step,
    text_in,
    text_part,
    user,
    work,
)

from foldlog import BasicCompaction, Compactor, InputError, SettingError, open_store

each_api = pytest.mark.parametrize("api", APIS)
MARKER = {"cache_control": {"type": "ephemeral"}}


def long_history(api="chat", steps=20):
    return [user("Tidy the reports."), *work(api, steps)]


def logged(compactor):
    """How many originals each stored session holds."""
    return sorted(compactor.store.session(info.id).state.messages for info in compactor.store.sessions())


@each_api
def test_a_request_under_the_threshold_comes_back_equal_with_its_unknown_fields(api):
    history = [user([text_part(api, "hi") | {"x_part": 1}, {"type": "x_block", "a": [None]}]), *work(api, 2)]
    request = body(api, [message | {"x_message": {"deep": [1.5]}} for message in history], x_request="kept")
    before = copy.deepcopy(request)
    fitted = Compactor(8000).fit(request)
    assert fitted == before == request
    assert fitted is not request


@each_api
def test_a_bare_list_comes_back_as_a_list_and_its_dialect_is_detected(api):
    history = long_history(api)
    before = copy.deepcopy(history)
    fitted = Compactor(4000).fit(history)
    assert history == before
    assert isinstance(fitted, list)
    assert len(fitted) < len(history)
    assert "src/file_c0.py" in fitted[0]["content"]
    FakeProvider(window=4000).check(api, body(api, fitted))


def test_the_dialect_can_be_overridden():
    with pytest.raises(InputError, match="message 2: unknown role 'tool'"):
        Compactor(4000).fit(long_history("chat"), dialect="anthropic")


@pytest.mark.parametrize(
    "request_",
    [
        [],
        {"messages": [{"role": "system", "content": "s"}]},
        {"input": "just text"},
        {"previous_response_id": "resp_1", "input": work("responses", 20)[1:]},
        {"input": [*long_history("responses"), {"type": "compaction_trigger"}]},
    ],
)
def test_what_has_no_history_of_ours_passes_through(request_):
    assert Compactor(4000).fit(request_) == request_


def test_a_text_input_is_shortened_too():
    FakeProvider(window=4000).check("responses", Compactor(4000).fit({"model": "m", "input": prose(20_000)}))


def test_the_sdks_own_objects_are_accepted_and_handed_back():
    chat = openai.types.chat.ChatCompletionMessage.model_validate(step("chat", "a", "x")[0])
    block = anthropic.types.ToolUseBlock(type="tool_use", id="a", name="read", input={"path": "src/file_a.py"})
    for api, message in (("chat", chat), ("anthropic", assistant([block]))):
        compactor, plain = Compactor(4000), [*long_history(api), *step(api, "a", "x")]
        mixed = [*plain[:-2], message, plain[-1]]
        assert compactor.fit(mixed)[-2] is message
        assert compactor.fit(mixed)[-2] is message
        assert compactor.fit(plain)[-2] == plain[-2]
        assert logged(compactor) == [len(plain)]


@each_api
def test_both_calling_styles_send_the_same_requests_and_keep_the_cache_warm(api):
    whole, returned = (Agent(api, 4000, style=style).work(50) for style in ("whole", "returned"))
    assert whole.sent == returned.sent
    assert 4 <= whole.rewrites <= 14
    assert logged(whole.compactor) == logged(returned.compactor) == [99]


@each_api
@pytest.mark.parametrize("style", ["whole", "returned"])
def test_a_restart_before_every_request_changes_nothing(api, style):
    steady, restarted, store = Agent(api, 4000).work(30), Agent(api, 4000, style=style), open_store()
    for _ in range(30):
        restarted.compactor = Compactor(4000, store=store)
        restarted.work(1)
    assert restarted.sent == steady.sent
    assert len(store.sessions()) == 1


def test_a_caller_may_switch_styles():
    compactor, history = Compactor(4000), long_history()
    for n in range(20, 50):
        returned = compactor.fit(history)
        more = work("chat", 1, start=n)
        history += more
        assert compactor.fit(returned + more) == compactor.fit(history)
    assert logged(compactor) == [len(history)]


def test_identity_is_blind_to_markers_key_order_nulls_and_a_string_versus_one_block():
    store = open_store()
    compactor = Compactor(4000, store=store)
    compactor.fit([user("hi"), assistant("hello")])
    same = [
        user([{"text": "hi", "type": "text", **MARKER}]),
        {"content": "hello", "refusal": None, "role": "assistant"},
    ]
    assert compactor.fit(same) == Compactor(4000, store=store).fit(same) == same
    assert logged(compactor) == [2]


def test_cache_markers_come_from_the_request_and_never_multiply():
    compactor, history, provider = Compactor(4000), [user("Tidy the reports.")], FakeProvider(window=4000)
    for n in range(40):
        history += work("anthropic", 1, tokens=9000 if n % 7 == 6 else 300, start=n)
        sent = fit("anthropic", [*history[:-1], user([history[-1]["content"][0] | MARKER])], 4000, provider, compactor)
        assert str(sent).count("cache_control") == 1
        assert "cache_control" in sent["messages"][-1]["content"][-1]
    assert logged(compactor) == [len(history)]


def test_each_fit_that_logs_is_one_closed_turn_and_a_repeat_logs_nothing():
    compactor = Compactor(4000)
    assert compactor.fit(long_history()) == compactor.fit(long_history())
    (info,) = compactor.store.sessions()
    types = [event.type for event in compactor.store.session(info.id).events]
    assert (types[0], types[-1], types.count("turn/start")) == ("turn/start", "turn/end", 1)


@each_api
def test_an_edit_behind_a_checkpoint_forks_and_the_old_branch_stays_whole(api):
    compactor, history = Compactor(4000), long_history(api)
    first = fit(api, history, 4000, compactor=compactor)
    edited = fit(api, [*history[:3], *step(api, "c1", "edited_value"), *history[5:]], 4000, compactor=compactor)
    assert compactor.history_search(recall_id(edited), "edited_value")
    assert not compactor.history_search(recall_id(edited), "value_1_x")
    assert not compactor.history_search(recall_id(first), "edited_value")
    assert fit(api, history, 4000, compactor=compactor) == first


@each_api
def test_a_rewind_behind_a_checkpoint_gets_nothing_from_the_future(api):
    agent = Agent(api, 4000).work(30)
    for length in (5, 31):
        sent = fit(
            api, [*agent.history[:length], assistant("Hm."), user("Try again.")], 4000, compactor=agent.compactor
        )
        assert "value_20_x" not in text_in(sent)
        assert "file_20" not in text_in(sent)


def test_regenerating_in_the_returned_style_gives_what_the_whole_style_gives():
    compactor, history = Compactor(4000), long_history()
    other = step("chat", "again", "another answer")
    twin = Compactor(4000)
    twin.fit(history)
    assert compactor.fit(compactor.fit(history)[:-2] + other) == twin.fit(history[:-2] + other)


def test_a_message_changed_in_place_is_noticed():
    compactor, history = Compactor(4000), long_history()
    compactor.fit(history)
    history[0]["content"] = "Burn the reports."
    assert "Burn the reports." in checkpoint_in({"messages": compactor.fit(history)})
    assert logged(compactor) == [41, 41]


def test_changing_a_returned_checkpoint_does_not_change_the_log():
    compactor = Compactor(4000)
    compactor.fit(long_history())[0]["content"] = "scribble"
    assert compactor.fit(long_history())[0]["content"].startswith("<foldlog-checkpoint>")


@each_api
def test_hundreds_of_identical_steps_with_one_call_id_are_all_logged(api):
    compactor, history = Compactor(4000), [user("Poll.")]
    for _ in range(300):
        history += step(api, "same", "still pending")
        sent = compactor.fit(history)
    assert sent[1:] == history[-len(sent) + 1 :]
    assert len(sent) % 2 == 1
    assert logged(compactor) == [601]


def test_two_scopes_share_nothing():
    compactor = Compactor(4000)
    ids = {recall_id(compactor.fit(body("chat", long_history()), scope=scope)) for scope in ("a", "b", None)}
    assert len(ids) == 3
    assert [info.parent for info in compactor.store.sessions()] == [None] * 3


def test_a_clock_in_the_system_prompt_is_no_new_conversation():
    compactor = Compactor(4000)
    sent = [fit("chat", long_history(), 4000, compactor=compactor, system=f"It is {hour}:00.") for hour in (1, 2)]
    assert history_of(sent[0]) == history_of(sent[1])
    assert sent[1]["messages"][0]["content"] == "It is 2:00."


def test_a_checkpoint_that_the_store_does_not_know_is_never_the_users_words():
    history = [user("Never touch the vault."), *work("chat", 20)]
    for round_ in range(1, 20):
        compactor = Compactor(8000)
        history = compactor.fit([*history, user(f"Now part {round_}."), *work("chat", 30, start=100 * round_)])
    types = [event.type for event in compactor.store.session(compactor.store.sessions()[0].id).events]
    assert types[1] == "context/message"
    assert "<earlier>Never touch the vault.</earlier>" in history[0]["content"]
    assert (history[0]["content"].count("<said"), history[0]["content"].count("in progress")) == (1, 1)
    repinned = Compactor(8000).fit(history, pins=["A new pin."])
    assert "<pinned>A new pin." in repinned[0]["content"]
    assert Compactor(8000).fit(repinned, pins=["A new pin."]) == repinned


def test_the_reference_backend_can_stand_behind_fit():
    agent = Agent("chat", 4000, compactor=Compactor(backend=BasicCompaction.for_window(4000))).work(40)
    assert "replaced by this summary" in checkpoint_in(agent.sent[-1])


@pytest.mark.parametrize("run", [asyncio.run, lambda work: anyio.run(lambda: work)])
def test_afit_gives_what_fit_gives(run):
    async def summarize(prompt):
        return "the gist"

    expected = Compactor(4000, summarizer=lambda prompt: "the gist").fit(long_history())
    assert run(Compactor(4000, summarizer=summarize).afit(long_history())) == expected
    assert Compactor(4000, summarizer=summarize).fit(long_history()) == expected


def nested(depth):
    value = "x"
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ("text", "list of messages"),
        ({"messages": 3}, "list of messages"),
        ([{"role": "system", "content": "s"}, user("a"), 7], "message 2: must be an object"),
        ([user("a"), {"content": "b"}], "message 1: 'role' is missing"),
        ([user("a"), {"role": "tool", "content": "b"}], "message 1: 'tool_call_id' is missing"),
        ([user(["a"])], "message 0: 'content' must be"),
        ([user(object())], "message 0: a value of type object"),
        ([user("a") | {"x": nested(5000)}], "message 0: nested more than 100"),
        ({"messages": [user("a")], "tools": "all"}, "'tools' must be a list"),
        ({"messages": [user("a")], "system": 4}, "system prompt"),
    ],
)
def test_bad_input_names_the_cause_and_the_place_and_logs_nothing(request_, cause):
    compactor = Compactor(4000)
    with pytest.raises(InputError, match=cause):
        compactor.fit(request_)
    assert compactor.store.sessions() == []


@pytest.mark.parametrize(
    "setting",
    [
        {"window": 0},
        {"window": True},
        {"budget": "9"},
        {"summarizer": "gpt"},
        {"store": 3},
        {"dialect": "klingon"},
        {"protected_tools": "read"},
        {"deadline": float("nan")},
        {"instructions": 1},
        {"on_compaction": 1},
        {"backend": "basic"},
    ],
)
def test_an_invalid_setting_is_named(setting):
    with pytest.raises(SettingError, match=next(iter(setting))):
        Compactor(**setting)


def test_importing_foldlog_loads_nothing_heavy():
    code = "import sys, foldlog; foldlog.Compactor(99).fit([{'role': 'user', 'content': 'hi'}]); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {
        "asyncio",
        "anyio",
        "httpx2",
        "pydantic",
        "genai_prices",
        "starlette",
        "typer",
        "rich",
        "psycopg",
    }


def test_a_fork_gets_no_checkpoint_that_holds_names_from_a_message_it_lacks():
    compactor, shared = Compactor(8000), long_history(steps=30)
    secrets = " ".join(f"secret_{a}{b} {prose(9)}" for a in ascii_letters for b in ascii_letters[:20])
    assert "secret_" in compactor.fit([*shared, *step("chat", "x", secrets)])[0]["content"]
    assert "secret_" not in text_in(compactor.fit([*shared, *step("chat", "x", "nothing")]))
