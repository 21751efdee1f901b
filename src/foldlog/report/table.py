"""Scores in words and in JSON, the same for the terminal and the page."""

from textwrap import fill

from foldlog.jsonio import Json
from foldlog.report.score import Comparison, Run

HEADINGS = (
    "policy",
    "window",
    "peak tokens",
    "over window",
    "compactions",
    "total cost",
    "summary cost",
    "names missed",
    "words lost",
)
FAULTS = ("over window", "names missed", "words lost")  # where anything but 0 is bad
_SUMMARY_NOTES = {
    "assumed": "No model was called: checkpoints hold no model's summary, and its cost is what it would have been.",
    "estimated": "The cost of summaries is estimated from what they read.",
    "reported": "The cost of summaries is from the usage that their server reported.",
}


def cells(run: Run, *, is_money: bool) -> list[str]:
    score, window = run.score, run.timeline.frame.window
    return [
        run.policy,
        f"{window:,}" if window else "unknown",
        f"{score.peak_tokens:,}",
        f"{score.over_window:,}",
        f"{score.compactions:,}",
        _cost(score.cost, is_money),
        _cost(score.summary_cost, is_money) if score.summary_cost else "-",
        f"{score.names_missed:,}",
        f"{score.user_words_lost:,}",
    ]


def _cost(amount: float, is_money: bool) -> str:
    if is_money:
        return f"${amount:,.2f}" if amount >= 1 else f"${amount:.3f}" if amount >= 0.01 else f"${amount:.5f}"
    return f"{amount / 1e6:,.2f}M" if amount >= 1e6 else f"{amount:,.0f}"


def overview(comparison: Comparison) -> str:
    _, timeline, score = comparison.runs[-1]
    counts = {
        "message": len(timeline.originals),
        "request": score.requests,
        "name": score.names_needed,
        "user message": score.user_words,
    }
    messages, requests, names, said = (f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())
    return f"{timeline.frame.model or 'No model named'}; {messages} in {requests}; {names} and {said} to keep"


def cost_note(comparison: Comparison) -> str:
    unit = (
        "Cost is in US dollars at list prices, with a warm prompt cache."
        if comparison.is_money
        else "No price is known for the model, so cost is in plain input tokens, with a warm prompt cache."
    )
    return f"{unit} {_SUMMARY_NOTES[comparison.summaries]}"


def as_text(comparison: Comparison) -> str:
    """Plain lines: a figure is never cut to fit a narrow terminal."""
    headings = [heading.rpartition(" ") for heading in HEADINGS]
    rows = [[above for above, _, _ in headings], [below for _, _, below in headings]]
    rows += [cells(run, is_money=comparison.is_money) for run in comparison.runs]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
    return "\n".join(
        [comparison.name, fill(overview(comparison), 80), "", *lines, "", fill(cost_note(comparison), 80), ""]
    )


def as_json(comparison: Comparison) -> Json:
    timeline = comparison.runs[0].timeline
    return {
        "file": comparison.name,
        "model": timeline.frame.model,
        "messages": len(timeline.originals),
        "cost_unit": "USD" if comparison.is_money else "token equivalents",
        "summaries": comparison.summaries,
        "runs": list(map(_run_as_json, comparison.runs)),
    }


def _run_as_json(run: Run) -> Json:
    frame, figures = run.timeline.frame, {**run.score._asdict(), "cost": run.score.cost}
    rounded = {name: round(figure, 6) for name, figure in figures.items()}
    return {"policy": run.policy, "window": frame.window, "budget": frame.budget, **rounded}
