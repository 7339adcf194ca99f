"""An MLflow server, read through MLflow's client."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest.mock import patch

import mlflow
import msgspec
from mlflow.entities import ViewType
from mlflow.exceptions import MlflowException

from effortgate.tracking.from_mlflow.contents import METADATA, Experiment, Feedback, Run, Trace
from effortgate.tracking.harnesses.spans import Span
from effortgate.tracking.mirror.paging import pages_by_time, run_pages

_TRACES_IN_A_PAGE = 500
"""The most that a server gives."""
_IDS_IN_A_FILTER = 100


class Server:
    def __init__(self, uri: str) -> None:
        self._client: Any = mlflow.MlflowClient(uri)

    def experiments(self, name: str | None = None) -> list[Experiment]:
        if name is not None:
            found = [self._client.get_experiment_by_name(name)]
        else:
            found = list(page := self._client.search_experiments())
            while page.token:
                found += (page := self._client.search_experiments(page_token=page.token))
        active = [each for each in found if each and each.lifecycle_stage == "active"]
        return [Experiment(each.experiment_id, each.name, each.creation_time) for each in active]

    def runs(self, experiment: Experiment) -> Iterator[Run]:
        for page in run_pages(self._client, experiment.id, ViewType.ALL):
            for run in page:
                info, data = run.info, run.data
                times = info.start_time, info.end_time or None
                deleted = info.lifecycle_stage != "active"
                yield Run(info.run_id, info.status, *times, deleted, data.params, data.metrics, data.tags)

    def traces(self, experiment: Experiment, since: int | None = None, rated: str | None = None) -> Iterator[Trace]:
        conditions = [] if since is None else [f"attributes.timestamp_ms >= {since}"]
        if rated and self._understands(experiment, has_feedback := f"feedback.`{rated}` IS NOT NULL"):
            conditions.append(has_feedback)

        def search(condition: str, token: str | None) -> tuple[list[Trace], str | None]:
            page = self._search(
                experiment,
                " AND ".join(filter(None, [*conditions, condition])),
                max_results=_TRACES_IN_A_PAGE,
                order_by=["timestamp_ms ASC"],
                page_token=token,
            )
            return [_trace(found.info) for found in page], page.token

        for page in pages_by_time(search, "attributes.timestamp_ms", lambda trace: (trace.start, trace.id)):
            yield from page

    def traces_by_id(self, experiment: Experiment, trace_ids: Sequence[str]) -> Iterator[Trace]:
        return (_trace(found.info) for found in self._by_id(experiment, trace_ids, include_spans=False))

    def spans(self, experiment: Experiment, traces: Sequence[Trace]) -> Iterator[tuple[str, list[Span]]]:
        has_artifacts = any(trace.tags.get("mlflow.trace.spansLocation") != "TRACKING_STORE" for trace in traces)
        with _as_usual_server(self._client.tracking_uri) if has_artifacts else nullcontext():
            for found in self._by_id(experiment, [trace.id for trace in traces], include_spans=True):
                if spans := [msgspec.convert(span.to_dict(), Span) for span in found.data.spans]:
                    yield found.info.trace_id, spans

    def _understands(self, experiment: Experiment, condition: str) -> bool:
        """An older server cannot search by feedback, and none can by a name with a backtick."""
        try:
            self._search(experiment, condition, max_results=1)
        except MlflowException as error:
            if error.error_code != "INVALID_PARAMETER_VALUE":
                raise
            return False
        return True

    def _by_id(self, experiment: Experiment, trace_ids: Sequence[str], include_spans: bool) -> Iterator[Any]:
        for start in range(0, len(trace_ids), _IDS_IN_A_FILTER):
            listed = ", ".join(f"'{trace_id}'" for trace_id in trace_ids[start : start + _IDS_IN_A_FILTER])
            condition = f"attributes.request_id IN ({listed})"
            yield from self._search(experiment, condition, include_spans, max_results=_IDS_IN_A_FILTER)

    def _search(self, experiment: Experiment, condition: str, include_spans: bool = False, **paging: Any) -> Any:
        return self._client.search_traces(
            locations=[experiment.id], filter_string=condition or None, include_spans=include_spans, **paging
        )


def _as_usual_server(uri: str) -> AbstractContextManager[object]:
    """Older spans are artifacts, for which any client asks the program's usual server rather than its own.

    `mlflow.set_tracking_uri` would also reset the program's tracing.
    """
    return patch("mlflow.tracking._tracking_service.utils._tracking_uri", uri, create=True)


def _trace(info: Any) -> Trace:
    metadata = {key: info.trace_metadata[key] for key in METADATA if key in info.trace_metadata}
    feedback = [_feedback(assessment) for assessment in info.assessments if assessment.feedback is not None]
    return Trace(
        info.trace_id, info.request_time, info.execution_duration, info.state.value, info.tags, metadata, feedback
    )


def _feedback(assessment: Any) -> Feedback:
    return Feedback.of(
        assessment.source.source_type,
        assessment.metadata or {},
        id=assessment.assessment_id,
        name=assessment.name,
        value=None if assessment.feedback.error else assessment.feedback.value,
        by=assessment.source.source_id,
        at=assessment.last_update_time_ms,
        valid=assessment.valid is not False,
        overrides=assessment.overrides,
    )
