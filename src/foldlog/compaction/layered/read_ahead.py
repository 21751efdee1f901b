"""Having the ledger read, on another thread, what the next fold is sure to need."""

from foldlog import jobs
from foldlog.compaction.cuts import walk
from foldlog.compaction.layered.checkpoint import Ledger
from foldlog.compaction.layered.situation import Situation
from foldlog.session import Node
from foldlog.session.events import Journal

_MARK = 0.3  # of the span: many conversations end before a fold is near
_TOKENS = 30_000  # less is read in a few milliseconds
_EVENTS_AT_ONCE = 500  # a fold that comes meanwhile waits for no more than these


def read_ahead(now: Situation) -> None:
    memo, budgets = now.memo, now.budgets
    memo.checks += 1
    is_reading = memo.reader and not memo.reader.future.done()
    # A process that serves one request, or a fork that may last for one, would read in vain.
    if is_reading or (memo.checks == 1 and (now.checkpoint or now.context.unsettled)):
        return
    memo.load_read = min(memo.load_read, budgets.load)
    folded = now.checkpoint.last.seq if now.checkpoint else -1
    is_behind = memo.ledger.seq < folded
    if is_behind or budgets.load >= max(_MARK * budgets.span, memo.load_read + _TOKENS):
        memo.load_read, ledger, journal = budgets.load, memo.ledger, now.session.journal
        cut = walk([size.tokens for size in now.tally.sizes], [True] * (len(now.nodes) + 1), 2 * budgets.tail)
        cut = max(min(cut, len(now.nodes) - 2 * now.context.unsettled), 0)
        unread = now.session.originals(now.nodes[:cut], max(ledger.seq, folded))
        memo.reach = max(memo.reach, unread[-1].seq if unread else folded)
        memo.reader = jobs.Job(lambda: _read(ledger, journal, folded, unread))


def _read(ledger: Ledger, journal: Journal, folded: int, unread: list[Node]) -> None:
    for start in range(ledger.seq + 1, folded + 1, _EVENTS_AT_ONCE):
        stop = min(start + _EVENTS_AT_ONCE, folded + 1)
        if ledger.seq < stop:
            ledger.read([Node.of(event) for event in journal.read(start, stop) if event.is_original])
    ledger.read(unread)
