import pytest

import effortgate
from effortgate.experiments.definition import start_event
from effortgate.gates.live.first_given import readout_digest
from effortgate.workspace.opening import open_workspace
from support import PARENT, SONNET, at, cli, cli_json, history, log, start

WORSE = {"high": [0.8, 0.9] * 12, "medium": [0.2, 0.3] * 12}
UNCLEAR = {"high": [0, 1] * 30, "medium": [0, 1] * 30}
CELL_KEYS = {
    "model",
    "category",
    "treatment",
    "n_control",
    "n_treatment",
    "difference",
    "low",
    "high",
    "cost_ratio",
    "verdict",
    "sessions_needed",
}


def test_the_four_states_and_their_exit_statuses():
    flags = ["--harness", "claude-code", "--model", f"anthropic/{SONNET}", "--control", "HIGH", "--treatment", "medium"]
    assert "sessions each to read no_worse" in cli("experiment", "start", "new", *flags, "--category", "triage").stdout
    history(WORSE)
    assert cli_json("gate", "new", status=5)["excluded"] == {"before_start": 48}
    log(effort="medium", reward=1)
    assert "1 of 48 sessions" in cli("gate", "new", status=4).stdout
    assert cli_json("experiment", "stop", "new")["stopped_at"]
    assert cli_json("gate", "new", status=3)["cells"][0]["reason"] == "high has no sessions"
    cli("experiment", "start", "old", *flags, "--pool", "--since", "2026-01-01")
    assert (
        cli("gate", "old").stdout.splitlines()[0]
        == "medium is worse than high across all categories, at 0.5× the cost."
    )
    assert [(found["experiment"], found["cells"][0].keys() >= CELL_KEYS) for found in cli_json("gate")] == [
        ("new", True),
        ("old", True),
    ]


def test_a_changed_readout_is_shown_beside_the_first_and_at_stores_nothing():
    history(WORSE)
    start(since=at())
    assert effortgate.gate("trial", at=at(20)).state == "observing"
    assert effortgate.gate("trial", at=at(100)).cells[0].verdict == "worse"
    history({"high": WORSE["medium"], "medium": WORSE["high"]})
    assert effortgate.gate("trial").first_given is None
    history(WORSE)
    readout = effortgate.gate("trial")
    assert (readout.cells[0].verdict, readout.cells[0].first_verdict) == ("worse", "better")
    assert "first given as better" in cli("gate", "trial").stdout


def test_extend_takes_in_the_sessions_since_release():
    history(UNCLEAR)
    start(since=at())
    assert (effortgate.gate("trial").cells[0].n_control, effortgate.gate("trial").sessions_since_release) == (24, 72)
    cli("experiment", "extend", "trial")
    assert (effortgate.gate("trial").cells[0].n_control, effortgate.gate("trial").first_given) == (48, None)
    effortgate.experiment_extend("trial")
    with pytest.raises(effortgate.InputError, match="is observing"):
        effortgate.experiment_extend("trial")
    effortgate.experiment_stop("trial")
    assert effortgate.gate("trial").cells[0].n_control == 60
    assert len(cli_json("experiment", "show", "trial")["extensions"]) == 2


def test_start_plans_from_history():
    from effortgate.tracking.basics.times import now

    assert (start("blind").plan.from_history, start("again").plan.days_to_first_look) == (False, None)
    ten_days_ago = (now() - at(days=10)).total_seconds() / 60
    history({"high": [0.27, 0.63] * 60}, start=ten_days_ago)
    plan = start().plan
    assert (plan.reward_sd, plan.sessions_for_no_worse) == (pytest.approx(0.18), 96)
    assert (plan.days_to_first_look, plan.days_to_no_worse) == pytest.approx((4, 16), rel=0.01)
    assert plan.detectable_difference == pytest.approx(0.19, abs=0.005)


@pytest.mark.parametrize(
    ("definition", "words"),
    [
        ({"name": "taken"}, "cannot be edited"),
        ({"treatments": "high"}, "control"),
        ({"control": "default"}, "really runs"),
        ({"categories": ()}, "--pool"),
        ({"margin": float("nan")}, "--margin"),
        ({"per_cell": 1}, "--per-cell"),
        ({"since": "2999-01-01"}, "future"),
        ({"reward_source": "vibes"}, "--reward-source"),
        ({"vary": "model"}, "what varies"),
    ],
)
def test_a_bad_definition_is_refused(definition, words):
    start("taken")
    with pytest.raises(effortgate.InputError, match=words):
        start(**definition)
    assert len(effortgate.experiment_list()) == 1


def test_a_misspelt_name_is_pointed_out(caplog):
    history(WORSE)
    start(categories="traige")
    assert "did you mean 'triage'" in caplog.text


def test_a_dry_run_plans_and_starts_nothing():
    assert start(dry_run=True).plan == start("real").plan
    assert [experiment.name for experiment in effortgate.experiment_list()] == ["real"]


def test_start_names_an_open_experiment_on_the_same_work(caplog):
    start("first")
    start("elsewhere", categories="docs")
    assert "same work" not in caplog.text
    start("second", treatments="low")
    assert caplog.messages == ["first is open for the same work; `run` and `select` serve it first, until it releases"]


def test_a_list_in_one_option_is_refused():
    with pytest.raises(effortgate.InputError, match="repeat the option"):
        start(treatments="medium,low")


def test_a_conclusive_readout_says_how_much_history_came_after_it():
    history({effort: rewards * 2 for effort, rewards in WORSE.items()})
    start(since=at())
    assert "48 sessions ended after the release" in cli("gate", "trial").stdout


def test_a_correction_shows_the_verdict_that_an_extension_gave():
    steady = [0.4, 0.6] * 24
    history({"high": steady, "medium": steady})
    start(since=at(), margin=0.15)
    assert effortgate.gate("trial").state == "inconclusive"
    effortgate.experiment_extend("trial")
    assert effortgate.gate("trial").cells[0].verdict == "no_worse"
    history({"high": steady, "medium": [0.2] * 24 + steady[24:]})
    readout = effortgate.gate("trial")
    assert (readout.cells[0].verdict, readout.cells[0].first_verdict) == ("worse", "no_worse")
    assert "no worse" in readout.first_given.summary


@pytest.mark.parametrize(
    "definition",
    [
        {"models": "sonnet"},
        {"models": "Claude-Sonnet[1m]"},
        {"models": (), "vary": "model", "control": "claude-opus-5-6", "treatments": "sonnet"},
        {"models": (), "vary": "model", "control": "claude-sonnet-latest", "treatments": "gpt-5.5"},
    ],
)
def test_a_family_without_a_version_is_refused(definition):
    log()
    with pytest.raises(effortgate.InputError, match=f"such as {SONNET}, or add .* to \\[aliases\\]"):
        start(**definition)


def test_a_family_is_taken_where_an_alias_resolves_it_or_sessions_have_that_name(configure):
    configure(f'[aliases]\nsonnet = "{SONNET}"')
    log(model="opus")
    assert start(models=["sonnet", "opus", "codex-mini-latest"]).models == [SONNET, "opus", "codex-mini-latest"]


def test_start_plans_in_dollars():
    assert start("blind").plan.usd_to_first_look is None
    history({"high": [None]}, name="unrewarded.csv", category="other")
    costs_only = start("guessed").plan
    assert (costs_only.usd_to_first_look, costs_only.costs_assumed_for) == (24 * (2 + 2), ["medium"])
    history({"high": [0.27, 0.63] * 6, "medium": [0.27, 0.63] * 6})
    plan = start().plan
    assert (plan.usd_to_first_look, plan.usd_to_no_worse, plan.costs_assumed_for) == (24 * 3, 96 * 3, [])


def test_an_inconclusive_look_at_history_cannot_be_extended():
    history({"high": [0, 1] * 15})
    history({"medium": [0, 1] * 15}, start=100, name="later.csv")
    start(since=at())
    with pytest.raises(effortgate.InputError, match="one look at history"):
        effortgate.experiment_extend("trial")


def test_select_sees_the_verdict_of_the_one_look():
    easy_first = [1 - index / 125 for index in range(100)]
    history({"high": easy_first})
    history({"medium": [reward - 0.15 for reward in easy_first]}, start=100, name="later.csv")
    start(since=at())
    assert effortgate.gate("trial").cells[0].verdict == "worse"
    arms = [f"{PARENT}@high", f"{PARENT}@medium"]
    assert {effortgate.select(category="triage", arms=arms, seed=seed).effort for seed in range(8)} == {"high"}


def test_a_definition_stored_with_a_providers_spelling_still_finds_its_sessions():
    spelt = f"vertex_ai/{SONNET}"
    stored = start(since=at(), dry_run=True).model_copy(update={"models": [spelt]})
    with open_workspace(None) as workspace:
        workspace.ledger.events.add(start_event(stored))
    history(WORSE, model=spelt)
    assert effortgate.experiment_show("trial").launch_as == {SONNET: spelt}
    assert effortgate.gate("trial").cells[0].verdict == "worse"
    assert readout_digest(effortgate.experiment_show("trial"), [], []) == readout_digest(stored, [], [])
