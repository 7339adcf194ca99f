"""An experiment's report: its headline, and what it says a switch saves."""

from datetime import timedelta

import pytest
from click.testing import CliRunner

import effortgate
from effortgate.cli.root import root
from effortgate.gates.live.planning import steady_daily_rate
from effortgate.tracking.basics.times import now
from effortgate.tracking.sessions.brief import SessionBrief
from support import SONNET, at, history, start, write_csv

MEDIUM_WINS = {"high": [0.2, 0.3] * 15, "medium": [0.8, 0.9] * 15}


@pytest.mark.parametrize(
    ("days_ago", "rate"),
    [
        ([0.001] * 100, None),  # a batch just now
        ([10] * 100, None),  # and an older one
        ([10] * 100 + [1, 2, 3, 4, 5], None),  # mostly a batch
        ([1, 2, 3, 4, 5] * 10, None),  # less than a week, which may lack a weekend
        (range(40, 60), None),  # work that has ended
        (range(1, 15), 1.0),
        (list(range(1, 57)) * 2, 2.0),
    ],
)
def test_only_regular_work_has_a_rate(days_ago, rate):
    sessions = [SessionBrief("s", "codex", ended_at=at(days=-days)) for days in days_ago]
    assert steady_daily_rate(sessions, at()) == rate


def test_the_advice_and_the_saving_come_before_the_evidence():
    rows = [
        {"session_id": f"s{index}", "harness": "claude-code", "model": SONNET, "category": "triage"}
        | (
            {"effort": "high", "reward": 0.2, "cost_usd": 2}
            if index % 2
            else {"effort": "medium", "reward": 0.8, "cost_usd": 1}
        )
        | {"ended_at": (now() - timedelta(hours=4 * (index + 1))).isoformat()}
        for index in range(60)
    ]
    effortgate.import_(write_csv("daily.csv", rows))
    start(since=at())
    report = effortgate.report("trial")
    for text in (report.html, report.markdown):
        top, evidence = text.split("The evidence")
        assert "Use medium for triage." in top
        assert "180 a month" in top
        assert "at the recent rate of 180 sessions a month" in top
        assert "To make Claude Code run" in top
        assert "95% confidence" in evidence
        assert "medium pays whatever a failure costs" in evidence


def test_the_headline_names_its_cells():
    for category in ("code", "docs", "triage"):
        history(MEDIUM_WINS, category=category, name=f"{category}.csv")
    history({"high": [0.8, 0.9] * 15, "medium": [0.2, 0.3] * 15}, category="review")
    start(categories=["code", "docs", "review", "triage"], since=at())
    report = effortgate.report("trial")
    assert report.summary == "Which to use depends on the work."
    rows = [line for line in report.markdown.splitlines() if "medium against high" in line and line.startswith("|")]
    verdicts = {row.split("|")[1].strip(): row.split("|")[3].strip(" *") for row in rows}
    assert verdicts == {"code": "better", "docs": "better", "review": "worse", "triage": "better"}


def test_the_next_step_allows_for_the_sessions_stored_since_the_release():
    history({"high": [0.6, 0.9] * 70, "medium": [0.6, 0.9] * 70})
    start(since=at(), margin=0.15)
    assert effortgate.gate("trial").state == "inconclusive"
    report = effortgate.report("trial").markdown
    assert "232 later sessions can count: `effortgate experiment extend trial` takes the next look at once" in report
    assert "more sessions each" not in report
    effortgate.experiment_extend("trial")
    assert effortgate.gate("trial").state == "conclusive"


def test_a_new_experiment_says_how_to_run_its_sessions():
    arms = f"--harness claude-code --model {SONNET} --category triage --control high --treatment medium"
    printed = CliRunner().invoke(root, f"experiment start trial {arms}", catch_exceptions=False).stdout
    for text in (printed, effortgate.report("trial").markdown, effortgate.report().html):
        assert "effortgate run" in text
