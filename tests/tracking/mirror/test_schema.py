"""A database that effortgate did not make is never migrated. The fixture was made by MLflow 2.22, with one run."""

import lzma
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import effortgate
from support import free_port, log, write

OLD_STORE = Path(__file__).parents[2] / "fixtures" / "mlflow-2.22.db.xz"


@pytest.fixture(params=["older", "older, in the home", "newer"])
def foreign_store(request, home, tmp_path, monkeypatch):
    """The path of a user's database, and the advice that it should get."""
    if request.param == "older, in the home":
        return write(home / "mlruns" / "mlflow.db", lzma.decompress(OLD_STORE.read_bytes())), "mlflow db upgrade"
    path = tmp_path / "theirs.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{path}")
    if request.param == "older":
        return write(path, lzma.decompress(OLD_STORE.read_bytes())), "mlflow db upgrade"
    shutil.copy(request.getfixturevalue("empty_mlflow_db"), path)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE alembic_version SET version_num = 'ffffffffffff'")
    return path, "upgrade the mlflow package"


def test_a_store_at_another_schema_is_untouched_and_the_user_is_told_what_to_do(foreign_store):
    path, advice = foreign_store
    before = path.read_bytes()
    log("s", reward=1)
    with pytest.raises(effortgate.StoreError, match=f"left untouched.*mlflow server.*{advice}.*backlog \\(1\\)"):
        effortgate.sync()
    with pytest.raises(effortgate.StoreError, match=advice):
        effortgate.ui(port=free_port(), browser=False)
    assert advice in effortgate.doctor().model_dump_json()
    assert log("t", reward=0).reward == 0
    assert path.read_bytes() == before
