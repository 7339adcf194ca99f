import os
import shutil

import pytest

from services import mlflow_server, postgresql


@pytest.fixture(scope="package")
def served(tmp_path_factory):
    with postgresql() as database, mlflow_server(database, tmp_path_factory.mktemp("server")) as uri:
        yield {"server": uri, "postgresql": database}


@pytest.fixture(params=["file", *(pytest.param(way, marks=pytest.mark.services) for way in ("server", "postgresql"))])
def theirs(request, empty_mlflow_db, tmp_path, monkeypatch):
    """An experiment that is read from an mlflow.db, or with `-m services` from a server and from its database."""
    import mlflow

    from their_mlflow import Theirs

    monkeypatch.setenv("MLFLOW_ENABLE_ASYNC_TRACE_LOGGING", "false")
    monkeypatch.setenv("MLFLOW_MODEL_CATALOG_URI", "")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "0")  # so that what `set_experiment` makes of it is undone
    if request.param == "file":
        path = shutil.copy(empty_mlflow_db, tmp_path / "work" / "mlflow.db")
        yield Theirs(f"sqlite:///{path}", "mlflow.db")
    else:
        uris = request.getfixturevalue("served")
        yield Theirs(uris["server"], uris[request.param])
    mlflow.set_tracking_uri(None)
    mlflow.tracking.fluent._active_experiment_id = None


@pytest.fixture(scope="session")
def package_environment():
    """The variables from before a test's own, which say where packages come from."""
    return dict(os.environ)
