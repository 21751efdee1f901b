"""The default backend: the request always fits, and what is exact is carried by code."""

from collections.abc import Callable, Collection
from weakref import WeakKeyDictionary

from foldlog.compaction.layered import check
from foldlog.compaction.layered.situation import Memo, Situation
from foldlog.compaction.service import CompactContext, CompactionReport, CompactionResult, CompactService
from foldlog.errors import SettingError, require_integer, require_number, require_texts, require_type
from foldlog.meter import Meter, Windows
from foldlog.session import Family, Session
from foldlog.summarizers import SummarizerLike, as_summarizer


class LayeredCompaction(CompactService):
    def __init__(
        self,
        *,
        window: int | None = None,
        budget: int | None = None,
        summarizer: SummarizerLike | None = None,
        summarizer_window: int | None = None,
        instructions: str | None = None,
        protected_tools: Collection[str] = (),
        deadline: float = 60,
        background: bool = True,
        count_tokens: Callable[[str], int] | None = None,
        on_compaction: Callable[[CompactionReport], object] | None = None,
        outlive_caller: bool = False,
    ) -> None:
        for name, size in (("window", window), ("budget", budget), ("summarizer_window", summarizer_window)):
            if size is not None:
                require_integer(name, size, 1)
        for name, function in (("count_tokens", count_tokens), ("on_compaction", on_compaction)):
            if function is not None and not callable(function):
                raise SettingError(f"{name} must be a function, not {type(function).__name__}")
        require_type("instructions", instructions or "", str)
        require_texts("protected_tools", protected_tools)
        require_number("deadline", deadline, 86_400)
        require_type("background", background, bool)
        self.windows, self.budget, self.meter = Windows(window), budget, Meter(count_tokens)
        self.summarizer = None if summarizer is None else as_summarizer(summarizer)
        self.summarizer_window, self.instructions = summarizer_window, instructions
        self.protected_tools = frozenset(protected_tools)
        self.deadline, self.background, self.outlive_caller = deadline, background, outlive_caller
        self.on_compaction = on_compaction
        self._memos: WeakKeyDictionary[Family, Memo] = WeakKeyDictionary()

    def compact_if_needed(self, session: Session, context: CompactContext) -> CompactionResult | None:
        return check.run(self._situation(session, context))

    def compact_region(self, session: Session, start: int, end: int, context: CompactContext) -> CompactionResult:
        return check.force(self._situation(session, context), start, end)

    def _situation(self, session: Session, context: CompactContext) -> Situation:
        family = session.surface.family
        memo = self._memos.get(family)
        if memo is None or not memo.follow(session):
            memo = self._memos[family] = Memo(session)
        return Situation(self, session, context, memo)
