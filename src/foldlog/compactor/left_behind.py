"""What a fork takes over from the request that it departs from: its rewrites, and what the provider said of it.

Without this, a client that ends each request with a passing note would lose all of that with each note.
"""

from itertools import pairwise

from foldlog.compaction.transaction import Transaction, survivors
from foldlog.jsonio import plain
from foldlog.meter import Calibration
from foldlog.session import Event, Node, Session
from foldlog.session.events import STRIP_REASONING
from foldlog.stores.journal import StoredJournal
from foldlog.stores.records import load_events

_NEAR_EVENTS = 200  # a rewrite far beyond the fork has folded messages that the fork lacks


def left_behind(journal: StoredJournal, seq: int) -> list[list[Event]]:
    """The rest of the turn from `seq`, and the turns after it that bring no message: usage, or a refusal."""
    turns: list[list[Event]] = [[]]
    for event in load_events(journal.bodies(seq, seq + _NEAR_EVENTS)):
        # Another reply has other reasoning, written before those rewrites.
        if event.is_original and (len(turns) > 1 or event.type == "assistant/message"):
            break
        turns[-1].append(event)
        if event.type == "turn/end":
            turns.append([])
    return turns[:-1]


def take_over(session: Session, turns: list[list[Event]]) -> None:
    generation, shared = session.surface.generation, session.state.length
    for events in turns:
        if not _repeat_rewrites(session, events, shared):
            break
    latest = {event.type: event for events in turns for event in events}
    if STRIP_REASONING in latest:
        session.append(STRIP_REASONING)
    if usage := latest.get("meter/usage"):
        session.append(usage.type, plain(Calibration.load(usage.data).adrift()))
    if session.surface.generation != generation:
        session.snapshot_here()


def _repeat_rewrites(session: Session, events: list[Event], shared: int) -> bool:
    """All of a turn's or none, since its checkpoint holds names from the messages that it shortened."""
    rewrites = [(before, event, event.replace) for before, event in pairwise(events) if event.replace]
    for _, event, ends in rewrites:
        # A checkpoint must also leave a tail, or the next message might be the user's second in a row.
        nodes = session.surface.nodes[:-1] if "checkpoint" in event.data else session.surface.nodes
        if max(ends) >= shared or not {node.seq for node in nodes}.issuperset(ends):
            return False
    for before, event, ends in rewrites:
        low, high = session.surface.span(*ends)
        nodes = session.surface.nodes[low:high]
        if "checkpoint" not in event.data:
            session.append(event.type, event.data, replace=event.replace, sources=event.sources)
            continue
        carried = [node for node in survivors(nodes) if node.seq in event.data["carried"]]
        summary, tokens = before.data["summary"][0]["text"], before.data["shadowed_token_count"]
        with Transaction(session, nodes) as transaction:
            transaction.commit(summary, Node(event).reading.words, tokens, carried, event.data["checkpoint"])
    return True
