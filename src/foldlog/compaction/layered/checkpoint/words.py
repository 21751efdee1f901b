"""The user's own words, in order. When they outgrow their share, pastes and repeats give way before instructions."""

from collections.abc import Sequence

from foldlog.compaction.layered.checkpoint.said import Reader, Said, Source, split_elements
from foldlog.frames import Count, clip, fair_share, inert

BRIEF_TOKENS = 220  # what a message is given before any is given more
_OPENING, _LATEST = 2, 3
_NOTE_TOKENS = 90
_IN_PROGRESS = "The latest, in progress when this was written:"
_OVERTAKEN = "The last of these. For what is in progress now, see what the user says after this checkpoint:"
_LEGENDS = {
    "attached": "Text in `attached` tags came as the user's, but from their tools.",
    "earlier": "Text in `earlier` tags is as an earlier checkpoint quoted it; the originals are not in this log.",
}


class Words:
    def __init__(self) -> None:
        self._said: dict[str, Said] = {}  # a repeat moves to the end, since it may reinstate what was withdrawn
        self._reader = Reader()
        self._sizes: dict[tuple[Said, int], int] = {}  # of brief quotes, most of which every fold tries in vain

    def note_reply(self) -> None:
        self._reader.has_replied = True

    def add(self, number: int, text: str, source: Source | None = None) -> None:
        if text:
            said = self._reader.read(number, text, source)
            if earlier := self._said.pop(text, None):
                weight = max(said.weight, earlier.weight)
                said = said._replace(is_opening=earlier.is_opening, weight=weight)
            self._said[text] = said

    @property
    def latest(self) -> Said | None:
        """The request in progress."""
        return next((said for said in reversed(self._said.values()) if said.source != "attached"), None)

    def render(self, later: Sequence[str], tokens: int, count: Count) -> str:
        """`later` is what arrives as the user in the messages that follow the checkpoint."""
        latest, quotes = self.latest, self._choose(tokens - _NOTE_TOKENS, count)
        is_overtaken = any(text and not self._reader.is_from_harness(text) for text in later)
        sources = {self._said[text].source for text in quotes}
        lines = [legend for source, legend in _LEGENDS.items() if source in sources]
        for said in self._said.values():
            if said is latest and said.text in quotes:
                lines.append(_OVERTAKEN if is_overtaken else _IN_PROGRESS)
            if said.text in quotes:
                lines.append(quotes[said.text])
        if left_out := [f"#{said.number}" for said in self._said.values() if said.text not in quotes]:
            listed = ", ".join(left_out if len(left_out) <= 10 else [*left_out[:3], "…", *left_out[-6:]])
            lines.append(f"Left out for room, and kept under the id below: {len(left_out)} more ({listed}).")
        return "\n".join(lines)

    def _choose(self, tokens: int, count: Count) -> dict[str, str]:
        quotes: dict[str, str] = {}
        sizes: dict[str, int] = {}

        def grant(said: Said, most: int, *, or_nothing: bool = False) -> None:
            nonlocal tokens
            held = sizes.get(said.text, 0)
            most = most if or_nothing else min(most, tokens + held)
            if most <= held or tokens + held < 8 + min(most, len(said.text)) // 8:
                return
            if self._sizes.get((said, most), 0) - held > tokens:
                return
            quote = _quote(said, most, count)
            size = count(quote) + 1
            if or_nothing:
                self._sizes[said, most] = size
            if size - held <= tokens:
                quotes[said.text], sizes[said.text], tokens = quote, size, tokens + held - size

        instructions, rest = self._by_priority()
        share, live = tokens, [latest] if (latest := self.latest) else []
        for said in live:
            grant(said, max(share // 3, min(share, BRIEF_TOKENS)))
        for said in instructions:
            grant(said, BRIEF_TOKENS, or_nothing=True)
        for said in rest:
            if len(said.text) <= 4 * BRIEF_TOKENS:
                grant(said, 2 * BRIEF_TOKENS, or_nothing=True)
        for said in live:
            grant(said, 2 * share // 3)
        clipped = [
            said for said in dict.fromkeys(live + instructions) if said.text not in quotes.get(said.text, said.text)
        ]
        wanted = [count(said.text[: 8 * share]) + 20 for said in clipped]
        cap = fair_share(wanted, tokens + sum(sizes[said.text] for said in clipped))
        for said in clipped:
            grant(said, cap)
        for said in rest:
            grant(said, BRIEF_TOKENS, or_nothing=True)
        return quotes

    def _by_priority(self) -> tuple[list[Said], list[Said]]:
        """Instructions, the most binding first; then repeats, pastes and what a harness added, the newest first."""
        instructions: list[Said] = []
        rest: list[Said] = []
        shapes = set()
        for said in reversed(self._said.values()):
            gives_way = said.shape in shapes or said.is_paste or said.source == "attached"
            (rest if gives_way and not said.is_opening else instructions).append(said)
            shapes.add(said.shape)
        ends = set(instructions[:_LATEST] + instructions[-_OPENING:])
        instructions.sort(key=lambda said: (said in ends, said.weight), reverse=True)
        return instructions, sorted(rest, key=lambda said: said.source == "attached")


def _quote(said: Said, tokens: int, count: Count) -> str:
    opening = "<earlier>" if said.source == "earlier" else f"<{said.source} n={said.number}>"
    closing, text = f"</{said.source}>", inert(said.text)
    room = tokens - count(opening + closing) - 2
    if len(text) > room and (len(text) > 32 * room or count(text) > room):
        text = clip(_with_short_elements(text, room, count), room, count)
    return opening + text + closing


def _with_short_elements(text: str, room: int, count: Count) -> str:
    """A harness's elements give way before what the user typed beside them."""
    typed, elements = split_elements(text)
    spare = room - count("".join(typed)[: 32 * room]) - 2 * len(elements)
    cap = max(fair_share([count(element[: 32 * room]) for element in elements], spare), 30)
    short = [clip(element, cap, count) for element in elements]
    return "".join(before + element for before, element in zip(typed, [*short, ""], strict=True))
