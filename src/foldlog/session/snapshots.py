"""What an open needs in place of the events so far: the state, the seqs on the surface, and what was derived."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

import msgspec

from foldlog.errors import StoreError
from foldlog.jsonio import Json, encode
from foldlog.session.events import Event, Snapshot
from foldlog.session.state import State
from foldlog.session.surface import Node, Surface

_MIN_EVENTS = 16


def is_due(surface: Surface, events_since: int) -> bool:
    """Between rewrites. One costs as much as the surface is long, so it waits for events in proportion."""
    return events_since >= max(_MIN_EVENTS, len(surface.nodes) // 4)


def take(state: State, surface: Surface, rewrite: int | None = None) -> Snapshot:
    derived = surface.derived | {name: derive(surface) for name, derive in surface.family.derivers.items()}
    body = {"state": state, "surface": outline(surface), "generation": surface.generation, "derived": derived}
    return Snapshot(state.length - 1, encode(body), rewrite)


def restore(body: Json, pick: Callable[[list[int]], dict[int, Event]]) -> tuple[State, Surface]:
    try:
        nodes = _build(body["surface"], pick(sorted(_seqs_in(body["surface"]))))
        return msgspec.convert(body["state"], State), Surface(nodes, body["generation"], body.get("derived"))
    except (LookupError, TypeError, ValueError, msgspec.ValidationError):
        raise StoreError("the store is damaged: a snapshot is misshapen") from None


def outline(surface: Surface) -> list[Any]:
    """An original is its seq. A replacement also has the seqs of its first and last originals, and what it carries."""
    return list(map(_describe, surface.nodes))


def _describe(node: Node) -> Any:
    if node.event.replace is None:
        return node.seq
    return [node.seq, node.first_seq, node.last.seq, list(map(_describe, node.carried))]


def _seqs_in(entries: list[Any]) -> list[int]:
    seqs: list[int] = []
    for kind, run in groupby(entries, type):
        if kind is int:
            seqs += run
            continue
        for seq, _, last, carried in run:
            seqs += seq, last, *_seqs_in(carried)
    return seqs


def _build(entries: list[Any], events: dict[int, Event]) -> list[Node]:
    nodes: list[Node] = []
    for kind, run in groupby(entries, type):
        if kind is int:
            originals = list(map(events.__getitem__, seqs := list(run)))
            nodes += map(Node, originals, originals, seqs, seqs)
            continue
        for seq, first, last, carried in run:
            node = Node(events[seq], events[last], seq, first, carried=tuple(_build(carried, events)))
            if first != last:
                node.count = node.number - (nodes[-1].number if nodes else 0)
            nodes.append(node)
    return nodes
