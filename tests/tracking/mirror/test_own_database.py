"""The home's own MLflow database is upgraded by itself.

The fixture was made by MLflow 3.16.1. Its first experiment is effortgate's, and it has a user's notes and run.
"""

import lzma
import os
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import mlflow as mlflow_package
import pytest
from alembic.script import ScriptDirectory

import effortgate
from effortgate.tracking.basics.home import Home
from effortgate.tracking.mirror import sqlite_store
from effortgate.tracking.mirror.schema import installed_schemas
from support import EFFORTGATE, eventually, log, runs_in, write

OLD_STORE = Path(__file__).parents[2] / "fixtures" / "mlflow-3.16.db.xz"


@pytest.fixture
def store(home):
    return write(home / "mlruns" / "mlflow.db", lzma.decompress(OLD_STORE.read_bytes()))


def dump(path):
    with closing(sqlite3.connect(path)) as db:
        return list(db.iterdump())


def test_an_upgrade_survives_a_kill_and_a_race_and_keeps_what_the_user_added(store):
    before = dump(store)
    log("s", reward=1)
    killed = subprocess.Popen([EFFORTGATE, "sync"], start_new_session=True)
    eventually(lambda: any(store.parent.glob("mlflow.db.backup-*")))
    os.killpg(killed.pid, signal.SIGKILL)
    killed.wait()
    assert dump(store) == before

    # `ui` opens the store without the lock that keeps two syncs apart.
    open_it = "from effortgate.tracking.mirror.sqlite_store import *; open_own_store(Home.find())"
    rival = subprocess.Popen([Path(EFFORTGATE).with_name("python"), "-c", open_it])
    assert effortgate.sync().pushed == 1
    assert rival.wait() == 0

    (backup,) = store.parent.glob("mlflow.db.backup-*")
    assert dump(backup) == before
    assert list(store.parent.glob("mlflow.db.partial*")) == []
    assert f"""INSERT INTO "alembic_version" VALUES('{installed_schemas().current}');""" in dump(store)
    client = mlflow_package.MlflowClient(f"sqlite:///{store}")
    (mine,) = runs_in(client, "mine")
    assert (mine.data.tags["mlflow.note.content"], mine.data.metrics, mine.data.params) == (
        "My note",
        {"loss": 0.25},
        {"rate": "3"},
    )
    assert client.get_experiment_by_name("effortgate/sessions").tags["mlflow.note.content"] == "My note on the sessions"
    assert [run.data.metrics["reward"] for run in runs_in(client)] == [1]


def test_a_migration_that_fails_leaves_the_store_as_it_was(store):
    with closing(sqlite3.connect(store)) as db:
        db.executescript("UPDATE alembic_version SET version_num = '451aebb31d03'")  # its tables are there already
    before = dump(store)
    with pytest.raises(effortgate.StoreError, match=r"cannot be upgraded.*left as it was"):
        effortgate.sync()
    assert dump(store) == before


@pytest.mark.parametrize(
    "earlier_use",
    [
        "UPDATE experiments SET experiment_id = 9 WHERE name = 'effortgate/sessions'",
        "UPDATE runs SET experiment_id = 0, start_time = 1",
    ],
)
def test_a_store_that_its_user_had_before_effortgate_wrote_to_it_is_not_upgraded(store, earlier_use):
    with closing(sqlite3.connect(store)) as db:
        db.executescript(earlier_use)
    before = store.read_bytes()
    with pytest.raises(effortgate.StoreError, match="left untouched"):
        effortgate.sync()
    assert store.read_bytes() == before


def test_the_installed_schemas_are_read_as_alembic_reads_them():
    migrations = ScriptDirectory(Path(mlflow_package.__file__).parent / "store" / "db_migrations")
    current, older = installed_schemas()
    assert current == migrations.get_current_head()
    assert {current, *older} == {migration.revision for migration in migrations.walk_revisions()}


def test_the_fast_path_is_in_use_with_the_locked_mlflow_and_doctor_says_when_it_is_not(home, mlflow, monkeypatch):
    with closing(sqlite_store.open_own_store(Home(home))) as opened:
        assert isinstance(opened, sqlite_store.SqliteStore)
    assert effortgate.doctor().notes == []

    monkeypatch.setattr(sqlite_store, "TESTED_REVISIONS", ())
    log("s", reward=1)
    assert effortgate.sync().pushed == len(runs_in(mlflow)) == 1
    assert "the fast SQL path is not in use" in effortgate.doctor().notes[0]
