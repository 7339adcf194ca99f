"""The one store suite. It runs over the home's own SQLite file, and with `-m services` over a server on PostgreSQL."""

import base64
import itertools
import json
import shutil
import subprocess
import time
import uuid
from collections import defaultdict
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from mlflow import MlflowClient
from mlflow.entities import ViewType
from urllib3.util import Retry

import effortgate
from services import Proxy, mlflow_server, postgresql
from support import (
    EFFORTGATE,
    PARENT,
    SONNET,
    at,
    cli,
    cli_json,
    history,
    log,
    only_session,
    prompt,
    reply,
    runs_in,
    start,
    write,
)

services = pytest.mark.services


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with postgresql() as database, mlflow_server(database, tmp_path_factory.mktemp("server")) as uri:
        yield uri


@pytest.fixture(params=["sqlite", pytest.param("server", marks=services)])
def store(request, monkeypatch, home):
    """The stock client. On SQLite the first home writes with SQL, and the other homes reach it through the client."""
    if request.param == "sqlite":
        client = request.getfixturevalue("mlflow")
        effortgate.sync()
    else:
        client = MlflowClient(request.getfixturevalue("server"))
        for experiment in client.search_experiments(filter_string="name LIKE 'effortgate/%'"):
            client.rename_experiment(experiment.experiment_id, uuid.uuid4().hex)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)
    return client


@pytest.fixture
def other(tmp_path):
    return tmp_path / "other"


on_server = pytest.mark.parametrize("store", [pytest.param("server", marks=services)], indirect=True)


def settle(*homes):
    for _ in range(2):
        for home in homes:
            effortgate.sync(home=home)
    assert all(effortgate.sync(home=home) == effortgate.SyncResult(pushed=0, pulled=0, pending=0) for home in homes)


@contextmanager
def unaware(monkeypatch):
    """Inside, a sync does not see what others have written: as when two machines sync at the same moment."""
    from effortgate.tracking.mirror.feed import Feed

    def nothing_new(self, everything=False):
        return iter(())

    with monkeypatch.context() as patch:
        patch.setattr(Feed, "changes", nothing_new)
        yield


def test_a_session_is_one_run_with_its_tags_metrics_and_times(store):
    log(
        "it's @+[",
        effort="medium",
        reward=0.9,
        cost=2,
        started_at=at(),
        ended_at=at(3),
        tags={"prompt": "v2", "model": "x", "a@b": "é"},
    )
    log("bare", model=None, category=None, status="infra_failure")
    assert effortgate.sync().pushed == 2
    bare, run = runs_in(store)
    expected = {
        "session_id": "it's @+[",
        "harness": "claude-code",
        "category": "triage",
        "model": SONNET,
        "effort": "medium",
    }
    expected |= {
        "effort_source": "declared",
        "arm": f"{PARENT}@medium",
        "status": "completed",
        "reward_source": "explicit",
    }
    assert (expected | {"prompt": "v2", "tag.model": "x"}).items() <= run.data.tags.items()
    assert run.data.metrics == {"reward": 0.9, "cost_usd": 2, "duration_s": 180}
    assert (run.info.start_time, run.info.end_time, run.info.status) == (
        at().timestamp() * 1000,
        at(3).timestamp() * 1000,
        "FINISHED",
    )
    assert (bare.data.tags["effort"], bare.data.metrics, bare.info.status) == ("unknown", {}, "FAILED")


def test_a_run_has_its_project_and_branch_and_a_users_tag_of_that_name_stays(store):
    effortgate.log(transcript=write("s.jsonl", [prompt("s"), reply("s", "m1")]), category="code", reward=2 / 3)
    log("t", tags={"project": "mine"})
    effortgate.sync()
    found = {run.info.run_name: (run.data.tags["project"], run.data.tags["branch"]) for run in runs_in(store)}
    assert found == {"code · s": (only_session(category="code").project, "main"), "triage · t": ("mine", "unknown")}
    arms = {run.info.run_name: run.data.metrics.get("reward_mean") for run in runs_in(store, "effortgate/arms")}
    assert arms[f"pooled · {SONNET} · code"] == arms[f"pooled · {SONNET} · all categories"] == 0.6667


def test_a_changed_session_updates_its_run_even_downward_or_to_null(store):
    log("s", reward=0.9)
    effortgate.sync()
    run_id = runs_in(store)[0].info.run_id
    store.set_tag(run_id, "mine", "kept")
    log("s", reward=0.2)
    effortgate.sync()
    assert [(run.info.run_id, run.data.metrics) for run in runs_in(store)] == [(run_id, {"reward": 0.2})]
    log("s", status="infra_failure", ended_at=at())
    settle(None)
    (run,) = runs_in(store)
    assert (run.data.metrics, run.info.start_time, run.data.tags["mine"]) == ({}, at().timestamp() * 1000, "kept")
    assert not only_session().deleted


def test_an_empty_home_rebuilds_everything_from_mlflow_alone(store, other):
    history({"high": [0.9, 0.8], "medium": [0.1, 0.2]})
    effortgate.log(
        transcript=write("s.jsonl", [reply("s", "m1", effort="low")]),
        tags={f"t{n}": uuid.uuid4().hex * 9 for n in range(120)},
    )
    point = {"reward": 0.5, "progress": 0.5, "cost": 1, "forecloses": False}
    effortgate.guard_check([point | {"checkpoint_id": f"c{n}"} for n in range(150)], session_id="s")
    start(since=at(), per_cell=2)
    effortgate.experiment_extend("trial")
    chosen = effortgate.select(category="triage")
    effortgate.sync()
    assert effortgate.sync(home=other) == effortgate.SyncResult(pushed=0, pulled=5, pending=0)
    for operation in (effortgate.sessions, effortgate.gate, effortgate.arms, effortgate.experiment_list):
        assert operation(home=other) == operation()
    assert effortgate.log(assignment=chosen.assignment, home=other).selected_effort == chosen.effort


def test_pulls_see_revisions_to_old_sessions_and_fields_merge(store, other):
    history({"high": [0.5] * 3})
    settle(None, other)
    effortgate.log(session_id="history.csv-high-0", reward=0.1, tags={"a": "1"})
    effortgate.log(session_id="history.csv-high-0", reward=0.2, category="code", home=other)
    settle(other, None)
    assert effortgate.sessions() == effortgate.sessions(home=other)
    assert (only_session(category="code").reward, only_session(category="code").tags) == (0.2, {"a": "1"})
    assert sorted(run.data.metrics["reward"] for run in runs_in(store)) == [0.2, 0.5, 0.5]


def test_two_machines_that_create_one_session_at_once_converge(store, other, monkeypatch):
    settle(None, other)
    log("s", reward=0.4, ended_at=at())
    log("s", effort="low", ended_at=at(), home=other)
    start("same")
    start("same", treatments="low", home=other)
    effortgate.sync()
    with unaware(monkeypatch):
        effortgate.sync(home=other)
    assert len(runs_in(store)) == 2
    settle(None, other)
    (run,) = runs_in(store)
    assert (run.data.tags["effort"], run.data.metrics["reward"]) == ("low", 0.4)
    assert effortgate.sessions() == effortgate.sessions(home=other) != []
    (removed,) = store.search_runs([run.info.experiment_id], run_view_type=ViewType.DELETED_ONLY)
    assert removed.data.tags["effortgate.state"] == "superseded"
    first, second = effortgate.experiment_list(home=other)
    assert (first.name, first.treatments, second.name) == ("same", ["medium"], f"same~{second.id[:6]}")
    assert sorted(run.info.run_name for run in runs_in(store, "effortgate/readouts")) == [first.name, second.name]
    assert len(runs_in(store, "effortgate/arms")) == 4


def test_a_provisional_session_that_was_synced_is_replaced_everywhere(store, other):
    chosen = effortgate.select(category="triage", arms=PARENT)
    effortgate.log(assignment=chosen.assignment, reward=0.3)
    settle(None, other)
    effortgate.log(assignment=chosen.assignment, session_id="real")
    settle(None, other)
    assert [run.data.tags["session_id"] for run in runs_in(store)] == [only_session(home=other).session_id] == ["real"]
    assert only_session(home=other).reward == 0.3


@pytest.mark.parametrize("order", [1, -1])
def test_what_two_machines_log_for_one_assignment_becomes_one_session(store, home, other, order):
    write(home / "lessons/tests.md", "---\nmatch:\n  keywords: [commit]\n---\nAdvice.")
    first, second = (effortgate.select(category="c", arms=f"{PARENT}@low").assignment for _ in range(2))
    effortgate.lessons_match("commit", assignment=second)
    settle(home, other)
    for assignment, name in ((first, "s1"), (second, "s2")):
        effortgate.log(assignment=assignment, session_id=name, effort="low", cost=1, home=other)
    effortgate.log(assignment=first, reward=0.9)
    settle(*[home, other][::order])
    for machine in (home, other):
        found = sorted((s.session_id, s.reward, s.cost_usd, s.lessons) for s in effortgate.sessions(home=machine))
        assert found == [("s1", 0.9, 1, []), ("s2", None, 1, ["tests"])]
    assert len(runs_in(store)) == 2


def test_a_deleted_run_leaves_the_statistics_and_returns_when_restored(store, other):
    log("s", reward=0.5)
    settle(None, other)
    run_id = runs_in(store)[0].info.run_id
    store.delete_run(run_id)
    log("s", reward=0.9)
    settle(None, other)
    assert (effortgate.arms(), effortgate.arms(home=other), runs_in(store), runs_in(store, "effortgate/arms")) == (
        [],
        [],
        [],
        [],
    )
    assert only_session(deleted=True).deleted
    store.restore_run(run_id)
    settle(None, other)
    assert effortgate.arms(home=other)[0].mean_reward == runs_in(store)[0].data.metrics["reward"] == 0.9


@pytest.mark.parametrize("name", ["effortgate/sessions", "effortgate/arms"])
def test_a_deleted_experiment_gets_a_clear_message_and_costs_no_data(store, name):
    log("a", reward=1)
    effortgate.sync()
    experiment_id = store.get_experiment_by_name(name).experiment_id
    store.delete_experiment(experiment_id)
    log("b", reward=1)
    with pytest.raises(effortgate.StoreError, match=f"{name} was deleted.*restore -x {experiment_id}"):
        effortgate.sync()
    assert len(effortgate.sessions()) == 2
    store.restore_experiment(experiment_id)
    settle(None)
    assert (len(runs_in(store)), {run.data.metrics["n"] for run in runs_in(store, "effortgate/arms")}) == (2, {2})


def test_another_tracking_uri_or_a_lost_store_gets_everything(store, tmp_path, empty_mlflow_db, monkeypatch):
    log("kept", reward=1)
    log("deleted")
    start()
    effortgate.sync()
    store.delete_run(next(run for run in runs_in(store) if run.info.run_name == "triage · deleted").info.run_id)
    effortgate.sync()
    uri = f"sqlite:///{shutil.copy(empty_mlflow_db, tmp_path / 'second.db')}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    settle(None)
    assert [run.info.run_name for run in runs_in(MlflowClient(uri))] == ["triage · kept"]
    effortgate.sync(home=tmp_path / "third")
    assert effortgate.sessions(deleted=True, home=tmp_path / "third") == effortgate.sessions(deleted=True)
    assert len(effortgate.experiment_list(home=tmp_path / "third")) == 1
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.tracking_uri)
    assert (effortgate.sync().pushed, len(runs_in(store))) == (0, 1)


def test_teams_with_prefixes_share_a_store_and_changing_one_loses_nothing(store, home, other, tmp_path):
    team = f"/Users/{uuid.uuid4().hex}"
    log("ours", reward=1)
    start()
    effortgate.sync()
    write(other / "effortgate.toml", f'experiment_prefix = "{team}/"')
    log("theirs", home=other)
    settle(other, home)
    assert (only_session().session_id, only_session(home=other).session_id) == ("ours", "theirs")
    assert [run.data.tags["session_id"] for run in runs_in(store, f"{team}/effortgate/sessions")] == ["theirs"]

    for machine in (home, tmp_path / "new"):
        write(machine / "effortgate.toml", f'experiment_prefix = "{team}-renamed"')
        effortgate.sync(home=machine)
    for operation in (effortgate.sessions, effortgate.experiment_list):
        assert operation(home=tmp_path / "new") == operation() != []
    assert len(runs_in(store, f"{team}-renamed/effortgate/readouts")) == 1

    log("later")
    write(home / "effortgate.toml", "")
    settle(home)
    assert sorted(run.data.tags["session_id"] for run in runs_in(store)) == ["later", "ours"]


def test_summaries_cover_all_sessions_and_stay_current(store):
    history({"high": [0.8] * 10}, category="easy", name="a.csv")
    history({"high": [0.2] * 2, "medium": [0.3] * 10}, category="hard", name="b.csv", start=100)
    start(categories="hard", since=at(), per_cell=2)
    effortgate.sync()
    arms = {(run.data.tags["category"], run.data.tags["effort"]): run.data for run in runs_in(store, "effortgate/arms")}
    assert sorted(effort for category, effort in arms if category == "all") == ["high", "medium", "pooled"]
    high, medium = arms["all", "high"].metrics, arms["all", "medium"].metrics
    assert (high["n"], high["reward_mean"], high["cost_usd_mean"], arms["hard", "pooled"].tags["pooled"]) == (
        12,
        0.7,
        2,
        "true",
    )
    assert high["reward_low"] < 0.7 < high["reward_high"]
    assert high["reward_normalized"] < medium["reward_normalized"]

    (readout,) = runs_in(store, "effortgate/readouts")
    key = f"{SONNET}/hard/medium"
    assert (readout.data.tags[f"verdict/{key}"], json.loads(readout.data.tags["definition"])["per_cell"]) == (
        "inconclusive",
        2,
    )
    assert [
        (m.step, round(m.value, 6)) for m in store.get_metric_history(readout.info.run_id, f"difference/{key}")
    ] == [(2, 0.1)]
    with open(store.download_artifacts(readout.info.run_id, "report.html", ".")) as report:
        assert readout.data.tags["summary"] in report.read()
    log(category="hard", effort="medium", reward=0)
    effortgate.sync()
    assert sorted(run.data.metrics["n"] for run in runs_in(store, "effortgate/arms")) == [2, 10, 10, 11, 11, 12, 13, 23]


def test_a_record_of_a_newer_format_is_refused_and_left_alone(store, other):
    log("s")
    effortgate.sync()
    (run,) = runs_in(store)
    newer = run.data.tags["effortgate.record"].replace('"format":3', '"format":4')
    store.set_tag(run.info.run_id, "effortgate.record", newer)
    with pytest.raises(effortgate.StoreError, match="format 4"):
        effortgate.sync(home=other)
    assert runs_in(store)[0].data.tags["effortgate.record"] == newer


@pytest.fixture
def pauses(monkeypatch):
    """The seconds that MLflow's client waited between tries, which here pass at once."""
    slept = []
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_JITTER", "0")
    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=slept.append, time=time.time))
    return slept


@pytest.fixture
def proxy(store, pauses, monkeypatch):
    with Proxy(store.tracking_uri) as running:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", running.uri)
        yield running
        running.shutdown()


@on_server
@pytest.mark.parametrize("fault", ["refuse", "lose"])
def test_a_server_that_fails_at_each_step_of_a_run_leaves_it_once_and_whole(store, proxy, other, fault):
    settle(None, other)
    for step in range(5):
        log(f"s{step}", model=None, reward=0.5)
        writes = itertools.count()
        proxy.fault = lambda path, w=writes, s=step: (
            fault if any(x in path for x in ("create", "log-batch", "update", "set-")) and next(w) >= s else None
        )
        with pytest.raises(effortgate.StoreError, match="backlog"):
            effortgate.sync()
        proxy.fault = lambda path: None
        assert effortgate.sync().pending == 0
        assert [(run.info.status, run.data.metrics) for run in runs_in(store)] == [("FINISHED", {"reward": 0.5})] * (
            step + 1
        )
        effortgate.sync(home=other)
        assert len(effortgate.sessions(home=other)) == step + 1


@on_server
@pytest.mark.parametrize(
    ("status", "fault"),
    [(429, "refuse"), (502, "refuse"), (503, "lose"), (504, "lose"), (None, "refuse"), (None, "lose")],
)
def test_a_server_that_is_busy_now_and_then_gets_each_run_once(store, proxy, status, fault):
    history({"high": [0.5] * 3})
    start()
    effortgate.guard_check(
        [{"checkpoint_id": "c", "reward": 0.5, "progress": 0.5, "cost": 1, "forecloses": False}], session_id="guarded"
    )
    requests = defaultdict(itertools.count)
    proxy.status = status
    proxy.fault = lambda path: fault if next(requests[path]) in (0, 3) else None
    assert effortgate.sync() == effortgate.SyncResult(pushed=4, pulled=0, pending=0)
    assert [run.info.status for run in runs_in(store)] == ["FINISHED"] * 4
    assert len(runs_in(store, "effortgate/decisions")) == len(runs_in(store, "effortgate/readouts")) == 1


@on_server
@pytest.mark.parametrize(
    ("status", "answer", "retry_after", "waits", "message"),
    [
        (429, b'{"message": "slow down"}', None, [2, 4], "busy or failing.*slow down"),
        (429, b'{"error_code": "REQUEST_LIMIT_EXCEEDED"}', "7", [7, 7, 7], "busy or failing"),
        (503, b"<h1>Unavailable</h1>", "3600", [15, 15, 15], "busy or failing.*503"),
        (503, b"{}", "Fri, 31 Dec 2100 23:59:59 GMT", [15, 15, 15], "busy or failing"),
        (502, b"<h1>Bad gateway</h1>", None, [2, 4], "busy or failing.*502"),
        (None, b"", None, [2, 4], "it kept dropping the connection"),
        (403, b'{"error_code": "PERMISSION_DENIED"}', None, [], "needs EDIT"),
        (401, b'{"message": "Unauthorized"}', None, [], r"\d: the login was refused \(401\)"),
    ],
)
def test_a_server_that_stays_busy_is_waited_for_within_reason(
    proxy, pauses, status, answer, retry_after, waits, message
):
    log("s")
    proxy.status, proxy.answer, proxy.retry_after = status, answer, retry_after
    proxy.fault = lambda path: "refuse"
    with pytest.raises(effortgate.StoreError, match=f"{message}.*backlog"):
        effortgate.sync()
    assert pauses == waits
    assert Retry().parse_retry_after("3600") == 3600  # the host program's requests are as they were


@on_server
def test_a_long_push_sends_summaries_first_and_resumes_and_pulls_are_incremental(store, proxy, other):
    history({"high": [0.5] * 130})
    creations = itertools.count()
    proxy.fault = lambda path: "refuse" if "runs/create" in path and next(creations) > 70 else None
    assert cli_json("sync", status=1)["pending"] == 80
    assert {run.data.metrics["n"] for run in runs_in(store, "effortgate/arms")} == {130}
    proxy.fault = lambda path: None
    assert effortgate.sync().pushed <= 80
    assert len(runs_in(store)) == 130

    proxy.bytes_sent = 0
    assert effortgate.sync(home=other).pulled == 130
    effortgate.log(session_id="history.csv-high-0", reward=1)
    everything = proxy.bytes_sent
    effortgate.sync()
    proxy.bytes_sent = 0
    assert effortgate.sync(home=other).pulled == 1
    assert proxy.bytes_sent < everything / 10


@on_server
def test_machines_that_really_race_converge(store, tmp_path):
    homes = [tmp_path / f"machine-{n}" for n in range(3)]
    for number, home in enumerate(homes):
        for index in range(8):
            log(f"s{index}", reward=0.5, tags={f"from{number}": "yes"}, ended_at=at(number), home=home)
    for process in [subprocess.Popen([EFFORTGATE, "sync", "--home", home]) for home in homes]:
        process.wait()
    settle(*homes)
    assert [len(session.tags) for session in effortgate.sessions(home=homes[0])] == [3] * 8
    assert (
        effortgate.sessions(home=homes[0]) == effortgate.sessions(home=homes[1]) == effortgate.sessions(home=homes[2])
    )
    assert (len(runs_in(store)), len(runs_in(store, "effortgate/arms"))) == (8, 2)


@on_server
def test_mlflows_login_settings_work_and_no_secret_is_shown(store, proxy, home, monkeypatch):
    log("s")
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "secret-token")
    output = cli("sync").stdout
    assert proxy.logins == {"Bearer secret-token"}
    monkeypatch.setenv("MLFLOW_TRACKING_URI", proxy.uri.replace("://", "://user:secret-word@"))
    output += cli("ui", "--no-browser").stdout
    assert f"Open {proxy.uri}/#/experiments/" in output
    assert f"Basic {base64.b64encode(b'user:secret-word').decode()}" in proxy.logins
    proxy.fault = lambda path: "refuse"
    output += cli("sync", status=1).stderr + cli("doctor", status=1).stdout
    assert "secret" not in output
    assert not any(b"secret" in path.read_bytes() for path in home.rglob("*") if path.is_file())
