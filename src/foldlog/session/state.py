"""The rules of the log, and the state that replaying it gives.

Every event passes through `apply`, whether it is new, replayed or another worker's, so all three give one surface.
`apply` checks before it changes anything. The state is small (the surface, the open turn and step, the compaction
lock), and is saved beside each rewrite and some turns, so a stored session opens without reading what was shadowed.
"""

import copy
from typing import Any

import msgspec

from foldlog.content import Reading
from foldlog.errors import SessionError
from foldlog.session.events import STRIP_REASONING, SURFACE_TYPES, Event
from foldlog.session.surface import Family, Node, Surface


class State(msgspec.Struct, omit_defaults=True):
    """A snapshot leaves the defaults out, so they are part of the store format."""

    length: int = 0
    turns: int = 0
    steps: int = 0  # in the latest turn
    in_turn: bool = False
    in_step: bool = False
    lock: int | None = None  # the seq of a compact/start that has no end, in the open turn
    messages: int = 0
    chain: str = ""
    last_original: int = -1
    dialect: str = "chat"
    strip_before: int = 0
    usage: dict[str, Any] | None = None  # the data of the latest meter/usage event


class Mark(msgspec.Struct):
    """How a session stood at one time."""

    state: State
    nodes: list[Node]
    count: int  # the list may have grown since
    generation: int
    family: Family

    @classmethod
    def of(cls, state: State, surface: Surface) -> "Mark":
        return cls(copy.copy(state), surface.nodes, len(surface.nodes), surface.generation, surface.family)

    def surface(self) -> Surface:
        return Surface(self.nodes[: self.count], self.generation)


def apply(state: State, surface: Surface, event: Event, reading: Reading | None = None) -> None:
    kind = event.type
    if event.seq != state.length:
        raise SessionError(f"expected seq {state.length}, found {event.seq}")
    if state.in_turn == (kind == "turn/start"):
        raise SessionError("a turn is already open" if state.in_turn else f"{kind} must lie inside a turn")
    if event.sources and not 0 <= min(event.sources) <= max(event.sources) < event.seq:
        raise SessionError(f"{kind} may cite only earlier events")
    if kind in SURFACE_TYPES:
        surface.apply(Node.of(event, reading))
        if event.replace is None:
            state.messages, state.chain = event.data["number"], event.data["chain"]
            state.last_original, state.dialect = event.seq, event.data["dialect"]
    elif event.replace is not None:
        raise SessionError(f"{kind} is log-only and cannot join the surface")
    elif kind == "turn/start":
        state.in_turn, state.turns, state.steps = True, state.turns + 1, 0
    elif kind == "turn/end":
        if state.in_step:
            raise SessionError("a turn cannot end inside a step")
        state.in_turn, state.lock = False, None
    elif kind == "step/start":
        if state.in_step:
            raise SessionError("a step is already open")
        state.in_step, state.steps = True, state.steps + 1
    elif kind == "step/end":
        if not state.in_step:
            raise SessionError("no step is open")
        state.in_step = False
    elif kind == "compact/start":
        state.lock = event.seq
    elif kind == "compact/end":
        state.lock = None
    elif kind == STRIP_REASONING:
        state.strip_before = surface.generation = event.seq
    elif kind == "meter/usage":
        state.usage = event.data
    state.length += 1
