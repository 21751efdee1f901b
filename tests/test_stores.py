"""The store contract, on SQLite and on PostgreSQL."""

import asyncio
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from store_workers import WINDOW, damage, history, message, originals

from foldlog import (
    Compactor,
    ConflictError,
    Recall,
    RecallError,
    Session,
    SessionError,
    SettingError,
    StoreError,
    open_store,
)
from foldlog.compactor import live
from foldlog.stores import lease, removal, sqlite
from foldlog.stores.format_2 import unpack


def logged(store, id, messages):
    session = store.session(id)
    with session.turn():
        for each in messages:
            session.add(each)
    return session


def rows(store, table):
    return store.database.run(f"SELECT count(*) FROM foldlog_{table}")[0][0]


def logs(store):
    return {info.id: originals(store.session(info.id)) for info in store.sessions()}


def recall_id(request):
    return re.findall("[0-9a-f]{32}", request[0]["content"])[-1]


# Appending


def test_a_reopened_session_is_the_same(store, store_url):
    odd = {"role": "user", "content": "nul \0, lone \ud83d, 100% ?" * 40, "extra": [2**70, 1.5, None]}
    session = logged(store, "it's a %s? é", [odd, *history("a", 4)])
    with session.turn():
        session.append("user/message", {"message": message("b", 0)}, replace=(1, 3), sources=(1, 2, 3))
        session.append("extension/own", {"kept": True})
    with open_store(store_url) as other:
        again = other.session(session.id)
        assert (again.events, again.state, again.messages()) == (session.events, session.state, session.messages())
        assert originals(again)[0] == odd
        assert again.messages() == [message("b", 0), *history("a", 4)[2:]]


def test_opening_writes_nothing_and_bad_ids_are_refused(store):
    store.session("unused")
    assert store.sessions() == []
    for id in ("", "a\0", "\ud800", "x" * 501, 7):
        for use in (store.session, store.delete):
            with pytest.raises(SettingError, match="session id"):
                use(id)


@pytest.mark.parametrize("before", [0, 2])
def test_an_append_compares_the_seq_and_is_all_or_nothing(store, before):
    if before:
        logged(store, "s", history("a", before))
    winner, loser = store.session("s"), store.session("s")
    with winner.atomic_turn():
        winner.add(message("a", before))
    with pytest.raises(ConflictError), loser.atomic_turn():
        loser.add(message("loser", 0))
        loser.add(message("loser", 1))
    assert loser.messages() == history("a", before)
    with loser.turn():
        loser.add(message("a", before + 1))
    assert logs(store) == {"s": history("a", before + 2)}


def test_a_turn_that_cannot_end_does_not_keep_the_session(store):
    session = store.session("s")
    with pytest.raises(SessionError, match="inside a step"), session.turn():
        session.start_step()
    assert not session.journal.is_held()
    with session.turn():
        session.add(message("a", 0))


def test_a_holder_whose_lease_was_taken_writes_nothing_and_can_go_on_later(store):
    late = logged(store, "s", history("a", 1))
    late.start_turn()
    store.database.run("UPDATE foldlog_leases SET expires = 0")
    other = store.journal("s")
    assert other.hold(wait=False)  # and has written nothing yet, so the seq alone would let `late` through
    with pytest.raises(ConflictError):
        late.add(message("late", 1))
    other.release()
    with late.turn():
        late.add(message("a", 1))
    assert logs(store) == {"s": history("a", 2)}


def test_a_closed_store_says_so(store):
    store.close()
    with pytest.raises(StoreError, match="closed"):
        store.sessions()


# Forks and deletion


def test_a_fork_shares_its_prefix(store):
    compactor, trunk = Compactor(100_000, store=store), history("a", 51)
    compactor.fit(trunk)
    before, edited = rows(store, "events"), [*trunk[:40], message("edit", 0)]
    assert compactor.fit(edited) == edited
    assert rows(store, "events") - before == 2
    fork, parent = store.sessions()
    assert fork.parent == parent.id
    assert logs(store) == {fork.id: edited, parent.id: trunk}


def test_a_returned_list_that_departs_inside_a_forks_prefix_forks_there(store):
    trunk = history("a", 201)
    Compactor(100_000, store=store).fit(trunk)
    fitted = Compactor(10_000, store=store).fit([*trunk[:200], message("edit", 0)])
    assert len(fitted) < 100
    assert fitted[-4:-1] == trunk[197:200]
    assert Compactor(10_000, store=store).fit([*fitted[:-3], message("again", 0)])[-2] == trunk[197]
    assert [*trunk[:198], message("again", 0)] in logs(store).values()


def test_deleting_any_session_of_a_tree_leaves_the_others_whole(store):
    rng, lists = random.Random(1), [history("t0", 31)]
    for number in range(1, 9):
        parent = rng.choice(lists)
        lists.append(parent[: rng.randrange(2, len(parent), 2)] + history(f"t{number}", 15))
    requests = {str(each): Compactor(WINDOW, store=store).fit(each) for each in lists}
    left = logs(store)
    assert sorted(map(str, left.values())) == sorted(requests)
    for id in rng.sample(sorted(left), len(left)):
        assert store.delete(id, "never there") == 1
        del left[id]
        assert logs(store) == left
        assert damage(store) == []
        for each in left.values():
            assert Compactor(WINDOW, store=store).fit(each) == requests[str(each)]
        kept = b"".join(unpack(body for (body,) in store.database.run("SELECT body FROM foldlog_events")))
        pattern = r"<t\d> message \d+:"
        assert set(re.findall(pattern, kept.decode(errors="replace"))) == set(re.findall(pattern, str(left)))
    assert [rows(store, table) for table in ("events", "snapshots", "chains", "sessions")] == [0] * 4


def test_deleted_text_is_in_no_file(tmp_path):
    """Random letters do not compress, so they stand in the file as they are."""
    rng, secrets = random.Random(0), {}
    with open_store(tmp_path / "s.db") as store, open_store(tmp_path / "s.db") as bystander:
        sessions = [store.session(f"s{number}") for number in range(12)]
        for _ in range(3000):
            session = rng.choice(sessions)
            secrets.setdefault(session.id, []).append(secret := f"key-{rng.randbytes(6).hex()}")
            with session.atomic_turn():
                session.add({"role": "user", "content": secret + rng.randbytes(rng.choice((5, 60, 150, 2000))).hex()})
        for session in sessions:
            secrets[session.id].append(secret := f"key-{rng.randbytes(6).hex()}")
            assert store.lease(session.id, session.id).acquire()
            store.save_draft(session.id, session.id, {"text": secret})
        for session in sessions:
            store.delete(session.id)
            del secrets[session.id]
            found = set(re.findall(rb"key-[0-9a-f]{12}", b"".join(path.read_bytes() for path in tmp_path.iterdir())))
            kept = {secret.encode() for each in secrets.values() for secret in each}
            assert found <= kept
            assert len(found) >= 0.9 * len(kept)  # the search can see them
        assert bystander.sessions() == []


def test_a_summary_under_way_is_not_saved_after_a_delete(store):
    began, deleted = threading.Event(), threading.Event()

    def summarize(prompt):
        began.set()
        deleted.wait()
        return "What the user said."

    compactor, threads = Compactor(WINDOW, store=store, summarizer=summarize, deadline=0.01), set(threading.enumerate())
    compactor.fit(history("a", 41))
    assert began.wait(10)
    store.delete(store.sessions()[0].id)
    deleted.set()
    for thread in set(threading.enumerate()) - threads:
        if thread.name == "foldlog-job":
            thread.join()
    assert rows(store, "drafts") == rows(store, "leases") == 0


def test_a_deleted_session_takes_no_more_writes_nor_forks(store):
    old = logged(store, "s", history("a", 3))
    fork = Session("fork", journal=store.fork(store.journal("s"), 3, "fork"))
    store.delete("s")
    logged(store, "s", history("new", 3))
    for session in (old, fork):
        with pytest.raises(ConflictError), session.atomic_turn():
            session.add(message("a", 3))
    assert logs(store) == {"s": history("new", 3)}
    with pytest.raises(RecallError):
        Recall(store).history_read(old.state.chain)


def test_deletes_race_with_appends_and_forks(store, store_url):
    def talk(seed):
        rng = random.Random(seed)
        with Compactor(100_000, store=store_url) as compactor:
            for number in range(25):
                sent = history("a", rng.randrange(2, 12, 2)) + history(f"{seed}.{number % 5}", number // 5 * 2 + 1)
                assert compactor.fit(sent) == sent

    with ThreadPoolExecutor() as pool:
        talkers, deleted = [pool.submit(talk, seed) for seed in range(3)], 0
        while not all(talker.done() for talker in talkers):
            deleted += store.delete(*(info.id for info in store.sessions()[::-3]))
            time.sleep(0.005)
        for talker in talkers:
            talker.result()
    assert deleted
    assert damage(store) == []
    assert store.database.run("SELECT sum(length - base) FROM foldlog_sessions")[0][0] in (rows(store, "events"), None)


def test_prune_goes_by_the_last_write(store):
    for id in ("old", "revived", "new"):
        logged(store, id, history(id, 1))
    store.database.run("UPDATE foldlog_sessions SET updated = 5, created = 5 WHERE id <> 'new'")
    logged(store, "revived", history("more", 1))
    assert store.prune(time.time() - 3600) == ["old"]
    assert logs(store).keys() == {"revived", "new"}


# Drafts and leases


def test_a_lease_has_one_holder_until_it_is_released_or_dropped(store, monkeypatch):
    first, second = store.lease("k"), store.lease("k")
    assert first.acquire()
    assert not second.acquire()
    second.release()
    assert store.leased(["k", "other"]) == {"k"}
    first.release()
    monkeypatch.setattr(lease, "SECONDS", 0.05)
    assert second.acquire()
    del second
    time.sleep(0.15)
    assert first.acquire()
    first.release()


def test_the_first_draft_stands_and_stale_rows_go(store, monkeypatch):
    for key in ("old", "new"):
        assert store.lease(key, "s").acquire()
    assert store.save_draft("old", "s", {"text": "first"}) == {"text": "first"}
    assert store.save_draft("old", "s", {"text": "second"}) == {"text": "first"}
    age = removal.STALE_SECONDS + 60
    store.database.run("UPDATE foldlog_drafts SET created = created - ?", (age,))
    store.database.run("UPDATE foldlog_leases SET expires = expires - ? WHERE key = 'old'", (age,))
    store.save_draft("new", "s", {"text": "third"})
    assert store.drafts(["old", "new"]) == {"new": {"text": "third"}}
    assert rows(store, "leases") == 1


# One Compactor


def test_the_temporary_store_evicts_the_longest_idle_and_a_named_one_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "TEMPORARY_BYTES", 1 << 20)
    rng = random.Random(0)
    bulk = [{"role": "user", "content": "word", "padding": rng.randbytes(50_000).hex()} for _ in range(40)]
    for location in (None, tmp_path / "s.db"):
        with Compactor(WINDOW, store=location) as compactor:
            idle, busy = recall_id(compactor.fit(history("idle", 41))), recall_id(compactor.fit(history("busy", 41)))
            for number, each in enumerate(bulk):
                compactor.fit([each])
                compactor.fit(history("busy", 42 + number))
            assert compactor.history_search(busy, "message 0:")
            if location:
                assert len(compactor.store.sessions()) == 42
                continue
            assert len(compactor.store.sessions()) < 25
            with pytest.raises(RecallError):
                compactor.history_search(idle, "message 0:")
            assert compactor.history_search(recall_id(compactor.fit(history("idle", 43))), "message 0:")


def test_threads_and_tasks_share_one_compactor_with_few_live_conversations(store, monkeypatch):
    monkeypatch.setattr(live, "MAX_LIVE", 2)
    prompts = []

    def summarize(prompt):
        prompts.append(prompt)
        return "Summary."

    compactor = Compactor(WINDOW, store=store, background=False, summarizer=summarize, summarizer_window=100_000)

    async def talk(name):
        for length in range(1, 40, 6):
            sent = history(name, length)
            first, *others = await asyncio.gather(
                compactor.afit(sent), compactor.afit(sent), asyncio.to_thread(compactor.fit, sent)
            )
            assert others == [first, first]
            assert set(re.findall(r"c\dx", str(first))) == {name}

    async def main():
        await asyncio.gather(*(talk(f"c{number}x") for number in range(5)))

    asyncio.run(main())
    assert sorted(logs(store).values(), key=str) == [history(f"c{number}x", 37) for number in range(5)]
    assert len(prompts) == len(set(prompts)) > 0
    assert damage(store) == []


def test_afit_leaves_the_loop_free_while_the_database_is_locked(store, store_url):
    async def main():
        with Compactor(WINDOW, store=store_url) as compactor:
            with store.database.transaction(exclusive=True):
                task = asyncio.create_task(compactor.afit(history("a", 301)))
                await asyncio.sleep(0.2)
                assert not task.done()
            assert (await task)[-1] == message("a", 300)

    asyncio.run(main())


# Search


def test_search_finds_what_a_plain_scan_finds(store):
    rng = random.Random(0)
    words = ["Ошибка", "ОШИБКА", "İstanbul", "ΟΔΟΣ", "οδος", "Straße", "STRAẞE", "数据库", "a/b-c.py", "f(x)", "ÉTÉ"]
    words += ['say "hi"', "C:\\dir", "role", "line\nbreak", "\ud83d", "100%", "filler text that packs well " * 9]
    texts = [" ".join(rng.choices(words, k=rng.randint(1, 14))) for _ in range(120)]
    id = logged(store, "s", [{"role": "user", "content": text} for text in texts]).state.chain
    for query in [*words[:-1], "istanbul", "été", "οδοσ", "content", "(", 'SAY "HI']:
        counts = [len(re.findall(re.escape(query), text, re.IGNORECASE)) for text in texts]
        ranked = sorted(((min(count, 5), number) for number, count in enumerate(counts, 1) if count), reverse=True)
        hits = Recall(store).history_search(id, query)
        assert [(hit.message, hit.matches) for hit in hits] == [(n, counts[n - 1]) for _, n in ranked[:8]], query


def test_search_reaches_every_message_of_a_long_log_once(store):
    session = store.session("s")
    with session.atomic_turn():
        for number in range(1, 4101):
            session.add({"role": "user", "content": f"[{number}]"})
    for number in (1, 100, 101, 2100, 2101, 4100):
        assert [hit.message for hit in Recall(store).history_search(session.state.chain, f"[{number}]")] == [number]
