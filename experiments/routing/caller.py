"""What the caller of `select` can launch, and so which cells are its work."""

from typing import NamedTuple

from effortgate.experiments.routing.selection import Request
from effortgate.experiments.routing.standings import OpenCell
from effortgate.tracking.basics import values
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.settings import Settings

MAX_ARM_NAME = 600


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
