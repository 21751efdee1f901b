"""The wait at a compaction, with a summarizer that takes 5 s and steps 1 s apart, and how much of a summary is cached.

The peer is LangChain's SummarizationMiddleware; cliffcompaction writes no summary. Through the proxy the wait is the
whole round trip to the tests' fake provider, whose prompt cache gives the cached share.
"""

import gc
import http.client
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

from proxy_rig import SIZES, foldlog_proxy, history, step

from foldlog import Compactor

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from fake_provider import APIS, PATHS, FakeProvider, Reply
from sdk_agent import SUMMARY, Agent, script, summaries_of

WINDOW, STEPS, STEP_CHARACTERS, SUMMARY_SECONDS = 32_000, 60, 4000, 5


def by_compactor(size, folder):
    """Each contender yields once when it is ready, and then the seconds of each step that compacted, else None."""
    reports, delay = [], 0

    def summarize(prompt):
        time.sleep(delay)
        return SUMMARY

    with Compactor(
        WINDOW, summarizer=summarize, store=Path(folder, f"{size}.db"), on_compaction=reports.append
    ) as compactor:
        messages = history(size, size=200)
        compactor.fit(messages)
        delay = SUMMARY_SECONDS
        yield
        for number in range(STEPS):
            messages += step(size + number, STEP_CHARACTERS)
            reports.clear()
            began = time.perf_counter()
            compactor.fit(messages)
            seconds = time.perf_counter() - began
            assert not any(report.fallback for report in reports)
            yield seconds if reports else None


def by_proxy(api, port, provider):
    agent, connection, sent = Agent(api), http.client.HTTPConnection("127.0.0.1", port), 0
    agent.history[0]["content"] += f" ({api})"
    yield
    for _ in range(STEPS):
        body = json.dumps(agent.request())
        began = time.perf_counter()
        connection.request("POST", PATHS[api], body)
        reply = connection.getresponse().read()
        seconds = time.perf_counter() - began
        agent.record(json.loads(reply), STEP_CHARACTERS)
        request = next(each for each in reversed(provider.requests) if each.api == api and not each.stream)
        was, sent = sent, request.tokens
        assert sent > was or SUMMARY in request.text
        yield seconds if sent < was else None


def by_langchain():
    from langchain.agents.middleware import SummarizationMiddleware
    from langchain_core.language_models import FakeListChatModel
    from langchain_core.messages import convert_to_messages

    model = FakeListChatModel(responses=[SUMMARY], sleep=SUMMARY_SECONDS)
    settings = {"trigger": ("tokens", int(0.8 * WINDOW)), "keep": ("messages", 4), "trim_tokens_to_summarize": None}
    middleware = SummarizationMiddleware(model, **settings)
    messages = convert_to_messages(history(0))
    yield
    for number in range(STEPS):
        messages += convert_to_messages(step(number, STEP_CHARACTERS))
        began = time.perf_counter()
        update = middleware.before_model({"messages": messages}, None)
        yield time.perf_counter() - began if update else None
        assert not update or SUMMARY in update["messages"][1].content
        messages = update["messages"][1:] if update else messages


def paced(offset, contender):
    """Contenders step at different moments of each second."""
    time.sleep(offset)
    waits = []
    for seconds in contender:
        waits += [] if seconds is None else [seconds * 1000]
        time.sleep(1)
    return waits


def main():
    with (
        FakeProvider(script(Reply(SUMMARY, delay=SUMMARY_SECONDS)), window=WINDOW) as provider,
        foldlog_proxy(provider.url, WINDOW) as proxy,
        tempfile.TemporaryDirectory() as folder,
        ThreadPoolExecutor(8) as pool,
    ):
        contenders = {
            **{f"Compactor, {size:,} messages": by_compactor(size, folder) for size in SIZES},
            **{f"proxy, {api}": by_proxy(api, proxy.port, provider) for api in APIS},
            "LangChain": by_langchain(),
        }
        for contender in contenders.values():
            next(contender)
        gc.freeze()  # or one contender would pay for a collection among the objects of all
        runs = [pool.submit(partial(paced, n / len(contenders), each)) for n, each in enumerate(contenders.values())]
        results = [run.result() for run in runs]
    assert not provider.refusals
    print(f"The wait at a compaction, in a window of {WINDOW:,} tokens")
    print(f"{'':28}{'compactions':>12}{'median ms':>11}{'worst ms':>10}{'least cached':>14}")
    for name, waits in zip(contenders, results, strict=True):
        shares = [each.cached / each.tokens for each in summaries_of(provider) if name == f"proxy, {each.api}"]
        cached = f"{min(shares):.1%}" if shares else ""
        print(f"{name:28}{len(waits):12}{median(waits):11.1f}{max(waits):10.1f}{cached:>14}")


if __name__ == "__main__":
    main()
