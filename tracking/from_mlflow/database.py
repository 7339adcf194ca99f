"""An MLflow database, read with SQL.

MLflow's client would migrate an older database just by opening it, and refuses a newer one. The few tables that are
read here have only ever gained columns.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

import msgspec
import sqlalchemy
from sqlalchemy import ColumnElement, column, select, table

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.from_mlflow.contents import COST, METADATA, SESSION, TOKENS, Experiment, Feedback, Run, Trace
from effortgate.tracking.harnesses.spans import Span
from effortgate.tracking.mirror.databases import BUSY_SECONDS
from effortgate.tracking.mirror.target import workspace_name

_IDS_AT_A_TIME = 500
"""Each statement is short, because SQLite lets nobody write while one reads."""
_SPANS_OF_AT_A_TIME = 50
_TOKEN_COLUMNS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_FEEDBACK_COLUMNS = (
    "trace_id assessment_id name value error source_type source_id last_updated_timestamp valid overrides "
    "assessment_metadata"
)


class _SpanFile(msgspec.Struct):
    spans: list[Span]


def connect(uri: str) -> sqlalchemy.Connection:
    url = sqlalchemy.make_url(uri)
    if url.get_backend_name() != "sqlite":
        return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect()
    path = Path(url.database or "")
    if not path.is_file():
        raise InputError("there is no such MLflow database", path)

    def read_only() -> sqlite3.Connection:
        return sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", timeout=BUSY_SECONDS, uri=True)

    return sqlalchemy.create_engine("sqlite://", creator=read_only, poolclass=sqlalchemy.NullPool).connect()


class Database:
    def __init__(self, connection: sqlalchemy.Connection) -> None:
        self._connection = connection
        self._schema = sqlalchemy.inspect(connection)

    def experiments(self, name: str | None = None) -> list[Experiment]:
        columns = self._columns("experiments")
        conditions = [column("lifecycle_stage") == "active"]
        if name is not None:
            conditions.append(column("name") == name)
        if "workspace" in columns:
            conditions.append(column("workspace") == (workspace_name() or "default"))
        wanted = ["experiment_id", "name", *(columns & {"creation_time"})]
        rows = self._rows("experiments", " ".join(wanted), *conditions)
        return [Experiment(str(row[0]), row[1], row[2] if len(row) > 2 else None) for row in rows]

    def runs(self, experiment: Experiment) -> Iterator[Run]:
        columns = "run_uuid status start_time end_time lifecycle_stage"
        found = self._rows("runs", columns, _is_in(experiment))
        for start in range(0, len(found), _IDS_AT_A_TIME):
            runs = {row[0]: _run(*row) for row in found[start : start + _IDS_AT_A_TIME]}
            of_these = column("run_uuid").in_(runs)
            for run_id, key, value in self._rows("params", "run_uuid key value", of_these):
                runs[run_id].params[key] = value
            for run_id, key, value in self._rows("tags", "run_uuid key value", of_these):
                runs[run_id].tags[key] = value
            for run_id, key, value, is_nan in self._rows("latest_metrics", "run_uuid key value is_nan", of_these):
                runs[run_id].metrics[key] = float("nan") if is_nan else value
            yield from runs.values()

    def traces(self, experiment: Experiment, since: int | None = None, rated: str | None = None) -> Iterator[Trace]:
        conditions = [_is_in(experiment)]
        if "trace_info" not in self._tables or (rated and "assessments" not in self._tables):
            return iter(())
        if since is not None:
            conditions.append(column("timestamp_ms") >= since)
        if rated:
            with_feedback: Any = select(column("trace_id")).select_from(table("assessments"))
            conditions.append(column("request_id").in_(with_feedback.where(column("name") == rated)))
        return self.traces_by_id(experiment, [row[0] for row in self._rows("trace_info", "request_id", *conditions)])

    def traces_by_id(self, experiment: Experiment, trace_ids: Sequence[str]) -> Iterator[Trace]:
        for start in range(0, len(trace_ids), _IDS_AT_A_TIME):
            yield from self._traces(trace_ids[start : start + _IDS_AT_A_TIME])

    def spans(self, experiment: Experiment, traces: Sequence[Trace]) -> Iterator[tuple[str, list[Span]]]:
        for start in range(0, len(traces), _SPANS_OF_AT_A_TIME):
            part = traces[start : start + _SPANS_OF_AT_A_TIME]
            found = defaultdict(list)
            if "spans" in self._tables:
                of_these = column("trace_id").in_([trace.id for trace in part])
                for trace_id, content in self._rows("spans", "trace_id content", of_these):
                    with suppress(ValueError):  # archiving a trace empties its spans
                        found[trace_id].append(msgspec.json.decode(content, type=Span))
            for trace in part:
                if spans := found.get(trace.id) or _spans_in_file(trace):
                    yield trace.id, spans

    def _traces(self, trace_ids: Sequence[str]) -> list[Trace]:
        of_these = column("request_id").in_(trace_ids)
        rows = self._rows("trace_info", "request_id timestamp_ms execution_time_ms status", of_these)
        traces = {row[0]: Trace(*row) for row in rows}
        of_these = column("request_id").in_(traces)
        for trace_id, key, value in self._rows("trace_tags", "request_id key value", of_these):
            traces[trace_id].tags[key] = value
        is_wanted = column("key").in_(METADATA)
        for trace_id, key, value in self._rows("trace_request_metadata", "request_id key value", of_these, is_wanted):
            traces[trace_id].metadata[key] = value
        if {"session_id", "total_cost", *_TOKEN_COLUMNS} <= self._columns("trace_info"):  # once they were metadata
            columns = f"request_id session_id total_cost {' '.join(_TOKEN_COLUMNS)}"
            for trace_id, session, cost, *counts in self._rows("trace_info", columns, of_these):
                traces[trace_id].metadata |= _as_metadata(session, cost, counts)
        if "assessments" in self._tables:
            conditions = column("trace_id").in_(traces), column("assessment_type") == "feedback"
            for row in self._rows("assessments", _FEEDBACK_COLUMNS, *conditions):
                traces[row.trace_id].feedback.append(_feedback(row))
        return list(traces.values())

    @cached_property
    def _tables(self) -> set[str]:
        return set(self._schema.get_table_names())

    def _columns(self, name: str) -> set[str]:
        if name not in self._tables:
            raise InputError("is a database, but not one of MLflow's")
        return {found["name"] for found in self._schema.get_columns(name)}

    def _rows(self, name: str, columns: str, *conditions: ColumnElement[bool]) -> Sequence[Any]:
        query: Any = select(*(column(word) for word in columns.split())).select_from(table(name)).where(*conditions)
        return self._connection.execute(query).all()


def _is_in(experiment: Experiment) -> ColumnElement[bool]:
    return column("experiment_id") == int(experiment.id)


def _run(run_id: str, status: str, start: int | None, end: int | None, stage: str) -> Run:
    return Run(run_id, status, start, end, deleted=stage != "active")


def _as_metadata(session: str | None, cost: float | None, counts: Sequence[int | None]) -> dict[str, str]:
    metadata = {SESSION: session} if session else {}
    if cost is not None:
        metadata[COST] = json.dumps({"total_cost": cost})
    if tokens := {kind: count for kind, count in zip(_TOKEN_COLUMNS, counts, strict=True) if count is not None}:
        metadata[TOKENS] = json.dumps(tokens)
    return metadata


def _feedback(row: Any) -> Feedback:
    return Feedback.of(
        row.source_type,
        json.loads(row.assessment_metadata or "{}"),
        id=row.assessment_id,
        name=row.name,
        value=None if row.error else json.loads(row.value),
        by=row.source_id,
        at=row.last_updated_timestamp,
        valid=bool(row.valid),
        overrides=row.overrides,
    )


def _spans_in_file(trace: Trace) -> list[Span]:
    """Before MLflow 3.3 spans were artifacts. Only those in a folder of this machine can be had without a server."""
    location = urlparse(trace.tags.get("mlflow.artifactLocation", ""))
    if location.path and location.scheme in ("", "file"):
        with suppress(OSError, ValueError):
            content = Path(url2pathname(location.path), "traces.json").read_bytes()
            return msgspec.json.decode(content, type=_SpanFile).spans
    return []
