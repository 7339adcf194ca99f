"""An experiment's runs, or its evaluations, as a table like any other."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.formats.findings import Options
from effortgate.tracking.formats.tables.columns import RECORD, TAG_PREFIX, fold
from effortgate.tracking.formats.tables.grid import Grid, as_cell
from effortgate.tracking.formats.tables.search_runs import PARENT, has_reward
from effortgate.tracking.formats.tables.table import Table
from effortgate.tracking.from_mlflow import feedback
from effortgate.tracking.from_mlflow.contents import Run, Trace
from effortgate.tracking.from_mlflow.evaluations import Evaluations, Facts, Row, is_evaluation, moment, run_of
from effortgate.tracking.mirror.runs import KEY
from effortgate.tracking.mirror.session_runs import unpack

EXPERIMENT = "mlflow_experiment"
"""The tag that names a row's experiment, where several are read."""


class MlflowTable(Table):
    """A row has no line to be found by, so what is said of it names its run or its trace."""

    def __init__(self, grid: Grid, options: Options, kind: str, id_column: str) -> None:
        self._kind, self._id_on = kind, dict(zip(grid.lines, grid.columns[id_column], strict=True))
        try:
            super().__init__(grid, options)
        except InputError as error:
            raise InputError(self._about(error.line, error.reason)) from None

    def notices(self) -> list[Notice]:
        return [Notice(self._about(each.line, each.reason), refused=each.refused) for each in super().notices()]

    def _about(self, line: int | None, reason: str) -> str:
        return f"{self._kind} {self._id_on[line]}: {reason}" if line else reason


class Rows(NamedTuple):
    table: Table | None
    arm: str | None = None
    """For evaluations, what tells their runs apart."""


def traces_of_runs(runs: Mapping[str, Run], traces: Iterable[Trace]) -> dict[str, list[Trace]]:
    """The traces of each run that was evaluated, by `evaluate` or with feedback of the user's own."""
    by_run = defaultdict(list)
    for trace in traces:
        is_a_scorers = "mlflow.trace.sourceScorer" in trace.tags
        if (run_id := run_of(trace)) in runs and not is_a_scorers:
            by_run[run_id or ""].append(trace)
    return {id: found for id, found in by_run.items() if is_evaluation(runs[id]) or feedback.names_in(found)}


def rows_of(
    runs: Mapping[str, Run],
    evaluated: Mapping[str, list[Trace]],
    options: Options,
    facts_of: Callable[[Sequence[Trace]], Mapping[str, Facts]],
    has_sessions: bool,
) -> Rows:
    """The evaluations, or else the runs. Beside traced sessions, runs without a reward are not read.

    Raises InputError for a fault that refuses every row.
    """
    if mirrored := [run for run in runs.values() if KEY in run.tags]:
        return Rows(_own_sessions(mirrored, options))
    evaluated = {run_id: traces for run_id, traces in evaluated.items() if not runs[run_id].deleted}
    plain = [run for run in runs.values() if not is_evaluation(run)]
    live = [run for run in plain if not run.deleted]
    runs_have_reward = has_reward({header for run in live for header in _logged(run)}, options.columns)
    is_chosen = feedback.reward_column(options) is not None
    if evaluated and not (runs_have_reward and (is_chosen or not any(is_evaluation(runs[id]) for id in evaluated))):
        parents = {run.tags.get(PARENT) for run in runs.values()}
        others = sum(bool(run.metrics) and run.id not in evaluated and run.id not in parents for run in live)
        return _evaluations(runs, evaluated, options, facts_of, others)
    if runs_have_reward or (not has_sessions and any(run.params or run.metrics for run in live)):
        return Rows(MlflowTable(_grid(map(_row_of, plain)), options, "run", "run_id"))
    return Rows(None)


def _evaluations(
    runs: Mapping[str, Run],
    evaluated: Mapping[str, list[Trace]],
    options: Options,
    facts_of: Callable[[Sequence[Trace]], Mapping[str, Facts]],
    other_runs: int,
) -> Rows:
    evaluations = Evaluations(runs, evaluated, options)
    found = evaluations.rows(facts_of([trace for traces in evaluations.traces_by_run.values() for trace in traces]))
    grid = _grid(found.rows)
    grid.notices += found.notices
    if other_runs:
        others = plural(other_runs, "run that is no evaluation is", "runs that are no evaluations are")
        grid.notices.append(Notice(f"{others} left out; --column reward=metrics.NAME reads those", refused=False))
    columns = {left: right for left, right in options.columns.items() if "reward" not in (left, right)}
    if "reward" in grid.columns:
        columns["reward"] = "reward"
    ignored = {fold(name) for name, field in columns.items() if field == "ignore"}
    grid.columns = {
        name: cells for name, cells in grid.columns.items() if fold(name.removeprefix(TAG_PREFIX)) not in ignored
    }
    table = MlflowTable(grid, options._replace(columns=columns, reward_scale=None), "trace", "session_id")
    return Rows(table, found.arm)


def _own_sessions(runs: Iterable[Run], options: Options) -> Table:
    """Each of effortgate's own runs carries its session's whole record, as a row of an export does."""
    rows: list[Row] = [
        {"harness": run.tags.get("harness"), "session_id": run.tags["session_id"], RECORD: payload.decode()}
        for run in runs
        if not run.deleted and run.tags.get("effortgate.state") == "live" and "session_id" in run.tags
        if (payload := unpack(run.tags))
    ]
    if not rows:
        raise InputError("holds effortgate's own summaries, and no session")
    return MlflowTable(_grid(rows), options, "session", "session_id")


def _logged(run: Run) -> Row:
    cells: Row = {f"metrics.{name}": as_cell(value) for name, value in run.metrics.items()}
    cells |= {f"params.{name}": value for name, value in run.params.items()}
    return cells | {f"tags.{name}": value for name, value in run.tags.items()}


def _row_of(run: Run) -> Row:
    """As `search_runs` gives it."""
    own: Row = {"run_id": run.id, "status": run.status, "start_time": moment(run.start), "end_time": moment(run.end)}
    return own | {"lifecycle_stage": "deleted" if run.deleted else "active", **_logged(run)}


def _grid(rows: Iterable[Row]) -> Grid:
    grid = Grid()
    for index, row in enumerate(rows):
        for header, cell in row.items():
            cells = grid.columns.setdefault(header, [])
            cells += [None] * (index - len(cells))
            cells.append(cell)
        grid.lines.append(index + 1)
    grid.extend({}, [])  # which fills the shorter columns
    return grid
