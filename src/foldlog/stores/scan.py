"""Finding text in stored events, ignoring case. Counting bytes bounds the matches in each, so that few are decoded."""

import json
import re
from bisect import insort
from collections.abc import Iterable, Iterator
from itertools import islice

from foldlog.content import text_of
from foldlog.jsonio import encode
from foldlog.session import Node
from foldlog.stores.records import load_events, load_original

_ENOUGH = 5  # matches; beyond that a message is only longer, not more to the point
_AT_ONCE = 16  # records: few enough that most groups hold no match
_UNCHANGED = bytes(range(256))
_FURTHER_CASES = "iİıςẞµ"  # which `lower` and `upper` do not lead to from the letters that they match
# What shown text and its record may not have in common: the line ends between blocks, the brackets of a call's
# name(arguments), all that JSON escapes, and its short escapes.
_BREAKS = re.compile(r'[()"\x00-\x1f\ud800-\udfff]|\\[bfnrt]?')


class Scan:
    def __init__(self, query: str) -> None:
        # A call's arguments are JSON text, so there the query stands escaped.
        forms = list(dict.fromkeys([query, encode(query)[1:-1].decode(), json.dumps(query)[1:-1]]))
        self.pattern = re.compile("|".join(map(re.escape, forms)), re.IGNORECASE)
        pieces = [max(_BREAKS.split(form), key=len) for form in forms]
        # An object is shown as JSON, with escapes, punctuation and literals that MessagePack does not spell out.
        words = re.findall(r"\w+", pieces[0].casefold())
        self._needs_json = "\\u" in query or all(word in "true false null" for word in words)

        # The cases of a letter are made equal: by merging their bytes, or, if their lengths differ, by replacement.
        self._table, self._swaps = _UNCHANGED, {}
        for letter in set("".join(pieces)):
            usual, *others = sorted(map(str.encode, _cases(letter)), key=lambda case: (len(case), case))
            for other in others:
                if len(other) != len(usual):
                    self._swaps[other] = usual
                    continue
                for one, two in zip(usual, other, strict=True):
                    self._table = self._table.replace(bytes([self._table[two]]), bytes([self._table[one]]))
        self._needles = {self._folded(piece.encode()) for piece in pieces}

    def best(self, records: Iterable[bytes], limit: int) -> list[tuple[Node, str]]:
        """Those with the most matches, each with its text. Of equals, the one given first."""
        best: list[tuple[int, Node, str]] = []
        to_beat = 0
        for record, at_most in self._candidates(iter(records)):
            if at_most <= to_beat:
                continue
            node = load_original(record)
            text = text_of(node.reading.blocks)
            matches = len(list(islice(self.pattern.finditer(text), _ENOUGH)))
            if matches > to_beat:
                insort(best, (matches, node, text), key=lambda entry: -entry[0])
                del best[limit:]
                to_beat = best[-1][0] if len(best) == limit else 0
                if to_beat == _ENOUGH:
                    break
        return [(node, text) for _, node, text in best]

    def _candidates(self, records: Iterator[bytes]) -> Iterator[tuple[bytes, int]]:
        while group := list(islice(records, _AT_ONCE)):
            if self._at_most(group):
                yield from ((record, self._at_most([record])) for record in group)

    def _at_most(self, records: list[bytes]) -> int:
        folded = self._folded(encode(load_events(records)) if self._needs_json else b"".join(records))
        return sum(map(folded.count, self._needles))

    def _folded(self, data: bytes) -> bytes:
        if self._swaps and not data.isascii():
            for unusual, usual in self._swaps.items():
                if unusual[0] in data:
                    data = data.replace(unusual, usual)
        return data if self._table == _UNCHANGED else data.translate(self._table)


def _cases(letter: str) -> set[str]:
    upper = letter.upper()
    cases = {letter, letter.lower(), upper, upper.lower(), letter.title(), "I", *_FURTHER_CASES}
    return {case for case in cases if re.fullmatch(re.escape(letter), case, re.IGNORECASE)}
