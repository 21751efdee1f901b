"""Lists the letters that o200k knows well, and rewrites meter/common_letters.py. Needs tiktoken."""

import textwrap
from collections import Counter
from pathlib import Path

import tiktoken

from foldlog.meter import common_letters
from foldlog.meter.rare import SCRIPTS

MIN_WORDS = 30  # for an alphabet's letter: having a token is not enough, it must merge into others


def main() -> None:
    encoding = tiktoken.get_encoding("o200k_base")
    words = Counter(letter for token in encoding.token_byte_values() for letter in set(token.decode(errors="ignore")))
    letters = "".join(
        letter
        for first, last in SCRIPTS
        for letter in map(chr, range(first, last + 1))
        if len(encoding.encode_ordinary(letter)) == 1 and (len(letter.encode()) > 2 or words[letter] >= MIN_WORDS)
    )
    lines = "".join(f'    "{line}"\n' for line in textwrap.wrap(letters, 56))
    source = f'"""Written by benchmarks/estimate_letters.py."""\n\nCOMMON_LETTERS = (\n{lines})\n'
    Path(common_letters.__file__).write_text(source, "utf-8")


if __name__ == "__main__":
    main()
