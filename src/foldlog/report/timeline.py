"""A log as the model met it: the request before each reply, and the rewrites between them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from operator import add, is_

from foldlog.report.exact import flowed, user_words
from foldlog.report.items import KINDS, Item, Items
from foldlog.session import Event, Node, Surface
from foldlog.session.events import STRIP_REASONING
from foldlog.session.layout import Slot, layout


@dataclass(frozen=True)
class Frame:
    """What a log's requests had around their messages."""

    model: str | None = None
    window: int | None = None
    budget: int | None = None
    fixed: int = 0  # system prompt and tools, in the meter's units
    scale: float = 1.0  # the provider's tokens for each of those units
    needs_thinking: bool = False

    def tokens(self, size: int) -> int:
        return round(size * self.scale)


@dataclass(slots=True)
class Step:
    """One request and its reply. Sizes are in the meter's units."""

    messages: int  # how many the conversation had by then
    sizes: tuple[int, ...]  # in the order of KINDS
    cached: int  # the part that repeats the start of the request before
    uncompacted: int
    reply: int = 0
    needed: set[bytes] = field(default_factory=set)  # names that the reply's calls took from earlier messages
    missed: set[bytes] = field(default_factory=set)  # those of them that the request did not show


@dataclass
class Rewrite:
    step: int  # the index of the first request that it changed
    before: int
    after: int = 0
    checkpoint: Item | None = None
    span: tuple[int, int] | None = None  # the first and last original that the checkpoint stands for
    is_summarized: bool = False  # whether a summarizer wrote for this checkpoint
    shadowed: list[Item] = field(default_factory=list)
    shortened: list[tuple[Item, Item]] = field(default_factory=list)  # as it was, and as it became


class Timeline:
    """With `pending`, a log that does not end on a reply has one more step: the request that would be sent next."""

    def __init__(self, events: Iterable[Event], items: Items, frame: Frame, *, pending: bool = False) -> None:
        self.frame, self.originals = frame, items.originals
        self.steps: list[Step] = []
        self.rewrites: list[Rewrite] = []
        self._items, self._surface, self._strip_before = items, Surface([]), 0
        self._messages, self._uncompacted = 0, frame.fixed
        self._in_reply = self._in_rewrite = False
        self._seen: set[bytes] = set()
        self._sent: list[Item] = []  # the latest request is the first `_sent_length` of these
        self._sent_length = 0
        self._show([])
        for event in events:
            if event.is_original:
                self._append(event)
            elif event.replace:
                self._replace(event)
            elif event.type == STRIP_REASONING:
                self._strip_before = event.seq
                self._lay_out()
        if pending and self._messages and (self._in_rewrite or not self._in_reply):
            self._request()

    def user_words(self) -> list[tuple[int, str, bool]]:
        """Each distinct thing said before the last request: its message, its text, and whether that request has it."""
        asked = self.originals[: self.steps[-1].messages] if self.steps else []
        said = {words: item for item in asked for words in user_words(item.reading)}
        sent = set(self._sent[: self._sent_length])
        page = flowed(item.text for item in self._sent[: self._sent_length]) if self.rewrites else ""
        return sorted((item.number, words, item in sent or words in page) for words, item in said.items())

    def _append(self, event: Event) -> None:
        item = self.originals[event.data["number"] - 1]
        is_reply = item.reading.role == "assistant"
        if is_reply and (self._in_rewrite or not self._in_reply):
            self._request()
        if is_reply:
            step, needed = self.steps[-1], item.uses & self._seen
            step.reply += item.size
            step.needed |= needed
            step.missed |= needed - self._visible
        self._surface.apply(Node.of(event, item.reading))
        self._add(item)
        self._seen |= item.shows
        self._messages, self._uncompacted = item.number, self._uncompacted + item.size
        self._in_reply, self._in_rewrite = is_reply, False

    def _replace(self, event: Event) -> None:
        assert event.replace
        low, high = self._surface.span(*event.replace)
        old, node = [self._items.of(Slot(node)) for node in self._surface.nodes[low:high]], Node.of(event)
        if not self._in_rewrite or (node.is_checkpoint and self.rewrites[-1].checkpoint):
            self.rewrites.append(Rewrite(len(self.steps), sum(self._sizes)))
        self._surface.apply(node)
        self._lay_out()
        rewrite, new = self.rewrites[-1], self._items.of(Slot(node))
        if node.is_checkpoint:
            rewrite.checkpoint, rewrite.shadowed, rewrite.span = new, old, (node.first_number, node.number)
            story = event.data["checkpoint"].get("story")  # a backend that records none always has a summarizer
            rewrite.is_summarized = story is None or story[1] == node.number
        else:
            rewrite.shortened += [(item, new) for item in old]
        rewrite.after, self._in_rewrite = sum(self._sizes), True

    def _request(self) -> None:
        if not self.steps:
            cached = 0
        elif self._shown is self._sent:
            cached = sum(self.steps[-1].sizes)
        else:
            kept = sum(takewhile(bool, map(is_, self._shown, self._sent[: self._sent_length])))
            cached = self.frame.fixed + sum(item.size for item in self._shown[:kept])
        self.steps.append(Step(self._messages, self._sizes, cached, self._uncompacted))
        self._sent, self._sent_length = self._shown, len(self._shown)

    def _lay_out(self) -> None:
        slots = layout(self._surface, self._strip_before, needs_thinking=self.frame.needs_thinking)
        self._show([self._items.of(slot) for slot in slots])

    def _show(self, items: Sequence[Item]) -> None:
        self._shown: list[Item] = []
        self._visible: set[bytes] = set()
        self._sizes = tuple(self.frame.fixed if kind == "system" else 0 for kind in KINDS)
        for item in items:
            self._add(item)

    def _add(self, item: Item) -> None:
        self._shown.append(item)
        self._visible |= item.shows
        self._sizes = tuple(map(add, self._sizes, item.sizes))
