"""The surface in the order in which it is sent."""

from collections.abc import Iterator
from typing import NamedTuple

from foldlog.content import Reasoning
from foldlog.dialects.markers import remove_markers
from foldlog.jsonio import Json, plain
from foldlog.session.surface import Node, Surface


class Slot(NamedTuple):
    node: Node
    carried: bool = False  # shadowed, and sent all the same
    stripped: bool = False  # its reasoning was written under a prefix that is gone

    def from_log(self) -> Json:
        """A fresh copy, without the cache markers that the message had when it was logged."""
        message = self.node.message
        if self.carried:
            message = self.node.dialect.surviving_part(message)
        if self.stripped:
            message = self.node.dialect.without_bound_reasoning(message)
        fresh: Json = plain(message)
        remove_markers(fresh)
        return fresh


def layout(surface: Surface, strip_before: int, *, needs_thinking: bool) -> Iterator[Slot]:
    """Reasoning logged before `strip_before` is stripped; so is any behind a rewrite, unless the request needs it."""
    waiting: list[Slot] = []
    for node in surface.nodes:
        if waiting and node.reading.role != "user":  # a system message may only follow the user and precede the model
            yield from waiting
            waiting = []
        for kept in node.carried:
            if kept.reading.survives == "before":
                yield Slot(kept, carried=True)
            else:
                waiting.append(Slot(kept, carried=True))
        logged = node.seq if node.is_checkpoint else node.last.seq
        if node.event.replace and not needs_thinking:
            strip_before = max(strip_before, node.seq)
        stale = logged < strip_before and any(isinstance(block, Reasoning) for block in node.reading.blocks)
        yield Slot(node, stripped=stale and node.dialect.without_bound_reasoning(node.message) != node.message)
    yield from waiting
