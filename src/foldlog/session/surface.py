"""What the model sees: an ordered list of nodes, derived from the log."""

from collections.abc import Callable, Sequence
from typing import Any

from foldlog.content import Reading
from foldlog.dialects import Dialect, dialect_named
from foldlog.errors import SessionError
from foldlog.jsonio import Json
from foldlog.session.events import Event


class Node:
    """One message. `first` and `last` are the originals it stands for: itself, unless it replaced something."""

    __slots__ = ("_reading", "carried", "event", "first", "last", "seq")

    def __init__(self, event: Event, reading: Reading | None = None) -> None:
        self.event = event
        self.seq = event.seq
        self._reading = reading
        self.first = self.last = event
        self.carried: tuple[Node, ...] = ()  # shadowed context that is still sent, beside this node

    @property
    def message(self) -> Json:
        message: Json = self.event.data["message"]
        return message

    @property
    def dialect(self) -> Dialect:
        return dialect_named(self.event.data["dialect"])

    @property
    def reading(self) -> Reading:
        if self._reading is None:
            self._reading = self.dialect.read(self.message)
        return self._reading

    @property
    def number(self) -> int:
        """How many originals the conversation has up to and including this node."""
        number: int = self.last.data["number"]
        return number

    @property
    def recall_id(self) -> str:
        """Opens the history up to and including this node."""
        chain: str = self.last.data["chain"]
        return chain

    @property
    def is_checkpoint(self) -> bool:
        return "checkpoint" in self.event.data


class Surface(Sequence[Node]):
    def __init__(self, nodes: list[Node], generation: int = -1) -> None:
        self.nodes = nodes  # grows in place; a rewrite makes a new list, so the old one can be rolled back to
        self.generation = generation  # the seq of the latest rewrite: what was derived under another one is stale

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, index: Any) -> Any:
        return self.nodes[index]

    def span(self, start: int, end: int) -> tuple[int, int]:
        """The slice of positions from the seq `start` to the seq `end`, inclusive."""
        seqs = [node.seq for node in self.nodes]
        for seq in (start, end):
            if seq not in seqs:
                raise SessionError(f"seq {seq} is not on the surface")
        low, high = seqs.index(start), seqs.index(end)
        if low > high:
            raise SessionError(f"seq {start} comes after seq {end} on the surface")
        return low, high + 1

    def apply(self, node: Node) -> None:
        if node.event.replace is None:
            self.nodes.append(node)
            return
        low, high = self.span(*node.event.replace)
        shadowed = self.nodes[low:high]
        node.first, node.last = shadowed[0].first, shadowed[-1].last
        carried = set(node.event.data.get("carried", ()))
        node.carried = tuple(kept for old in shadowed for kept in (*old.carried, old) if kept.seq in carried)
        self.nodes = [*self.nodes[:low], node, *self.nodes[high:]]
        self.generation = node.seq

    def snapshot(self) -> list[Any]:
        return [_describe(node) for node in self.nodes]


def restore(snapshot: list[Any], pick: Callable[[list[int]], list[Event]]) -> list[Node]:
    events = {event.seq: event for event in pick(sorted(set(_seqs_in(snapshot))))}

    def build(entry: Any) -> Node:
        if isinstance(entry, int):
            return Node(events[entry])
        node = Node(events[entry[0]])
        node.first, node.last, node.carried = events[entry[1]], events[entry[2]], tuple(map(build, entry[3]))
        return node

    return list(map(build, snapshot))


def _describe(node: Node) -> Any:
    if node.event.replace is None:
        return node.seq
    return [node.seq, node.first.seq, node.last.seq, list(map(_describe, node.carried))]


def _seqs_in(entries: list[Any]) -> list[int]:
    return [seq for entry in entries for seq in ([entry] if isinstance(entry, int) else _seqs_in(entry))]
