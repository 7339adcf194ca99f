"""Reading MLflow experiments, whole or only for what is new.

MLflow does not say when a run or a trace last changed, so an import lists them all. Spans are nearly all of the bytes,
and those of a trace are fetched only once.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.formats.findings import Options
from effortgate.tracking.formats.tables.table import Table
from effortgate.tracking.from_mlflow import feedback
from effortgate.tracking.from_mlflow.contents import Experiment, Run, Store, Trace
from effortgate.tracking.from_mlflow.evaluations import Facts
from effortgate.tracking.from_mlflow.rows import EXPERIMENT, rows_of, traces_of_runs
from effortgate.tracking.from_mlflow.source import MlflowSource, open_source
from effortgate.tracking.from_mlflow.traced_sessions import Owner, Traced, by_session, thread_in
from effortgate.tracking.harnesses.spans import Span

_LATE_MS = 2 * 24 * 3600 * 1000
"""`sync` looks this far behind the newest trace that it has seen, for long turns and for traces that came late."""
_VERSION_LENGTH = 16
_READING = 1
"""Raise this when the same spans would be read differently: they are then fetched again."""


class Memory(Struct):
    """What earlier readings of the same experiments found. Losing it only costs time."""

    owners: dict[str, Owner | None] = {}
    facts: dict[str, Facts] = {}
    """Both by the version of a trace whose spans were read."""
    watched: list[str] = []
    """The traces that have feedback, which may be deleted, and those that are unfinished."""
    newest: int | None = None


class Contents(NamedTuple):
    name: str
    """The experiments, in words."""
    key: str
    """Tells them from any others."""
    memory: Memory
    sessions: dict[Owner, Traced]
    ratings: dict[Owner, dict[str, Any] | None]
    """Each session's claims from feedback. Empty where the feedback is refused."""
    notices: list[Notice]
    refusals: list[Notice]
    """Why the table, or the feedback, is left out whole."""
    table: Table | None = None
    arm: str | None = None
    """What tells evaluations apart."""
    own_ids: frozenset[str] = frozenset()
    """The ids of the runs, and of the evaluations' traces, that are rows or were deleted."""
    deleted_ids: frozenset[str] = frozenset()


Recall = Callable[[str], Memory]
"""Gives the memory of the experiments with this `key`."""


def read_experiments(source: MlflowSource, options: Options, recall: Recall = lambda key: Memory()) -> Contents:
    """Their runs or evaluations, and the sessions that their other traces belong to."""
    with open_source(source) as (store, experiments):
        reader = _Reader(store, experiments, recall)
        runs = reader.runs()
        traces = reader.traces(store.traces)
        evaluated = traces_of_runs(runs, traces)
        of_runs = {trace.id for found in evaluated.values() for trace in found}
        sessions = reader.sessions([trace for trace in traces if trace.id not in of_runs])
        has_sessions = any(owner.harness or feedback.names_in(each.turns) for owner, each in sessions.items())
        table, arm = None, None
        try:
            table, arm = rows_of(runs, evaluated, options, reader.facts_of, has_sessions)
        except InputError as error:
            reader.refusals.append(Notice(error.reason))
    has_rows = table is not None or bool(reader.refusals)
    if not has_rows and not has_sessions:
        reader.notices.append(Notice("holds no run, evaluation or agent's trace to read", refused=False))
    ratings = reader.ratings(sessions, options, is_optional=has_rows) if sessions else {}
    deleted = {run.id for run in runs.values() if run.deleted}
    deleted |= {trace.id for run_id in deleted & evaluated.keys() for trace in evaluated[run_id]}
    rows = (runs.keys() | of_runs).intersection(table.session_ids if table else ())
    contents = reader.contents(sessions, ratings)
    return contents._replace(table=table, arm=arm, own_ids=frozenset(rows | deleted), deleted_ids=frozenset(deleted))


def read_recent_traces(source: MlflowSource, name: str | None, options: Options, recall: Recall) -> Contents:
    """The sessions of the traces that are new, or have the feedback `name`. Without a memory that is all of them."""
    with open_source(source) as (store, experiments):
        reader = _Reader(store, experiments, recall)
        earlier = reader.earlier

        def recent(experiment: Experiment) -> Iterable[Trace]:
            if earlier.newest is None:
                return store.traces(experiment)
            found = {trace.id: trace for trace in store.traces(experiment, since=earlier.newest - _LATE_MS)}
            if name:
                found |= {trace.id: trace for trace in store.traces(experiment, rated=name)}
            missing = [trace_id for trace_id in earlier.watched if trace_id not in found]
            return [*found.values(), *store.traces_by_id(experiment, missing)]

        sessions = reader.sessions([trace for trace in reader.traces(recent) if not trace.is_of_a_run])
    scorer = feedback.Scorer(name, options.reward_scale) if name else None
    return reader.contents(sessions, reader.rated_by(scorer, sessions) if scorer else {})


class _Reader:
    def __init__(self, store: Store, experiments: Sequence[Experiment], recall: Recall) -> None:
        self._store, self._experiments = store, experiments
        self._key = digest([_READING, sorted(experiments)])  # with the times of their making, so under any URI
        self.earlier = recall(self._key)
        self.notices: list[Notice] = []
        self.refusals: list[Notice] = []
        self._memory = Memory(dict(self.earlier.owners), dict(self.earlier.facts), [], self.earlier.newest)
        self._experiment_of: dict[str, Experiment] = {}

    def runs(self) -> dict[str, Run]:
        runs = {}
        for experiment in self._experiments:
            for run in self._store.runs(experiment):
                if len(self._experiments) > 1:
                    run.tags = {EXPERIMENT: experiment.name, **run.tags}
                runs[run.id] = run
        return runs

    def traces(self, traces_in: Callable[[Experiment], Iterable[Trace]]) -> Sequence[Trace]:
        traces = {}
        for experiment in self._experiments:
            for trace in traces_in(experiment):
                traces[trace.id] = trace
                self._experiment_of.setdefault(trace.id, experiment)
        if traces:  # a clock that runs ahead must not hide what others send meanwhile
            latest = max(self._memory.newest or 0, *(trace.start for trace in traces.values()))
            self._memory.newest = min(latest, int(time.time() * 1000))
        return [*traces.values()]

    def facts_of(self, traces: Sequence[Trace]) -> Mapping[str, Facts]:
        known = self._memory.facts
        for trace, spans in self._spans_of([trace for trace in traces if _version(trace) not in known]):
            known[_version(trace)] = Facts.of(spans)
        return {trace.id: facts for trace in traces if (facts := known.get(_version(trace)))}

    def sessions(self, traces: Sequence[Trace]) -> dict[Owner, Traced]:
        known = self._memory.owners
        sessions: defaultdict[Owner, Traced] = defaultdict(Traced)
        of_agents = [trace for trace in traces if not (trace.is_from_mlflow or trace.is_of_a_run)]
        for trace, spans in self._spans_of([trace for trace in of_agents if _version(trace) not in known]):
            try:
                log = thread_in(spans)
            except InputError as error:
                self.notices.append(Notice(f"trace {trace.id}: {error.reason}"))
                continue
            owner = known[_version(trace)] = Owner(log.harness, log.session_id) if log else None
            if owner and log:
                sessions[owner].take(log, trace, spans)
        owners = {trace.id: known.get(_version(trace)) for trace in of_agents}
        for owner, turns in by_session(traces, owners).items():
            sessions[owner].turns = turns
            self._memory.watched += [turn.id for turn in turns if turn.feedback or turn.state == "IN_PROGRESS"]
        return dict(sessions)

    def ratings(
        self, sessions: Mapping[Owner, Traced], options: Options, is_optional: bool
    ) -> dict[Owner, dict[str, Any] | None]:
        """With `is_optional`, `--column reward=` may be meant for the table."""
        turns = [turn for session in sessions.values() for turn in session.turns]
        column = feedback.reward_column(options)
        if column and is_optional and not feedback.named(column, feedback.names_in(turns)):
            return {}
        try:
            name = feedback.chosen_name(turns, options)
        except InputError as error:
            self.refusals.append(Notice(error.reason))
            return {}
        return self.rated_by(feedback.Scorer(name, options.reward_scale) if name else None, sessions)

    def rated_by(
        self, scorer: feedback.Scorer | None, sessions: Mapping[Owner, Traced]
    ) -> dict[Owner, dict[str, Any] | None]:
        try:
            return {owner: session.rating(scorer) for owner, session in sessions.items()}
        except InputError as error:  # what was read before may be as wrong: a 1 out of 5 was taken for full marks
            self.refusals.append(Notice(error.reason))
            return dict.fromkeys(sessions)

    def contents(self, sessions: dict[Owner, Traced], ratings: dict[Owner, dict[str, Any] | None]) -> Contents:
        names = [experiment.name for experiment in self._experiments]
        name = f"MLflow experiment{'s' * (len(names) > 1)} {', '.join(names)}"
        return Contents(name, self._key, self._memory, sessions, ratings, self.notices, self.refusals)

    def _spans_of(self, traces: Sequence[Trace]) -> Iterator[tuple[Trace, Sequence[Span]]]:
        for experiment in self._experiments:
            its_own = {trace.id: trace for trace in traces if self._experiment_of[trace.id] == experiment}
            for trace_id, spans in self._store.spans(experiment, [*its_own.values()]):
                yield its_own[trace_id], spans


def _version(trace: Trace) -> str:
    return digest(trace.version, _VERSION_LENGTH)
