"""What the overview says of a home."""

import re
import shlex

import pytest
from bs4 import BeautifulSoup
from click.testing import CliRunner

import effortgate
from effortgate.cli.root import root
from effortgate.reports.overview.scope import Scope
from support import PARENT, SONNET, at, history, log, start, write_csv

MEDIUM_WINS = {"high": [0.2, 0.3] * 15, "medium": [0.8, 0.9] * 15}
MEDIUM_LOSES = {"high": [0.8, 0.9] * 15, "medium": [0.2, 0.3] * 15}


def view(**scope):
    return BeautifulSoup(effortgate.report().html, "html.parser").find(id=Scope(**scope).anchor)


def words(element):
    return " ".join(element.get_text().split())


def benchmark(rewards, **columns):
    rows = [
        {"task": f"task-{task}", "harness": "claude-code", "model": SONNET, "category": f"kind-{task % 2}"}
        | {"effort": effort, "reward": reward, "cost_usd": 2 if effort == "high" else 1}
        | columns
        for effort, values in rewards.items()
        for task, reward in enumerate(values)
    ]
    effortgate.import_(write_csv("results.csv", rows))


def test_an_empty_home_says_how_to_begin(home):
    assert effortgate.report().summary == "There are no sessions yet."
    assert words(view().pre) == "effortgate import"
    assert f"effortgate import --home {home}" in effortgate.report(home=home).markdown


def test_costs_alone_give_the_total_and_a_command_that_works():
    log("a", effort="high", cost=30)
    log("b", effort="low", cost=10)
    assert effortgate.report().summary == f"2 sessions cost $40.00, 75% of it on {SONNET} at high effort."
    log("c", effort="low")
    assert effortgate.report().summary.startswith("3 sessions cost at least $40.00,")
    assert "The cost of 1 session is unknown" in words(view())

    tune, command = (code.get_text() for code in view().select("pre")[:2])
    assert tune == effortgate.spend().worth_trying.command == f"effortgate tune --control {PARENT}@high --budget 100"
    assert CliRunner().invoke(root, shlex.split(command)[1:]).exit_code == 0
    assert effortgate.report().summary == "No verdict yet: no session has counted towards an experiment."


def test_averages_of_daily_work_are_no_verdict_however_far_apart():
    history(MEDIUM_WINS)
    assert effortgate.report().summary == "No verdict yet: no experiment has compared efforts."
    assert not view().select(".advice")


def test_the_means_are_those_of_arms():
    history({"low": [0.1, 0.5, 0.6], "xhigh": [1, 0.5]}, category="easy", name="easy.csv")
    history({"low": [0.0, 0.2]}, category="hard", name="hard.csv")
    log("unrewarded", category="easy", effort="low", cost=50)
    for category in (None, "easy", "hard"):
        rows = view(category=category).select(".curves tbody tr")
        shown = [tuple(re.split(r"[\s$–]+", words(row))) for row in rows]
        assert shown == [
            (
                arm.effort,
                *(f"{x:.2f}" for x in (arm.mean_reward, arm.reward_low, arm.reward_high, arm.mean_cost_usd)),
                str(arm.n),
            )
            for arm in effortgate.arms(category=category)
            if arm.effort
        ]
    assert "did different kinds of work" in words(view())
    assert "did different kinds of work" not in words(view(category="easy"))


def test_each_category_gets_its_own_verdict_and_the_setting_for_a_switch():
    history(MEDIUM_WINS, name="triage.csv")
    history(MEDIUM_LOSES, category="code", name="code.csv")
    history(MEDIUM_WINS, category="docs", name="docs.csv")
    start(categories=["code", "triage"], since=at())
    assert effortgate.report().summary == "Use medium effort for triage, and keep high effort for code."
    assert words(view(category="code").h1) == "Keep high effort for code."
    assert words(view(category="docs").h1).startswith("No verdict yet for docs")
    assert "Observed, not randomised" in words(view().select_one(".advice"))
    setting, command = [line.get_text() for line in view(category="triage").select("pre")][:2]
    assert [setting, command] == [one.line for one in effortgate.gate("trial").client_settings]
    assert ("high" in setting, "--effort medium" in command) == (True, True)


def test_a_model_is_named_once_there_are_several():
    history(MEDIUM_WINS)
    start(since=at())
    log("other", model="claude-opus-5-6")
    assert effortgate.report().summary == f"With {SONNET}, use medium effort for triage."
    assert words(view(model="claude-opus-5-6").h1) == "The cost of 1 session of claude-opus-5-6 is unknown."


def test_two_verdicts_on_one_kind_of_work_name_their_rivals():
    history(MEDIUM_WINS | {"low": [0.0, 0.1] * 15})
    start(since=at())
    start("lower", treatments="low", since=at())
    assert effortgate.report().summary == (
        "Prefer medium effort to high for triage, and prefer high effort to low for triage."
    )


def test_a_gate_that_has_not_released_shows_only_its_progress():
    start()
    log("a", effort="high", reward=1)
    log("b", effort="medium", reward=0)
    assert effortgate.report().summary == "No verdict yet: an experiment is still collecting sessions."
    assert view().progress.attrs | {"aria-label": ""} == {"value": "2", "max": "48", "aria-label": ""}


def test_a_benchmark_gets_the_verdict_of_compare_but_not_in_one_category():
    benchmark(MEDIUM_WINS)
    (cell,) = effortgate.compare().cells
    assert effortgate.report().summary == "Use medium effort on tasks like those compared."
    assert f"({cell.low:+.3f} to {cell.high:+.3f})" in words(view().select_one(".benchmark"))
    assert words(view(category="kind-0").h1).startswith("No verdict yet")


@pytest.mark.parametrize("name", ["a b", "a%20b", "#all", "日本語"])
def test_no_two_views_share_an_address(name):
    for category in ("a b", "a%20b", "#all", "日本語"):
        log(category, category=category, cost=1)
    assert words(view(category=name).h1).startswith(f"1 session of {name} cost $1.00")


def test_the_first_steps_follow_all_of_the_headline():
    """As in the demo: two experiments, of which only one found a cheaper effort."""
    history(MEDIUM_WINS)
    history({"high": [0.8, 0.9] * 15, "low": [0.2, 0.3] * 15}, category="code", name="code.csv")
    start(since=at())
    start("code-low", categories="code", treatments="low", since=at())
    assert effortgate.report().summary == "Use medium effort for triage, and keep high effort for code."
    setting, command = (words(code) for code in view().select("pre")[:2])
    assert (setting, command) == (
        f'"modelSettings": {{"{SONNET}": {{"effortLevel": "high"}}}}',
        "claude --effort medium",
    )
    assert "To use medium effort for triage alone" in words(view())
