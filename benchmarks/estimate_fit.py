"""Fits the token estimate's weights to o200k and rewrites meter/text_weights.py.

    python benchmarks/estimate_fit.py TRANSCRIPT.json...

Needs tiktoken, numpy and scipy. With Django installed, its catalogues add scripts that the system's lack.
"""

import sys
import textwrap
from pathlib import Path

import numpy as np
import tiktoken
from estimate_samples import samples
from scipy.optimize import nnls

from foldlog.meter import text_weights
from foldlog.meter.text import LONG_NUMBER, UNIT, features

# Each kind's say in the fit, and the ratio to aim at. Catalogues hold commoner words than prose, so aim above them.
AIMS = {
    "agent messages": (30, 1.025),
    "short messages": (1.5, 1.03),
    "single names": (4, 1.01),
    "English": (8, 1.06),
    "short words": (4, 1.02),
    "Python": (5, 1.04),
    "JavaScript": (4, 1.04),
    "C": (2, 1.05),
    "JSON": (3, 1.05),
    "base64": (1.5, 1.06),
    "emoji": (1, 1.1),
    "whitespace": (0.15, 1.1),
    "binary": (0.1, 1.1),
    "repeats": (0.003, 1.1),
    **dict.fromkeys(("paths", "JSON records", "numbers", "hex"), (1, 1.05)),
    **dict.fromkeys(("zh_CN", "ja", "ko"), (1, 1.27)),
    **dict.fromkeys(("zh_TW", "ru", "sr", "he", "da"), (0.6, 1.15)),
}
OTHERS = (0.35, 1.11)
UNDERCOUNT_PENALTY = 5

# Pages of one script share a weight, or the fit would learn the samples' vocabulary.
SHARED_PAGE = np.arange(256)
for first, last in ((0x4E, 0x9F), (0xAC, 0xD7), (0xDC, 0xDF)):
    SHARED_PAGE[first : last + 1] = first

# What the samples never show stays at a token a byte, the most it can cost.
PRIOR = np.r_[
    [0 if byte > 127 else 0.2 if chr(byte).isprintable() or chr(byte) in "\t\n\r" else 1 for byte in range(256)],
    np.zeros(256),
    [0 if page == 0 else 2 if page < 8 or 0xD8 <= page <= 0xDF else 3 for page in range(256)],
    1,
]
FLOOR = np.repeat([2 / UNIT, 0], [192, 577])  # no run of characters is free
PULL = np.repeat([2e-3, 1e-1, 1e-3, 2e-3, 2e-4, 1e-3], [128, 64, 64, 256, 256, 1])


def counts(text: str) -> np.ndarray:
    data, pairs, pages = features(text)
    codes = [np.frombuffer(part, np.uint8) for part in (data, pairs, pages.replace(b"\0", b""))]
    codes[2] = SHARED_PAGE[codes[2]]
    return np.r_[*(np.bincount(part, minlength=256) for part in codes), pairs.count(LONG_NUMBER)].astype(float)


def fit(kinds: dict[str, list[str]]) -> np.ndarray:
    encoding = tiktoken.get_encoding("o200k_base")
    rows = [(kind, text) for kind, texts in kinds.items() for text in texts]
    table = np.array([counts(text) for _, text in rows])
    true = np.array([len(encoding.encode_ordinary(text)) for _, text in rows])
    say, aim = np.array([AIMS.get(kind, OTHERS) for kind, _ in rows]).T
    say = say / [len(kinds[kind]) for kind, _ in rows] / (true + 3) ** 2
    say *= np.where([kind == "agent messages" for kind, _ in rows], np.clip(true / 300, 0.4, 2.5), 1)
    stress = say
    for _ in range(8):
        gram = (table.T * stress) @ table + np.diag(PULL)
        goal = table.T @ (stress * aim * true) + PULL * PRIOR
        root = np.linalg.cholesky(gram)
        weights = nnls(root.T, np.linalg.solve(root, goal - gram @ FLOOR), maxiter=20_000)[0] + FLOOR
        under = (table @ weights < 0.97 * true) & (true > 30)
        stress = (stress + say * np.where(under, UNDERCOUNT_PENALTY, 1)) / 2
    whole = np.round(weights * UNIT)
    for index in list(range(len(whole))) * 5:  # let each weight make up for the rounding of the others
        step = (goal[index] * UNIT - gram[index] @ whole) / gram[index, index]
        whole[index] = np.clip(np.round(whole[index] + step), FLOOR[index] * UNIT, 255)
    return whole.astype(np.uint8)


def write(weights: np.ndarray) -> None:
    tables = {"BYTE": weights[:256], "PAIR": weights[256:512], "PAGE": weights[512:768][SHARED_PAGE]}
    source = '"""Written by benchmarks/estimate_fit.py. Each table is indexed by a byte."""\n\n'
    for name, table in tables.items():
        lines = "".join(f'    "{line}"\n' for line in textwrap.wrap(table.tobytes().hex(" "), 48))
        source += f"{name}_WEIGHTS = bytes.fromhex(\n{lines})\n"
    Path(text_weights.__file__).write_text(f"{source}LONG_NUMBER_WEIGHT = {weights[768]}\n")


if __name__ == "__main__":
    write(fit(samples(0, [Path(name) for name in sys.argv[1:]])))
