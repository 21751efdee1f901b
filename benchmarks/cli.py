"""Wall time of the commands, each in a fresh process, as a user waits for it.

    python benchmarks/cli.py [TRANSCRIPT ...]

The last two columns need `chromium` on PATH: opening the page, and choosing a compaction, each until it is painted.
"""

import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

SIZES = (200, 2_000, 20_000)
WINDOW = "32000"
REPEATS, LONG_SECONDS = 3, 5  # the best of three, but a long run is timed once
COLUMNS = ("compact", "replay", "replay --html", "report", "page opens", "page turns")
FLAGS = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
PAINTED = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def conversation(messages: int) -> dict:
    """A coding agent that reads slices of Python's own library."""
    rng, library = random.Random(messages), Path(json.__file__).parent.parent
    sources = [(path.name, path.read_text("utf-8")) for path in sorted(library.glob("*.py"))]
    history: list[dict] = []
    while len(history) < messages:
        name, source = rng.choice(sources)
        start, id = rng.randrange(len(source) + 1), f"call_{len(history)}"
        if not history or rng.random() < 0.1:
            history.append({"role": "user", "content": f"Now review {name} near {start}, and keep its interface."})
        call = {"name": "read", "arguments": json.dumps({"path": name, "offset": start})}
        history += [
            {"role": "assistant", "content": f"Next is {name}.", "tool_calls": [{"id": id, "function": call}]},
            {"role": "tool", "tool_call_id": id, "content": source[start : start + int(rng.expovariate(1 / 1800))]},
        ]
    return {"model": "gpt-4o", "messages": history}


def command_seconds(*arguments: str | Path) -> float:
    times: list[float] = []
    while len(times) < REPEATS and sum(times) < LONG_SECONDS:
        began = time.perf_counter()
        done = subprocess.run([sys.executable, "-m", "foldlog", *arguments], capture_output=True, text=True)
        times.append(time.perf_counter() - began)
        if done.returncode:
            sys.exit(done.stderr)
    return min(times)


def page_seconds(path: Path) -> list[float]:
    chromium = shutil.which("chromium")
    if chromium is None:
        return []
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=[f"--{flag}" for flag in FLAGS.split()])
        page, times = browser.new_page(), []
        for action in (lambda: page.goto(path.as_uri()), lambda: page.dispatch_event("#next", "click")):
            began = time.perf_counter()
            action()
            page.evaluate(PAINTED)
            times.append(time.perf_counter() - began)
        return times


def store_step_by_step(file: Path, store: Path) -> None:
    """As a running agent would leave it, with every compaction along the way."""
    from foldlog import Compactor
    from foldlog.cli.files import read_request
    from foldlog.dialects.envelope import Envelope

    envelope, held = Envelope(read_request(str(file), whole=True)), []
    with Compactor(int(WINDOW), store=store) as compactor:
        for message in envelope.history:
            if held and message.get("role") == "assistant":
                held = Envelope(compactor.fit(envelope.with_history(held))).history
            held = [*held, message]


def measure(file: Path) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        store, page = Path(folder, "store.db"), Path(folder, "page.html")
        store_step_by_step(file, store)
        report = command_seconds("report", "--store", store, "--output", page)
        return [
            command_seconds("compact", file, "--window", WINDOW),
            command_seconds("replay", file, "--window", WINDOW),
            command_seconds("replay", file, "--window", WINDOW, "--html", page),
            report,
            *page_seconds(page),
        ]


def main(transcripts: Sequence[str] = ()) -> None:
    print(f"{f'seconds, window {WINDOW}':<28}", *(f"{column:>13}" for column in COLUMNS))
    with tempfile.TemporaryDirectory() as folder:
        made = [Path(folder, f"{size:,} messages") for size in SIZES]
        for file, size in zip(made, SIZES, strict=True):
            file.write_text(json.dumps(conversation(size)))
        for file in [*made, *map(Path, transcripts)]:
            print(f"{file.name[:28]:<28}", *(f"{seconds:>13.2f}" for seconds in measure(file)), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
