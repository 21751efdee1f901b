"""Adding up a request, in the meter's own units. `Calibration` turns those into the provider's."""

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import Struct
from msgspec.structs import astuple, replace

from foldlog.content import Block, Media, Reading, Reasoning, ToolCall, ToolResult
from foldlog.dialects.base import as_text
from foldlog.dialects.envelope import tool_names
from foldlog.jsonio import plain
from foldlog.meter.calibration import Calibration
from foldlog.meter.media import media_tokens
from foldlog.meter.models import family_scale
from foldlog.meter.text import estimate_text
from foldlog.session import Family, Node, Session, Surface

MESSAGE_TOKENS = 4
CALL_TOKENS = 10
RESULT_TOKENS = 4
SEALED_CHARACTERS_PER_TOKEN = 6  # base64 of encrypted reasoning text
SAVED_SIZES = "sizes-1"  # in a snapshot; take a new name whenever the estimate changes


class Size(Struct, frozen=True, gc=False):
    tokens: int
    media_bytes: int = 0
    doubtful: int = 0  # the part of `tokens` that a provider may count far lower, or not at all: reasoning and media


class Meter:
    def __init__(self, count_tokens: Callable[[str], int] | None = None) -> None:
        self.count = count_tokens or estimate_text
        self._is_exact = count_tokens is not None
        self._tallies: WeakKeyDictionary[Family, Tally] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def size(self, reading: Reading) -> Size:
        return self._size(reading.blocks, MESSAGE_TOKENS)

    def _size(self, blocks: tuple[Block, ...], tokens: int) -> Size:
        media_bytes = doubtful = 0
        for block in blocks:
            if isinstance(block, ToolResult):
                inner = self._size(block.blocks, RESULT_TOKENS)
                tokens += inner.tokens - inner.doubtful
                media_bytes, doubtful = media_bytes + inner.media_bytes, doubtful + inner.doubtful
            elif isinstance(block, ToolCall):
                tokens += CALL_TOKENS + self.count(block.name + block.arguments)
            elif isinstance(block, Reasoning):
                doubtful += max(self.count(block.text), block.sealed // SEALED_CHARACTERS_PER_TOKEN)
            elif isinstance(block, Media):
                media_bytes, doubtful = media_bytes + len(block.data), doubtful + media_tokens(block)
            else:
                tokens += self.count(block.text)
        return Size(tokens + doubtful, media_bytes, doubtful)

    def tally(self, session: Session) -> "Tally":
        """Costs only what is new since the last call for this session."""
        surface = session.surface
        with self._lock:
            tally = self._tallies.get(surface.family)
            if tally is None:
                tally = self._tallies[surface.family] = Tally(self)
                if not self._is_exact:  # the next process may be given another function
                    tally.resume(surface)
        tally.update(surface)
        return tally

    def calibration(self, session: Session, model: str | None) -> Calibration:
        usage = session.state.usage
        if usage and usage.get("model") == model:
            return Calibration.load(usage)
        return Calibration(model, 1.0 if self._is_exact else family_scale(model))


class Tally:
    """The running size of one surface, and of the system prompt and tools last sent with it."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._nodes: list[Node] = []
        self._counted = 0  # of those
        self._known: dict[Node, Size] = {}
        self._resumed: Iterable[tuple[Node, Size]] = ()  # a check that finds nothing to do needs only their totals
        self.tokens = self.media_bytes = self.doubtful = 0
        self._system, self.system_tokens = "", 0
        self._tools: list[Any] = []
        self.tool_tokens = 0
        self.tool_names: set[str] = set()

    @property
    def sizes(self) -> list[Size]:
        return list(map(self.size, self._nodes[: self._counted]))

    def update(self, surface: Surface) -> None:
        if surface.nodes is not self._nodes:
            self._known = {node: self._known[node] for node in self._known.keys() & surface.nodes}
            self._nodes = surface.nodes
            self._counted = self.tokens = self.media_bytes = self.doubtful = 0
        for node in surface.nodes[self._counted :]:
            size = self.size(node)
            self._counted += 1
            self.tokens += size.tokens
            self.media_bytes += size.media_bytes
            self.doubtful += size.doubtful

    def resume(self, surface: Surface) -> None:
        """Begin from the sizes in the snapshot that this surface was opened from, and put them in the next."""
        surface.family.derivers[SAVED_SIZES] = self._saved
        generation, *columns = surface.derived.get(SAVED_SIZES, (None,))
        if generation == surface.generation and columns:
            self._nodes, self._counted = surface.nodes, len(columns[0])
            self._resumed = zip(surface.nodes, map(Size, *columns), strict=False)
            self.tokens, self.media_bytes, self.doubtful = astuple(Size(*map(sum, columns)))

    def _saved(self, surface: Surface) -> list[Any]:
        """The generation, then a column for each field of the sizes. Text alone needs only the first."""
        self.update(surface)
        columns = list(zip(*map(astuple, self.sizes), strict=True))
        return [surface.generation, *(columns if self.media_bytes or self.doubtful else columns[:1])]

    def size(self, node: Node) -> Size:
        if self._resumed:
            self._known, self._resumed = dict(self._resumed), ()
        size = self._known.get(node)
        if size is None:
            size = self._meter.size(node.reading)
            if node.carried:
                carried = sum(self.size(kept).tokens for kept in node.carried)
                size = replace(size, tokens=size.tokens + carried)
            self._known[node] = size
        return size

    def fixed(self, system: str, tools: Sequence[Any]) -> int:
        if system != self._system:
            self._system, self.system_tokens = system, MESSAGE_TOKENS + self._meter.count(system) if system else 0
        if (tools or self._tools) and tools != self._tools and (copied := plain(list(tools))) != self._tools:
            self._tools, self.tool_names = copied, tool_names(copied)
            self.tool_tokens = self._meter.count(as_text(copied)) + CALL_TOKENS * len(copied) if copied else 0
        return self.system_tokens + self.tool_tokens
