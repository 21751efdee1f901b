"""The reference backend: one model summary of the head, and a verbatim tail."""

import time
from collections.abc import Callable, Sequence
from typing import Self
from weakref import WeakKeyDictionary

from foldlog.compaction.cuts import walk
from foldlog.compaction.service import CompactContext, CompactionReport, CompactionResult, CompactService, Reason
from foldlog.compaction.transaction import Transaction, region, require_free, survivors
from foldlog.content import Block, Media, Reading, Text, ToolResult, text_of
from foldlog.dialects.base import as_text
from foldlog.errors import CompactionError, SettingError, SummaryError, require_integer, require_number, require_type
from foldlog.frames import inert
from foldlog.jsonio import plain
from foldlog.session import Node, Session, Surface
from foldlog.session.events import CHECKPOINT_CLOSING, CHECKPOINT_OPENING
from foldlog.session.pairing import Pairing
from foldlog.summarizers import ExtractiveSummarizer, SummarizerLike, SummaryRequest, as_summarizer, prompts
from foldlog.summarizers.writer import ask

_TIMEOUT_SECONDS = 600
_PREFACE = "The earlier part of this conversation was replaced by this summary. It is a record, not a new request."


def estimate(message: Reading) -> int:
    """A quarter token a character, 4 a block, 4 a message, 85 an image."""
    return 4 + sum(map(_estimate_block, message.blocks))


def _estimate_block(block: Block) -> int:
    if isinstance(block, Media):
        return 85
    if isinstance(block, ToolResult):
        return 4 + sum(map(_estimate_block, block.blocks))
    return 4 + -(-len(text_of((block,))) // 4)


class BasicCompaction(CompactService):
    def __init__(
        self,
        *,
        context_window: int = 128_000,
        threshold_ratio: float = 0.8,
        retain_tokens: int = 20_480,
        summarization_model: str | None = None,
        max_tokens: int = 8192,
        compaction_retries: int = 1,
        auto: bool = True,
        summarizer: SummarizerLike | None = None,
        estimator: Callable[[Reading], int] = estimate,
        on_compaction: Callable[[CompactionReport], object] | None = None,
    ) -> None:
        require_integer("context_window", context_window, 1)
        require_number("threshold_ratio", threshold_ratio, 1)
        require_integer("retain_tokens", retain_tokens, 0)
        require_integer("max_tokens", max_tokens, 1)
        require_integer("compaction_retries", compaction_retries, 0)
        require_type("auto", auto, bool)
        if summarization_model is not None:
            require_type("summarization_model", summarization_model, str)
        if not callable(estimator):
            raise SettingError(f"estimator must be a function, not {type(estimator).__name__}")
        self.context_window, self.threshold_ratio, self.retain_tokens = context_window, threshold_ratio, retain_tokens
        self.summarization_model, self.max_tokens = summarization_model, max_tokens
        self.compaction_retries, self.auto = compaction_retries, auto
        self.summarizer = ExtractiveSummarizer() if summarizer is None else as_summarizer(summarizer)
        self.estimator, self.on_compaction = estimator, on_compaction
        self._counted: WeakKeyDictionary[Surface, tuple[int | None, int, int]] = WeakKeyDictionary()

    @classmethod
    def for_window(cls, window: int, summarizer: SummarizerLike | None = None) -> Self:
        """The defaults, scaled to a window."""
        require_integer("window", window, 1)
        cap = max(1, min(8192, window // 4))
        return cls(context_window=window, retain_tokens=window * 16 // 100, max_tokens=cap, summarizer=summarizer)

    def compact_if_needed(self, session: Session, context: CompactContext) -> CompactionResult | None:
        threshold = self.threshold_ratio * min(self.context_window, context.window or self.context_window)
        if self._pressure(session, context) < threshold and not context.overflowed:
            return None
        require_free(session)
        for attempt in range(1 + self.compaction_retries):
            nodes = session.surface.nodes
            cut = walk([self._size([node]) for node in nodes], Pairing(nodes).balanced, self.retain_tokens)
            if not cut and not attempt:
                return None
            if not cut:
                break
            result = self._compact(session, nodes[:cut], context, "threshold")
            if self._pressure(session, context) < threshold:
                return result
        raise CompactionError(
            f"still at {self._pressure(session, context)} tokens, over the threshold of {threshold:g}"
        )

    def compact_region(self, session: Session, start: int, end: int, context: CompactContext) -> CompactionResult:
        return self._compact(session, region(session, start, end), context, "forced")

    def _compact(
        self, session: Session, nodes: list[Node], context: CompactContext, reason: Reason
    ) -> CompactionResult:
        began, before = time.perf_counter(), self._pressure(session, context)
        shadowed, carried = self._size(nodes), survivors(nodes)
        messages = tuple(node.reading for node in nodes)
        instruction = prompts.instruction(prompts.SECTIONS)
        prompt = prompts.flat_prompt(prompts.entries(messages), instruction)
        request = SummaryRequest(prompt, self.max_tokens, self.summarization_model or context.model, messages)
        with Transaction(session, nodes) as transaction:
            summary = ask(context.summarizer or self.summarizer, request, self._count, _TIMEOUT_SECONDS)
            checkpoint = "\n".join([CHECKPOINT_OPENING, _PREFACE, "", inert(summary.text), CHECKPOINT_CLOSING])
            if self._count(checkpoint) + self._size(carried) >= shadowed:
                raise SummaryError(f"the summary was not smaller than the {shadowed} tokens it would shadow")
            result = transaction.commit(summary.text, checkpoint, shadowed, carried)
        after, seconds = self._pressure(session, context), round(time.perf_counter() - began, 4)
        usage = summary.input_tokens, summary.output_tokens, summary.cached_tokens
        self.announce(session, CompactionReport(session.id, reason, before, after, seconds, len(nodes), 0, *usage))
        return result

    def _pressure(self, session: Session, context: CompactContext) -> int:
        fixed = (context.system, as_text(plain(list(context.tools))) if context.tools else "")
        return sum(map(self._count, filter(None, fixed))) + self._surface_size(session.surface)

    def _surface_size(self, surface: Surface) -> int:
        generation, counted, size = self._counted.get(surface, (None, 0, 0))
        if generation != surface.generation:
            counted = size = 0
        size += self._size(surface.nodes[counted:])
        self._counted[surface] = surface.generation, len(surface), size
        return size

    def _size(self, nodes: Sequence[Node]) -> int:
        return sum(self.estimator(sent.reading) for node in nodes for sent in (node, *node.carried))

    def _count(self, text: str) -> int:
        return self.estimator(Reading("user", (Text(text),)))
