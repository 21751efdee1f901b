"""The shapes and wordings of errors, and the rules that more than one API shares."""

from itertools import pairwise

_ANTHROPIC_TYPES = {
    401: "authentication_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    529: "overloaded_error",
}
_OPENAI_TYPES = {429: "rate_limit_exceeded", 500: "server_error"}


class Refused(Exception):
    """`rule` names the rule that was broken: "overflow", "pairing", "signature" and so on."""

    def __init__(self, rule, body, status_code=400):
        super().__init__(f"{rule}: {status_code} {body}")
        self.rule, self.body, self.status_code = rule, body, status_code


def envelope(api, message, status=400, code=None, param=None):
    if api == "anthropic":
        kind = _ANTHROPIC_TYPES.get(status, "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}
    kind = _OPENAI_TYPES.get(status)
    return {
        "error": {"message": message, "type": kind or "invalid_request_error", "param": param, "code": code or kind}
    }


def refusal(api, rule, message, status=400, **fields):
    return Refused(rule, envelope(api, message, status, **fields), status)


def check_alternation(api, roles):
    turns = roles[1:] if roles[0] in ("system", "developer") else roles
    if "system" in turns or "developer" in turns:
        raise refusal(api, "alternation", "System message must be at the beginning.")
    if turns[:1] != ["user"] or any(one == other != "tool" for one, other in pairwise(turns)):
        raise refusal(api, "alternation", "Conversation roles must alternate user/assistant/user/assistant/...")


def _coded(message):
    return envelope("chat", message, code="context_length_exceeded", param="messages")


# Each takes the input's size, the window and the output cap.
OVERFLOWS = {
    "chat": lambda size, window, cap: _coded(
        f"This model's maximum context length is {window} tokens. However, your messages resulted in {size} tokens. "
        "Please reduce the length of the messages."
    ),
    "chat_configured": lambda size, window, cap: _coded(
        f"Input tokens exceed the configured limit of {window} tokens. Your messages resulted in {size} tokens."
    ),
    "responses": lambda size, window, cap: _coded(
        "Your input exceeds the context window of this model. Please adjust your input and try again."
    ),
    "anthropic": lambda size, window, cap: envelope(
        "anthropic", f"prompt is too long: {size} tokens > {window} maximum"
    ),
    "anthropic_old": lambda size, window, cap: envelope(
        "anthropic", f"input length and `max_tokens` exceed context limit: {size} + {cap} > {window}"
    ),
    "gemini": lambda size, window, cap: {
        "error": {
            "code": 400,
            "message": f"The input token count ({size}) exceeds the maximum number of tokens allowed ({window}).",
            "status": "INVALID_ARGUMENT",
        }
    },
    "deepseek": lambda size, window, cap: envelope(
        "chat",
        f"This model's maximum context length is {window} tokens. However, you requested {size + cap} tokens "
        f"({size} in the messages, {cap} in the completion).",
    ),
    "vllm": lambda size, window, cap: envelope(
        "chat",
        f"This model's maximum context length is {window} tokens. However, you requested {cap} output tokens "
        f"and your prompt contains at least {max(window - cap, 0) + 1} input tokens.",
    ),
    "mistral": lambda size, window, cap: {
        "object": "error",
        "message": f"Prompt contains {size} tokens and 0 draft tokens, "
        f"too large for model with {window} maximum context length",
        "type": "invalid_request_invalid_args",
    },
    "llama.cpp": lambda size, window, cap: {
        "error": {
            "code": 400,
            "message": f"request ({size} tokens) exceeds the available context size ({window} tokens)",
            "type": "exceed_context_size_error",
            "n_prompt_tokens": size,
            "n_ctx": window,
        }
    },
    "lmstudio": lambda size, window, cap: {
        "error": "The number of tokens to keep from the initial prompt is greater than the context length"
    },
    "openrouter": lambda size, window, cap: {
        "error": {
            "code": 400,
            "message": f"This endpoint's maximum context length is {window} tokens. However, you requested about "
            f"{size + cap} tokens ({size} of text input, {cap} in the output).",
            "metadata": {"error_type": "context_length_exceeded"},
        }
    },
    "bedrock": lambda size, window, cap: {"message": "Input is too long for requested model."},
}
CAP_COUNTS = {"anthropic_old", "deepseek", "vllm", "mistral", "openrouter"}  # the cap must fit the window too
