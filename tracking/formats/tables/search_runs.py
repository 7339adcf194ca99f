"""A table of MLflow runs, as `mlflow.search_runs` gives it, as a table of sessions."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.formats.tables.cells import is_missing
from effortgate.tracking.formats.tables.columns import field_alone, fold
from effortgate.tracking.formats.tables.grid import Cell, Grid, as_text

PARENT, RUN_NAME = "mlflow.parentRunId", "mlflow.runName"
_PREFIXES = ("metrics.", "params.", "tags.")
"""Where two have one name, the first keeps it."""
_RENAMED = {f"tags.{RUN_NAME}": "run_name", "tags.mlflow.user": "user"}
_BOOKKEEPING = ("experiment_id", "artifact_uri", "lifecycle_stage")
_INTERNAL = ("tags.mlflow.", "metrics.system/")
_UNFINISHED = ("RUNNING", "SCHEDULED")
_STATUS = {"FINISHED": "completed", "KILLED": "interrupted"}


def is_search_result(headers: Iterable[str]) -> bool:
    headers = list(headers)
    return "run_id" in headers and any(header.startswith(_PREFIXES[:2]) for header in headers)


def ancestors(run_id: str, parent_of: Callable[[str], str | None]) -> Iterator[str]:
    """A run's parent, then that one's, and so on."""
    seen = {run_id}
    while (parent := parent_of(run_id)) and parent not in seen:
        yield parent
        seen.add(run_id := parent)


def has_reward(headers: Iterable[str], chosen: Mapping[str, str]) -> bool:
    return bool(_reward_headers(headers, chosen))


def as_sessions(runs: Grid, chosen: Mapping[str, str]) -> Grid:
    """One row for each run that is a session, under the names of its parameters, metrics and tags.

    `chosen` is what `--column` said. A column that it names in full, as `metrics.score`, keeps that name.
    """
    grid = Grid(dict(runs.columns), runs.lines, runs.refused, list(runs.notices), runs.separator)
    ids = list(map(as_text, grid.columns["run_id"]))
    parents = [None if is_missing(cell) else as_text(cell) for cell in _cells(grid, f"tags.{PARENT}")]
    deleted = {index for index, stage in enumerate(_cells(grid, "lifecycle_stage")) if stage == "deleted"}
    rewards = _reward_headers(grid.columns, chosen)
    no_sessions = deleted
    if any(parents):
        _inherit(grid, ids, parents)
        no_sessions = deleted | _groups_or_steps(grid, ids, parents, rewards)
    if no_sessions:
        grid.remove(no_sessions)
    grid.columns = {header: cells for header, cells in grid.columns.items() if not _is_gone(header, cells, chosen)}
    statuses = _cells(grid, "status")
    _withhold_unfinished(grid, statuses, rewards)
    grid.columns = _renamed(grid.columns, statuses, chosen)
    return grid


def _cells(grid: Grid, header: str) -> list[Cell]:
    return grid.columns.get(header) or [None] * len(grid)


def _bare(header: str) -> str:
    return _RENAMED.get(header) or (header.partition(".")[2] if header.startswith(_PREFIXES) else header)


def _is_named(header: str, chosen: Mapping[str, str]) -> bool:
    return any(fold(word) == fold(header) for pair in chosen.items() for word in pair)


def _reward_headers(headers: Iterable[str], chosen: Mapping[str, str]) -> list[str]:
    names = {header: header if _is_named(header, chosen) else _bare(header) for header in headers}
    found = [header for header, name in names.items() if field_alone(name, chosen) == "reward"]
    is_chosen = "reward" in chosen or "reward" in chosen.values()
    return [header for header in found if not is_chosen or _is_named(names[header], chosen)]


def _inherit(grid: Grid, ids: list[str], parents: list[str | None]) -> None:
    """A parent's parameters reach its children, unless they have their own."""
    index_of, parent_of = {run_id: index for index, run_id in enumerate(ids)}, dict(zip(ids, parents, strict=True))
    above = [[index_of[id] for id in ancestors(run_id, parent_of.get) if id in index_of] for run_id in ids]
    for header, cells in grid.columns.items():
        if header.startswith("params."):
            grid.columns[header] = [
                next((cells[index] for index in (own, *others) if as_text(cells[index])), None)
                for own, others in enumerate(above)
            ]


def _groups_or_steps(grid: Grid, ids: list[str], parents: list[str | None], rewards: list[str]) -> set[int]:
    """The nested runs that are no sessions. Those are the parents, unless only they have rewards."""
    has_children = set(parents)
    groups = {index for index, run_id in enumerate(ids) if run_id in has_children}
    rewarded = {index for name in rewards for index, cell in enumerate(grid.columns[name]) if not is_missing(cell)}
    if not rewarded or not rewarded <= groups:
        return groups
    above_rewarded = {parents[index] for index in rewarded}
    steps = {index for index in range(len(ids)) if index not in groups and parents[index] not in above_rewarded}
    return {index for index in steps if parents[index]} | {i for i in groups if ids[i] in above_rewarded}


def _is_gone(header: str, cells: list[Cell], chosen: Mapping[str, str]) -> bool:
    """Whether a column is MLflow's own, or was only the parents': their `mean_score` must not pass for the reward."""
    if _is_named(header, chosen) or _is_named(_bare(header), chosen):
        return False
    is_internal = header in _BOOKKEEPING or (header.startswith(_INTERNAL) and header not in _RENAMED)
    return is_internal or (header != "run_id" and all(map(is_missing, cells)))


def _withhold_unfinished(grid: Grid, statuses: list[Cell], rewards: list[str]) -> None:
    """What a run has logged so far is not its result. It stays, without a reward, as a loss of its arm."""
    rewards = [header for header in rewards if header in grid.columns]
    for header in rewards:
        pairs = zip(statuses, grid.columns[header], strict=True)
        grid.columns[header] = [None if status in _UNFINISHED else cell for status, cell in pairs]
    lost = Counter(
        "not finished" if status in _UNFINISHED else as_text(status).lower()
        for index, status in enumerate(statuses)
        if status in (*_UNFINISHED, "FAILED", "KILLED") and all(is_missing(grid.columns[h][index]) for h in rewards)
    )
    if lost and rewards:
        counts = ", ".join(f"{count:,} {why}" for why, count in lost.most_common())
        runs = plural(lost.total(), "run has", "runs have")
        grid.notices.append(Notice(f"{runs} no reward ({counts}); each counts as lost to its arm", refused=False))


def _renamed(columns: dict[str, list[Cell]], statuses: list[Cell], chosen: Mapping[str, str]) -> dict[str, list[Cell]]:
    logged = [header for prefix in _PREFIXES for header in columns if header.startswith(prefix)]
    renamed: dict[str, list[Cell]] = {}
    for header in sorted(logged, key=_RENAMED.__contains__):
        keeps_prefix = _is_named(header, chosen) or _bare(header) in (*renamed, "run_id")
        renamed[header if keeps_prefix else _bare(header)] = columns[header]
    own = {header: cells for header, cells in columns.items() if header not in logged}
    if "status" in own and not _is_named("status", chosen):
        own["run_status"] = statuses
        own["status"] = [_STATUS.get(as_text(status)) for status in statuses]
    for header, cells in own.items():  # what a user logged under one of MLflow's names comes first
        theirs = renamed.get(header, cells)
        renamed[header] = [ours if is_missing(cell) else cell for cell, ours in zip(theirs, cells, strict=True)]
    return renamed
