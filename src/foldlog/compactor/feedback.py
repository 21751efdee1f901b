"""Learning from the provider's answer: its count of a request, or its refusal of one as too long."""

from foldlog.compaction import CompactContext
from foldlog.compaction.layered.budgets import reply_room
from foldlog.dialects.refusals import Refusal
from foldlog.jsonio import plain
from foldlog.meter import Meter, Windows
from foldlog.meter.calibration import Point
from foldlog.session import Session

_SHRINK = 0.8  # of the refused history, when the error gives no window
_MIN_INFERRED_WINDOW = 1024


class Feedback:
    """About the request that the session now renders to. Both methods log, so they need an open turn."""

    def __init__(self, session: Session, context: CompactContext, meter: Meter, windows: Windows) -> None:
        self._session, self._context, self._windows = session, context, windows
        self._tally = meter.tally(session)
        self._calibration = meter.calibration(session, context.model)
        self._estimate = self._tally.fixed(context.system, context.tools) + self._tally.tokens

    def usage(self, tokens: int) -> None:
        point = self._point(tokens)
        if point != self._calibration.latest:
            self._session.append("meter/usage", plain(self._calibration.observe(point)))

    def overflow(self, refusal: Refusal) -> None:
        calibration = self._calibration
        predicted = calibration.predict(self._estimate, self._session.surface.generation)
        if refusal.input_tokens and refusal.input_tokens > predicted:  # a lower one may be only a lower bound
            predicted = refusal.input_tokens
            calibration = calibration.corrected(self._point(predicted))
        if refusal.window:
            self._windows.learn(self._context.model, refusal.window)
        else:
            smaller = int(predicted * (1 - (1 - _SHRINK) * self._tally.tokens / self._estimate))
            window = smaller + reply_room(smaller, self._context.max_output_tokens)
            calibration = calibration.inferring(max(window, _MIN_INFERRED_WINDOW))
        if calibration != self._calibration:
            self._session.append("meter/usage", plain(calibration))

    def _point(self, tokens: int) -> Point:
        return Point(self._estimate, self._estimate - self._tally.doubtful, tokens, self._session.surface.generation)
