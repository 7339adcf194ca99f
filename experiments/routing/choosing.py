"""The routing policy: first a category, and then an arm, from an experiment's blocks or advice, or else by sampling."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

from numpy.random import Generator, default_rng

from effortgate.experiments.assignment import AssignedArm, Assignment, launch_of, next_in_block
from effortgate.experiments.definition import Experiment
from effortgate.experiments.routing.learner import Learner
from effortgate.experiments.routing.policies import POLICIES, Draw, draw_arms, draw_categories
from effortgate.experiments.routing.selection import Caller, Candidate
from effortgate.experiments.routing.standings import (
    CellAdvice,
    Followed,
    OpenCell,
    Standings,
    follow,
    found_worse,
    in_force,
    no_longer_followed,
)
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.names import UNCATEGORIZED
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.settings import Settings


class Place(NamedTuple):
    """A session's place in an experiment."""

    experiment: Experiment
    cell_model: str | None
    arm: str
    """The control or a treatment."""


class ArmChoice(NamedTuple):
    """What to launch, and why."""

    launch: AssignedArm
    reason: str
    place: Place | None
    """None if the arm was sampled."""
    candidates: list[Candidate]


class Choice(NamedTuple):
    """The category and the arm for the next session."""

    category: str
    category_draws: dict[str, float]
    """Empty if the caller gave the category."""
    arm: ArmChoice

    def assignment(self, assignment_id: str, moment: datetime, lifetime: timedelta) -> Assignment:
        """The choice as it is stored."""
        launch, place = self.arm.launch, self.arm.place
        return Assignment(
            id=assignment_id,
            at=moment,
            expires_at=moment + lifetime,
            category=self.category,
            harness=launch.arm.harness,
            model=launch.arm.model,
            effort=launch.arm.effort,
            tags=launch.tags,
            experiment=place.experiment.id if place else None,
            arm=place.arm if place else None,
            cell_model=place.cell_model if place else None,
        )


def choose(caller: Caller, state: Standings, get_learner: Callable[[], Learner]) -> Choice:
    """Choose for one session. `get_learner` is called only if something is sampled, which a block does not need."""
    rng = default_rng(caller.seed)
    open_cells = [cell for cell in state.open_cells if caller.can_launch(cell)]
    # A loop that lists no arms goes on with those of the experiment that last fed it.
    past_cells = [] if caller.arms else _past_cells(caller, state)

    category = caller.request.category
    category_draws = {}
    if not category:
        categories = _categories_to_draw(caller, open_cells or past_cells, get_learner())
        category_draws = draw_categories(get_learner(), categories, rng)
        category = max(category_draws, key=lambda name: category_draws[name])
    category = values.text(category, "category")

    last_cells = _of_newest_experiment([cell for cell in past_cells if cell.covers(category)])
    cells = [cell for cell in open_cells if cell.covers(category)]
    if not cells and last_cells:
        cells = _cells_to_extend(caller, state, last_cells[0].experiment, category)
    if cells:
        return Choice(category, category_draws, _from_block(caller, cells))

    arms = caller.arms or _arms_in(caller, last_cells, in_force(state.advice, category))
    if not arms:
        harness = caller.request.harness
        wanted = f"{harness} arm" if harness else "arm"
        raise InputError(
            f"there is no {wanted} to choose for {category}: pass --arm, or set routing.arms in the settings"
        )
    return Choice(category, category_draws, _by_sampling(caller, state, category, arms, get_learner(), rng))


def _past_cells(caller: Caller, state: Standings) -> list[OpenCell]:
    """The cells of every experiment that has handed out an arm, each with the arms that the caller can launch."""
    cells = []
    for experiment in state.assigning:
        for cell in experiment.cells:
            arms = [arm for arm in experiment.arms if caller.has_harness_for(launch_of(experiment, cell, arm).arm)]
            if arms:
                cells.append(OpenCell(experiment, cell, arms, Counter()))
    return cells


def _of_newest_experiment(cells: list[OpenCell]) -> list[OpenCell]:
    return [cell for cell in cells if cell.experiment is cells[-1].experiment]


def _cells_to_extend(caller: Caller, state: Standings, experiment: Experiment, category: str) -> list[OpenCell]:
    """An inconclusive experiment's undecided cells. Their blocks go on, so that an extension stays randomised."""
    return [
        cell
        for cell in state.extendable
        if cell.experiment is experiment and cell.covers(category) and caller.can_launch(cell)
    ]


def _arms_in(caller: Caller, cells: list[OpenCell], advice: list[CellAdvice]) -> list[Arm]:
    """The cells' arms and any that are advised in their place, with their models as they were typed."""
    typed: dict[Arm, Arm] = {}
    for cell in cells:
        # A tag is no part of an arm, so it cannot be sampled: only advice can set it.
        if cell.experiment.tag is None or any(given.experiment is cell.experiment for given in advice):
            typed |= {arm: _as_typed(arm, cell.experiment) for arm in cell.launched_arms()}
    for given in advice:
        advised = given.launch.arm
        is_missing = not any(given.is_met_by(arm, caller.settings) for arm in typed)
        if (
            is_missing
            and not given.experiment.tag
            and caller.has_harness_for(advised)
            and any(map(given.concerns, typed))
        ):
            typed[advised] = _as_typed(advised, given.experiment)
    return list(typed.values())


def _as_typed(arm: Arm, experiment: Experiment) -> Arm:
    return arm._replace(model=experiment.launch_as.get(arm.model, arm.model))


def _categories_to_draw(caller: Caller, cells: list[OpenCell], learner: Learner) -> list[str]:
    """The settings' categories; or else those of the cells, and of history where the caller has arms for them."""
    if caller.settings.routing.categories:
        return list(caller.settings.routing.categories)
    names = {name for cell in cells for name in cell.experiment.categories if cell.covers(name)}
    if caller.arms or not names:
        names |= learner.learned.categories.keys() - {UNCATEGORIZED}
    return sorted(names) or [UNCATEGORIZED]


def _from_block(caller: Caller, cells: list[OpenCell]) -> ArmChoice:
    """The next arm of a block. The oldest experiment goes first, and within it the cell that has had the fewest."""
    experiment = cells[0].experiment
    own_cells = [cell for cell in cells if cell.experiment is experiment]
    chosen = min(own_cells, key=lambda cell: cell.counts().total())
    counts = chosen.counts()
    # A loop may pass the same seed on every call, and its blocks must still be shuffled.
    seed = None if caller.seed is None else [caller.seed, chosen.handed_out.total()]
    name = next_in_block(chosen.arms, counts, default_rng(seed))

    arm, tags = launch_of(experiment, chosen.cell, name)
    model = experiment.launch_as.get(arm.model) or caller.model_as_typed(arm) or arm.model
    so_far = ", ".join(f"{arm_name} {count}" for arm_name, count in counts.items())
    return ArmChoice(
        launch=AssignedArm(arm._replace(model=model), tags),
        reason=f"{experiment.name} is undecided here, so its arms come in shuffled blocks (so far: {so_far})",
        place=Place(experiment, chosen.cell.model, name),
        candidates=[],
    )


def _by_sampling(
    caller: Caller, state: Standings, category: str, arms: list[Arm], learner: Learner, rng: Generator
) -> ArmChoice:
    """The arm with the highest draw, among those that the gates' advice and verdicts leave."""
    settings, request = caller.settings, caller.request
    policy = values.choice(request.policy or settings.routing.policy, "policy", POLICIES)
    cost_price = settings.routing.cost_price
    if request.cost_price is not None:
        cost_price = values.non_negative(request.cost_price, "--cost-price")

    as_typed = {settings.canonical(arm): arm for arm in arms}
    advice = in_force(state.advice, category)
    narrowed = follow(advice, list(as_typed), settings)
    found_worse_by = _found_worse_by(state, category, narrowed, settings)
    eligible = [arm for arm in narrowed.arms if arm not in found_worse_by] or narrowed.arms
    draws = draw_arms(learner, category, eligible, policy, cost_price, rng)
    best = max(draws, key=lambda draw: draw.score)

    on_tags = [given for given in advice if given.experiment.tag and given.is_met_by(best.arm, settings)]
    reasons = [given.in_words for given in (*narrowed.followed, *on_tags)]
    if len(draws) > 1 or not reasons:
        reasons.append(f"it drew the highest score of {len(draws)} by Thompson sampling, with the {policy} policy")
    reasons += [f"{given.in_words}, but your arms leave that out" for given in narrowed.left_out]
    reasons += [f"{name} found {arm.name} worse here" for arm, name in found_worse_by.items()]
    reasons += no_longer_followed(state.advice, category)
    tags = {name: value for given in on_tags for name, value in given.launch.tags.items()}
    return ArmChoice(
        launch=AssignedArm(as_typed[best.arm], tags),
        reason="; ".join(reasons),
        place=None,
        candidates=[_candidate(draw) for draw in draws],
    )


def _found_worse_by(state: Standings, category: str, narrowed: Followed, settings: Settings) -> dict[Arm, str]:
    """The experiment that found each arm worse. No other readout on the same question undoes advice that binds."""
    found = {}
    for arm in narrowed.arms:
        answered = {given.experiment.vary for given in narrowed.followed if given.concerns(arm)}
        conclusions = [each for each in state.conclusions if each.experiment.vary not in answered]
        default_effort = settings.default_effort_of(arm.harness, arm.model)
        if experiment_name := found_worse(conclusions, category, arm, default_effort):
            found[arm] = experiment_name
    return found


def _candidate(draw: Draw) -> Candidate:
    return Candidate(
        arm=draw.arm.name,
        n=draw.n,
        mean=draw.mean,
        sd=draw.sd,
        draw=draw.draw,
        mean_cost_usd=draw.cost,
        score=draw.score,
    )
