"""What was already done, and which calls failed."""

import re
from collections import Counter
from itertools import islice
from typing import Any, Literal

from msgspec import Struct

from foldlog.compaction.layered.checkpoint.root import Root
from foldlog.content import ToolCall, ToolResult
from foldlog.frames import Count, clip, one_line
from foldlog.jsonio import decode

_KEPT = 2000
_PARAMETERS = 8
_LATEST = 3  # shown whatever they are
_DETAIL, _OUTCOME = 300, 160  # characters
_PATH_KEY = re.compile(r"(?:^|_)(?:path|file|filename|filepath|url|uri)$|[a-z]Path$")
_LOOKING_TOOL = re.compile(r"(?:^|[_.])(?:read|get|list|ls|search|grep|glob|find|view|fetch|think|todo)", re.IGNORECASE)
_LOOKING_COMMAND = re.compile(r"(?:cat|ls|grep|rg|find|head|tail|wc|sed -n|git (?:status|diff|log|show|ls-files))\b")
_WRITING_COMMAND = re.compile(r"\s>|<<|-delete|-exec|xargs|&&|;")
_FAILURE = re.compile(
    r"\A\W{0,3}(?:tool_use_error|error|fatal|failed|exception|traceback)\b"
    r"|\b(?:exit(?:ed with)? (?:code|status)|exit_code\W?)[:= ]{1,3}[1-9]",
    re.IGNORECASE,
)
_PREAMBLE = re.compile(r"\A(?:\S*sh -l?c )?(?:cd \S+ && )?")


Kind = Literal["file", "command", "other"]


class Action(Struct):
    number: int
    tool: str
    detail: str
    subject: str  # under which its names are listed: its file, or else the call itself
    kind: Kind
    times: int = 1
    failed: bool = False
    outcome: str = ""

    @property
    def only_looks(self) -> bool:
        is_query = _LOOKING_COMMAND.match(self.detail) and not _WRITING_COMMAND.search(self.detail)
        return bool(is_query or _LOOKING_TOOL.search(self.tool))

    @property
    def has_news(self) -> bool:
        """Whether its result is worth a few words."""
        return self.failed or (self.kind != "file" and (not self.only_looks or len(self.outcome) < 40))


class Actions:
    def __init__(self) -> None:
        self._actions: dict[tuple[str, str], Action] = {}  # oldest first; a repeat moves to the end
        self._open: dict[str, Action] = {}
        self._totals: Counter[str] = Counter()
        self._parameters: dict[str, dict[str, None]] = {}

    def add_call(self, number: int, call: ToolCall) -> tuple[Action, str]:
        """Returns the action, and the text of its arguments without JSON's escapes."""
        try:
            arguments = decode(call.arguments)
        except ValueError:
            arguments = call.arguments
        tool = one_line(call.name, 64)
        kind, path, detail = _describe(arguments)
        action = Action(number, tool, detail, path or f"{tool}: {detail}", kind)
        earlier = self._actions.pop((tool, detail), None)
        action.times += earlier.times if earlier else 0
        self._actions[tool, detail] = self._open[call.id] = action
        self._totals[tool] += 1
        if len(self._actions) > _KEPT:
            del self._actions[next(iter(self._actions))]
        return action, "\n".join(_leaves(arguments, self._parameters.setdefault(tool, {})))

    def add_result(self, result: ToolResult, text: str) -> str:
        """Returns the subject of the call that it answers."""
        action = self._open.pop(result.call_id, None)
        if action is None:
            return "tool results"
        action.outcome = _gist(text, action)
        action.failed = result.is_error or bool(_FAILURE.search(text[:80]) or _FAILURE.search("x" + text[-60:]))
        return action.subject

    def root(self) -> Root:
        return Root.common_to([action.detail for action in islice(reversed(self._actions.values()), 200)])

    def render(self, root: Root, tokens: int, count: Count) -> str:
        """The latest, then those that changed something, then those that only looked."""
        newest = list(reversed(self._actions.values()))
        rest = sorted(newest[_LATEST:], key=lambda action: action.only_looks)
        used = [
            f"{tool}({one_line(', '.join(self._parameters[tool]), 70)}) ×{times}"
            for tool, times in self._totals.most_common(8)
        ]
        totals = clip(f"In all, with those not listed: {', '.join(used)}.", tokens // 3, count)
        tokens -= count(totals)
        lines: dict[int, str] = {}
        for action in newest[:_LATEST] + rest:
            line = _line(action, root)
            if count(line) >= tokens:
                break
            tokens -= count(line) + 1
            lines[id(action)] = line
        shown = [lines[id(action)] for action in self._actions.values() if id(action) in lines]
        return "\n".join(shown and [*shown, totals])


def _line(action: Action, root: Root) -> str:
    line = f"#{action.number} {action.tool} {root.shorten(action.detail, 120)}".rstrip()
    if action.times > 1:
        line += f" (×{action.times})"
    if action.failed:
        line += " FAILED" if action.times == 1 else " last FAILED"
    return f"{line} → {root.shorten(action.outcome, _OUTCOME)}" if action.outcome and action.has_news else line


def _gist(result: str, action: Action) -> str:
    """How a result begins; of a command's long output, the last line with words, which is where its verdict is."""
    text = result.strip()
    if len(text) <= _OUTCOME or action.kind != "command":
        return text[: 2 * _OUTCOME]
    lines = [line.strip(" =-*") for line in text[-600:].splitlines() if any(map(str.isalpha, line))]
    return f"…{lines[-1]}" if lines else ""


def _describe(arguments: Any) -> tuple[Kind, str, str]:
    """Its kind, the file that a call is about, if any, and the call in a line."""
    if not isinstance(arguments, dict):
        return "other", "", one_line(" ".join(_leaves(arguments)), _DETAIL)
    path = next((v for key, v in arguments.items() if isinstance(v, str) and v and _PATH_KEY.search(key)), "")
    if path:
        words = [v for v in arguments.values() if isinstance(v, str) and v != path and len(v) < 30 and " " not in v]
        path = one_line(path, 200)
        return "file", path, " ".join([*(one_line(word, 30) for word in words[:1] if word), path])
    command = arguments.get("command") or arguments.get("cmd")
    if command:
        return "command", "", one_line(_PREAMBLE.sub("", " ".join(_leaves(command))), _DETAIL)
    return (
        "other",
        "",
        one_line(", ".join(f"{key}={' '.join(_leaves(v))[:60]}" for key, v in arguments.items()), _DETAIL),
    )


def _leaves(value: Any, keys: dict[str, None] | None = None) -> list[str]:
    """The values as text. The first few keys met on the way are added to `keys`."""
    found, waiting = [], [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict) and keys is not None and len(keys) < _PARAMETERS:
            keys.update(dict.fromkeys(item))
        if isinstance(item, dict | list):
            waiting += reversed(item.values() if isinstance(item, dict) else item)
        elif item is not None:
            found.append(str(item))
    return found
