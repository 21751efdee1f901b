"""Paths, identifiers and ids: what a model must see to write again, ranked by use and recency for their size."""

import copy
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain

from foldlog.compaction.layered.checkpoint.root import Root
from foldlog.content import text_of
from foldlog.frames import Count
from foldlog.session import Node

# What one mention is worth, by where it is.
ARGUMENT, STATED, RESULT = 3.0, 1.5, 1.0
_AGE_OFFSET = 10  # messages

_SHORTEST, _LONGEST, _LONGEST_PATH = 5, 80, 200
_CHARACTERS_PER_TOKEN = 5  # enough to overshoot; what is chosen is then counted and cut down
_CALL_WIDTH = 44
_TABLE_ROWS, _TABLE_ENDS = 40, 3
_MAX_NAMES = 10_000
_MAX_TEXT = 400_000
_MAX_WORDS_CACHED = 200_000
_SEPARATORS = bytes(byte if byte > 127 or chr(byte).isalnum() or chr(byte) in "_./@~-" else 32 for byte in range(256))
_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_SPACED_SCRIPT = re.compile(r"[A-Za-z0-9_./@~\u00c0-\u052f-]+")
_LEAD_IN = re.compile(r"\A(?:\.{3,}|//|(?:\.\.?/)+)")  # relative to where, nobody knows any more
_RUN = re.compile(r"[\w./@~-]+")
_FILE = re.compile(r"\.[A-Za-z][A-Za-z0-9]{0,4}$")


class _NamesInWord(dict[bytes, tuple[str, ...]]):
    def names(self, text: str) -> Iterator[str]:
        if len(text) > _MAX_TEXT:
            text = f"{text[: _MAX_TEXT // 2]} {text[-_MAX_TEXT // 2 :]}"
        if "\\" in text:
            text = text.replace("\\n", " ").replace("\\t", " ").replace("\\r", " ")
        if "\x1b" in text:
            text = _COLOURS.sub(" ", text)
        if len(self) > _MAX_WORDS_CACHED:
            self.clear()
        words = text.encode(errors="replace").translate(_SEPARATORS).split()
        return chain.from_iterable(filter(None, map(self.__getitem__, words)))

    def __missing__(self, word: bytes) -> tuple[str, ...]:
        names: tuple[str, ...] = ()
        if not word.isascii():  # in scripts without spaces a name runs into the prose; only a path shows its ends
            text = word.decode(errors="replace")
            runs = [run for run in _RUN.findall(text) if _FILE.search(run) or run[0] == "/"] or _SPACED_SCRIPT.findall(
                text
            )
            names = tuple(filter(None, map(_name_in, runs)))
        elif len(word) >= _SHORTEST and (name := _name_in(word.decode())):
            names = (name,)
        if len(word) <= _LONGEST_PATH:
            self[word] = names
        return names


def _name_in(word: str) -> str | None:
    """A plain word is none: a model can write that again without seeing it."""
    word = core = word.rstrip(".-/")
    if word[:1] in "./@~-":
        word = _LEAD_IN.sub("", word)
        core = word.lstrip("./@~-")
    if not _SHORTEST <= len(core) <= (_LONGEST_PATH if "/" in core else _LONGEST) or not core.strip("_-."):
        return None
    return word if not core.isalpha() or not (core.islower() or core.istitle() or core.isupper()) else None


class Names:
    def __init__(self) -> None:
        self._seen: dict[str, tuple[float, int, str, bool]] = {}  # use, last message, source, whether that is a call
        self._in_word = _NamesInWord()
        self._ranking: tuple[int, list[str]] | None = None

    def add(self, number: int, text: str, use: float, source: str, *, is_call: bool = True) -> None:
        seen, fresh, self._ranking = self._seen, (use, number, source, is_call), None
        for name in _without_tables(dict.fromkeys(self._in_word.names(text))):
            known = seen.get(name)
            if known is None:
                seen[name] = fresh
            elif is_call or not known[3]:
                seen[name] = (known[0] + use, number, source, is_call)
            else:
                seen[name] = (known[0] + use, number, known[2], True)
        if len(seen) > 2 * _MAX_NAMES:
            self._seen = {name: seen[name] for name in self.ranked(number)[:_MAX_NAMES]}
            self._ranking = None

    def with_those_of(self, originals: Sequence[Node]) -> "Names":
        """A copy that also knows the names of messages which stay in the tail, but shortened."""
        names = copy.copy(self)
        names._seen = dict(self._seen) if originals else self._seen
        for node in originals:
            names.add(node.number, text_of(node.reading.blocks), ARGUMENT, f"#{node.number}, shortened below")
        return names

    def ranked(self, now: int) -> list[str]:
        """By the square root of use, over age and size."""
        if self._ranking is None or self._ranking[0] != now:
            later = now + _AGE_OFFSET
            worth = {
                name: use / (cost := (later - last if last < now else _AGE_OFFSET) * (len(name) + 6)) / cost
                for name, (use, last, _, _) in self._seen.items()
            }
            self._ranking = now, sorted(worth, key=worth.__getitem__, reverse=True)
        return self._ranking[1]

    def render(self, now: int, on_page: str, root: Root, tokens: int, count: Count) -> str:
        """One line for each source. Names that the model can see elsewhere in the request take no room here."""
        shown = {part for name in set(self._in_word.names(on_page)) for part in _with_parts(name)}
        headings: dict[str, str] = {}
        chosen, characters = [], tokens * _CHARACTERS_PER_TOKEN
        for name in self.ranked(now):
            if characters <= 0:
                break
            if name in shown:
                continue
            source = self._seen[name][2]
            if source not in headings:
                is_call = ": " in source
                headings[source] = root.shorten(source, _CALL_WIDTH if is_call else _LONGEST_PATH)
                characters -= len(headings[source])
                shown.update(() if is_call else _with_parts(source))
            if "/" in name:
                shown.update(_with_parts(name))
            chosen.append((headings[source], "" if name == source else name))
            characters -= len(name) + 1
        while (size := count(text := _lines(chosen, root))) > tokens and chosen:
            del chosen[int(len(chosen) * max(tokens, 0) / size * 0.99) :]
        return text


def _lines(chosen: list[tuple[str, str]], root: Root) -> str:
    groups: dict[str, list[str]] = {}
    for heading, name in chosen:
        groups.setdefault(heading, []).append(name)
    lines = []
    for heading, names in sorted(groups.items()):
        names.sort()
        low, high = bisect_left(names, "0"), bisect_left(names, ":")  # numbers go last
        listed = root.abbreviate(" ".join(names[:low] + names[high:] + names[low:high]).strip())
        lines.append(f"- {heading} → {listed}" if listed else f"- {heading}")
    return "\n".join(lines)


def names_missing_from(excerpt: str, text: str, tokens: int, count: Count) -> str:
    """The text's names that the excerpt lacks, the most used first."""
    in_word = _NamesInWord()
    uses, shown = Counter(in_word.names(text)), set(in_word.names(excerpt))
    listed = []
    for name in sorted(_without_tables(uses), key=lambda name: len(name) / uses[name]):
        if name not in shown and (tokens := tokens - count(f" {name}")) >= 0:
            listed.append(name)
        elif tokens < 0:
            break
    return " ".join(listed)


def _without_tables(names: Collection[str]) -> Collection[str]:
    """Dozens of names that differ only in their digits are a column of data. Its first and last few stand for it."""
    if len(names) <= _TABLE_ROWS:
        return names
    shapes = "\n".join(names).encode().translate(None, b"0123456789").split(b"\n")
    sizes = Counter(shapes)
    if max(sizes.values()) <= _TABLE_ROWS:
        return names
    rows: Counter[bytes] = Counter()
    kept = []
    for name, shape in zip(names, shapes, strict=True):
        rows[shape] += 1
        if sizes[shape] <= _TABLE_ROWS or min(rows[shape], sizes[shape] - rows[shape] + 1) <= _TABLE_ENDS:
            kept.append(name)
    return kept


def _with_parts(name: str) -> list[str]:
    return [name, *name.split("/")] if "/" in name else [name]
