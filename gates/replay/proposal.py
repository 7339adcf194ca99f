"""The arms that `tune` proposes, each with where it came from."""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from effortgate.experiments.assignment import is_replay_assignment
from effortgate.experiments.drafting import is_family, typed_arm
from effortgate.experiments.lineup import efforts_below, efforts_of, next_cheaper
from effortgate.gates.spend import Expense
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.names import canonical_effort, canonical_model, effort_order, is_known
from effortgate.tracking.basics.wording import dollars
from effortgate.tracking.harnesses.harness import Harness
from effortgate.tracking.harnesses.registry import harness_named, known_harnesses
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.settings import Settings

_USUAL_TOP = "high"
"""A ladder is tested from the top, at the price of a verdict for each rung. So the cheaper model's starts here, unless
the control runs higher."""


class Proposed(NamedTuple):
    arm: Arm
    source: str


class Habits(NamedTuple):
    """What the user runs today."""

    expenses: Sequence[Expense]
    settings: Settings
    places: Sequence[Path]
    """The project's folder, and then the checkout that holds it."""
    client: Harness | None
    """The one that the user's own command starts."""

    def control(self, given: str | None) -> Proposed:
        """The arm that takes most money in this project, else anywhere, else the one that a client is set to."""
        if given is not None:
            return self._given_control(given)
        for place in (*self.places, None):
            spent = self._spent(place)
            if spent:
                arm = max(spent, key=lambda arm: (spent[arm], arm.name))
                share = f"{dollars(spent[arm])} of {dollars(sum(spent.values()))}"
                return Proposed(arm, f"the control: you spend most on it {'here' if place else 'elsewhere'}, {share}")
        return self._from_settings()

    def _given_control(self, given: str) -> Proposed:
        """Without a harness, it has the one in which the user runs that model."""
        named = self.client.name if self.client else None
        model = self.settings.canonical(typed_arm(given, named, named or "any")).model
        spent = {arm: usd for arm, usd in self._spent(None).items() if arm.model == model}
        usual = max(spent, key=spent.__getitem__).harness if spent else named
        arm = typed_arm(given, named, usual)
        if arm.effort is None and (effort := self._unasked_effort(harness_named(arm.harness), model)):
            return Proposed(arm._replace(effort=effort), "the control: from --control, at the effort that it runs at")
        return Proposed(arm, "the control: from --control")

    def _spent(self, place: Path | None) -> dict[Arm, float]:
        """On each arm that a replay can start, in daily work."""
        projects = {expense.project for expense in self.expenses}
        here = {name for name in projects if not place or (name and Path(os.path.realpath(name)).is_relative_to(place))}
        clients = {harness.name for harness in self._clients()}
        spent: defaultdict[Arm, float] = defaultdict(float)
        for one in self.expenses:
            is_daily_work = one.project in here and not is_replay_assignment(one.assignment)
            if is_daily_work and one.cost_usd and one.harness and one.harness in clients and one.model:
                effort = one.effort or self.settings.default_effort_of(one.harness, one.model)
                spent[Arm(one.harness, one.model, effort)] += one.cost_usd
        definite = {arm: usd for arm, usd in spent.items() if is_known(arm.model) and not is_family(arm.model)}
        return {arm: usd for arm, usd in definite.items() if arm.effort is None or is_known(arm.effort)}

    def _clients(self) -> list[Harness]:
        return [self.client] if self.client else [harness for harness in known_harnesses() if harness.runs_unattended]

    def _from_settings(self) -> Proposed:
        """A client in which the user has chosen a model comes before one that is only installed."""
        top = self.places[-1]
        installed = [harness for harness in self._clients() if shutil.which(harness.program or "")]
        chosen = [(harness, harness.chosen_model(top), "is set to it") for harness in (*installed, *self._clients())]
        usual = [(harness, harness.default_model, "runs it unless told otherwise") for harness in installed]
        for harness, name, how in (*chosen, *usual):
            if model := canonical_model(name, self.settings.aliases):
                arm = Arm(harness.name, model, self._unasked_effort(harness, model))
                return Proposed(arm, f"the control: there are no logs yet, and {harness.title} {how}")
        raise InputError(
            "no agent's logs or settings say which model you run, and no known client is installed; "
            "name it with --control, as in --control claude-code:claude-sonnet-5-6@high"
        )

    def _unasked_effort(self, harness: Harness, model: str) -> str | None:
        if not efforts_of(model):
            return None
        chosen = canonical_effort(harness.chosen_effort(model, self.places[-1]))
        return chosen or self.settings.default_effort_of(harness.name, model)


def treatments_for(control: Arm, given: Iterable[str], settings: Settings) -> list[Proposed]:
    """Unless some are given: the control's lower efforts, and its maker's next cheaper model."""
    if named := [Proposed(typed_arm(name, None, control.harness), "from --treatment") for name in given]:
        return named
    model, effort = settings.canonical(control).model, control.effort or _USUAL_TOP
    proposed = [Proposed(control._replace(effort=lower), "a lower effort") for lower in efforts_below(model, effort)]
    if cheaper := next_cheaper(model):
        top = max(effort_order(effort), effort_order(_USUAL_TOP))
        efforts: list[str | None] = [other for other in efforts_of(cheaper) if effort_order(other) <= top]
        arms = [Arm(control.harness, cheaper, other) for other in efforts or [None]]
        proposed += [Proposed(arm, "the same maker's next cheaper model") for arm in arms]
    if not proposed:
        raise InputError(f"no arm is known that is cheaper than {control.short_name}; name one with --treatment")
    return proposed
