"""Recorded conversations for the tests of `replay` and the report, and a way to run the command on them."""

import contextlib
import io
import json
import logging
import sys
from typing import NamedTuple
from unittest import mock

from foldlog import cli


def recording(steps, dialect="chat", model=None, filler="word " * 150):
    """The user speaks at every fifth step. Each step reads the file just named, but the last goes back to the first."""
    messages = []
    for n in range(steps):
        if n % 5 == 0:
            messages.append({"role": "user", "content": f"Request {n}: please keep the tests green."})
        path = f"module_{0 if n == steps - 1 else n - 1}.py" if n else "start"
        messages += _step(dialect, f"c{n}", {"path": path}, f"see module_{n}.py {filler}")
    messages.append({"role": "assistant", "content": "Done."})
    system = "You maintain a small library. " * 10
    body = {
        "chat": {"messages": [{"role": "system", "content": system}, *messages]},
        "anthropic": {"system": system, "messages": messages},
        "responses": {"instructions": system, "input": messages},
    }[dialect]
    return {"model": model, **body} if model else body


def _step(dialect, id, arguments, result):
    function = {"name": "read", "arguments": json.dumps(arguments, separators=(",", ":"))}
    if dialect == "chat":
        return [
            {"role": "assistant", "content": "Reading.", "tool_calls": [{"id": id, "function": function}]},
            {"role": "tool", "tool_call_id": id, "content": result},
        ]
    if dialect == "anthropic":
        call = {"type": "tool_use", "id": id, "name": "read", "input": arguments}
        return [
            {"role": "assistant", "content": [{"type": "text", "text": "Reading."}, call]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": result}]},
        ]
    return [
        {"role": "assistant", "content": "Reading."},
        {"type": "function_call", "call_id": id, **function},
        {"type": "function_call_output", "call_id": id, "output": result},
    ]


def saved(path, request):
    path.write_text(json.dumps(request))
    return path


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


def foldlog(*arguments):
    """The command's real entry point, in this process."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["foldlog", *map(str, arguments)]),
        mock.patch.object(logging.getLogger("foldlog"), "handlers", []),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            cli.main()
        except SystemExit as stop:
            code = stop.code
    if isinstance(code, str):
        code, _ = 1, err.write(code)
    return Outcome(code, out.buffer.getvalue().decode(), err.getvalue())
