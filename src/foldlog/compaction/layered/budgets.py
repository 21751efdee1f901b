"""How the room that is left after system prompt, tools, pins and reply is shared out. All in the meter's units."""

from typing import NamedTuple

from msgspec import Struct

from foldlog.compaction.service import CompactContext
from foldlog.errors import WindowTooSmallError
from foldlog.meter import Calibration, Tally
from foldlog.meter.meter import Size

MAX_REPLY_TOKENS = 4096
MARGIN = 0.05  # of the window, for the estimate's error
THRESHOLD = 0.8  # of the span
DRAFT_MARK = 0.64
AFTER_OVERFLOW = 0.8  # of what was refused
MIN_LIMIT = 250  # no margin is worth the request itself
MIN_SPAN = 1500  # a budget below this would fold at every step
MAX_MEDIA_BYTES = 28_000_000  # Anthropic refuses a body of 32 MB


class Shares(NamedTuple):
    """The most that each part of a checkpoint may take."""

    frame: int
    summary: int
    words: int
    actions: int
    names: int


class Budgets(Struct, frozen=True):
    load: float  # the history as it stands, without pins
    limit: int  # the history must not exceed this
    span: int  # what the shares are taken from: the room, or less under a budget
    window: int
    pins: int  # how much of the surface is pins
    tokens_per_byte: float  # above 0 when it is media bytes that press

    @property
    def threshold(self) -> int:
        return min(int(THRESHOLD * self.span), self.limit)

    @property
    def tail(self) -> int:
        return _taper(self.span, 0.09, 0.06, 40_000)

    @property
    def shares(self) -> Shares:
        span = self.span
        return Shares(
            frame=min(250, span // 8),
            summary=_taper(span, 0.045, 0.02, 4_000),
            words=_taper(span, 0.16, 0.1, 60_000),
            actions=_taper(span, 0.03, 0.012, 3_000),
            names=_taper(span, 0.17, 0.07, 12_000),
        )

    def weight(self, size: Size) -> int:
        return max(size.tokens, int(size.media_bytes * self.tokens_per_byte))


def _taper(span: int, small: float, large: float, most: int) -> int:
    """One share of the first 24,000 tokens, and a smaller one of the rest."""
    return min(int(small * min(span, 24_000) + large * max(span - 24_000, 0)), most)


def reply_room(window: int, cap: int | None) -> int:
    return cap or min(window // 8, MAX_REPLY_TOKENS)


def measure(
    tally: Tally,
    calibration: Calibration,
    generation: int,
    context: CompactContext,
    *,
    window: int,
    budget: int | None,
    pins: int,
    pins_on_surface: int,
) -> Budgets:
    scale, reply = calibration.scale, reply_room(window, context.max_output_tokens)
    fixed = tally.fixed(context.system, context.tools)
    capacity = (window - reply) / scale
    room = int(capacity - fixed - pins)
    if room <= 0:
        system, tools, pinned = (round(size * scale) for size in (tally.system_tokens, tally.tool_tokens, pins))
        raise WindowTooSmallError(
            f"the window of {window} tokens leaves no room for messages: the system prompt takes {system}, "
            f"tools {tools}, pins {pinned} and the reply {reply}"
        )
    limit = max(min(room, MIN_LIMIT), room // 2, int(room - MARGIN * capacity))
    room = min(room, int(limit / 0.9))  # where the margin takes much of the room, the shares shrink with it
    load = calibration.predict(fixed + tally.tokens, generation) / scale - fixed - pins_on_surface
    if context.overflowed:
        load = tally.tokens - pins_on_surface
        room = limit = min(limit, int(AFTER_OVERFLOW * load))
    span = (
        room
        if budget is None
        else min(room, max(int((1 - MARGIN) * budget / scale) - fixed - pins, budget // 4, MIN_SPAN))
    )
    tokens_per_byte = limit / MAX_MEDIA_BYTES if tally.media_bytes > THRESHOLD * MAX_MEDIA_BYTES else 0.0
    load = max(load, tally.media_bytes * tokens_per_byte)
    return Budgets(load, limit, span, int(window / scale), pins_on_surface, tokens_per_byte)
