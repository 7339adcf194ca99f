import json
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing

import pytest

import effortgate
from support import EFFORTGATE, PARENT, at, cli, history, log, only_session, reply, start, updates, write

ARMS = [f"{PARENT}@high", f"{PARENT}@medium"]


def test_blocks_stay_balanced_when_processes_ask_at_once():
    start()
    command = [EFFORTGATE, "select", "--category", "triage", "--seed", "1", "--json"]
    outputs = [p.communicate()[0] for p in [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(8)]]
    assert Counter((c["experiment"], c["effort"]) for c in map(json.loads, outputs)) == {
        ("trial", "high"): 4,
        ("trial", "medium"): 4,
    }


def test_an_experiment_takes_over_only_its_own_cells_and_only_while_open():
    start()
    assert effortgate.select(category="triage", arms=f"{PARENT}@low").experiment == "trial"
    assert effortgate.select().category == "triage"
    assert effortgate.select(category="code", arms=ARMS).experiment is None
    assert effortgate.select(category="triage", arms="codex:gpt-5.5").experiment is None
    effortgate.experiment_stop("trial")
    assert effortgate.select(category="triage", arms=ARMS).experiment is None


def test_an_experiment_on_a_tag_hands_out_the_tag():
    start(vary="prompt", control="v1", treatments="v2")
    chosen = effortgate.select(category="triage")
    assert effortgate.log(assignment=chosen.assignment).tags == chosen.tags != {}


@pytest.mark.parametrize(
    ("rewards", "kept"),
    [({"high": [0.9] * 24, "medium": [0.1] * 24}, "high"), ({"high": [0.1] * 24, "medium": [0.9] * 24}, "medium")],
)
def test_routing_drops_an_arm_found_worse_in_that_cell_until_the_data_is_corrected(rewards, kept):
    history(rewards)
    start(since=at())
    for _ in range(2):
        assert [c.arm for c in effortgate.select(category="triage", arms=ARMS).candidates] == [f"{PARENT}@{kept}"]
    assert len(effortgate.select(category="code", arms=ARMS).candidates) == 2
    history({"high": [0, 1] * 12, "medium": [0, 1] * 12})
    assert len(effortgate.select(category="triage", arms=ARMS).candidates) == 2


def test_the_category_is_chosen_on_raw_rewards():
    history({"high": [0.9] * 30}, category="rewarding", name="a.csv")
    history({"high": [0.2] * 30}, category="thankless", name="b.csv")
    assert {effortgate.select(arms=ARMS, seed=seed).category for seed in range(10)} == {"rewarding"}


def test_deleting_the_cache_changes_no_answer(home):
    def answers():
        return [
            effortgate.select(category="triage", arms=ARMS, seed=3, policy=p).candidates for p in ("pooled", "beta")
        ]

    def clear():
        with closing(sqlite3.connect(home / "mlruns/ledger.db")) as db, db:
            return db.execute("DELETE FROM cache").rowcount

    history({"high": [0.3, 0.8, 0.5] * 400, "medium": [0.6, 0.2] * 600})
    for change in (lambda: log("new", effort="high", reward=1), lambda: log("history.csv-high-0", reward=1)):
        before = answers()
        change()
        cached = answers()
        assert clear() == 1
        assert answers() == cached != before


def test_shell_variables_are_quoted_and_an_unknown_effort_is_empty():
    category = "it's $(touch x) `y`\nz"
    script = cli("select", "--category", category, "--arm", PARENT, "--shell").stdout
    shown = subprocess.check_output(
        ["sh", "-uc", script + 'printf "%s|%s" "$EFFORTGATE_CATEGORY" "$EFFORTGATE_EFFORT"'], text=True
    )
    assert shown == category + "|"


def test_an_assignment_joins_one_session_however_often_it_is_logged():
    chosen = effortgate.select(category="triage", arms=f"{PARENT}@medium")
    for _ in range(2):
        assert effortgate.log(assignment=chosen.assignment, reward=0.5).effort_source == "hint"
    effortgate.log(assignment=chosen.assignment, transcript=write("s.jsonl", [reply("s", "m1", effort="medium")]))
    assert (only_session().session_id, only_session().reward, only_session().effort_source) == ("s", 0.5, "transcript")
    assert updates() == {PARENT: 1, f"{PARENT}@medium": 1}
    with pytest.raises(effortgate.InputError, match="already came back"):
        effortgate.log(assignment=chosen.assignment, session_id="another")
    assert len(effortgate.sessions()) == 1


def test_an_experiment_launches_the_model_as_it_was_typed(configure):
    configure('[aliases]\nsonnet = "claude-sonnet-4-6"')
    start(models="sonnet[1m]", per_cell=2)
    for _ in range(4):
        chosen = effortgate.select(category="triage")
        effortgate.log(assignment=chosen.assignment, effort=chosen.effort, reward=1)
    assert (chosen.model, effortgate.gate("trial").design, effortgate.gate("trial").state) == (
        "sonnet[1m]",
        "randomised",
        "inconclusive",
    )


def test_overriding_the_named_arm_gets_a_warning():
    start()
    assert "not --arm" in cli("select", "--category", "triage", "--arm", f"{PARENT}@low").stderr
    assert cli("select", "--category", "triage", "--arm", ARMS[0], "--arm", ARMS[1]).stderr == ""


@pytest.mark.parametrize("category", ["triage", None])
def test_with_no_arms_listed_a_loop_outlives_a_verdict(category):
    start(since=at())
    effortgate.select(category="triage")
    history({"high": [0.9] * 24, "medium": [0.1] * 24})
    history({"high": [0, 1] * 12, "medium": [0, 1] * 12}, category="code", name="code.csv")
    start("only-history", categories="code", since=at())
    chosen = effortgate.select(category=category)
    assert (chosen.experiment, chosen.category, [c.arm for c in chosen.candidates]) == (None, "triage", ARMS[:1])
    with pytest.raises(effortgate.InputError, match="no arm to choose"):
        effortgate.select(category="code")


def test_with_no_arms_listed_an_extension_stays_randomised():
    start(per_cell=2)
    digests = set()
    for turn in range(8):
        chosen = effortgate.select(category="triage")
        effortgate.log(assignment=chosen.assignment, effort=chosen.effort, reward=0.5)
        digests |= {effortgate.gate("trial").digest} if turn >= 3 else set()
    assert len(digests) == 1
    assert effortgate.select(category="triage", arms=ARMS).experiment is None
    effortgate.experiment_extend("trial")
    readout = effortgate.gate("trial")
    assert (readout.design, readout.cells[0].n_control, readout.cells[0].n_treatment) == ("randomised", 4, 4)
    effortgate.experiment_stop("trial")
    assert [c.arm for c in effortgate.select(category="triage").candidates] == ARMS


@pytest.mark.parametrize(("control", "treatment", "left"), [("medium", "high", ARMS[:1]), ("high", "medium", ARMS)])
def test_only_no_worse_for_the_loser_itself_brings_it_back(control, treatment, left):
    history({"high": [0.9] * 24, "medium": [0.1] * 24})
    start(since=at())
    history({"high": [0.8, 1] * 12, "medium": [0.8, 1] * 12}, start=100, name="later.csv")
    start("later", since=at(100), control=control, treatments=treatment, margin=0.3)
    assert effortgate.gate("later").cells[0].verdict == "no_worse"
    assert [c.arm for c in effortgate.select(category="triage", arms=ARMS).candidates] == left
