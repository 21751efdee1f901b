"""Real processes on one store. FOLDLOG_STRESS=1 runs the two ordeals at full size."""

import os
import signal
import subprocess
import sys
import time

import pytest
from store_workers import (
    crowd,
    damage,
    history,
    kill_repeatedly,
    message,
    originals,
    processes,
    run_together,
    start,
    summarize_when_told,
    take_turns,
)

from foldlog import Compactor, ConflictError, SessionBusyError, open_store
from foldlog.stores import audit, lease

SHORT_LEASE = 0.4
full_size = pytest.mark.skipif(not os.environ.get("FOLDLOG_STRESS"), reason="takes minutes: set FOLDLOG_STRESS=1")


@pytest.mark.parametrize("kills", [4, pytest.param(200, marks=full_size)])
def test_killed_workers_lose_nothing_and_wedge_nothing(store_url, tmp_path, kills):
    print(kill_repeatedly(store_url, tmp_path, kills, SHORT_LEASE))


@pytest.mark.parametrize(("conversations", "length"), [(2, 24), pytest.param(50, 60, marks=full_size)])
def test_eight_workers_make_one_log_and_one_summary(store_url, tmp_path, conversations, length):
    print(crowd(store_url, tmp_path, 8, conversations, length))


def test_workers_that_create_one_store_at_once_take_turns_in_one_session(store_url):
    run_together(6, take_turns, store_url)
    with open_store(store_url) as store:
        session = store.session("shared")
        assert originals(session) == history("a", 18)
        assert {event.data["reason"] for event in session.events if event.type == "turn/end"} == {"completed"}


@pytest.fixture
def holder(store_url, monkeypatch, request):
    """A process in the middle of a summary, with the turn and the compaction lock."""
    monkeypatch.setattr(lease, "SECONDS", getattr(request, "param", SHORT_LEASE) or lease.SECONDS)
    ours, theirs = processes.Pipe()
    process = start(summarize_when_told, store_url, theirs, lease.SECONDS)
    theirs.close()
    assert ours.recv() == "summarizing"
    yield process, ours
    process.kill()
    process.join()


@pytest.mark.parametrize("holder", [1.0], indirect=True)
def test_a_live_holders_turn_is_left_alone(store_url, holder):
    process, pipe = holder
    with open_store(store_url) as store:
        session = store.session("held")
        with pytest.raises(SessionBusyError):
            session.start_turn()  # outlasts the lease, which only renewal keeps
        with pytest.raises(ConflictError):
            session.add(message("intruder", 0))
        assert list(audit.verify(store)) == []
        pipe.send("A summary.")
        process.join()
        assert [event.type for event in session.catch_up()][-2:] == ["compact/end", "turn/end"]
        assert session.surface[0].is_checkpoint


def test_a_holder_that_wakes_late_commits_nothing(store_url, holder):
    process, pipe = holder
    with open_store(store_url) as store:
        with store.database.transaction():  # so that it is not frozen with SQLite's write lock
            os.kill(process.pid, signal.SIGSTOP)
            time.sleep(0.1)
        session = store.session("held")
        with session.turn():
            session.add(message("a", 40))
        os.kill(process.pid, signal.SIGCONT)
        pipe.send("Too late.")
        assert pipe.recv() == "refused"
        assert session.catch_up() == []
        assert session.messages() == history("a", 41)


@pytest.mark.parametrize("holder", [pytest.param(None, marks=full_size)], indirect=True)
def test_a_dead_holder_delays_nobody_more_than_ten_seconds(store_url, holder):
    with open_store(store_url) as store:
        holder[0].kill()
        began = time.monotonic()
        store.session("held").start_turn()
        print(waited := time.monotonic() - began)
        assert waited < 10


FORKING = """
import os, sys
from foldlog import Compactor, ConflictError
from store_workers import history

compactor = Compactor(2000, store=sys.argv[1] or None)
first = compactor.fit(history("before", 41))
session = compactor.store.session("parent's")
session.start_turn()
if os.fork():
    compactor.fit(history("parent", 5))
    assert os.wait()[1] == 0
    assert compactor.fit(history("before", 41)) == first
    session.end_turn()
else:
    compactor.fit(history("child", 5))
    assert "child" not in str(compactor.fit(history("before", 61)))
    try:
        session.add(history("child", 1)[0])
    except ConflictError:
        compactor.close()
    else:
        sys.exit("the child wrote into its parent's turn")
"""

DAEMONIZING = """
import os, sys
from foldlog import Compactor
from store_workers import history

compactor = Compactor(2000, store=sys.argv[1])
compactor.fit(history("a", 1))
parent_gone, parent_alive = os.pipe()
child_ready, tell_parent = os.pipe()
if os.fork():
    os.read(child_ready, 1)
    compactor.close()
else:
    os.close(parent_alive)
    compactor.fit(history("a", 3))
    os.write(tell_parent, b".")
    os.read(parent_gone, 1)
    compactor.fit(history("a", 5))
    os._exit(0)
"""


def run_script(script, url):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", script, url]
    done = subprocess.run(command, cwd=os.path.dirname(__file__), capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")


def test_both_sides_of_a_fork_go_on(store_url):
    run_script(FORKING, store_url)
    with open_store(store_url) as store:
        assert damage(store) == []
        logs = [originals(store.session(info.id)) for info in store.sessions()]
        assert all(history(*each) in logs for each in [("before", 61), ("parent", 5), ("child", 5)])


def test_both_sides_of_a_fork_go_on_with_no_store():
    run_script(FORKING, "")


def test_a_child_loses_nothing_when_its_parent_leaves(store_url):
    run_script(DAEMONIZING, store_url)
    with Compactor(2000, store=store_url) as compactor:
        (info,) = compactor.store.sessions()
        assert originals(compactor.store.session(info.id)) == history("a", 5)
