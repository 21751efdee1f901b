"""Texts by kind for fitting and checking the token estimate. The two halves share no source file and no seed."""

import base64
import gettext
import gzip
import json
import random
import re
import string
import sysconfig
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path

LOCALES = Path("/usr/share/locale")
LANGUAGES = (  # noqa: SIM905
    "zh_CN zh_TW ja ko ru uk bg sr el ar fa he hi bn ta te ml gu pa th ka hy vi de fr es pt_BR it nl sv da pl cs hu ro "
    "fi tr id hr lt et"
).split()
EMOJI = [chr(point) for point in (*range(0x1F300, 0x1F650), *range(0x1F680, 0x1F6C0), *range(0x1F910, 0x1F9E0))]
EMOJI += ["✅", "❌", "⚠️", "✨", "❤️", "⭐", "👍🏽", "👩‍💻", "🇯🇵", "🚀", "🎉", "😂"] * 12
WORDS = "build passed failed file test error value name total done running server cache user the of in".split()  # noqa: SIM905


def samples(half: int, transcripts: list[Path]) -> dict[str, list[str]]:
    """Half 0 is for fitting, half 1 for checking."""
    rng = random.Random(half)

    def mine(paths) -> list[Path]:
        return [path for path in sorted(paths) if zlib.crc32(path.name.encode()) % 2 == half and path.is_file()]

    def cut(texts, count: int) -> list[str]:
        pieces = []
        for text in texts:
            size = rng.choice((500, 1500, 4000))
            found = [text[start : start + size] for start in range(0, len(text) - size + 1, size)]
            pieces += rng.sample(found, min(len(found), 12))
        return rng.sample(pieces, min(len(pieces), count))

    library, packages = Path(sysconfig.get_path("stdlib")), Path(sysconfig.get_path("purelib"))
    catalogues = {code: mine((LOCALES / code).glob("LC_MESSAGES/[!i]*.mo")) for code in LANGUAGES}
    for code, extra in _package_catalogues(packages):
        catalogues[code] += extra[half::2]
    paths = mine([*library.glob("*/*.py"), *packages.glob("*/*/*")])
    documents = mine([*Path("/usr/share").glob("perl/*/**/*.pod"), *Path("/usr/share/common-licenses").glob("*")])
    documents += mine(Path("/usr/share/doc").glob("*/README*")) + mine(packages.glob("*.dist-info/METADATA"))
    kinds = {
        "English": cut(map(_prose, documents), 400),
        "Python": cut(map(_read, mine(library.glob("*.py"))), 400),
        "C": cut(map(_read, mine(Path("/usr/include").glob("*.h"))), 150),
        "JavaScript": cut(map(_read, mine(Path("/usr").glob("**/npm/lib/**/*.js"))), 150),
        "JSON": cut(map(_read, mine([*Path("/usr").glob("**/package.json"), *packages.glob("**/*.json")])), 150),
        "paths": ["\n".join(map(str, rng.sample(paths, 30))) for _ in range(60)],
        **{code: cut(map(_translations, found), 70) for code, found in catalogues.items()},
        **{kind: [make(rng) for _ in range(60)] for kind, make in GENERATED.items()},
    }
    short_words = re.findall(r"\b[a-z]{1,5}\b", " ".join(kinds["English"]))
    kinds["short words"] = [_sentences(rng, sorted(set(short_words)), short_words) for _ in range(100)]
    traffic = [text for path in sorted(transcripts)[half::2] for text in _messages(path)]
    kinds["agent messages"] = [text[:20000] for text in dict.fromkeys(traffic) if len(text) >= 200]
    kinds["short messages"] = [text for text in dict.fromkeys(traffic) if 0 < len(text) < 200]
    names = sorted(set(re.findall(r"[\w./-]*\w[_./][\w./-]*\w|\b[a-z]+[A-Z]\w+", "\n".join(traffic + kinds["Python"]))))
    kinds["single names"] = rng.sample(names, min(len(names), 2000))
    return {kind: texts for kind, texts in kinds.items() if texts}


def _sentences(rng: random.Random, vocabulary: list[str], running_text: list[str]) -> str:
    """Stands in for chat and stories, whose words are shorter than a manual's."""
    sentences = (rng.choices(running_text, k=rng.randrange(2, 8)) + rng.choices(vocabulary, k=3) for _ in range(12))
    return " ".join(" ".join(words).capitalize() + "." for words in sentences)


def _package_catalogues(packages: Path) -> Iterator[tuple[str, list[Path]]]:
    for code in LANGUAGES:
        folder = {"zh_CN": "zh_Hans", "zh_TW": "zh_Hant"}.get(code, code)
        yield code, sorted(packages.glob(f"django/*/*/locale/{folder}/LC_MESSAGES/*.mo"))


def _read(path: Path) -> str:
    data = path.read_bytes()
    return (gzip.decompress(data) if path.suffix == ".gz" else data).decode(errors="replace")


def _prose(path: Path) -> str:
    paragraphs = [" ".join(paragraph.split()) for paragraph in _read(path).split("\n\n")]
    return "\n\n".join(
        text for text in paragraphs if len(text) > 120 and len(re.findall("[^a-z ]", text)) < len(text) / 9
    )


def _translations(path: Path) -> str:
    try:
        with path.open("rb") as file:
            catalogue = gettext.GNUTranslations(file)._catalog
    except (ValueError, IndexError):
        return ""
    return "\n".join(text for key, text in catalogue.items() if key and key != text and len(key) > 20)


def _messages(path: Path) -> Iterator[str]:
    for message in json.loads(path.read_bytes())["messages"]:
        content = message.get("content") or ""
        yield content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
        yield from (call["function"]["arguments"] for call in message.get("tool_calls") or ())


def _base64(rng: random.Random) -> str:
    data = rng.choice((rng.randbytes(900), _records(rng).encode()[:900], " ".join(rng.choices(WORDS, k=150)).encode()))
    return rng.choice((base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes))(data).decode()


def _hex(rng: random.Random) -> str:
    make = rng.choice(
        (
            lambda: rng.randbytes(20).hex(),
            lambda: rng.randbytes(16).hex(" "),
            lambda: rng.randbytes(16).hex().upper(),
            lambda: str(uuid.UUID(bytes=rng.randbytes(16))),
        )
    )
    return "\n".join(make() for _ in range(30))


def _numbers(rng: random.Random) -> str:
    gap, width, places = rng.choice((",", ", ", "\t", " ", " | ")), rng.choice((0, 0, 12)), rng.randrange(9)
    scale = 10 ** rng.randrange(7)
    return "\n".join(gap.join(f"{rng.uniform(-0.2, 1) * scale:{width}.{places}f}" for _ in range(6)) for _ in range(25))


def _records(rng: random.Random) -> str:
    rows = [
        {"id": rng.randrange(10**6), rng.choice(WORDS): rng.choice((True, None, [], {"at": "2026-03-01T10:00:00Z"}))}
        | {"text": " ".join(rng.choices(WORDS, k=rng.randrange(6))), "score": round(rng.random(), 3)}
        for _ in range(20)
    ]
    return json.dumps(rows, **rng.choice(({}, {"indent": 2}, {"separators": (",", ":")})))


def _escaped(rng: random.Random) -> str:
    first, span = rng.choice(((0x4E00, 0x5000), (0x430, 32), (0x3041, 80)))
    return json.dumps(["".join(chr(first + rng.randrange(span)) for _ in range(9)) for _ in range(20)])


def _emoji(rng: random.Random) -> str:
    gap = rng.choice(("", " ", "\n", " done "))
    return gap.join(rng.choices(EMOJI, k=100))


def _whitespace(rng: random.Random) -> str:
    runs = rng.sample((" ", "\n", "\t", "\r\n", " \n"), 2)
    return "".join(rng.choice(WORDS) + rng.choice(runs) * rng.randrange(1, 60) for _ in range(40))


def _ansi(rng: random.Random) -> str:
    codes = ("1m", "31m", "1;32m", "38;5;208m", "2K", "38;2;10;200;90m")
    return "\n".join(f"\x1b[{rng.choice(codes)}{' '.join(rng.sample(WORDS, 2))}\x1b[0m" for _ in range(40))


def _boxes(rng: random.Random) -> str:
    if rng.random() < 0.4:
        branches = ("├── ", "└── ")
        return "\n".join("│   " * rng.randrange(4) + rng.choice(branches) + rng.choice(WORDS) for _ in range(50))
    line, bar, left, cross, right = rng.choice(("─│├┼┤", "═║╠╬╣", "━┃┣╋┫", "-|+++"))
    width = rng.randrange(8, 30)
    rule = left + cross.join([line * width] * 3) + right
    rows = (bar + bar.join(f" {word}".ljust(width) for word in rng.sample(WORDS, 3)) + bar for _ in range(12))
    return f"\n{rule}\n".join(rows)


def _random_letters(rng: random.Random) -> str:
    letters = string.ascii_lowercase
    alphabet = rng.choice((letters, letters + string.digits, string.ascii_uppercase, "ACGT", string.printable[:94]))
    return "\n".join("".join(rng.choices(alphabet, k=rng.randrange(8, 60))) for _ in range(25))


def _repeats(rng: random.Random) -> str:
    return "\n".join(character * rng.randrange(20, 200) for character in rng.sample(string.printable[10:94], 2))


def _binary(rng: random.Random) -> str:
    return rng.randbytes(800).decode(rng.choice(("utf-8", "latin-1")), "replace")


GENERATED = {
    "base64": _base64,
    "hex": _hex,
    "numbers": _numbers,
    "JSON records": _records,
    "JSON escapes": _escaped,
    "emoji": _emoji,
    "whitespace": _whitespace,
    "ANSI": _ansi,
    "boxes": _boxes,
    "random letters": _random_letters,
    "repeats": _repeats,
    "binary": _binary,
}
