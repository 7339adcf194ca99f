"""The gate makes no cut that favours one arm."""

import pytest

from effortgate.experiments.assignment import Assignment
from effortgate.experiments.definition import Experiment
from effortgate.gates.live.first_given import readout_digest
from effortgate.gates.live.observations import gather
from effortgate.gates.live.readout import read_out
from effortgate.gates.verdict.results import FirstGiven
from effortgate.tracking.sessions.brief import SessionBrief
from support import at

STARTED = 100_000
EASY_FIRST = [1 - index / 125 for index in range(100)]


def run(effort, rewards, start=0, step=1, tasks=None, **more):
    """One arm's sessions, on tasks 0, 1, 2... unless `tasks` says how many there are to repeat, or 0 for none."""
    fields = {"category": "c", "reward_source": "explicit", "cost_usd": 1.0 if effort == "high" else 0.42} | more
    return [
        SessionBrief(
            f"{effort}-{start}-{index}",
            "h",
            "m",
            effort,
            "transcript",
            reward=reward,
            ended_at=at(start + step * index),
            tags={} if tasks == 0 else {"task": str(index % (tasks or len(rewards)))},
            **fields,
        )
        for index, reward in enumerate(rewards)
    ]


def define(since=True, **definition):
    fields = {"id": "e", "name": "e", "harness": "h", "models": ["m"], "categories": ["c"], "control": "high"}
    fields |= {"since": at(), "started_at": at(STARTED)} if since else {"started_at": at()}
    return Experiment(**fields | {"treatments": ["medium"]} | definition)


def read(sessions, assignments=None, **definition):
    in_order = sorted(sessions, key=lambda session: session.ended_at)
    return read_out(define(**definition), in_order, assignments or {}, at(10 * STARTED))


def randomised(sessions):
    assignments = {}
    for session in sessions:
        name, ended = session.session_id, session.ended_at
        session.assignment = name
        assignments[name] = Assignment(name, ended, ended, "c", "h", "m", session.effort, {}, "e", session.effort)
    return assignments


def sorted_tasks(start=100, step=1, **more):
    return run("high", EASY_FIRST, **more) + run("medium", [r - 0.15 for r in EASY_FIRST], start, step, **more)


@pytest.mark.parametrize(
    "timing", [{}, {"start": 20_000}, {"start": 0, "step": 3}], ids=["in turn", "two weeks apart", "one is slower"]
)
def test_sorted_tasks_get_one_look_by_task(timing):
    readout = read(sorted_tasks(**timing))
    (cell,) = readout.cells
    assert (cell.verdict, cell.paired, cell.n_tasks, cell.tasks_lost, cell.n_control) == ("worse", True, 100, 100, 100)
    assert (cell.difference, cell.confidence, readout.confidence) == pytest.approx((-0.15, 0.95, 0.95))
    assert cell.break_even_usd == pytest.approx(0.58 / -cell.low)
    assert (readout.next_step, readout.released_at) == ("Keep high for c.", at(STARTED))


def test_without_tasks_the_one_look_says_that_the_work_may_differ():
    readout = read(sorted_tasks(tasks=0))
    assert (readout.cells[0].verdict, readout.cells[0].paired, readout.cells[0].n_treatment) == ("worse", False, 100)
    assert any("the work may differ" in warning for warning in readout.warnings)


def test_a_live_experiment_on_arms_run_in_turn_points_to_compare():
    readout = read(sorted_tasks(), since=False)
    (cell,) = readout.cells
    assert (cell.verdict, cell.difference, cell.break_even_usd) == ("inconclusive", None, None)
    assert "do not alternate in time; `effortgate compare`" in cell.reason
    assert "effortgate compare" in readout.next_step


def test_the_one_look_is_not_repeated_as_sessions_come_in():
    history = run("high", [0, 1] * 15) + run("medium", [1, 0] * 15, 30)
    before = read(history)
    after = read(history + run("medium", [0] * 300, STARTED + 1, tasks=30), extensions=[at(STARTED + 500)])
    assert (before.state, before.cells[0].closed) == ("inconclusive", True)
    assert after.model_dump() == before.model_dump()


def test_each_comparison_gets_its_share_of_alpha():
    readout = read(sorted_tasks() + run("low", EASY_FIRST, 300), treatments=["medium", "low"])
    assert [(cell.verdict, cell.confidence) for cell in readout.cells] == [("worse", 0.975), ("no_worse", 0.975)]


def test_arms_that_alternate_on_fresh_tasks_keep_the_live_looks():
    (cell,) = read(run("high", [0.9] * 60, 0, 2) + run("medium", [0.2] * 60, 1, 2)).cells
    assert (cell.verdict, cell.one_look, cell.n_control, cell.confidence) == ("worse", False, 24, 1 - 0.011)
    assert cell.break_even_usd == pytest.approx(0.58 / -cell.low)


def five_tasks():
    return run("high", [1, 1, 1, 1, 0] * 20, 0, 2, tasks=5) + run("medium", [0, 0, 0, 0, 1] * 20, 1, 2, tasks=5)


def test_five_repeated_tasks_give_no_verdict():
    assert read(five_tasks()).cells[0].reason == "the arms share only 5 tasks, and a verdict needs 10"
    assert "repeat their tasks" in read(five_tasks(), since=False).cells[0].reason


def test_randomised_repeats_keep_their_verdict_and_say_what_it_rests_on():
    sessions = five_tasks()
    readout = read(sessions, randomised(sessions), since=False)
    assert (readout.design, readout.cells[0].verdict) == ("randomised", "worse")
    assert "rests on 5 repeated tasks" in readout.warnings[0]


@pytest.mark.parametrize("status", ["interrupted", "timeout"])
def test_a_check_that_rewards_one_arms_crashes_gives_no_verdict(status):
    def readout_with(status):
        sessions = run("high", [1] * 96, 0, 2, reward_source="check")
        sessions += run("medium", [1] * 96, 1, 2, reward_source="check", status=status)
        return read(sessions, randomised(sessions), since=False, per_cell=96)

    crashing, working = readout_with(status), readout_with("completed")
    assert (crashing.cells[0].verdict, crashing.cells[0].break_even_usd) == ("inconclusive", None)
    assert "high in 0 of 96 sessions, medium in 96 of 96" in crashing.cells[0].reason
    assert working.cells[0].verdict == "no_worse"
    assert [warning.startswith("Every reward for c is equal (1)") for warning in working.warnings] == [True]


def test_uneven_losses_in_history_give_no_verdict():
    sessions = run("high", [1, 0] * 50) + run("medium", [1, None, 1, 0] * 25, 100)
    assert "high lost 0 of 100, medium lost 25 of 100" in read(sessions).cells[0].reason


def test_a_loss_inside_the_margin_says_so():
    readout = read(run("high", [0.5] * 200) + run("medium", [0.45] * 200, 200))
    assert "is worse than high for c, though by less than the margin of 0.1," in readout.summary


def test_a_verdict_of_the_first_rules_keeps_its_digest_unless_it_was_wrong():
    def read_again(sessions, first_verdict, digest=None):
        sessions = sorted(sessions, key=lambda session: session.ended_at)
        cut = gather(define(), sessions[: 100 + 24], {}, at(STARTED)).observations
        digest = digest or readout_digest(define(), cut, [first_verdict])
        first = FirstGiven(at=at(STARTED), state="conclusive", digest=digest, summary="Old.", verdicts=[first_verdict])
        return digest, read_out(define(), sessions, {}, at(2 * STARTED), {0: first})

    digest, right = read_again(run("high", [0.9] * 100) + run("medium", [0.1] * 100, 100), "worse")
    assert (right.digest, right.first_given, right.cells[0].n_tasks) == (digest, None, 100)
    assert right.warnings[0].startswith("A correction to the gate's rule changed the figures since")
    _, repriced = read_again(sorted_tasks(), "better", digest="of other costs")
    assert repriced.warnings[0].startswith("A correction to the gate's rule, and late or corrected data, changed this")
    digest, wrong = read_again(sorted_tasks(), "better")
    assert (wrong.digest != digest, wrong.cells[0].verdict, wrong.cells[0].first_verdict) == (True, "worse", "better")
    assert wrong.warnings[0].startswith("A correction to the gate's rule changed this readout.")


@pytest.mark.parametrize(("lost", "verdict"), [(3, "no_worse"), (7, "inconclusive")])
def test_a_narrow_live_verdict_must_survive_suspect_losses(lost, verdict):
    sessions = run("high", [1] * 96, 0, 2, tasks=0) + run("medium", [1] * 96, 1, 2, tasks=0)
    (cell,) = read(sessions + run("medium", [None] * lost, 10, 20, tasks=0), since=False, per_cell=96).cells
    assert cell.verdict == verdict
    assert verdict == "no_worse" or "by enough to change the verdict" in cell.reason
