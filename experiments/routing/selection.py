"""What a caller asks of routing, and what it gets back."""

from collections.abc import Iterable
from typing import NamedTuple

from effortgate.tracking.basics.result import Result


class Candidate(Result):
    arm: str
    n: float
    """Its sessions in this category."""
    mean: float
    """The posterior's."""
    sd: float
    draw: float
    mean_cost_usd: float | None
    score: float
    """The draw less the price of its cost. The highest wins."""


class Selection(Result):
    assignment: str
    category: str
    harness: str
    model: str
    effort: str | None
    """Null leaves the effort to the harness."""
    experiment: str | None
    arm: str
    tags: dict[str, str]
    """What else to set, in an experiment that varies a tag."""
    reason: str
    candidates: list[Candidate]
    category_draws: dict[str, float]


class Request(NamedTuple):
    category: str | None = None
    arms: Iterable[str] = ()
    seed: int | None = None
    policy: str | None = None
    cost_price: float | None = None
    harness: str | None = None
    """The only harness that the caller can launch."""
