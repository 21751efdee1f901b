"""What a model's name says about its tokenizer and its window."""

from functools import lru_cache


@lru_cache(maxsize=256)
def family_scale(model: str | None) -> float:
    return 1.3 if model and "claude" in model.lower() else 1.0


@lru_cache(maxsize=256)
def table_window(model: str) -> int | None:
    from genai_prices import Usage, calc_price

    try:
        return calc_price(Usage(), model).model.context_window
    except LookupError:
        return None
