"""`foldlog serve`, `run` and `mcp`, as processes."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from fake_provider import FakeProvider, Reply
from sdk_agent import Agent, script, sdk_client

from foldlog import Compactor, SettingError
from foldlog.proxy.launch import redirected

FOLDLOG = [sys.executable, "-m", "foldlog"]
# Calls both APIs where the environment says that they are.
_CLIENT = """
import json, os, sys, urllib.request
body = json.dumps({"model": "fake", "max_tokens": 9, "messages": [{"role": "user", "content": "hi " * 9000}]}).encode()
for url in (os.environ["OPENAI_BASE_URL"] + "/chat/completions", os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"):
    urllib.request.urlopen(url, body)
print(sys.argv[1:])
sys.exit(7)
"""


@pytest.fixture
def environment(tmp_path):
    return {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}


def test_serve_logs_compactions_keeps_a_private_store_and_lets_a_stream_finish(environment, tmp_path):
    with FakeProvider(script(), window=8000, advertise="max_model_len") as provider:
        command = [*FOLDLOG, "serve", "--upstream", provider.url, "--port", "0"]
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as proxy:
            try:
                url = re.search(r"serving (http://127\.0\.0\.1:\d+)", proxy.stderr.readline())[1]
                with sdk_client("chat", url, key="secret-key") as client:
                    agent = Agent("chat", client).steps(9, size=4000)
                    provider.script = Reply("word " * 40, event_delay=0.06)
                    stream = client.chat.completions.create(**agent.request(), stream=True)
                    proxy.send_signal(signal.SIGTERM)
                    assert "".join(chunk.choices[0].delta.content or "" for chunk in stream) == "word " * 40
                assert proxy.wait(10) == 0
            finally:
                proxy.kill()
            lines = proxy.stderr.read().splitlines()
    assert [line.split()[:2] for line in lines] == [["foldlog:", "compacted"]]
    [store] = tmp_path.rglob("store.db*")
    assert store.stat().st_mode & 0o077 == 0
    assert b"quick brown fox" in store.read_bytes()
    assert b"secret-key" not in store.read_bytes()


def test_run_stands_in_front_of_each_apis_own_server_and_gives_the_commands_status(environment):
    with FakeProvider(window=4000) as chat, FakeProvider(window=4000) as messages:
        environment |= {"OPENAI_BASE_URL": chat.base_url("chat"), "ANTHROPIC_BASE_URL": messages.url}
        command = [*FOLDLOG, "run", "--window", "4000", "--", sys.executable, "-c", _CLIENT, "--window", "-x"]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stdout) == (7, "['--window', '-x']\n"), result.stderr
    assert [[request.api for request in server.requests] for server in (chat, messages)] == [["chat"], ["anthropic"]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["serve", "--upstream", "http://localhost:8787"], "this proxy itself"),
        (["run", "absent-agent"], "no such command"),
    ],
)
def test_a_mistake_is_named_and_makes_no_store(arguments, cause, environment, tmp_path):
    result = subprocess.run([*FOLDLOG, *arguments], env=environment, capture_output=True, text=True, timeout=30)
    assert (result.returncode, cause in result.stderr, list(tmp_path.iterdir())) == (1, True, [])


def launch(command, environment, upstream=None):
    """Nothing is started: a proxy's origin is shown as its upstream's in brackets."""
    return redirected(command, environment, upstream, lambda origin: f"[{origin}]")


@pytest.mark.parametrize(
    ("upstream", "anthropic", "openai"),
    [
        (None, "[https://api.anthropic.com]", "[https://api.openai.com]/v1"),
        ("http://localhost:9/", "[http://localhost:9]", "[http://localhost:9]/v1"),
        ("https://gateway.example/api/v1", "[https://gateway.example]/api", "[https://gateway.example]/api/v1"),
    ],
)
def test_where_a_command_is_pointed(upstream, anthropic, openai):
    _, changed = launch(["agent"], {"NO_PROXY": "intranet"}, upstream)
    assert (changed["ANTHROPIC_BASE_URL"], changed["OPENAI_BASE_URL"]) == (anthropic, openai)
    assert changed["NO_PROXY"] == "intranet,127.0.0.1"


@pytest.mark.parametrize(
    ("config", "login", "setting"),
    [
        ("", "an API key", 'openai_base_url="[https://api.openai.com]/v1"'),
        ("", "ChatGPT", 'openai_base_url="[https://chatgpt.com]/backend-api/codex"'),
        ('\ufeffopenai_base_url = "http://localhost:9/v1"', "ChatGPT", 'openai_base_url="[http://localhost:9]/v1"'),
        (
            'model_provider = "own"\n[model_providers.own]\nbase_url = "http://localhost:9/x"',
            "ChatGPT",
            'model_providers.own.base_url="[http://localhost:9]/x"',
        ),
    ],
)
def test_codex_is_pointed_through_its_own_settings(config, login, setting, tmp_path):
    codex = tmp_path / "codex"
    codex.write_text(f"#!/bin/sh\necho Logged in using {login} >&2\n")
    codex.chmod(0o700)
    (tmp_path / "config.toml").write_text(config)
    command, _ = launch([str(codex), "exec", "go"], {"CODEX_HOME": str(tmp_path)})
    assert command[1:] == ["-c", setting, "exec", "go"]


@pytest.mark.parametrize("config", ["not toml", 'model_provider = "absent"'])
def test_codex_settings_that_lead_nowhere_are_named(config, tmp_path):
    (tmp_path / "config.toml").write_text(config)
    with pytest.raises(SettingError, match=r"config\.toml"):
        launch(["codex"], {"CODEX_HOME": str(tmp_path)})


def test_mcp_recalls_behind_an_id_and_only_there(tmp_path):
    from mcp import ClientSession, StdioServerParameters, stdio_client

    store = str(tmp_path / "store.db")
    history = [
        {"role": ("user", "assistant")[n % 2], "content": f"note-{n}-\ud800 " + "words " * 300} for n in range(21)
    ]
    with Compactor(4000, store=store) as compactor:
        id = re.search(r"\b[0-9a-f]{32}\b", json.dumps(compactor.fit(history)))[0]

    async def converse():
        server = StdioServerParameters(command=sys.executable, args=[*FOLDLOG[1:], "mcp", "--store", store])
        with Path(os.devnull).open("w") as errors:
            async with stdio_client(server, errors) as streams, ClientSession(*streams) as session:
                await session.initialize()
                calls = [
                    ("history_search", {"id": id, "query": "note-3-"}),
                    ("history_read", {"id": id, "message": 4}),
                    ("history_read", {"id": "0" * 32, "message": 4}),
                    ("history_search", {"query": "note"}),
                    ("sessions", {}),
                ]
                return (await session.list_tools()).tools, [await session.call_tool(*call) for call in calls]

    tools, results = asyncio.run(converse())
    assert [tool.name for tool in tools] == ["history_search", "history_read", "compact"]
    assert [result.is_error for result in results] == [False, False, True, True, True]
    assert ["note-3-" in result.content[0].text for result in results] == [True, True, False, False, False]
