"""A conversation that really ran, from its log in a store."""

import re
from dataclasses import replace

import msgspec

from foldlog.errors import InputError, RecallError
from foldlog.meter import Meter
from foldlog.meter.models import table_window
from foldlog.report.items import Items
from foldlog.report.prices import prices_of
from foldlog.report.score import Comparison, Run, estimated_summary_cost, score
from foldlog.report.timeline import Frame, Timeline
from foldlog.session import Node, Session
from foldlog.stores import Store


def find_session(store: Store, id: str | None) -> Session:
    """By its own id or a recall id; with None, the latest. Only reads, so a running agent is not disturbed."""
    if id is None:
        id = next((info.id for info in store.sessions()), None)
        if id is None:
            raise RecallError("the store holds no conversation")
    journal = store.journal(id) if id.isprintable() else None
    if journal is None or journal.key is None:
        found = store.locate([bytes.fromhex(id)]) if re.fullmatch("[0-9a-fA-F]{32}", id) else None
        if found is None:
            raise RecallError(f"the store holds no conversation with id {id!r}")
        journal = found[1].journal
    return Session(journal.id, journal=journal)


def review(session: Session, window: int | None = None) -> Comparison:
    """What happened, beside what would have without compaction."""
    events = session.events
    originals = [event for event in events if event.is_original]
    if not originals:
        raise InputError(f"conversation {session.id} holds no messages")
    checkpoints = [event.data["checkpoint"] for event in events if event.replace and "checkpoint" in event.data]
    frame = msgspec.convert(next((data["request"] for data in reversed(checkpoints) if "request" in data), {}), Frame)
    model = frame.model or (session.state.usage or {}).get("model")
    window = window or frame.window or (table_window(model) if model else None)
    scale = Meter().calibration(session, model).scale
    fixed = round(frame.fixed / scale)  # the log has it in the provider's tokens
    frame = replace(frame, model=model, window=window, fixed=fixed, scale=scale)
    items, prices = Items([Node.of(event) for event in originals]), prices_of(model)
    uncompacted = Timeline(originals, items, replace(frame, budget=None), pending=True)
    stored = Timeline(events, items, frame, pending=True)
    summarized = [rewrite for rewrite in stored.rewrites if rewrite.is_summarized]
    summary_cost = estimated_summary_cost(stored, summarized, prices, reuses_cache=True)
    runs = [
        Run("none", uncompacted, score(uncompacted, prices, 0)),
        Run("as stored", stored, score(stored, prices, summary_cost)),
    ]
    return Comparison(session.id, runs, prices.is_money, "estimated")
