"""Paths, identifiers and ids: what a model must see to write again, ranked by use and recency for their size."""

import heapq
import re
from collections.abc import Iterable
from itertools import chain

from foldlog.frames import Count

# What one mention is worth, by where it is.
ARGUMENT, STATED, RESULT = 3.0, 1.5, 1.0
AGE_OFFSET, AGE_POWER, USE_POWER = 20, 1.0, 1.0

_MAX_NAMES = 30_000
_MAX_TEXT = 400_000
_MAX_WORDS_CACHED = 200_000
_SEPARATORS = bytes(byte if byte > 127 or chr(byte).isalnum() or chr(byte) in "_./@~-" else 32 for byte in range(256))
_UNGUESSABLE = re.compile(r"[_./@\-\d]|[a-z][A-Z]")
_ESCAPES = re.compile(r"\\[ntr]|\x1b\[[\d;]*m")
_SPACED_SCRIPT = re.compile(r"[A-Za-z0-9_./@~\u00c0-\u052f-]+")
_RUN = re.compile(r"[\w./@~-]+")
_FILE = re.compile(r"\.[A-Za-z][A-Za-z0-9]{0,4}$")


class _NamesInWord(dict[bytes, tuple[str, ...]]):
    def __missing__(self, word: bytes) -> tuple[str, ...]:
        if len(self) > _MAX_WORDS_CACHED:
            self.clear()
        if word.isascii():
            candidates = [word.decode()]
        else:  # in scripts without spaces a name runs into the prose, and only a file name can be told apart whole
            text = word.decode(errors="replace")
            candidates = [run for run in _RUN.findall(text) if _FILE.search(run)] or _SPACED_SCRIPT.findall(text)
        names = tuple(filter(_is_name, map(_trimmed, candidates)))
        if len(word) <= 200:
            self[word] = names
        return names


def _trimmed(word: str) -> str:
    word = word.rstrip(".-/")
    return word[2:] if word.startswith("//") else word.lstrip(".") if word.startswith("...") else word


def _is_name(word: str) -> bool:
    core = word.lstrip("./@~-")
    return 5 <= len(core) <= (200 if "/" in core else 80) and bool(_UNGUESSABLE.search(core))


class Names:
    def __init__(self) -> None:
        self._seen: dict[str, tuple[float, int, str, bool]] = {}  # use, last message, source, whether that is a call
        self._in_word = _NamesInWord()

    def find(self, text: str) -> Iterable[str]:
        if len(text) > _MAX_TEXT:
            text = f"{text[: _MAX_TEXT // 2]} {text[-_MAX_TEXT // 2 :]}"
        if "\\" in text or "\x1b" in text:
            text = _ESCAPES.sub(" ", text)
        words = text.encode(errors="replace").translate(_SEPARATORS).split()
        return dict.fromkeys(chain.from_iterable(map(self._in_word.__getitem__, words)))

    def add(self, number: int, text: str, use: float, source: str, *, is_call: bool = True) -> None:
        seen, fresh = self._seen, (use, number, source, is_call)
        for name in self.find(text):
            known = seen.get(name)
            if known is None:
                seen[name] = fresh
            elif is_call or not known[3]:
                seen[name] = (known[0] + use, number, source, is_call)
            else:
                seen[name] = (known[0] + use, number, known[2], True)
        if len(seen) > 2 * _MAX_NAMES:
            self._seen = {name: seen[name] for name in self._ranked(number, _MAX_NAMES)}

    def _ranked(self, now: int, most: int) -> list[str]:
        worth = {
            name: use**USE_POWER / (now - last + AGE_OFFSET) ** AGE_POWER / (len(name) + 6)
            for name, (use, last, _, _) in self._seen.items()
        }
        return heapq.nlargest(most, worth, key=worth.__getitem__)

    def render(self, now: int, on_page: str, tokens: int, count: Count) -> str:
        """One line for each source. Names that the model can see elsewhere in the request take no room here."""
        shown = set(self.find(on_page))
        groups: dict[str, list[str]] = {}
        for name in self._ranked(now, tokens + len(shown)):
            if name in shown:
                continue
            source = self._seen[name][2]
            cost = count(f" {name}") if name != source else 0
            if source not in groups:
                cost += count(f"\n- {source}:")
            if cost <= tokens:
                tokens -= cost
                groups.setdefault(source, []).extend([name] if name != source else [])
                shown.add(source)
            elif tokens < 4:
                break
        return "\n".join(f"- {source}: {' '.join(names)}".rstrip(": ") for source, names in groups.items())
