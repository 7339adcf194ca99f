"""MLflow's saved views, and the filters that the overview's links carry."""

import json
from contextlib import closing
from urllib.parse import parse_qs

import effortgate
from effortgate.tracking.basics.home import Home
from effortgate.tracking.mirror.sqlite_store import open_own_store
from effortgate.tracking.mirror.views import Pages
from support import SONNET, log, start

AWKWARD = ["it's", 'say "no"', "both ' and \"", "a AND b", "50% `off`", "back\\slash", "a&b=c#d", "日本語"]


def views_of(mlflow):
    tags = mlflow.get_experiment_by_name("effortgate/arms").tags
    views = [json.loads(value) for key, value in tags.items() if key.startswith("mlflow.sharedViewState.")]
    return {view["name"]: json.loads(view["state"]) for view in views if ":" in view["name"]}


def pages_of(home):
    with closing(open_own_store(Home(home))) as store:
        return Pages.of(store, effortgate.sessions())


def sessions_behind(mlflow, link):
    (condition,) = parse_qs(link.partition("?")[2])["searchFilter"]
    return sorted(run.data.tags["session_id"] for run in mlflow.search_runs([link.split("/")[3]], condition))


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


def test_a_link_finds_the_runs_of_any_name(mlflow, home):
    for index, category in enumerate(AWKWARD):
        log(f"s{index}", category=category, reward=0)
    log("unrewarded", category=AWKWARD[0])
    effortgate.sync()
    for index, category in enumerate(AWKWARD):
        link = pages_of(home).sessions({"category": category, "effort": None}, rewarded=True)
        assert sessions_behind(mlflow, link) == [f"s{index}"]


def test_the_link_of_an_unknown_efforts_mean_has_the_mixed_sessions_too(mlflow, home):
    for effort in ("low", "4096", "mixed", None):
        log(str(effort), effort=effort, reward=1)
    log("unrewarded")
    effortgate.sync()
    assert sessions_behind(mlflow, pages_of(home).sessions({"effort": None}, rewarded=True)) == ["None", "mixed"]
    assert sessions_behind(mlflow, pages_of(home).sessions({"effort": None})) == ["None", "unrewarded"]


def test_only_what_has_runs_is_linked(mlflow, home):
    effortgate.sync()
    assert pages_of(home).mlflow() is None

    log("unrewarded")
    effortgate.sync()
    trial = start()
    pages = pages_of(home)
    assert pages.mlflow() == pages.sessions({}) is not None
    assert pages.arms() is pages.sessions({}, rewarded=True) is pages.readouts() is pages.readout(trial.id) is None

    log("rewarded", reward=1)
    effortgate.sync()
    pages = pages_of(home)
    assert pages.mlflow() == pages.arms() != pages.sessions({})
    assert pages.readout(trial.id) and not pages.readout("another")
