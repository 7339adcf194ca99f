"""From a verdict to what `select` gives, and to the line for the client's settings."""

import json
import sqlite3
import tomllib
from collections import defaultdict
from contextlib import closing
from itertools import cycle

import pytest
from bs4 import BeautifulSoup
from click.testing import CliRunner

import effortgate
from effortgate.cli.root import root
from effortgate.gates.live.window import WINDOW_RULES
from effortgate.tracking.basics.digests import digest
from support import PARENT, SONNET, at, history, journal, log, start, write

ARMS = [f"{PARENT}@{effort}" for effort in ("high", "medium", "low")]
EQUAL = {"high": 0.82, "medium": 0.8}
CHEAPER = {"high": 2, "medium": 1}


def run_live(name="trial", rewards=EQUAL, costs=CHEAPER, **definition):
    started = start(name, per_cell=24, margin=0.4, **definition)
    noise = defaultdict(lambda: cycle([-0.1, 0, 0.1]))  # by arm, so that its mean does not depend on the draw
    for _ in range(48):
        chosen = effortgate.select(category="triage")
        reward = rewards[chosen.effort] + next(noise[chosen.effort])
        log(assignment=chosen.assignment, effort=chosen.effort, reward=reward, cost=costs.get(chosen.effort))
    return started


def efforts_given(**request):
    return {effortgate.select(**{"category": "triage", "arms": ARMS} | request, seed=seed).effort for seed in range(6)}


def shown(*arguments):
    return CliRunner().invoke(root, arguments).output


@pytest.mark.parametrize(
    ("costs", "step", "effort"), [(CHEAPER, "Use medium", "medium"), ({"high": 1, "medium": 2}, "Keep high", "high")]
)
def test_select_gives_what_a_randomised_experiment_advises(costs, step, effort):
    run_live(costs=costs)
    readout = effortgate.gate("trial")
    assert (readout.design, readout.cells[0].verdict) == ("randomised", "no_worse")
    assert readout.next_step.startswith(step)
    assert efforts_given() == efforts_given(arms=()) == efforts_given(policy="beta") == {effort}
    assert len(efforts_given(category="code")) > 1
    assert f"trial advises {PARENT}@{effort}" in " ".join(shown("select", "--category", "triage", "--explain").split())

    (setting,) = readout.client_settings
    assert json.loads(f"{{{setting.line}}}") == {"modelSettings": {SONNET: {"effortLevel": effort}}}
    assert setting.instruction.endswith("It holds for all work, but the advice is only for triage.")
    assert setting.line in shown("gate", "trial")


def test_a_later_experiment_overrules_an_earlier_one():
    run_live()
    assert efforts_given() == {"medium"}
    run_live("later", rewards={"high": 0.9, "medium": 0.1})
    assert efforts_given() == {"high"}


def test_a_cell_with_a_verdict_does_not_wait_for_the_others():
    run_live(categories=["triage", "code"])
    effortgate.experiment_stop("trial")
    assert [cell.verdict for cell in effortgate.gate("trial").cells] == ["no_worse", "inconclusive"]
    assert efforts_given() == {"medium"}


def test_no_arm_is_advised_until_the_costs_are_known():
    run_live(costs={})
    assert effortgate.gate("trial").client_settings == []
    assert len(effortgate.select(category="triage", arms=ARMS).candidates) == 3
    for session in effortgate.sessions(effort="high")[:3] + effortgate.sessions(effort="medium")[:3]:
        log(session.session_id, cost=CHEAPER[session.effort])
    assert efforts_given() == {"medium"}


def test_standings_that_an_earlier_version_cached_do_not_hide_the_advice(home):
    trial = run_live()
    stage = digest([trial.id, [], None])
    old = json.dumps([48, [[[SONNET, "triage"], "medium", "no_worse"]], []]).encode()
    with closing(sqlite3.connect(home / "mlruns/ledger.db")) as db, db:
        db.execute("INSERT INTO cache VALUES (?, ?, ?)", (f"release {WINDOW_RULES} {stage}", at().timestamp(), old))
    assert efforts_given() == {"medium"}


def test_history_gives_the_setting_but_does_not_bind_routing():
    history({"high": [0.7, 0.9] * 12, "medium": [0.7, 0.9] * 12}, harness="codex", model="gpt-5.5")
    start(harness="codex", models="gpt-5.5", since=at(), margin=0.4)
    arms = ["codex:gpt-5.5@high", "codex:gpt-5.5@medium"]
    assert len(effortgate.select(category="triage", arms=arms).candidates) == 2
    comparison = effortgate.compare(margin=0.4)
    for (setting,) in (effortgate.gate("trial").client_settings, comparison.client_settings):
        assert tomllib.loads(setting.line) == {"model_reasoning_effort": "medium"}
        assert "on every model" in setting.instruction
    assert f"```\n{setting.line}\n```" in comparison.to_markdown()
    assert "model_reasoning_effort" in comparison.to_html()
    assert setting.line in shown("compare", "--margin", "0.4")


def test_a_readout_on_journal_grades_says_what_they_count():
    for index in range(4):
        log(effort=("high", "medium")[index % 2], journal=write(f"{index}.md", journal(index)), ended_at=at(index))
    start(since=at())
    for result in (effortgate.gate("trial"), effortgate.compare()):
        assert any("4 of 4 rewards are journal grades. They count what the agent" in text for text in result.warnings)


def test_a_readout_shows_as_a_table_in_which_users_text_stays_text():
    history({"high": [0.9] * 24, "medium": [0.1] * 24}, category="<b>x")
    start(categories="<b>x", since=at())
    readout = effortgate.gate("trial")
    page = readout._repr_html_()
    assert type(readout) is effortgate.Readout
    text = " ".join(BeautifulSoup(page, "html.parser").get_text().split())
    assert all(words in text for words in ("0.100 against 0.900", "reward -0.800", "<b>x"))
    assert "<b>x" not in page


def test_a_negative_cost_price_is_called_negative():
    with pytest.raises(effortgate.InputError, match="--cost-price -1 is negative"):
        effortgate.select(category="triage", arms=ARMS, cost_price=-1)
