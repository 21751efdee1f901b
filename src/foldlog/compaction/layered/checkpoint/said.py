"""Reading what arrives as the user: who really wrote it, and how much it matters. These are heuristics.

They decide only a message's label, and what gives way first when there is no room for all.
"""

import re
from collections import Counter
from typing import Literal, NamedTuple

_ELEMENT = re.compile(r"<([A-Za-z]+[-_][\w-]{1,40}|returncode|output)>")
_HOLDS_A_REQUEST = re.compile(r"user.(?:query|message|request|input|prompt)|goal|task|feedback|answer", re.IGNORECASE)
_SHELL_PROMPT = re.compile(r"(?:[$#]|>>>)\Z")
_OBSERVATION = re.compile(r"(?:Observation|OBSERVATION):")
_NUMBERS = re.compile(r"\d+")
_NOT_PROSE = re.compile(r"[^\w\s,.'’?!，。、？！]|[\d_]")
# These two are slow to compile, so that is left until they are used.
_TERM = r"[\u2e80-\ud7ff]{2}|[^\W\d_]+"
_SETS_OR_LIFTS_A_RULE = (
    r"\b(?:never|always|must|don'?t|do not|only|avoid|remember|from now on|rule|forbid\w*|ban\w{0,3}|prefer"
    r"|no longer|any ?more|you (?:can|may)|allowed|ignore|forget|instead"
    r"|nunca|jamás|siempre|sempre|não|jamais|toujours|niemals|nie|immer|никогда|всегда|нельзя|можно)\b"
    r"|不要|必须|禁止|永远|始终|记住|可以|必ず|絶対|ないで|절대|항상"
)
_RULE_BONUS = 0.5
_RARE = 8  # messages that use a word, for it still to mark a topic

# The tag that quotes it: the user's own, added by their harness, or taken from a checkpoint of unknown origin.
Source = Literal["said", "attached", "earlier"]


class Said(NamedTuple):
    number: int
    text: str
    source: Source
    shape: int  # equal for messages that differ only in their numbers
    is_paste: bool
    is_opening: bool  # before the first reply
    weight: float


class _Rule(NamedTuple):
    serial: int
    terms: int  # how many words it was the first to use
    weight: float


class Reader:
    def __init__(self) -> None:
        self.has_replied = False
        self._prompts: set[str] = set()
        self._uses: Counter[str] = Counter()
        self._rules: dict[str, _Rule] = {}  # by each word that a rule was the first to use

    def read(self, number: int, text: str, source: Source | None = None) -> Said:
        ends = text if len(text) <= 600 else text[:300] + text[-300:]
        middle = text[len(text) // 4 :][:600]
        is_paste = (len(text) > 600 or text.count("\n") > 3) and len(_NOT_PROSE.findall(middle)) > len(middle) / 8
        source = source or ("attached" if self.is_from_harness(text) else "said")
        if prompt := _shell_prompt(text):
            self._prompts.add(prompt)
        is_opening = not self.has_replied and not (is_paste and source == "attached")
        return Said(number, text, source, hash(_NUMBERS.sub("", ends)), is_paste, is_opening, self._weigh(ends.lower()))

    def is_from_harness(self, text: str) -> bool:
        """Nothing but tagged context, or a tool's output that ends in a prompt which was seen before."""
        typed, elements = split_elements(text)
        if elements and not "".join(typed).strip():
            return not any(_HOLDS_A_REQUEST.search(element[: element.index(">")]) for element in elements)
        return self.has_replied and (_shell_prompt(text) in self._prompts or bool(_OBSERVATION.match(text)))

    def _weigh(self, text: str) -> float:
        """Near 1 if its words are new; more for a rule. What returns to a rule's topic may lift it, so outranks it."""
        terms = list(dict.fromkeys(re.findall(_TERM, text)))
        uses = self._uses
        uses.update(terms)
        weight = sum([1 / uses[term] for term in terms]) / (len(terms) + 2)
        is_rule = bool(re.search(_SETS_OR_LIFTS_A_RULE, text))
        weight += is_rule * _RULE_BONUS
        echoed = Counter([self._rules[term] for term in terms if uses[term] <= _RARE and term in self._rules])
        weight = max([weight, *(rule.weight + 0.001 for rule, shared in echoed.items() if 4 * shared >= rule.terms)])
        if is_rule:
            new = [term for term in terms if uses[term] == 1]
            self._rules.update(dict.fromkeys(new, _Rule(len(self._rules), len(new), weight)))
        return weight


def split_elements(text: str) -> tuple[list[str], list[str]]:
    """The tagged elements that harnesses put beside what was typed, and the text before, between and after them."""
    elements: list[str] = []
    typed, position = [], 0
    while len(elements) < 20 and (opening := _ELEMENT.search(text, position)):
        end = text.find(f"</{opening[1]}>", opening.end())
        if end < 0:
            break
        typed.append(text[position : opening.start()])
        position = end + len(opening[1]) + 3
        elements.append(text[opening.start() : position])
    return [*typed, text[position:]], elements


def _shell_prompt(text: str) -> str:
    start = text.rfind("\n") + 1
    return text[start:] if start and len(text) - start < 80 and _SHELL_PROMPT.search(text[-3:]) else ""
