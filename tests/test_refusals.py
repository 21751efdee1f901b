import json

import anthropic
import httpx2
import openai
import pytest
from fake_provider import OVERFLOWS
from openai.types.responses import ResponseFailedEvent

from foldlog.dialects.refusals import Refusal, read_refusal
from foldlog.errors import ProviderError

LIMIT = "This model's maximum context length is 8192 tokens."
TOO_LONG = "prompt is too long: 9000 tokens > 8192 maximum"
BOTH = Refusal("overflow", 8192, 9000)
BARE = Refusal("overflow")


def error(message, **fields):
    return {"error": {"message": message, **fields}}


def response(status, body):
    return httpx2.Response(status, json=body, request=httpx2.Request("POST", "http://127.0.0.1/v1"))


@pytest.mark.parametrize(
    ("wording", "expected"),
    [
        (f"{LIMIT} However, your messages resulted in 9000 tokens.", BOTH),
        ("Input tokens exceed the configured limit of 8,192 tokens. Your messages resulted in 9,000 tokens.", BOTH),
        ("Your input exceeds the context window of this model.", BARE),
        (TOO_LONG, BOTH),
        ("input length and `max_tokens` exceed context limit: 9000 + 500 > 8192, decrease input length", BOTH),
        ("The input token count (9000) exceeds the maximum number of tokens allowed (8192).", BOTH),
        (f"{LIMIT} However, you requested 9500 tokens (9000 in the messages, 500 in the completion).", BOTH),
        (
            f"{LIMIT} You requested 9500 tokens (8000 in the messages, 1000 in functions, 500 in the completion)",
            BOTH,
        ),
        (f"{LIMIT} You requested about 9500 tokens (8000 of text input, 1000 of tool input, 500 in the output).", BOTH),
        (f"{LIMIT} However, you requested about 9000 tokens (9000 of text input).", BOTH),
        (f"{LIMIT} However, you requested 500 output tokens and your prompt contains at least 9000 input tokens", BOTH),
        ("Prompt contains 9000 tokens and 0 draft tokens, too large for model with 8192 maximum context length", BOTH),
        ("request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it", BOTH),
        ("The number of tokens to keep from the initial prompt is greater than the context length", BARE),
        ("Trying to keep the first 9000 tokens. The model is loaded with context length of only 8192 tokens", BOTH),
        ("Cannot truncate prompt with n_keep (9000) >= n_ctx (8192)", BOTH),
        ("Context size has been exceeded.", BARE),
        ("This endpoint's maximum context length is 8192 tokens.", Refusal("overflow", 8192)),
        ("Input is too long for requested model.", BARE),
        ("prompt is too long", BARE),
        ("the prompt is longer than the context length", BARE),
        ("messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound", Refusal("signature")),
        ("Expected `thinking` or `redacted_thinking`, but found `tool_use`.", Refusal("thinking_required")),
        ("Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 45000.", None),
        ("Too many tokens, please wait before trying again.", None),
        ("Request exceeds the maximum allowed number of bytes.", None),
        ("This request requires more credits, or fewer max_tokens. You requested up to 9000 tokens", None),
        ("string too long. Expected a string with maximum length 1048576, but got length 2000000", None),
    ],
)
def test_each_wording_is_read_in_each_envelope(wording, expected):
    body = error(wording)
    stream = f"event: error\r\ndata: {json.dumps(body)}\r\n\r\n".encode()
    relayed = error("Provider returned error", metadata={"raw": json.dumps(body)})
    failed = {"type": "response.failed", "response": body}
    envelopes = [body, [body], {"message": wording}, {"error": wording}, {"Error": {"Message": wording}}, failed]
    for form in [*envelopes, relayed, stream, json.dumps(body).encode(), wording, RuntimeError(wording)]:
        assert read_refusal(form) == expected, form


def test_fields_suffice_without_wording():
    assert read_refusal(error("?", code="context_length_exceeded")) == BARE
    assert read_refusal(error("?", metadata={"error_type": "context_length_exceeded"})) == BARE
    assert read_refusal(error("?", type="exceed_context_size_error", n_ctx=8192, n_prompt_tokens=9000)) == BOTH


@pytest.mark.parametrize(("status", "expected"), [(400, BOTH), (500, BOTH), (429, None), (402, None), (529, None)])
def test_every_carrier_is_opened_and_its_status_respected(status, expected):
    body = error(TOO_LONG)
    reply = response(status, body)
    carriers = [
        openai.APIStatusError("refused", response=reply, body=body["error"]),
        anthropic.APIStatusError("refused", response=reply, body=body),
        httpx2.HTTPStatusError("refused", request=reply.request, response=reply),
        ProviderError("refused", status, body),
    ]
    wrapper = RuntimeError("the model call failed")
    wrapper.__cause__ = carriers[0]
    assert [read_refusal(carrier) for carrier in [*carriers, wrapper, reply]] == [expected] * 6
    assert read_refusal(body, status) == expected


def test_an_sdk_stream_event_is_read():
    event = ResponseFailedEvent.construct(type="response.failed", response=error("?", code="context_length_exceeded"))
    assert read_refusal(event) == BARE


def test_a_rate_limit_inside_a_stream_is_no_overflow():
    assert read_refusal(error(TOO_LONG, type="rate_limit_error")) is None


def test_conversation_text_is_never_taken_for_the_error():
    echo = {"detail": [{"type": "extra_forbidden", "input": TOO_LONG}]}
    assert read_refusal(openai.APIStatusError(str(echo), response=response(422, echo), body=echo)) is None
    reply = {"choices": [{"message": {"content": TOO_LONG}}]}
    assert read_refusal(reply) is None
    assert read_refusal(f"data: {json.dumps(reply)}\n\n") is None


def test_odd_values_are_no_refusal():
    loop = ValueError("round")
    loop.__cause__ = loop
    unread = httpx2.Response(400, content=iter([b"{}"]))
    for odd in [None, 7, b"\xff", "", "[" * 100_000, {}, object(), loop, unread]:
        assert read_refusal(odd) is None


@pytest.mark.parametrize("wording", OVERFLOWS)
def test_every_overflow_of_the_fake_provider_is_read(wording):
    lower_bound = Refusal("overflow", 8192, 8192 - 500 + 1)
    expected = {"responses": BARE, "lmstudio": BARE, "bedrock": BARE, "vllm": lower_bound}.get(wording, BOTH)
    assert read_refusal(OVERFLOWS[wording](9000, 8192, 500), 400) == expected
