"""What the provider's reported usage says about the meter's estimate.

A plausible report is an *anchor*: until the next rewrite only the growth since then is estimated. The growth between
reports gives the *slope*, the provider's tokens for each of ours. It is logged, so every worker sizes a request alike.
"""

import time
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from foldlog.jsonio import Json

PLAUSIBLE = (0.5, 1.75)  # times the estimate; beyond that, usage is doubled, partial or stale
STILL_HIGH = 1.4
TEMPLATE_TOKENS = 400  # a provider's own framing, which dwarfs a small request
PRIOR_WEIGHT = 500
MEMORY = 0.9  # of the growth seen so far, at each step
STALLS_TO_TRUNCATION = 2
INFERRED_SECONDS = 3600
_NO_GENERATION = -2


class Point(NamedTuple):
    estimate: int
    visible: int  # the estimate without reasoning and media
    reported: int
    generation: int


class Calibration(msgspec.Struct, frozen=True, omit_defaults=True):
    model: str | None
    prior: float
    anchor: Point | None = None
    latest: Point | None = None
    grown_estimate: int = 0
    grown_reported: int = 0
    stalls: int = 0
    inferred: tuple[int, float] | None = None  # a window that this conversation seems to have met, and when

    @classmethod
    def load(cls, data: Json) -> "Calibration":
        return msgspec.convert(data, cls)

    @property
    def slope(self) -> float:
        prior = max(self.prior, self._ratio)
        return (prior * PRIOR_WEIGHT + self.grown_reported) / (PRIOR_WEIGHT + self.grown_estimate)

    @property
    def pace(self) -> float:
        """For what is added next. Text that was counted low, such as Chinese, says little about a large result."""
        return max(self.slope, 1.0)

    @property
    def _ratio(self) -> float:
        if self.anchor is None or self.anchor.estimate < TEMPLATE_TOKENS:
            return 0.0
        return self.anchor.reported / self.anchor.estimate

    @property
    def scale(self) -> float:
        """For a request that no report has counted, such as the one after a rewrite."""
        return max(self.pace, self._ratio)

    def predict(self, estimate: int, generation: int) -> float:
        if self.anchor and self.anchor.generation == generation:
            growth = estimate - self.anchor.estimate
            return max(self.anchor.reported + growth * (self.pace if growth > 0 else self.slope), estimate / 4)
        return self.scale * estimate

    def observe(self, point: Point) -> "Calibration":
        seen = replace(self, latest=point, stalls=0)
        latest = self.latest
        if latest and latest.generation == point.generation:
            grown, counted = point.estimate - latest.estimate, point.reported - latest.reported
            if counted < (point.visible - latest.visible) / 4 and point.visible > latest.visible:
                return self._stalled(point, point.visible - latest.visible)
            if grown > 0 and _is_plausible(counted, self.slope * grown, self.slope * grown, 0):
                seen = replace(
                    seen,
                    grown_estimate=round(MEMORY * self.grown_estimate + grown),
                    grown_reported=round(MEMORY * self.grown_reported + counted),
                )
        expected = self.predict(point.estimate, point.generation)
        # A provider that doubles its count goes on doubling it, and must not slip in where the estimate runs high.
        still_high = latest != self.anchor and point.reported > STILL_HIGH * expected
        least = min(expected, self.prior * point.visible)
        if _is_plausible(point.reported, least, expected, TEMPLATE_TOKENS) and not still_high:
            return replace(seen, anchor=point)
        return seen

    def corrected(self, point: Point) -> "Calibration":
        """An overflow error's own count is believed, however far from the estimate."""
        return replace(self, anchor=point, latest=point, stalls=0)

    def adrift(self) -> "Calibration":
        """For a history that lacks a part of what was counted: the scale holds, and the count itself does not."""
        return replace(self, anchor=self.anchor and self.anchor._replace(generation=_NO_GENERATION))

    def inferring(self, window: int) -> "Calibration":
        return replace(self, inferred=(window, round(time.time())))

    def window(self, known: int | None) -> int | None:
        """What was inferred may have been a passing fault, so a known window takes over again after a while."""
        if self.inferred is None or (known and time.time() > self.inferred[1] + INFERRED_SECONDS):
            return known
        return min(self.inferred[0], known or self.inferred[0])

    def _stalled(self, point: Point, growth: int) -> "Calibration":
        """Silent truncation: requests grow, and its count, which is more than a step's, stalls."""
        is_short = 2 * growth < point.reported < 0.85 * self.prior * point.visible
        stalled = replace(self, latest=point, stalls=self.stalls + 1 if is_short else 0)
        peak = max(point.reported, self.anchor.reported if self.anchor else 0)
        is_truncating = stalled.stalls >= STALLS_TO_TRUNCATION and point.reported >= max(1000, 0.6 * peak)
        return stalled.inferring(peak) if is_truncating else stalled


def _is_plausible(reported: int, least: float, expected: float, slack: int) -> bool:
    return PLAUSIBLE[0] * least <= reported <= max(PLAUSIBLE[1] * expected, expected + slack)
