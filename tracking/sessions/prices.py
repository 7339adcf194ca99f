"""What some usage cost: as reported, else by the user's own price, else by the list price.

List prices come from the offline tables of genai-prices. Its `calc_price` takes too long to call for every reply, so
its rates are read once and applied here.
"""

import re
import zlib
from datetime import date, datetime, time
from decimal import Decimal
from functools import cache, lru_cache
from importlib.util import find_spec
from itertools import groupby, takewhile
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from effortgate.tracking.basics.names import canonical_model
from effortgate.tracking.basics.times import now
from effortgate.tracking.sessions.record import Usage
from effortgate.tracking.sessions.settings import Price, Settings

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, TieredPrices

COST_DIGITS = 10
"""Costs are rounded to this, so that the order of a sum does not show."""
_USUAL_FACTORS = {"speed=fast": 2.0, "service_tier=flex": 0.5, "processing=batch": 0.5, "inference_geo=us": 1.1}
"""How much dearer a variant is, for a model whose own rate for it is not listed."""
_UNLISTED_FACTORS = {("claude-opus-4-6", "speed=fast"): 6.0, ("claude-opus-4-7", "speed=fast"): 6.0}
"""Rates that are no longer on offer, and so not in the list."""
_BEDROCK_ID = re.compile(r"(?:^|/)((?:[a-z-]+\.)?anthropic\.claude[^/\[]*)")
"""Its prefix says where it runs, and one region costs more than `global`."""
_USUAL_SEARCH_USD = 0.01
_MILLION = 1e6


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
        ) / _MILLION


class ListPrice(NamedTuple):
    tiers: tuple[Rates, ...]
    """From the shortest prompts up."""
    per_search: float | None


class Cost(NamedTuple):
    usd: float
    whole: bool = True
    """False where a surcharge is missing from it."""
    reported: bool = False


def cost_of(usage: Usage, at: datetime | None, settings: Settings) -> Cost | None:
    """None where the model has no price."""
    if usage.reported_cost is not None and not (usage.at_clients_prices and settings.prices):
        return Cost(usage.reported_cost, reported=True)
    model = canonical_model(usage.model, settings.aliases)
    own_price = _own_price(model, settings)
    if own_price is None and usage.reported_cost is not None:
        return Cost(usage.reported_cost, reported=True)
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
    factors = [_USUAL_FACTORS.get(part) for part in variant.split(",")]
    return None if None in factors else prod(filter(None, factors))


_standard_prices: dict[int, tuple["ModelPrice", ListPrice | None]] = {}
"""By the identity of the tables' own object, which cannot be hashed. It is held, so that no other gets its identity."""


@cache
def price_list_version() -> str:
    """Changes when the installed tables do. It does not load them, which is slow."""
    package = find_spec("genai_prices")
    assert package is not None and package.origin is not None
    return f"{zlib.crc32(Path(package.origin).with_name('data.py').read_bytes()):08x}"


def list_price(model: str | None, at: datetime | None, variant: str | None = None) -> ListPrice | None:
    """A model's price at a time. None where the tables lack the model, or nothing is known of this variant."""
    if not model:
        return None
    moment = at or now()
    # Some providers are cheaper at certain hours, which begin on the hour or the half hour.
    return _list_price(model, moment.date(), time(moment.hour, moment.minute // 30 * 30, tzinfo=moment.tzinfo), variant)


@cache
def likely_price(model: str) -> Price | None:
    """For a model that is too new to be listed: that of the dearest among those whose names begin most like it."""
    from genai_prices.data import providers

    def words_in_common(other: str) -> int:
        pairs = zip(re.split(r"[-.]", model), re.split(r"[-.]", other), strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

    names = {info.id for provider in providers for info in provider.models if words_in_common(info.id)}
    for _, alike in groupby(sorted(names, key=words_in_common, reverse=True), words_in_common):
        if rates := [price.tiers[0] for name in alike if (price := list_price(name, None))]:
            return Price(*max(rates, key=lambda each: (each.output, each))[1:])
    return None


@lru_cache(maxsize=2**16)
def _list_price(model: str, day: date, time_of_day: time, variant: str | None) -> ListPrice | None:
    info = _model_info(model)
    if info is None:
        return None
    at = datetime.combine(day, time_of_day)
    standard = _standard_price(info.get_prices(at))
    if variant is None or standard is None:
        return standard
    price, factor = standard, 1.0
    for part in variant.split(","):
        name, _, value = part.partition("=")
        varied = _read_price(info.get_prices(at, {name: value}))
        if varied and varied != standard:
            price = varied
        elif known := _UNLISTED_FACTORS.get((canonical_model(model, {}) or model, part)) or _USUAL_FACTORS.get(part):
            factor *= known
        else:
            return None
    tiers = (Rates(tier.above, *(rate * factor for rate in tier[1:])) for tier in price.tiers)
    return ListPrice(tuple(tiers), price.per_search)


@lru_cache(maxsize=1024)
def _model_info(model: str) -> "ModelInfo | None":
    import genai_prices

    name = canonical_model(model, {}) or model
    provider, _, routed = name.partition("/")
    attempts: list[tuple[str, str | None]]
    attempts = [(routed.partition("@")[0], provider), (name, "openrouter")] if routed else [(name, None)]
    if on_bedrock := _BEDROCK_ID.search(model):
        attempts.insert(0, (on_bedrock[1], "aws"))
    for reference, provider_id in attempts:
        try:
            return genai_prices.calc_price(genai_prices.Usage(), reference, provider_id=provider_id).model
        except LookupError:
            continue
    return None


def _standard_price(price: "ModelPrice") -> ListPrice | None:
    """The tables keep each standard price as one object, so it is read only once."""
    if id(price) not in _standard_prices:
        _standard_prices[id(price)] = price, _read_price(price)
    _, standard = _standard_prices[id(price)]
    return standard


def _read_price(price: "ModelPrice") -> ListPrice | None:
    """A kind of token that has no price of its own costs as much as the kind that it is part of."""
    if price.input_mtok is None or price.output_mtok is None:
        return None
    read = price.input_mtok if price.cache_read_mtok is None else price.cache_read_mtok
    write = price.input_mtok if price.cache_write_mtok is None else price.cache_write_mtok
    write_1h = write if price.cache_write_1h_mtok is None else price.cache_write_1h_mtok
    columns = [_by_prompt_size(column) for column in (price.input_mtok, price.output_mtok, read, write, write_1h)]
    tiers = []
    for start in sorted({start for column in columns for start in column}):
        rates = [column[max(size for size in column if size <= start)] for column in columns]
        tiers.append(Rates(start, *rates))
    searches = price.web_searches_kcount
    return ListPrice(tuple(tiers), None if searches is None else _by_prompt_size(searches)[0] / 1000)


def _by_prompt_size(price: "Decimal | TieredPrices") -> dict[int, float]:
    """Each size of prompt above which another rate applies, with that rate."""
    if isinstance(price, Decimal | int | float):
        return {0: float(price)}
    return {0: float(price.base)} | {tier.start: float(tier.price) for tier in price.tiers}
