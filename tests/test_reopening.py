"""A session that is opened again, from its snapshots and saved sizes, goes on as if it had never been closed."""

import json
import threading
import zlib

import pytest
from estimate_texts import ENGLISH_AND_CODE, OTHERS
from histories import assistant, finish_drafts, image, prose, step, text_part, user, work

from foldlog import CompactContext, Compactor, LayeredCompaction, Session, StoreError
from foldlog.dialects import dialect_named
from foldlog.meter import Meter
from foldlog.meter.meter import SAVED_SIZES
from foldlog.stores.audit import verify

CONTEXT = CompactContext(system="Be brief.")


def take_turn(session, backend, messages):
    with session.turn():
        for message in messages:
            if message["role"] == "assistant":
                backend.before_step(session, CONTEXT)
            session.add(message)


def turn(number, api="chat"):
    picture = [image(api)] if number % 3 == 2 else []
    asked = {"role": "user", "content": [text_part(api, f"Request {number}."), *picture]}
    return [asked, *work(api, 1 + number % 9, tokens=150, start=10 * number), assistant(f"Done {number}.")]


def filled(store, turns, **settings):
    session, backend = store.session("s"), LayeredCompaction(**{"window": 100_000} | settings)
    for number in turns:
        take_turn(session, backend, turn(number))
    return session


@pytest.mark.parametrize("api", ["chat", "anthropic"])
def test_reopening_before_every_turn_changes_no_request_and_no_size(store, api):
    reports = {"kept": [], "reopened": []}

    def backend(name):
        return LayeredCompaction(window=8000, on_compaction=reports[name].append)

    kept, its_backend = Session("s"), backend("kept")
    for number in range(30):
        take_turn(kept, its_backend, turn(number, api))
        take_turn(store.session("s"), backend("reopened"), turn(number, api))
        reopened = store.session("s")
        assert reopened.messages() == kept.messages()
        assert Meter().tally(reopened).sizes == Meter().tally(Session.replay(kept.events)).sizes
    sizes = [[(report.tokens_before, report.tokens_after) for report in each] for each in reports.values()]
    assert sizes[0] == sizes[1]
    assert len(sizes[0]) > 3
    assert list(verify(store)) == []


def test_what_was_counted_is_not_counted_again(store, monkeypatch):
    filled(store, range(9))
    counted = []
    monkeypatch.setattr("foldlog.meter.meter.estimate_text", lambda text: counted.append(text) or 1)
    LayeredCompaction(window=100_000).before_step(store.session("s"), CONTEXT)
    assert counted == [CONTEXT.system]


def test_the_log_is_read_ahead_for_the_next_fold_from_the_second_step_on(store, monkeypatch):
    filled(store, range(40), window=16_000)
    session, reports, readers = store.session("s"), [], []
    backend, read = LayeredCompaction(window=16_000, on_compaction=reports.append), session.journal.read

    def noting(start, stop=None):
        readers.extend([threading.current_thread().name] * (start < 100))
        return read(start, stop)

    monkeypatch.setattr(session.journal, "read", noting)
    twin = Session.replay(store.session("s").events, "s")
    for number in range(40, 50):
        messages = [user("And?"), assistant("Nothing.")] if number < 42 else turn(number)
        take_turn(session, backend, messages)
        take_turn(twin, LayeredCompaction(window=16_000), messages)
        finish_drafts()
        assert readers == ["foldlog-job"] * (number > 40)
    assert reports
    assert session.messages() == twin.messages()


def test_a_counter_of_ones_own_neither_takes_nor_leaves_sizes(store):
    filled(store, range(9))
    filled(store, [8], count_tokens=lambda text: 1)
    for count in (None, len):
        fresh = Session.replay(store.session("s").events)
        assert Meter(count).tally(store.session("s")).sizes == Meter(count).tally(fresh).sizes


def test_saved_sizes_are_named_after_the_estimate():
    """If this fails the estimate has changed: give SAVED_SIZES a new name, so that the old sizes are not used."""
    messages = [*map(user, (ENGLISH_AND_CODE | OTHERS).values()), *turn(2)]
    sizes = [Meter().size(dialect_named("chat").read(message)).tokens for message in messages]
    assert (SAVED_SIZES, zlib.crc32(json.dumps(sizes).encode())) == ("sizes-1", 2322373785)


def test_a_call_of_the_compact_tool_is_obeyed_after_reopening(store):
    session = filled(store, range(9))
    with session.turn():
        for message in [user("Go on."), *work("chat", 9, start=900), *step("chat", "c", "ok", "compact", focus="x")]:
            session.add(message)
    reopened = store.session("s")
    with reopened.turn():
        assert LayeredCompaction(window=100_000).before_step(reopened, CONTEXT)


def test_a_checkpoint_in_the_middle_knows_its_messages_after_reopening(store):
    session, backend = filled(store, range(9)), LayeredCompaction(window=100_000)
    twin = Session.replay(session.events, "s")
    with session.turn(), twin.turn():
        for each in (session, twin):
            backend.compact_region(each, each.surface[4].seq, each.surface[9].seq, CONTEXT)
    reopened = store.session("s")
    with reopened.turn(), twin.turn():
        for each in (reopened, twin):
            backend.compact_region(each, each.surface[4].seq, each.surface[12].seq, CONTEXT)
    assert "messages #5 to #18" in reopened.messages()[4]["content"]
    assert reopened.messages() == twin.messages()


def test_snapshots_between_rewrites_do_not_pile_up(store):
    reports = []
    filled(store, range(40), window=16_000, on_compaction=reports.append)
    saved = store.database.run("SELECT count(*) FROM foldlog_snapshots")[0][0]
    assert 2 < len(reports) <= saved <= len(reports) + 2


def test_a_history_may_depart_at_any_message_and_keeps_its_checkpoint(store):
    history, sent = [], []
    compactor = Compactor(4000, store=store)
    for number in range(40):
        history.append(user(f"Request {number}. {prose(100, number)}"))
        sent.append(compactor.fit(history))
        history.append(assistant(prose(200, -number)))
    for number in range(39, 0, -3):
        more = [assistant("Another reply."), user("And so?")]
        assert Compactor(100_000, store=store).fit(history[: 2 * number + 1] + more)[-3:] == [sent[number][-1], *more]
    assert list(verify(store)) == []


@pytest.mark.parametrize("body", [b'{"state":{}}', b'{"state":7,"surface":[],"generation":1}', b'{"surface":[[1]]}'])
def test_a_misshapen_snapshot_is_a_clear_error(store, body):
    filled(store, [8])
    store.database.run("UPDATE foldlog_snapshots SET body = ?", (body,))
    with pytest.raises(StoreError, match="snapshot is misshapen"):
        store.session("s")
