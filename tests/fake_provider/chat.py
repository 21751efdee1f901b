"""Chat Completions: its rules and its replies."""

from functools import partial

from .refusals import Refused, check_alternation, refusal
from .script import pieces
from .tokens import Unit, tool_units

refuse = partial(refusal, "chat")
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_FINISHES = {"stop": "stop", "length": "length", "tool_call": "tool_calls", "refused": "content_filter"}
_THOUGHT = "ZmFrZSB0aG91Z2h0"


def cap(body, settings):
    newer = None if settings.cap_rule == "ollama" else body.get("max_completion_tokens")
    return newer or body.get("max_tokens")


def units(body):
    messages = [Unit(message, fixed=message["role"] in ("system", "developer")) for message in body["messages"]]
    return tool_units(body.get("tools")) + messages


def check(body, headers, settings):
    messages = body["messages"]
    _check_fields(body, settings)
    for index, message in enumerate(messages):
        if message["role"] not in _ROLES:
            raise refuse("shape", f"Invalid value: '{message['role']}'.", param=f"messages[{index}].role")
        for name in ("tool_calls", "content"):
            _check_not_empty(message, name, f"messages[{index}].{name}")
        if all(message.get(name) is None for name in ("content", "tool_calls", "function_call", "refusal", "audio")):
            raise refuse("empty", "Invalid value for 'content': expected a string, got null.")
    _check_pairing(messages)
    if settings.alternate:
        check_alternation("chat", [message["role"] for message in messages])
    if settings.deepseek:
        _check_reasoning_content(body)
    if settings.gemini:
        _check_thought_signatures(messages)


def _check_not_empty(holder, name, path):
    if holder.get(name) == []:
        wording = f"Invalid '{path}': empty array. Expected an array with minimum length 1."
        raise refuse("empty", wording, code="empty_array", param=path)


def _check_fields(body, settings):
    for name in ("messages", "tools"):
        _check_not_empty(body, name, name)
    if body.get("tool_choice") and not body.get("tools"):
        raise refuse("shape", "'tool_choice' is only allowed when 'tools' are specified.", param="tool_choice")
    if body.get("stream_options") and not body.get("stream"):
        raise refuse("shape", "The 'stream_options' parameter is only allowed when 'stream' is enabled.")
    if settings.cap_rule == "openai" and "max_tokens" in body:
        wording = (
            "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
        )
        raise refuse("cap", wording, code="unsupported_parameter", param="max_tokens")
    extra = [name for name in ("max_completion_tokens", "stream_options") if name in body]
    if settings.cap_rule == "mistral" and extra:
        detail = [
            {"type": "extra_forbidden", "loc": ["body", name], "msg": "Extra inputs are not permitted"}
            for name in extra
        ]
        raise Refused("cap", {"object": "error", "message": {"detail": detail}, "type": "invalid_request_error"}, 422)


def _check_pairing(messages):
    waiting = []
    for index, message in enumerate([*messages, {"role": "end"}]):
        if message["role"] == "tool":
            if message.get("tool_call_id") not in waiting:
                wording = "messages with role 'tool' must be a response to a preceeding message with 'tool_calls'."
                raise refuse("pairing", f"Invalid parameter: {wording}", param=f"messages.[{index}].role")
            waiting.remove(message["tool_call_id"])
        elif waiting:
            raise refuse(
                "pairing",
                "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
                f"'tool_call_id'. The following tool_call_ids did not have response messages: {', '.join(waiting)}",
                param="messages",
            )
        else:
            waiting = [call["id"] for call in message.get("tool_calls") or ()]


def _check_reasoning_content(body):
    for message in body["messages"]:
        needed = message["role"] == "assistant" and (body.get("tools") or message.get("tool_calls"))
        if needed and message.get("reasoning_content") is None:
            raise refuse("reasoning", "The `reasoning_content` in the thinking mode must be passed back to the API.")


def _check_thought_signatures(messages):
    roles = [message["role"] for message in messages]
    for index, message in enumerate(messages):
        if not message.get("tool_calls"):
            continue
        if index == 0 or roles[index - 1] not in ("user", "tool"):
            wording = "function call turn comes immediately after a user turn or after a function response turn."
            raise refuse("order", f"Please ensure that {wording}")
        signature = message["tool_calls"][0].get("extra_content", {}).get("google", {}).get("thought_signature")
        if not signature and "user" not in roles[index:]:
            raise refuse("reasoning", "Function call is missing a thought_signature in functionCall parts.")


def reply_body(outcome, settings):
    reply = outcome.reply
    message = {"role": "assistant", "content": reply.text or (None if reply.calls else "")}
    if reply.thinking is not None or settings.deepseek:
        message["reasoning_content"] = reply.thinking or ""
    if reply.calls:
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": call.name, "arguments": call.json}}
            for call_id, call in outcome.calls("call")
        ]
        if settings.gemini:
            message["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": _THOUGHT}}
    usage = {
        "prompt_tokens": outcome.input_tokens,
        "completion_tokens": outcome.output_tokens,
        "total_tokens": outcome.input_tokens + outcome.output_tokens,
        "prompt_tokens_details": {"cached_tokens": outcome.cached},
    }
    return {
        "id": f"chatcmpl-{outcome.serial}",
        "object": "chat.completion",
        "created": 1_700_000_000,
        "model": outcome.request.model,
        "choices": [{"index": 0, "message": message, "finish_reason": _FINISHES[reply.finish], "logprobs": None}],
        "usage": outcome.usage(usage),
    }


def events(whole, body):
    head = {**whole, "object": "chat.completion.chunk", "usage": None}
    message = whole["choices"][0]["message"]

    def chunk(finish=None, **delta):
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk(role="assistant", content="")
    if "reasoning_content" in message:
        yield from (chunk(reasoning_content=piece) for piece in pieces(message["reasoning_content"]) or [""])
    yield from (chunk(content=piece) for piece in pieces(message["content"] or ""))
    for index, call in enumerate(message.get("tool_calls", ())):
        yield chunk(tool_calls=[{**call, "index": index, "function": {**call["function"], "arguments": ""}}])
        for piece in pieces(call["function"]["arguments"]):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    yield chunk(whole["choices"][0]["finish_reason"])
    if whole["usage"] and (body.get("stream_options") or {}).get("include_usage"):
        yield {**head, "choices": [], "usage": whole["usage"]}
    yield "[DONE]"


def error_events(error):
    return [error if "error" in error else {"error": error}]


def said(whole):
    return [whole["choices"][0]["message"]]
