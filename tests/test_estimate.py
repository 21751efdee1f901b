from itertools import pairwise

import pytest
from estimate_texts import ENGLISH_AND_CODE, OTHERS
from hypothesis import given, settings
from hypothesis import strategies as st

from foldlog.meter.text import estimate_text

TEXTS = ENGLISH_AND_CODE | OTHERS
# len(tiktoken.get_encoding("o200k_base").encode_ordinary(text))
O200K = {
    "English": 87,
    "plain English": 60,
    "technical English": 85,
    "Python": 120,
    "TypeScript": 96,
    "Rust": 91,
    "Chinese": 99,
    "technical Chinese": 60,
    "traditional Chinese": 84,
    "Japanese": 114,
    "Korean": 84,
    "Russian": 83,
    "Arabic": 59,
    "Hindi": 64,
    "Thai": 65,
    "German": 49,
    "French": 55,
    "Polish": 74,
    "JSON": 911,
    "indented JSON": 274,
    "base64": 2731,
    "hex": 1130,
    "numbers": 1087,
    "paths": 394,
    "emoji": 446,
    "joined emoji": 371,
    "whitespace": 44,
    "ANSI": 640,
    "box drawing": 152,
    "rule": 312,
    "control characters": 500,
}
NAMES = {
    "src/billing/invoice.py": 6,
    "README.md": 2,
    "getUserById": 4,
    "MAX_RETRY_COUNT": 4,
    "parse_header": 2,
    "v2.14.0": 6,
    "package.json": 2,
    "HttpClient": 2,
    "tests/unit/test_queue.py": 5,
    "ORD-88213": 4,
    "self.worker_pool": 3,
    "docker-compose.yml": 3,
    "a3f9c2e": 7,
    "onClick": 2,
    "../lib/utils.ts": 4,
    "ValueError": 2,
}


@pytest.mark.parametrize("kind", TEXTS)
def test_no_kind_is_undercounted(kind):
    assert estimate_text(TEXTS[kind]) >= 0.95 * O200K[kind]


@pytest.mark.parametrize("kind", [kind for kind in TEXTS if kind != "rule"])
def test_no_kind_is_much_overcounted(kind):
    assert estimate_text(TEXTS[kind]) <= (1.15 if kind in ENGLISH_AND_CODE else 1.4) * O200K[kind]


@pytest.mark.parametrize(
    ("kind", "misread_as", "o200k"),
    [
        ("English", "utf-16-le", 389),
        ("Chinese", "gbk", 314),
        ("Chinese", "shift_jis", 375),
        ("Japanese", "shift_jis", 387),
        ("Korean", "cp949", 263),
        ("Russian", "gbk", 383),
        ("Japanese", "cp1251", 482),
    ],
)
def test_garbled_text_is_not_undercounted(kind, misread_as, o200k):
    assert 0.9 <= estimate_text(TEXTS[kind].encode().decode(misread_as, "replace")) / o200k <= 1.3


def test_single_names_are_about_unbiased():
    assert sum(map(estimate_text, NAMES)) == pytest.approx(sum(NAMES.values()), rel=0.12)


@pytest.mark.parametrize("kind", TEXTS)
def test_parts_add_up_to_the_whole(kind):
    text = TEXTS[kind] * 10
    parts = [text[start:end] for start, end in pairwise([*range(0, len(text), 400), len(text)])]
    assert sum(map(estimate_text, parts)) == pytest.approx(estimate_text(text), abs=len(parts))


def test_only_the_empty_text_is_free():
    assert estimate_text("") == 0
    assert all(estimate_text(chr(point)) >= 1 for point in range(0, 0x110000, 37))
    assert all(estimate_text(chr(point) * 640) >= 10 for point in range(0x3000))


def test_lone_surrogates_are_counted():
    assert estimate_text("cut \ud83d here \udc00") > estimate_text("cut  here ")


def test_a_script_outside_the_fit_costs_a_token_a_byte():
    assert estimate_text("ᏣᎳᎩ" * 1000) == pytest.approx(9000, rel=0.1)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(), st.text())
def test_a_join_changes_the_count_by_a_few_tokens_at_most(left, right):
    assert abs(estimate_text(left + right) - estimate_text(left) - estimate_text(right)) <= 4


@pytest.mark.parametrize(
    ("unit", "o200k_per_thousand"),
    [
        ("x", 125),
        ("a", 125),
        ("n", 500),
        ("z", 500),
        ("{", 500),
        ("abc ", 1000),
        ("gattacca", 3000),
        ("lorem ipsum dolor sit amet ", 5000),
    ],
)
def test_padding_is_neither_undercounted_nor_blown_up(unit, o200k_per_thousand):
    assert 0.95 <= estimate_text(f"Header: {unit * 1000}") / o200k_per_thousand <= 2.1
