"""What the model sees: an ordered list of nodes, derived from the log."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from foldlog.content import Reading
from foldlog.dialects import Dialect, dialect_named
from foldlog.errors import SessionError
from foldlog.jsonio import Json
from foldlog.session.events import Event


class Node(Struct, eq=False, gc=False):
    """One message. It stands for `count` originals, from `first_seq` to `last`: itself, unless it replaced some."""

    event: Event
    last: Event
    seq: int
    first_seq: int
    _reading: Reading | None = None
    count: int = 1
    carried: "tuple[Node, ...]" = ()  # shadowed context that is still sent, beside this node

    @classmethod
    def of(cls, event: Event, reading: Reading | None = None) -> "Node":
        return cls(event, event, event.seq, event.seq, reading)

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
    def first_number(self) -> int:
        return self.number - self.count + 1

    @property
    def recall_id(self) -> str:
        """Opens the history up to and including this node."""
        chain: str = self.last.data["chain"]
        return chain

    @property
    def is_checkpoint(self) -> bool:
        return "checkpoint" in self.event.data


class Family:
    """The key for what others keep about a surface. A fork made in memory takes it over."""

    def __init__(self) -> None:
        self.derivers: dict[str, Callable[[Surface], Any]] = {}  # asked at each snapshot, for the entry of that name
        self.forks = 0
        self._base = 0

    def fork_at(self, base: int) -> None:
        self.forks, self._base = self.forks + 1, base

    def keeps(self, seq: int, since: int) -> bool:
        """Whether a seq still means the event that it did when `forks` was `since`."""
        return since == self.forks or (since == self.forks - 1 and seq < self._base)


class Surface(Sequence[Node]):
    def __init__(self, nodes: list[Node], generation: int = -1, derived: Json | None = None) -> None:
        self.nodes = nodes  # grows in place; a rewrite makes a new list, so the old one can be rolled back to
        self.generation = generation  # the seq of the latest rewrite: what was derived under another one is stale
        self.family = Family()
        # What others have worked out from these nodes. It is saved with a snapshot, to spare the next open that work.
        self.derived: Json = derived or {}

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
        node.first_seq, node.last = shadowed[0].first_seq, shadowed[-1].last
        node.count = sum(old.count for old in shadowed)
        carried = set(node.event.data.get("carried", ()))
        node.carried = tuple(kept for old in shadowed for kept in (*old.carried, old) if kept.seq in carried)
        self.nodes = [*self.nodes[:low], node, *self.nodes[high:]]
        self.generation = node.seq
