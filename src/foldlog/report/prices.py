"""What tokens cost: US dollars where genai-prices knows the model, else token equivalents."""

from bisect import bisect_left
from datetime import UTC, datetime
from typing import Any, NamedTuple

from foldlog.meter.models import table_entry


class Rates(NamedTuple):
    """For one token."""

    plain: float
    cache_read: float
    cache_write: float
    output: float


class Prices(NamedTuple):
    is_money: bool
    rates: tuple[Rates, ...]
    tier_starts: tuple[int, ...] = ()  # a request above one of these pays the next rates, for all of its tokens

    def at(self, input_tokens: float) -> Rates:
        return self.rates[bisect_left(self.tier_starts, input_tokens)]


TOKEN_EQUIVALENTS = Prices(False, (Rates(plain=1, cache_read=0.1, cache_write=1.25, output=5),))


def prices_of(model: str | None) -> Prices:
    entry = table_entry(model) if model else None
    listed = entry.get_prices(datetime.now(UTC)) if entry else None
    if listed is None or not listed.input_mtok:
        return TOKEN_EQUIVALENTS
    plain = listed.input_mtok
    prices = plain, listed.cache_read_mtok or plain, listed.cache_write_mtok or plain, listed.output_mtok or 0
    starts = sorted({tier.start for price in prices for tier in getattr(price, "tiers", ())})
    rates = [Rates(*(_per_token(price, start + 1) for price in prices)) for start in (0, *starts)]
    return Prices(True, tuple(rates), tuple(starts))


def _per_token(price: Any, input_tokens: int) -> float:
    reached = [tier.price for tier in getattr(price, "tiers", ()) if input_tokens > tier.start]
    return float(reached[-1] if reached else getattr(price, "base", price)) / 1e6
