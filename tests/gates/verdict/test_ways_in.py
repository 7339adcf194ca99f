"""The same sessions, read as a live experiment, as finished results and as a replay."""

import random
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import effortgate
from effortgate.experiments.definition import Experiment
from effortgate.gates.finished.findings import compare_sessions
from effortgate.gates.live.readout import read_out
from effortgate.gates.verdict.advice import advise
from effortgate.gates.verdict.counting import Question
from replay_histories import Story
from support import at


class Runs(NamedTuple):
    """How one arm did on each task."""

    rewards: list
    cost: float | None


def story_of(arms, margin):
    story = Story(len(arms["high"].rewards), treatments=[name for name in arms if name != "high"], margin=margin)
    for task in range(len(arms["high"].rewards)):
        for name, (rewards, cost) in arms.items():
            story.attempt(task, name, rewards[task], cost_usd=cost)
    return story


def sessions_of(story):
    """A replay's attempts, as sessions that were imported."""
    slots = [(task, arm) for task in story.replay.tasks for arm in story.replay.arms]
    facts = {"assignment": None, "reward_source": "check", "category": "replay"}
    return [
        replace(session, reward=session.rewards.check, tags={"task": task}, **facts)
        for (task, _), session in zip(slots, story.sessions.values(), strict=True)
    ]


def live(story, sessions, **more):
    shared = story.replay.model_dump(include={"harness", "models", "categories", "control", "treatments", "margin"})
    one_look = {"per_cell": len(story.replay.tasks) * 9 // 10}
    experiment = Experiment(id="e", name="e", started_at=at(), **shared | one_look | more)
    return read_out(experiment, sessions, {}, at(days=30))


def finished(story, sessions):
    return compare_sessions(sessions, Question(margin=story.replay.margin))


def by_each_way(arms, margin):
    story = story_of(arms, margin)
    sessions = sessions_of(story)
    return live(story, sessions), finished(story, sessions), story.readout


def conclusion(result):
    """All that a user acts on, without the words that name the kind of work."""
    return {
        "verdicts": {cell.treatment: (cell.verdict, cell.objection) for cell in result.cells},
        "advised": [advice.arm for advice in advise(result.cells)],
        "settings": [(setting.arm, setting.line) for setting in result.client_settings],
    }


@st.composite
def clear_cases(draw):
    """The three rules differ in power, so each treatment is the control's equal or is far from it."""
    noise = random.Random(draw(st.integers(0, 1000)))
    level = draw(st.sampled_from([0.0, 0.45, 0.55]))
    control = [level and level + noise.uniform(-0.02, 0.02) for _ in range(80)]
    costs = draw(st.permutations([0.5, 1.0, 2.0, None]))
    gains = {"medium": draw(st.sampled_from([-0.42, 0, 0.42])), "low": draw(st.sampled_from([None, -0.42, 0]))}
    arms = {"high": Runs(control, costs.pop())}
    for name, gain in gains.items():
        if gain is not None:
            arms[name] = Runs([max(0.0, reward + gain) for reward in control], costs.pop())
    return arms


@settings(max_examples=12)
@given(clear_cases())
def test_each_way_in_finds_the_same_objections_and_advice(arms):
    found = [conclusion(result) for result in by_each_way(arms, margin=0.2)]
    for one in found:  # a replay stops at its first verdict, which for a better arm may be `no_worse`
        verdicts = one["verdicts"]
        one["verdicts"] = {name: ("no_worse", None) if v == ("better", None) else v for name, v in verdicts.items()}
    assert found[0] == found[1] == found[2]


def without_rewards(sessions):
    return [replace(s, tags={}, reward=None if n % 8 == 1 else s.reward) for n, s in enumerate(sessions)]


def graded_otherwise(sessions):
    return [replace(s, reward_source="explicit") if s.effort == "low" else s for s in sessions]


def crashed(sessions):
    return [replace(s, status="timeout") if s.effort == "low" else s for s in sessions]


def with_gaps(sessions):
    return [s for n, s in enumerate(sessions) if not (s.effort == "low" and n % 24 == 1)]


@pytest.mark.parametrize(
    ("spoil", "objection"),
    [
        (without_rewards, "uneven_losses"),
        (graded_otherwise, "mixed_reward_sources"),
        (crashed, "rewarded_crashes"),
        (with_gaps, "rests_on_missing_tasks"),
    ],
)
def test_what_cannot_befall_a_replay_withholds_the_other_two_verdicts_alike(spoil, objection):
    noise = random.Random(1)
    rewards = [noise.uniform(0.85, 0.95) for _ in range(100)]
    story = story_of({"high": Runs(rewards, 2.0), "low": Runs(rewards, 1.0)}, margin=0.1)
    sessions = sessions_of(story)
    assert [conclusion(way(story, sessions))["advised"] for way in (live, finished)] == [["low"], ["low"]]
    withheld = {"verdicts": {"low": ("inconclusive", objection)}, "advised": [], "settings": []}
    assert conclusion(live(story, spoil(sessions))) == conclusion(finished(story, spoil(sessions))) == withheld


def equal_arms(reward, tasks):
    return {"high": Runs([reward] * tasks, 2.0), "low": Runs([reward] * tasks, 1.0)}


def test_two_arms_that_solve_nothing_are_not_no_worse():
    for result in by_each_way(equal_arms(0.0, 100), margin=0.1):
        (cell,) = result.cells
        assert (cell.low > -0.1, cell.verdict, result.client_settings) == (True, "inconclusive", [])
        assert "the tasks are too hard, or the margin of 0.1 is too wide" in result.summary


def test_a_live_experiment_with_a_weak_control_goes_on_to_later_looks():
    story = story_of(equal_arms(0.05, 192), margin=0.4)
    (cell,) = live(story, sessions_of(story), per_cell=24).cells
    assert (cell.low > -0.4, cell.objection, cell.closed) == (True, "weak_control", False)

    (later,) = live(story, sessions_of(story), per_cell=24, extensions=[at(days=day) for day in range(1, 5)]).cells
    assert (later.verdict, later.low > -0.025) == ("no_worse", True)
    assert cell.sessions_needed > 24  # the margin alone would ask for no more than the next look
    assert later.n_control <= 24 + cell.sessions_needed


def test_a_replay_with_a_weak_control_keeps_going():
    story = Story(200, margin=0.3).pairs([(0.2, 0.2)] * 30)
    (cell,) = story.readout.cells
    assert (cell.low > -0.3, cell.verdict, story.readout.stopped_by) == (True, None, None)
    (cell,) = story.pairs([(0.2, 0.2)] * 170, first=30).readout.cells
    assert cell.verdict == "no_worse"
    assert cell.looks[-2].low <= -0.1 < cell.low


def test_tasks_that_one_arm_lacks_leave_both_gate_and_compare_inconclusive():
    table = Path(__file__).parents[2] / "fixtures/tables/missing-tasks.csv"  # simulated
    effortgate.import_(table)
    arms = {"harness": "codex", "models": "gpt-5.5", "categories": "code", "control": "high", "treatments": "low"}
    effortgate.experiment_start("trial", since="2026-11-30", **arms)
    for result in (effortgate.gate("trial"), effortgate.compare(table), effortgate.compare()):
        assert (result.state, result.client_settings) == ("inconclusive", [])
        assert "low lacks 15 tasks" in result.summary
        assert "Use low" not in result.next_step
