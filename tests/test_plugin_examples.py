"""The frameworks' examples, run as they stand against the strict provider."""

import asyncio
import runpy
from pathlib import Path

import frameworks  # noqa: F401  (turns tracing off)
import pytest
from archive_task import CHECKPOINT, Model, steps
from fake_provider import Call, FakeProvider

EXAMPLES = Path(__file__).parent.parent / "examples"
FILES = ("header.py", "_header_value_parser.py", "message.py", "policy.py", "feedparser.py")


@pytest.mark.parametrize("framework", ["langchain", "pydantic_ai", "openai_agents"])
def test_example(framework, monkeypatch, capsys):
    script = Model(Call("read_file", {"name": name}) for name in FILES)
    with FakeProvider(script) as provider, asyncio.Runner():
        for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE"):
            monkeypatch.setenv(name, provider.base_url("chat"))
        monkeypatch.setenv("OPENAI_API_KEY", "x")
        monkeypatch.delenv("OPENAI_MODEL", raising=False)
        runpy.run_path(str(EXAMPLES / f"{framework}_agent.py"))
    printed = capsys.readouterr().out
    assert "compacted " in printed and printed.endswith("Done.\n")
    assert "[foldlog: " in steps(provider)[-1].text or CHECKPOINT in steps(provider)[-1].text
    assert provider.refusals == []
