"""What a model's name says about its tokenizer and its window."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

CLAUDE = 1.3
CLAUDE_SINCE_4_7 = 1.7
_CLAUDE_NAME = re.compile(r"claude|(?:^|/)(?:opus|sonnet|haiku|fable|mythos)\b")
_VERSION = re.compile(r"\D*(\d\d?)(?:[-.](\d\d?))?(?!\d)")
_OTHER_FAMILIES = {"deepseek": 1.1}

# What gateways and clouds put before a vendor's own name. A local server's prefix is not here: it sets its own window.
_ROUTE = re.compile(
    r"(?:(?:openrouter|bedrock|vertex_ai|azure|openai|anthropic|google|gemini|models|deepseek|mistral|mistralai|xai"
    r"|x-ai|moonshotai)[/:])*(?:(?:\w+\.)?anthropic\.)?"
)
_BEDROCK_REVISION = re.compile(r"-v\d(?::\d)?$")
# The table counts 128,000 tokens of output into these windows, and the input may not use them.
_GPT_INPUT_LIMITS = {400_000: 272_000, 1_000_000: 922_000, 1_050_000: 922_000}
_GPT_CHAT_WINDOW = 128_000  # the table files these under their larger namesakes
_MISSING = dict.fromkeys(("gemini-2.5-pro", "gemini-3-pro-preview", "gemini-3.1-pro-preview"), 1_048_576)


@lru_cache(maxsize=256)
def family_scale(model: str | None) -> float:
    """The provider's tokens for each one that `estimate_text` counts, until its reported usage says better."""
    name = (model or "").lower()
    if claude := _CLAUDE_NAME.search(name):
        version = _VERSION.match(name, claude.end())
        is_older = version and (int(version[1]), int(version[2] or 0)) < (4, 7)
        return CLAUDE if is_older else CLAUDE_SINCE_4_7
    return next((scale for family, scale in _OTHER_FAMILIES.items() if family in name), 1.0)


def table_entry(model: str) -> "ModelInfo | None":
    """What genai-prices lists for this hosted model, or None for a name that it does not know."""
    name = _bare_name(model)
    if ":" in name or "/" in name:  # a local model's tag or repository
        return None

    from genai_prices import Usage, calc_price

    try:
        entry = calc_price(Usage(), name).model
    except LookupError:
        return None
    is_another_model = re.match(re.escape(entry.id) + r"(\d|-distill)", name)  # the table matches by prefix
    return None if is_another_model else entry


@lru_cache(maxsize=256)
def table_window(model: str) -> int | None:
    """The most input that this hosted model takes, or None for a name that the table does not know."""
    entry, name = table_entry(model), _bare_name(model)
    window = (entry.context_window or _MISSING.get(entry.id)) if entry else None
    if window and re.match(r"gpt-[5-9]", name):
        return _GPT_CHAT_WINDOW if "-chat" in name else _GPT_INPUT_LIMITS.get(window, window)
    return window


def _bare_name(model: str) -> str:
    return _BEDROCK_REVISION.sub("", _ROUTE.sub("", model.lower(), count=1))
