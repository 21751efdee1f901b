"""The judge is itself judged: each rule can fire, valid histories pass, and the real SDKs read its replies."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import anthropic
import httpx2
import openai
import pytest
from fake_provider import APIS, PATHS, Call, FakeProvider, Refused, Reply, count_text, in_order, said

MARK = {"type": "ephemeral"}
FULL = Reply("Héllo there, 世界", [Call("ls", {"path": "."})], thinking="let me look")


def user(*content):
    return message("user", content)


def assistant(*content):
    return message("assistant", content)


def message(role, content):
    return {"role": role, "content": content[0] if isinstance(content[0], str) else list(content)}


def text(words="hi", **fields):
    return {"type": "text", "text": words, **fields}


def body(api, *messages, **fields):
    required = {"max_tokens": 2000} if api == "anthropic" else {}
    return {"model": "fake", "input" if api == "responses" else "messages": list(messages), **required, **fields}


def broken_rule(api, request, **settings):
    try:
        FakeProvider(**settings).check(api, request)
    except Refused as refused:
        return refused.rule
    return None


U, A, S = user("hi"), assistant("hello"), {"role": "system", "content": "rules"}
CALLS = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "ls", "arguments": "{}"}}]}
TOOL = {"role": "tool", "tool_call_id": "c", "content": "x"}
USE = assistant({"type": "tool_use", "id": "c", "name": "ls", "input": {}})
RESULT = {"type": "tool_result", "tool_use_id": "c", "content": "x"}
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
COMPACTED = {"type": "compaction", "content": "so far"}
FUNCTION = {"type": "function_call", "call_id": "c", "name": "ls", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "c", "output": "x"}
THOUGHT = {"type": "reasoning", "id": "rs_x", "summary": []}
MANUAL = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
FOREIGN = assistant({"type": "thinking", "thinking": "", "signature": "EqQB"}, text())
FIVE_MARKS = user(*[text(cache_control=MARK)] * 5)


@pytest.mark.parametrize(
    ("api", "messages", "fields", "rule"),
    [
        ("chat", [S, U, CALLS, TOOL, CALLS, TOOL, U, U], {}, None),
        ("chat", [U, CALLS, U], {}, "pairing"),
        ("chat", [U, CALLS], {}, "pairing"),
        ("chat", [U, TOOL], {}, "pairing"),
        ("chat", [U], {"tools": []}, "empty"),
        ("chat", [], {}, "empty"),
        ("chat", [U, {"role": "assistant"}, U], {}, "empty"),
        ("chat", ["hi"], {}, "shape"),
        ("anthropic", [U, USE, user(RESULT, text()), U, S, A, U, S], {}, None),
        ("anthropic", [U, USE, U], {}, "pairing"),
        ("anthropic", [U, USE, user(text(), RESULT)], {}, "pairing"),
        ("anthropic", [user(RESULT)], {}, "pairing"),
        ("anthropic", [U, USE, user(RESULT), USE, user(RESULT)], {}, "unique_ids"),
        ("anthropic", [A, U], {}, "first_message"),
        ("anthropic", [U, A], {}, "trailing_assistant"),
        ("anthropic", [user(text(""))], {}, "empty"),
        ("anthropic", [user(" \n")], {}, "empty"),
        ("anthropic", [U, S, U], {}, "system_placement"),
        ("anthropic", [U, A, S], {}, "system_placement"),
        ("anthropic", [U, assistant(SEARCH), USE, user(RESULT), assistant(FOUND)], {}, None),
        ("anthropic", [U, assistant(SEARCH), U], {}, "server_tool"),
        ("anthropic", [U, assistant(FOUND), U], {}, "server_tool"),
        ("anthropic", [user(RESULT), assistant(COMPACTED), U], {}, None),
        ("anthropic", [assistant({**COMPACTED, "signature": "s"}), U], {}, None),
        ("anthropic", [U, assistant({**COMPACTED, "signature": "s"}), U], {}, "compaction"),
        ("anthropic", [user(*FIVE_MARKS["content"][:4])], {}, None),
        ("anthropic", [user(*FIVE_MARKS["content"][:4])], {"cache_control": MARK}, "cache_markers"),
        ("anthropic", [FIVE_MARKS], {}, "cache_markers"),
        ("anthropic", [user(text(cache_control=MARK))], {"cache_control": {**MARK, "ttl": "1h"}}, "cache_markers"),
        ("anthropic", [U], {"max_tokens": None}, "cap"),
        ("anthropic", [U, FOREIGN, U], {}, "signature"),
        ("responses", [S, U, THOUGHT, FUNCTION, OUTPUT, FUNCTION, OUTPUT], {"tools": []}, None),
        ("responses", [U, FUNCTION, OUTPUT, FUNCTION], {}, "pairing"),
        ("responses", [U, OUTPUT], {}, "pairing"),
        ("responses", [OUTPUT], {"previous_response_id": "resp_1"}, None),
        ("responses", [U, THOUGHT, U], {}, "reasoning"),
        ("responses", [U, THOUGHT, A, U], {"store": False}, "not_persisted"),
        ("responses", [{"type": "compaction_trigger"}, U], {}, "compaction"),
        ("responses", [user(text())], {}, "shape"),
        ("responses", [U], {"max_tokens": 50}, "cap"),
    ],
)
def test_rules_that_always_hold(api, messages, fields, rule):
    assert broken_rule(api, body(api, *messages, **fields)) == rule


@pytest.mark.parametrize(
    ("api", "messages", "fields", "settings", "rule"),
    [
        *((api, [U, U], {}, {"alternate": True}, "alternation") for api in APIS),
        *((api, [user("x" * 500)], {}, {"window": 100}, "overflow") for api in APIS),
        ("chat", [S, S, U], {}, {"alternate": True}, "alternation"),
        ("chat", [U], {"max_tokens": 50}, {"cap_rule": "openai"}, "cap"),
        ("chat", [U], {"max_completion_tokens": 50}, {"cap_rule": "mistral"}, "cap"),
        ("chat", [U], {"max_tokens": 100}, {"window": 100, "overflow": "deepseek"}, "overflow"),
        ("chat", [U, CALLS, TOOL], {}, {"deepseek": True}, "reasoning"),
        ("chat", [U, CALLS, TOOL], {}, {"gemini": True}, "reasoning"),
        ("chat", [U, A, CALLS, TOOL, U], {}, {"gemini": True}, "order"),
        ("anthropic", [U, USE, user(RESULT)], MANUAL, {"manual_thinking": True}, "thinking_required"),
        ("anthropic", [user("x" * 500)], {}, {"max_bytes": 500}, "too_large"),
    ],
)
def test_rules_that_a_setting_turns_on(api, messages, fields, settings, rule):
    request = body(api, *messages, **fields)
    assert (broken_rule(api, request), broken_rule(api, request, **settings)) == (None, rule)


def converse(api, steps, history=(U,)):
    provider, history = FakeProvider(Reply("hello", thinking="hm")), list(history)
    for _ in range(steps):
        history += [*said(api, provider.answer(api, body(api, *history))), U]
    return history


def without_thinking(history, *places):
    return [assistant(turn["content"][-1]) if index in places else turn for index, turn in enumerate(history)]


def test_thinking_is_bound_to_its_prefix():
    history = converse("anthropic", 3)

    def rule(messages, **fields):
        return broken_rule("anthropic", body("anthropic", *messages, **fields))

    assert rule([user(text(cache_control=MARK)), *history[1:]]) is None
    assert rule([user("other"), *history[1:]]) == rule(history[2:]) == "signature"
    assert rule(history, system="new") == rule(history, tools=[{"name": "ls"}]) == "signature"
    for removed in [(), (1,), (1, 3), (5,), (1, 5), (1, 3, 5)]:
        assert rule(without_thinking(history, *removed)) is None
    assert rule(without_thinking(history, 3)) == "signature"
    after_removal = converse("anthropic", 1, without_thinking(history, 3, 5))
    assert rule(after_removal) is None
    assert rule(history + after_removal[-2:]) == "signature"
    assert rule([U, assistant({**history[1]["content"][0], "thinking": "edited"}), U]) == "thinking_modified"
    assert broken_rule("anthropic", body("anthropic", U, FOREIGN, U), trust_foreign_state=True) is None


def test_issued_reasoning_stays_whole_and_with_its_item():
    _, thought, spoken, _ = converse("responses", 1)
    damaged = {**thought, "encrypted_content": thought["encrypted_content"][:-1]}
    histories = [[thought, spoken], [spoken], [thought], [damaged, spoken]]
    rules = [broken_rule("responses", body("responses", U, *items, U, store=False)) for items in histories]
    assert rules == [None, "reasoning", "reasoning", "encrypted_content"]


def test_counts_caching_and_silent_truncation():
    assert (count_text("abcd" * 10), count_text("世界" * 10)) == (10, 20)
    provider, long = FakeProvider(), user("x" * 4000)
    picture = user({"type": "image_url", "image_url": {"url": "x" * 99_999}})
    assert provider.count("chat", body("chat", picture)) == provider.count("chat", body("chat", long)) == 1003
    assert FakeProvider(scale=2).count("chat", body("chat", long)) == 2006
    for api, fields in [("chat", {}), ("anthropic", {}), ("anthropic", {"cache_control": MARK})]:
        provider = FakeProvider()
        for messages in ([long], [long, A, U], [U, A, long]):
            provider.answer(api, body(api, *messages, **fields))
        hit = 1003 if fields or api == "chat" else 0
        assert [request.cached for request in provider.requests] == [0, hit, 0]
    reply = FakeProvider(window=500, truncate=True).answer("chat", body("chat", long, A, U))
    assert reply["usage"]["prompt_tokens"] == 9


@pytest.mark.parametrize("stream", [False, True])
def test_the_sdks_read_replies_and_can_send_them_back(stream):
    with FakeProvider(FULL, deepseek=True, gemini=True) as provider:
        options = {"api_key": "key", "_strict_response_validation": True}
        gpt = openai.OpenAI(base_url=provider.base_url("chat"), **options)
        claude = anthropic.Anthropic(base_url=provider.base_url("anthropic"), **options)

        def call(api, resource, final, *messages):
            if not stream:
                return resource.create(**body(api, *messages))
            with resource.stream(**body(api, *messages)) as events:
                return getattr(events, final)()

        chat = ("chat", gpt.chat.completions, "get_final_completion", U)
        spoken = call(*chat).choices[0].message
        assert (spoken.content, spoken.tool_calls[0].function.arguments) == (FULL.text, '{"path": "."}')
        call(*chat, spoken, {**TOOL, "tool_call_id": spoken.tool_calls[0].id})

        messages = ("anthropic", claude.messages, "get_final_message", U)
        thinking, words, use = call(*messages).content
        assert (thinking.thinking, words.text, use.input) == (FULL.thinking, FULL.text, {"path": "."})
        call(*messages, assistant(thinking, words, use), user({**RESULT, "tool_use_id": use.id}))

        responses = ("responses", gpt.responses, "get_final_response", U)
        response = call(*responses)
        assert (response.output_text, response.usage.input_tokens) == (FULL.text, 4)
        call(*responses, *response.output, {**OUTPUT, "call_id": response.output[-1].call_id})

        with pytest.raises(anthropic.BadRequestError, match="prefill"):
            call(*messages, A)
    assert [refused.rule for refused in provider.refusals] == ["trailing_assistant"]
    assert provider.requests[0].headers["authorization"] == "Bearer key"


@pytest.mark.parametrize("api", APIS)
def test_scripted_failures(api):
    script = in_order(Reply(status=429, error="slow down"), Reply("hello", die=True))
    with FakeProvider(script, window=100, overflow_in_stream=True, overflow="llama.cpp") as provider:

        def post(turn):
            return httpx2.post(provider.url + PATHS[api], json=body(api, turn, stream=True))

        assert post(U).status_code == 429
        with pytest.raises(httpx2.RemoteProtocolError):
            post(U)
        overflowed = post(user("x" * 500))
        assert (overflowed.status_code, "exceeds the available context" in overflowed.text) == (200, True)


def test_two_hundred_streams_are_open_at_once():
    everyone = threading.Barrier(200, timeout=30)

    def chat(_):
        connection = HTTPConnection(provider.url.removeprefix("http://"))
        connection.request("POST", PATHS["chat"], json.dumps(body("chat", U, stream=True)))
        with connection.sock:
            return connection.getresponse().read()

    with FakeProvider(lambda request: str(everyone.wait())) as provider, ThreadPoolExecutor(200) as pool:
        assert all(reply.endswith(b"[DONE]\n\n") for reply in pool.map(chat, range(200)))
