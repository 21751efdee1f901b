import io
import json
import os

import pytest

from foldlog.cli.files import read_request
from foldlog.errors import InputError
from foldlog.jsonio import MAX_DEPTH

MESSAGES = [{"role": "user", "content": "né \u2028 你好"}, {"role": "assistant", "content": "cut \ud83d"}]
BODY = {"model": "m", "messages": MESSAGES, "unknown": [1.5, None]}


def jsonl(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        if isinstance(content, list):
            content = jsonl(content)
        data = content if isinstance(content, bytes) else content.encode(errors="backslashreplace")
        path = tmp_path / "talk.json"
        path.write_bytes(data)
        try:
            return read_request(str(path), **options)
        finally:
            assert path.read_bytes() == data

    return read


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (json.dumps(BODY), BODY),
        (json.dumps(BODY, indent=2), BODY),
        ('{"input": "hello"}', {"input": "hello"}),
        (json.dumps(MESSAGES, indent=1), MESSAGES),
        (jsonl(MESSAGES), MESSAGES),
        (jsonl(MESSAGES[:1]), MESSAGES[:1]),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\n \n\n"])
def test_every_form_reads_the_same_however_it_was_saved(read, caplog, text, expected, encoding, newline):
    assert read(f"\n{text}".replace("\n", newline).encode(encoding, "backslashreplace")) == expected
    assert not caplog.records


def test_a_dash_is_stdin(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(json.dumps(BODY).encode())))
    assert read_request("-") == BODY


@pytest.mark.parametrize("ascii_only", [True, False])
def test_a_last_line_torn_at_any_byte_is_skipped_with_a_warning(read, caplog, ascii_only):
    last = {"role": "user", "content": 'secret "你好" 🙂\n', "more": [True, None, -1.5e-7, {}]}
    line = json.dumps(last, ensure_ascii=ascii_only).encode()
    for end in range(1, len(line)):
        caplog.clear()
        assert read(jsonl(MESSAGES).encode(errors="backslashreplace") + line[:end]) == MESSAGES
        (warning,) = caplog.messages
        assert warning.endswith("talk.json: line 3: skipped, because it is cut short")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (" \n", "empty"),
        ('"secret"', "not a request body"),
        ('{\n"messages": [\n{"role": secret}]}', "line 3, column 10: not JSON"),
        ('{"messages": [{"content": "secret', "line 1, column 27: not JSON"),
        ('{"role": "user"}\n\n{"role": "secret\n{"role": "user"}', "line 3, column 10: not JSON"),
        ('{"role": "user"}\n{"role": secret, "a": 1}', "line 2, column 10: not JSON"),
        ('{"role": "user"}\nsecret', "line 2, column 1: not JSON"),
        ('{"role": "user"}\n["secret"]', "line 2: not a JSON object"),
        ('{"role": "user"}\n{"a": NaN}', "line 2: holds NaN"),
        (b'[\n"secret caf\xe9 "]', "line 2: not UTF-8 text"),
        ('{"role": "user"}\n{"a": ' + "[" * 200 + "]" * 200 + "}", "line 2: nested more than"),
        ("[" * 5000, "nested more than"),
        ([{"type": "summary", "leafUuid": "a"}], "the log holds no messages"),
        ([{"type": "session_meta", "payload": {}}], "the log holds no messages"),
        (
            [{"type": "session_meta", "payload": {}}, {"type": "response_item", "payload": "secret"}],
            "line 2: malformed",
        ),
        ([{"type": "user", "uuid": "a", "parentUuid": None, "message": {"content": [{}]}}], "line 1: malformed"),
        ([{"type": "user", "uuid": "a", "parentUuid": "a"}], "line 1: this record is its own ancestor"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_gets_one_line_with_its_cause_and_place(read, content, cause):
    with pytest.raises(InputError) as raised:
        read(content)
    _, said = str(raised.value).split("talk.json: ")
    assert said.startswith(cause)
    assert "\n" not in said
    assert "secret" not in said


def test_the_nesting_limit_is_exact(read):
    assert read("[" * MAX_DEPTH + "]" * MAX_DEPTH)
    with pytest.raises(InputError, match="nested"):
        read("[" * (MAX_DEPTH + 1) + "]" * (MAX_DEPTH + 1))


def test_a_missing_file_a_folder_and_a_huge_file_are_refused(tmp_path):
    huge = tmp_path / "huge"
    huge.touch()
    os.truncate(huge, (256 << 20) + 1)
    for path, cause in ((tmp_path / "gone", "gone: No such file"), (tmp_path, "directory"), (huge, "256 MiB")):
        with pytest.raises(InputError, match=cause):
            read_request(str(path))


# Claude Code


def text(words):
    return {"type": "text", "text": words}


def call(name):
    return {"type": "tool_use", "id": name, "name": "Read", "input": {}}


def result(name):
    return {"type": "tool_result", "tool_use_id": name, "content": f"from {name}"}


def user(uuid, parent, content, **more):
    return {"type": "user", "uuid": uuid, "parentUuid": parent, "message": {"role": "user", "content": content}, **more}


def reply(uuid, parent, block, id=None, model="claude-sonnet-4-5", **more):
    message = {"role": "assistant", "id": id or uuid, "model": model, "content": [block]}
    return {"type": "assistant", "uuid": uuid, "parentUuid": parent, "message": message, **more}


def turns(*contents):
    return [{"role": ("user", "assistant")[index % 2], "content": blocks} for index, blocks in enumerate(contents)]


def test_claude_code_gives_the_live_branch_alone(read):
    log = [
        {"type": "queue-operation", "sessionId": "s"},
        user("u1", None, "start"),
        reply("a1", "u1", text("ready")),
        user("old", "a1", "rewound"),
        reply("old reply", "old", text("forgotten")),
        user("u2", "a1", "again"),
        reply("failed", "u2", text("API Error"), model="<synthetic>", isApiErrorMessage=True),
        {"type": "system", "uuid": "note", "parentUuid": "failed", "content": "for the terminal"},
        reply("blank", "note", text("\n"), id="a2"),
        reply("a2", "blank", text("done")),
        user("side", None, "a subagent's task", isSidechain=True),
        reply("side reply", "side", text("found"), model="claude-haiku-4-5", isSidechain=True),
        user("u1", None, "start"),
    ]
    expected = turns([text("start")], [text("ready")], [text("again")], [text("done")])
    assert read(log) == {"model": "claude-sonnet-4-5", "messages": expected}


@pytest.mark.parametrize("finished", ["xy", "yx"])
def test_claude_code_joins_a_split_reply_and_its_parallel_results(read, finished):
    thinking = {"type": "thinking", "thinking": "", "signature": "c2ln"}
    log = [
        user("u", None, "read both"),
        reply("t", "u", thinking, id="m"),
        reply("x", "t", call("x"), id="m"),
        reply("y", "x", call("y"), id="m"),
        *(user(f"{name} result", name, [result(name)]) for name in finished),
        reply("end", f"{finished[-1]} result", text("done")),
    ]
    calls, results = [thinking, call("x"), call("y")], [result("x"), result("y")]
    assert read(log)["messages"] == turns([text("read both")], calls, results, [text("done")])


def test_claude_code_answers_an_interrupted_call_and_keeps_attached_words(read):
    queued = {"type": "queued_command", "prompt": "use tabs"}
    log = [
        user("u", None, "go"),
        reply("x", "u", call("x")),
        {"type": "attachment", "uuid": "q", "parentUuid": "x", "attachment": queued},
        {"type": "attachment", "uuid": "r", "parentUuid": "q", "rendered": [{"content": "a reminder"}]},
        user("u2", "never written", "go on"),
    ]
    *before, last = read(log)["messages"]
    stub, *words = last["content"]
    assert before == turns([text("go")], [call("x")])
    assert (stub["tool_use_id"], stub["is_error"]) == ("x", True)
    assert words == [text("use tabs"), text("a reminder"), text("go on")]


@pytest.mark.parametrize(
    "kept",
    [
        {},
        {"preservedMessages": {"anchorUuid": "summary", "uuids": ["x", "r"]}},
        {"preservedSegment": {"anchorUuid": "summary", "headUuid": "x", "tailUuid": "r"}},
    ],
)
def test_claude_code_starts_from_its_own_last_compaction(read, kept):
    log = [
        user("u", None, "long ago"),
        reply("x", "u", call("x")),
        user("r", "x", [result("x")]),
        {"type": "system", "uuid": "b", "parentUuid": None, "logicalParentUuid": "r", "compactMetadata": kept},
        user("summary", "b", "so far", isCompactSummary=True),
        user("u2", "summary", "next"),
    ]
    with_kept = turns([text("so far")], [call("x")], [result("x"), text("next")])
    assert read(log)["messages"] == (with_kept if kept else turns([text("so far"), text("next")]))
    assert read(log, whole=True)["messages"] == turns([text("long ago")], [call("x")], [result("x"), text("next")])


@pytest.mark.parametrize("named", ["a", "never written", "u2", None])
def test_the_whole_of_a_claude_code_log_survives_a_wrong_link_to_its_past(read, named):
    compaction = [
        {"type": "system", "uuid": "b", "parentUuid": None, "logicalParentUuid": named, "compactMetadata": {}},
        user("summary", "b", "so far", isCompactSummary=True),
        user("u2", "summary", "next"),
    ]
    log = [user("u", None, "long ago"), reply("a", "u", text("done")), *compaction]
    assert read(log, whole=True)["messages"] == turns([text("long ago")], [text("done")], [text("next")])
    assert read(compaction, whole=True)["messages"] == turns([text("so far"), text("next")])


def test_a_subagents_own_file_is_its_conversation(read):
    assert read([user("u", None, "look", isSidechain=True)]) == {"messages": turns([text("look")])}


# Codex CLI


def said(words, role="user"):
    kind = "output_text" if role == "assistant" else "input_text"
    return {"type": "message", "role": role, "content": [{"type": kind, "text": words}]}


def rollout(*entries):
    head = [("session_meta", {"base_instructions": {"text": "Be brief."}}), ("turn_context", {"model": "gpt-5"})]
    pairs = [entry if isinstance(entry, tuple) else ("response_item", entry) for entry in entries]
    return [{"type": kind, "payload": payload} for kind, payload in head + pairs]


def test_codex_gives_the_items_it_would_send(read):
    items = [
        said("list the files"),
        {"type": "reasoning", "id": "rs", "summary": [], "content": None, "encrypted_content": "c2ln"},
        {"type": "function_call", "call_id": "c", "name": "shell", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "a.txt"},
    ]
    logged = [{**item, "internal_chat_message_metadata_passthrough": {}} for item in items]
    noise = [("event_msg", {"type": "token_count"}), {"type": "ghost_snapshot"}, ("turn_context", {"model": "gpt-5.5"})]
    assert read(rollout(*logged, *noise)) == {"model": "gpt-5.5", "instructions": "Be brief.", "input": items}


@pytest.mark.parametrize("compacted", [{"message": "so far"}, {"replacement_history": [said("task"), said("so far")]}])
def test_codex_starts_from_its_own_last_compaction(read, compacted):
    log = rollout(said("task"), said("work", "assistant"), ("compacted", compacted), said("next"))
    assert read(log)["input"] == [said("task"), said("so far"), said("next")]
    assert read(log, whole=True)["input"] == [said("task"), said("work", "assistant"), said("next")]


def test_the_whole_of_a_codex_log_leaves_out_the_reply_that_was_its_summary(read):
    before, compacted = [said("task"), said("work", "assistant")], ("compacted", {"message": "Notes:\nso far"})
    assert read(rollout(*before, said("so far", "assistant"), compacted), whole=True)["input"] == before
    assert read(rollout(compacted), whole=True)["input"] == [said("Notes:\nso far")]


def test_codex_forgets_turns_that_were_rolled_back(read):
    kept = [said("one"), said("first", "assistant")]
    undone = [said("two"), said("second", "assistant"), said("<turn_aborted>\nstopped\n</turn_aborted>")]
    log = rollout(*kept, *undone, ("event_msg", {"type": "thread_rolled_back", "num_turns": 1}), said("three"))
    assert read(log)["input"] == [*kept, said("three")]


def test_codex_answers_an_interrupted_call(read):
    patch = {"type": "custom_tool_call", "call_id": "c", "name": "apply_patch", "input": ""}
    _, _, stub, _ = read(rollout(said("go"), patch, said("stop")))["input"]
    assert (stub["type"], stub["call_id"]) == ("custom_tool_call_output", "c")


THREAD = "00000000-0000-7000-8000-000000000001"
FORK = [
    {"type": "session_meta", "payload": {"history_base": {"thread_id": THREAD, "end_ordinal_exclusive": 3}}},
    {"type": "response_item", "payload": said("forked")},
]


def test_a_codex_fork_inherits_its_parents_history_up_to_the_fork(tmp_path):
    parent = [{**record, "ordinal": n} for n, record in enumerate(rollout(said("shared"), said("later")))]
    for day, name, records in (("01", f"rollout-0-{THREAD}.jsonl", parent), ("02", "fork.jsonl", FORK)):
        path = tmp_path / "sessions/2027/01" / day / name
        path.parent.mkdir(parents=True)
        path.write_text(jsonl(records))
    expected = {"model": "gpt-5", "instructions": "Be brief.", "input": [said("shared"), said("forked")]}
    assert read_request(str(path)) == expected


def test_a_codex_fork_without_a_sound_parent_is_refused(read, tmp_path):
    with pytest.raises(InputError, match=f"forked from rollout {THREAD}: its file is missing"):
        read(FORK)
    (tmp_path / f"rollout-0-{THREAD}.jsonl").write_text(jsonl(FORK))
    with pytest.raises(InputError, match="its own ancestor"):
        read(FORK)


def test_a_log_gathered_into_an_array_reads_the_same(read):
    for log in (rollout(said("go")), [user("u", None, "go")]):
        assert read(json.dumps(log)) == read(log)
