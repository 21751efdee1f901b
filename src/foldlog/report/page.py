"""The report: one HTML file that holds its data, style and script, and may load nothing else.

Conversation text reaches it only as JSON, and the script only ever makes text nodes of it.
"""

from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.resources import files
from pathlib import PurePath
from string import Template

from foldlog.content import ToolResult, text_of
from foldlog.jsonio import Json, encode
from foldlog.report import table
from foldlog.report.exact import flowed, user_words
from foldlog.report.items import KINDS, Item
from foldlog.report.score import Comparison, Run
from foldlog.report.timeline import Frame, Rewrite

_SCRIPTS = ("dom.js", "chart.js", "compaction.js", "page.js")


def render(comparisons: Sequence[Comparison]) -> bytes:
    data = {
        "kinds": KINDS,
        "headings": table.HEADINGS,
        "faults": table.FAULTS,
        "conversations": list(map(_conversation, comparisons)),
    }
    style, script = _asset("page.css"), "\n".join(map(_asset, _SCRIPTS))
    shell = Template(_asset("page.html")).substitute(
        style=style, script=script, style_hash=_hash(style), script_hash=_hash(script)
    )
    before, after = shell.encode().split(b"<!--data-->")
    return b"".join([before, encode(data).replace(b"<", b"\\u003c"), after])


def _asset(name: str) -> str:
    return (files("foldlog.report") / "assets" / name).read_text("utf-8")


def _hash(source: str) -> str:
    return "sha256-" + b64encode(sha256(source.encode()).digest()).decode()


class _Shelf(dict[Item, int]):
    """The messages that the page holds, each once, and where each is."""

    def __missing__(self, item: Item) -> int:
        place = self[item] = len(self)
        return place


def _conversation(comparison: Comparison) -> Json:
    shelf, frame = _Shelf(), comparison.runs[0].timeline.frame
    runs = [_run(run, shelf, comparison.is_money) for run in comparison.runs]
    return {
        "name": PurePath(comparison.name).name,
        "overview": table.overview(comparison),
        "costNote": table.cost_note(comparison),
        "runs": runs,
        "opensOn": next(index for index, run in enumerate(runs) if run["policy"] == runs[-1]["policy"]),
        "messages": [_message(item, frame) for item in shelf],
    }


def _message(item: Item, frame: Frame) -> Json:
    parts = [
        ("error" if isinstance(block, ToolResult) and block.is_error else kind, text_of((block,)))
        for kind, block in zip(item.kinds, item.reading.blocks, strict=True)
    ]
    return {"number": item.number, "tokens": frame.tokens(item.size), "parts": parts}


def _run(run: Run, shelf: _Shelf, is_money: bool) -> Json:
    timeline, frame, steps = run.timeline, run.timeline.frame, run.timeline.steps
    return {
        "policy": run.policy,
        "cells": table.cells(run, is_money=is_money),
        "window": frame.window,
        "budget": frame.budget,
        "sizes": [[frame.tokens(step.sizes[kind]) for step in steps] for kind in range(len(KINDS))],
        "totals": [frame.tokens(sum(step.sizes)) for step in steps],
        "uncompacted": [frame.tokens(step.uncompacted) for step in steps],
        "history": [step.messages for step in steps],
        "missed": [(index, name.decode()) for index, step in enumerate(steps) for name in sorted(step.missed)],
        "lost": [(number, words) for number, words, is_kept in timeline.user_words() if not is_kept],
        "rewrites": [_rewrite(rewrite, shelf, frame) for rewrite in timeline.rewrites],
    }


def _rewrite(rewrite: Rewrite, shelf: _Shelf, frame: Frame) -> Json:
    checkpoint = rewrite.checkpoint
    page = flowed([checkpoint.text]) if checkpoint else ""
    said = {item: user_words(item.reading) for item in rewrite.shadowed if "user" in item.kinds}
    return {
        "step": rewrite.step,
        "before": frame.tokens(rewrite.before),
        "after": frame.tokens(rewrite.after),
        "span": rewrite.span,
        "checkpoint": shelf[checkpoint] if checkpoint else None,
        "shadowed": [shelf[item] for item in rewrite.shadowed],
        "quoted": {str(shelf[item]): all(text in page for text in texts) for item, texts in said.items() if texts},
        "shortened": [(shelf[old], shelf[new]) for old, new in rewrite.shortened],
    }
