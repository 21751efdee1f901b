"""A timeline, added up."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from foldlog.compaction import CompactionReport
from foldlog.report.prices import Prices
from foldlog.report.timeline import Rewrite, Timeline

INSTRUCTION_TOKENS = 300
SUMMARY_SHARE, MAX_SUMMARY_TOKENS = 0.05, 2000  # of what is folded

# Where the cost of summaries comes from. "assumed" is an estimate for calls that were never made.
Summaries = Literal["assumed", "estimated", "reported"]


class Score(NamedTuple):
    requests: int
    peak_tokens: int
    over_window: int  # requests
    compactions: int
    input_cost: float
    reply_cost: float
    summary_cost: float
    names_needed: int
    names_missed: int
    user_words: int
    user_words_lost: int

    @property
    def cost(self) -> float:
        return self.input_cost + self.reply_cost + self.summary_cost


class Run(NamedTuple):
    """One conversation under one policy."""

    policy: str
    timeline: Timeline
    score: Score


class Comparison(NamedTuple):
    """The runs of one conversation."""

    name: str
    runs: list[Run]
    is_money: bool
    summaries: Summaries


def score(timeline: Timeline, prices: Prices, summary_cost: float) -> Score:
    frame, steps = timeline.frame, timeline.steps
    sizes = [frame.tokens(sum(step.sizes)) for step in steps]
    input_cost = reply_cost = 0.0
    for step, size in zip(steps, sizes, strict=True):
        rates, cached = prices.at(size), frame.tokens(step.cached)
        input_cost += cached * rates.cache_read + (size - cached) * rates.cache_write
        reply_cost += frame.tokens(step.reply) * rates.output
    said = timeline.user_words()
    return Score(
        requests=len(steps),
        peak_tokens=max(sizes, default=0),
        over_window=sum(size > frame.window for size in sizes) if frame.window else 0,
        compactions=len(timeline.rewrites),
        input_cost=input_cost,
        reply_cost=reply_cost,
        summary_cost=summary_cost,
        names_needed=sum(len(step.needed) for step in steps),
        names_missed=sum(len(step.missed) for step in steps),
        user_words=len(said),
        user_words_lost=sum(not is_kept for _, _, is_kept in said),
    )


def estimated_summary_cost(
    timeline: Timeline, rewrites: Sequence[Rewrite], prices: Prices, *, reuses_cache: bool
) -> float:
    """One call for each checkpoint. It reads what is folded: behind the conversation's cached prefix, or afresh."""
    frame, cost = timeline.frame, 0.0
    for rewrite in rewrites:
        if rewrite.checkpoint:
            folded = frame.tokens(sum(item.size for item in rewrite.shadowed))
            read, cached = folded + INSTRUCTION_TOKENS, 0
            if reuses_cache and rewrite.step:
                read += frame.tokens(frame.fixed)
                cached = min(read - INSTRUCTION_TOKENS, frame.tokens(sum(timeline.steps[rewrite.step - 1].sizes)))
            cost += _call_cost(prices, read, cached, min(SUMMARY_SHARE * folded, MAX_SUMMARY_TOKENS))
    return cost


def reported_summary_cost(reports: Sequence[CompactionReport], prices: Prices) -> float | None:
    """None unless the summarizer's server gave its usage."""
    calls = [
        (report.summary_input_tokens, report.summary_cached_tokens or 0, report.summary_output_tokens or 0)
        for report in reports
        if report.summary_input_tokens
    ]
    return sum(_call_cost(prices, *call) for call in calls) if calls else None


def _call_cost(prices: Prices, read: int, cached: int, written: float) -> float:
    rates = prices.at(read)
    return cached * rates.cache_read + (read - cached) * rates.plain + written * rates.output
