"""What goes wrong under a store gives a clear error and damages nothing."""

import os
import random
import sqlite3
import sys
import traceback
from contextlib import closing, suppress
from pathlib import Path

import pytest
from msgspec.structs import replace
from store_workers import WINDOW, damage, fill_the_disk, history, message, originals, run_together

from foldlog import Compactor, FoldlogError, Recall, SettingError, StoreError, open_store
from foldlog.stores import database
from foldlog.stores.format_2 import pack


def only_log(store):
    (info,) = store.sessions()
    return originals(store.session(info.id))


@pytest.mark.parametrize("exists", [False, True])
def test_only_its_owner_can_read_the_file(tmp_path, exists):
    path = tmp_path / "s.db"
    if exists:
        path.touch(0o644)
    with Compactor(WINDOW, store=path) as compactor:
        compactor.fit(history("a", 1))
        modes = {each.name: each.stat().st_mode & 0o777 for each in tmp_path.iterdir()}
    assert modes == dict.fromkeys(["s.db", "s.db-wal", "s.db-shm"], 0o600)


def test_a_newer_format_is_refused(store_url):
    with open_store(store_url) as store:
        store.database.run("UPDATE foldlog_format SET version = 99")
    with pytest.raises(StoreError, match=r"store format 99.*upgrade foldlog"):
        open_store(store_url)


def test_other_files_are_refused_and_left_as_they_were(tmp_path):
    (tmp_path / "notes.txt").write_text("Not a database.\n" * 100)
    with closing(sqlite3.connect(tmp_path / "app.db")) as connection:
        connection.execute("CREATE TABLE users (name)")
    before = {path: (path.read_bytes(), path.stat().st_mode) for path in tmp_path.iterdir()}
    causes = {"notes.txt": "not a database", "app.db": "another program", "no/s.db": "No such", "": "directory"}
    for name, cause in causes.items():
        with pytest.raises(StoreError, match=cause):
            open_store(tmp_path / name)
    assert {path: (path.read_bytes(), path.stat().st_mode) for path in tmp_path.iterdir()} == before


def test_a_corrupt_file_never_verifies_and_raises_only_store_errors(tmp_path):
    with Compactor(WINDOW, store=tmp_path / "whole.db") as compactor:
        compactor.fit(history("a", 41))
    whole, rng = (tmp_path / "whole.db").read_bytes(), random.Random(0)
    broken, page = [whole[: len(whole) // 2]], int.from_bytes(whole[16:18])  # the header states the size of a page
    broken += [whole[:at] + rng.randbytes(page) + whole[at + page :] for at in range(0, len(whole), page)]
    for number, data in enumerate(broken):
        (path := tmp_path / f"{number}.db").write_bytes(data)
        with suppress(StoreError), Compactor(WINDOW, store=path) as compactor:
            assert damage(compactor.store)
        with suppress(StoreError), Compactor(WINDOW, store=path) as compactor:
            assert compactor.fit(history("a", 43))[-1] == message("a", 42)


def test_a_locked_store_says_so_and_then_goes_on(store_url, monkeypatch):
    with open_store(store_url) as other, other.database.transaction(exclusive=True):
        monkeypatch.setattr(database, "BUSY_SECONDS", 0.3)
        compactor = Compactor(WINDOW, store=store_url)
        with pytest.raises(StoreError, match="lock"):
            compactor.fit(history("a", 1))
    with compactor:
        compactor.fit(history("a", 3))
        assert only_log(compactor.store) == history("a", 3)


def test_a_delete_that_a_reader_keeps_from_scrubbing_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.05)
    with Compactor(WINDOW, store=tmp_path / "s.db") as compactor, closing(sqlite3.connect(tmp_path / "s.db")) as reader:
        compactor.fit(history("a", 1))
        reader.execute("BEGIN").execute("SELECT * FROM foldlog_events").fetchall()
        with pytest.raises(StoreError, match="traces remain"):
            compactor.store.delete(compactor.store.sessions()[0].id)


def test_a_full_disk_says_so_and_then_goes_on(tmp_path):
    run_together(1, fill_the_disk, tmp_path / "s.db")


def test_lost_connections_are_made_again(postgres_server, postgres_url):
    with Compactor(WINDOW, store=postgres_url) as compactor:
        compactor.fit(history("a", 1))
        postgres_server.stop()
        try:
            with pytest.raises(StoreError, match="connection"):
                compactor.fit(history("a", 3))
        finally:
            postgres_server.start()
        compactor.fit(history("a", 5))
        postgres_server.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = 'foldlog'"
        )
        compactor.fit(history("a", 7))
        assert only_log(compactor.store) == history("a", 7)


def test_a_connection_lost_inside_a_transaction_saves_none_of_it(postgres_url):
    with open_store(postgres_url) as store:
        with pytest.raises(StoreError, match="connection"), store.database.transaction() as transaction:
            transaction.run("UPDATE foldlog_format SET version = 5")
            transaction.run("SELECT pg_terminate_backend(pg_backend_pid())")
        assert store.database.run("SELECT version FROM foldlog_format") == [(database.FORMAT_VERSION,)]


@pytest.mark.parametrize("password", ["hunter2", "x@hunter2", "x/hunter2", "hunter2/x", "%zzhunter2", "x/y?hunter2"])
@pytest.mark.parametrize("scheme", ["postgresql", "postgresql+psycopg", " postgres"])
def test_no_message_holds_the_password(tmp_path, caplog, scheme, password):
    folder = str(tmp_path).replace("/", "%2F")  # where no server listens
    url = f"{scheme}://me:{password}@{folder}/db"
    for location in (url, Path(url), url.encode(), f"host={tmp_path} password={password}"):
        with pytest.raises(FoldlogError) as raised:
            open_store(location)
        assert "hunter2" not in "".join(traceback.format_exception(raised.value)) + caplog.text


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "foldlog.stores.postgres", raising=False)
    with pytest.raises(StoreError, match="extra 'postgres'"):
        open_store(f"postgresql:///db?host={tmp_path}")


@pytest.mark.parametrize("location", ["", ":memory:", "sqlite:///s.db", 7])
def test_what_is_no_path_makes_no_file(tmp_path, monkeypatch, location):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SettingError, match="path of a SQLite file"):
        open_store(location)
    assert os.listdir() == []


@pytest.mark.parametrize("key", ["message", "dialect", "number", "chain"])
def test_recall_of_a_damaged_message_names_the_damage(store, key):
    with (session := store.session("s")).turn():
        event = session.add(message("a", 0))
    data = {name.upper() if name == key else name: value for name, value in event.data.items()}
    store.database.run("UPDATE foldlog_events SET body = ? WHERE seq = 1", [pack(replace(event, data=data))])
    with pytest.raises(StoreError, match="damaged"):
        Recall(store).history_search(session.state.chain, "message 0")
    with pytest.raises(StoreError, match="damaged"):
        Recall(store).history_read(session.state.chain)
