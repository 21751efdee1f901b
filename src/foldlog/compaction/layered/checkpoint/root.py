"""The folder that most paths share, written once in place of a hundred times."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from foldlog.frames import one_line

_FOLDER = re.compile(r"(?<![\w/:.~])/(?:[^\s/\"'<>]+/)+")
_LONG, _WORTH_CHARACTERS = 24, 300


class Root(NamedTuple):
    folder: str = ""

    @classmethod
    def common_to(cls, texts: Sequence[str]) -> "Root":
        uses: Counter[str] = Counter()
        for folder in _FOLDER.findall("\n".join(texts)):
            uses.update(accumulate(part + "/" for part in folder[:-1].split("/")))
        saved, folder = max(
            (((len(folder) - 4) * (times - 1), folder) for folder, times in uses.items() if len(folder) >= _LONG),
            default=(0, ""),
        )
        return cls(folder if saved >= _WORTH_CHARACTERS else "")

    @property
    def legend(self) -> str:
        return f"\nFrom here on, ⌂/ is short for {self.folder}" if self.folder else ""

    def abbreviate(self, text: str) -> str:
        return text.replace(self.folder, "⌂/") if self.folder else text

    def shorten(self, text: str, width: int) -> str:
        return one_line(self.abbreviate(text), width)
