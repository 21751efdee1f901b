import json
import re
import stat

import pytest
from fake_provider import FakeProvider, Reply
from genai_prices import Usage, calc_price
from recordings import foldlog, recording, saved

from foldlog import BasicCompaction, Compactor, Session, open_store
from foldlog.dialects import dialect_named
from foldlog.meter import Meter

DIALECTS = ["chat", "anthropic", "responses"]


@pytest.fixture
def runs(tmp_path):
    def runs(request, *options, window=4000):
        code, out, err = foldlog(
            "replay", saved(tmp_path / "talk.json", request), "--window", window, "--json", *options
        )
        assert code == 0, err
        (figures,) = json.loads(out)
        return {**figures, **{run["policy"]: run for run in figures["runs"]}}

    return runs


def page_data(path):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', path.read_text("utf-8"))[1])["conversations"]


def requests_of(request, fit):
    """What an agent that calls `fit` before each reply would have sent."""
    messages = request["messages"]
    replies = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    return [fit({**request, "messages": messages[:index]})["messages"] for index in replies]


def size(messages, dialect="chat"):
    return sum(Meter().size(dialect_named(dialect).read(message)).tokens for message in messages)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_dialect_gets_the_same_verdict(runs, dialect):
    result = runs(recording(40, dialect))
    none, basic, default = result["none"], result["basic"], result["default"]
    for run in (none, basic, default):
        assert (run["requests"], run["names_needed"], run["user_words"]) == (41, 39, 8)
    assert (none["compactions"], none["names_missed"], none["user_words_lost"], none["summary_cost"]) == (0, 0, 0, 0)
    assert none["over_window"] > 15
    assert basic["names_missed"] == 1  # the last step's file, which only the first two steps showed
    assert basic["user_words_lost"] >= 4
    assert (default["over_window"], default["names_missed"], default["user_words_lost"]) == (0, 0, 0)
    assert default["compactions"] >= 2


@pytest.mark.parametrize("policy", ["none", "basic", "default"])
def test_sizes_and_cost_are_those_of_the_requests_that_a_compactor_sends(runs, policy):
    request = recording(40)
    request["messages"][40]["content"] = "huge " * 6000
    backend = BasicCompaction.for_window(4000) if policy == "basic" else None
    with Compactor(4000, backend=backend) as compactor:
        sent = requests_of(request, dict if policy == "none" else compactor.fit)
    cost = rewrites = 0
    for before, now in zip([[], *sent], sent, strict=False):
        kept = next((index for index, message in enumerate(before) if now[index] != message), len(before))
        cost += 0.1 * size(now[:kept]) + 1.25 * size(now[kept:])
        rewrites += kept < len(before)
    result = runs(request)
    run = result[policy]
    assert result["cost_unit"] == "token equivalents"
    assert run["compactions"] == rewrites
    assert run["peak_tokens"] == max(map(size, sent))
    assert run["input_cost"] == pytest.approx(cost)
    assert run["reply_cost"] == 5 * size(message for message in request["messages"] if message["role"] == "assistant")
    assert run["cost"] == pytest.approx(run["input_cost"] + run["reply_cost"] + run["summary_cost"])


@pytest.mark.parametrize("thinking", ["adaptive", "enabled"])
def test_thinking_and_late_instructions_count_only_while_they_are_sent(runs, tmp_path, thinking):
    request = {"thinking": {"type": thinking}, "messages": recording(40, "anthropic")["messages"]}
    for message in request["messages"][:-1]:
        if message["role"] == "assistant":
            message["content"].insert(0, {"type": "thinking", "thinking": "hmm " * 60, "signature": "c2ln"})
    request["messages"].insert(3, {"role": "system", "content": "From now on, be brief. " * 20})
    with Compactor(4000) as compactor:
        sent = requests_of(request, compactor.fit)
    assert runs(request, "--html", tmp_path / "page.html")["default"]["compactions"] > 1
    totals = page_data(tmp_path / "page.html")[0]["runs"][-1]["totals"]
    assert totals == [size(messages, "anthropic") for messages in sent]


@pytest.mark.parametrize(("model", "words"), [("gpt-4o", 100), ("gpt-4", 100), ("gemini-2.5-pro", 250_000)])
def test_money_is_what_genai_prices_charges(runs, model, words):
    asked, first, again = (
        [{"role": "user", "content": "word " * words}],
        [{"role": "assistant", "content": "a"}],
        [{"role": "user", "content": "b"}],
    )
    result = runs({"model": model, "messages": asked + first + again + first})
    usages = [
        Usage(input_tokens=size(asked), output_tokens=size(first)),
        Usage(input_tokens=size(asked + first + again), cache_read_tokens=size(asked), output_tokens=size(first)),
    ]
    assert result["cost_unit"] == "USD"
    assert result["none"]["cost"] == pytest.approx(
        float(sum(calc_price(u, model).total_price for u in usages)), abs=1e-6
    )


def test_claude_is_counted_in_its_own_tokens_and_pays_for_cache_writes(runs):
    plain, claude = runs(recording(10))["none"], runs(recording(10), "--as-model", "claude-sonnet-4-5")["none"]
    assert claude["peak_tokens"] == round(1.3 * plain["peak_tokens"])
    assert claude["cost"] == pytest.approx(1.3 * plain["cost"] * 3e-6, rel=0.01)
    assert runs(recording(10, model="gpt-oss:20b"))["cost_unit"] == "token equivalents"


def test_an_unmade_summary_call_is_priced_by_what_it_would_read_and_write(runs, tmp_path):
    result = runs(recording(25), "--html", tmp_path / "page.html")
    (conversation,) = page_data(tmp_path / "page.html")
    fixed = conversation["runs"][0]["sizes"][0][0]
    for run, read_rate, cached_too in zip(conversation["runs"][1:], (1, 0.1), (0, fixed), strict=True):
        folded = [sum(conversation["messages"][at]["tokens"] for at in fold["shadowed"]) for fold in run["rewrites"]]
        assert folded
        expected = sum(read_rate * (tokens + cached_too) + 300 + 5 * tokens / 20 for tokens in folded)
        assert result[run["policy"]]["summary_cost"] == pytest.approx(expected)
    assert result["summaries"] == "assumed"


def test_a_real_summarizer_is_priced_by_its_usage_and_shown_in_the_page(runs, tmp_path):
    usage = {"prompt_tokens": 5000, "completion_tokens": 10}
    with FakeProvider(Reply("The story so far.", usage=usage)) as provider:
        result = runs(
            recording(25), "--model", "fake", "--base-url", provider.url + "/v1", "--html", tmp_path / "p.html"
        )
    assert result["summaries"] == "reported"
    assert result["basic"]["summary_cost"] + result["default"]["summary_cost"] == 5050 * len(provider.requests) > 0
    assert "The story so far." in (tmp_path / "p.html").read_text("utf-8")


def test_a_summarizer_that_keeps_failing_stops_the_replay(tmp_path):
    talk = saved(tmp_path / "talk.json", recording(60))
    with FakeProvider(Reply(status=401, error="bad key")) as provider:
        code, out, err = foldlog("replay", talk, "--window", 4000, "--model", "m", "--base-url", provider.url + "/v1")
    assert (code, out, len(provider.requests)) == (1, "", 3)
    assert "401" in err


def test_a_name_counts_only_if_it_was_seen_before_and_is_no_plain_word(runs):
    seen = "已保存report_v2.csv。 userName, 1234567, a-b.c and ordinary\\nORDER-77."
    arguments = json.dumps({"a": "ordinary report_v2.csv\nuserName a-b.c 1234567 ORDER-77 never_seen"})
    call = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "f", "arguments": arguments}}]}
    assert runs([{"role": "user", "content": seen}, call])["none"]["names_needed"] == 4


def test_user_words_are_what_a_person_said_before_the_last_request(runs):
    said = ["Say it once,   say it twice.", "Say it once,\nsay it twice.", "yes", "long " * 200]
    said += ["<system-reminder>From the agent itself.</system-reminder>", "<b>Bold</b> words of a person."]
    messages = [{"role": role, "content": text} for text in said for role in ("user", "assistant")]
    assert runs([*messages, {"role": "user", "content": "Nobody ever answered this one."}])["none"]["user_words"] == 2


def test_windows_repeat_and_a_budget_binds_the_default_alone(runs):
    result = runs(recording(60), "--window", 50_000, "--budget", 3000)
    assert [(run["policy"], run["window"], run["budget"]) for run in result["runs"]] == [
        (policy, window, 3000 if policy == "default" else None)
        for window in (4000, 50_000)
        for policy in ("none", "basic", "default")
    ]
    assert result["basic"]["compactions"] == 0
    assert result["default"]["peak_tokens"] <= 3000


def test_the_window_defaults_to_the_models(tmp_path):
    code, out, _ = foldlog("replay", saved(tmp_path / "talk.json", recording(3, model="gpt-4o")))
    assert code == 0
    assert re.search(r"^default +128,000 .* \$0\.00", out, re.MULTILINE)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (recording(2), "names no model"),
        ([{"role": "user", "content": "secret"}], "no reply"),
        ({"messages": []}, "no reply"),
        ({"input": "secret", "previous_response_id": "r"}, "the provider holds"),
        ([{"role": "system", "content": ""}, {"role": "assistant"}, {"content": "secret"}], "message 2: 'role'"),
        ([{"role": "assistant"}, "secret"], "message 1: must be an object"),
        ({**recording(2, model="gpt-4o"), "max_tokens": 128_000}, "leaves no room"),
    ],
)
def test_a_bad_file_is_named_and_the_others_are_still_played(tmp_path, bad, cause):
    files = saved(tmp_path / "bad.json", bad), saved(tmp_path / "good.json", recording(2, model="gpt-4o"))
    code, out, err = foldlog("replay", *files, "--json")
    assert (code, [figures["file"] for figures in json.loads(out)]) == (1, [str(files[1])])
    assert re.fullmatch(rf"foldlog: \S*bad.json: .*{cause}.*\nnothing was compacted.*\n", err)
    assert "secret" not in err


def test_an_agents_log_is_played_from_before_its_own_compaction_and_a_torn_line_is_skipped(tmp_path):
    items = [
        {"type": "message", "role": role, "content": [{"type": "text", "text": "hi"}]}
        for role in ["user", "assistant"] * 5
    ]
    records = [{"type": "response_item", "payload": item} for item in items]
    records.insert(7, {"type": "compacted", "payload": {"replacement_history": []}})
    (tmp_path / "log").write_text("\n".join(map(json.dumps, records)) + '\n{"type": "resp')
    code, out, err = foldlog("replay", tmp_path / "log", "--window", 4000, "--json")
    assert (code, json.loads(out)[0]["messages"]) == (0, len(items))
    assert "cut short" in err


def test_names_from_outside_cannot_drive_the_terminal(tmp_path):
    talk = saved(tmp_path / "a\x1b[2J.json", recording(2, model="[red]\x1b]0;title\x07\ud800"))
    code, out, _ = foldlog("replay", talk, "--window", 4000, "--html", tmp_path / "page.html")
    assert code == 0
    assert out.replace("\n", "").isprintable()
    assert r"[red]\x1b]0;title\x07\ud800" in out


def test_the_page_is_private_and_overwrites_no_other_kind_of_file(tmp_path):
    talk, other = (saved(tmp_path / name, recording(2)) for name in ("talk.html", "other.json"))
    for output, cause in (
        (talk, "overwrite the input"),
        (other, "overwrite a file"),
        (tmp_path / "no/p.html", "folder"),
    ):
        code, out, err = foldlog("replay", "--window", 4000, "--html", output, talk)
        assert (code, out) == (1, "")
        assert cause in err
    assert json.loads(talk.read_text()) == json.loads(other.read_text()) == recording(2)
    for _ in range(2):
        assert foldlog("replay", talk, "--window", 4000, "--html", tmp_path / "p.html").code == 0
    assert stat.S_IMODE((tmp_path / "p.html").stat().st_mode) == 0o600


# foldlog report


def test_a_stored_conversation_shows_what_the_model_was_sent(tmp_path):
    request, store, page = recording(40, model="claude-sonnet-4-5"), tmp_path / "s.db", tmp_path / "p.html"
    with Compactor(4000, store=store) as compactor:
        sent = requests_of(request, compactor.fit)
        compactor.fit([{"role": "user", "content": "a later conversation"}])
    recall_id = re.search(r"id ([0-9a-f]{32})", sent[-1][1]["content"])[1]
    assert foldlog("report", recall_id, "--store", store, "-o", page).code == 0
    (conversation,) = page_data(page)
    none, stored = conversation["runs"]
    assert (stored["window"], none["rewrites"]) == (4000, [])
    assert stored["totals"] == pytest.approx([1.3 * size(messages) for messages in sent], abs=2)
    for rewrite in stored["rewrites"]:
        checkpoint = conversation["messages"][rewrite["checkpoint"]]
        assert checkpoint["parts"] == [["checkpoint", sent[rewrite["step"]][1]["content"]]]
        assert conversation["messages"][rewrite["shadowed"][-1]]["number"] == rewrite["span"][1]
    assert stored["cells"][6] == "-"  # no summarizer, so nothing was paid for summaries

    assert "1 message in 1 request" in foldlog("report", "--store", store, "-o", page).out
    assert "9,000" in foldlog("report", conversation["name"], "--store", store, "-o", page, "--window", 9000).out


def test_a_report_leaves_an_open_turn_alone(tmp_path):
    with open_store(tmp_path / "s.db") as store:
        session = Session("by hand", journal=store.journal("by hand"))
        session.append("turn/start")  # as a process that died would leave it
        for message in recording(2)["messages"][1:3]:
            session.add(message)
        code, out, _ = foldlog("report", "by hand", "--store", tmp_path / "s.db", "-o", tmp_path / "p.html")
        assert (code, store.journal("by hand").read(0)) == (0, session.events)
    assert re.search(r"^as stored +unknown", out, re.MULTILINE)


def test_a_report_names_what_is_missing_and_makes_nothing(tmp_path):
    store, page = tmp_path / "s.db", tmp_path / "p.html"
    assert "no store" in foldlog("report", "--store", store, "-o", page).err
    assert not store.exists()
    open_store(store).close()
    for id in ([], ["nope"], ["0" * 32], ["\udcff"]):
        assert "holds no conversation" in foldlog("report", *id, "--store", store, "-o", page).err
    assert "overwrite" in foldlog("report", "--store", store, "-o", store).err
    assert not page.exists()
