"""Selecting an arm from a home's state, and storing the assignment."""

from collections import Counter
from datetime import timedelta
from typing import Any

from numpy.random import Generator, default_rng

from effortgate.experiments.assignment import Assignment, launch_of, next_in_block
from effortgate.experiments.definition import covers
from effortgate.experiments.routing.learner import Learner
from effortgate.experiments.routing.policies import choose_category, draw_arms
from effortgate.experiments.routing.selection import Candidate, Request, Selection
from effortgate.gates.readout.attribution import cell_of_assignment
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.names import UNCATEGORIZED
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.times import now
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.events import new_id
from effortgate.workspace.opening import Workspace
from effortgate.workspace.routing_state import OpenCell, Standings, current_learner, standings


def select_in(workspace: Workspace, request: Request) -> Selection:
    routing = workspace.settings.routing
    named = [Arm.parse(values.text(name, "arm", 600)) for name in request.arms]
    listed = [arm for arm in named or map(Arm.parse, routing.arms) if request.harness in (None, arm.harness)]
    seed = None if request.seed is None else values.count(request.seed, "--seed")
    rng = default_rng(seed)
    # Under the write lock, so that blocks stay balanced when several processes ask at once.
    with workspace.ledger.transaction():
        moment = now()
        state = standings(workspace, moment, with_extendable=not listed)
        cells, extendable = (
            [cell for cell in group if _launchable(workspace, cell, listed, bool(named), request.harness)]
            for group in (state.open_cells, state.extendable)
        )
        past = [] if listed else _past_cells(state, request.harness)
        learner = None if request.category else current_learner(workspace)
        draws = choose_category(learner, _categories(learner, cells or past, listed), rng) if learner else {}
        category = values.text(request.category or max(draws, key=draws.__getitem__), "category")
        latest = _of_latest(_of_category(past, category))
        resumed = [c for c in _of_category(extendable, category) if latest and c.experiment is latest[0].experiment]
        if here := _of_category(cells, category) or resumed:
            launch, shown = _from_block(
                here, {workspace.settings.canonical(arm).parent: arm.model for arm in listed}, seed
            )
            given = workspace.settings.canonical(Arm(launch["harness"], launch["model"], launch["effort"]))
            if named and given not in map(workspace.settings.canonical, named):
                logger.warning("%s is open here, so its arm %s is used and not --arm", shown["experiment"], given.name)
        elif listed := listed or _arms_in(latest):
            launch, shown = _by_sampling(learner or current_learner(workspace), state, category, listed, request, rng)
        else:
            wanted = f"{request.harness} arm" if request.harness else "arm"
            raise InputError(
                f"there is no {wanted} to choose for {category}: pass --arm, or set routing.arms in the settings"
            )
        expires = moment + timedelta(hours=routing.assignment_hours)
        assignment = Assignment(new_id(), moment, expires, category, **launch)
        workspace.ledger.events.add(assignment.event())
    return Selection(
        assignment=assignment.id,
        category=category,
        harness=assignment.harness,
        model=assignment.model,
        effort=assignment.effort,
        arm=Arm(assignment.harness, assignment.model, assignment.effort).name,
        tags=assignment.tags,
        category_draws=draws,
        **shown,
    )


def _launchable(workspace: Workspace, cell: OpenCell, listed: list[Arm], named: bool, harness: str | None) -> bool:
    """Whether a cell is the caller's work: of a harness that it uses, and with --arm of a model that it names."""
    launches = [launch_of(cell.experiment, cell.cell, arm) for arm in cell.arms]
    if any(harness not in (None, launch["harness"]) for launch in launches):
        return False
    usable = {workspace.settings.canonical(arm)[: 2 if named else 1] for arm in listed}
    return not listed or any((launch["harness"], launch["model"])[: 2 if named else 1] in usable for launch in launches)


def _of_category(cells: list[OpenCell], category: str) -> list[OpenCell]:
    return [c for c in cells if covers(c.experiment, c.cell, category)]


def _past_cells(state: Standings, harness: str | None) -> list[OpenCell]:
    """Where no arm is listed, a loop goes on with the arms of the experiment that fed it."""
    return [
        OpenCell(experiment, cell, arms, {})
        for experiment in state.assigning
        for cell in experiment.cells
        if (arms := [a for a in experiment.arms if harness in (None, launch_of(experiment, cell, a)["harness"])])
    ]


def _of_latest(cells: list[OpenCell]) -> list[OpenCell]:
    return [cell for cell in cells if cell.experiment is cells[-1].experiment]


def _arms_in(cells: list[OpenCell]) -> list[Arm]:
    """A tag is no part of an arm, so sampling cannot go on from an experiment that varies one."""
    return [
        Arm(launch["harness"], experiment.launch_as.get(launch["model"], launch["model"]), launch["effort"])
        for experiment, cell, arms, _ in cells
        if experiment.tag is None
        for launch in (launch_of(experiment, cell, arm) for arm in arms)
    ]


def _categories(learner: Learner, cells: list[OpenCell], listed: list[Arm]) -> list[str]:
    if learner.settings.routing.categories:
        return list(learner.settings.routing.categories)
    names = {name for cell in cells for name in cell.experiment.categories if covers(cell.experiment, cell.cell, name)}
    if listed or not names:
        names |= learner.learned.categories.keys() - {UNCATEGORIZED}
    return sorted(names) or [UNCATEGORIZED]


def _from_block(
    cells: list[OpenCell], spelled: dict[Arm, str], seed: int | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The oldest open experiment goes first, and within it the cell that has been handed out least."""
    experiment, assignments = cells[0].experiment, cells[0].assignments.values()
    counts = Counter((cell_of_assignment(experiment, given), given.arm) for given in assignments)
    own = [cell for cell in cells if cell.experiment is experiment]
    chosen = min(own, key=lambda cell: sum(counts[cell.cell, arm] for arm in cell.arms))
    handed_out = Counter({arm: counts[chosen.cell, arm] for arm in chosen.arms})
    # With one seed for every call, the blocks must still be shuffled.
    arm = next_in_block(chosen.arms, handed_out, default_rng(None if seed is None else [seed, len(assignments)]))
    so_far = ", ".join(f"{name} {count}" for name, count in handed_out.items())
    reason = f"{experiment.name} is undecided here, so its arms come in shuffled blocks (so far: {so_far})"
    launch = launch_of(experiment, chosen.cell, arm)
    launch |= {"experiment": experiment.id, "arm": arm, "cell_model": chosen.cell.model}
    listed = spelled.get(Arm(launch["harness"], launch["model"]))
    launch["model"] = experiment.launch_as.get(launch["model"]) or listed or launch["model"]
    return launch, {"experiment": experiment.name, "reason": reason, "candidates": []}


def _by_sampling(
    learner: Learner, state: Standings, category: str, listed: list[Arm], request: Request, rng: Generator
) -> tuple[dict[str, Any], dict[str, Any]]:
    settings = learner.settings
    policy = values.choice(request.policy or settings.routing.policy, "policy", ("pooled", "beta"))
    price = (
        settings.routing.cost_price if request.cost_price is None else values.number(request.cost_price, "--cost-price")
    )
    spelled = {settings.canonical(arm): arm for arm in listed}
    worse = {
        arm: name for arm in spelled if (name := state.found_worse(category, arm, settings.default_effort_of(*arm[:2])))
    }
    draws = draw_arms(
        learner, category, [arm for arm in spelled if arm not in worse] or list(spelled), policy, price, rng
    )
    best = spelled[max(draws, key=lambda draw: draw.score).arm]
    reason = f"it drew the highest score of {len(draws)} by Thompson sampling, with the {policy} policy"
    reason += "".join(f"; {name} found {arm.name} worse here" for arm, name in worse.items())
    candidates = [
        Candidate(arm=d.arm.name, n=d.n, mean=d.mean, sd=d.sd, draw=d.draw, mean_cost_usd=d.cost, score=d.score)
        for d in draws
    ]
    return best._asdict(), {"experiment": None, "reason": reason, "candidates": candidates}
