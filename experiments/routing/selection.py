"""What a caller asks of routing, and what it gets back."""

from collections.abc import Iterable
from typing import NamedTuple

from effortgate.tracking.basics.result import Result


class Candidate(Result):
    """An arm that took part in a draw."""

    arm: str
    n: float
    """Its sessions in this category."""
    mean: float
    """Its expected reward, before the draw."""
    sd: float
    draw: float
    mean_cost_usd: float | None
    score: float
    """The draw less the price of its cost. The highest wins."""


class Selection(Result):
    """What to launch for the next session, and why."""

    assignment: str
    category: str
    harness: str
    model: str
    effort: str | None
    """Null leaves the effort to the harness."""
    experiment: str | None
    arm: str
    tags: dict[str, str]
    """What else to set, where an experiment varies a tag or advises its value."""
    reason: str
    candidates: list[Candidate]
    category_draws: dict[str, float]


class Request(NamedTuple):
    """The arguments of `select`. Each one that is left out is taken from the settings."""

    category: str | None = None
    arms: Iterable[str] = ()
    seed: int | None = None
    policy: str | None = None
    cost_price: float | None = None
    harness: str | None = None
    """The only harness that the caller can launch."""
