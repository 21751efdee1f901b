"""`Compactor` and `Session` by themselves, beside the peers, on a conversation of about 1 KB a message.

    python benchmarks/library.py

A step adds one call and its result and compacts nothing. foldlog's time includes hashing, counting and logging them to
its default store; no peer keeps a log. Contenders take turns, and each figure is a median.
"""

import asyncio
import gc
import json
import random
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path

import plugins
from cliffcompaction.config import Config
from cliffcompaction.dialects.openai_chat import DIALECT
from cliffcompaction.engine import Engine
from pydantic_ai.usage import RequestUsage

from foldlog import CompactContext, Compactor, LayeredCompaction, Session
from foldlog.meter import Meter

SIZES = (200, 2_000, 20_000)
ROUNDS, STEPS, FOLDS = 3, 11, 5
NEVER = 10**9
_SOURCE = "".join(path.read_text("utf-8") for path in sorted(Path(json.__file__).parent.parent.glob("*.py")))


def work(number):
    """A read of 2 KB of Python's own library, on which nothing in foldlog's speed was tuned."""
    start = random.Random(number).randrange(len(_SOURCE) - 2000)
    return f"call_{number}", {"path": f"lib/module_{start // 20_000}.py"}, _SOURCE[start : start + 2000]


class ChatMessages(plugins.Contender):
    def opening(self):
        return {"role": "user", "content": plugins.TASK}

    def step(self, id, tool, arguments, result):
        call = {"id": id, "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
        return [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": id, "content": result},
        ]


class Fit(ChatMessages):
    async def start(self):
        self.compactor = Compactor(NEVER)

    async def call(self):
        return len(self.compactor.fit({"model": "m", "messages": self.history})["messages"])


class AsyncFit(Fit):
    async def call(self):
        return len((await self.compactor.afit({"model": "m", "messages": self.history}))["messages"])


class WithNote(Fit):
    """Each request ends with a note that the next one lacks."""

    async def call(self):
        messages = [*self.history, {"role": "user", "content": f"{len(self.history)} messages so far."}]
        return len(self.compactor.fit({"model": "m", "messages": messages})["messages"]) - 1


class Blanking(Fit):
    """The client keeps only its last five results."""

    async def call(self):
        self.history[-11] = self.history[-11] | {"content": "[cleared]"}
        return await super().call()


class Drafted(Fit):
    background = True

    async def start(self):
        session = Session()
        with session.turn():
            for message in self.history:
                session.add(message)
        window = int((Meter().tally(session).tokens + 200) / 0.8) + 4096
        self.compactor = Compactor(window, summarizer=lambda prompt: plugins.SUMMARY, background=self.background)


class OnTheSpot(Drafted):
    """Nothing is done ahead, as in `foldlog compact` or on a history seen for the first time."""

    background = False


class HarnessWithoutUsage(plugins.Harness):
    """It counts only what follows the latest reported usage. With none, it counts the whole history."""

    def step(self, *work):
        messages = super().step(*work)
        messages[0].usage = RequestUsage()
        return messages


class SessionStep(ChatMessages):
    async def start(self):
        self.session, self.service = Session(), LayeredCompaction(window=NEVER)
        self.session.start_turn()

    async def call(self):
        with self.session.step():
            for message in self.history[self.session.state.messages :]:
                self.session.add(message)
        self.service.before_step(self.session, CompactContext())
        return len(self.session.surface)


class Cliff(ChatMessages):
    async def start(self):
        self.engine = Engine(Config(threshold_tokens=NEVER))

    async def call(self):
        return len(self.engine.prepare({"model": "m", "messages": self.history}, DIALECT).outgoing_body()["messages"])


HARNESS = {"pydantic-ai-harness": HarnessWithoutUsage, "  given usage": plugins.Harness}
STEPPERS = {
    "fit": Fit,
    "afit": AsyncFit,
    "fit, passing note": WithNote,
    "fit, results blanked": Blanking,
    "Session": SessionStep,
    **HARNESS,
    "LangChain": plugins.LangChainOwn,
    "cliffcompaction": Cliff,
}


async def timed(contender):
    began = time.perf_counter()
    sent = await contender.call()
    return 1000 * (time.perf_counter() - began), sent


async def ready(kind, size, *, folds=False):
    contender = kind(size, folds=folds)
    await contender.start()
    assert await contender.call() == len(contender.history)
    return contender


async def step_times(size):
    contenders = {name: await ready(kind, size) for name, kind in STEPPERS.items()}
    times = {name: [] for name in contenders}
    for _ in range(ROUNDS):  # a few steps at a time, or the slowest contender would empty the others' CPU caches
        for name, contender in [entry for entry in contenders.items() for _ in range(STEPS)]:
            contender.grow()
            milliseconds, sent = await timed(contender)
            assert sent == len(contender.history)
            times[name].append(milliseconds)
    return {name: statistics.median(taken) for name, taken in times.items()}


async def fold_times(size):
    """Both contenders start just under their threshold, and one more step takes them over it."""
    kinds = {"fit, drafted ahead": Drafted, "fit, on the spot": OnTheSpot} | HARNESS
    times = {name: [] for name in kinds}
    for _ in range(FOLDS if size < 10_000 else 1):
        for name, kind in kinds.items():
            contender = await ready(kind, size, folds=True)
            for thread in threading.enumerate():  # the agent's own model call gives a draft this time
                if thread.name == "foldlog-job":
                    thread.join()
            gc.collect()
            sent = size
            while sent >= size:
                contender.grow()
                milliseconds, sent = await timed(contender)
            times[name].append(milliseconds)
    return {name: statistics.median(taken) for name, taken in times.items()}


def import_time(module):
    code = f"import time; began = time.perf_counter(); import {module}; print(time.perf_counter() - began)"
    return 1000 * statistics.median(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(7))


def main():
    tuned = plugins.work, plugins.STEP_TOKENS
    plugins.work, plugins.STEP_TOKENS = work, 600
    try:
        for title, measure in (("one step, ms", step_times), ("one compaction, ms", fold_times)):
            columns = [asyncio.run(measure(size)) for size in SIZES]
            print(f"\n{title:24}" + "".join(f"{size:>10,}" for size in SIZES))
            for name in columns[0]:
                print(f"{name:24}" + "".join(f"{column[name]:10.2f}" for column in columns))
    finally:
        plugins.work, plugins.STEP_TOKENS = tuned
    print("\nimport, ms")
    for module in ("foldlog", "cliffcompaction.engine", "pydantic_ai", "langchain.agents.middleware"):
        print(f"{module:30}{import_time(module):8.0f}")


if __name__ == "__main__":
    main()
