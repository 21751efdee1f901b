"""What one pre-step check does.

    load                  with no summarizer  with one
    over the draft mark   nothing             start a draft in the background
    over the threshold    rewrite             rewrite if a draft is ready; else the request goes out as it is
    over the limit        rewrite             wait for the draft, up to the deadline; then rewrite, with it or without

A call of the compact tool counts as over the limit. A change of pins rebuilds the checkpoint where it stands.
"""

import time

from foldlog.compaction.layered.budgets import DRAFT_MARK
from foldlog.compaction.layered.drafts import Drafter
from foldlog.compaction.layered.ladder import Ladder, Plan
from foldlog.compaction.layered.read_ahead import read_ahead
from foldlog.compaction.layered.rewrite import rewrite
from foldlog.compaction.layered.situation import Situation
from foldlog.compaction.layered.stories import goal_at, start_draft
from foldlog.compaction.service import CompactionResult, Reason
from foldlog.compaction.tool import Ask, latest_ask
from foldlog.compaction.transaction import RANGE_CHANGED, region, require_free, survivors
from foldlog.errors import CompactionError
from foldlog.session import Surface

_SCANNED = "scanned"  # the last seq searched for a call of the compact tool
_MIN_FORCED_ALLOWANCE = 480


def run(now: Situation) -> CompactionResult | None:
    result, ask = None, _new_ask(now)
    if now.has_other_pins:
        result = rewrite(now, now.ladder().rebuild(), "pins")
    budgets = now.budgets
    drafts_ahead = now.backend.background and now.summarizer
    if ask or budgets.load >= min(budgets.threshold, (DRAFT_MARK if drafts_ahead else 1) * budgets.span):
        require_free(now.session)
        result = _relieve(now, ask) or result
    if now.backend.background and not now.context.slides:
        read_ahead(now)
    return result


def force(now: Situation, start: int, end: int) -> CompactionResult:
    nodes, drafter = region(now.session, start, end), Drafter(now.session)
    if now.summarizer:
        start_draft(now, drafter, nodes, None)
        drafter.wait(float("inf"), now.backend.deadline, outlive_caller=False)
        drafter.cancel()
        now.measure()
        if region(now.session, start, end) != nodes:
            raise CompactionError(RANGE_CHANGED)
    allowance = min(sum(now.budgets.shares), max(now.size(nodes) * 7 // 10, _MIN_FORCED_ALLOWANCE))
    plan = Plan(now.nodes.index(nodes[-1]) + 1, allowance, survivors(nodes), {}, now.nodes.index(nodes[0]))
    result = rewrite(now, plan, "forced", drafter)
    assert result is not None
    return result


def _new_ask(now: Situation) -> Ask | None:
    surface = now.session.surface
    surface.family.derivers[_SCANNED] = _scanned
    ask = latest_ask(now.nodes, max(surface.derived.get(_SCANNED, -1), now.checkpoint.seq if now.checkpoint else -1))
    if ask and (cut := now.ladder().step_of(ask.position)) and now.nodes[cut - 1].number > now.folded:
        return ask
    surface.derived[_SCANNED] = now.session.state.last_original
    return None


def _scanned(surface: Surface) -> int:
    """For a snapshot: what came after the last check is searched while it is in memory."""
    scanned: int = surface.derived.get(_SCANNED, -1)
    return surface.nodes[-1].last.seq if surface.nodes and not latest_ask(surface.nodes, scanned) else scanned


def _relieve(now: Situation, ask: Ask | None) -> CompactionResult | None:
    drafter, backend = now.memo.drafter, now.backend
    reason: Reason = "overflow" if now.context.overflowed else "requested" if ask else "threshold"
    is_due = bool(ask) or now.budgets.load >= now.budgets.threshold
    is_urgent = bool(ask) or now.budgets.load > now.budgets.limit
    may_wait = is_urgent or not backend.background
    if now.summarizer and not may_wait:
        is_idle = not drafter.is_busy
        has_draft = drafter.story.number > now.folded
        if not (is_due if has_draft else is_idle and not drafter.is_resting and not now.context.slides):
            return None

    until, gave_up = time.monotonic() + backend.deadline, False
    while True:
        ladder = now.ladder()
        plan = _plan(now, ladder, ask) if is_due else _plan_ahead(now, ladder)
        if plan is None:
            return None
        if not now.summarizer or not plan.cut or now.nodes[plan.cut - 1].number <= now.folded:
            return rewrite(now, plan, reason)
        if drafted := _drafted(now, ladder, plan, ask):
            return rewrite(now, drafted, reason) if is_due else None
        if gave_up and is_urgent:
            return rewrite(now, plan, reason)
        if gave_up or not may_wait:
            return None
        gave_up = not drafter.wait(until, backend.deadline, outlive_caller=backend.outlive_caller)
        now.measure()  # a message may have arrived meanwhile


def _plan(now: Situation, ladder: Ladder, ask: Ask | None) -> Plan | None:
    earliest = ladder.step_of(ask.position) if ask else 0
    return ladder.plan(earliest=earliest, needs_checkpoint=bool(now.pins) and not now.checkpoint)


def _plan_ahead(now: Situation, ladder: Ladder) -> Plan | None:
    """The tail will have grown by the time this is due."""
    cut = ladder.cut_retaining(now.budgets.tail - (now.budgets.threshold - now.budgets.load))
    cut = min(cut, ladder.settled)
    return ladder.fold_at(cut) if ladder.is_worth(cut) else None


def _drafted(now: Situation, ladder: Ladder, plan: Plan, ask: Ask | None) -> Plan | None:
    """A plan whose summary is ready. With none, a job is started for one, or another worker's is joined."""
    drafter, focus = now.memo.drafter, ask.focus if ask else None
    cut_at = {node.number: cut for cut, node in enumerate(now.nodes, 1)}

    def serves(cut: int) -> bool:
        return cut == plan.cut or (cut > 0 and not ask and ladder.serves(cut))

    if not drafter.is_busy and not serves(cut_at.get(drafter.story.number, 0)):
        drafter.pins_read.update(dict.fromkeys(now.pins_shown))
        # A draft that ends too early to be swapped in still spares the next one its reading.
        may_have_one = now.budgets.load >= DRAFT_MARK * now.budgets.span
        cuts = [cut for cut in cut_at.values() if (may_have_one and cut < plan.cut) or serves(cut)]
        now.memo.reach = max(now.memo.reach, now.nodes[-1].last.seq if focus else -1)  # a focus comes from the tail
        goals = [goal_at(now, now.nodes[0], now.nodes[cut - 1], focus if cut == plan.cut else None) for cut in cuts]
        joined = drafter.adopt(goals)
        if not serves(cut_at.get(drafter.story.number, 0)) and not drafter.is_resting:
            cut = cut_at[joined.number] if joined else plan.cut
            start_draft(now, drafter, now.nodes[: cut if serves(cut) else plan.cut], focus)
    cut = cut_at.get(drafter.story.number, 0)
    return None if not serves(cut) else plan if cut == plan.cut else ladder.fold_at(cut)
