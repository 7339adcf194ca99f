"""The home's own MLflow database, written with SQL: a hundred times the client's rate, and no import of MLflow.

MLflow's tables are private, so this is used only at the schema revisions in `TESTED_REVISIONS`. The store suite
reads everything that it writes back through the client.
"""

import os
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from effortgate.tracking.basics.errors import StoreError
from effortgate.tracking.basics.home import Home
from effortgate.tracking.basics.text_files import write_atomically
from effortgate.tracking.ledger.database import create_once
from effortgate.tracking.mirror.client_store import PAGE, ClientStore, View, now_ms
from effortgate.tracking.mirror.runs import CONTENT, Experiment, Run, RunSpec
from effortgate.tracking.mirror.target import QUIET_MLFLOW, own_uri

TESTED_REVISIONS = ("f4a9b2c7d1e6",)

# Collecting garbage, flushing each migration and tearing MLflow down would double the time of this short process.
_CREATE = """
import gc, os, sys
gc.disable()
import mlflow, sqlalchemy
sqlalchemy.event.listen(sqlalchemy.Engine, "connect", lambda db, _: db.execute("PRAGMA synchronous = OFF"))
mlflow.MlflowClient("sqlite:///" + sys.argv[1]).search_experiments()
os.fsync(os.open(sys.argv[1], os.O_RDWR))
os._exit(0)
"""


def open_own_store(home: Home) -> ClientStore:
    def build(partial: Path) -> None:
        # In a process of its own, because MLflow keeps a database open for as long as it lives. The name is that
        # process's own too, because it outlives a creator that is killed.
        scratch = partial.with_name(f"{partial.name}-{os.getpid()}")
        for stale in partial.parent.glob(f"{partial.name}-*"):
            stale.unlink(missing_ok=True)
        command = [sys.executable, "-P", "-c", _CREATE, str(scratch)]
        done = subprocess.run(command, env=os.environ | QUIET_MLFLOW, capture_output=True, text=True, cwd=home.folder)
        if done.returncode:
            cause = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
            raise StoreError(f"{home.mlflow_db} cannot be created: {cause}")
        scratch.replace(partial)

    if not home.mlflow_db.exists():
        create_once(home.mlflow_db, build)
    with closing(sqlite3.connect(home.mlflow_db, timeout=60)) as db:
        (revision,) = db.execute("SELECT version_num FROM alembic_version").fetchone()
    return SqliteStore(home) if revision in TESTED_REVISIONS else ClientStore(own_uri(home), home.artifacts)


class SqliteStore(ClientStore):
    batch_size = 2500  # MLflow's own writers give up after waiting 20 seconds

    def __init__(self, home: Home) -> None:
        super().__init__(own_uri(home), home.artifacts)
        self._db = sqlite3.connect(home.mlflow_db, timeout=60, isolation_level=None)
        self._db.execute("PRAGMA cache_size = -64000")

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield self._db

    def experiment(self, name: str) -> Experiment:
        columns = "experiment_id, creation_time, artifact_location, lifecycle_stage"
        query = f"SELECT {columns} FROM experiments WHERE name = ?"
        if self._db.execute(query, (name,)).fetchone() is None:
            self._db.execute(
                "INSERT OR IGNORE INTO experiments (name, artifact_location, lifecycle_stage, creation_time,"
                " last_update_time) VALUES (?1, ?2, 'active', ?3, ?3)",
                (name, self.location(name), now_ms()),
            )
        experiment_id, created, location, stage = self._db.execute(query, (name,)).fetchone()
        if stage != "active":
            return super().experiment(name)
        if location != self.location(name):  # the home was moved
            with self._transaction() as db:
                where = (self.location(name), experiment_id)
                db.execute("UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", where)
                db.execute(
                    "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts' WHERE experiment_id = ?", where
                )
        tags = self._db.execute("SELECT key, value FROM experiment_tags WHERE experiment_id = ?", (experiment_id,))
        return Experiment(str(experiment_id), name, created, dict(tags))

    def tag_experiment(self, experiment: Experiment, key: str, value: str) -> None:
        insert = "INSERT OR REPLACE INTO experiment_tags (key, value, experiment_id) VALUES (?, ?, ?)"
        self._db.execute(insert, (key, value, int(experiment.id)))

    def search(
        self, experiment: Experiment, view: View = "all", tag: tuple[str, str] | None = None, unfinished: bool = False
    ) -> Iterator[list[Run]]:
        query, parameters = "SELECT run_uuid FROM runs r WHERE experiment_id = ?", [experiment.id]
        if view != "all":
            query, parameters = query + " AND lifecycle_stage = ?", [*parameters, view]
        if unfinished:
            query += " AND status = 'RUNNING'"
        if tag:
            query += " AND EXISTS (SELECT 1 FROM tags t WHERE t.key = ? AND t.run_uuid = r.run_uuid AND value LIKE ?)"
            parameters += tag
        run_ids = [run_id for (run_id,) in self._db.execute(query, parameters)]
        for start in range(0, len(run_ids), PAGE):
            yield list(self.fetch(experiment, run_ids[start : start + PAGE]).values())

    def fetch(self, experiment: Experiment, run_ids: Sequence[str]) -> dict[str, Run]:
        listed = f"run_uuid IN ({','.join('?' * len(run_ids))})"
        query = f"SELECT run_uuid, lifecycle_stage != 'active', status, start_time FROM runs WHERE {listed}"
        runs = {row[0]: Run(row[0], bool(row[1]), row[2], row[3], {}) for row in self._db.execute(query, run_ids)}
        for run_id, key, value in self._db.execute(f"SELECT run_uuid, key, value FROM tags WHERE {listed}", run_ids):
            if run_id in runs:
                runs[run_id].tags[key] = value
        return runs

    def write(self, experiment: Experiment, work: Sequence[tuple[RunSpec, Run | None]], batch: str) -> list[str]:
        now, location = now_ms(), self.location(experiment.name)
        # Ids that rise with time land at the end of every index, which is several times faster than random ones.
        run_ids = [run.id if run else f"{time.time_ns():016x}{os.urandom(8).hex()}" for _, run in work]
        runs, tags, history, latest = [], [], [], []
        for run_id, (spec, run) in zip(run_ids, work, strict=True):
            folder = f"{location}/{run_id}/artifacts"
            if spec.artifacts:
                Path(folder).mkdir(parents=True, exist_ok=True)
                for name, text in spec.artifacts().items():
                    write_atomically(Path(folder, name), text.encode())
            start = spec.start if spec.start is not None else run.start if run else now
            runs.append((run_id, spec.name[:250], spec.status, start, spec.end or start, folder, int(experiment.id)))
            tags += [(*tag, run_id) for tag in (spec.all_tags(batch) | {CONTENT: spec.content}).items()]
            points = [(name, value, now, run_id, 0) for name, value in spec.metrics.items()]
            history += points
            latest += points
            for name, series in spec.series.items():
                history += [(name, value, now, run_id, step) for step, value in series]
                latest.append((name, series[-1][1], now, run_id, series[-1][0]))

        existing = [(run.id,) for _, run in work if run]
        with self._transaction() as db:
            db.executemany("DELETE FROM metrics WHERE run_uuid = ?", existing)
            db.executemany("DELETE FROM latest_metrics WHERE run_uuid = ?", existing)
            db.executemany(
                "INSERT INTO runs (run_uuid, name, status, start_time, end_time, artifact_uri, experiment_id,"
                " source_type, source_name, entry_point_name, user_id, source_version, lifecycle_stage)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, 'UNKNOWN', '', '', 'unknown', '', 'active') ON CONFLICT DO UPDATE SET"
                " (name, status, start_time, end_time) ="
                " (excluded.name, excluded.status, excluded.start_time, excluded.end_time)",
                runs,
            )
            db.executemany("INSERT OR REPLACE INTO tags (key, value, run_uuid) VALUES (?, ?, ?)", tags)
            columns = "(key, value, timestamp, run_uuid, step, is_nan) VALUES (?, ?, ?, ?, ?, 0)"
            db.executemany(f"INSERT INTO metrics {columns}", history)
            db.executemany(f"INSERT INTO latest_metrics {columns}", latest)
        return run_ids
