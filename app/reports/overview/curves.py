"""Each model's mean reward and cost along its efforts. These are the plain means of `arms`, and no verdict."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from effortgate.gates.means import Means
from effortgate.tracking.basics.names import effort_order, is_known
from effortgate.tracking.sessions.brief import SessionBrief

DIFFERENT_WORK = 0.25
"""Efforts did different work if this share of one's sessions would have to change category to match another's."""


class Curve(NamedTuple):
    """One model in one harness, from its lowest effort to its highest."""

    harness: str
    model: str
    category: str | None
    """None across categories."""
    efforts: dict[str | None, Means]
    """Of the sessions that have a reward. Under None are those whose effort is unknown or mixed."""
    different_work: bool
    """Whether its efforts ran such different mixes of categories that their means should not be compared."""

    @property
    def n(self) -> int:
        return sum(means.n for means in self.efforts.values())


_ByEffort = dict[str | None, list[SessionBrief]]


def curves_of(sessions: Iterable[SessionBrief]) -> list[Curve]:
    """Every model's curve in each category and across them. Those with most efforts, and then sessions, come first."""
    alike: defaultdict[tuple[str, str | None, str, str | None], list[SessionBrief]] = defaultdict(list)
    for session in sessions:
        if session.reward is not None:
            alike[session.harness, session.model, session.category, session.effort].append(session)

    grouped: defaultdict[tuple[str, str, str | None], _ByEffort] = defaultdict(lambda: defaultdict(list))
    for (harness, model, category, effort), batch in alike.items():
        if model is not None and is_known(model):
            for where in (None, category):
                grouped[harness, model, where][effort if is_known(effort) else None] += batch

    curves = []
    for (harness, model, where), by_effort in grouped.items():
        efforts = {effort: Means.of(by_effort[effort]) for effort in in_order(by_effort)}
        curves.append(Curve(harness, model, where, efforts, where is None and _did_different_work(by_effort)))
    return sorted(curves, key=lambda curve: (len(curve.efforts) == 1, -curve.n, curve.model, curve.harness))


def in_order(efforts: Iterable[str | None]) -> list[str | None]:
    """From low to high, with budgets of tokens by their size, and the unknown effort last."""
    return sorted(efforts, key=_order)


def _order(effort: str | None) -> tuple[bool, int, int, str]:
    rank, name = effort_order(effort)
    return effort is None, rank, len(name) if name.isdecimal() else 0, name


def _did_different_work(by_effort: _ByEffort) -> bool:
    mixes = [Counter([session.category for session in sessions]) for sessions in by_effort.values()]
    commonest = max(mixes, key=Counter.total)
    return any(_distance(commonest, mix) > DIFFERENT_WORK for mix in mixes)


def _distance(one: Counter[str], other: Counter[str]) -> float:
    """The total variation distance between two mixes of categories."""
    size, other_size = one.total(), other.total()
    return sum(abs(one[name] / size - other[name] / other_size) for name in one | other) / 2
