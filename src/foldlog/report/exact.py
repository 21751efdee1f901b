"""What has to survive letter for letter: names, and the user's words.

This is the judge of the checkpoint, so it shares no code with what writes one.
"""

import re
import string
from collections.abc import Iterable, Iterator
from itertools import repeat

from foldlog.content import Reading, Text, ToolCall

NAME_LENGTHS = range(6, 81)
WORDS_LENGTHS = range(20, 601)  # shorter ones recur by chance, and longer ones are mostly pasted material

_IN_NAME = (string.ascii_letters + string.digits + "_.-").encode()
_SPACE_THE_REST = bytes(byte if byte in _IN_NAME else 32 for byte in range(256))
_NO_PLAIN_WORD = re.compile(rb"[^A-Za-z]|[a-z][A-Z]")
_JSON_ESCAPE = re.compile(r"\\(?:[nrt]|u[0-9a-fA-F]{4})")
_OPENING_TAG = re.compile(r"<([\w-]+)>")  # agents send their own notes as user text, each inside one element


def terms(text: str) -> Iterator[bytes]:
    """Every run of the characters that names are made of."""
    runs = _JSON_ESCAPE.sub(" ", text).encode("ascii", "replace").translate(_SPACE_THE_REST).split()
    return map(bytes.strip, runs, repeat(b".-"))


def names_in_calls(message: Reading) -> frozenset[bytes]:
    """The file names, identifiers and ids in the arguments of this message's calls."""
    found = {term for block in message.blocks if isinstance(block, ToolCall) for term in terms(block.arguments)}
    return frozenset(term for term in found if len(term) in NAME_LENGTHS and _NO_PLAIN_WORD.search(term))


def user_words(message: Reading) -> list[str]:
    if message.role not in ("user", "tool"):
        return []
    texts = (block.text for block in message.blocks if isinstance(block, Text) and len(block.text) in WORDS_LENGTHS)
    return [words for text in texts if (words := flowed([text])) and not _is_agents_note(words)]


def flowed(texts: Iterable[str]) -> str:
    """As one line, so that white space makes no difference."""
    return " ".join(" ".join(texts).split())


def _is_agents_note(text: str) -> bool:
    tag = _OPENING_TAG.match(text)
    return tag is not None and f"</{tag[1]}>" in text and text.endswith(">")
