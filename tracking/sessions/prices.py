"""What some usage cost: as reported, else by the user's own price, else by the list price."""

from datetime import datetime
from typing import NamedTuple

from effortgate.tracking.basics.names import canonical_model
from effortgate.tracking.sessions.price_list import Rates, list_price
from effortgate.tracking.sessions.settings import Price, Settings
from effortgate.tracking.sessions.usage import Usage

_USUAL_FACTORS = {"speed=fast": 2.0, "service_tier=flex": 0.5, "processing=batch": 0.5}
"""How much dearer a variant is, for a model whose own rate for it is not listed."""
_USUAL_SEARCH_USD = 0.01


class Cost(NamedTuple):
    usd: float
    whole: bool = True
    """False where a surcharge is missing from it."""


def cost_of(usage: Usage, at: datetime | None, settings: Settings) -> Cost | None:
    """None where the model has no price."""
    if usage.reported_cost is not None:
        return Cost(usage.reported_cost)
    model = canonical_model(usage.model, settings.aliases)
    own_price = _own_price(model, settings)
    if own_price is None and usage.list_cost is not None:
        return Cost(usage.list_cost)

    listed = list_price(model, at) if own_price is None or usage.searches else None
    if own_price is not None:
        standard = _own_cost(usage, own_price)
    elif listed is not None:
        standard = listed.tiers[0].cost(usage)
    else:
        standard = None
    if standard is None:
        return None
    per_search = listed.per_search if listed and listed.per_search is not None else _USUAL_SEARCH_USD
    factor = _factor(model, usage.variant)
    return Cost(standard * (factor or 1.0) + usage.searches * per_search, whole=factor is not None)


def _own_price(model: str | None, settings: Settings) -> Price | None:
    for name, price in settings.prices.items():
        if canonical_model(name, settings.aliases) == model:
            return price
    return None


def _own_cost(usage: Usage, price: Price) -> float | None:
    if (usage.cache_read and price.cache_read is None) or (usage.cache_write and price.cache_write is None):
        return None
    write = price.cache_write or 0.0
    write_1h = write if price.cache_write_1h is None else price.cache_write_1h
    return Rates(0, price.input, price.output, price.cache_read or 0.0, write, write_1h).cost(usage)


def _factor(model: str | None, variant: str | None) -> float | None:
    """A variant's price as a multiple of the standard one, or None if that is unknown."""
    if variant is None:
        return 1.0
    standard, varied = list_price(model, None), list_price(model, None, variant)
    if standard and varied and standard.tiers[0].output:
        return varied.tiers[0].output / standard.tiers[0].output
    return _USUAL_FACTORS.get(variant)
