"""Durable sessions beside openai-agents' SQLiteSession, and search over 50 MB.

    python benchmarks/store.py [postgresql://URL]

With a URL, of a database that may be written to, the step and the search are measured there too.
"""

import asyncio
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from statistics import median

from agents import SQLiteSession

from foldlog import CompactContext, LayeredCompaction, Recall, Session, open_store

SIZES = (200, 2_000, 20_000)
MESSAGE_BYTES, TURN_MESSAGES, WINDOW = 1024, 10, 32_000
SEARCH_MESSAGES = 50_000
PROSE = " ".join(" ".join(topics.values()).split()).encode("ascii", "ignore").decode()
CONTEXT = CompactContext()


def text(number: int) -> str:
    start = random.Random(number).randrange(len(PROSE) - MESSAGE_BYTES)
    return PROSE[start : start + MESSAGE_BYTES]


def message(number: int) -> dict:
    """A turn is a request, four calls with their results, and an answer."""
    place = number % TURN_MESSAGES
    if place in (0, TURN_MESSAGES - 1):
        return {"role": "assistant" if place else "user", "content": text(number)}
    if place % 2:
        call = {"id": f"c{number}", "type": "function", "function": {"name": "read", "arguments": "{}"}}
        return {"role": "assistant", "content": text(number), "tool_calls": [call]}
    return {"role": "tool", "tool_call_id": f"c{number - 1}", "content": text(number)}


def fill(session: Session, size: int) -> None:
    backend = LayeredCompaction(window=WINDOW)
    for first in range(0, size, TURN_MESSAGES):
        with session.turn():
            session.add(message(first))
            for number in range(first + 1, first + TURN_MESSAGES, 2):
                backend.before_step(session, CONTEXT)
                with session.step():
                    for each in range(number, min(number + 2, first + TURN_MESSAGES)):
                        session.add(message(each))
    assert session.surface[0].is_checkpoint


def medians(contenders: dict[object, Callable[[], object]], rounds: int) -> dict[object, float]:
    """In milliseconds. They take turns, so that a busy machine slows all alike. Closing is not timed."""
    times = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            began = time.perf_counter()
            opened = run()
            times[name].append((time.perf_counter() - began) * 1000)
            if opened:
                opened.close()
    return {name: median(values) for name, values in times.items()}


def sessions_table(folder: Path, postgres: str | None) -> None:
    loop, rows = asyncio.new_event_loop(), {}
    ours, theirs = ({size: folder / f"{name}{size}.db" for size in SIZES} for name in ("foldlog", "peer"))
    for size in SIZES:
        with open_store(ours[size]) as store:
            fill(store.session("bench"), size)
        peer = SQLiteSession("bench", theirs[size])
        loop.run_until_complete(peer.add_items([message(number) for number in range(size)]))
        peer.close()
        for name, path in (("foldlog", ours[size]), ("SQLiteSession", theirs[size])):
            rows[f"file / content: {name}", size] = path.stat().st_size / (size * MESSAGE_BYTES)

    def reopen(size: int):
        """From a closed file, through the pre-step check, to the messages to send."""
        store = open_store(ours[size])
        session = store.session("bench")
        LayeredCompaction(window=WINDOW).before_step(session, CONTEXT)
        assert session.messages()
        return store

    def reopen_peer(size: int):
        peer = SQLiteSession("bench", theirs[size])
        assert len(loop.run_until_complete(peer.get_items())) == size
        return peer

    for size in SIZES:
        contenders = {
            ("reopen, ms: foldlog", size): lambda size=size: reopen(size),
            ("reopen, ms: SQLiteSession", size): lambda size=size: reopen_peer(size),
        }
        rows |= medians(contenders, max(41, 200_000 // size))  # a short run needs many rounds to be steady

    pair, steps, opened = [message(1), message(2)], {}, []

    def step(session: Session) -> None:
        with session.step():
            for each in pair:
                session.add(each)

    for size in SIZES:
        store, peer = open_store(ours[size]), SQLiteSession("bench", theirs[size])
        opened += [store, peer]
        stored = {"foldlog": store.session("bench")}
        if postgres:
            opened.append(open_store(postgres))
            stored["foldlog, PostgreSQL"] = opened[-1].session(f"bench-{os.urandom(8).hex()}")
            fill(stored["foldlog, PostgreSQL"], size)
        for name, session in stored.items():
            session.start_turn()
            steps[f"step, ms: {name}", size] = lambda session=session: step(session)
        steps["step, ms: SQLiteSession", size] = lambda peer=peer: loop.run_until_complete(peer.add_items(pair))
    rows |= medians(steps, 101)
    for each in opened:
        each.close()
    loop.close()

    print(f"{'messages of 1 KB':<40}" + "".join(f"{size:>10,}" for size in SIZES))
    for name in dict.fromkeys(name for name, _ in rows):
        print(f"{name:<40}" + "".join(f"{rows[name, size]:>10.2f}" for size in SIZES))


def search_table(locations: dict[str, object]) -> None:
    """A third each of English, Russian-looking and Chinese-looking text. Each rare query is in the oldest message."""
    rng = random.Random(0)
    russian = " ".join("".join(rng.choices("оеаинтсрвлкмдпуяыгзб", k=rng.randint(2, 9))) for _ in range(50_000))
    chinese = "".join(map(chr, rng.choices(range(0x4E00, 0x5200), k=200_000)))
    queries = {"rare": "istio/mesh-gw.py", "common": "the", "CJK": "数据库连接", "Cyrillic": "ошибка доступа"}
    queries["number"] = "48213"

    def content(number: int) -> str:
        start = rng.randrange(190_000)
        return (text(number), russian[start : start + 555], chinese[start : start + 342])[number % 3]

    contenders, stores = {}, [open_store(location) for location in locations.values()]
    for name, store in zip(locations, stores, strict=True):
        session = store.session(f"search-{os.urandom(8).hex()}")
        with session.atomic_turn():
            session.add({"role": "user", "content": " ".join(queries.values()).upper()})
            for number in range(SEARCH_MESSAGES):
                session.add({"role": ("assistant", "user")[number % 2], "content": content(number)})

        def search(query: str, recall=Recall(store), id=session.state.chain) -> None:  # noqa: B008
            assert recall.history_search(id, query)

        contenders |= {(name, kind): lambda q=query, search=search: search(q) for kind, query in queries.items()}
    times = medians(contenders, 7)
    print(f"\n{'history_search over 50 MB, ms':<40}" + "".join(f"{kind:>10}" for kind in queries))
    for name, store in zip(locations, stores, strict=True):
        print(f"{name:<40}" + "".join(f"{times[name, kind]:>10.0f}" for kind in queries))
        store.close()


def main(postgres: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        sessions_table(Path(folder), postgres)
        search_table({"SQLite": Path(folder, "search.db")} | ({"PostgreSQL": postgres} if postgres else {}))


if __name__ == "__main__":
    main(*sys.argv[1:])
