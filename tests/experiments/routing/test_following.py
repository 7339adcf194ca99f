"""Which arm routing gives where a randomised experiment advises one."""

import pytest

from effortgate.experiments.definition import Experiment
from effortgate.experiments.routing.choosing import choose
from effortgate.experiments.routing.learner import Learner
from effortgate.experiments.routing.selection import Caller, Request
from effortgate.experiments.routing.standings import CellAdvice, Conclusion, Standings
from effortgate.tracking.sessions.settings import Settings
from support import at

SETTINGS = Settings(default_effort={"h:m": "low"}, aliases={"alias": "m"})
EFFORTS = ["h:m@high", "h:m@low", "h:m@max"]
MODELS = {"vary": "model", "models": [], "control": "m", "treatments": ["n"]}


def advises(arm, name="trial", **changes):
    fields = {"harness": "h", "models": ["m"], "categories": ["code"], "control": "high", "treatments": ["low"]}
    trial = Experiment(id=name, name=name, started_at=at(), **fields | changes)
    return CellAdvice(trial, trial.cells[0], arm)


def chosen(arms, advice, conclusions=(), assigning=()):
    state = Standings([], list(conclusions), list(assigning), [], advice)
    return choose(Caller.of(Request("code", arms), SETTINGS), state, lambda: Learner(SETTINGS)).arm


@pytest.mark.parametrize(
    ("arms", "advice", "left"),
    [
        (EFFORTS, [advises("low")], ["h:m@low"]),
        (EFFORTS, [advises("high")], ["h:m@high"]),
        (EFFORTS, [advises("low", pool=True, categories=[])], ["h:m@low"]),
        (EFFORTS, [advises("low", categories=["docs"])], EFFORTS),
        (EFFORTS, [advises("low"), advises("high", "later")], ["h:m@high"]),
        (EFFORTS, [advises("low"), advises(None, "later")], EFFORTS),
        (["h:m@high", "h:m@max"], [advises("low")], ["h:m@high", "h:m@max"]),
        (["h:m@high", "h:m"], [advises("low")], ["h:m"]),
        (["h:m", "h:m@low"], [advises("low")], ["h:m@low"]),
        ([*EFFORTS, "h:n@high"], [advises("low")], ["h:m@low", "h:n@high"]),
        ([*EFFORTS, "h:n@high"], [advises("n", **MODELS)], ["h:n@high"]),
        ([*EFFORTS, "h:n@high"], [advises("low"), advises("m", "later", **MODELS)], ["h:m@low"]),
        (["h:m", "g:m"], [advises("g", vary="harness", harness=None, control="h", treatments=["g"])], ["g:m"]),
    ],
)
def test_the_arms_that_advice_leaves(arms, advice, left):
    assert [candidate.arm for candidate in chosen(arms, advice).candidates] == left


def test_the_reason_names_the_experiment_and_the_model_stays_as_typed():
    choice = chosen(["h:alias@low", "h:alias@high"], [advises("low")])
    assert (choice.launch.arm.name, choice.place) == ("h:alias@low", None)
    assert choice.reason == "the randomised experiment trial advises h:m@low here"
    assert "advises h:m@low here, but your arms leave that out" in chosen(["h:m@high"], [advises("low")]).reason


def test_an_observational_verdict_does_not_undo_advice():
    history = advises(None, "history")
    found = Conclusion(history.experiment, history.cell, "low", "worse")
    left = chosen([*EFFORTS, "h:n"], [advises("low")], [found]).candidates
    assert [candidate.arm for candidate in left] == ["h:m@low", "h:n"]


def test_a_loop_without_arms_keeps_the_advice_after_a_later_experiment_that_decided_nothing():
    advice, undecided = advises("low"), advises(None, "later", treatments=["max"]).experiment
    assert chosen([], [advice], assigning=[advice.experiment, undecided]).launch.arm.name == "h:m@low"


@pytest.mark.parametrize(("arms", "tags"), [([], {"prompt": "v2"}), (EFFORTS, {"prompt": "v2"}), (["h:n"], {})])
def test_an_advised_tag_is_handed_out_in_its_cell(arms, tags):
    advice = advises("v2", vary="tag:prompt", control="v1", treatments=["v2"])
    assert chosen(arms, [advice], assigning=[advice.experiment]).launch.tags == tags
