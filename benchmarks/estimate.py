"""The token estimate over the o200k count, by kind, on the half of the samples it was not fitted to; and its speed.

    python benchmarks/estimate.py [TRANSCRIPT.json...]

Needs tiktoken, and Django to sample the same catalogues as the fit. Transcripts
are Chat Completions request bodies; a `usage` list of `{index, prompt_tokens}` in one also scores the learning.
"""

import json
import statistics
import sys
import timeit
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import tiktoken
from estimate_samples import samples

from foldlog import Compactor
from foldlog.content import text_of
from foldlog.dialects import dialect_named
from foldlog.meter.text import estimate_text


def microseconds(count, texts: list[str]) -> float:
    return min(timeit.repeat(lambda: list(map(count, texts)), number=1, repeat=9)) * 1e6


def growth_errors(body: dict, model: str | None) -> Iterator[tuple[float, float]]:
    """For each step that adds over 1,000 tokens: our error and that of characters / 4, knowing only earlier usage."""
    compactor, messages = Compactor(10**9), body["messages"]
    for before, after in pairwise(body["usage"]):
        request = {"model": model, "messages": messages[: before["index"]]}
        compactor.observe(compactor.fit(request), before["prompt_tokens"])
        true = after["prompt_tokens"] - before["prompt_tokens"]
        if true > 1000 and before.get("after_compaction") == after.get("after_compaction"):
            session = compactor.store.session(compactor.store.sessions()[0].id)
            added = [dialect_named("chat").read(message) for message in messages[before["index"] : after["index"]]]
            estimate = sum(compactor.meter.size(message).tokens for message in added)
            guesses = (
                compactor.meter.calibration(session, model).pace * estimate,
                sum(len(text_of(message.blocks)) for message in added) / 4,
            )
            yield tuple(abs(guess - true) / true for guess in guesses)


def main(names: Sequence[str] = ()) -> None:
    transcripts = list(map(Path, names))
    encode = tiktoken.get_encoding("o200k_base").encode_ordinary
    kinds = samples(1, transcripts)
    print(f"{'kind':16}{'texts':>6}{'total':>7}{'min':>6}{'5%':>6}{'50%':>6}{'95%':>6}{'max':>6}{'chars/4':>9}")
    for kind, texts in kinds.items():
        guessed, true = list(map(estimate_text, texts)), [len(encode(text)) for text in texts]
        ratios = sorted(guess / count for guess, count in zip(guessed, true, strict=True))
        spread = "".join(f"{ratios[round(share * (len(ratios) - 1))]:6.2f}" for share in (0, 0.05, 0.5, 0.95, 1))
        quarter = sum(map(len, texts)) / 4 / sum(true)
        print(f"{kind:16}{len(texts):6}{sum(guessed) / sum(true):7.2f}{spread}{quarter:9.2f}")
    print(f"\n{'microseconds':30}{'estimate':>9}{'tiktoken':>9}")
    for kind in ("agent messages", "Python", "zh_CN", "single names"):
        if texts := kinds.get(kind):
            kilobytes = sum(len(text.encode()) for text in texts) / 1000
            unit, amount = ("call", len(texts)) if kind == "single names" else ("KB", kilobytes)
            times = "".join(f"{microseconds(count, texts) / amount:9.2f}" for count in (estimate_text, encode))
            print(f"{f'{kind}, per {unit}':30}{times}")
    recorded = [body for path in transcripts if "usage" in (body := json.loads(path.read_bytes()))]
    for label, is_named in (("model named", True), ("model unknown", False)) if recorded else ():
        errors = [error for body in recorded for error in growth_errors(body, body["model"] if is_named else None)]
        ours, quarter = (statistics.median(column) for column in zip(*errors, strict=True))
        print(f"growth over {len(errors)} steps, {label}: median error {ours:.1%}, against {quarter:.1%} for chars/4")


if __name__ == "__main__":
    main(sys.argv[1:])
