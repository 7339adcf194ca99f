"""The home's own MLflow database is upgraded by itself, and one that effortgate did not make never is.

The own store was made by MLflow 3.16.1: its first experiment is effortgate's, and it has a user's notes and run. The
foreign one was made by MLflow 2.22, with one run.
"""

import lzma
import os
import re
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import mlflow as mlflow_package
import pytest
from alembic.script import ScriptDirectory

import effortgate
from effortgate.tracking.mirror.databases import installed_schemas
from support import EFFORTGATE, eventually, free_port, log, runs_in, write

OWN_OLD_STORE = Path(__file__).parents[2] / "fixtures" / "mlflow-3.16.db.xz"
FOREIGN_OLD_STORE = Path(__file__).parents[2] / "fixtures" / "mlflow-2.22.db.xz"


@pytest.fixture
def store(home):
    return write(home / "mlruns" / "mlflow.db", lzma.decompress(OWN_OLD_STORE.read_bytes()))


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


def alter(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def rewritten(table, old, new):
    """SQL that changes a table's definition in a way that ALTER TABLE cannot."""
    change = f"UPDATE sqlite_master SET sql = replace(sql, '{old}', '{new}') WHERE name = '{table}'"
    return f"PRAGMA writable_schema = ON; {change}"


@pytest.mark.parametrize(
    "change",
    [
        "CREATE TABLE scorer_notes (id INTEGER NOT NULL)",
        "ALTER TABLE runs ADD COLUMN description TEXT",
        "ALTER TABLE tags ADD COLUMN is_system BOOLEAN NOT NULL DEFAULT 0",
        "CREATE INDEX tags_by_value ON tags (value)",
        "ALTER TABLE runs DROP COLUMN deleted_time; ALTER TABLE runs ADD COLUMN deleted_time INTEGER",
        rewritten("tags", "VARCHAR(8000)", "TEXT"),
    ],
)
def test_tables_that_changed_and_still_fit_are_written_in_bulk(home, mlflow, change, monkeypatch):
    alter(home / "mlruns" / "mlflow.db", change)
    monkeypatch.delattr(mlflow_package.MlflowClient, "create_run")
    log("s", reward=1)
    assert effortgate.sync().pushed == 1
    assert [run.data.metrics for run in runs_in(mlflow)] == [{"reward": 1}]


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ("ALTER TABLE latest_metrics RENAME TO last_metrics", "the table latest_metrics is gone"),
        ("ALTER TABLE runs DROP COLUMN entry_point_name", "the column runs.entry_point_name is gone"),
        ("ALTER TABLE tags RENAME COLUMN value TO text", "the column tags.value is gone"),
        (rewritten("runs", "deleted_time BIGINT", "owner TEXT NOT NULL"), "the new column runs.owner needs a value"),
        (rewritten("runs", "start_time BIGINT", "start_time DATETIME"), "runs.start_time has another type, DATETIME"),
        (rewritten("tags", '("key", run_uuid)', '("key", value)'), "the table tags has another primary key"),
        ("CREATE UNIQUE INDEX one_name ON runs (name, experiment_id)", "the table runs has a new unique key"),
    ],
)
def test_tables_that_no_longer_fit_are_refused_and_nothing_is_lost(home, mlflow, empty_mlflow_db, change, fault):
    path = home / "mlruns" / "mlflow.db"
    alter(path, change)
    before = path.read_bytes()
    log("s", reward=1)
    with pytest.raises(effortgate.StoreError, match=f"{fault}.*left as it was.*Upgrade effortgate.*backlog \\(1\\)"):
        effortgate.sync()
    assert path.read_bytes() == before
    assert fault in effortgate.doctor().model_dump_json()
    shutil.copy(empty_mlflow_db, path)
    assert effortgate.sync().pushed == 1


@pytest.mark.parametrize("table", ["experiments", "runs"])
def test_a_new_rule_on_values_is_a_store_error_and_leaves_no_part_of_a_run(home, mlflow, table):
    alter(
        home / "mlruns" / "mlflow.db",
        rewritten(table, "CHECK (lifecycle_stage", "CHECK (name = ''Default'' AND lifecycle_stage"),
    )
    log("s", reward=1)
    with pytest.raises(effortgate.StoreError, match=r"CHECK constraint failed.*backlog \(1\)"):
        effortgate.sync()
    assert not [line for line in dump(home / "mlruns" / "mlflow.db") if line.startswith('INSERT INTO "tags"')]


def sync_on_next_mlflow(folder, statement):
    """Sync with the installed MLflow and one more migration, as its next release may have."""
    package = folder / "mlflow"
    shutil.copytree(Path(mlflow_package.__file__).parent, package, copy_function=os.symlink)
    write(
        package / "store" / "db_migrations" / "versions" / "next.py",
        f"from alembic import op\nrevision = 'abcdef012345'\ndown_revision = '{installed_schemas().current}'\n"
        f"def upgrade():\n    op.execute('{statement}')\n",
    )
    environment = os.environ | {"PYTHONPATH": str(folder), "PYTHONPROFILEIMPORTTIME": "1"}
    return subprocess.run([EFFORTGATE, "sync"], env=environment, capture_output=True, text=True)


@pytest.mark.slow
def test_an_mlflow_with_an_unknown_revision_is_written_in_bulk(home, mlflow, tmp_path):
    effortgate.sync()
    log("s", reward=1)
    done = sync_on_next_mlflow(tmp_path / "next", "ALTER TABLE runs ADD COLUMN description TEXT")
    assert done.returncode == 0
    assert not re.search(r"\| +mlflow$", done.stderr, re.M)  # the client was never imported
    assert """INSERT INTO "alembic_version" VALUES('abcdef012345');""" in dump(home / "mlruns" / "mlflow.db")
    assert [run.data.metrics for run in runs_in(mlflow)] == [{"reward": 1}]


@pytest.mark.slow
@pytest.mark.parametrize("has_store", [True, False])
def test_after_an_mlflow_that_does_not_fit_the_earlier_one_still_works(home, has_store, request, tmp_path):
    if has_store:
        request.getfixturevalue("mlflow")
        effortgate.sync()
    log("s", reward=1)
    done = sync_on_next_mlflow(tmp_path / "next", "ALTER TABLE runs RENAME COLUMN user_id TO owner")
    assert done.returncode == 1
    assert "the column runs.user_id is gone" in " ".join(done.stderr.split())
    assert effortgate.sync() == effortgate.SyncResult(pushed=1, pulled=0, pending=0)


@pytest.fixture(params=["older", "older, in the home", "newer"])
def foreign_store(request, home, tmp_path, monkeypatch):
    """The path of a user's database, and the advice that it should get."""
    if request.param == "older, in the home":
        return write(
            home / "mlruns" / "mlflow.db", lzma.decompress(FOREIGN_OLD_STORE.read_bytes())
        ), "mlflow db upgrade"
    path = tmp_path / "theirs.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{path}")
    if request.param == "older":
        return write(path, lzma.decompress(FOREIGN_OLD_STORE.read_bytes())), "mlflow db upgrade"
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
