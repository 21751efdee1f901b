"""Carrying out a plan: the checkpoint and the shortened messages are logged at once."""

import time

from foldlog.compaction.layered.checkpoint import Contents, Ledger, build_checkpoint
from foldlog.compaction.layered.drafts import Drafter, Story
from foldlog.compaction.layered.ladder import Plan
from foldlog.compaction.layered.situation import Situation
from foldlog.compaction.layered.stories import known_story
from foldlog.compaction.service import CompactionReport, CompactionResult, Reason
from foldlog.compaction.transaction import Transaction, survivors
from foldlog.session import Node


def rewrite(now: Situation, plan: Plan, reason: Reason, drafter: Drafter | None = None) -> CompactionResult | None:
    """None if the plan only shortens."""
    session, before, drafter = now.session, now.request_tokens, drafter or now.memo.drafter
    head, tail = now.nodes[plan.start : plan.cut], now.nodes[plan.cut :]
    story = known_story(now, drafter, head) if head else Story()
    fallback = drafter.problem if head and story.number < head[-1].number and reason != "pins" else None
    with session.batch():
        result = _fold(now, plan, head, story, summary_failed=bool(fallback)) if head else None
        for node in tail:
            if new := plan.shortened.get(node.seq):
                data = {"message": new.message, "dialect": node.dialect.name}
                session.append(node.event.type, data, replace=(node.seq, node.seq), sources=(node.seq,))
    now.measure()
    sizes = before, now.request_tokens, round(time.perf_counter() - now.began, 4), len(head), len(plan.shortened)
    now.backend.announce(session, CompactionReport(session.id, reason, *sizes, *story.usage, fallback))
    return result


def _fold(now: Situation, plan: Plan, head: list[Node], story: Story, *, summary_failed: bool) -> CompactionResult:
    tail = now.nodes[plan.cut :]
    with now.memo.ledger.lock:
        contents = Contents(
            ledger=_ledger(now, head),
            last=head[-1],
            story=story,
            summary_failed=summary_failed,
            pins=now.pins,
            tail=[plan.shortened.get(node.seq, node).reading for node in tail],
            shortened=[Node.of(node.last) for node in tail if node.seq in plan.shortened or node.event.replace],
            dropped_context=len(survivors(head)) - len(plan.carried),
            can_recall=now.can_recall,
        )
        summary, text = build_checkpoint(contents, now.budgets.shares, plan.allowance, now.count)
    scale = now.calibration.scale
    request = {
        "model": now.context.model,
        "window": now.window,
        "budget": now.backend.budget,
        "fixed": round(now.fixed * scale),
    }
    details = {"story": story[:3], "pins": now.pins, "request": request}
    with Transaction(now.session, head) as transaction:
        return transaction.commit(summary, text, round(now.size(head) * scale), plan.carried, details)


def _ledger(now: Situation, head: list[Node]) -> Ledger:
    """Of exactly the originals that these nodes stand for."""
    ledger, first = now.memo.ledger, head[0].first_number
    if first > 1:
        ledger = Ledger(first)
    elif ledger.number > head[-1].number:
        ledger = now.memo.ledger = Ledger()
    ledger.read(now.session.originals(head, ledger.seq))
    return ledger
