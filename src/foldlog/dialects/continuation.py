"""A summary request that extends the conversation's own, so that the provider reads it from its prompt cache.

What the cache is keyed on stays as it is: model, system prompt, tools, thinking settings and messages.
"""

from typing import Any

from foldlog.dialects import dialect_named
from foldlog.dialects.envelope import Envelope
from foldlog.dialects.markers import marked, marker_of
from foldlog.jsonio import Json

# These shape or stop the conversation's own answer, and would do the same to a summary.
_SHAPING = {
    *("response_format", "output_format", "stop", "stop_sequences", "n", "prediction", "logit_bias"),
    *("logprobs", "top_logprobs", "audio", "modalities", "background", "stream_options"),
    *("grammar", "json_schema", "structured_outputs", "guided_json", "guided_regex", "guided_choice", "guided_grammar"),
}
_FORMAT_HOLDERS = ("text", "output_config")
_CHOICES = ("tool_choice", "function_call")
_CHAT_CAPS = ("max_completion_tokens", "max_tokens")


def continued(api: str, prefix: Json, instruction: str, settings: Json) -> Json:
    """`settings` are the fields of a summary call on its own: its cap, streaming and storage."""
    body = {name: value for name, value in prefix.items() if name not in _SHAPING}
    for name in _CHOICES:  # a choice that forces nothing stays, because changing it costs Anthropic's cache
        choice = body.get(name)
        if (choice.get("type") if isinstance(choice, dict) else choice) not in ("auto", "none"):
            body.pop(name, None)
    for name in _FORMAT_HOLDERS:
        if isinstance(holder := body.pop(name, None), dict) and holder.keys() - {"format"}:
            body[name] = {key: value for key, value in holder.items() if key != "format"}

    envelope = Envelope(body)
    settings = {name: value for name, value in settings.items() if name != envelope.key}
    if api == "chat" and (own := next((name for name in _CHAT_CAPS if body.get(name)), None)):
        settings = {own if name in _CHAT_CAPS else name: value for name, value in settings.items()}
    if api == "anthropic" and envelope.needs_thinking:  # the cap must stay above the thinking budget
        settings["max_tokens"] = max(settings["max_tokens"], envelope.output_cap or 0)
    return {**envelope.with_history(_instructed(api, envelope.history, instruction)), **settings}


def with_breakpoint(api: str, prefix: Json, whole: Json) -> Json:
    """A cache is read only up to a marker. The cut removed the request's last one, so it moves to the cut."""
    envelope = Envelope(prefix)
    kept, given = (list(filter(None, map(marker_of, part.history))) for part in (envelope, Envelope(whole)))
    *earlier, last = envelope.history
    if len(kept) >= len(given) or marker_of(last):
        return prefix
    moved: Json = envelope.with_history([*earlier, marked(last, given[-1], dialect_named(api).text_part)])
    return moved


def _instructed(api: str, messages: list[Any], instruction: str) -> list[Any]:
    dialect, end = dialect_named(api), len(messages)
    while api == "anthropic" and end > 1 and messages[end - 1].get("role") == "system":
        end -= 1  # no user message may follow one
    last = messages[end - 1]
    if last.get("role") != "user" or api == "responses":
        return [*messages[:end], dialect.user_message(instruction), *messages[end:]]
    content = last["content"]  # strict templates refuse two user messages in a row
    if isinstance(content, str) and api == "chat":
        content = f"{content}\n\n{instruction}"
    else:
        parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
        content = [*parts, {"type": "text", "text": instruction}]
    return [*messages[: end - 1], {**last, "content": content}, *messages[end:]]
