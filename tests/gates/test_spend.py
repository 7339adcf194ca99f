import shlex

from effortgate.experiments.definition import Experiment
from effortgate.gates.spend import Expense, add_up, worth_trying
from replay_histories import Story
from support import T0, at


def expense(cost, effort="high", model="m", **more):
    return Expense(harness="h", model=model, effort=effort, cost_usd=cost, **more)


def test_groups_have_their_total_share_median_and_tokens():
    expenses = [expense(1, output_tokens=5), expense(2), expense(9), expense(4, "low"), expense(None, output_tokens=7)]
    spent = add_up(expenses, ["effort"])
    high, low = spent.groups
    assert (spent.total_usd, spent.sessions, spent.unpriced) == (16, 5, 1)
    assert (high.effort, high.sessions, high.cost_usd, high.share, high.median_cost_usd) == ("high", 4, 12, 0.75, 2)
    assert (high.output_tokens, low.effort) == (12, "low")
    assert spent.summary == "5 sessions cost at least $16.00."


def test_an_unknown_cost_is_not_zero():
    spent = add_up([expense(None, unpriced_models=("m",))], ["model"])
    assert (spent.groups[0].cost_usd, spent.unpriced_models) == (None, {"m": 1})
    assert spent.summary == "The cost of 1 session is unknown."


def test_weeks_come_in_order_of_time():
    spent = add_up([expense(9, ended_at=at(days=1)), expense(1, ended_at=T0), expense(1)], ["week"])
    assert [group.week for group in spent.groups] == [None, "2026-W09", "2026-W10"]


def claude(cost, effort, model, **more):
    return Expense(harness="claude-code", model=model, effort=effort, cost_usd=cost, **more)


def test_it_leads_to_tune_from_the_model_that_takes_most_money():
    opus = [claude(30, "medium", "opus", project="/a"), claude(9, "medium", "opus", project="/b")]
    found = worth_trying(
        [*opus, claude(30, "low", "opus"), claude(20, "mixed", "opus"), claude(50, "max", "m")], [], "h"
    )
    assert found.reason == (
        "$89.00 went to opus, $39.00 of it at medium effort. To find the cheapest model and effort that is good "
        "enough, run this in /a:"
    )
    assert found.steps == [(found.reason, "effortgate tune --control claude-code:opus@medium --budget 100 --home h")]


def test_an_unknown_effort_does_not_hide_the_largest_spend():
    found = worth_trying([claude(89, None, "opus"), claude(11, "high", "sonnet")], [])
    assert found.command == "effortgate tune --control claude-code:opus --budget 100"
    assert "--model opus --pool --control high --treatment medium" in found.steps[1][1]


def test_a_harness_that_tune_cannot_start_gets_a_live_experiment_at_a_high_effort():
    found = worth_trying([expense(90, "medium"), expense(5), expense(6, "max", category="it's $(code)")], [])
    assert (found.control, found.treatment, found.cost_usd, len(found.steps)) == ("max", "high", 6, 1)
    words = shlex.split(found.command)
    assert (words[3], words[words.index("--category") + 1]) == ("it-s-code-high", "it's $(code)")
    assert worth_trying([expense(9, "low"), expense(9, model="mixed")], []) is None


def test_work_that_has_its_experiment_is_passed_over():
    rule = {"harness": "h", "models": ["m"], "categories": [], "pool": True, "control": "high", "treatments": ["low"]}
    existing = Experiment(id="1", name="other-medium", started_at=T0, **rule)
    assert worth_trying([expense(9)], [existing]) is None
    assert "start other-medium-2 " in worth_trying([expense(9), expense(1, model="other")], [existing]).command


def test_a_replay_has_tested_each_of_its_arms_for_all_work():
    replay = Story(harness="claude-code", models=["opus"]).replay
    assert worth_trying([claude(9, "high", "opus", category="code"), claude(9, "low", "opus")], [replay]) is None


def test_an_unrecorded_effort_is_taken_to_be_the_default():
    found = worth_trying([claude(1, "high", "m"), claude(8, None, "claude-opus-4-7")], [])
    assert (found.control, found.treatment, found.cost_usd) == ("xhigh", "high", 8)
    assert found.reason.startswith("$8.00 went to claude-opus-4-7 at its default effort, xhigh.")


def test_a_tiny_cost_has_no_exponent():
    assert add_up([expense(0.0000812)], ["model"]).summary == "1 session cost $0.000081."
