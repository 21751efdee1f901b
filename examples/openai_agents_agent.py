"""An OpenAI Agents SDK agent reads Python's `email` package, several times its budget, and answers a question.

    pip install ".[openai-agents]"  # in a clone of foldlog
    OPENAI_API_KEY=... python examples/openai_agents_agent.py

OPENAI_BASE_URL and OPENAI_MODEL choose another server or model.
"""

import email
import os
from pathlib import Path

from agents import Agent, Runner, function_tool

from foldlog.integrations.openai_agents import Compaction

SOURCE = Path(email.__file__).parent
FILES = {path.name: path for path in sorted(SOURCE.glob("*.py"))}
MODEL = os.environ.get("OPENAI_MODEL", "gpt-6.1-terra")
TASK = f"Read each of {', '.join(FILES)}. Then say which of them decides where a long header is folded."


@function_tool
def read_file(name: str) -> str:
    """Read one file of the package."""
    return FILES[name].read_text(encoding="utf-8") if name in FILES else "There is no such file."


def show(report):
    print(f"compacted {report.tokens_before} tokens to {report.tokens_after}")


compaction = Compaction(budget=24_000, on_compaction=show)
agent = Agent("Reader", model=MODEL, tools=[read_file, *compaction.tools])
print(Runner.run_sync(agent, TASK, max_turns=60, **compaction.run_options()).final_output)
