import json

import httpx2
import pytest
from anthropic.types import Message
from fake_provider import APIS, PATHS, Call, FakeProvider, Reply
from openai.types import CompletionUsage

from foldlog.dialects.replies import ReplyReader, Usage, input_tokens, read_reply

CLAUDE = {"input_tokens": 10, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 20, "output_tokens": 1}


def stream(api, *events):
    reader = ReplyReader(api)
    reader.feed("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())
    return reader


@pytest.mark.parametrize(
    "usage",
    [
        100,
        CLAUDE,
        Message.construct(usage=CLAUDE),
        {"type": "message_start", "message": {"usage": CLAUDE}},
        {"input_tokens": 900, "iterations": [{"type": "compaction", "input_tokens": 5000}, CLAUDE]},
        CompletionUsage(prompt_tokens=100, completion_tokens=1, total_tokens=101),
        {"prompt_tokens": 100, "cache_read_input_tokens": 70},
        {"response": {"usage": {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 70}}}},
        {"usageMetadata": {"promptTokenCount": 100, "cachedContentTokenCount": 70}},
        {"usage": {"inputTokens": 10, "cacheReadInputTokens": 70, "cacheWriteInputTokens": 20}},
        {"message": {"content": "hi"}, "prompt_eval_count": 100},
    ],
)
def test_input_counts_the_cached_part_once(usage):
    assert input_tokens(usage) == 100


@pytest.mark.parametrize("usage", [None, True, -1, "100", {}, {"usage": None}, {"prompt_tokens": "x"}, [1]])
def test_what_is_no_usage_gives_none(usage):
    assert input_tokens(usage) is None


@pytest.mark.parametrize("api", APIS)
def test_a_stream_split_anywhere_reads_as_the_whole_body_does(api):
    body = {"model": "m", **({"input": "hi"} if api == "responses" else {"max_tokens": 99})}
    if api != "responses":
        body["messages"] = [{"role": "user", "content": "hi"}]
    script = Reply("Zoë\u2028said 世界\n\ndata: x", [Call("ls")], thinking="secret")
    whole = read_reply(api, FakeProvider(script).answer(api, body))
    assert (whole.text, whole.finish, whole.usage, whole.error) == (script.text, "tool_call", Usage(4, 10, 0), None)
    with FakeProvider(script) as provider:
        streamed = {**body, "stream": True, "stream_options": {"include_usage": True}}
        data = httpx2.post(provider.url + PATHS[api], json=streamed).content
    for wire in (data, data.replace(b"\n", b"\r\n"), b": ping\n\n" + data.rstrip()):
        reader = ReplyReader(api)
        for byte in wire:
            reader.feed(bytes([byte]))
        assert reader.begun
        assert reader.close() == whole


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("<think>hm\n</think>\n\nDone", "Done"),
        ("<think>never closed", ""),
        ("We parse <think>x</think> tags", "We parse <think>x</think> tags"),
        (
            [{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}, {"type": "text", "text": "Done"}],
            "Done",
        ),
    ],
)
def test_reasoning_inside_the_content_is_left_out(content, text):
    assert read_reply("chat", {"choices": [{"message": {"content": content}}]}).text == text


def test_openings_do_not_count_as_output():
    assert not stream("chat", {"choices": [{"delta": {"role": "assistant", "content": ""}}]}).begun
    assert not stream("anthropic", {"type": "message_start", "message": {"content": []}}, {"type": "ping"}).begun
    assert not stream("responses", {"type": "response.created", "response": {"output": []}}).begun


def test_an_unknown_finish_is_not_a_clean_stop():
    assert stream("chat", {"choices": [{"finish_reason": "insufficient_system_resource"}]}).close().finish == "length"


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("body", [b"<html>", b"[1]", b'{"choices": 3, "message": 3, "response": 3}'])
def test_a_malformed_reply_is_an_error_and_raises_nothing(api, body):
    assert read_reply(api, body).error is not None
