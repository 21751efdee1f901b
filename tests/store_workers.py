"""Processes that use a store, and the two ordeals made of them: being killed, and crowding each other.

Each worker is forked from one warm process, so that starting it costs little.
"""

import multiprocessing
import os
import random
import re
import resource
import signal
import time
from collections import Counter
from pathlib import Path

import pytest

from foldlog import BasicCompaction, CompactContext, Compactor, ConflictError, StoreError, open_store
from foldlog.dialects.identity import digest
from foldlog.jsonio import encode
from foldlog.stores import audit, lease

WINDOW = 2000
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["foldlog", "foldlog.stores.postgres", "asyncio", "pytest"])


def message(name, number):
    words = " ".join(f"{name}w{(number * 7 + i) % 13}" for i in range(30))
    return {"role": ("user", "assistant")[number % 2], "content": f"<{name}> message {number}: {words}"}


def history(name, length):
    return [message(name, number) for number in range(length)]


def originals(session):
    return [event.data["message"] for event in session.events if event.is_original]


def damage(store):
    return [finding for finding in audit.verify(store) if finding.is_damage]


def start(target, *arguments):
    process = processes.Process(target=target, args=arguments, daemon=True)
    process.start()
    return process


def run_together(count, target, *arguments):
    """Each gets its index and a barrier first."""
    barrier = processes.Barrier(count, timeout=60)
    workers = [start(target, index, barrier, *arguments) for index in range(count)]
    try:
        for worker in workers:
            worker.join(600)
        assert [worker.exitcode for worker in workers] == [0] * count
    finally:
        for worker in workers:
            worker.kill()


def note(path, line):
    """One write, so that it is whole whenever the process dies."""
    with open(path, "ab", buffering=0) as file:
        file.write(f"{line}\n".encode())


def notes(path):
    return Path(path).read_text().splitlines() if os.path.exists(path) else []


def take_turns(index, barrier, url):
    barrier.wait()
    with open_store(url) as store:
        session = store.session("shared")
        for _ in range(3):
            with session.turn():
                session.add(message("a", session.state.messages))


def summarize_when_told(url, pipe, seconds):
    def summarize(prompt):
        pipe.send("summarizing")
        return pipe.recv()

    lease.SECONDS = seconds
    session = open_store(url).session("held")
    try:
        with session.turn():
            for each in history("a", 40):
                session.add(each)
            BasicCompaction.for_window(2000, summarize).compact_if_needed(session, CompactContext())
    except ConflictError:
        pipe.send("refused")


def fill_the_disk(index, barrier, path):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    with Compactor(WINDOW, store=path) as compactor:
        session = compactor.store.session("by hand")
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, resource.RLIM_INFINITY))
        with pytest.raises(StoreError, match="disk"), session.turn():
            while True:
                session.add(message("b", session.state.messages))
        with pytest.raises(StoreError, match="disk"):
            compactor.fit(history("a", 41))
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        assert originals(session) == session.messages() == history("b", session.state.messages)
        with session.turn():
            session.add(message("b", session.state.messages))
        assert compactor.fit(history("a", 41))[-1] == message("a", 40)
        assert damage(compactor.store) == []


# Being killed


def _work_until_killed(url, style, length, journal, lease_seconds, working):
    lease.SECONDS = lease_seconds

    def summarize(prompt):
        note(journal, "summarizing")
        time.sleep(0.01)
        note(journal, "summarized")
        return f"Summary by {os.getpid()}."

    store = open_store(url)
    if style == "fit":
        compactor = Compactor(WINDOW, store=store, summarizer=summarize, background=bool(length % 2))
        first_summary = length + 30
        while True:
            length += 1
            compactor.fit(history(style, length))
            note(journal, length)
            if length == first_summary:  # so a draft's lease that the last victim held has been got over
                working.send(True)
    session, backend = store.session(style), BasicCompaction.for_window(WINDOW, summarize)
    while True:
        with session.turn():
            backend.compact_if_needed(session, CompactContext())
            with session.step():
                session.add(message(style, session.state.messages))
                note(journal, session.state.messages)
        if session.state.messages == length + 1:
            working.send(True)


def kill_repeatedly(url, folder, kills, lease_seconds):
    """Half the victims call `fit`, half drive a Session. Each takes over from the last of its kind, at once."""
    rng, lengths, seen = random.Random(kills), Counter(), Counter()
    with open_store(url) as store:
        for kill in range(kills):
            style = ("fit", "session")[kill % 2]
            journal, (started, working) = folder / f"{kill}.txt", processes.Pipe(False)
            victim = start(_work_until_killed, url, style, lengths[style], journal, lease_seconds, working)
            try:
                working.close()
                assert started.poll(lease_seconds + 30), "wedged"
                started.recv()
                time.sleep(rng.uniform(0, 0.06))
            finally:
                victim.kill()
                victim.join()
            assert victim.exitcode == -signal.SIGKILL
            lines = notes(journal)
            seen["in a summary"] += lines.count("summarizing") > lines.count("summarized")

            (id,) = [info.id for info in store.sessions() if (info.id == "session") == (style == "session")]
            logged = [event.data["message"] for event in store.journal(id).read(0) if event.is_original]
            assert len(logged) >= max(int(line) for line in lines if line.isdigit())
            assert logged == history(style, len(logged))
            lengths[style] = len(logged)
        assert damage(store) == []
    return seen + lengths


# Crowding


def _work_in_a_crowd(index, barrier, url, conversations, length, folder):
    def summarize(prompt):
        note(folder / "summaries.txt", digest(prompt.encode()).hex())
        return f"Summary {os.urandom(8).hex()}."

    barrier.wait()  # they also create the store together
    compactor = Compactor(WINDOW, store=url, summarizer=summarize, summarizer_window=100_000, background=False)
    names, fitted = [f"c{number}x" for number in range(conversations)], {}
    for sent in range(1, length, 2):
        barrier.wait()
        random.Random(sent * 8 + index // 2).shuffle(names)  # pairs go in step, and race on every request
        for name in names:
            whole = history(name, sent)
            fitted[name] = compactor.fit(fitted[name] + whole[-2:] if index % 2 and name in fitted else whole)
            assert set(re.findall(r"c\d+x", str(fitted[name]))) == {name}
            note(folder / "requests.txt", f"{name} {sent} {digest(encode(fitted[name])).hex()}")
    compactor.close()


def crowd(url, folder, workers, conversations, length):
    """Every worker sends every request of every conversation: half the whole history, half what `fit` returned."""
    run_together(workers, _work_in_a_crowd, url, conversations, length, folder)
    requests, summaries = Counter(notes(folder / "requests.txt")), notes(folder / "summaries.txt")
    assert set(requests.values()) == {workers}, "workers sent different requests"
    with open_store(url) as store:
        assert list(audit.verify(store)) == []
        sessions = [store.session(info.id) for info in store.sessions()]
        expected = [history(f"c{number}x", length - 1) for number in range(conversations)]
        assert sorted(map(originals, sessions), key=str) == sorted(expected, key=str)
        folds = [sum(event.type == "compact/summary" for event in session.events) for session in sessions]
    assert min(folds) > 0
    assert len(summaries) == len(set(summaries)) == sum(folds), "a summary was written twice"
    return {"requests": requests.total(), "compactions": sum(folds), "summary calls": len(summaries)}
