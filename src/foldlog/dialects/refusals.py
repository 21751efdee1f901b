"""Reads a provider's error: is it one that a different history would cure?

An error is reduced to its statuses and its wording, and the wording is matched against `_RULES`.
Only the fields that state the error are read, since other fields may echo the conversation.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from foldlog import jsonio

_Kind = Literal["overflow", "signature", "thinking_required"]


class Refusal(Struct, frozen=True):
    kind: _Kind
    window: int | None = None
    input_tokens: int | None = None  # without the completion; from some servers only a lower bound


# <window> and <input> are numbers; so are <total> and <output>, whose difference is the input.
# The first kind with a matching row wins, and all of its matching rows give numbers.
_RULES: dict[_Kind, tuple[str, ...]] = {
    "signature": (r"invalid `?signature`? in `?(?:redacted_)?thinking`? block",),
    "thinking_required": (r"expected `?thinking`? or `?redacted_thinking`?",),
    "overflow": (
        # OpenAI, and those that borrow its words: DeepSeek, vLLM, OpenRouter
        r"context_length_exceeded",
        r"exceeds the context window",
        r"maximum context length is <window> tokens",
        r"input tokens exceed the configured limit of <window> tokens",
        r"your messages resulted in <input> tokens",
        r"you requested (?:about )?<total> tokens \([^)]{0,200}?\b<output> (?:in|for) the (?:completion|output)\)",
        r"you requested (?:about )?<input> tokens \((?![^)]{0,200}(?:completion|output))",
        r"your (?:prompt contains|request has) (?:at least )?<input> input tokens",
        # Anthropic, Bedrock
        r"prompt is too long(?:: <input> tokens > <window> maximum)?",
        r"input length and `?max_tokens`? exceed context limit(?:: <input> \+ \d+ > <window>)?",
        r"input is too long for requested model",
        # Gemini
        r"input token count (?:\(<input>\) )?exceeds the maximum number of tokens allowed(?: \(?<window>)?",
        # Mistral
        r"prompt contains <input> tokens.{0,40}too large for model with <window> maximum context length",
        # llama.cpp
        r"exceed_context_size_error",
        r"(?:request \(<input> tokens\) )?exceeds the available context size(?: \(<window> tokens\))?",
        r"^n_ctx=<window>$",
        r"^n_prompt_tokens=<input>$",
        # LM Studio
        r"greater than the context length",
        r"trying to keep the first <input> tokens",
        r"loaded with (?:a )?context length of only <window> tokens",
        r"n_keep[ :(]+<input>\)? ?>= n_ctx[ :(]+<window>",
        r"context size has been exceeded",
        # Ollama
        r"(?:prompt is longer than|input length exceeds) the context length",
    ),
}
_NUMBER = r"(?P<\1>\\d{1,3}(?:,\\d{3}){1,3}|\\d{1,12})"
_PATTERNS = {kind: [re.sub(r"<(\w+)>", _NUMBER, row) for row in rows] for kind, rows in _RULES.items()}

# Credentials, credit and load: no smaller request helps, whatever the wording says of tokens.
_OTHER_STATUSES = {401, 402, 403, 429, 529}
_OTHER_CODES = re.compile(r"^(?:rate_limit_\w+|ThrottlingException|RESOURCE_EXHAUSTED)$", re.MULTILINE)

_STATING_FIELDS = ("error", "response", "metadata", "raw", "detail", "message", "code", "type", "error_type", "status")
_BEDROCK_FIELDS = ("Error", "Code", "Message")
_NUMBER_FIELDS = ("n_ctx", "n_prompt_tokens")
_MAX_DEPTH = 10


def read_refusal(error: object, status: int | None = None) -> Refusal | None:
    """`error` is an exception, an HTTP response, or a body or stream event, parsed or not."""
    chain = _causes(error)
    statuses = [status, *map(_status, chain), *(_status(getattr(link, "response", None)) for link in chain)]
    if _OTHER_STATUSES.intersection(statuses):
        return None
    # An exception's own text may quote its whole body, so it is read only where there is no body.
    bodies = [body for body in map(_body, chain) if body] or [str(link) for link in chain if _is_exception(link)]
    wording = "\n".join(_statements(bodies, 0))
    if _OTHER_CODES.search(wording):
        return None
    for kind, patterns in _PATTERNS.items():
        matches = [match for row in patterns if (match := re.search(row, wording, re.IGNORECASE | re.MULTILINE))]
        if matches:
            return _refusal(kind, matches)
    return None


def _refusal(kind: _Kind, matches: list[re.Match[str]]) -> Refusal:
    found = {name: int(text.replace(",", "")) for match in matches for name, text in match.groupdict().items() if text}
    size = found["total"] - found["output"] if "total" in found else found.get("input", 0)
    return Refusal(kind, found.get("window") or None, size if size > 0 else None)


def _is_exception(value: object) -> bool:
    return isinstance(value, BaseException)


def _causes(error: object) -> list[object]:
    chain = [error]
    while len(chain) < _MAX_DEPTH and (cause := getattr(chain[-1], "__cause__", None)) is not None:
        chain.append(cause)
    return chain


def _status(value: object) -> int | None:
    status = getattr(value, "status_code", None)
    return status if isinstance(status, int) else None


def _body(value: object) -> object:
    if _is_exception(value):
        return getattr(value, "body", None) or _body(getattr(value, "response", None))
    if _status(value) is None:
        return value
    with suppress(RuntimeError):  # a streamed response that nobody has read
        return getattr(value, "content", None)
    return None


def _statements(value: object, depth: int) -> Iterator[str]:
    if value is None or isinstance(value, int | float) or depth > _MAX_DEPTH:
        return
    if isinstance(value, bytes | bytearray):
        value = value.decode("utf-8-sig", "replace")
    if isinstance(value, str):
        parsed = _parse(value)
        yield from [value] if parsed is None else _statements(parsed, depth + 1)
    elif isinstance(value, list):
        for item in value:
            yield from _statements(item, depth + 1)
    else:
        fields = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
        yield from (f"{name}={fields[name]}" for name in _NUMBER_FIELDS if fields.get(name))
        for name in _STATING_FIELDS + _BEDROCK_FIELDS:
            yield from _statements(fields.get(name), depth + 1)


def _parse(text: str) -> object:
    """The JSON in a text, or the payloads of an event stream; None for prose."""
    if text.lstrip().startswith(("event:", "data:", ":")):
        return re.findall(r"^(?:data|error):(.*)", text, re.MULTILINE)
    try:
        return jsonio.decode(text)
    except ValueError:
        return None
