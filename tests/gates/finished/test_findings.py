import itertools
import random

import pytest

from effortgate.gates.finished.findings import compare_sessions
from effortgate.gates.verdict.counting import Question, lines_by_arm
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.rewards import Rewards
from effortgate.tracking.sessions.brief import SessionBrief

_ids = itertools.count()


def arm(effort, rewards, /, tasks=None, tags=None, **fields):
    """One session for each reward, on tasks 0, 1, ... unless others are given. A task of None is no task."""
    fields = {"harness": "codex", "model": "gpt-5.5", "effort_source": "declared", "reward_source": "explicit"} | fields
    fields.setdefault("cost_usd", 2.0 if effort == "high" else 1.0)
    return [
        SessionBrief(
            str(next(_ids)),
            effort=effort,
            reward=reward,
            tags=({} if task is None else {"task": str(task)}) | (tags or {}),
            **fields,
        )
        for reward, task in zip(rewards, tasks or itertools.count(), strict=False)
    ]


def compare(*arms, **question):
    return compare_sessions([session for sessions in arms for session in sessions], Question(**question))


def only_cell(*arms, **question):
    (cell,) = compare(*arms, **question).cells
    return cell


def warns(findings, words):
    return any(words in warning for warning in findings.warnings)


NO_TASKS = [None] * 1000


def test_sorted_tasks_run_in_turn_show_the_true_loss():
    easy_first = [1 - task * 0.008 for task in range(100)]
    findings = compare(arm("high", easy_first), arm("medium", [reward - 0.15 for reward in easy_first]))
    (cell,) = findings.cells
    assert findings.summary == "medium is worse than high on gpt-5.5, at 0.5× the cost."
    assert findings.state == "conclusive"
    assert cell.difference == pytest.approx(-0.15)
    assert (cell.n_tasks, cell.tasks_won, cell.tasks_lost, cell.tasks_tied) == (100, 0, 100, 0)
    assert cell.break_even_usd == pytest.approx(1 / -cell.low)
    assert findings.next_step.startswith("Keep high on gpt-5.5.")
    assert "needs an experiment" in findings.next_step


def test_five_repeated_tasks_give_no_verdict():
    tasks = [task for task in range(5) for _ in range(40)]
    cell = only_cell(arm("high", [1] * 200, tasks), arm("low", [0] * 200, tasks))
    assert (cell.verdict, cell.n_tasks, cell.n_control, cell.low) == ("inconclusive", 5, 200, None)
    assert "only 5 tasks" in cell.reason


def test_repeats_are_averaged_and_tasks_pair_across_categories():
    high = arm("high", [1] * 10, category="a") + arm("high", [1] * 10, range(10, 20), category="b")
    low = arm("low", [1] * 20, category="c") + arm("low", [0] * 9, [0] * 9, category="c")
    cell = only_cell(high, low)
    assert cell.paired
    assert cell.difference == pytest.approx(-0.9 / 20)


def test_each_model_has_its_own_highest_effort_as_control_and_all_share_the_error_rate():
    first = [arm(effort, [1] * 30) for effort in ("low", "xhigh", "high")]
    second = [arm(effort, [1] * 30, model="other") for effort in ("medium", "minimal")]
    cells = compare(*first, *second).cells
    assert [(cell.model, cell.treatment, cell.control) for cell in cells] == [
        ("gpt-5.5", "low", "xhigh"),
        ("gpt-5.5", "high", "xhigh"),
        ("other", "minimal", "medium"),
    ]
    assert cells[0].high == pytest.approx(1 - (0.05 / 3 / 2) ** (1 / 30))


@pytest.mark.parametrize(
    ("efforts", "highest"), [(["8000", "16000"], "16000"), (["none", "1024"], "1024"), (["auto", "high"], "high")]
)
def test_the_highest_of_unusual_efforts(efforts, highest):
    assert only_cell(*(arm(effort, [1]) for effort in efforts)).control == highest


def test_named_arms():
    arms = [arm(effort, [1] * 12) for effort in ("low", "high", "xhigh")]
    findings = compare(*arms, treatments=("xhigh",))
    assert [(cell.treatment, cell.control) for cell in findings.cells] == [("xhigh", "high")]
    assert findings.excluded_by_arm == {"low": {"other_arm": 12}}
    with pytest.raises(InputError, match="no session has the effort 'hihg'; they have high, low, xhigh"):
        compare(*arms, control="hihg")


def test_two_harnesses_are_never_blended():
    codex = arm("high", [1] * 60) + arm("low", [1] * 60)
    other = arm("high", [1] * 60, harness="gptme") + arm("low", [0] * 60, harness="gptme")
    findings = compare(codex, other)
    assert [(cell.harness, cell.verdict) for cell in findings.cells] == [("codex", "no_worse"), ("gptme", "worse")]
    assert "low is worse than high on gpt-5.5 in gptme" in findings.summary
    assert compare(arm("high", [1] * 60), arm("low", [0] * 60, harness="gptme")).cells == []
    by_harness = compare(codex, other, vary="harness", control="codex").cells
    assert [(cell.effort, cell.verdict) for cell in by_harness] == [("low", "worse"), ("high", "no_worse")]


def test_models_in_their_own_harnesses_are_compared_with_a_warning():
    findings = compare(arm("high", [1] * 20), arm("low", [0] * 20, harness="gptme", model="other"), vary="model")
    (cell,) = findings.cells
    assert (cell.control, cell.verdict, cell.harness, cell.model) == ("gpt-5.5", "worse", None, None)
    assert warns(findings, "differ in harness too (gpt-5.5: codex, other: gptme)")
    assert warns(findings, "differ in effort too")
    assert warns(findings, "the arm that costs most")


def test_a_tag_needs_nothing_else_but_a_reward():
    bare = {"model": None, "harness": "", "cost_usd": None}
    arms = [arm(None, [reward] * 20, tags={"prompt": name}, **bare) for name, reward in (("v1", 0), ("v2", 1))]
    findings = compare(*arms, arm(None, [1], **bare), vary="tag:prompt")
    assert findings.summary == "v2 is better than v1."
    assert findings.excluded == {"unknown_tag": 1}
    assert warns(findings, "No session's cost is known")


def test_tasks_that_one_arm_ran_are_left_out_and_reported():
    findings = compare(arm("high", [1] * 80 + [0] * 20), arm("low", [1] * 80))
    (cell,) = findings.cells
    assert (cell.paired, cell.n_tasks, cell.mean_control, cell.unshared_control) == (True, 80, 1, 20)
    assert findings.excluded_by_arm == {"high": {"unshared_task": 20}}
    assert warns(findings, "only one arm ran")
    assert warns(findings, "do not tell the arms apart")
    assert "do not tell the arms apart" in findings.summary
    assert not only_cell(arm("high", [1] * 100), arm("low", [1] * 79)).paired


@pytest.mark.parametrize("ran", [166, 120])
def test_no_verdict_rests_on_tasks_that_an_arm_may_have_crashed_on(ran):
    findings = compare(arm("high", [1] * 200), arm("low", [1] * ran))
    (cell,) = findings.cells
    assert (cell.verdict, cell.difference, cell.break_even_usd) == ("inconclusive", 0, None)
    assert f"low lacks {200 - ran} tasks that the other arm ran, and it reads no worse only" in cell.reason
    assert "Use low" not in findings.next_step
    assert only_cell(arm("high", [1] * ran), arm("low", [0] * 20 + [1] * 180)).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("high", "low", "verdict"),
    [
        (arm("high", [1] * 200), arm("low", [1] * 198), "no_worse"),
        (arm("high", [1] * 166), arm("low", [1] * 200), "no_worse"),
        (arm("high", [1] * 200), arm("low", [0, 1] * 83), "worse"),
        (arm("high", [1] * 200), arm("low", [1] * 200, range(150, 350)), "no_worse"),
    ],
)
def test_a_verdict_stands_if_missing_tasks_cannot_overturn_it_or_the_arms_did_other_work(high, low, verdict):
    assert only_cell(high, low).verdict == verdict


def test_without_tasks_each_category_is_compared_alone():
    easy = arm("high", [1] * 20, NO_TASKS, category="easy") + arm("low", [0.7] * 200, NO_TASKS, category="easy")
    hard = arm("high", [0.4] * 200, NO_TASKS, category="hard") + arm("low", [0.1] * 20, NO_TASKS, category="hard")
    findings = compare(easy, hard, arm("low", [1] * 3, NO_TASKS, category="rare"))
    assert [(cell.category, cell.verdict) for cell in findings.cells] == [("easy", "worse"), ("hard", "worse")]
    assert findings.excluded == {"unshared_category": 3}
    assert warns(findings, "The work may differ")


def test_arms_with_no_work_in_common_get_no_verdict():
    cell = only_cell(arm("high", [1] * 4, NO_TASKS, category="a"), arm("low", [0] * 4, NO_TASKS, category="b"))
    assert (cell.verdict, cell.reason) == ("inconclusive", "the arms share no category, and too few tasks")


@pytest.mark.parametrize(
    ("reason", "lost"),
    [
        ("no_reward", arm("low", [None] * 15, range(85, 100))),
        ("infra_failure", arm("low", [None] * 15, range(85, 100), status="infra_failure", model=None)),
        ("unknown_effort", arm(None, [0] * 15, range(85, 100), selected_effort="low")),
        ("unknown_model", arm("low", [0] * 15, range(85, 100), model=None)),
        ("mixed_model", arm("low", [0] * 15, range(85, 100), model="mixed")),
        ("deleted", arm("low", [0] * 15, range(85, 100), deleted=True)),
    ],
)
def test_arms_that_lost_different_shares_get_no_verdict(reason, lost):
    findings = compare(arm("high", [1] * 100), arm("low", [1] * 85), lost)
    (cell,) = findings.cells
    assert (cell.verdict, cell.break_even_usd) == ("inconclusive", None)
    assert "low lost 15 of 100" in cell.reason
    assert findings.excluded_by_arm["low"] == {reason: 15}


def test_losses_spread_thinly_over_categories_still_stop_the_verdicts():
    arms = []
    for category in "abcdefgh":
        arms.append(arm("high", [0] * 30, NO_TASKS, category=category))
        arms.append(arm("low", [1] * 27 + [None] * 3, NO_TASKS, category=category))
    assert {cell.verdict for cell in compare(*arms).cells} == {"inconclusive"}


def test_ungraded_daily_work_does_not_spoil_a_benchmark_in_the_same_home():
    findings = compare(arm("high", [1] * 60), arm("low", [1] * 60), arm("high", [None] * 500, NO_TASKS))
    assert findings.cells[0].verdict == "no_worse"
    assert findings.excluded == {"no_reward": 500}


def test_a_check_that_rewards_crashes_gives_no_verdict():
    crashed = arm("medium", [1] * 60, reward_source="check", status="interrupted")
    cell = only_cell(arm("high", [1] * 60, reward_source="check"), crashed)
    assert cell.verdict == "inconclusive"
    assert "crashed" in cell.reason


def test_one_reward_source_can_be_chosen():
    arms = (
        arm("high", [0] * 20, rewards=Rewards(explicit=0, check=1)),
        arm("low", [0] * 20, reward_source="check", rewards=Rewards(check=0)),
    )
    assert "mixes reward sources" in only_cell(*arms).reason
    assert only_cell(*arms, reward_source="check").difference == -1


def test_hints_count_and_doubtful_costs_are_pointed_out():
    low = arm("low", [1] * 18, effort_source="hint") + arm("low", [1] * 2, [18, 19], cost_usd=None)
    findings = compare(arm("high", [1] * 20, cost_source="partial"), low)
    assert findings.cells[0].n_tasks == 20
    assert warns(findings, "For 18 sessions the effort is only a hint")
    assert warns(findings, "leave out 2 of 40 sessions")
    assert warns(findings, "The cost of 20 sessions is partial")
    split = compare(arm("high", [1] * 20), arm("low", [1] * 20, tags={"other_sessions": "1"}))
    assert warns(split, "The cost of 20 sessions is partial: `run`'s command also worked in other sessions")


def test_a_loss_inside_the_margin_says_so():
    findings = compare(arm("high", [1] * 200), arm("low", [0.95] * 200))
    assert "low is worse than high on gpt-5.5, though by less than the margin of 0.1" in findings.summary


def test_many_comparisons_lead_with_the_arm_to_use():
    rewards = {"max": 1, "high": 1, "medium": 1, "low": 0, "minimal": 0}
    arms = [
        arm(effort, [reward] * 99 + [0.5 + index / 10], cost_usd=5 - index)
        for index, (effort, reward) in enumerate(rewards.items())
    ]
    findings = compare(*arms)
    assert findings.summary == (
        "medium is no worse than max on gpt-5.5, at 0.6× the cost (4 comparisons with max: 2 worse, 2 no worse)."
    )
    assert findings.next_step.startswith("Use medium on gpt-5.5 (high passed too;")


def test_with_nothing_to_compare_it_names_the_option_that_would_help():
    findings = compare(arm(None, [1] * 3), arm(None, [1] * 3, model="other"))
    assert (findings.state, findings.cells, findings.excluded) == ("inconclusive", [], {"unknown_effort": 6})
    assert "--vary model" in findings.next_step


@pytest.mark.parametrize("vary", ["effort", "model", "harness"])
def test_order_does_not_matter_and_every_session_is_used_or_counted_as_left_out(vary):
    rng = random.Random(vary)
    for _ in range(20):
        sessions = []
        for _ in range(rng.randrange(1, 80)):
            sessions += arm(
                rng.choice(["high", "low", None, "mixed"]),
                [rng.choice([0, 1, 1, None])],
                [rng.choice([None, *range(12)])],
                model=rng.choice(["a", "b", None]),
                harness=rng.choice(["codex", "gptme"]),
                category=rng.choice("xy"),
            )
        findings = compare(sessions, vary=vary)
        used = sum(cell.n_control + cell.n_treatment for cell in findings.cells)
        assert used + sum(findings.excluded.values()) == len(sessions)
        assert compare(sessions[::-1], vary=vary) == findings


def test_refused_rows_are_their_arms_losses():
    refused = arm("low", [None] * 15, range(85, 100))
    findings = compare_sessions(arm("high", [1] * 100) + arm("low", [1] * 85), Question(), refused)
    assert "low lost 15 of 100" in findings.cells[0].reason
    assert findings.excluded_by_arm["low"] == {"refused": 15}


@pytest.mark.parametrize("place", [lambda name: {"category": name}, lambda name: {"tags": {"dataset": name}}])
def test_a_task_is_not_paired_with_its_namesake_from_another_collection(place):
    both = [arm(effort, [1] * 50, **place("easy")) for effort in ("high", "low")]
    findings = compare(*both, arm("low", [0] * 10, **place("hard")))
    (cell,) = findings.cells
    assert (cell.paired, cell.difference, cell.unshared_treatment) == (True, 0, 10)
    assert warns(findings, "occur in more than one")


def test_namesakes_that_every_arm_ran_stay_repeats():
    cell = only_cell(*(arm(effort, [1] * 5, category=run) for effort in ("high", "low") for run in "abc"))
    assert (cell.n_tasks, cell.verdict) == (5, "inconclusive")


def test_sessions_without_any_reward_are_told_where_one_may_be():
    findings = compare(*(arm(effort, [None] * 3, tags={"is_right": "True", "size": "5"}) for effort in ("high", "low")))
    assert (findings.cells, findings.summary) == ([], "Nothing to compare: there is no reward in 6 sessions.")
    assert findings.next_step.endswith("These could: is_right.")


@pytest.mark.parametrize(
    ("first", "second", "question", "way"),
    [
        ({"model": "m-high"}, {"model": "m-low"}, {}, "--split-effort"),
        ({"tags": {"My Level": "High"}}, {"tags": {"My Level": "low"}}, {}, "--column 'effort=My Level'"),
        ({"tags": {"prompt": "a"}}, {"tags": {"prompt": "b"}}, {"vary": "tag:promt"}, "--vary prompt"),
        ({}, {}, {"models": ("gpt-5",)}, "--model matches no session. They have gpt-5.5."),
    ],
)
def test_the_way_forward_follows_from_what_the_sessions_hold(first, second, question, way):
    assert way in compare(arm(None, [1], **first), arm(None, [0], **second), **question).next_step


def test_the_varied_tag_may_be_spelled_as_a_column_may():
    arms = [arm("low", [1] * 3, tags={"Prompt Version": name}) for name in "ab"]
    assert only_cell(*arms, vary="tag:prompt_version").treatment == "b"


def test_a_column_that_looks_like_the_task_is_named():
    arms = [arm(effort, [1, 0], NO_TASKS, tags={"puzzleId": name}) for effort in ("high", "low") for name in "abc"]
    assert warns(compare(*arms), "--column task=puzzleId")


def repeated(column, effort, passes):
    """Twenty cases, each run ten times with the same result."""
    cases = [arm(effort, [int(passes(case))] * 10, NO_TASKS, tags={column: f"c{case}"}) for case in range(20)]
    return [session for sessions in cases for session in sessions]


@pytest.mark.parametrize(
    ("column", "lost_cases", "verdict"),
    [
        ("case_id", 2, "inconclusive"),
        ("Test", 2, "inconclusive"),
        ("case_id", 15, "worse"),
        ("file", 2, "inconclusive"),
    ],
)
def test_no_verdict_rests_on_repeats_in_a_column_that_was_not_read_as_the_task(column, lost_cases, verdict):
    cell = only_cell(
        repeated(column, "high", lambda case: True), repeated(column, "low", lambda case: case >= lost_cases)
    )
    assert cell.verdict == verdict
    assert (f"--column task={column} or --column {column}=ignore" in (cell.reason or "")) == (verdict == "inconclusive")


def test_an_arm_with_no_reward_and_no_cost_may_never_have_run():
    assert warns(compare(arm("high", [1] * 20), arm("low", [0] * 20, cost_usd=None)), "Check that low really ran")
    assert not warns(compare(arm("high", [1] * 20), arm("low", [0] * 20)), "really ran")


def test_costs_of_zero_among_real_ones_get_a_warning():
    failed = arm("low", [0] * 5, range(5, 10), cost_usd=0.0)
    assert warns(compare(arm("high", [1] * 10), arm("low", [1] * 5), failed), "cost of 0 is counted for 5 sessions")


def test_a_cost_interval_that_says_nothing_is_not_shown():
    low = arm("low", [1], cost_usd=3.0) + arm("low", [1], [1], cost_usd=0.2)
    cell = only_cell(arm("high", [1, 1]), low)
    assert (cell.cost_range, cell.cost_ratio_in_words) == (None, "0.8×, too few for a range")
    assert only_cell(arm("high", [1] * 20), low * 10 + arm("low", [1] * 18, range(2, 20))).cost_range


def test_arms_that_were_not_asked_for_share_one_line():
    arms = [arm(effort, [1, 1]) for effort in ("max", "high", "medium")] + [arm("low", [1, 1, None])]
    findings = compare(*arms, control="high", treatments=("low",))
    assert lines_by_arm(findings.excluded_by_arm) == ["from low: no reward (1)", "not one of the arms compared (4)"]
