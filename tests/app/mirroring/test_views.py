"""MLflow's saved views, and the filters that the overview's links carry."""

import json
from urllib.parse import parse_qs

import effortgate
from effortgate.tracking.mirror.pages import Pages
from support import SONNET, log

AWKWARD = ["it's", 'say "no"', "both ' and \"", "a AND b", "50% `off`", "back\\slash", "a&b=c#d", "日本語"]


def views_of(mlflow):
    tags = mlflow.get_experiment_by_name("effortgate/arms").tags
    views = [json.loads(value) for key, value in tags.items() if key.startswith("mlflow.sharedViewState.")]
    return {view["name"]: json.loads(view["state"]) for view in views if ":" in view["name"]}


def test_the_views_follow_the_categories_and_models_and_leave_the_users_own(mlflow):
    log("a", reward=1, effort="low")
    log("b", reward=1, category="typo", model="other")
    effortgate.sync()
    arms = mlflow.get_experiment_by_name("effortgate/arms").experiment_id
    mlflow.set_experiment_tag(arms, "mlflow.sharedViewState.category-mine", '{"name": "Mine: kept", "state": "{}"}')
    assert {"Category: typo", "Model: other"} < views_of(mlflow).keys()
    found = mlflow.search_runs([arms], views_of(mlflow)[f"Model: {SONNET}"]["searchFilter"])
    assert sorted(run.data.tags["effort"] for run in found) == ["low", "pooled"]

    log("b")
    effortgate.sync()
    assert views_of(mlflow).keys() == {"Category: triage", f"Model: {SONNET}", "Mine: kept"}


def test_a_link_finds_the_runs_of_any_name(mlflow):
    for index, category in enumerate(AWKWARD):
        log(f"s{index}", category=category, reward=0)
    log("unrewarded", category=AWKWARD[0])
    effortgate.sync()
    sessions = mlflow.get_experiment_by_name("effortgate/sessions").experiment_id
    for index, category in enumerate(AWKWARD):
        link = Pages(sessions, "", "").sessions({"category": category, "effort": None}, rewarded=True)
        (condition,) = parse_qs(link.partition("?")[2])["searchFilter"]
        assert [run.data.tags["session_id"] for run in mlflow.search_runs([sessions], condition)] == [f"s{index}"]
