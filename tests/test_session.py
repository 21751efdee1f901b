"""The log and its surface."""

import pytest
from fake_provider import APIS, FakeProvider
from histories import assistant, body, calls, results, step, user

from foldlog import InputError, Session, SessionError
from foldlog.session.pairing import Pairing


def session_with(messages):
    session = Session()
    session.start_turn()
    for message in messages:
        session.add(message)
    return session


def balanced_cuts(messages):
    return [cut for cut, ok in enumerate(Pairing(session_with(messages).surface.nodes).balanced) if ok]


def replace(session, start, end, text):
    return session.append("user/message", {"message": user(text)}, replace=(start, end)).seq


def test_a_replace_takes_the_place_of_what_it_shadows_and_the_log_keeps_both():
    session = session_with([user("a"), assistant("b"), user("c"), assistant("d")])
    first = replace(session, 1, 2, "ab")
    assert session.messages() == [user("ab"), user("c"), assistant("d")]
    assert first > 3
    replace(session, first, 3, "abc")
    assert session.messages() == [user("abc"), assistant("d")]
    assert [event.seq for event in session.events] == list(range(7))
    assert session.events[1].data["message"] == user("a")
    assert Session.replay(session.events).messages() == session.messages()


@pytest.mark.parametrize(("start", "end", "cause"), [(2, 1, "comes after"), (0, 2, "not on"), (1, 99, "not on")])
def test_a_bad_replace_is_refused_and_not_logged(start, end, cause):
    session = session_with([user("a"), assistant("b")])
    with pytest.raises(SessionError, match=cause):
        replace(session, start, end, "x")
    assert len(session.events) == 3


@pytest.mark.parametrize("type", ["turn/end", "step/start", "compact/summary", "my/extension"])
def test_a_log_only_event_cannot_join_the_surface(type):
    session = session_with([user("a")])
    with pytest.raises(SessionError, match="log-only"):
        session.append(type, {"message": user("x")}, replace=(1, 1))
    with pytest.raises(SessionError, match="log-only"):
        session.add(user("x"), type=type)


def test_unknown_events_are_kept_and_ignored():
    session = session_with([user("a")])
    session.append("my/extension", {"x": 1})
    replayed = Session.replay(session.events)
    assert (replayed.events[-1].data, replayed.messages()) == ({"x": 1}, [user("a")])


def test_every_event_lies_inside_a_turn():
    session = Session()
    with pytest.raises(SessionError, match="inside a turn"):
        session.add(user("a"))
    session.start_turn()
    with pytest.raises(SessionError, match="already open"):
        session.start_turn()
    session.start_step()
    with pytest.raises(SessionError, match="inside a step"):
        session.end_turn()


def test_an_event_cites_only_earlier_ones():
    with pytest.raises(SessionError, match="earlier"):
        session_with([]).append("user/message", {"message": user("a")}, sources=[5])


def test_messages_are_typed_by_what_they_hold():
    mixed = user([{"type": "tool_result", "tool_use_id": "a", "content": "x"}, {"type": "text", "text": "and stop"}])
    session = session_with([user("a"), *calls("anthropic", ("a", "ls", {})), mixed, {"role": "system", "content": "s"}])
    session.add(user("wait"), type="steering/message")
    types = ["user/message", "assistant/message", "tool/result", "context/message", "steering/message"]
    assert [event.type for event in session.events[1:]] == types
    assert session.surface[2].reading.words == "and stop"


def test_the_log_is_safe_from_later_changes_to_a_message():
    message = user([{"type": "text", "text": "a"}])
    session = session_with([message])
    message["content"][0]["text"] = "changed"
    session.messages()[0]["content"][0]["text"] = "changed too"
    assert session.messages() == [user([{"type": "text", "text": "a"}])]


@pytest.mark.parametrize("message", ["hi", {"content": "x"}, {"role": "wizard"}, {"role": "user", "content": 3}])
def test_what_is_no_message_is_refused(message):
    with pytest.raises(InputError):
        session_with([message])


def test_no_cut_parts_parallel_calls_from_their_results():
    parallel = calls("chat", ("a", "ls", {}), ("b", "ls", {})) + results("chat", ("a", "1"), ("b", "2"))
    assert balanced_cuts([user("go"), *parallel, assistant("done")]) == [0, 1, 4, 5]


def test_no_cut_falls_between_assistant_side_items():
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": []}
    assert balanced_cuts([user("go"), reasoning, assistant("so"), *step("responses", "a", "1")]) == [0, 1, 5]


def test_a_pending_call_blocks_until_a_later_step_abandons_it():
    pending = [user("go"), *calls("chat", ("a", "ls", {})), user("never mind")]
    assert balanced_cuts(pending) == [0, 1]
    assert balanced_cuts([*pending, assistant("fine")]) == [0, 1, 2, 3, 4]


def test_a_hosted_call_stays_with_its_result_in_a_later_message():
    hosted = {"type": "server_tool_use", "id": "srv", "name": "code_execution", "input": {}}
    opening = [user("go"), assistant([hosted, {"type": "tool_use", "id": "a", "name": "ls", "input": {}}])]
    waiting = [*opening, *results("anthropic", ("a", "1")), *step("anthropic", "b", "2")]
    answer = assistant([{"type": "code_execution_tool_result", "tool_use_id": "srv", "content": {}}])
    assert balanced_cuts(waiting) == [0, 1]
    assert balanced_cuts([*waiting, answer]) == [0, 1, 6]


@pytest.mark.parametrize("api", APIS)
def test_repair_answers_open_calls_closes_the_turn_and_drops_nothing(api):
    crashed = session_with([user("go")])
    crashed.start_step()
    for message in calls(api, ("a", "ls", {}), ("b", "ls", {})):
        crashed.add(message)
    resumed = Session.replay(crashed.events)
    resumed.repair()
    assert resumed.events[: len(crashed.events)] == crashed.events
    assert (resumed.events[-1].type, resumed.events[-1].data["reason"]) == ("turn/end", "interrupted")
    assert str(resumed.messages()).count("stopped before this call returned") == 2
    FakeProvider().check(api, body(api, resumed.messages()))


def test_an_exception_ends_a_turn_as_a_crash_would():
    session = Session()
    with pytest.raises(KeyError), session.turn(), session.step():
        session.add(calls("chat", ("a", "ls", {}))[0])
        raise KeyError
    assert [event.type for event in session.events[-3:]] == ["tool/result", "step/end", "turn/end"]
