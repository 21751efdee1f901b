"""A Pydantic AI agent reads Python's `email` package, several times its budget, and answers a question.

    pip install ".[pydantic-ai]" openai  # in a clone of foldlog
    OPENAI_API_KEY=... python examples/pydantic_ai_agent.py

OPENAI_BASE_URL and OPENAI_MODEL choose another server or model.
"""

import email
import os
from pathlib import Path

from pydantic_ai import Agent

from foldlog.integrations.pydantic_ai import Compaction

SOURCE = Path(email.__file__).parent
FILES = {path.name: path for path in sorted(SOURCE.glob("*.py"))}
MODEL = os.environ.get("OPENAI_MODEL", "gpt-6.1-terra")
TASK = f"Read each of {', '.join(FILES)}. Then say which of them decides where a long header is folded."


def read_file(name: str) -> str:
    """Read one file of the package."""
    return FILES[name].read_text(encoding="utf-8") if name in FILES else "There is no such file."


def show(report):
    print(f"compacted {report.tokens_before} tokens to {report.tokens_after}")


compaction = Compaction(budget=24_000, on_compaction=show)
agent = Agent(f"openai:{MODEL}", tools=[read_file], capabilities=[compaction])
print(agent.run_sync(TASK).output)
