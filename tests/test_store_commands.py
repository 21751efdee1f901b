"""`foldlog sessions`, `search`, `read` and `verify`."""

import json
import logging
import re
import sys
from math import inf, nan

import pytest
from lz4.block import compress
from store_workers import WINDOW, damage, history, message

from foldlog import Compactor, Event, open_store
from foldlog.cli import main
from foldlog.cli.store_option import default_store
from foldlog.stores import journal
from foldlog.stores.format_2 import pack
from foldlog.stores.records import load_events

TRUNK = history("a", 41)
FORK = [*TRUNK[:40], {"role": "user", "content": "Другой путь \x1b]0;title\x07 \ud83d \u2028 end"}]
MORE = history("more", 3)[1:]


@pytest.fixture
def foldlog(monkeypatch, capsys, tmp_path):
    """Runs the command. Gives what it printed, or with `fails`, all that it said as it failed."""
    for name in ("XDG_DATA_HOME", "HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setattr(logging.getLogger("foldlog"), "handlers", [])  # the command sets its own

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["foldlog", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        out = capsys.readouterr().out
        assert bool(stopped.value.code) == fails, stopped.value.code
        return out + str(stopped.value.code) if fails else out

    return run


def fill(url):
    """A compacted conversation and its fork. Gives their ids and their latest requests."""
    with Compactor(WINDOW, store=url) as compactor:
        compactor.fit(TRUNK[:39])
        fitted = [compactor.fit(each) for each in (TRUNK, FORK)]
        return [info.id for info in compactor.store.sessions()][::-1], fitted


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("FOLDLOG_STORE", str(tmp_path / "s.db"))
    return tmp_path / "s.db"


def test_list_show_search_read_and_delete(foldlog, store_url, monkeypatch):
    (trunk, fork), _ = fill(store_url)
    listed = foldlog("sessions", "--store", store_url)
    assert re.search(f"{fork} .* {trunk}\n{trunk} ", listed)
    monkeypatch.setenv("FOLDLOG_STORE", store_url)
    assert foldlog("sessions", "list") == listed
    assert re.search(r"\n#1-\d+ checkpoint", foldlog("sessions", "show", trunk))
    shown = foldlog("sessions", "show", fork, "--originals", "--full")
    assert all(each["content"] in shown for each in FORK[:-1])

    (id,) = re.findall(r"(\w{32})  #4 ", found := foldlog("search", "MESSAGE 3:"))
    assert len(found.splitlines()) == 2  # once, though two sessions share it
    assert foldlog("read", id) == foldlog("read", fork, "-m", 4) == TRUNK[3]["content"] + "\n"
    assert "no message #5" in foldlog("read", id, "-m", 5, fails=True)
    assert "no message holds" in foldlog("search", "другой", "--id", trunk, fails=True)
    for output in (shown, foldlog("search", "другой", "--id", fork), foldlog("read", fork)):
        assert r"Другой путь \x1b]0;title\x07 \ud83d" in output

    assert "no session 'typo'" in foldlog("sessions", "delete", trunk, "typo", fails=True)
    assert fork in foldlog("sessions", "delete", trunk)
    assert foldlog("sessions", "show", fork, "--originals", "--full") == shown
    assert foldlog("verify") == "sessions checked: 1; problems: 0\n"


def test_delete_names_every_session_on_its_line_that_still_holds_its_text(foldlog, path):
    with Compactor(WINDOW, store=path) as compactor:
        for length in (2, 4, 6, 8, 10):  # each request ends in a note that the next one lacks
            compactor.fit([*TRUNK[:length], {"role": "user", "content": "A passing note."}])
        compactor.fit(history("other", 3))
        *line, other = [info.id for info in compactor.store.sessions()][::-1]
    _, before, after = (re.findall(r"\b\w{16}\b", said) for said in foldlog("sessions", "delete", line[2]).splitlines())
    assert (before, after) == (sorted(line[:2]), sorted(line[3:]))
    assert foldlog("sessions", "delete", *before, *after) == "deleted 4\n"
    assert re.findall(r"\b\w{16}\b", foldlog("sessions")) == [other]


def test_prune(foldlog, path):
    (trunk, fork), _ = fill(path)
    with open_store(path) as store:
        store.database.run("UPDATE foldlog_sessions SET updated = updated - 3 * 86400 WHERE id = ?", (trunk,))
        assert "such as 30d" in foldlog("sessions", "prune", "--older-than", "30", fails=True)
        assert "after `prune`" in foldlog("sessions", "--store", "other.db", "prune", "--older-than", "0s", fails=True)
        assert trunk in foldlog("sessions", "prune", "--older-than", "2d", "--dry-run")
        assert foldlog("sessions", "prune", "--older-than", "1w") == "deleted 0\n"
        assert foldlog("sessions", "prune", "--older-than", "48h") == "deleted 1\n"
        assert [info.id for info in store.sessions()] == [fork]


READING = ["sessions", "sessions show x", "sessions export", "sessions delete x", "search x", "read x", "verify"]


def test_commands_that_add_nothing_create_nothing(foldlog, store_url, tmp_path):
    for command in READING:
        for where in ([], ["--store", store_url]):
            assert re.search("no (foldlog )?store", foldlog(*command.split(), *where, fails=True))
    assert list(tmp_path.iterdir()) == []


def test_the_default_store_is_in_a_private_folder(foldlog, tmp_path):
    (trunk, _), _ = fill(default_store())
    assert trunk in foldlog("sessions")
    assert next(tmp_path.rglob("store.db")).parent.stat().st_mode & 0o777 == 0o700


def test_a_crash_is_reported_and_not_repaired(foldlog, path):
    with open_store(path) as store:
        session = store.session("crashed")
        session.append("turn/start")
        session.add(message("a", 0))
        session.append("compact/start")
        assert "orphaned lock at seq 2" in foldlog("verify")
        for command in ("sessions show crashed", "sessions export", "search message", "read crashed"):
            foldlog(*command.split())
        assert session.catch_up() == []
        store.session("crashed")
        assert "orphaned lock at seq 2: that compaction never ended" in foldlog("verify")


CHANGED = {"message": message("changed", 2), "dialect": "chat", "number": 3, "chain": "00" * 16}


@pytest.mark.parametrize(
    ("sql", "body", "finding"),
    [
        ("DELETE FROM foldlog_events WHERE seq = 3", None, "lost events"),
        ("UPDATE foldlog_events SET body = ? WHERE seq = 3", compress(b"[1"), "cannot be read"),
        ("UPDATE foldlog_events SET body = ? WHERE seq = 3", compress(b"\x94\xa1"), "cannot be read"),
        ("UPDATE foldlog_events SET body = ? WHERE seq = 3", compress(b""), "cannot be read"),
        ("UPDATE foldlog_events SET body = substr(body, 1, 99) WHERE seq = 3", None, "cannot be unpacked"),
        ("UPDATE foldlog_events SET body = 'text' WHERE seq = 3", None, "cannot be unpacked"),
        ("UPDATE foldlog_events SET body = ? WHERE seq = 3", Event("user/message", 3, 0, CHANGED), "#3 was changed"),
        ("UPDATE foldlog_events SET body = ? WHERE seq = 3", Event("user/message", 3, 0, {}), "misshapen"),
        ("UPDATE foldlog_events SET body = ? WHERE seq = 3", Event("turn/start", 3, 0, {}), "already open"),
        ("UPDATE foldlog_events SET body = ? WHERE seq = 40", Event("other", 40, 0, {}), "without the lock"),
        ("DELETE FROM foldlog_chains WHERE seq = 3", None, "#3 is missing from the index"),
        ("UPDATE foldlog_chains SET seq = 1 WHERE seq = 3", None, "#3 is missing from the index"),
        ("INSERT INTO foldlog_chains SELECT ?, min(key), 0 FROM foldlog_sessions", b"x", "seq 0, which is no message"),
        ("UPDATE foldlog_events SET number = NULL WHERE seq = 3", None, "seq 3 is filed under another number"),
        ("DELETE FROM foldlog_chains WHERE session = 2", None, "#41 is missing from the index"),
        ("UPDATE foldlog_snapshots SET body = replace(body, '\"turns\":1', '\"turns\":7')", None, "snapshot differs"),
    ],
)
def test_verify_finds_damage(foldlog, path, sql, body, finding):
    fill(path)
    with open_store(path) as store:
        store.database.run(sql, [pack(body) if isinstance(body, Event) else body] if body else [])
    assert finding in foldlog("verify", fails=True)


def test_a_long_line_of_forks_is_not_replayed_for_each_of_them(foldlog, path, tmp_path, monkeypatch):
    with Compactor(WINDOW, store=path) as compactor:
        requests = [[*history("a", length), {"role": "user", "content": "A note."}] for length in range(2, 300, 2)]
        fitted = [compactor.fit(request) for request in requests]
    foldlog("sessions", "export", "-o", file := tmp_path / "all.jsonl")
    loaded = []
    monkeypatch.setattr(journal, "load_events", lambda records: loaded.extend(read := load_events(records)) or read)
    foldlog("sessions", "import", file, "--store", copy := tmp_path / "copy.db")
    for store in (path, copy):
        assert foldlog("verify", "--store", store) == f"sessions checked: {len(requests)}; problems: 0\n"
    assert len(loaded) < 3 * 60 * len(requests)  # a log has 400 events on average
    with Compactor(WINDOW, store=copy) as compactor:
        assert compactor.fit(requests[-1]) == fitted[-1]
        assert len(compactor.store.sessions()) == len(requests)


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        (nan, None),
        ([-inf], [None]),
        ({"input": inf}, {"input": None}),
        (["\ud83d" + "\ude00", 1e-7], ["😀", 1e-7]),
        *((exact, exact) for exact in (2**64 - 1, 2**64 + 1, -(2**63) - 1, 0.1, "\x00\udc80" + "long " * 200)),
    ],
)
def test_an_unusual_value_is_no_damage(foldlog, path, tmp_path, given, stored):
    request = [*TRUNK[:2], {"role": "user", "content": "Score it.", "score": given}]
    with Compactor(WINDOW, store=path) as compactor:
        assert compactor.fit(request) == request
    foldlog("verify")
    foldlog("sessions", "export", "-o", file := tmp_path / "all.jsonl")
    foldlog("sessions", "import", file, "--store", copy := tmp_path / "copy.db")
    with Compactor(WINDOW, store=copy) as compactor:
        compactor.fit(request)
        (info,) = compactor.store.sessions()
        assert compactor.store.session(info.id).messages()[-1]["score"] == stored


@pytest.mark.parametrize("text", ["<a> message 0:", "folded to save room"], ids=["first message", "checkpoint"])
def test_import_refuses_an_edit_that_no_chain_covers(foldlog, path, tmp_path, text):
    fill(path)
    file, exported = tmp_path / "edited.jsonl", foldlog("sessions", "export")
    assert text in exported
    file.write_text(exported.replace(text, "something else"), "utf-8")
    assert "was changed" in foldlog("sessions", "import", file, "--store", tmp_path / "other.db", fails=True)


@pytest.mark.parametrize("together", [True, False])
def test_imported_sessions_go_on(foldlog, path, store_url, tmp_path, together):
    ids, fitted = fill(path)
    for number, some in enumerate([[]] if together else [[id] for id in ids]):
        foldlog("sessions", "export", *some, "-o", file := tmp_path / f"{number}.jsonl")
        assert file.stat().st_mode & 0o777 == 0o600
        assert "events imported" in foldlog("sessions", "import", file, "--store", store_url)
        assert "events imported" not in foldlog("sessions", "import", file, "--store", store_url)
        assert foldlog("sessions", "export", *some, "--store", store_url) == file.read_text("utf-8")
    with open_store(store_url) as store:
        assert [info.parent for info in store.sessions()] == [ids[0] if together else None, None]
        for whole, returned in zip((TRUNK, FORK), fitted, strict=True):
            for sent in (returned, whole):
                assert Compactor(100_000, store=store).fit(sent + MORE) == returned + MORE
        assert {info.id for info in store.sessions()} == set(ids)
        store.delete(ids[1])
        recall_id = re.findall("[0-9a-f]{32}", fitted[0][0]["content"])[-1]
        assert Compactor(WINDOW, store=store).history_read(recall_id, 2).text == TRUNK[1]["content"]
        assert damage(store) == []


def test_a_later_export_extends_an_earlier_import_and_another_log_is_refused(foldlog, path, tmp_path):
    copy = ["--store", tmp_path / "copy.db"]
    with open_store(path) as store:
        for number, outcome in enumerate(["3 events imported", "3 events imported", "another session with this id"]):
            if number == 2:
                store.delete("s")
            with (session := store.session("s")).turn():
                session.add(message("a", number))
            foldlog("sessions", "export", "-o", file := tmp_path / f"{number}.jsonl")
            assert outcome in foldlog("sessions", "import", file, *copy, fails=number == 2)
    assert "exists already" in foldlog("sessions", "export", "-o", path, fails=True)
    assert "s: 2 messages" in foldlog("sessions", "show", "s", *copy)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_export_as_windows_saves_it(foldlog, path, tmp_path, encoding):
    fill(path)
    exported = foldlog("sessions", "export")
    (file := tmp_path / "saved.jsonl").write_text(f"\n{exported}\n", encoding, newline="\r\n")
    foldlog("sessions", "import", file, "--store", tmp_path / "copy.db")
    assert foldlog("sessions", "export", "--store", tmp_path / "copy.db") == exported


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: "", "empty"),
        (lambda text: " \n", "empty"),
        (lambda text: json.dumps(TRUNK), "line 1: expected the header"),
        (lambda text: text.replace('"foldlog":1', '"foldlog":2'), "upgrade foldlog"),
        (lambda text: "".join(text.splitlines(True)[:9]), "cut short before event 8"),
        (lambda text: text[:-30], "expected the links"),
        (lambda text: text.replace("message 5:", "edited:"), "#6 was changed"),
        (lambda text: text.replace('"seq":7,', '"seq":8,'), "expected seq 7"),
        (lambda text: re.sub(r'("seq":7,"time":)[\d.]+', r"\1NaN", text), "line 9: expected event 7"),
        (lambda text: text.replace('"links":[["', '"links":[["z'), "not a hash"),
        (lambda text: text.replace('"turn":1', '"turn":' + "[" * 200 + "]" * 200), "nested"),
    ],
)
def test_a_bad_export_is_refused_whole(foldlog, path, tmp_path, change, cause):
    (trunk, _), _ = fill(path)
    (file := tmp_path / "bad.jsonl").write_text(change(foldlog("sessions", "export", trunk)), "utf-8")
    assert cause in foldlog("sessions", "import", file, "--store", tmp_path / "copy.db", fails=True)
    with open_store(tmp_path / "copy.db") as store:
        assert store.sessions() == []
