"""Searching and reading what was folded or shortened."""

import json
import re
from itertools import product

import pytest
from fake_provider import APIS
from histories import fit, prose, recall_id, step, user, work

from foldlog import CompactContext, Compactor, LayeredCompaction, Recall, RecallError, Session

ODD = ["a/b-c.py", "季度报告", "ПРИВЕТ", 'say "hi"\\n', "two\nlines", "100%_[x]*", "f(x)", "ÉTÉ", "\x1b[0m"]


@pytest.fixture(scope="module", params=APIS)
def folded(request):
    api, compactor = request.param, Compactor(4000)
    history = [user("Tidy the reports.")]
    for n, text in enumerate(ODD):
        history += step(api, f"o{n}", f"before {text} after", note=f"in arguments {text}")
    history += step(api, "long", "needle needle " + prose(30_000)) + step(api, "short", "needle") + work(api, 30)
    return compactor, recall_id(fit(api, history, 4000, compactor=compactor))


@pytest.mark.parametrize("text", ODD)
def test_search_is_by_literal_substring_in_results_and_arguments(folded, text):
    compactor, id = folded
    number = 2 + 2 * ODD.index(text)
    assert {hit.message for hit in compactor.history_search(id, text)} == {number, number + 1}
    assert number + 1 in [hit.message for hit in compactor.history_search(id, text.swapcase())]
    assert compactor.history_read(id, number + 1).text == f"before {text} after"


def test_hits_are_ranked_and_bounded(folded):
    compactor, id = folded
    assert [(hit.message, hit.matches) for hit in compactor.history_search(id, "needle")] == [(21, 2), (23, 1)]
    assert len(compactor.history_search(id, "e", limit=10**6)) == 20
    assert len(compactor.handle_tool("history_search", {"id": id, "query": "e", "limit": 999})) < 8000
    assert compactor.history_search(id, "tool_call_id") == compactor.history_search(id, "chain") == []


def test_a_long_message_is_read_in_bounded_pages(folded):
    compactor, id = folded
    pages = [compactor.history_read(id, 21, limit=10**9)]
    while pages[-1].next_offset:
        pages.append(compactor.history_read(id, 21, pages[-1].next_offset, limit=10**9))
    assert "".join(page.text for page in pages) == "needle needle " + prose(30_000)
    assert max(len(page.text) for page in pages) == 16_000


def test_an_id_opens_only_the_history_behind_it(folded):
    compactor, id = folded
    assert compactor.history_search(id, "value_29_x") == []
    with pytest.raises(RecallError, match="no message #83"):
        compactor.history_read(id, 83)
    with pytest.raises(RecallError, match="nothing is stored"):
        Compactor(4000).history_search(id, "needle")


@pytest.mark.parametrize(
    "arguments", ["{", "[]", {"query": "x"}, {"id": "' OR 1=1 --", "query": "x"}, {"id": "0" * 32, "query": "x"}]
)
def test_a_models_mistake_comes_back_as_text(folded, arguments):
    assert folded[0].handle_tool("history_search", arguments).startswith("Error: ")


def test_one_handler_serves_both_tools(folded):
    compactor, id = folded
    assert compactor.handle_tool("history_search", json.dumps({"id": id, "query": "tidy"})).startswith("#1 (user")
    assert compactor.handle_tool("history_read", {"id": id, "message": "1"}).endswith("\nTidy the reports.")
    with pytest.raises(RecallError, match="not one of"):
        compactor.handle_tool("rm", {})


def test_a_hand_driven_session_can_be_searched():
    session = Session()
    with session.turn():
        for message in [user("Tidy the reports."), *work("chat", 30)]:
            session.add(message)
        LayeredCompaction(window=4000).before_step(session, CompactContext())
    id, recall = recall_id({"messages": session.messages()}), Recall(session)
    (hit,) = recall.history_search(id, "value_3_x")
    assert recall.history_read(id, hit.message).text == f"value_3_x {prose(300, 3)}"


INPUT = {"path": "a.csv", "dry": False, "rows": [True, None, {}], "cmd": 'cd C:\\temp\ngrep "数据" Ω\x1bx'}


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("more", [{}, {"line": 48213}, {"at": [[-2.5]]}, {"half": "a\ud83db"}])
def test_any_text_copied_from_a_call_is_found(api, more):
    session, arguments = Session(), INPUT | more
    with session.turn():
        for message in [user("Go."), *step(api, "c", "ok", **arguments)]:
            session.add(message, dialect=api)
    id, recall = session.state.chain, Recall(session)
    shown = recall.history_read(id, 2).text
    assert "a.csv" in shown
    whole_tokens = re.findall(r"\\u\w{4}|\\.|.", shown)
    for start, length in product(range(len(whole_tokens)), (1, 2, 3, 5, 9, 30)):
        query = "".join(whole_tokens[start : start + length])
        assert 2 in [hit.message for hit in recall.history_search(id, query)], query
