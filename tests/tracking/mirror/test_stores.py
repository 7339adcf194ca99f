"""Opening a store: odd paths, and URIs that cannot work."""

import shutil
from pathlib import Path

import pytest
from mlflow import MlflowClient

import effortgate
from effortgate.tracking.basics.home import Home
from effortgate.tracking.mirror.stores import open_store
from effortgate.tracking.mirror.target import own_uri, sqlite_uri
from support import log, runs_in, start

ODD_NAME = "a?b#c%41 d"


@pytest.mark.parametrize("own_store", [True, False])
def test_a_home_whose_path_looks_like_a_uri_gets_the_right_store_and_no_stray_file(
    own_store, tmp_path, empty_mlflow_db, monkeypatch
):
    home = tmp_path / "homes" / ODD_NAME
    log("s", reward=1, home=home)
    start(home=home)
    uri = own_uri(Home(home))
    if not own_store:
        uri = sqlite_uri(shutil.copy(empty_mlflow_db, tmp_path / "shared.db"))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    effortgate.sync(home=home)

    client = MlflowClient(uri)
    assert [run.data.tags["session_id"] for run in runs_in(client)] == ["s"]
    (readout,) = runs_in(client, "effortgate/readouts")
    assert "trial" in Path(client.download_artifacts(readout.info.run_id, "report.md", ".")).read_text()
    assert list(home.parent.iterdir()) == [home]
    assert len(list(home.rglob("report.md"))) == 1


@pytest.mark.parametrize(
    "uri",
    [
        "nonsense://x",
        "postgresql://user:secret-word@127.0.0.1:port/db",
        "mysql+absent://127.0.0.1/db",
        "http://[",
        "sqlite:///notes.txt",
    ],
)
def test_a_uri_that_cannot_work_is_a_store_error_without_its_password(uri, monkeypatch):
    Path("notes.txt").write_text("Not a database. " * 20)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    with pytest.raises(effortgate.StoreError, match="cannot sync with MLflow") as raised:
        effortgate.sync()
    assert "secret-word" not in str(raised.value)


def test_a_bug_is_not_blamed_on_the_store(mlflow, home):
    with pytest.raises(KeyError), open_store(Home(home), own_uri(Home(home))):
        raise KeyError("a bug")
