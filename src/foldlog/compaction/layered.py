"""The default backend: the request always fits, and what is exact is carried by code."""

import time
from collections.abc import Callable, Collection, Sequence
from weakref import WeakKeyDictionary

from foldlog.compaction.budgets import DRAFT_MARK, Budgets, measure
from foldlog.compaction.checkpoint import Contents, Ledger, build_checkpoint, pins_section
from foldlog.compaction.drafts import Drafter, Goal, Story
from foldlog.compaction.ladder import Ladder, Plan
from foldlog.compaction.service import CompactContext, CompactionReport, CompactionResult, CompactService, Reason
from foldlog.compaction.shorten import Shortener
from foldlog.compaction.tool import Ask, latest_ask
from foldlog.compaction.transaction import Transaction, region, require_free, survivors
from foldlog.dialects.identity import digest
from foldlog.errors import SettingError, require_integer, require_number, require_type
from foldlog.jsonio import encode
from foldlog.meter import Meter, Windows
from foldlog.recall import SEARCH, is_tool
from foldlog.session import Node, Session, Surface
from foldlog.summarizers import Summarizer, SummarizerLike, Summary, as_summarizer, prompts
from foldlog.summarizers.writer import Writer

SUMMARY_CAP = 8192  # the generation cap, reasoning included
CALL_TIMEOUT_SECONDS = 300
_WORDS_PER_TOKEN = 0.6


class LayeredCompaction(CompactService):
    def __init__(
        self,
        *,
        window: int | None = None,
        budget: int | None = None,
        summarizer: SummarizerLike | None = None,
        summarizer_window: int | None = None,
        instructions: str | None = None,
        protected_tools: Collection[str] = (),
        deadline: float = 60,
        background: bool = True,
        count_tokens: Callable[[str], int] | None = None,
        on_compaction: Callable[[CompactionReport], object] | None = None,
        outlive_caller: bool = False,
    ) -> None:
        for name, size in (("window", window), ("budget", budget), ("summarizer_window", summarizer_window)):
            if size is not None:
                require_integer(name, size, 1)
        for name, function in (("count_tokens", count_tokens), ("on_compaction", on_compaction)):
            if function is not None and not callable(function):
                raise SettingError(f"{name} must be a function, not {type(function).__name__}")
        require_type("instructions", instructions or "", str)
        require_number("deadline", deadline, 86_400)
        require_type("background", background, bool)
        self.windows, self.budget, self.meter = Windows(window), budget, Meter(count_tokens)
        self.summarizer = None if summarizer is None else as_summarizer(summarizer)
        self.summarizer_window, self.instructions = summarizer_window, instructions
        self.protected_tools = frozenset(texts("protected_tools", protected_tools))
        self.deadline, self.background, self.outlive_caller = deadline, background, outlive_caller
        self.on_compaction = on_compaction
        self._memos: WeakKeyDictionary[Surface, _Memo] = WeakKeyDictionary()

    def compact_if_needed(self, session: Session, context: CompactContext) -> CompactionResult | None:
        return _Check(self, session, context).run()

    def compact_region(self, session: Session, start: int, end: int, context: CompactContext) -> CompactionResult:
        return _Check(self, session, context).force(start, end)

    def memo(self, session: Session) -> "_Memo":
        return self._memos.get(session.surface) or self._memos.setdefault(session.surface, _Memo(session))


def texts(name: str, value: Collection[str]) -> list[str]:
    if isinstance(value, str) or not isinstance(value, Collection) or not all(isinstance(item, str) for item in value):
        raise SettingError(f"{name} must be a list of strings")
    return list(value)


class _Memo:
    """What is kept between the checks of one conversation. All of it can be made again from the log."""

    def __init__(self, session: Session) -> None:
        self.ledger, self.drafter = Ledger(), Drafter(session)
        self.scanned = -1  # the last seq searched for a call of the compact tool


class _Check:
    """One pre-step check."""

    def __init__(self, backend: LayeredCompaction, session: Session, context: CompactContext) -> None:
        self.backend, self.session, self.context = backend, session, context
        self.began = time.perf_counter()
        self.summarizer = context.summarizer or backend.summarizer
        self.memo, self.count = backend.memo(session), backend.meter.count
        self.pins = [pin for pin in dict.fromkeys(texts("pins", context.pins)) if pin.strip()] if context.pins else []
        self.window = context.window or backend.windows.find(
            context.model, self.summarizer.served_window if self.summarizer else None
        )
        self.calibration = backend.meter.calibration(session, context.model)

    def run(self) -> CompactionResult | None:
        result, budgets = None, self._measure()
        ask = self._new_ask()
        if self._checkpoint and self._details.get("pins", []) != self.pins:
            result = self._commit(self._ladder(budgets).fold_at(1), budgets, "pins")
            budgets = self._measure()
        drafts_ahead = self.summarizer and self.backend.background
        if ask or budgets.load >= min(budgets.threshold, DRAFT_MARK * budgets.span if drafts_ahead else budgets.span):
            require_free(self.session)
            result = self._relieve(budgets, ask) or result
        return result

    def force(self, start: int, end: int) -> CompactionResult:
        nodes = region(self.session, start, end)
        story, problem = self._known_story(nodes), None
        if self.summarizer and story.number < nodes[-1].number:
            drafter = Drafter(self.session)
            goal = self._goal(nodes[-1], f"from {nodes[0].first.data['number']}")
            drafter.start(goal, self._writing(self.summarizer, nodes, story, self._measure(), None))
            drafter.wait(float("inf"), self.backend.deadline, outlive_caller=False)
            if not drafter.is_busy and drafter.story.number:
                story = drafter.story
            problem = drafter.problem
        budgets, nodes = self._measure(), region(self.session, start, end)
        size = sum(self.tally.size(node).tokens for node in nodes)
        plan = Plan(len(nodes), min(sum(budgets.shares), max(size * 7 // 10, 400)), survivors(nodes), {})
        result = self._commit(plan, budgets, "forced", nodes, story, problem)
        assert result is not None
        return result

    def _relieve(self, budgets: Budgets, ask: Ask | None) -> CompactionResult | None:
        is_due = bool(ask) or budgets.load >= budgets.threshold
        reason: Reason = "overflow" if self.context.overflowed else "requested" if ask else "threshold"
        must_act = bool(ask) or budgets.load > budgets.limit or not self.backend.background
        drafter, until = self.memo.drafter, time.monotonic() + self.backend.deadline
        while True:
            if self.summarizer and not must_act and (drafter.is_busy or drafter.is_resting):
                return None
            if not is_due and drafter.story.number > self._folded_number:
                return None
            ladder, nodes = self._ladder(budgets), self.session.surface.nodes
            plan = self._plan(ladder, budgets, ask) if is_due else self._plan_ahead(ladder, budgets)
            if plan is None:
                return None
            if not self.summarizer or not plan.cut or nodes[plan.cut - 1].number <= self._folded_number:
                return self._commit(plan, budgets, reason)

            if not drafter.is_busy:
                cuts = sorted({plan.cut, *([] if ask else ladder.serving_cuts())})
                goals = {self._goal(nodes[cut - 1], ask and ask.focus): cut for cut in cuts}
                joined = None if any(goal.seq == drafter.story.seq for goal in goals) else drafter.adopt(list(goals))
                if ready := next((cut for goal, cut in goals.items() if goal.seq == drafter.story.seq), None):
                    return (
                        self._commit(plan if ready == plan.cut else ladder.fold_at(ready), budgets, reason)
                        if is_due
                        else None
                    )
                if not drafter.is_resting:
                    head = nodes[: goals[joined] if joined else plan.cut]
                    write = self._writing(self.summarizer, head, self._known_story(head), budgets, ask and ask.focus)
                    drafter.start(self._goal(head[-1], ask and ask.focus), write)
            if not must_act:
                return None
            ended = drafter.wait(until, self.backend.deadline, outlive_caller=self.backend.outlive_caller)
            budgets = self._measure()  # a message may have arrived meanwhile
            if not ended:
                plan = self._plan(self._ladder(budgets), budgets, ask)
                # With a failed summarizer, a request that fits goes out as it is, unless somebody asked.
                if plan is None or (budgets.load <= budgets.limit and not ask):
                    return None
                return self._commit(plan, budgets, reason, problem=drafter.problem)

    def _plan(self, ladder: Ladder, budgets: Budgets, ask: Ask | None) -> Plan | None:
        earliest = ladder.step_of(ask.position) if ask else 0
        if earliest and self.session.surface.nodes[earliest - 1].number <= self._folded_number:
            earliest = 0
        if not earliest and budgets.load < budgets.threshold:
            return None
        return ladder.plan(earliest=earliest, needs_checkpoint=bool(self.pins) and not self._checkpoint)

    def _plan_ahead(self, ladder: Ladder, budgets: Budgets) -> Plan | None:
        """The tail will have grown by the time this is due."""
        cut = ladder.cut_retaining(budgets.tail - (budgets.threshold - budgets.load))
        return ladder.fold_at(cut) if ladder.is_worth(cut) else None

    # The summary

    def _goal(self, last: Node, variant: str | None) -> Goal:
        key = digest(encode([last.recall_id, self.pins, self.backend.instructions, variant])).hex()
        return Goal(key, last.number, last.last.seq)

    def _known_story(self, nodes: Sequence[Node]) -> Story:
        """The furthest summary there is of the head of these nodes."""
        if nodes[0].first.data["number"] > 1:
            return Story()
        details = nodes[0].event.data.get("checkpoint", {})
        stories = (Story(*details.get("story", ())), self.memo.drafter.story)
        story = max((story for story in stories if story.number <= nodes[-1].number), key=lambda story: story.number)
        text = story.text
        for pin in details.get("pins", ()):  # the model may have read them, and they are not this caller's
            text = text if pin in self.pins else text.replace(pin, "")
        return story._replace(text=text)

    def _writing(
        self, summarizer: Summarizer, nodes: list[Node], earlier: Story, budgets: Budgets, focus: str | None
    ) -> Callable[[], Summary]:
        """Gathers all that the job needs now, because the session is not safe from its thread."""
        backend, context, ledger = self.backend, self.context, self.memo.ledger
        unread = self.session.originals(nodes, earlier.seq)
        words = max(40, int(budgets.shares.summary * _WORDS_PER_TOKEN))
        instruction = prompts.instruction(prompts.STORY.format(words=words), backend.instructions, focus)
        needed = (
            self.tally.system_tokens + self.tally.tool_tokens + self.count(instruction) + 2 * budgets.shares.summary
        )
        extends = (
            summarizer.extends_prefix
            and nodes[0] is self.session.surface.nodes[0]
            and len(unread) == len(nodes) - nodes[0].is_checkpoint  # nothing is missing from the checkpoint's story
            and needed + sum(self.tally.size(node).tokens for node in nodes) <= budgets.window
            and not context.overflowed
        )
        prefix = context.prefix(len(nodes)) if extends and context.prefix else None
        scale, agent_window = self.calibration.scale, self.window

        def write() -> Summary:
            window = backend.summarizer_window or summarizer.own_window() or agent_window
            timeout = max(CALL_TIMEOUT_SECONDS, backend.deadline)
            writer = Writer(summarizer, self.count, int(window / scale), SUMMARY_CAP, timeout, context.model)
            summary = writer.write([node.reading for node in unread], earlier.text, instruction, prefix)
            ledger.read(unread)  # so that the swap has little left to do
            return summary

        return write

    # The rewrite

    def _commit(
        self,
        plan: Plan,
        budgets: Budgets,
        reason: Reason,
        nodes: list[Node] | None = None,
        story: Story | None = None,
        problem: str | None = None,
    ) -> CompactionResult | None:
        session, result = self.session, None
        before, surface = self._predicted(), session.surface.nodes
        nodes = nodes or surface[: plan.cut]
        story = story or (self._known_story(nodes) if nodes else Story())
        with session.batch(), self.memo.ledger.lock:
            if nodes:
                changed = {
                    seq: node.dialect.read(new.message)
                    for node in surface
                    if (new := plan.shortened.get(seq := node.seq))
                }
                kept = [changed.get(node.seq, node.reading) for node in surface[surface.index(nodes[-1]) + 1 :]]
                contents = Contents(
                    ledger=self._ledger(nodes),
                    last=nodes[-1],
                    story=story,
                    summary_failed=problem is not None,
                    pins=self.pins,
                    tail=kept,
                    dropped_context=len(survivors(nodes)) - len(plan.carried),
                    can_recall=self._can_recall,
                )
                summary, text = build_checkpoint(contents, budgets.shares, plan.allowance, self.count)
                tokens = round(sum(self.tally.size(node).tokens for node in nodes) * self.calibration.scale)
                details = {"story": story[:3], "pins": self.pins}
                with Transaction(session, nodes) as transaction:
                    result = transaction.commit(summary, text, tokens, plan.carried, details)
            for node in surface:
                if new := plan.shortened.get(node.seq):
                    data = {"message": new.message, "dialect": node.dialect.name}
                    session.append(node.event.type, data, replace=(node.seq, node.seq), sources=(node.seq,))
        self._measure()
        seconds = round(time.perf_counter() - self.began, 4)
        sizes = before, self._predicted(), seconds, len(nodes), len(plan.shortened)
        usage = story.usage if reason != "pins" else Story().usage
        self.backend.announce(session, CompactionReport(session.id, reason, *sizes, *usage, problem))
        return result

    def _ledger(self, nodes: list[Node]) -> Ledger:
        ledger = self.memo.ledger
        first = nodes[0].first.data["number"]
        if first > 1:
            ledger = Ledger(first)
        elif ledger.number > nodes[-1].number:
            ledger = self.memo.ledger = Ledger()
        ledger.read(self.session.originals(nodes, ledger.seq))
        return ledger

    # The surface as it stands

    def _measure(self) -> Budgets:
        self.tally = self.backend.meter.tally(self.session)
        shown = self._details.get("pins")
        return measure(
            self.tally,
            self.calibration,
            self.session.surface.generation,
            self.context,
            window=self.window,
            budget=self.backend.budget,
            pins=self.count(pins_section(self.pins)) if self.pins else 0,
            pins_on_surface=self.count(pins_section(shown)) if shown else 0,
        )

    def _predicted(self) -> int:
        estimate = self.tally.system_tokens + self.tally.tool_tokens + self.tally.tokens
        return round(self.calibration.predict(estimate, self.session.surface.generation))

    def _ladder(self, budgets: Budgets) -> Ladder:
        meter = self.backend.meter
        shortener = Shortener(
            lambda reading: budgets.weight(meter.size(reading)), self.count, can_recall=self._can_recall
        )
        return Ladder(self.session.surface.nodes, self.tally, budgets, shortener, self.backend.protected_tools)

    def _new_ask(self) -> Ask | None:
        after = max(self.memo.scanned, self._checkpoint.seq if self._checkpoint else -1)
        ask = latest_ask(self.session.surface.nodes, after)
        if ask is None:
            self.memo.scanned = self.session.state.last_original
        return ask

    @property
    def _checkpoint(self) -> Node | None:
        nodes = self.session.surface.nodes
        return nodes[0] if nodes and nodes[0].is_checkpoint else None

    @property
    def _details(self) -> dict[str, list[str]]:
        return self._checkpoint.event.data["checkpoint"] if self._checkpoint else {}

    @property
    def _folded_number(self) -> int:
        return self._checkpoint.number if self._checkpoint else 0

    @property
    def _can_recall(self) -> bool:
        return any(is_tool(name, SEARCH) for name in self.tally.tool_names)
