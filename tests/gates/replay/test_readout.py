import pytest

from effortgate.experiments.assignment import COST_LIMIT_TAG
from effortgate.gates.replay.planning import plan
from effortgate.gates.replay.readout import read_out
from effortgate.gates.stats.betting import Bets, TaskDifference, difference_interval
from effortgate.gates.verdict.results import FirstGiven
from effortgate.tracking.basics.rewards import Rewards
from effortgate.tracking.sessions.brief import SessionBrief
from replay_histories import Story
from support import at


def test_a_verdict_is_about_such_tasks_and_later_attempts_are_only_spending():
    readout = Story().pairs([(1, 0)] * 7 + [(0, 1)] * 20).readout
    (cell,) = readout.cells
    assert readout.summary == "low is worse than high on tasks like the 7 replayed, at 0.5× the cost."
    assert (readout.state, readout.stopped_by, readout.spent_usd) == ("conclusive", "verdict", 81)
    assert (cell.paired, cell.n_tasks, cell.n_control, cell.tasks_lost, cell.difference) == (True, 7, 7, 7, -1)
    assert cell.high == pytest.approx(-0.0674, abs=1e-4)
    assert [look.n for look in cell.looks] == [1, 2, 3, 4, 5, 6, 7]
    assert [task.attempts[0].counted for task in readout.tasks] == [True] * 7 + [False] * 20
    assert (readout.opened_at, readout.released_at, readout.releases_by) == (at(1), at(14), None)


def test_a_task_counts_only_once_all_before_it_are_back():
    story = Story().pairs([(1, 0)] * 9, first=1)
    assert (story.readout.cells[0].n_tasks, story.readout.state) == (0, "observing")
    assert story.pairs([(1, 0)]).readout.state == "conclusive"


def test_repeats_are_averaged_and_never_counted_as_tasks():
    story = Story(2, repeats=2)
    for task in range(2):
        for repeat in range(2):
            story.attempt(task, "high", 1, repeat)
            story.attempt(task, "low", repeat, repeat)
    (cell,) = story.readout.cells
    assert (cell.n_tasks, cell.n_treatment, cell.difference) == (2, 4, -0.5)


def test_an_attempt_lost_for_good_is_the_worst_case_for_each_end():
    story = Story().pairs([(1, 1)] * 20)
    story.attempt(20, "high", 0.5)
    story.attempt(20, "low", None, status="infra_failure")
    story.give_up(20, "low")
    readout = story.readout
    expected = difference_interval([TaskDifference(0, 0)] * 20 + [TaskDifference(-0.5, 0.5)], Bets.at(0.1))
    assert (readout.cells[0].low, readout.cells[0].high) == expected[1:]
    assert (readout.cells[0].n_tasks, readout.cells[0].n_treatment) == (21, 20)
    assert readout.excluded_by_arm == {"low": {"infra_failure": 1}}
    assert "lost for good" in readout.warnings[0]


def test_only_a_task_that_no_agent_started_is_dropped():
    story = Story(3)
    story.give_up(0, "high")
    readout = story.pairs([(1, 1)] * 2, first=1).readout
    assert (readout.dropped_tasks, readout.cells[0].n_tasks, readout.stopped_by) == (["t0"], 2, "tasks")


@pytest.mark.parametrize(
    ("facts", "reason"),
    [
        ({"effort": "high"}, "other_effort"),
        ({"effort": "mixed"}, "mixed_effort"),
        ({"model": "gpt-5"}, "other_model"),
        ({"status": "infra_failure"}, "infra_failure"),
        ({"rewards": Rewards(explicit=1)}, "no_reward"),
    ],
)
def test_what_does_not_count_is_still_spending(facts, reason):
    story = Story()
    story.attempt(0, "high", 1)
    story.attempt(0, "low", 1, **facts)
    assert (story.readout.cells[0].n_tasks, story.readout.excluded, story.readout.spent_usd) == (0, {reason: 1}, 3)


def test_treatments_share_the_error_rate_and_are_decided_apart():
    story = Story(treatments=["low", "medium"]).pairs([(1, 0)] * 12)
    for task in range(12):
        story.attempt(task, "medium", 1)
    low, medium = story.readout.cells
    assert (low.verdict, low.n_tasks, low.confidence) == ("worse", 8, 0.975)
    assert (medium.verdict, medium.n_tasks, story.readout.state) == (None, 12, "observing")


def test_two_tasks_claim_no_bound_on_the_loss():
    story = Story().pairs([(1, 1), (1, 0)])
    story.pause("budget")
    assert story.readout.summary.endswith("(the budget ran out): no loss can be ruled out yet, at 0.5× the cost.")


def test_an_inconclusive_one_gives_the_cost_the_most_that_may_be_lost_and_the_break_even():
    story = Story().pairs([(1, 1)] * 40)
    story.pause("budget")
    readout = story.readout
    assert (readout.state, readout.stopped_by) == ("inconclusive", "budget")
    assert "(the budget ran out): on such tasks it loses at most 0.11, at 0.5× the cost" in readout.summary
    assert readout.cells[0].break_even_usd == pytest.approx(1 / 0.1009, rel=1e-3)
    story.attempt(40, "high", 1)
    assert (story.readout.state, story.readout.stopped_by) == ("observing", None)


def test_what_comes_back_after_a_stop_does_not_count():
    readout = Story(stopped_at=at(6)).pairs([(1, 0)] * 9).readout
    assert (readout.state, readout.cells[0].n_tasks, readout.cells[0].reason) == ("inconclusive", 3, "it was stopped")


def test_a_deleted_session_is_lost_and_the_first_verdict_is_still_shown():
    story = Story().pairs([(1, 0)] * 7)
    first = FirstGiven(
        at=at(20), verdicts=["worse"], **story.readout.model_dump(include={"state", "digest", "summary"})
    )
    list(story.sessions.values())[1].deleted = True
    readout = read_out(story.history, first)
    assert (readout.cells[0].n_tasks, readout.cells[0].first_verdict, readout.first_given) == (7, "worse", first)


def test_hits_of_the_limits_are_graded_and_reported():
    story = Story()
    story.attempt(0, "high", 0, status="timeout")
    story.attempt(0, "low", 1, failure="cap")
    readout = story.readout
    assert (readout.time_limit_hits, readout.cost_limit_hits) == ({"high": 1, "low": 0}, {"high": 0, "low": 1})
    assert (readout.cells[0].tasks_won, len(readout.warnings)) == (1, 3)


@pytest.mark.parametrize("ending", [{"status": "timeout"}, {"failure": "cap"}, {"tags": {COST_LIMIT_TAG: "yes"}}])
def test_a_limit_that_cuts_the_control_short_helps_no_treatment_pass(ending):
    """The control would pass every task, and the treatment fails the hard quarter, on which the control is cut."""

    def readout_with(**facts):
        story = Story(cost_limit=5)
        for task in range(100):
            story.attempt(task, "high", int(task % 4 > 0), **({} if task % 4 else facts))
            story.attempt(task, "low", int(task % 4 > 0))
        return story.readout

    assert readout_with().cells[0].verdict == "no_worse"
    readout = readout_with(**ending)
    (cell,) = readout.cells
    assert (cell.verdict, readout.pick, cell.difference) == ("inconclusive", None, 0)
    assert cell.low < -0.25 and "25 attempts (25 of high): cut short" in " ".join(readout.warnings)


def test_a_control_that_is_cut_short_makes_no_treatment_better_and_a_treatment_that_is_has_failed():
    def verdict(cut, passes):
        story = Story()
        for task in range(100):
            story.attempt(task, cut, 0, status="timeout")
            story.attempt(task, passes, 1)
        return story.readout.cells[0]

    assert (verdict("low", "high").verdict, verdict("low", "high").n_tasks) == ("worse", 7)
    assert verdict("high", "low").verdict != "better" and verdict("high", "low").low < 0


def test_the_plan_prices_what_is_left_and_counts_only_the_tasks_in_the_budget():
    expected = plan(Story().pairs([(1, 1)] * 2).history, [], budget=31, jobs=1)
    assert (expected.tasks_done, expected.attempts_left, expected.usd_for_all) == (2, 196, 294)
    assert expected.tasks_in_budget == expected.outlooks["low"].tasks == 10
    assert plan(Story().history, [], budget=31, jobs=1).usd_for_all is None
    daily = [SessionBrief("a", "codex", "gpt-5.5", "high", cost_usd=4)]
    assert plan(Story().history, daily, budget=31, jobs=1).tasks_in_budget == 3


def test_a_cost_ratio_that_leaves_out_a_timeout_says_so():
    story = Story().pairs([(1, 1)] * 2)
    story.attempt(2, "high", 1)
    story.attempt(2, "low", 0, status="timeout", cost_usd=None)
    assert story.readout.cells[0].cost_ratio == 0.5
    assert "1 attempt (1 of low): of unknown cost, so the cost ratio leaves out" in " ".join(story.readout.warnings)


@pytest.mark.parametrize(("tags", "verdict"), [({}, "better"), ({"reached_checkout": "yes"}, "inconclusive")])
def test_no_verdict_rests_on_attempts_that_may_have_copied_the_solution(tags, verdict):
    story = Story(12)
    for task in range(12):
        story.attempt(task, "high", 0)
        story.attempt(task, "low", 1, tags=tags)
    assert story.readout.cells[0].verdict == verdict
