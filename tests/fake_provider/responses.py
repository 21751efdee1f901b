"""Responses: its rules and its replies. An item issued behind a reasoning item names that item in its id."""

import hashlib
import re
from functools import partial
from itertools import groupby

from .refusals import check_alternation, refusal
from .script import messages_of, pieces
from .tokens import Unit, tool_units

refuse = partial(refusal, "responses", param="input")
_OURS = "gAAAAfake"
_BEHIND_REASONING = re.compile(r"[a-z]+_(\d+)r\d+")
_INCOMPLETE = {"length": "max_output_tokens", "refused": "content_filter"}


def cap(body, settings):
    return body.get("max_output_tokens")


def units(body):
    instructions = [Unit(body["instructions"], fixed=True)] if body.get("instructions") else []
    items = [Unit(item, fixed=item.get("role") in ("system", "developer")) for item in messages_of(body)]
    return tool_units(body.get("tools")) + instructions + items


def check(body, headers, settings):
    items = messages_of(body)
    on_server = body.get("previous_response_id") or body.get("conversation")
    for name in ("messages", "max_tokens", "max_completion_tokens"):
        if name in body:
            raise refuse("shape" if name == "messages" else "cap", f"Unknown parameter: '{name}'.", param=name)
    if body.get("max_output_tokens") is not None and body["max_output_tokens"] < 16:
        raise refuse("cap", "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16.")
    if body.get("previous_response_id") and body.get("conversation"):
        raise refuse("shape", "Mutually exclusive parameters: 'previous_response_id' and 'conversation'.")
    if not (items or on_server or body.get("prompt")):
        raise refuse("empty", 'One of "input" or "previous_response_id" or "prompt" must be provided.')
    if any(item.get("type") == "compaction_trigger" for item in items[:-1]):
        raise refuse("compaction", "A 'compaction_trigger' item must be the last input item.")
    _check_parts(items)
    _check_state(items, body, settings)
    _check_reasoning(items)
    _check_pairing(items, on_server)
    if settings.alternate:
        sides = ["system"] * bool(body.get("instructions")) + [_side(item) for item in items]
        roles = [role for side, run in groupby(sides) for role in ([side] if side == "assistant" else run)]
        check_alternation("responses", roles)


def _side(item):
    kind = item.get("type") or ""
    if kind == "reasoning" or kind.endswith(("_call", "_request")):
        return "assistant"
    return item.get("role") or "tool"


def _check_parts(items):
    for item in items:
        if item.get("type", "message") == "message" and "role" in item and not isinstance(item["content"], str):
            wrong = ("text", "input_text" if item["role"] == "assistant" else "output_text")
            if found := [part["type"] for part in item["content"] if part["type"] in wrong]:
                raise refuse("shape", f"Invalid value: '{found[0]}'.", code="invalid_value")


def _check_state(items, body, settings):
    for item in items:
        sealed = item.get("encrypted_content")
        if item.get("type") == "reasoning" and sealed:
            trusted = settings.trust_foreign_state and not sealed.startswith(_OURS)
            if not trusted and sealed != _encrypt(sealed[len(_OURS) : -64]):
                wording = f"The encrypted content for item {item.get('id')} could not be verified."
                raise refuse("encrypted_content", wording, code="invalid_encrypted_content")
        elif item.get("type") in ("reasoning", "item_reference") and item.get("id") and body.get("store") is False:
            wording = f"Item with id '{item['id']}' not found. Items are not persisted when `store` is set to false."
            raise refuse("not_persisted", wording, 404)


def _check_reasoning(items):
    present = set()
    for item, following in zip(items, [*items[1:], {}], strict=False):
        if item.get("type") == "reasoning":
            present.add(item.get("id"))
            parted = item.get("id") and _reasoning_of(following) not in (None, item["id"])
            if parted or _side(following) != "assistant":
                wording = "of type 'reasoning' was provided without its required following item."
                raise refuse("reasoning", f"Item '{item.get('id')}' {wording}")
        elif (needed := _reasoning_of(item)) and needed not in present:
            wording = f"was provided without its required 'reasoning' item: '{needed}'."
            raise refuse("reasoning", f"Item '{item['id']}' of type '{item.get('type')}' {wording}")


def _reasoning_of(item):
    match = _BEHIND_REASONING.fullmatch(item.get("id") or "")
    return match and f"rs_{match[1]}"


def _check_pairing(items, on_server):
    called, waiting = set(), set()
    for item in items:
        kind = item.get("type") or ""
        call_id = item.get("call_id") or (kind == "local_shell_call_output" and item["id"])
        if call_id and kind.endswith("_call"):
            called.add(call_id)
            waiting.add(call_id)
        elif call_id and kind.endswith("_output"):
            if call_id not in called and not on_server:
                raise refuse("pairing", f"No tool call found for function call output with call_id {call_id}.")
            waiting.discard(call_id)
    if waiting:
        raise refuse("pairing", f"No tool output found for function call {min(waiting)}.")


def _encrypt(serial):
    return _OURS + serial + hashlib.sha256(serial.encode()).hexdigest()


def reply_body(outcome, settings):
    reply, serial, output = outcome.reply, outcome.serial, []
    stem = serial + ("n" if reply.thinking is None else "r")
    if reply.thinking is not None:
        summary = [{"type": "summary_text", "text": reply.thinking}] if reply.thinking else []
        output.append(
            {"type": "reasoning", "id": f"rs_{serial}", "summary": summary, "encrypted_content": _encrypt(serial)}
        )
    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}
        output.append(
            {"type": "message", "id": f"msg_{stem}0", "role": "assistant", "status": "completed", "content": [part]}
        )
    for index, (call_id, call) in enumerate(outcome.calls("call")):
        fields = {"call_id": call_id, "name": call.name, "arguments": call.json, "status": "completed"}
        output.append({"type": "function_call", "id": f"fc_{stem}{index}", **fields})
    reason = None if settings.hide_cap else _INCOMPLETE.get(reply.finish)
    usage = {
        "input_tokens": outcome.input_tokens,
        "input_tokens_details": {"cached_tokens": outcome.cached, "cache_write_tokens": 0},
        "output_tokens": outcome.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": outcome.input_tokens + outcome.output_tokens,
    }
    return {
        **_response(f"resp_{serial}", outcome.request.model),
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "output": output,
        "usage": outcome.usage(usage),
    }


def _response(response_id, model):
    return {
        "id": response_id,
        "object": "response",
        "created_at": 1_700_000_000,
        "model": model,
        "status": "in_progress",
        "output": [],
        "error": None,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }


def _numbered(steps):
    return [{"type": f"response.{name}", "sequence_number": n, **fields} for n, (name, fields) in enumerate(steps)]


def _opening(response):
    return [("created", {"response": response}), ("in_progress", {"response": response})]


def events(whole, body):
    steps = _opening(_response(whole["id"], whole["model"]))
    for index, item in enumerate(whole["output"]):
        empty, inner = _item_steps(item)
        steps.append(("output_item.added", {"output_index": index, "item": {**item, **empty}}))
        steps += [(name, {"output_index": index, "item_id": item["id"], **fields}) for name, fields in inner]
        steps.append(("output_item.done", {"output_index": index, "item": item}))
    return _numbered([*steps, (whole["status"], {"response": whole})])


def _item_steps(item):
    if item["type"] == "function_call":
        deltas = [("function_call_arguments.delta", {"delta": piece}) for piece in pieces(item["arguments"])]
        done = ("function_call_arguments.done", {"arguments": item["arguments"], "name": item["name"]})
        return {"arguments": "", "status": "in_progress"}, [*deltas, done]
    if item["type"] == "message":
        steps = _part_steps(item["content"], "content_part", "output_text", content_index=0, logprobs=[])
        return {"content": [], "status": "in_progress"}, steps
    steps = _part_steps(item["summary"], "reasoning_summary_part", "reasoning_summary_text", summary_index=0)
    return {"summary": [], "encrypted_content": None}, steps


def _part_steps(parts, part_name, text_name, **place):
    for part in parts:
        yield f"{part_name}.added", {**place, "part": {**part, "text": ""}}
        yield from ((f"{text_name}.delta", {**place, "delta": piece}) for piece in pieces(part["text"]))
        yield f"{text_name}.done", {**place, "text": part["text"]}
        yield f"{part_name}.done", {**place, "part": part}


def error_events(error):
    response = _response("resp_failed", "fake")
    failed = {**response, "status": "failed", "error": error.get("error", error)}
    return _numbered([*_opening(response), ("failed", {"response": failed})])


def said(whole):
    return whole["output"]
