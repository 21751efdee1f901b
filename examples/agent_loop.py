"""A small tool loop on `Session` and `CompactService`: an agent that answers a question about the current folder.

    uv run python examples/agent_loop.py "Where are settings validated?" --model MODEL --window 32000

It speaks Chat Completions to OPENAI_BASE_URL, with OPENAI_API_KEY.
"""

import argparse
import json
from pathlib import Path

from openai import OpenAI

from foldlog import ChatSummarizer, CompactContext, CompactService, LayeredCompaction, Session

SYSTEM = "Answer the user's question about the files in the current folder."
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "look",
            "description": "List a folder, or read a file.",
            "parameters": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
        },
    }
]


def look(arguments: str) -> str:
    try:
        path = Path(json.loads(arguments)["path"]).resolve()
        if any(part.startswith(".") for part in path.relative_to(Path.cwd()).parts):
            return "Error: hidden files are off limits"
        return "\n".join(sorted(entry.name for entry in path.iterdir())) if path.is_dir() else path.read_text("utf-8")
    except (OSError, ValueError, KeyError) as error:
        return f"Error: {error}"


def answer(question: str, model: str, session: Session, compaction: CompactService) -> str:
    client = OpenAI()
    with session.turn():
        session.add({"role": "user", "content": question})
        while True:
            # Before every step and outside any. The request is derived once, after it.
            compaction.before_step(session, CompactContext(model=model, system=SYSTEM, tools=TOOLS))
            with session.step():
                messages = [{"role": "system", "content": SYSTEM}, *session.messages()]
                reply = client.chat.completions.create(model=model, messages=messages, tools=TOOLS).choices[0].message
                session.add(reply)
                for call in reply.tool_calls or []:
                    session.add({"role": "tool", "tool_call_id": call.id, "content": look(call.function.arguments)})
            if not reply.tool_calls:
                return reply.content


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("question")
    parser.add_argument("--model", required=True)
    parser.add_argument("--window", type=int)
    arguments = parser.parse_args()
    service = LayeredCompaction(window=arguments.window, summarizer=ChatSummarizer(), on_compaction=print)
    print(answer(arguments.question, arguments.model, Session(), service))
