"""An MLflow store reached through MLflow's own client. This works for every tracking URI."""

import logging
import os
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from effortgate.tracking.basics.errors import StoreError
from effortgate.tracking.mirror.runs import CONTENT, STATE, SUPERSEDED, Experiment, Run, RunSpec
from effortgate.tracking.mirror.target import QUIET_MLFLOW, is_server, without_secrets

View = Literal["active", "deleted", "all"]
PAGE = 1000

# With MLflow's defaults a server that is down takes four minutes to report. The backlog is the retry.
_PATIENCE = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "20"}


@contextmanager
def mlflow_environment() -> Iterator[None]:
    """Quiet, bounded settings for MLflow's client, put back afterwards for the sake of the host program."""
    wanted = QUIET_MLFLOW | {name: value for name, value in _PATIENCE.items() if name not in os.environ}
    before = {name: os.environ.get(name) for name in wanted}
    os.environ.update(wanted)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def new_client(uri: str) -> Any:
    import mlflow

    for name in ("mlflow.store.db.utils", "alembic"):
        logging.getLogger(name).setLevel(logging.WARNING)
    return mlflow.MlflowClient(uri)


def now_ms() -> int:
    return time.time_ns() // 10**6


class ClientStore:
    batch_size = 50
    """Runs to write between two notes of progress."""

    def __init__(self, uri: str, artifacts: Path) -> None:
        self.uri = uri
        self.artifacts = artifacts

    @cached_property
    def client(self) -> Any:
        return new_client(self.uri)

    def close(self) -> None:
        pass

    def experiment(self, name: str) -> Experiment:
        """The experiment of this name, created if need be."""
        from mlflow.exceptions import MlflowException

        found = self.client.get_experiment_by_name(name)
        if found is None:
            try:
                self.client.create_experiment(name, None if is_server(self.uri) else self.location(name))
            except MlflowException:
                if self.client.get_experiment_by_name(name) is None:  # else another machine was first
                    raise
            found = self.client.get_experiment_by_name(name)
        if found.lifecycle_stage != "active":
            raise StoreError(
                f"the MLflow experiment {name} was deleted; no data is lost. Restore it with: MLFLOW_TRACKING_URI="
                f"{without_secrets(self.uri, self.uri)} mlflow experiments restore -x {found.experiment_id}"
            )
        return Experiment(found.experiment_id, name, found.creation_time or 0, dict(found.tags))

    def location(self, name: str) -> str:
        return str(self.artifacts / name.rpartition("/")[2])

    def tag_experiment(self, experiment: Experiment, key: str, value: str) -> None:
        self.client.set_experiment_tag(experiment.id, key, value)

    def search(
        self, experiment: Experiment, view: View = "all", tag: tuple[str, str] | None = None, unfinished: bool = False
    ) -> Iterator[list[Run]]:
        """Pages of runs. A tag's value that ends in `%` is a prefix."""
        conditions = ["attributes.status = 'RUNNING'"] if unfinished else []
        if tag:
            conditions.append(f"tags.`{tag[0]}` {'LIKE' if tag[1].endswith('%') else '='} '{tag[1]}'")
        return self._search(experiment, view, " AND ".join(conditions))

    def _search(self, experiment: Experiment, view: View, condition: str) -> Iterator[list[Run]]:
        from mlflow.entities import ViewType

        view_type = {"active": ViewType.ACTIVE_ONLY, "deleted": ViewType.DELETED_ONLY, "all": ViewType.ALL}[view]
        token = None
        while True:
            page = self.client.search_runs([experiment.id], condition, view_type, PAGE, page_token=token)
            yield [
                Run(
                    run.info.run_id,
                    run.info.lifecycle_stage != "active",
                    run.info.status,
                    run.info.start_time,
                    dict(run.data.tags),
                    frozenset(run.data.metrics),
                )
                for run in page
            ]
            if not (token := page.token):
                return

    def fetch(self, experiment: Experiment, run_ids: Sequence[str]) -> dict[str, Run]:
        runs = {}
        for start in range(0, len(run_ids), 200):
            listed = ", ".join(f"'{run_id}'" for run_id in run_ids[start : start + 200])
            for page in self._search(experiment, "all", f"attributes.run_id IN ({listed})"):
                runs.update({run.id: run for run in page})
        return runs

    def supersede(self, run: Run) -> None:
        """Remove a run, marked first so that no machine takes that for a user's deletion."""
        from mlflow.exceptions import MlflowException

        if run.deleted:
            return
        try:
            self.client.set_tag(run.id, STATE, SUPERSEDED)
            self.client.delete_run(run.id)
        except MlflowException:
            if self.client.get_run(run.id).info.lifecycle_stage == "active":  # else another machine was first
                raise

    def delete(self, run_id: str) -> None:
        self.client.delete_run(run_id)

    def write(self, experiment: Experiment, work: Sequence[tuple[RunSpec, Run | None]], batch: str) -> list[str]:
        """Make each run hold its spec, creating those that do not exist. Returns their ids."""
        with ThreadPoolExecutor(4 if is_server(self.uri) else 1) as pool:
            try:
                return list(pool.map(lambda item: self._write(experiment, item[0], item[1], batch), work))
            except BaseException:
                pool.shutdown(cancel_futures=True)
                raise

    def _write(self, experiment: Experiment, spec: RunSpec, run: Run | None, batch: str) -> str:
        from mlflow.entities import Metric, RunTag

        tags = spec.all_tags(batch)
        points = self._new_points(spec, run) if run else None
        if run and points is None:  # neither a metric nor a start time can be taken back
            tags = {name: value for name, value in run.tags.items() if name != CONTENT} | tags
            self.supersede(run)
        if run is None or points is None:
            first, rest = _split_tags(tags)
            run_id: str = self.client.create_run(experiment.id, spec.start, first, tags["mlflow.runName"]).info.run_id
            points = [(name, 0, value) for name, value in spec.metrics.items()]
            points += [(name, step, value) for name, series in spec.series.items() for step, value in series]
        else:
            run_id, rest = run.id, tags
            self.client.set_tag(run_id, CONTENT, "being written")
        if spec.artifacts:
            self._log_artifacts(run_id, spec.artifacts())
        metrics = [Metric(name, value, now_ms(), step) for name, step, value in points]
        self.client.log_batch(run_id, metrics=metrics, tags=[RunTag(*tag) for tag in rest.items()], synchronous=True)
        self.client.set_terminated(run_id, spec.status, spec.end)
        self.client.set_tag(run_id, CONTENT, spec.content)
        return run_id

    def _new_points(self, spec: RunSpec, run: Run) -> list[tuple[str, int, float]] | None:
        """The metric values to add to a run, or None if adding cannot make it right."""
        if run.metrics - spec.metrics.keys() - spec.series.keys() or spec.start not in (None, run.start):
            return None
        points = []
        for name, series in spec.series.items():
            held = {(m.step, m.value) for m in self.client.get_metric_history(run.id, name)}
            if not held <= set(series):
                return None
            points += [(name, step, value) for step, value in series if (step, value) not in held]
        latest = {metric.key: metric for metric in self.client.get_run(run.id).data._metric_objs}
        for name, value in spec.metrics.items():
            if name not in latest:
                points.append((name, 0, value))
            elif latest[name].value != value:  # at an equal step the larger value would win
                points.append((name, latest[name].step + 1, value))
        return points

    def _log_artifacts(self, run_id: str, files: Mapping[str, str]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for name, text in files.items():
                Path(folder, name).write_text(text, encoding="utf-8")
            self.client.log_artifacts(run_id, folder)


def _split_tags(tags: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """The tags that go with a run's creation, the mirror's own first, and those beyond MLflow's limit for one call."""
    ordered = sorted(tags.items(), key=lambda tag: (not tag[0].startswith(("effortgate.", "mlflow.")), len(tag[1])))
    return dict(ordered[:90]), dict(ordered[90:])
