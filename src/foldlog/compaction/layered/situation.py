"""One conversation at one pre-step check: its settings, its surface and how full it is."""

import time
from functools import cached_property
from typing import TYPE_CHECKING

from foldlog import jobs
from foldlog.compaction.layered.budgets import measure
from foldlog.compaction.layered.checkpoint import Ledger, pins_section
from foldlog.compaction.layered.drafts import Drafter
from foldlog.compaction.layered.ladder import Ladder
from foldlog.compaction.layered.shorten import Shortener
from foldlog.compaction.service import CompactContext
from foldlog.errors import require_texts
from foldlog.recall import SEARCH, is_tool
from foldlog.session import Node, Session
from foldlog.session.events import CHECKPOINT_OPENING

if TYPE_CHECKING:
    from foldlog.compaction.layered.backend import LayeredCompaction


class Memo:
    """What is kept between the checks of one conversation. All of it can be made again from the log."""

    def __init__(self, session: Session) -> None:
        self.drafter = Drafter(session)
        self.reach = -1  # the seq of the last original that was given to a job
        self._forks, self.checks = session.surface.family.forks, 0
        self.reader: jobs.Job | None = None
        self.load_read = 0.0  # the load at which the ledger last read ahead

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger()

    def follow(self, session: Session) -> bool:
        """Go on with a fork, unless this knows of a message that the fork does not have."""
        family = session.surface.family
        if family.forks == self._forks:
            return True
        since, self._forks, self.drafter.session_id = self._forks, family.forks, session.id
        return family.keeps(max(self.reach, self.ledger.seq, self.drafter.story.seq), since)


class Situation:
    def __init__(self, backend: "LayeredCompaction", session: Session, context: CompactContext, memo: Memo) -> None:
        self.backend, self.session, self.context, self.memo = backend, session, context, memo
        self.began, self.count = time.perf_counter(), backend.meter.count
        self.summarizer = context.summarizer or backend.summarizer
        self.pins: list[str] = []
        if context.pins:
            require_texts("pins", context.pins)
            self.pins = [pin for pin in dict.fromkeys(context.pins) if pin.strip()]
        ask_server = self.summarizer.served_window if self.summarizer else None
        self.calibration = backend.meter.calibration(session, context.model)
        known = context.window or backend.windows.known(context.model, ask_server)
        self.window = self.calibration.window(known) or backend.windows.find(context.model, None)
        self._length = -1  # of the log, when it was measured
        self.measure()

    def measure(self) -> None:
        """Call it again whenever the surface may have changed."""
        if self._length == self.session.state.length:
            return
        self._length = self.session.state.length
        self._ladder: Ladder | None = None
        self.nodes = nodes = self.session.surface.nodes
        self.checkpoint = nodes[0] if nodes and nodes[0].is_checkpoint else None
        self.folded = self.checkpoint.number if self.checkpoint else 0
        self.pins_shown = pins_in(self.checkpoint) if self.checkpoint else []
        self.tally = self.backend.meter.tally(self.session)
        self.budgets = measure(
            self.tally,
            self.calibration,
            self.session.surface.generation,
            self.context,
            window=self.window,
            budget=self.backend.budget,
            pins=self.count(pins_section(self.pins)) if self.pins else 0,
            pins_on_surface=self.count(pins_section(self.pins_shown)) if self.pins_shown else 0,
        )

    @property
    def has_other_pins(self) -> bool:
        """Whether the surface opens with a checkpoint, this log's or not, that was made for other pins."""
        if self.checkpoint:
            return self.pins_shown != self.pins
        if not self.nodes or self.nodes[0].event.type != "context/message":
            return False
        text = self.nodes[0].reading.words
        has_these = pins_section(self.pins) in text and text.count("<pinned>") == len(self.pins)
        return text.startswith(CHECKPOINT_OPENING) and not has_these

    @property
    def fixed(self) -> int:
        return self.tally.system_tokens + self.tally.tool_tokens

    @property
    def request_tokens(self) -> int:
        return round(self.calibration.predict(self.fixed + self.tally.tokens, self.session.surface.generation))

    @property
    def can_recall(self) -> bool:
        return any(is_tool(name, SEARCH) for name in self.tally.tool_names)

    def size(self, nodes: list[Node]) -> int:
        return sum(self.tally.size(node).tokens for node in nodes)

    def ladder(self) -> Ladder:
        if self._ladder is None:
            budgets, meter, protected = self.budgets, self.backend.meter, self.backend.protected_tools
            shortener = Shortener(lambda message: budgets.weight(meter.size(message)), self.count, self.can_recall)
            self._ladder = Ladder(self.nodes, self.tally, budgets, shortener, protected, self.context.unsettled)
        return self._ladder


def pins_in(node: Node) -> list[str]:
    pins: list[str] = node.event.data.get("checkpoint", {}).get("pins", [])
    return pins
