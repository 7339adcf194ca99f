"""The home's own MLflow database, written with SQL: a hundred times the client's rate, and no import of MLflow.

MLflow's tables are private, so `databases.misfit` checks that they are still what this SQL expects, and the store suite
reads everything that it writes back through the client.
"""

import os
import shutil
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain

from effortgate.tracking.basics.home import Home
from effortgate.tracking.basics.text_files import write_atomically
from effortgate.tracking.mirror.client_store import ClientStore, View, now_ms
from effortgate.tracking.mirror.databases import BUSY_SECONDS, prepare_own_database
from effortgate.tracking.mirror.paging import PAGE
from effortgate.tracking.mirror.runs import CONTENT, MlflowExperiment, Run, RunSpec
from effortgate.tracking.mirror.target import own_uri

_UPSERT_RUN = """
INSERT INTO runs (
    run_uuid, name, status, start_time, end_time, artifact_uri, experiment_id,
    source_type, source_name, entry_point_name, user_id, source_version, lifecycle_stage
) VALUES (?, ?, ?, ?, ?, ?, ?, 'UNKNOWN', '', '', 'unknown', '', 'active')
ON CONFLICT DO UPDATE SET
    (name, status, start_time, end_time) = (excluded.name, excluded.status, excluded.start_time, excluded.end_time)
"""
_METRIC_COLUMNS = "(key, value, timestamp, run_uuid, step, is_nan)"
_METRIC_ROW = "(?, ?, ?, ?, ?, 0)"
_ROWS_PER_STATEMENT = 100


@dataclass
class _Rows:
    """What a batch of runs adds to each of MLflow's tables."""

    runs: list[tuple[object, ...]] = field(default_factory=list)
    tags: list[tuple[object, ...]] = field(default_factory=list)
    metrics: list[tuple[object, ...]] = field(default_factory=list)
    latest_metrics: list[tuple[object, ...]] = field(default_factory=list)

    def add_tags(self, run_id: str, spec: RunSpec, batch: str) -> None:
        tags = spec.all_tags(batch) | {CONTENT: spec.content}
        self.tags += [(name, value, run_id) for name, value in tags.items()]

    def add_metrics(self, run_id: str, spec: RunSpec, now: int) -> None:
        single_values = [(name, value, now, run_id, 0) for name, value in spec.shown_metrics.items()]
        self.metrics += single_values
        self.latest_metrics += single_values
        for name, series in spec.series.items():
            points = [(name, value, now, run_id, step) for step, value in series]
            self.metrics += points
            self.latest_metrics.append(points[-1])


class SqliteStore(ClientStore):
    """A `ClientStore` whose frequent operations are SQL."""

    batch_size = 2500  # MLflow's own writers give up after waiting 20 seconds

    def __init__(self, home: Home, prefix: str = "") -> None:
        super().__init__(own_uri(home), home.artifacts, prefix)
        self._db = sqlite3.connect(home.mlflow_db, timeout=BUSY_SECONDS, isolation_level=None)
        self._db.execute("PRAGMA cache_size = -64000")
        self._db.execute("PRAGMA secure_delete = ON")  # so that what is forgotten is not left in the file

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield self._db

    def experiment(self, name: str) -> MlflowExperiment:
        columns = "experiment_id, creation_time, artifact_location, lifecycle_stage"
        query = f"SELECT {columns} FROM experiments WHERE name = ?"
        full_name = self.full_name(name)
        if self._db.execute(query, (full_name,)).fetchone() is None:
            self._db.execute(
                "INSERT INTO experiments (name, artifact_location, lifecycle_stage, creation_time, last_update_time)"
                " VALUES (?1, ?2, 'active', ?3, ?3) ON CONFLICT DO NOTHING",
                (full_name, self.location(name), now_ms()),
            )
        experiment_id, created, location, stage = self._db.execute(query, (full_name,)).fetchone()
        if stage != "active":
            return super().experiment(name)  # which raises, saying how to restore it
        if location != self.location(name):
            self._relocate_artifacts(experiment_id, self.location(name))
        tags = self._db.execute("SELECT key, value FROM experiment_tags WHERE experiment_id = ?", (experiment_id,))
        return MlflowExperiment(str(experiment_id), name, created, dict(tags))

    def _relocate_artifacts(self, experiment_id: int, location: str) -> None:
        """Point an experiment and its runs at their files again, after the home was moved."""
        parameters = (location, experiment_id)
        with self._transaction() as db:
            db.execute("UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", parameters)
            db.execute(
                "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts' WHERE experiment_id = ?",
                parameters,
            )

    def tag_experiment(self, experiment: MlflowExperiment, key: str, value: str) -> None:
        insert = "INSERT OR REPLACE INTO experiment_tags (key, value, experiment_id) VALUES (?, ?, ?)"
        self._db.execute(insert, (key, value, int(experiment.id)))

    def untag_experiment(self, experiment: MlflowExperiment, key: str) -> None:
        self._db.execute("DELETE FROM experiment_tags WHERE key = ? AND experiment_id = ?", (key, int(experiment.id)))

    def search(
        self,
        experiment: MlflowExperiment,
        view: View = "all",
        tag: tuple[str, str] | None = None,
        unfinished: bool = False,
    ) -> Iterator[list[Run]]:
        query = "SELECT run_uuid FROM runs r WHERE experiment_id = ?"
        parameters = [experiment.id]
        if view != "all":
            query += " AND lifecycle_stage = ?"
            parameters.append(view)
        if unfinished:
            query += " AND status = 'RUNNING'"
        if tag:
            query += " AND EXISTS (SELECT 1 FROM tags t WHERE t.key = ? AND t.run_uuid = r.run_uuid AND value LIKE ?)"
            parameters += tag
        run_ids = [run_id for (run_id,) in self._db.execute(query, parameters)]
        for start in range(0, len(run_ids), PAGE):
            yield list(self.fetch(experiment, run_ids[start : start + PAGE]).values())

    def has_runs(self, experiment: MlflowExperiment) -> bool:
        query = "SELECT 1 FROM runs WHERE experiment_id = ? AND lifecycle_stage = 'active' LIMIT 1"
        return self._db.execute(query, (experiment.id,)).fetchone() is not None

    def fetch(self, experiment: MlflowExperiment, run_ids: Sequence[str]) -> dict[str, Run]:
        listed = f"run_uuid IN ({','.join('?' * len(run_ids))})"
        query = f"SELECT run_uuid, lifecycle_stage != 'active', status, start_time FROM runs WHERE {listed}"
        runs = {
            run_id: Run(run_id, bool(deleted), status, start, tags={})
            for run_id, deleted, status, start in self._db.execute(query, run_ids)
        }
        for run_id, key, value in self._db.execute(f"SELECT run_uuid, key, value FROM tags WHERE {listed}", run_ids):
            if run_id in runs:
                runs[run_id].tags[key] = value
        return runs

    def write(self, experiment: MlflowExperiment, work: Sequence[tuple[RunSpec, Run | None]], batch: str) -> list[str]:
        now = now_ms()
        location = self.location(experiment.name)
        rows = _Rows()
        run_ids = []
        for spec, run in work:
            run_id = run.id if run else _new_run_id()
            run_ids.append(run_id)
            self._write_artifacts(experiment, run_id, spec)
            start = spec.start
            if start is None:
                start = run.start if run else now
            artifact_uri = f"{location}/{run_id}/artifacts"
            rows.runs.append(
                (run_id, spec.shown_name, spec.status, start, spec.end or start, artifact_uri, int(experiment.id))
            )
            rows.add_tags(run_id, spec, batch)
            rows.add_metrics(run_id, spec, now)

        rewritten = [(run.id,) for _, run in work if run]
        with self._transaction() as db:
            db.executemany("DELETE FROM metrics WHERE run_uuid = ?", rewritten)
            db.executemany("DELETE FROM latest_metrics WHERE run_uuid = ?", rewritten)
            db.executemany(_UPSERT_RUN, rows.runs)
            _insert(db, "INSERT OR REPLACE INTO tags (key, value, run_uuid)", "(?, ?, ?)", rows.tags)
            _insert(db, f"INSERT INTO metrics {_METRIC_COLUMNS}", _METRIC_ROW, rows.metrics)
            _insert(db, f"INSERT INTO latest_metrics {_METRIC_COLUMNS}", _METRIC_ROW, rows.latest_metrics)
        return run_ids

    def erase(self, experiment: MlflowExperiment, runs: Sequence[Run]) -> None:
        for run in runs:
            shutil.rmtree(self.folder(experiment.name) / run.id, ignore_errors=True)
        if runs:
            with self._transaction() as db:
                for table in ("tags", "metrics", "latest_metrics", "params", "runs"):
                    db.executemany(f"DELETE FROM {table} WHERE run_uuid = ?", [(run.id,) for run in runs])

    def _write_artifacts(self, experiment: MlflowExperiment, run_id: str, spec: RunSpec) -> None:
        if spec.artifacts is None:
            return
        folder = self.folder(experiment.name) / run_id / "artifacts"
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in spec.artifacts().items():
            write_atomically(folder / name, text.encode())


def _insert(db: sqlite3.Connection, into: str, placeholders: str, rows: Sequence[tuple[object, ...]]) -> None:
    """Many rows to a statement, which takes a third less time than `executemany`."""
    for start in range(0, len(rows), _ROWS_PER_STATEMENT):
        part = rows[start : start + _ROWS_PER_STATEMENT]
        db.execute(f"{into} VALUES {', '.join([placeholders] * len(part))}", list(chain.from_iterable(part)))


def _new_run_id() -> str:
    """Ids that rise with time land at the end of every index, which is several times faster than random ones."""
    return f"{time.time_ns():016x}{os.urandom(8).hex()}"


def open_own_store(home: Home, prefix: str = "") -> SqliteStore:
    """The store inside a home, created or upgraded if need be."""
    prepare_own_database(home)
    return SqliteStore(home, prefix)
