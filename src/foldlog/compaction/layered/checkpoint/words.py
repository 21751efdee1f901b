"""The user's own words, in order. When they outgrow their share, pastes and repeats give way before instructions."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from foldlog.frames import Count, clip, fair_share, inert

BRIEF_TOKENS = 220  # up to this a message is kept whole or not at all
_OPENING, _LATEST = 2, 3
_NOTE_TOKENS = 70
_IN_PROGRESS = "The latest, in progress when this was written:"
_OVERTAKEN = "The last of these. For what is in progress now, see what the user says after this checkpoint:"
_NUMBERS = re.compile(r"\d+")
_TERM = re.compile(r"[\u2e80-\ud7ff]{2}|[^\W\d_]+")
_ELEMENT = re.compile(r"<([a-z]+[-_][\w-]{1,40})>")
_NOT_PROSE = re.compile(r"[^\w\s,.'’?!，。、？！]|[\d_]")
_RULE = re.compile(
    r"\b(?:never|always|must|don'?t|do not|no longer|only|avoid|remember|from now on|rule|forbid\w*|ban\w{0,3}|prefer"
    r"|nunca|jamás|siempre|sempre|não|jamais|toujours|niemals|nie|immer|никогда|всегда|нельзя)\b"
    r"|不要|必须|禁止|永远|始终|记住|必ず|絶対|ないで|절대|항상",
    re.IGNORECASE,
)


class Said(NamedTuple):
    number: int
    text: str
    shape: int  # equal for messages that differ only in their numbers
    footer: str  # the last line of several: a harness repeats it, and a person does not
    looks_pasted: bool
    states_rule: bool
    novelty: float  # near 1 if none of its words were used before
    is_opening: bool  # before the first reply


class Words:
    def __init__(self) -> None:
        self._said: dict[str, Said] = {}  # a repeat moves to the end, since it may reinstate what was withdrawn
        self._footers: Counter[str] = Counter()
        self._vocabulary: Counter[str] = Counter()
        self._replied = False

    def note_reply(self) -> None:
        self._replied = True

    def add(self, number: int, text: str) -> None:
        if not text:
            return
        ends = text if len(text) <= 600 else text[:300] + text[-300:]
        middle = text[len(text) // 4 :][:600]
        footer = _footer_of(text)
        pasted = (len(text) > 600 or text.count("\n") > 3) and len(_NOT_PROSE.findall(middle)) > len(middle) / 8
        earlier = self._said.pop(text, None)
        is_harness_output = pasted and bool(_ELEMENT.match(text)) and text.endswith(">")
        is_opening = earlier.is_opening if earlier else not self._replied and not is_harness_output
        shape = hash(_NUMBERS.sub("", ends))
        terms = list(dict.fromkeys(_TERM.findall(ends.lower())))
        self._vocabulary.update(terms)
        novelty = earlier.novelty if earlier else sum([1 / self._vocabulary[term] for term in terms]) / (len(terms) + 2)
        self._said[text] = Said(number, text, shape, footer, pasted, bool(_RULE.search(ends)), novelty, is_opening)
        self._footers[footer] += 1

    @property
    def latest(self) -> Said | None:
        """The request in progress. A harness's output is none, even when it arrives as the user."""
        said = list(self._said.values())
        return next((s for s in reversed(said) if not self._is_output(s)), said[-1] if said else None)

    def _is_output(self, said: Said) -> bool:
        return not said.is_opening and self._is_boilerplate(said.footer)

    def _is_boilerplate(self, footer: str) -> bool:
        return self._footers[footer] >= 3 and not footer.startswith(("```", "</")) and bool(_NOT_PROSE.search(footer))

    def render(self, later: Sequence[str], tokens: int, count: Count) -> str:
        """`later` is what the user says in the messages that follow the checkpoint."""
        latest = self.latest
        if latest is None:
            return ""
        quotes = self._choose(latest, tokens - _NOTE_TOKENS, count)
        is_overtaken = any(text and not self._is_boilerplate(_footer_of(text)) for text in later)
        lines = []
        for said in self._said.values():
            if said is latest and said.number in quotes:
                lines.append(_OVERTAKEN if is_overtaken else _IN_PROGRESS)
            if said.number in quotes:
                lines.append(quotes[said.number])
        if left_out := [f"#{said.number}" for said in self._said.values() if said.number not in quotes]:
            listed = ", ".join(left_out if len(left_out) <= 10 else [*left_out[:3], "…", *left_out[-6:]])
            lines.append(f"Left out for room, and kept under the id below: {len(left_out)} more ({listed}).")
        return "\n".join(lines)

    def _choose(self, latest: Said, tokens: int, count: Count) -> dict[int, str]:
        quotes: dict[int, str] = {}
        sizes: dict[int, int] = {}

        def grant(said: Said, most: int, *, or_nothing: bool = False) -> None:
            nonlocal tokens
            held = sizes.get(said.number, 0)
            most = most if or_nothing else min(most, tokens + held)
            if most <= held or tokens + held < 8 + min(most, len(said.text)) // 8:
                return
            quote = _quote(said, most, count)
            size = count(quote) + 1
            if size - held <= tokens:
                quotes[said.number], sizes[said.number], tokens = quote, size, tokens + held - size

        instructions, rest = self._by_priority()
        share = tokens
        grant(latest, max(share // 3, min(share, BRIEF_TOKENS)))
        for said in instructions:
            grant(said, BRIEF_TOKENS, or_nothing=True)
        for said in rest:
            if len(said.text) <= 4 * BRIEF_TOKENS and not self._is_output(said):
                grant(said, 2 * BRIEF_TOKENS, or_nothing=True)
        grant(latest, 2 * share // 3)
        clipped = [
            s for s in dict.fromkeys([latest, *instructions]) if s.number in quotes and s.text not in quotes[s.number]
        ]
        wanted = [count(said.text[: 8 * share]) + 20 for said in clipped]
        cap = fair_share(wanted, tokens + sum(sizes[said.number] for said in clipped))
        for said in clipped:
            grant(said, cap)
        for said in rest:
            grant(said, BRIEF_TOKENS, or_nothing=True)
        return quotes

    def _by_priority(self) -> tuple[list[Said], list[Said]]:
        """Instructions, the most binding first; then repeats and pastes, the newest first."""
        instructions: list[Said] = []
        rest: list[Said] = []
        shapes = set()
        for said in reversed(self._said.values()):
            gives_way = said.shape in shapes or said.looks_pasted or self._is_output(said)
            (rest if gives_way and not said.is_opening else instructions).append(said)
            shapes.add(said.shape)
        ends = {said.number for said in instructions[:_LATEST] + instructions[-_OPENING:]}
        instructions.sort(key=lambda said: (said.number in ends, said.novelty + said.states_rule / 2), reverse=True)
        return instructions, rest


def _footer_of(text: str) -> str:
    return text[text.rfind("\n") + 1 :][:80] if "\n" in text else ""


def _quote(said: Said, tokens: int, count: Count) -> str:
    opening, closing = f"<said n={said.number}>", "</said>"
    room = tokens - count(opening + closing) - 2
    text = inert(said.text)
    if len(text) > room and (len(text) > 32 * room or count(text) > room):
        text = clip(_with_short_elements(text, room, count), room, count)
    return opening + text + closing


def _with_short_elements(text: str, room: int, count: Count) -> str:
    """Harnesses put context of their own in tagged elements beside what the user typed. Those give way first."""
    elements: list[str] = []
    typed, position = [], 0
    while len(elements) < 20 and (opening := _ELEMENT.search(text, position)):
        end = text.find(f"</{opening[1]}>", opening.end())
        if end < 0:
            break
        typed.append(text[position : opening.start()])
        position = end + len(opening[1]) + 3
        elements.append(text[opening.start() : position])
    if not elements:
        return text
    spare = room - count(("".join(typed) + text[position:])[: 32 * room]) - 2 * len(elements)
    cap = max(fair_share([count(element[: 32 * room]) for element in elements], spare), 30)
    return (
        "".join(before + clip(element, cap, count) for before, element in zip(typed, elements, strict=True))
        + text[position:]
    )
