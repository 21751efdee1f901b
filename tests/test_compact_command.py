"""`foldlog compact`, and the example loop, each run as a user runs it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from fake_provider import Call, FakeProvider, Reply, in_order
from histories import body, checkpoint_in, prose, user, work

EXAMPLES = Path(__file__).parent.parent / "examples"
SAMPLE = EXAMPLES / "conversation.json"


def compact(*arguments, stdin=b"", **environment):
    command = [sys.executable, "-m", "foldlog", "compact", *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, env=os.environ | environment)


def test_the_sample_compacts_with_no_model_to_the_checkpoint_in_the_docs():
    done = compact(SAMPLE, "--window", 8000)
    fitted = json.loads(done.stdout)
    FakeProvider(window=8000).check("chat", fitted)
    assert "Never edit anything under migrations/" in checkpoint_in(fitted)
    assert checkpoint_in(fitted) in (EXAMPLES.parent / "docs/checkpoint.md").read_text("utf-8")
    assert [line.split()[0] for line in done.stderr.decode().splitlines()] == ["before", "after", "folded"]


def test_json_lines_on_stdin_go_to_a_file_with_their_odd_characters(tmp_path):
    messages = [user("café \ud83d"), *work("anthropic", 2)]
    lines = "\ufeff" + "\r\n\r\n".join(map(json.dumps, messages))
    done = compact("-", "--window", 8000, "-o", tmp_path / "out.json", stdin=lines.encode())
    assert (done.returncode, done.stdout) == (0, b"")
    assert json.loads((tmp_path / "out.json").read_bytes()) == messages


def test_a_model_writes_the_summary_with_the_key_from_the_environment():
    with FakeProvider("What the model wrote.") as provider:
        options = "--window", 8000, "--model", "small", "--base-url", provider.base_url("chat")
        done = compact(SAMPLE, *options, OPENAI_API_KEY="from-env")
    assert "What the model wrote." in checkpoint_in(json.loads(done.stdout))
    assert {(r.model, r.headers["authorization"]) for r in provider.requests} == {("small", "Bearer from-env")}
    assert b"with small" in done.stderr


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (
            '[{"role": "user", "content": "a"}, {"role": "tool"}]',
            ["--window", 8000],
            "in.json: message 1: 'tool_call_id'",
        ),
        ('{"messages": [', ["--window", 8000], "in.json"),
        (json.dumps([user("a")]), [], "in.json: the request names no model"),
        (json.dumps(body("chat", [user("a")], system=prose(900))), ["--window", 900], "system prompt takes"),
        (json.dumps([user("a")]), ["--window", 8000, "-o", "FILE"], "overwrite"),
    ],
    ids=["message", "json", "no window", "no room", "overwrite"],
)
def test_bad_input_gets_one_line_and_the_file_is_untouched(tmp_path, content, options, cause):
    path = tmp_path / "in.json"
    path.write_text(content)
    done = compact(path, *(path if option == "FILE" else option for option in options))
    (line,) = done.stderr.decode().splitlines()
    assert cause in line
    assert (done.returncode, done.stdout, path.read_text()) == (1, b"", content)


def test_the_example_loop_outlives_its_window(tmp_path):
    (tmp_path / "notes.txt").write_text(prose(700))
    agent = in_order(*[Reply(calls=[Call("look", {"path": "notes.txt"})])] * 20, "They are notes.")
    with FakeProvider(
        lambda request: agent(request) if "tools" in request.body else "Read the notes.", window=4000
    ) as p:
        environment = os.environ | {"OPENAI_BASE_URL": p.base_url("chat"), "OPENAI_API_KEY": "k"}
        command = [sys.executable, EXAMPLES / "agent_loop.py", "What is here?", "--model", "fake", "--window", "4000"]
        output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert output.endswith("They are notes.\n")
    assert output.count("CompactionReport") >= 3
    assert not p.refusals
