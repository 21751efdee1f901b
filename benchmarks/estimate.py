"""The token estimate over the o200k count, by kind, on the half of the samples it was not fitted to; and its speed.

    python benchmarks/estimate.py [TRANSCRIPT.json...]

Needs tiktoken, and Django to sample the same catalogues as the fit. Transcripts
are Chat Completions request bodies.
"""

import sys
import timeit
from pathlib import Path

import tiktoken
from estimate_samples import samples

from foldlog.meter.text import estimate_text


def microseconds(count, texts: list[str]) -> float:
    return min(timeit.repeat(lambda: list(map(count, texts)), number=1, repeat=9)) * 1e6


def main() -> None:
    encode = tiktoken.get_encoding("o200k_base").encode_ordinary
    kinds = samples(1, [Path(name) for name in sys.argv[1:]])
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


if __name__ == "__main__":
    main()
