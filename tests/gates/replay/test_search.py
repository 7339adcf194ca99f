"""The search for the cheapest arm, on simulated attempts."""

import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from effortgate.experiments.definition import FIRST_RULES
from effortgate.gates.replay.planning import plan
from effortgate.gates.replay.search import Search
from effortgate.gates.verdict.results import Pick
from replay_histories import Story
from simulated_search import replay_of, run_search

PRICES = {"m@high": 4, "m@medium": 2, "m@low": 1, "m@minimal": 0.5}


def search_of(prices, n_tasks=100, **definition):
    control, *treatments = prices
    return Story(n_tasks, vary="arm", models=[], control=control, treatments=treatments, **definition)


def low_fails_every_other(slot):
    return 0 if slot.arm == "m@low" and int(slot.task[1:]) % 2 else 1


def test_it_goes_down_a_ladder_until_a_rung_is_worse():
    story = search_of(PRICES).follow(low_fails_every_other, PRICES)
    readout = story.readout
    assert (len(story.sessions), readout.spent_usd) == (77, 156)
    assert [(cell.state, cell.verdict, len(cell.looks)) for cell in readout.cells] == [
        ("no_worse", "no_worse", 41),
        ("worse", "worse", 14),
        ("not_tested", None, 0),
    ]
    assert (readout.state, readout.stopped_by, readout.guess) == ("conclusive", "verdict", None)
    assert readout.pick == Pick(harness="codex", model="m", effort="medium")
    assert (
        readout.summary == "Use m@medium: it is no worse than m@high on tasks like the 41 replayed, at 0.5× the cost."
    )
    assert [setting.line for setting in readout.client_settings] == ['model = "m"', 'model_reasoning_effort = "medium"']
    assert (readout.cells[0].put_off, readout.warnings) == (33, [])
    assert (readout.tasks_told_apart, readout.tasks_all_passed, readout.tasks_none_passed) == (7, 34, 0)


def test_an_arm_that_saves_nothing_is_left_after_the_pilot_and_the_control_is_the_pick():
    prices = {"m@high": 1, "m@medium": 1}
    story = search_of(prices).follow(lambda _: 1, prices)
    readout = story.readout
    assert (len(story.sessions), readout.state, readout.cells[0].state) == (16, "conclusive", "no_saving")
    assert readout.pick.effort == "high"
    assert readout.summary == "Keep m@high on tasks like those replayed: m@medium saves too little."


def test_the_cheapest_ladder_goes_first_and_a_dearer_one_is_then_left():
    prices = {"big@high": 8, "big@low": 4, "small@low": 1, "small@high": 2}
    readout = search_of(prices).follow(lambda _: 1, prices).readout
    states = {cell.treatment: cell.state for cell in readout.cells}
    assert states == {"big@low": "no_saving", "small@high": "no_worse", "small@low": "no_worse"}
    assert (readout.pick.model, readout.pick.effort) == ("small", "low")


def test_a_rung_that_passes_but_costs_more_than_the_one_above_is_not_the_pick():
    prices = {"m@high": 4, "m@medium": 2, "m@low": 3, "m@minimal": 1}
    readout = search_of(prices).follow(lambda slot: slot.arm != "m@minimal", prices).readout
    assert [cell.state for cell in readout.cells] == ["no_worse", "no_worse", "worse"]
    assert readout.pick.effort == "medium"


def test_the_controls_figures_leave_out_what_it_ran_only_because_the_treatment_failed():
    prices = {"m@high": 4, "m@low": 1}
    story = search_of(prices).follow(lambda slot: slot.task != "t20", prices | {("t20", "m@high"): 400})
    (cell,) = story.readout.cells
    assert (cell.verdict, cell.n_control, cell.mean_control, cell.cost_ratio) == ("no_worse", 9, 1, 0.25)
    assert (cell.mean_treatment, cell.difference) == pytest.approx((40 / 41, -1 / 41))


def test_an_untested_arm_has_no_verdict_whatever_its_first_tasks_say():
    readout = search_of(PRICES).follow(lambda slot: slot.arm == "m@high", PRICES).readout
    assert [(cell.verdict, cell.low) for cell in readout.cells[1:]] == [(None, None)] * 2
    assert (readout.pick.effort, readout.next_step) == ("high", "Keep m@high on tasks like those replayed.")


def test_one_round_that_ends_undecided_gives_a_guess_and_names_the_option():
    prices = {"m@high": 4, "m@low": 1}
    story = search_of(prices, 20).follow(lambda slot: slot.task != "t3" or slot.arm == "m@high", prices)
    readout = story.readout
    assert (readout.state, readout.stopped_by, readout.pick, readout.client_settings) == (
        "inconclusive",
        "tasks",
        None,
        [],
    )
    assert readout.next_step.startswith(
        "The best guess, which is no verdict, is m@low. If one failure costs you more than $60.00, it is m@high. "
        "To run the tasks again until a verdict or the budget, give the same `effortgate replay run` command with "
        "--repeats auto."
    )


def test_the_guess_is_the_control_where_the_treatment_looks_worse_than_the_margin():
    story = Story().pairs([(1, 1), (1, 1), (1, 1), (1, 0)])
    story.pause("budget")
    assert "is high. If one failure costs you less than $4.00, it is low." in story.readout.next_step


def test_nothing_is_guessed_where_the_control_solves_nothing():
    story = Story().pairs([(0, 0)] * 4)
    story.pause("budget")
    assert story.readout.guess is None


def test_after_the_first_round_a_verdict_is_about_these_tasks():
    readout = Story(13, repeats="auto").follow(lambda _: 1).readout
    assert readout.summary == (
        "low is no worse than high on these 13 tasks, run 3.2 times each, at 0.5× the cost "
        "(on other tasks like these it loses at most 0.28)."
    )
    assert readout.next_step.startswith("Use low on the tasks replayed.")
    assert (readout.cells[0].n_tasks, readout.cells[0].n_treatment, readout.cells[0].tasks_tied) == (13, 41, 13)


def test_more_rounds_do_not_undo_a_later_ladders_verdict():
    prices = {"big@high": 8, "small@high": 1, "big@low": 4}

    def reward(slot):
        return slot.arm != "small@high" or slot.repeat > 0 or int(slot.task[1:]) % 20 > 0

    story = search_of(prices, 50).follow(reward, prices)
    assert ([cell.state for cell in story.readout.cells], story.readout.stopped_by) == (
        ["undecided", "no_worse"],
        "tasks",
    )
    assert "1 arm that may be cheaper has no verdict" in story.readout.summary
    story.replay = story.replay.with_repeats("auto")
    assert (story.readout.pick.model, story.readout.stopped_by) == ("big", None)
    assert story.follow(reward, prices).readout.pick.model == "small"


def test_a_replay_of_the_first_rules_keeps_its_figures_until_it_goes_on():
    story = Story(30, repeats=2, rules=FIRST_RULES)
    for task in range(7):
        for repeat in range(2):
            story.attempt(task, "high", 1, repeat)
            story.attempt(task, "low", 1, repeat)
    (cell,) = story.readout.cells
    assert (cell.n_tasks, cell.n_treatment, len(cell.looks), round(cell.low, 4)) == (7, 14, 7, -0.4908)
    story.replay = story.replay.with_repeats(2)
    assert story.follow(lambda _: 1).readout.cells[0].verdict == "no_worse"
    assert set(Counter(tuple(event.body["slot"]) for event in story.events).values()) == {1}


def noisy(seed):
    chances = {"m@high": 0.9, "m@medium": 0.93, "m@low": 0.6, "n@high": 0.99}

    def attempt(slot):
        rng = random.Random(f"{seed} {slot}")
        reward = None if rng.random() < 0.01 else float(rng.random() < chances[slot.arm])
        return reward, PRICES.get(slot.arm, 2.5) * rng.uniform(0.5, 1.5)

    return list(chances), attempt


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.sampled_from(["arm", "model"]))
def test_the_same_slots_count_however_many_jobs_run(seed, vary):
    arms, attempt = noisy(seed)
    replay = replay_of(arms, 12, vary=vary, repeats=5, margin=0.2, seed=seed)
    alone, many = run_search(replay, attempt), run_search(replay, attempt, jobs=7)
    assert (alone.states, alone.search.counted()) == (many.states, many.search.counted())
    assert set(alone.started) == alone.search.counted() | set(alone.started[:32])
    assert len(set(many.started)) == len(many.started)


def test_killed_at_any_point_it_asks_for_the_same_slots_and_none_twice():
    arms, attempt = noisy(3)
    replay = replay_of(arms, 12, vary="arm", repeats=5, margin=0.2)
    whole = run_search(replay, attempt)
    assert len(whole.started) > 60
    for n, slot in enumerate(whole.started):
        back = {earlier: whole.search._results[earlier] for earlier in whole.started[:n]}
        assert next(Search(replay, back).wanted(0)) == slot


def test_the_plan_prices_a_verdict_at_three_margins():
    story = search_of(PRICES, 40, repeats="auto").follow(lambda _: 1, PRICES, most=4)
    costs = plan(story.history, [], budget=500, jobs=1).margins
    assert [(cost.margin, cost.in_budget) for cost in costs] == [(0.1, False), (0.15, True), (0.2, True)]
    for cost in costs:
        assert (cost.attempts, cost.usd) == (2 * cost.turns + 16, 6 * cost.turns + 12)
        assert cost.repays_after == cost.usd / 2
    assert [cost.turns for cost in costs] == pytest.approx([120, 60, 40], rel=0.15)
