"""An MLflow store reached through MLflow's own client. This works for every tracking URI."""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from effortgate.tracking.basics.errors import StoreError
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.mirror.failures import cause_of, http_status
from effortgate.tracking.mirror.paging import run_pages
from effortgate.tracking.mirror.runs import (
    BATCH,
    BEING_WRITTEN,
    CONTENT,
    KEY,
    STATE,
    SUPERSEDED,
    WITHOUT_FILES,
    MlflowExperiment,
    Run,
    RunSpec,
)
from effortgate.tracking.mirror.target import is_remote, is_server, uri_path, without_secrets

View = Literal["active", "deleted", "all"]
_IDS_PER_FILTER = 200
_RESENDS = 3
_TAGS_AT_CREATION = 90  # MLflow takes 100 in one call, and adds some of its own


T = TypeVar("T")


def now_ms() -> int:
    return time.time_ns() // 10**6


class Point(NamedTuple):
    """One value of a metric."""

    metric: str
    step: int
    value: float


class ClientStore:
    """The runs and experiments at a tracking URI. `artifacts` is where their files go, unless a server keeps them.

    Callers name an experiment without the `prefix`, which the store puts before it.
    """

    batch_size = 50
    """Runs to write between two notes of progress."""

    def __init__(self, uri: str, artifacts: Path, prefix: str = "") -> None:
        self.uri = uri
        self.prefix = prefix
        self.artifacts = artifacts
        self._remembered: dict[str, MlflowExperiment] | None = None
        self._may_delete = self._takes_files = True
        """Until the store has once refused."""

    @cached_property
    def client(self) -> Any:
        import mlflow

        for name in ("mlflow.store.db.utils", "alembic"):
            logging.getLogger(name).setLevel(logging.WARNING)
        return mlflow.MlflowClient(self.uri)

    def close(self) -> None:
        pass

    def full_name(self, name: str) -> str:
        """An experiment's name in MLflow."""
        return f"{self.prefix.rstrip('/')}/{name}" if self.prefix else name

    @contextmanager
    def remembering_experiments(self) -> Iterator[None]:
        """Meanwhile each experiment is fetched once, as its tags hold the saved views, which are large."""
        self._remembered = {}
        try:
            yield
        finally:
            self._remembered = None

    def experiment(self, name: str) -> MlflowExperiment:
        """The experiment of this name, created if need be."""
        if self._remembered is None:
            return self._fetch_experiment(name)
        if name not in self._remembered:
            self._remembered[name] = self._fetch_experiment(name)
        return self._remembered[name]

    def _fetch_experiment(self, name: str) -> MlflowExperiment:
        full_name = self.full_name(name)
        find = partial(self.client.get_experiment_by_name, full_name)
        found = find()
        if found is None:
            location = None if is_remote(self.uri) else self.location(name)
            _send_checking(partial(self.client.create_experiment, full_name, location), find)
            found = find()
        if found.lifecycle_stage != "active":
            raise StoreError(
                f"the MLflow experiment {full_name} was deleted; no data is lost. Restore it with: "
                f"MLFLOW_TRACKING_URI={without_secrets(self.uri, self.uri)} "
                f"mlflow experiments restore -x {found.experiment_id}"
            )
        return MlflowExperiment(found.experiment_id, name, found.creation_time or 0, dict(found.tags))

    def folder(self, name: str) -> Path:
        """Where an experiment's artifacts lie."""
        return self.artifacts / name.rpartition("/")[2]

    def location(self, name: str) -> str:
        """That folder as MLflow stores it, which reads it as a URI."""
        return uri_path(self.folder(name))

    def tag_experiment(self, experiment: MlflowExperiment, key: str, value: str) -> None:
        self.client.set_experiment_tag(experiment.id, key, value)

    def untag_experiment(self, experiment: MlflowExperiment, key: str) -> None:
        from mlflow.exceptions import MlflowException

        try:
            _send_checking(partial(self.client.delete_experiment_tag, experiment.id, key), lambda: None)
        except MlflowException as error:
            status = error.get_http_status_code()  # type: ignore[no-untyped-call]
            if status != 404:  # another machine was first, or an old server cannot do it
                raise

    def search(
        self,
        experiment: MlflowExperiment,
        view: View = "all",
        tag: tuple[str, str] | None = None,
        unfinished: bool = False,
    ) -> Iterator[list[Run]]:
        """Pages of runs. A tag's value that ends in `%` is a prefix."""
        conditions = ["attributes.status = 'RUNNING'"] if unfinished else []
        if tag:
            key, value = tag
            operator = "LIKE" if value.endswith("%") else "="
            conditions.append(f"tags.`{key}` {operator} '{value}'")
        return self._search(experiment, view, " AND ".join(conditions))

    def _search(self, experiment: MlflowExperiment, view: View, condition: str) -> Iterator[list[Run]]:
        from mlflow.entities import ViewType

        view_type = {"active": ViewType.ACTIVE_ONLY, "deleted": ViewType.DELETED_ONLY, "all": ViewType.ALL}[view]
        for page in run_pages(self.client, experiment.id, view_type, condition):
            yield [_as_run(found) for found in page]

    def runs_of(self, experiment: MlflowExperiment, key: str, view: View = "all") -> list[Run]:
        """The runs that stand for one thing."""
        return [run for page in self.search(experiment, view, (KEY, key)) for run in page]

    def has_runs(self, experiment: MlflowExperiment) -> bool:
        return bool(self.client.search_runs([experiment.id], max_results=1))

    def fetch(self, experiment: MlflowExperiment, run_ids: Sequence[str]) -> dict[str, Run]:
        """The runs with these ids that still exist, by id."""
        runs = {}
        for start in range(0, len(run_ids), _IDS_PER_FILTER):
            listed = ", ".join(f"'{run_id}'" for run_id in run_ids[start : start + _IDS_PER_FILTER])
            for page in self._search(experiment, "all", f"attributes.run_id IN ({listed})"):
                runs.update({run.id: run for run in page})
        return runs

    def supersede(self, run: Run) -> None:
        """Remove a run that another has replaced."""
        if not run.deleted and (self._may_delete or not run.superseded):
            self.supersede_id(run.id)

    def supersede_id(self, run_id: str) -> None:
        """Remove an active run, marked first so that no machine takes that for a user's deletion.

        Under MLflow's login, deleting takes more than EDIT. The mark is then enough, and the owner's sync deletes it.
        """
        from mlflow.exceptions import MlflowException

        try:
            self.client.set_tag(run_id, STATE, SUPERSEDED)
            if not self._if_permitted(self.client.delete_run, run_id):
                self.client.set_tag(run_id, "scope", SUPERSEDED)  # which takes it out of the arms' views
                self.client.set_tag(run_id, "mlflow.runName", SUPERSEDED)
        except MlflowException:
            if self.client.get_run(run_id).info.lifecycle_stage == "active":  # else another machine was first
                raise

    def delete(self, run_id: str) -> None:
        if not self._if_permitted(self.client.delete_run, run_id):
            logger.warning("the MLflow run %s of a deleted session stays, as deleting it needs MANAGE", run_id)

    def _if_permitted(self, delete_or_restore: Callable[[str], object], run_id: str) -> bool:
        from mlflow.exceptions import MlflowException

        try:
            delete_or_restore(run_id)
        except MlflowException as error:
            if http_status(error) != 403:
                raise
            self._may_delete = False
            return False
        return True

    def erase(self, experiment: MlflowExperiment, runs: Sequence[Run]) -> None:
        """Remove runs with all that can be removed. MLflow keeps their metrics and files until `mlflow gc`."""
        from mlflow.entities import RunTag

        for run in runs:
            if run.deleted and not self._if_permitted(self.client.restore_run, run.id):  # or it takes no writes
                logger.warning("the deleted MLflow run %s is not erased, as that needs MANAGE", run.id)
                continue
            # The batch's tag stays, or an older effortgate that is paging through that batch would skip other runs.
            tags = dict.fromkeys(run.tags.keys() - {BATCH}, "") | {"mlflow.runName": "forgotten", STATE: SUPERSEDED}
            self.client.log_batch(run.id, tags=[RunTag(*tag) for tag in tags.items()], synchronous=True)
            self.supersede_id(run.id)

    def write(self, experiment: MlflowExperiment, work: Sequence[tuple[RunSpec, Run | None]], batch: str) -> list[str]:
        """Make each run hold its spec, creating those that do not exist. Returns their ids."""
        with ThreadPoolExecutor(4 if is_server(self.uri) else 1) as pool:
            try:
                writes = [pool.submit(self._write, experiment, spec, run, batch) for spec, run in work]
                return [write.result() for write in writes]
            except BaseException:
                pool.shutdown(cancel_futures=True)
                raise

    def _write(self, experiment: MlflowExperiment, spec: RunSpec, run: Run | None, batch: str) -> str:
        tags = spec.all_tags(batch)
        if run is None:
            return self._create(experiment, spec, tags)
        points = self._new_points(spec, run)
        if points is None:  # neither a metric nor a start time can be taken back, so replace the run
            old_tags = {name: value for name, value in run.tags.items() if name != CONTENT}
            self.supersede(run)
            return self._create(experiment, spec, old_tags | tags)
        self.client.set_tag(run.id, CONTENT, BEING_WRITTEN)
        self._complete(run.id, spec, tags, points)
        return run.id

    def _create(self, experiment: MlflowExperiment, spec: RunSpec, tags: dict[str, str]) -> str:
        first_tags, other_tags = _split_tags(tags)
        run_id = self._start_run(experiment, spec, first_tags)
        points = [Point(name, 0, value) for name, value in spec.shown_metrics.items()]
        for name, series in spec.series.items():
            points += [Point(name, step, value) for step, value in series]
        self._complete(run_id, spec, other_tags, points)
        return run_id

    def _start_run(self, experiment: MlflowExperiment, spec: RunSpec, tags: dict[str, str]) -> str:
        def create() -> str:
            return str(self.client.create_run(experiment.id, spec.start, tags, spec.shown_name).info.run_id)

        def created() -> str | None:
            runs = self.runs_of(experiment, spec.key, "active")
            return next((run.id for run in runs if run.status == "RUNNING" and tags.items() <= run.tags.items()), None)

        return _send_checking(create, created)

    def _complete(self, run_id: str, spec: RunSpec, tags: Mapping[str, str], points: list[Point]) -> None:
        """Write what a run still lacks, and last the tag that says it is complete."""
        from mlflow.entities import Metric, RunTag

        has_files = not spec.artifacts or (self._takes_files and self._log_artifacts(run_id, spec.artifacts()))
        metrics = [Metric(point.metric, point.value, now_ms(), point.step) for point in points]
        run_tags = [RunTag(name, value) for name, value in tags.items()]
        self.client.log_batch(run_id, metrics=metrics, tags=run_tags, synchronous=True)
        self.client.set_terminated(run_id, spec.status, spec.end)
        self.client.set_tag(run_id, CONTENT, spec.content if has_files else WITHOUT_FILES)

    def _new_points(self, spec: RunSpec, run: Run) -> list[Point] | None:
        """The metric values to add to a run, or None if adding cannot make it right."""
        unwanted_metrics = run.metrics - spec.metrics.keys() - spec.series.keys()
        start_changed = spec.start is not None and spec.start != run.start
        if unwanted_metrics or start_changed:
            return None
        points = []
        for name, series in spec.series.items():
            stored = {(metric.step, metric.value) for metric in self.client.get_metric_history(run.id, name)}
            if not stored.issubset(series):
                return None
            points += [Point(name, step, value) for step, value in series if (step, value) not in stored]
        latest = {metric.key: metric for metric in self.client.get_run(run.id).data._metric_objs}
        for name, value in spec.shown_metrics.items():
            if name not in latest:
                points.append(Point(name, 0, value))
            elif latest[name].value != value:  # at an equal step the larger value would win
                points.append(Point(name, latest[name].step + 1, value))
        return points

    def _log_artifacts(self, run_id: str, files: Mapping[str, str]) -> bool:
        """Returns whether the store took them. They only show what the tags hold, so a run can do without."""
        with tempfile.TemporaryDirectory() as folder:
            for name, text in files.items():
                Path(folder, name).write_text(text, encoding="utf-8")
            try:
                self.client.log_artifacts(run_id, folder)
            except Exception as error:  # unless the server takes them, any cloud's library may be writing them
                if self._takes_files:
                    logger.warning(
                        "MLflow's artifact store cannot be written from here (%s), so it gets no overview, reports or "
                        "receipts. Start the server with --serve-artifacts, or give this machine access",
                        cause_of(error, self.uri, "this user may not write there"),
                    )
                self._takes_files = False
                return False
        return True


def _send_checking(send: Callable[[], T], outcome: Callable[[], T | None]) -> T:
    """For the requests that MLflow's client will not send twice, because the first may have taken effect.

    `outcome` looks whether it did, or whether another machine was first. It also waits for a server that is failing.
    """
    from mlflow.exceptions import MlflowException

    resends_left = _RESENDS
    while True:
        try:
            return send()
        except MlflowException as error:
            if (found := outcome()) is not None:
                return found
            if not resends_left or error.get_http_status_code() < 500:  # type: ignore[no-untyped-call]
                raise
            resends_left -= 1


def _as_run(found: Any) -> Run:
    return Run(
        id=found.info.run_id,
        deleted=found.info.lifecycle_stage != "active",
        status=found.info.status,
        start=found.info.start_time,
        tags=dict(found.data.tags),
        metrics=frozenset(found.data.metrics),
    )


def _split_tags(tags: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """The tags that go with a run's creation, the mirror's own first, and those beyond MLflow's limit for one call."""

    def priority(tag: tuple[str, str]) -> tuple[bool, int]:
        name, value = tag
        is_users = not name.startswith(("effortgate.", "mlflow."))
        return is_users, len(value)

    ordered = sorted(tags.items(), key=priority)
    return dict(ordered[:_TAGS_AT_CREATION]), dict(ordered[_TAGS_AT_CREATION:])
