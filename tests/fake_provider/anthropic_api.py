"""Anthropic Messages: its replies. The prompt cache works only at `cache_control` markers, as the real one does."""

import json

from .anthropic_prompt import sign, units
from .anthropic_rules import check
from .script import pieces

__all__ = ["cap", "check", "error_events", "events", "reply_body", "said", "units"]
_FINISHES = {"stop": "end_turn", "length": "max_tokens", "tool_call": "tool_use", "refused": "refusal"}


def cap(body, settings):
    return body.get("max_tokens")


def reply_body(outcome, settings):
    reply, content = outcome.reply, []
    if reply.thinking is not None:
        signature = sign(outcome.request.body, reply.thinking)
        content.append({"type": "thinking", "thinking": reply.thinking, "signature": signature})
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    for call_id, call in outcome.calls("toolu"):
        content.append({"type": "tool_use", "id": call_id, "name": call.name, "input": json.loads(call.json)})
    usage = {
        "input_tokens": outcome.input_tokens - outcome.cached - outcome.written,
        "cache_read_input_tokens": outcome.cached,
        "cache_creation_input_tokens": outcome.written,
        "output_tokens": outcome.output_tokens,
    }
    return {
        "id": f"msg_{outcome.serial}",
        "type": "message",
        "role": "assistant",
        "model": outcome.request.model,
        "content": content,
        "stop_reason": _FINISHES[reply.finish],
        "stop_sequence": None,
        "usage": outcome.usage(usage),
    }


def events(whole, body):
    usage = whole["usage"]
    opening = {**whole, "content": [], "stop_reason": None, "usage": usage and {**usage, "output_tokens": 1}}
    yield {"type": "message_start", "message": opening}
    yield {"type": "ping"}
    for index, block in enumerate(whole["content"]):
        empty, deltas = _deltas(block)
        yield {"type": "content_block_start", "index": index, "content_block": {**block, **empty}}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": whole["stop_reason"], "stop_sequence": None},
        "usage": usage and {"output_tokens": usage.get("output_tokens", 0)},
    }
    yield {"type": "message_stop"}


def _deltas(block):
    kind = block["type"]
    if kind == "tool_use":
        arguments = pieces(json.dumps(block["input"]))
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in arguments]
    deltas = [{"type": f"{kind}_delta", kind: piece} for piece in pieces(block[kind])]
    if kind == "text":
        return {"text": ""}, deltas
    return {"thinking": "", "signature": ""}, [*deltas, {"type": "signature_delta", "signature": block["signature"]}]


def error_events(error):
    return [{"type": "error", "error": error.get("error", error)}]


def said(whole):
    return [{"role": "assistant", "content": whole["content"]}]
