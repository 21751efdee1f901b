"""Shortening messages in place. Texts and media give; a call's arguments never do, or the model would imitate them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from foldlog.compaction.layered.checkpoint.names import names_missing_from
from foldlog.content import Media, Reading, Text
from foldlog.frames import Count, clip, fair_share
from foldlog.jsonio import Json
from foldlog.session import Node

MIN_PIECE_TOKENS = 70  # about the size of the note that is left in its place
_NAMES_SHARE = 0.25


class Shortened(NamedTuple):
    message: Json
    reading: Reading
    weight: int


class Shortener:
    """Always works from the original, so a second shortening leaves one note and not two."""

    def __init__(self, weigh: Callable[[Reading], int], count: Count, can_recall: bool) -> None:
        self._weigh, self._count, self._can_recall = weigh, count, can_recall

    def shorten(
        self, nodes: Sequence[Node], total: int, may_give: Callable[[Node, str | None], bool]
    ) -> dict[int, Shortened]:
        """Bring the nodes to `total` or as near as they go, largest pieces first. Returns those changed, by seq."""
        originals = {n.seq: Node.of(n.last) for n in nodes if n.count == 1 and not n.is_checkpoint}
        excess = sum(self._weigh(originals.get(node.seq, node).reading) for node in nodes) - total
        sizes: list[int] = []

        def weigh(piece: Text | Media) -> int:
            return self._weigh(Reading("user", (piece,)))

        def visit(change: Callable[[Node, Text | Media], str | None]) -> list[tuple[Node, Json]]:
            def edited(node: Node) -> Json:
                original = originals[node.seq]
                return original.dialect.edit(
                    original.message, lambda piece, call: change(node, piece) if may_give(node, call) else None
                )

            return [(node, edited(node)) for node in nodes if node.seq in originals]

        visit(lambda _, piece: sizes.append(weigh(piece)))
        cap = max(fair_share(sizes, sum(sizes) - excess), MIN_PIECE_TOKENS)

        def cut_down(node: Node, piece: Text | Media) -> str | None:
            nonlocal excess
            size = weigh(piece)
            if size <= cap or excess <= 0:
                return None
            text = self._in_place_of(piece, cap - weigh(Text("")), node)
            excess -= size - weigh(Text(text))
            return text

        changed = [(node, message) for node, message in visit(cut_down) if message != originals[node.seq].message]
        read = [(node.seq, message, node.dialect.read(message)) for node, message in changed]
        return {seq: Shortened(message, reading, self._weigh(reading)) for seq, message, reading in read}

    def _in_place_of(self, piece: Text | Media, tokens: int, node: Node) -> str:
        if isinstance(piece, Media):
            return f"[foldlog: {piece.kind} left out to fit the window; kept under id {node.recall_id}]"
        where = f"{'history_read has them' if self._can_recall else 'kept'} under id {node.recall_id}"
        text, names = piece.text, ""

        def gap(start: int, end: int) -> str:
            return f"\n[foldlog: {end - start} characters left out after the first {start}; {where}{names}]\n"

        share = int((tokens - MIN_PIECE_TOKENS) * _NAMES_SHARE)
        if listed := share > 0 and names_missing_from(
            clip(text, tokens - share, self._count), text, share, self._count
        ):
            names = f". Names in them: {listed}"
        return clip(text, tokens, self._count, gap)
