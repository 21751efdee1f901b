"""Planning a rewrite. Nothing is logged here.

Each rung is taken only if those above were not enough:

1. fold the head into a checkpoint;
2. shorten oversized messages in the tail;
3. give up tail, down to the newest step;
4. shorten the newest step (a small one squeezes the checkpoint instead, and so does a protected result);
5. fold that step too: a checkpoint alone is a valid request.

Rungs 1 to 3 aim well below the threshold, so that rewrites are rare. Rungs 4 and 5 serve only the hard limit.
Where it can, a fold stops short of the messages that the caller is still changing.
"""

from collections.abc import Collection
from itertools import accumulate, pairwise
from typing import NamedTuple

from foldlog.compaction.cuts import walk
from foldlog.compaction.layered.budgets import Budgets
from foldlog.compaction.layered.shorten import Shortened, Shortener
from foldlog.compaction.transaction import survivors
from foldlog.meter import Tally
from foldlog.session import Node
from foldlog.session.pairing import Pairing

MIN_GAIN = 0.1  # of the span: less does not pay for a cold cache
MIN_CHECKPOINT = 120
SMALL_STEP = 0.3  # of the window
FEW_CARRIED = 8
TAIL_SLACK = 1.5


class Plan(NamedTuple):
    cut: int  # 0 folds nothing
    allowance: int  # for the checkpoint, without its pins
    carried: list[Node]
    shortened: dict[int, Shortened]  # by seq
    start: int = 0  # a forced range may begin past the head


class Ladder:
    def __init__(
        self,
        nodes: list[Node],
        tally: Tally,
        budgets: Budgets,
        shortener: Shortener,
        protected: Collection[str],
        unsettled: int,
    ) -> None:
        self._nodes, self._tally, self._budgets, self._shortener = list(nodes), tally, budgets, shortener
        self._protected, self._full_checkpoint = protected, sum(budgets.shares)
        self._pairing = Pairing(nodes)
        self._positions = {node.seq: position for position, node in enumerate(nodes)}
        self._sizes = [budgets.weight(size) for size in tally.sizes]
        self._folded = int(bool(nodes) and nodes[0].is_checkpoint)  # a cut up to here has no new material
        if self._folded:
            self._sizes[0] -= budgets.pins
        self._heads = [0, *accumulate(self._sizes)]
        self._survivors = survivors(nodes)

        # The tail opens with the assistant, so that roles alternate after the checkpoint, unless they never did.
        roles = [None, *(node.reading.role for node in nodes)]
        opens = [after == "assistant" or before == after == "user" for before, after in pairwise(roles)]
        self._allowed = [ok and balanced for ok, balanced in zip([*opens, False], self._pairing.balanced, strict=True)]
        self._newest = self.step_of(self._pairing.newest_step)
        if self._tail(self._newest) > SMALL_STEP * budgets.window:
            self._newest = self.step_of(len(nodes))
        self.settled = self.step_of(max(len(nodes) - unsettled - 1, 0)) if unsettled else len(nodes)

    def step_of(self, position: int) -> int:
        """The last cut at or before a position."""
        return walk(self._sizes[:position], self._allowed, 0)

    def cut_retaining(self, tokens: float) -> int:
        return min(walk(self._sizes, self._allowed, tokens), self._newest)

    def is_worth(self, cut: int) -> bool:
        carried = self._carried(cut)
        return cut > self._folded and self._heads[cut] - self._head(cut, carried) >= MIN_GAIN * self._budgets.span

    def serves(self, cut: int) -> bool:
        """Whether a finished draft that ends here is worth swapping in, with no other change."""
        is_worth = cut <= self._newest and self._allowed[cut] and self.is_worth(cut)
        return is_worth and self._total(self.fold_at(cut)) <= self._budgets.limit

    def fold_at(self, cut: int) -> Plan:
        return Plan(cut, self._allowance(cut), self._carried(cut), {})

    def rebuild(self) -> Plan:
        """The checkpoint again where it stands, with its full share if there is room, so that it does not wear away."""
        plan = self.fold_at(1)
        spare = max(self._budgets.threshold - self._total(plan), 0)
        return plan._replace(allowance=min(self._full_checkpoint, plan.allowance + spare))

    def plan(self, *, earliest: int = 0, needs_checkpoint: bool = False) -> Plan | None:
        """`earliest` forces a fold at least that far. None means that the request fits, and no rewrite would pay."""
        budgets = self._budgets
        cut, shortened = self._trim_tail(max(self.cut_retaining(budgets.tail), earliest))
        if cut > self.settled and not earliest:  # the caller would change what was folded, and undo the fold
            if self.serves(self.settled):
                return self.fold_at(self.settled)
            if budgets.load <= budgets.limit:
                return None
        if needs_checkpoint:
            cut = cut or self._newest
        if not (earliest or needs_checkpoint or self.is_worth(cut)) and self._heads[cut] <= self._full_checkpoint:
            cut, shortened = 0, {}  # the head is no larger than its checkpoint might be
        plan = self.fold_at(cut)._replace(shortened=shortened)
        if needs_checkpoint and not cut:
            return None if budgets.load <= budgets.limit else self._fold_everything()
        if budgets.load <= budgets.limit:
            pays = earliest or self._heads[-1] - self._total(plan) >= MIN_GAIN * budgets.span
            return plan if pays and self._total(plan) <= budgets.limit else None
        return plan if self._total(plan) <= budgets.limit else self._squeeze(plan)

    def _trim_tail(self, cut: int) -> tuple[int, dict[int, Shortened]]:
        """Rungs 2 and 3."""
        tail = self._budgets.tail
        shortened: dict[int, Shortened] = {}
        if self._tail(cut) <= TAIL_SLACK * tail:
            return cut, shortened
        for position in range(cut, self._newest):
            if self._sizes[position] > tail:
                shortened |= self._shortener.shorten([self._nodes[position]], tail // 2, self._is_unprotected)
        shortened = {seq: new for seq, new in shortened.items() if new.weight < self._sizes[self._positions[seq]]}
        while cut < self._newest and (not self._allowed[cut] or self._tail(cut, shortened) > TAIL_SLACK * tail):
            cut += 1
        return cut, {seq: new for seq, new in shortened.items() if self._positions[seq] >= cut}

    def _squeeze(self, plan: Plan) -> Plan | None:
        """Rungs 4 and 5."""
        budgets, newest = self._budgets, self._newest
        step = self._nodes[newest:]
        folded = self.fold_at(newest)
        if self._tail(newest) <= SMALL_STEP * budgets.window and (squeezed := self._with_less_checkpoint(folded)):
            return squeezed
        if plan.cut:
            plan = folded
        room = budgets.threshold - (self._total(plan) - self._tail(newest, plan.shortened))
        plan = plan._replace(shortened=self._shortener.shorten(step, room, self._is_unprotected))
        if self._total(plan) <= budgets.limit:
            return plan
        if squeezed := self._with_less_checkpoint(folded._replace(shortened=plan.shortened), keep=0.4):
            return squeezed
        plan = plan._replace(shortened=self._shortener.shorten(step, room, lambda node, call_id: True))
        return plan if self._total(plan) <= budgets.limit else self._fold_everything()

    def _with_less_checkpoint(self, plan: Plan, keep: float = 0.0) -> Plan | None:
        allowance = plan.allowance + min(0, self._budgets.limit - self._total(plan))
        enough = plan.cut and allowance >= max(MIN_CHECKPOINT, keep * plan.allowance)
        return plan._replace(allowance=allowance) if enough else None

    def _fold_everything(self) -> Plan | None:
        """All but a call that still awaits its result."""
        cut = walk(self._sizes, self._pairing.balanced, 0)
        if cut <= self._folded and cut < len(self._nodes):
            return None
        plan = self.fold_at(cut)
        spare = self._budgets.limit - self._total(plan) + plan.allowance
        allowance = min(spare, max(plan.allowance, MIN_CHECKPOINT))
        return plan._replace(allowance=allowance if cut == len(self._nodes) else max(allowance, MIN_CHECKPOINT))

    def _is_unprotected(self, node: Node, call_id: str | None) -> bool:
        call = self._pairing.calls.get((self._positions[node.seq], call_id or ""))
        return call is None or call.name not in self._protected

    def _allowance(self, cut: int) -> int:
        """A checkpoint is clearly smaller than the new material that it stands for."""
        earlier = self._heads[self._folded]
        return min(self._full_checkpoint, max(earlier + (self._heads[cut] - earlier) * 7 // 10, 4 * MIN_CHECKPOINT))

    def _carried(self, cut: int) -> list[Node]:
        """The newest first. A few may take half the room; a pile of them gets a third of the span."""
        kept: list[Node] = []
        used = 0
        for node in reversed(self._survivors if cut else []):
            is_piling_up = len(kept) >= FEW_CARRIED and node.reading.survives == "after"
            room = self._budgets.span // 3 if is_piling_up else self._budgets.limit // 2
            if node.number <= self._nodes[cut - 1].number and used + (size := self._tally.size(node).tokens) <= room:
                kept.append(node)
                used += size
        return kept[::-1]

    def _head(self, cut: int, carried: list[Node]) -> int:
        return self._allowance(cut) + sum(self._tally.size(node).tokens for node in carried)

    def _tail(self, cut: int, shortened: dict[int, Shortened] | None = None) -> int:
        changes = [(self._positions[seq], new.weight) for seq, new in (shortened or {}).items()]
        return self._heads[-1] - self._heads[cut] + sum(new - self._sizes[at] for at, new in changes if at >= cut)

    def _total(self, plan: Plan) -> int:
        head = plan.allowance + sum(self._tally.size(node).tokens for node in plan.carried) if plan.cut else 0
        return head + self._tail(plan.cut, plan.shortened)
