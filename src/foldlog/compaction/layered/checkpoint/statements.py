"""The assistant's own latest statements: the summary when no model wrote one."""

from collections import deque
from typing import NamedTuple

from foldlog.frames import Count, clip, inert

_KEPT = 60
_LATEST = 2
_SUBSTANTIAL = 160  # characters; shorter ones mostly announce the next call
_MIN_TOKENS = 25


class Statement(NamedTuple):
    number: int
    text: str


class Statements:
    def __init__(self) -> None:
        self._latest: deque[Statement] = deque(maxlen=_KEPT)

    def add(self, number: int, text: str) -> None:
        if text:
            self._latest.append(Statement(number, text))

    def render(self, after: int, tokens: int, count: Count) -> str:
        """The very latest, then reports and conclusions, then the rest; shown in the order they were made."""
        newest = [statement for statement in reversed(self._latest) if statement.number > after]
        rest = sorted(newest[_LATEST:], key=lambda s: len(s.text) < _SUBSTANTIAL)
        cap, lines = max(tokens * 2 // 5, _MIN_TOKENS), {}
        for statement in newest[:_LATEST] + rest:
            if tokens < _MIN_TOKENS:
                break
            line = clip(f"#{statement.number}: {inert(statement.text)}", min(cap, tokens) - 2, count)
            lines[statement.number] = line
            tokens -= count(line) + 2
        return "\n\n".join(lines[number] for number in sorted(lines))
