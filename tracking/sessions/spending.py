"""A session's tokens and cost: as stated, else the client's own bill, else priced from its calls."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple, TypedDict

from effortgate.tracking.basics.names import canonical_model, is_known
from effortgate.tracking.sessions.cut import began_after
from effortgate.tracking.sessions.prices import COST_DIGITS, cost_of
from effortgate.tracking.sessions.record import Stated, Thread, Usage
from effortgate.tracking.sessions.settings import Settings


class _Spending(TypedDict):
    """These fields of `Session`."""

    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    cost_usd: float | None
    cost_source: str | None
    unpriced_models: list[str]


class _Priced(NamedTuple):
    usd: float | None
    source: str | None
    unpriced_models: list[str]


def spending_of(
    stated: Stated, threads: list[Thread], model: str | None, at: datetime | None, settings: Settings
) -> _Spending:
    """`model` is the one that the session ran, and `at` is when it ended."""
    metered = [thread for thread in threads if thread.metered] if threads else []
    usage = _all_usage(metered) if metered else []
    if "cost_usd" in stated:
        cost = _Priced(stated["cost_usd"], "reported", [])
    elif any(thread.missing_parent for thread in metered):
        cost = _Priced(None, None, [])
    else:
        priced = usage if metered else _stated_usage(stated, model)
        cost = _price(priced, _working_models(metered, settings) | {model}, at, settings)
        if cost.usd is not None and any(thread.missing_spend for thread in metered):
            cost = cost._replace(source="partial")

    total = _total(None, usage) if metered else None
    return {
        "input_tokens": total.input if total else stated.get("input_tokens"),
        "output_tokens": total.output if total else stated.get("output_tokens"),
        "cache_read_tokens": total.cache_read if total else stated.get("cache_read_tokens"),
        "cache_write_tokens": total.cache_write if total else stated.get("cache_write_tokens"),
        "cost_usd": cost.usd,
        "cost_source": cost.source,
        "unpriced_models": cost.unpriced_models,
    }


def _stated_usage(stated: Stated, model: str | None) -> list[Usage]:
    if not is_known(model) or "input_tokens" not in stated or "output_tokens" not in stated:
        return []
    cache = stated.get("cache_read_tokens", 0), stated.get("cache_write_tokens", 0)
    return [Usage(model, None, stated["input_tokens"], stated["output_tokens"], *cache)]


def _all_usage(threads: list[Thread]) -> list[Usage]:
    """All that the threads spent, with the client's own bill in place of the calls that it covers."""
    bill = [part for thread in threads for part in thread.bill or ()]  # a benchmark's trial may hold several sessions
    if not bill:
        return [part for thread in threads for part in thread.usage]
    times = [datetime.fromisoformat(thread.billed_until) for thread in threads if thread.billed_until]
    billed_until = max(times, default=None)
    covered: dict[str | None, list[Usage]] = {}
    later = []
    for thread in threads:
        is_later = not thread.bill and billed_until is not None and began_after(thread, billed_until)
        for part in thread.usage:
            if is_later or part.after_bill:
                later.append(part)
            else:
                covered.setdefault(canonical_model(part.model, {}), []).append(part)

    billed: dict[str | None, list[Usage]] = {}
    for part in bill:
        billed.setdefault(canonical_model(part.model, {}), []).append(part)
    if covered.keys() - billed.keys():
        # A gateway may answer under another name than was asked for. Only the totals can then be set side by side.
        return _reconciled(bill, [part for parts in covered.values() for part in parts]) + later
    return [part for model, parts in billed.items() for part in _reconciled(parts, covered.get(model, []))] + later


def _reconciled(bill: list[Usage], calls: list[Usage]) -> list[Usage]:
    """The client's bill, and whatever the calls show beyond it: a client that is killed loses count."""
    calls = [part for part in calls if not part.is_empty]
    billed = _total(bill[0].model, bill)
    output_by_model: Counter[str | None] = Counter()
    for part in calls:
        output_by_model[part.model] += part.output
    seen = _total(max(output_by_model, key=output_by_model.__getitem__, default=None), calls)
    if any(part.reported_cost is None for part in bill):  # the client had no price, so the bill adds only tokens
        return [*calls, _excess(billed, seen)]
    beyond = _excess(seen, billed)
    if not beyond.output or (not billed.output and any(part.reported_cost for part in bill)):
        beyond.reported_cost = 0.0  # no whole call is missing from the bill
    return [*bill, beyond]


def _total(model: str | None, parts: Iterable[Usage]) -> Usage:
    total = Usage(model, None)
    for part in parts:
        total.input += part.input
        total.output += part.output
        total.cache_read += part.cache_read
        total.cache_write += part.cache_write
    return total


def _excess(usage: Usage, over: Usage) -> Usage:
    return Usage(
        usage.model,
        None,
        max(0, usage.input - over.input),
        max(0, usage.output - over.output),
        max(0, usage.cache_read - over.cache_read),
        max(0, usage.cache_write - over.cache_write),
    )


def _working_models(threads: list[Thread], settings: Settings) -> set[str | None]:
    """The models of the main conversation."""
    own_usage = (part for thread in threads if thread.main for part in thread.usage)
    return {canonical_model(part.model, settings.aliases) for part in own_usage if not part.aside}


def _price(usage: list[Usage], working_models: set[str | None], at: datetime | None, settings: Settings) -> _Priced:
    """The priced part is given as `partial`, unless it lacks the main conversation and so would mislead."""
    spent = [part for part in usage if not part.is_empty]
    if not spent:
        return _Priced(None, None, [])
    priced = []
    unpriced: set[str | None] = set()
    for part in spent:
        if cost := cost_of(part, at, settings):
            priced.append(cost)
        else:
            unpriced.add(canonical_model(part.model, settings.aliases))
    unpriced_names = sorted(name for name in unpriced if name)
    has_bill = any(part.reported_cost for part in spent)
    if not priced or (unpriced & working_models and not has_bill):
        return _Priced(None, None, unpriced_names)

    usd = round(sum(cost.usd for cost in priced), COST_DIGITS)
    if unpriced or not all(cost.whole for cost in priced):
        return _Priced(usd, "partial", unpriced_names)
    if all(cost.reported for cost in priced):
        return _Priced(usd, "reported", [])
    return _Priced(usd, "priced", [])
