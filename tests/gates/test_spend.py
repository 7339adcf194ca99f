import shlex

from effortgate.experiments.definition import Experiment
from effortgate.gates.spend import Expense, add_up, worth_trying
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


def test_the_experiment_is_where_most_money_goes_at_a_high_effort():
    expenses = [expense(90, "medium"), expense(80, None), expense(5), expense(6, "max", category="it's $(code)")]
    found = worth_trying(expenses, [])
    assert (found.control, found.treatment, found.cost_usd) == ("max", "high", 6)
    words = shlex.split(found.command)
    assert (words[3], words[words.index("--category") + 1]) == ("it-s-code-high", "it's $(code)")


def test_work_that_has_its_experiment_is_passed_over():
    rule = {"harness": "h", "models": ["m"], "categories": [], "pool": True, "control": "high", "treatments": ["low"]}
    existing = Experiment(id="1", name="other-medium", started_at=T0, **rule)
    assert worth_trying([expense(9)], [existing]) is None
    assert "start other-medium-2 " in worth_trying([expense(9), expense(1, model="other")], [existing]).command


def test_low_efforts_alone_suggest_nothing():
    assert worth_trying([expense(9, "low"), expense(9, model="mixed")], []) is None


def test_an_unrecorded_effort_is_taken_to_be_the_default():
    defaults = {"dear": "xhigh", "dearer": "medium"}
    expenses = [expense(1), expense(8, None, "dear"), expense(20, None, "dearer"), expense(30, None, "unlisted")]
    found = worth_trying(expenses, [], default_effort_of=lambda harness, model: defaults.get(model))
    assert (found.model, found.control, found.treatment, found.cost_usd) == ("dear", "xhigh", "high", 8)
    assert "unrecorded effort (its default is xhigh)" in found.reason


def test_a_tiny_cost_has_no_exponent():
    assert add_up([expense(0.0000812)], ["model"]).summary == "1 session cost $0.000081."
