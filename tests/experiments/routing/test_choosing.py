from collections import Counter
from datetime import timedelta

import pytest

from effortgate.experiments.definition import Experiment
from effortgate.experiments.routing.choosing import choose
from effortgate.experiments.routing.learner import Learner
from effortgate.experiments.routing.selection import Caller, Request
from effortgate.experiments.routing.standings import Conclusion, OpenCell, Standings, found_worse
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.settings import Routing, Settings
from support import at

HIGH, LOW = Arm("h", "m", "high"), Arm("h", "m", "low")


def experiment(name="trial", **changes):
    fields = {"harness": "h", "models": ["m"], "categories": ["code"], "control": "high", "treatments": ["low"]}
    return Experiment(id=f"{name}-id", name=name, started_at=at(), **fields | changes)


def cells_of(trial):
    handed_out = Counter()
    return [OpenCell(trial, cell, trial.arms, handed_out) for cell in trial.cells]


def concluded(verdict, **changes):
    trial = experiment(**changes)
    return Conclusion(trial, trial.cells[0], trial.treatments[0], verdict)


def chosen(request, open_cells=(), conclusions=(), assigning=(), extendable=()):
    state = Standings(list(open_cells), list(conclusions), list(assigning), list(extendable))
    return choose(Caller.of(request, Settings()), state, lambda: Learner(Settings()))


@pytest.mark.parametrize(
    ("asked", "in_settings", "launchable"),
    [
        (Request(), (), True),
        (Request(harness="other"), (), False),
        (Request(arms=["h:m@max"]), (), True),
        (Request(arms=["h:alias"]), (), True),
        (Request(arms=["h:another"]), (), False),
        (Request(), ("h:another",), True),
        (Request(), ("other:m",), False),
    ],
)
def test_which_cells_a_caller_can_launch(asked, in_settings, launchable):
    settings = Settings(aliases={"alias": "m"}, routing=Routing(arms=in_settings))
    assert Caller.of(asked, settings).can_launch(cells_of(experiment())[0]) == launchable


def test_a_caller_tied_to_one_harness_takes_no_part_in_comparing_harnesses():
    (cell,) = cells_of(experiment(harness=None, vary="harness", control="h", treatments=["other"]))
    assert not Caller.of(Request(harness="h"), Settings()).can_launch(cell)


def test_blocks_serve_the_oldest_experiment_and_balance_its_cells():
    older = cells_of(experiment(models=["m", "n"]))
    for _ in range(8):
        place = chosen(Request("code", seed=1), older + cells_of(experiment("newer"))).arm.place
        assert place.experiment.name == "trial"
        older[0].handed_out[(place.cell_model, "code"), place.arm] += 1
    assert [cell.counts() for cell in older] == [{"high": 2, "low": 2}] * 2


def test_a_block_needs_no_learner_and_its_assignment_names_its_place():
    trial = experiment(vary="tag:prompt", control="v1", treatments=["v2"], launch_as={"m": "m[1m]"})
    state = Standings(cells_of(trial), [], [], [])
    choice = choose(Caller.of(Request("code"), Settings()), state, lambda: pytest.fail("the learner was built"))
    stored = choice.assignment("a", at(), timedelta(hours=1))
    assert (stored.experiment, stored.model, stored.cell_model, stored.expires_at) == ("trial-id", "m[1m]", "m", at(60))
    assert stored.tags == {"prompt": stored.arm}


@pytest.mark.parametrize(
    ("conclusions", "losers"),
    [
        ([concluded("worse")], [LOW]),
        ([concluded("better")], [HIGH]),
        ([concluded("worse"), concluded("better")], [HIGH]),
        ([concluded("worse"), concluded("no_worse")], []),
        ([concluded("better"), concluded("no_worse")], [HIGH]),
        ([concluded("worse", categories=["docs"])], []),
        ([concluded("worse", vary="tag:prompt")], []),
    ],
)
def test_which_arms_were_found_worse(conclusions, losers):
    assert [arm for arm in (HIGH, LOW) if found_worse(conclusions, "code", arm, None)] == losers


def test_an_arm_without_an_effort_is_judged_by_its_default():
    assert found_worse([concluded("worse")], "code", LOW.parent, "low") == "trial"
    assert found_worse([concluded("worse")], "code", LOW.parent, "high") is None


@pytest.mark.parametrize(("arms", "left"), [([HIGH, LOW], HIGH), ([LOW], LOW)])
def test_sampling_leaves_out_a_worse_arm_unless_none_would_be_left(arms, left):
    choice = chosen(Request("code", [arm.name for arm in arms]), conclusions=[concluded("worse")])
    assert [candidate.arm for candidate in choice.arm.candidates] == [left.name]
    assert choice.arm.reason.endswith("trial found h:m@low worse here")


def test_a_loop_without_arms_goes_on_with_its_last_experiment():
    older, last = experiment("older", treatments=["max"]), experiment()
    sampled = chosen(Request(), assigning=[older, last], extendable=cells_of(older))
    assert (sampled.category, [c.arm for c in sampled.arm.candidates]) == ("code", [HIGH.name, LOW.name])
    assert chosen(Request(), assigning=[older, last], extendable=cells_of(last)).arm.place.experiment is last
    with pytest.raises(InputError, match="no arm to choose for docs"):
        chosen(Request("docs"), assigning=[last])
