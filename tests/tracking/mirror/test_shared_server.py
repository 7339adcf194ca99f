"""Servers as teams run them: with MLflow's own login, without artifacts, and with workspaces."""

import shutil
from contextlib import contextmanager

import pytest
from mlflow import MlflowClient
from mlflow.server.auth.client import AuthServiceClient

import effortgate
from services import mlflow_server
from support import SONNET, cli, history, log, runs_in, start, write

pytestmark = pytest.mark.services
PASSWORD = "made up for this test"
LOGIN = f"""
[mlflow]
default_permission = READ
database_uri = sqlite:///basic_auth.db
admin_username = admin
admin_password = {PASSWORD}
auth_cache_ttl_seconds = 600
"""
"""MLflow's defaults, but that it does not hash the password again for every request."""


@pytest.fixture
def serve(tmp_path, empty_mlflow_db, monkeypatch):
    @contextmanager
    def served(*options, **variables):
        folder = tmp_path / "server"
        folder.mkdir()
        backend = f"sqlite:///{shutil.copy(empty_mlflow_db, folder / 'mlflow.db')}"
        with mlflow_server(backend, folder, *options, **variables) as uri:
            monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
            yield MlflowClient(uri)

    return served


def test_two_users_pool_their_sessions_with_no_more_than_edit(serve, tmp_path, monkeypatch):
    def become(user, password=PASSWORD):
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", user)
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", password)
        monkeypatch.setenv("EFFORTGATE_HOME", str(tmp_path / user))

    def rewards():
        effortgate.sync()
        return {each.session_id: each.reward for each in effortgate.sessions()}

    settings = {"MLFLOW_AUTH_CONFIG_PATH": str(write("auth.ini", LOGIN).resolve())}
    with serve("--app-name", "basic-auth", MLFLOW_FLASK_SERVER_SECRET_KEY="made up too", **settings) as client:
        accounts = AuthServiceClient(client.tracking_uri)
        become("admin")
        for user in ("first", "second"):
            accounts.create_user(user, PASSWORD)
        become("first")
        log("a", effort="high", reward=1)
        log("crashed", effort="low", reward=0.25)
        effortgate.sync()

        become("second", "not the password")
        with pytest.raises(effortgate.StoreError, match=r"login was refused \(401\)"):
            effortgate.sync()
        become("second")
        log("b", effort="high", reward=0.5, lessons=["tests"])
        with pytest.raises(effortgate.StoreError, match=r"needs EDIT on each of the experiments effortgate/\*"):
            effortgate.sync()
        assert len(effortgate.compare(mlflow_experiments="effortgate/sessions").cells) == 1  # for which READ is enough

        become("first")  # as docs/ui.md has the owner do
        for experiment in client.search_experiments(filter_string="name LIKE 'effortgate/%'"):
            accounts.grant_user_permission("second", "experiment", experiment.experiment_id, "EDIT")
        become("second")
        assert rewards() == {"a": 1, "b": 0.5, "crashed": 0.25}
        start()
        log("crashed", model=None, status="infra_failure")  # its run, and its arm's, have to be replaced
        everyones = {"a": 1, "b": 0.5, "crashed": None}
        assert rewards() == everyones
        become("third")
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "second")
        assert rewards() == everyones
        become("first")
        assert (rewards(), len(effortgate.experiment_list())) == (everyones, 1)
        assert sorted(run.data.tags["session_id"] for run in runs_in(client)) == ["a", "b", "crashed"]
        assert {run.data.metrics["reward_mean"] for run in runs_in(client, "effortgate/arms")} == {0.75}

        become("second")
        effortgate.forget(session_id="a")
        effortgate.sync()
        assert "a" not in [run.data.tags["session_id"] for run in runs_in(client)]
        for user in ("first", "second"):
            become(user)
            assert rewards() == {"b": 0.5, "crashed": None}
            assert effortgate.sync() == effortgate.SyncResult(pushed=0, pulled=0, pending=0)


def test_artifacts_that_cannot_be_written_hold_up_nothing_and_follow_later(serve, tmp_path):
    in_the_way = write(tmp_path / "not mounted", "")
    history({"high": [0.5] * 2})
    start()
    point = {"checkpoint_id": "c", "reward": 0.5, "progress": 0.5, "cost": 1, "forecloses": False}
    effortgate.guard_check([point], session_id="guarded")
    with serve("--no-serve-artifacts", "--default-artifact-root", str(in_the_way / "artifacts")) as client:
        assert cli("sync").stderr.count("--serve-artifacts") == 1
        assert [run.info.status for run in runs_in(client)] == ["FINISHED"] * 3
        assert {run.data.tags["model"] for run in runs_in(client, "effortgate/arms")} == {SONNET}
        for arguments in ([], ["trial"]):
            assert "/artifacts/" not in cli("ui", *arguments, "--no-browser").stdout
        assert effortgate.sync(home=tmp_path / "other") == effortgate.SyncResult(pushed=0, pulled=3, pending=0)

        in_the_way.unlink()
        effortgate.sync()
        assert {"overview.html", "report.html"} <= {path.name for path in in_the_way.rglob("*")}
        assert "/artifacts/overview.html" in cli("ui", "--no-browser").stdout


def test_each_link_names_the_workspace(serve, monkeypatch):
    log("s", reward=1)
    with serve("--enable-workspaces") as client:
        client.create_workspace("search-team")
        monkeypatch.setenv("MLFLOW_WORKSPACE", "search-team")
        cli("sync")
        links = [word for word in cli("ui", "--no-browser").stdout.split() if "/#/" in word]
        assert links
        assert all("&workspace=search-team" in link for link in links)
        assert len(runs_in(client)) == 1
        monkeypatch.delenv("MLFLOW_WORKSPACE")
        assert client.get_experiment_by_name("effortgate/sessions") is None
