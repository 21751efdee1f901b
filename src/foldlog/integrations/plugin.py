"""What the framework plug-ins share: settings, the course of one model call, and the way back to their messages."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, TypeVar

from foldlog import jobs
from foldlog.compaction.service import logger
from foldlog.compactor import TOOLS, Compactor
from foldlog.compactor.call import CallOptions
from foldlog.dialects import Dialect
from foldlog.errors import FoldlogError, WindowError, require_texts, require_type
from foldlog.exchange.exchanger import MAX_RECOVERIES
from foldlog.jsonio import Json
from foldlog.meter.models import table_window
from foldlog.session.events import CHECKPOINT_OPENING
from foldlog.summarizers import Summarizer, Summary, SummaryRequest

ModelT = TypeVar("ModelT")
# Each is a value, or a function of the framework's context for the call.
Scope = str | Callable[[Any], str | None] | None
Pins = Sequence[str] | Callable[[Any], Sequence[str] | None] | None


class ModelSummarizer(Summarizer, Generic[ModelT]):
    """Summarizes with one of a framework's models."""

    def __init__(self, model: ModelT) -> None:
        self.model = model

    @property
    def name(self) -> str | None:
        raise NotImplementedError

    @property
    def stated_window(self) -> int | None:
        """What the framework knows of the model's window."""
        return None

    def own_window(self) -> int | None:
        """The smaller, because a framework may count in tokens that only the output can use."""
        return min(filter(None, (self.stated_window, table_window(self.name) if self.name else None)), default=None)


class _ForCall(Summarizer):
    """The user's summarizer, else the agent's model. Either way it is that model which knows the agent's window."""

    def __init__(self, chosen: Summarizer | None, agents_model: Summarizer) -> None:
        self._chosen, self._agents_model = chosen, agents_model

    def summarize(self, request: SummaryRequest) -> Summary | str | Awaitable[Summary | str]:
        return (self._chosen or self._agents_model).summarize(request)

    def own_window(self) -> int | None:
        return self._chosen.own_window() if self._chosen else None

    def served_window(self, model: str) -> int | None:
        return self._agents_model.own_window()


class Plugin:
    def __init__(
        self, dialect: str, window: int | None, scope: Scope, pins: Pins, tools: bool, settings: dict[str, Any]
    ) -> None:
        require_type("tools", tools, bool)
        if not callable(scope):
            require_type("scope", scope or "", str)
        if not callable(pins):
            require_texts("pins", pins or ())
        self.compactor = Compactor(window, **settings)
        self.tools = TOOLS if tools else ()
        self._dialect, self._scope, self._pins = dialect, scope, pins
        self._summarizer = self.compactor.summarizer or getattr(self.compactor.backend, "summarizer", None)

    def step(self, request: Json, context: Any, agents_model: Summarizer | None) -> "Step":
        options = CallOptions(
            dialect=self._dialect,
            scope=self._scope(context) if callable(self._scope) else self._scope,
            pins=self._pins(context) if callable(self._pins) else self._pins,
            summarizer=_ForCall(self._summarizer, agents_model) if agents_model else None,
        )
        return Step(self.compactor, request, options)

    def handler(self, name: str) -> Callable[..., str]:
        """One of the tools, as a function of its arguments."""
        return lambda **arguments: self.compactor.handle_tool(name, arguments)


class Step:
    """One model call: `fit`, send `fitted`, then `observe` the reply or `recover` from the error."""

    def __init__(self, compactor: Compactor, request: Json, options: CallOptions) -> None:
        self._compactor, self._options = compactor, options
        self.request = self.fitted = request
        self.recoveries = 0

    def fit(self) -> None:
        self.fitted = self._compactor.fit(self.request, **self._options)

    def observe(self, input_tokens: int | None) -> None:
        try:
            self._compactor.observe(self.fitted, input_tokens, **self._options)
        except FoldlogError as error:  # the reply is paid for, and must reach the agent
            logger.warning("usage was not recorded: %s", error)

    def recover(self, error: Exception) -> bool:
        """Whether `fitted` is now worth sending. If not, the provider's own error is the one to raise."""
        if self.recoveries == MAX_RECOVERIES:
            return False
        try:
            fitted = self._compactor.recover(self.request, error, **self._options)
        except WindowError as hopeless:
            error.add_note(f"foldlog: {hopeless}")
            return False
        if fitted is None:
            return False
        self.fitted, self.recoveries = fitted, self.recoveries + 1
        return True

    async def afit(self) -> None:
        await jobs.off_loop(self.fit)

    async def aobserve(self, input_tokens: int | None) -> None:
        if input_tokens:
            await jobs.off_loop(lambda: self.observe(input_tokens))

    async def arecover(self, error: Exception) -> bool:
        return await jobs.off_loop(lambda: self.recover(error))


def sources(given: list[Json], fitted: list[Json], dialect: Dialect) -> list[int | None]:
    """For each fitted message, the index of the given one that it is, or is an edit of.

    None stands for a checkpoint, and for context that outlived the fold.
    """
    start = max(len(given) - len(fitted), 0)
    kept = {id(message): index for index, message in enumerate(given[start:], start)}
    opening = next((at for at, message in enumerate(fitted) if dialect.read(message).role == "user"), 0)
    is_folded = id(fitted[opening]) not in kept and dialect.read(fitted[opening]).words.startswith(CHECKPOINT_OPENING)
    found: list[int | None] = [None] * len(fitted)
    following = len(given)
    for at in reversed(range(opening + 1 if is_folded else 0, len(fitted))):
        index = kept.get(id(fitted[at]))
        if index is None and following and dialect.read(fitted[at]).role == dialect.read(given[following - 1]).role:
            index = following - 1
        if index is not None:
            found[at] = following = index
    return found
