"""Prices per model: the settings first, then the offline tables of genai-prices. An unknown price is None."""

from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from effortgate.tracking.basics.names import canonical_model
from effortgate.tracking.basics.times import now
from effortgate.tracking.sessions.record import Usage
from effortgate.tracking.sessions.settings import Price, Settings

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

MILLION = 1e6


class Rates(NamedTuple):
    """Dollars for a million tokens, for prompts longer than `above`."""

    above: int
    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float

    def cost(self, usage: Usage) -> float:
        return (
            usage.input * self.input
            + usage.output * self.output
            + usage.cache_read * self.cache_read
            + (usage.cache_write - usage.cache_write_1h) * self.cache_write
            + usage.cache_write_1h * self.cache_write_1h
        ) / MILLION


def list_rates(model: str | None, at: datetime | None) -> tuple[Rates, ...]:
    """A model's list prices at a time, from the shortest prompts up. Empty where they are unknown.

    `genai_prices.calc_price` takes too long to call for every reply, so its rates are read once and applied here.
    """
    info = _model_info(model) if model else None
    if info is None:
        return ()
    price = info.get_prices(at or now())
    if id(price) not in _tiers:
        _tiers[id(price)] = price, _read_tiers(price)
    return _tiers[id(price)][1]


_tiers: dict[int, tuple["ModelPrice", tuple[Rates, ...]]] = {}


@lru_cache(maxsize=1024)
def _model_info(model: str) -> "ModelInfo | None":
    import genai_prices

    name = canonical_model(model, {}) or model
    provider, _, routed = name.partition("/")
    attempts = [(routed.partition("@")[0], provider), (name, "openrouter")] if routed else [(name, None)]
    for reference, provider_id in attempts:
        try:
            return genai_prices.calc_price(genai_prices.Usage(), reference, provider_id=provider_id).model
        except LookupError:
            continue
    return None


def _read_tiers(price: "ModelPrice") -> tuple[Rates, ...]:
    from genai_prices.types import TieredPrices

    if price.input_mtok is None or price.output_mtok is None:
        return ()
    write = price.input_mtok if price.cache_write_mtok is None else price.cache_write_mtok
    columns = (
        price.input_mtok,
        price.output_mtok,
        price.input_mtok if price.cache_read_mtok is None else price.cache_read_mtok,
        write,
        write if price.cache_write_1h_mtok is None else price.cache_write_1h_mtok,
    )
    steps = [
        {0: column.base} | {tier.start: tier.price for tier in column.tiers}
        if isinstance(column, TieredPrices)
        else {0: column}
        for column in columns
    ]
    return tuple(
        Rates(start, *(float(step[max(s for s in step if s <= start)]) for step in steps))
        for start in sorted({start for step in steps for start in step})
    )


def cost_of(usage: Usage, at: datetime | None, settings: Settings) -> float | None:
    """What some usage cost: as reported, else by the user's own price, else by the list price."""
    if usage.reported_cost is not None:
        return usage.reported_cost
    model = canonical_model(usage.model, settings.aliases)
    for name, price in settings.prices.items():
        if canonical_model(name, settings.aliases) == model:
            return _own_cost(usage, price)
    if usage.list_cost is not None:
        return usage.list_cost
    tiers = list_rates(model, at)
    return tiers[0].cost(usage) if tiers else None


def _own_cost(usage: Usage, price: Price) -> float | None:
    if (usage.cache_read and price.cache_read is None) or (usage.cache_write and price.cache_write is None):
        return None
    write = price.cache_write or 0.0
    hour = write if price.cache_write_1h is None else price.cache_write_1h
    return Rates(0, price.input, price.output, price.cache_read or 0.0, write, hour).cost(usage)
