"""Playing a recorded conversation, step by step, under each policy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from foldlog.compaction import BasicCompaction, CompactContext, CompactionReport, CompactService, LayeredCompaction
from foldlog.compactor.history import History
from foldlog.dialects import dialect_named
from foldlog.dialects.envelope import Envelope, is_managed_by_server
from foldlog.dialects.identity import chain_root
from foldlog.errors import CompactionError, InputError, SummaryError
from foldlog.meter import Meter, Windows
from foldlog.report.items import Items
from foldlog.report.prices import prices_of
from foldlog.report.score import Comparison, Run, Summaries, estimated_summary_cost, reported_summary_cost, score
from foldlog.report.timeline import Frame, Timeline
from foldlog.session import Session
from foldlog.summarizers import Summarizer

_FAILURES_TO_GIVE_UP = 3  # in a row, of a real summarizer
_ROOT = chain_root("scope:")  # a Compactor's own, so that checkpoints are the same down to their ids


@dataclass(frozen=True)
class Settings:
    windows: Sequence[int] = ()  # none means that of the model
    budget: int | None = None
    dialect: str | None = None
    model: str | None = None  # in place of the recording's
    summarizer: Summarizer | None = None
    summarizer_model: str | None = None
    deadline: float = 60


def replay(
    name: str, request: Any, settings: Settings, progress: Callable[[float], object] = lambda share: None
) -> Comparison:
    """`progress` is told, at each step, how much of the work is done, from 0 to 1."""
    recording = Recording(request, settings)
    prices, summary_prices = prices_of(recording.frame.model), prices_of(settings.summarizer_model)
    if not (prices.is_money and summary_prices.is_money):
        summary_prices = prices
    windows = list(dict.fromkeys(settings.windows)) or [Windows(None).find(recording.frame.model, None)]
    backends = [
        (policy, window, backend) for window in windows for policy, backend in _backends(window, settings).items()
    ]
    runs: list[Run] = []
    summaries: Summaries = "reported" if settings.summarizer else "assumed"
    for policy, window, backend in backends:
        session, reports = recording.uncompacted, list[CompactionReport]()
        if backend:
            backend.on_compaction = reports.append
            session = recording.play(backend, lambda share: progress((len(runs) + share) / len(backends)))
        frame = replace(recording.frame, window=window, budget=settings.budget if policy == "default" else None)
        timeline = Timeline(session.events, recording.items, frame)
        cost = reported_summary_cost(reports, summary_prices)
        if cost is None:
            cost = estimated_summary_cost(timeline, timeline.rewrites, summary_prices, reuses_cache=policy == "default")
            summaries = "estimated" if cost and settings.summarizer else summaries
        runs.append(Run(policy, timeline, score(timeline, prices, cost)))
    return Comparison(name, runs, prices.is_money, summaries)


def _backends(window: int, settings: Settings) -> dict[str, CompactService | None]:
    default = LayeredCompaction(
        window=window,
        budget=settings.budget,
        summarizer=settings.summarizer,
        background=False,
        deadline=settings.deadline,
    )
    return {"none": None, "basic": BasicCompaction.for_window(window, settings.summarizer), "default": default}


class Recording:
    """Each message is read and hashed once, for every policy."""

    def __init__(self, request: Any, settings: Settings) -> None:
        if is_managed_by_server(request):
            raise InputError("the provider holds this request's history, so there is nothing to replay")
        envelope = Envelope(request)
        self._history = history = History(envelope.history, len(envelope.leading))
        shown = envelope.dialect(map(history.json, range(len(history.messages))))
        self._dialect = dialect_named(settings.dialect or shown)
        self._calls_model = settings.summarizer is not None
        model = settings.model or envelope.model
        self._context = CompactContext.of(envelope)._replace(model=model)
        self.uncompacted = Session(root=_ROOT)
        with self.uncompacted.atomic_turn():
            for index in range(len(history.messages)):
                try:
                    self._log(self.uncompacted, index)
                except InputError as error:
                    raise history.error(index, error) from None
        self.items = Items(self.uncompacted.surface)
        if not any(item.reading.role == "assistant" for item in self.items.originals):
            raise InputError("it holds no reply of a model, so there is nothing to replay")
        meter, empty = Meter(), Session()
        self.frame = Frame(
            model,
            fixed=meter.tally(empty).fixed(envelope.system, envelope.tools),
            scale=meter.calibration(empty, model).scale,
            needs_thinking=envelope.needs_thinking,
        )

    def play(self, backend: CompactService, progress: Callable[[float], object] = lambda share: None) -> Session:
        """The log of an agent that runs this backend's check before each reply."""
        session, originals, failures = Session(root=_ROOT), self.items.originals, 0
        with session.atomic_turn():
            for index, item in enumerate(originals):
                if index and item.reading.role == "assistant" != originals[index - 1].reading.role:
                    progress(index / len(originals))
                    try:
                        backend.compact_if_needed(session, self._context)
                        failures = 0
                    except CompactionError as error:  # as in a live loop, the step goes on uncompacted
                        failures += self._calls_model and isinstance(error, SummaryError)
                        if failures == _FAILURES_TO_GIVE_UP:
                            raise
                self._log(session, index)
        return session

    def _log(self, session: Session, index: int) -> None:
        session.add_known(self._history.json(index), self._dialect, self._history.digest(index))
