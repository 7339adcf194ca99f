"""What a caller asks of routing, which cells are its work, and what it gets back."""

from collections.abc import Iterable
from typing import NamedTuple

from effortgate.experiments.routing.standings import OpenCell
from effortgate.tracking.basics import values
from effortgate.tracking.basics.result import Result
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.settings import Settings

MAX_ARM_NAME = 600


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


class Caller(NamedTuple):
    """A checked request, with its arms taken from the settings if it names none."""

    request: Request
    settings: Settings
    seed: int | None
    arms: list[Arm]
    """The arms that it lists, with their models as they were typed."""
    named_arms: bool
    """Whether the request itself named arms."""

    @classmethod
    def of(cls, request: Request, settings: Settings) -> "Caller":
        """Raises InputError for an arm or a seed that cannot be used."""
        named = [Arm.parse(values.text(name, "arm", MAX_ARM_NAME)) for name in request.arms]
        arms = named or [Arm.parse(name) for name in settings.routing.arms]
        if request.harness is not None:
            arms = [arm for arm in arms if arm.harness == request.harness]
        seed = None if request.seed is None else values.count(request.seed, "--seed")
        return cls(request, settings, seed, arms, named_arms=bool(named))

    def has_harness_for(self, arm: Arm) -> bool:
        """False if the caller is tied to another harness."""
        return self.request.harness in (None, arm.harness)

    def can_launch(self, cell: OpenCell) -> bool:
        """Whether a cell is the caller's work: of a harness that it uses, and of a model that it names, if it does."""
        cell_arms = cell.launched_arms()
        if not all(self.has_harness_for(arm) for arm in cell_arms):
            return False
        if not self.arms:
            return True
        if self.named_arms:
            parents = {self.settings.canonical(arm).parent for arm in self.arms}
            return any(arm.parent in parents for arm in cell_arms)
        harnesses = {arm.harness for arm in self.arms}
        return any(arm.harness in harnesses for arm in cell_arms)

    def model_as_typed(self, arm: Arm) -> str | None:
        """How the caller spells a canonical arm's model, if it lists that model."""
        for listed in reversed(self.arms):
            if self.settings.canonical(listed).parent == arm.parent:
                return listed.model
        return None

    def is_overruled_by(self, arm: Arm) -> bool:
        """Whether the caller named arms, and this is none of them."""
        listed = {self.settings.canonical(listed) for listed in self.arms}
        return self.named_arms and self.settings.canonical(arm) not in listed
