"""The interface: two verbs, what they take and what they give."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from foldlog import jobs
from foldlog.dialects.envelope import Envelope
from foldlog.errors import CompactionError
from foldlog.jsonio import Json
from foldlog.session import Session
from foldlog.summarizers import Summarizer

logger = logging.getLogger("foldlog")
logger.addHandler(logging.NullHandler())

Reason = Literal["threshold", "overflow", "requested", "pins", "forced"]


class CompactContext(NamedTuple):
    """The request that is about to be made, apart from its history."""

    model: str | None = None
    system: str = ""
    tools: Sequence[Any] = ()
    turn: int | None = None
    step: int | None = None
    max_output_tokens: int | None = None
    pins: Sequence[str] = ()
    window: int | None = None  # in place of the backend's own
    summarizer: Summarizer | None = None  # in place of the backend's own
    overflowed: bool = False  # the provider refused this surface: make it smaller, whatever the meter says
    prefix: Callable[[int], Json | None] | None = None  # the request with only that many nodes of the surface
    unsettled: int = 0  # how many of the newest messages the caller is likely to change: folding them would not last
    slides: bool = False  # the caller drops or changes its oldest messages, so no later request could use a draft

    @classmethod
    def of(cls, request: Envelope) -> "CompactContext":
        return cls(request.model, request.system, request.tools, max_output_tokens=request.output_cap)


class CompactionResult(Struct, frozen=True):
    start_seq: int
    summary_seq: int
    end_seq: int
    summary: list[Json]
    shadowed_range: tuple[int, int]
    shadowed_seqs: list[int]
    shadowed_token_count: int


class CompactionReport(Struct, frozen=True):
    """What one rewrite did. It holds no message text."""

    session_id: str
    reason: Reason
    tokens_before: int
    tokens_after: int
    seconds: float
    folded: int  # messages that the checkpoint shadowed
    shortened: int = 0
    summary_input_tokens: int | None = None
    summary_output_tokens: int | None = None
    summary_cached_tokens: int | None = None
    fallback: str | None = None  # why a summarizer's work is missing from the checkpoint


class CompactService(ABC):
    """A backend writes the two plain verbs. Cancelling an async one tears down its model call and changes nothing."""

    auto = True
    on_compaction: Callable[[CompactionReport], object] | None = None

    @abstractmethod
    def compact_if_needed(self, session: Session, context: CompactContext) -> CompactionResult | None: ...

    @abstractmethod
    def compact_region(self, session: Session, start: int, end: int, context: CompactContext) -> CompactionResult: ...

    def before_step(self, session: Session, context: CompactContext) -> CompactionResult | None:
        """The automatic check: a compaction that fails is logged, and the step goes on."""
        if not self.auto:
            return None
        try:
            return self.compact_if_needed(session, context)
        except CompactionError as error:
            logger.warning("compaction of session %s failed: %s", session.id, error)
            return None

    async def acompact_if_needed(self, session: Session, context: CompactContext) -> CompactionResult | None:
        return await jobs.off_loop(lambda: self.compact_if_needed(session, context))

    async def acompact_region(
        self, session: Session, start: int, end: int, context: CompactContext
    ) -> CompactionResult:
        return await jobs.off_loop(lambda: self.compact_region(session, start, end, context))

    async def abefore_step(self, session: Session, context: CompactContext) -> CompactionResult | None:
        return await jobs.off_loop(lambda: self.before_step(session, context))

    def announce(self, session: Session, report: CompactionReport) -> None:
        """Log the report and pass it to the callback, once its events are saved."""

        def tell() -> None:
            fields = asdict(report)
            line = " ".join(f"{name}={value!r}" for name, value in fields.items() if value is not None)
            logger.log(logging.WARNING if report.fallback else logging.INFO, "compacted %s", line, extra=fields)
            try:
                if self.on_compaction:
                    self.on_compaction(report)
            except Exception:  # the compaction is saved, and the request it made room for must still go out
                logger.exception("the on_compaction callback raised")

        session.after_commit(tell)
