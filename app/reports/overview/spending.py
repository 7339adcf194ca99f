"""Where the money went, as the bars of one view."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import fsum
from typing import NamedTuple

from effortgate.gates.spend import Expense, add_up
from effortgate.tracking.basics.names import UNCATEGORIZED

KEYS = ("harness", "model", "effort", "category", "project")
MOST_BARS = 8


class Spent(NamedTuple):
    """The sessions that agree in all of `KEYS`. Every view's figures are sums of these."""

    harness: str | None
    model: str | None
    effort: str | None
    category: str
    project: str | None
    sessions: int
    unpriced: int
    partial: int
    uncertain: int
    cost_usd: float | None

    def as_expense(self) -> Expense:
        return Expense(self.harness, self.model, self.effort, self.category, self.project, cost_usd=self.cost_usd)


class Total(NamedTuple):
    sessions: int
    unpriced: int
    """Sessions of unknown cost."""
    partial: int
    """Sessions whose cost lacks a part."""
    uncertain: int
    """Sessions whose log cannot settle their cost."""
    usd: float | None

    @classmethod
    def of(cls, parts: Sequence[Spent]) -> "Total":
        costs = [part.cost_usd for part in parts if part.cost_usd is not None]
        return cls(
            sessions=sum(part.sessions for part in parts),
            unpriced=sum(part.unpriced for part in parts),
            partial=sum(part.partial for part in parts),
            uncertain=sum(part.uncertain for part in parts),
            usd=fsum(costs) if costs else None,
        )

    @property
    def too_low(self) -> bool:
        return bool(self.unpriced or self.partial or self.uncertain)

    @property
    def amount(self) -> str:
        """To the cent, as `spend` gives it."""
        if self.usd is None:
            return "unknown"
        return f"${self.usd:,.2f}" if self.usd >= 0.1 or not self.usd else f"${self.usd:.2g}"


class Bar(NamedTuple):
    values: dict[str, str | None]
    """What its sessions have in common."""
    total: Total
    share: float


class Breakdown(NamedTuple):
    title: str
    bars: list[Bar]
    """The dearest first."""
    rest: Total | None
    """All that did not get a bar."""
    n_rest: int


def sum_up(expenses: Sequence[Expense]) -> tuple[list[Spent], list[str]]:
    """What was spent, and the models that lack a price."""
    spend = add_up(expenses, KEYS)
    parts = [Spent._make(getattr(group, name) for name in Spent._fields) for group in spend.groups]
    return parts, list(spend.unpriced_models)


def breakdowns(parts: Sequence[Spent]) -> list[Breakdown]:
    """By model and effort, and by category and project wherever those tell sessions apart."""
    if not parts:
        return []
    found = [_breakdown("By model and effort", ("model", "effort"), parts)]
    for key in ("category", "project"):
        if len({getattr(part, key) or UNCATEGORIZED for part in parts}) > 1:
            found.append(_breakdown(f"By {key}", (key,), parts))
    return found


def _breakdown(title: str, keys: Iterable[str], parts: Sequence[Spent]) -> Breakdown:
    groups: defaultdict[tuple[str | None, ...], list[Spent]] = defaultdict(list)
    for part in parts:
        groups[tuple(getattr(part, key) for key in keys)].append(part)
    totals = {values: Total.of(members) for values, members in groups.items()}
    ranked = sorted(groups, key=lambda values: (-(totals[values].usd or 0.0), -totals[values].sessions))
    shown = ranked if len(ranked) <= MOST_BARS + 1 else ranked[:MOST_BARS]
    whole = Total.of(parts).usd or 1.0
    bars = [
        Bar(dict(zip(keys, values, strict=True)), totals[values], (totals[values].usd or 0.0) / whole)
        for values in shown
    ]
    rest = [part for values in ranked[len(shown) :] for part in groups[values]]
    return Breakdown(title, bars, Total.of(rest) if rest else None, len(ranked) - len(shown))
