"""A message as a report needs it: its tokens by kind, and the names that it shows and uses."""

from collections.abc import Sequence
from dataclasses import dataclass

from foldlog.content import Block, Reading, Reasoning, ToolCall, ToolResult, text_of
from foldlog.meter import Meter
from foldlog.report.exact import names_in_calls, terms
from foldlog.session import Node
from foldlog.session.layout import Slot

KINDS = ("system", "checkpoint", "user", "assistant", "reasoning", "call", "result")


@dataclass(frozen=True, eq=False, slots=True)
class Item:
    number: int  # of the last original that it stands for
    reading: Reading
    kinds: tuple[str, ...]  # of each block
    sizes: tuple[int, ...]  # in the meter's units, in the order of KINDS
    shows: frozenset[bytes]
    uses: frozenset[bytes]

    @property
    def size(self) -> int:
        return sum(self.sizes)

    @property
    def text(self) -> str:
        return text_of(self.reading.blocks)


class Items:
    """Weighs each original of one conversation once, however many logs of it are walked."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._meter = Meter()
        uses = [names_in_calls(node.reading) for node in nodes]
        self._used = frozenset().union(*uses)  # no other name can be missed
        self.originals = [self._weigh(node, node.reading, used) for node, used in zip(nodes, uses, strict=True)]
        self._rewritten: dict[tuple[int, Reading], Item] = {}

    def of(self, slot: Slot) -> Item:
        """The same object for as long as the same thing is sent."""
        node, is_edited = slot.node, slot.carried or slot.stripped
        if node.event.is_original and not is_edited:
            return self.originals[node.number - 1]
        key = node.number, node.dialect.read(slot.from_log()) if is_edited else node.reading
        if key not in self._rewritten:
            self._rewritten[key] = self._weigh(node, key[1], frozenset())
        return self._rewritten[key]

    def _weigh(self, node: Node, reading: Reading, uses: frozenset[bytes]) -> Item:
        kinds = tuple("checkpoint" if node.is_checkpoint else _kind(block, reading) for block in reading.blocks)
        frame = self._meter.size(Reading(reading.role, ())).tokens
        sizes = dict.fromkeys(KINDS, 0)
        sizes[kinds[0] if kinds else _kind(None, reading)] = frame
        for kind, block in zip(kinds, reading.blocks, strict=True):
            sizes[kind] += self._meter.size(Reading(reading.role, (block,))).tokens - frame
        shows = self._used.intersection(terms(text_of(reading.blocks))) if self._used else self._used
        return Item(node.number, reading, kinds, tuple(sizes.values()), shows, uses)


def _kind(block: Block | None, message: Reading) -> str:
    match block:
        case ToolCall():
            return "call"
        case ToolResult():
            return "result"
        case Reasoning():
            return "reasoning"
    return "user" if message.role == "tool" else message.role
