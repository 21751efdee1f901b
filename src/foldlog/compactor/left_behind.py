"""What a fork takes over from the branch that it leaves: rewrites, and what the provider said.

Some clients fork at every step: they end each request with a passing note, or blank a result a few steps back.
Without this, each of their requests would be folded anew.
"""

from itertools import chain, takewhile

from foldlog.compaction.tool import latest_ask
from foldlog.compaction.transaction import Transaction, survivors
from foldlog.jsonio import plain
from foldlog.meter import Calibration
from foldlog.session import Event, Node, Session
from foldlog.session.events import STRIP_REASONING
from foldlog.stores.journal import StoredJournal
from foldlog.stores.records import load_events

_NEAR_EVENTS, _EVENTS_PER_MESSAGE = 200, 6


class LeftBehind:
    """The other branch's events from `seq` on, for a fork that brings `new` messages."""

    def __init__(self, journal: StoredJournal, seq: int, new: int) -> None:
        events = load_events(journal.records(seq, seq + _NEAR_EVENTS + _EVENTS_PER_MESSAGE * new))
        while events and events[-1].type != "turn/end":
            events.pop()
        self._events, self._next, self._shared = events, 0, seq
        self._usage = next((event for event in reversed(events) if event.type == "meter/usage"), None)
        self._repeated: dict[int, int] = {}  # a rewrite's seq there, and here
        self._may_repeat = True
        dropped = sum(event.is_original for event in events)
        # A history that grew while it changed so many messages from its end is likely to do that again.
        self.unsettled = dropped if dropped < new else 0

    def take_over(self, session: Session, model: str | None) -> bool:
        """Call it first, and after each of the model's messages. A rewrite then follows the reasoning that it did.

        Returns whether it repeated one.
        """
        generation = session.surface.generation
        while self._next < len(self._events):
            event, self._next = self._events[self._next], self._next + 1
            if event.replace:
                is_wanted = event.data.get("checkpoint", {}).get("request", {}).get("model", model) == model
                self._may_repeat = self._may_repeat and is_wanted and self._repeat(session, event, *event.replace)
            elif event.type == "assistant/message":
                # Past a reply, any other fork is a conversation of its own. A `compact` call steers the summary.
                if not self.unsettled or latest_ask([Node.of(event)], -1):
                    self._events = []
                break
            elif event.type == STRIP_REASONING:
                session.append(event.type)
            elif event is self._usage and event.data.get("model") == model:
                session.append(event.type, plain(Calibration.load(event.data).adrift()))
        return session.surface.generation != generation

    def _repeat(self, session: Session, event: Event, start: int, end: int) -> bool:
        """Only a rewrite of what both branches have."""
        if not (self._has(start) and self._has(end)):
            return False
        ends = self._here(start), self._here(end)
        if "checkpoint" not in event.data:
            self._repeated[event.seq] = session.append(event.type, event.data, replace=ends, sources=ends[:1]).seq
            return True
        # A checkpoint holds names from the messages that were shortened with it, just after its compact/end.
        shortened = takewhile(bool, (later.replace or () for later in self._events[self._next + 1 :]))
        low, high = session.surface.span(*ends)
        nodes, tail = session.surface.nodes[low:high], session.surface.nodes[high : high + 1]
        # It must also leave a tail, or the next message might be the user's second in a row.
        if not (tail and tail[0].last.seq < self._shared and all(map(self._has, chain.from_iterable(shortened)))):
            return False
        kept = set(map(self._here, event.data["carried"]))
        carried, noted = [node for node in survivors(nodes) if node.seq in kept], self._events[self._next - 2].data
        with Transaction(session, nodes) as transaction:
            texts = noted["summary"][0]["text"], Node.of(event).reading.words
            transaction.commit(*texts, noted["shadowed_token_count"], carried, event.data["checkpoint"])
        self._repeated[event.seq] = session.surface.generation
        return True

    def _has(self, seq: int) -> bool:
        return seq < self._shared or seq in self._repeated

    def _here(self, seq: int) -> int:
        return self._repeated.get(seq, seq)
