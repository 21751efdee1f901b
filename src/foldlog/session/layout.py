"""The surface in the order in which it is sent."""

from collections.abc import Iterable

import msgspec

from foldlog.content import Reasoning
from foldlog.dialects import dialect_named
from foldlog.dialects.markers import remove_markers
from foldlog.jsonio import Json
from foldlog.session.surface import Node, Surface


class Slot(msgspec.Struct, frozen=True, gc=False):
    node: Node
    carried: bool = False  # shadowed, and sent all the same
    stripped: bool = False  # its reasoning was written under a prefix that is gone

    def from_log(self) -> Json:
        return from_log([self])[0]


def from_log(slots: Iterable[Slot]) -> list[Json]:
    """Fresh copies, without the cache markers that the messages had when they were logged."""
    shown = [_edited(slot) if slot.carried or slot.stripped else slot.node.event.data["message"] for slot in slots]
    fresh: list[Json] = msgspec.to_builtins(shown)
    remove_markers(fresh)
    return fresh


def _edited(slot: Slot) -> Json:
    dialect, message = slot.node.dialect, slot.node.message
    return dialect.surviving_part(message) if slot.carried else dialect.without_bound_reasoning(message)


def layout(surface: Surface, strip_before: int, *, needs_thinking: bool) -> list[Slot]:
    """Reasoning logged before `strip_before` is stripped; so is any behind a rewrite, unless the request needs it."""
    slots: list[Slot] = []
    waiting: list[Slot] = []
    rest, last_change = iter(surface.nodes), max(surface.generation, strip_before)
    for node in rest:
        if waiting and node.reading.role != "user":  # a system message may only follow the user and precede the model
            slots += waiting
            waiting = []
        for kept in node.carried:
            (slots if kept.reading.survives == "before" else waiting).append(Slot(kept, carried=True))
        if node.event.replace and not needs_thinking:
            strip_before = max(strip_before, node.seq)
        slots.append(Slot(node, False, node.last.seq < strip_before and _has_bound_reasoning(node)))
        if node.seq > last_change and not waiting:  # the rest came later still, and are sent as they are
            slots += map(Slot, rest)
    return slots + waiting


def _has_bound_reasoning(node: Node) -> bool:
    data = node.event.data  # not through its properties: every open asks this of each node behind the rewrite
    differs = dialect_named(data["dialect"]).without_bound_reasoning(data["message"]) != data["message"]
    return differs and any(isinstance(block, Reasoning) for block in node.reading.blocks)
