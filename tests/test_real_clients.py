"""Opt-in: real agents and a real model server, through the real commands. Nothing leaves loopback.

FOLDLOG_TEST_CLIENTS names a folder that holds `codex` and `claude`, such as node_modules/.bin.
FOLDLOG_TEST_LLAMA_URL is the origin of a llama.cpp server with a small window.
"""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest
from fake_provider import Call, FakeProvider, Reply, count_text
from sdk_agent import SUMMARY, is_summary, sdk_client, steps_of, summaries_of

FOLDLOG = [sys.executable, "-m", "foldlog"]
CLIENTS, LLAMA_URL = os.environ.get("FOLDLOG_TEST_CLIENTS"), os.environ.get("FOLDLOG_TEST_LLAMA_URL")
WINDOW = 64_000
_QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_TELEMETRY",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
)
_CODEX = """
check_for_update_on_startup = false
model = "fake"
{provider}
[analytics]
enabled = false
[feedback]
enabled = false
[features]
plugins = false
apps = false
"""
_OWN_PROVIDER = """model_provider = "own"
[model_providers.own]
name = "own"
base_url = "{url}/v1"
env_key = "CODEX_API_KEY"
"""

needs_clients = pytest.mark.skipif(not CLIENTS, reason="set FOLDLOG_TEST_CLIENTS to a folder with codex and claude")


class ToolLoop:
    """Has the agent read one file after another, until it has read three windows of them."""

    def __init__(self, folder):
        self.folder, self.files, self.tokens = folder, 0, 0

    def __call__(self, request):
        if is_summary(request):
            return SUMMARY
        if not request.body.get("tools"):
            return "A title"
        if self.files:
            seen = re.findall(rf"file {self.files} line \d+: [a-z ]+", request.text)
            assert seen, "the newest result did not arrive"
            self.tokens += count_text("\n".join(seen))
        if self.tokens >= 3 * WINDOW:
            return Reply("all done", thinking="That was the last.")
        self.files += 1
        path = self.folder / f"{self.files}.txt"
        path.write_text("".join(f"file {self.files} line {n}: {'some plain words ' * 5}\n" for n in range(90)))
        call = Call("Read", {"file_path": str(path)})
        return Reply(
            "Next.", [call if request.api == "anthropic" else Call("exec_command", {"cmd": f"cat {path}"})], "Hm."
        )


@contextmanager
def proxy_for(upstream, store, log):
    command = [*FOLDLOG, "serve", "--upstream", upstream, "--port", "0", "--store", store]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as proxy:
        try:
            yield re.search(r"serving (\S+)", proxy.stderr.readline())[1]
        finally:
            proxy.terminate()
            log += proxy.stderr.read().splitlines()


@needs_clients
@pytest.mark.parametrize("setup", ["claude", "codex", "codex with its built-in provider"])
def test_a_real_agent_reads_three_windows_of_files(setup, tmp_path):
    home, work = tmp_path / "home", tmp_path / "work"
    (home / ".codex").mkdir(parents=True)
    work.mkdir()
    loop = ToolLoop(work)
    with FakeProvider(loop, window=WINDOW) as provider:
        choice = _OWN_PROVIDER if setup == "codex" else 'openai_base_url = "{url}/v1"'
        (home / ".codex/config.toml").write_text(_CODEX.format(provider=choice.format(url=provider.url)))
        environment = dict.fromkeys(_QUIET, "1") | {
            "PATH": f"{Path(CLIENTS).resolve()}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(home),
            "ANTHROPIC_BASE_URL": provider.url,
            "ANTHROPIC_API_KEY": "dummy",
            "CODEX_API_KEY": "dummy",
            "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "8000",
        }
        agent = (
            ["claude", "-p"] if setup == "claude" else ["codex", "exec", "--skip-git-repo-check", "-c", "model=fake"]
        )
        command = [*FOLDLOG, "run", "--window", str(WINDOW), "--", *agent, "Read the files."]
        result = subprocess.run(
            command, env=environment, cwd=work, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=240
        )
    log = re.findall(r"foldlog: .*", result.stderr)
    cached = [round(request.cached / request.tokens, 3) for request in summaries_of(provider)]
    print(f"{setup}: {loop.files} files, {loop.tokens} tokens, {len(log)} compactions, summaries cached {cached}")
    assert provider.refusals == []
    assert (result.returncode, result.stdout.strip()) == (0, "all done"), result.stderr[-2000:]
    assert SUMMARY in steps_of(provider)[-1].text
    assert all(line.startswith("foldlog: compacted") and "fallback" not in line for line in log), log
    assert min(cached) >= 0.9


@pytest.mark.skipif(not LLAMA_URL, reason="set FOLDLOG_TEST_LLAMA_URL to a llama.cpp server with a small window")
def test_a_chat_with_llama_cpp_runs_to_five_windows_with_none_configured(tmp_path):
    window = httpx2.get(f"{LLAMA_URL}/props").json()["default_generation_settings"]["n_ctx"]
    history, log, tokens = [], [], 0
    with proxy_for(LLAMA_URL, str(tmp_path / "store.db"), log) as url, sdk_client("chat", url, timeout=600) as client:
        while tokens < 5 * window:
            notes = " ".join(
                f"On day {len(history) + n} the ferry left late and the harbour was calm." for n in range(18)
            )
            history.append({"role": "user", "content": f"{notes} How was the harbour?"})
            text = client.chat.completions.create(model="m", messages=history, max_tokens=12).choices[0].message.content
            history.append({"role": "assistant", "content": text})
            whole = "\n".join(message["content"] for message in history)
            tokens = len(httpx2.post(f"{LLAMA_URL}/tokenize", json={"content": whole}).json()["tokens"])
    print(f"{tokens} tokens through a window of {window}", *log, sep="\n")
    assert any("compacted" in line for line in log)
    assert not any("overflow" in line or "forwarded" in line for line in log)
