"""What was already done, and which calls failed."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from foldlog.content import ToolCall, ToolResult
from foldlog.frames import Count, one_line
from foldlog.jsonio import decode

_KEPT = 2000
_LATEST = 6  # shown whatever they are, with how they ended
_PATH_KEY = re.compile(r"(?:^|_)(?:path|file|filename|filepath|url|uri)$|[a-z]Path$")
_ONLY_LOOKS = re.compile(
    r"(?:^|[_.])(?:read|get|list|ls|search|grep|glob|find|view|look|fetch|think|todo)", re.IGNORECASE
)
_FAILURE = re.compile(
    r"\A\W{0,3}(?:tool_use_error|error|fatal|failed|exception|traceback)\b"
    r"|\b(?:exit(?:ed with)? (?:code|status)|exit_code\W?)[:= ]{1,3}[1-9]",
    re.IGNORECASE,
)
_CHANGE_DIRECTORY = re.compile(r"\Acd \S+ && ")


@dataclass(slots=True)
class Action:
    number: int
    tool: str
    detail: str
    subject: str  # under which its names are listed: its file, or else the call itself
    times: int = 1
    failed: bool = False
    outcome: str = ""


class Actions:
    def __init__(self) -> None:
        self._actions: dict[tuple[str, str], Action] = {}  # oldest first; a repeat moves to the end
        self._open: dict[str, Action] = {}
        self._totals: Counter[str] = Counter()

    def add_call(self, number: int, call: ToolCall) -> tuple[Action, str]:
        """Returns the action, and the text of its arguments without JSON's escapes."""
        try:
            arguments = decode(call.arguments)
        except ValueError:
            arguments = call.arguments
        tool = one_line(call.name, 64)
        path, detail = _describe(arguments)
        action = Action(number, tool, detail, path or f"{tool} {one_line(detail, 48)}")
        earlier = self._actions.pop((tool, detail), None)
        action.times += earlier.times if earlier else 0
        self._actions[tool, detail] = self._open[call.id] = action
        self._totals[tool] += 1
        if len(self._actions) > _KEPT:
            del self._actions[next(iter(self._actions))]
        return action, "\n".join(_leaves(arguments))

    def add_result(self, result: ToolResult, text: str) -> str:
        """Returns the subject of the call that it answers."""
        action = self._open.pop(result.call_id, None)
        if action is None:
            return "tool results"
        action.outcome = text[:400]
        action.failed = result.is_error or bool(_FAILURE.search(text[:80]) or _FAILURE.search("x" + text[-60:]))
        return action.subject

    def render(self, tokens: int, count: Count) -> str:
        """The latest, then those that changed something or failed, then those that only looked."""
        newest = list(reversed(self._actions.values()))
        rest = sorted(newest[_LATEST:], key=lambda action: not action.failed and bool(_ONLY_LOOKS.search(action.tool)))
        totals = "In all: " + ", ".join(f"{tool} ×{times}" for tool, times in self._totals.most_common(8)) + "."
        tokens -= count(totals)
        lines: dict[int, str] = {}
        for rank, action in enumerate(newest[:_LATEST] + rest):
            line = _line(action, with_outcome=action.failed or (rank < _LATEST and not _ONLY_LOOKS.search(action.tool)))
            tokens -= count(line) + 1
            if tokens < 0:
                break
            lines[id(action)] = line
        shown = [lines[id(action)] for action in self._actions.values() if id(action) in lines]
        return "\n".join(shown if len(shown) in (0, len(newest)) else [*shown, totals])


def _line(action: Action, *, with_outcome: bool) -> str:
    line = f"#{action.number} {action.tool} {action.detail}".rstrip()
    if action.times > 1:
        line += f" (×{action.times})"
    if action.failed:
        line += " FAILED" if action.times == 1 else " last FAILED"
    return f"{line} → {one_line(action.outcome, 70)}" if with_outcome and action.outcome.strip() else line


def _describe(arguments: Any) -> tuple[str, str]:
    """The file that a call is about, if any, and the call in a line."""
    if not isinstance(arguments, dict):
        return "", one_line(" ".join(_leaves(arguments)), 110)
    path = next((v for key, v in arguments.items() if isinstance(v, str) and v and _PATH_KEY.search(key)), "")
    if path:
        words = [v for v in arguments.values() if isinstance(v, str) and v != path and len(v) < 30 and " " not in v]
        path = one_line(path, 200)
        return path, " ".join([*(one_line(word, 30) for word in words[:1] if word), path])
    command = arguments.get("command") or arguments.get("cmd")
    if command:
        return "", one_line(_CHANGE_DIRECTORY.sub("", " ".join(_leaves(command))), 110)
    return "", one_line(", ".join(f"{key}={' '.join(_leaves(v))[:60]}" for key, v in arguments.items()), 140)


def _leaves(value: Any) -> list[str]:
    found, waiting = [], [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict | list):
            waiting += reversed(item.values() if isinstance(item, dict) else item)
        elif item is not None:
            found.append(str(item))
    return found
