"""Finding text in stored events, ignoring case. Counting bytes bounds the matches in each, so that few are decoded."""

import json
import re
from bisect import insort
from collections.abc import Iterable
from itertools import islice

from foldlog.content import text_of
from foldlog.jsonio import encode
from foldlog.session import Node
from foldlog.stores.records import load_events, unpacked

_ENOUGH = 5  # matches; beyond that a message is only longer, not more to the point
_FURTHER_CASES = "iİıςẞµ"  # which `lower` and `upper` do not lead to from the letters that they match


class Scan:
    def __init__(self, query: str) -> None:
        # A call's arguments are JSON text, so there the query stands escaped.
        forms = list(dict.fromkeys([query, _escaped(query).decode(), json.dumps(query)[1:-1]]))
        self.pattern = re.compile("|".join(map(re.escape, forms)), re.IGNORECASE)
        # Blocks are joined by line ends and a call is shown as name(arguments), which the stored JSON does not hold.
        pieces = {max(re.split(r"[\n()]", form), key=len) for form in forms}

        # The cases of a letter are made equal: by merging their bytes, or, if their lengths differ, by replacement.
        self._table, self._swaps = bytes(range(256)), {}
        for letter in set("".join(pieces)):
            usual, *others = sorted(map(_escaped, _cases(letter)), key=lambda case: (len(case), case))
            for other in others:
                if len(other) != len(usual):
                    self._swaps[other] = usual
                    continue
                for one, two in zip(usual, other, strict=True):
                    self._table = self._table.replace(bytes([self._table[two]]), bytes([self._table[one]]))
        self._needles = {self._folded(_escaped(piece)) for piece in pieces}

    def best(self, bodies: Iterable[bytes], limit: int) -> list[tuple[Node, str]]:
        """Those with the most matches, each with its text. Of equals, the one given first."""
        best: list[tuple[int, Node, str]] = []
        to_beat = 0
        for body in unpacked(bodies):
            folded, at_most = self._folded(body), 0
            for needle in self._needles:
                at_most += folded.count(needle)
            if at_most <= to_beat:
                continue
            node = Node.of(load_events([body])[0])
            text = text_of(node.reading.blocks)
            matches = len(list(islice(self.pattern.finditer(text), _ENOUGH)))
            if matches > to_beat:
                insort(best, (matches, node, text), key=lambda entry: -entry[0])
                del best[limit:]
                to_beat = best[-1][0] if len(best) == limit else 0
                if to_beat == _ENOUGH:
                    break
        return [(node, text) for _, node, text in best]

    def _folded(self, data: bytes) -> bytes:
        if self._swaps and not data.isascii():
            for unusual, usual in self._swaps.items():
                if unusual[0] in data:
                    data = data.replace(unusual, usual)
        return data.translate(self._table)


def _cases(letter: str) -> set[str]:
    upper = letter.upper()
    cases = {letter, letter.lower(), upper, upper.lower(), letter.title(), "I", *_FURTHER_CASES}
    return {case for case in cases if re.fullmatch(re.escape(letter), case, re.IGNORECASE)}


def _escaped(text: str) -> bytes:
    return encode(text)[1:-1]
