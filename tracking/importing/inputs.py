"""What a user gives to be read: paths, DataFrames and MLflow stores; the options for tables; the files behind it."""

import fnmatch
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeGuard

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.text_files import unreadable
from effortgate.tracking.formats.detection import format_of
from effortgate.tracking.formats.findings import Options, Reader
from effortgate.tracking.formats.harbor import layout
from effortgate.tracking.formats.tables.columns import FIELDS, TAG, TAG_PREFIX, field_alone, usual_field
from effortgate.tracking.formats.tables.fields import supplied_value
from effortgate.tracking.from_mlflow.source import MlflowSource, uri_of
from effortgate.tracking.harnesses.registry import canonical_harness, known_harnesses

if TYPE_CHECKING:
    import pandas

JOURNAL_SUFFIXES = (".md", ".markdown")
_TEXT_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv")
_GZIP_SUFFIXES = tuple(f"{text}.gz" for text in _TEXT_SUFFIXES)
_SUFFIXES = (*_TEXT_SUFFIXES, *_GZIP_SUFFIXES, ".zst", ".parquet", ".xlsx", *JOURNAL_SUFFIXES)
"""What is looked at inside a folder. A file that is named is read whatever it is called."""
EVERYWHERE = ""
"""The scope of an import that names no path."""
_NOT_LOGS = ("node_modules", "mlruns", "__pycache__", ".git", ".venv")
_SIDE_FILES = ("._", "~$")
"""How the names start of what macOS and Excel leave beside a file."""
_SETTABLE = [field for field in FIELDS if field != "session_id"]


Input: TypeAlias = "Path | pandas.DataFrame | MlflowSource"
Inputs: TypeAlias = "str | PathLike[str] | pandas.DataFrame | Iterable[str | PathLike[str] | pandas.DataFrame]"
"""What a caller may pass: one path, MLflow URI or DataFrame, or several."""


class Found(NamedTuple):
    """A file to read."""

    path: Path
    scope: str
    """The absolute path that the user named and that led to it, or EVERYWHERE."""
    is_named: bool = False

    @property
    def is_journal(self) -> bool:
        return os.fspath(self.path).lower().endswith(JOURNAL_SUFFIXES)


DATAFRAME = Found(Path("DataFrame"), EVERYWHERE, is_named=True)
"""Stands for a DataFrame where a file is expected."""


class HarborFiles(NamedTuple):
    """What was found of Harbor's jobs."""

    files: list[Path]
    trials: set[Path]
    """Their folders."""


def as_inputs(given: Inputs) -> list[Input]:
    if isinstance(given, str | PathLike) or _is_dataframe(given) or not isinstance(given, Iterable):
        return [_as_input(given)]
    return [_as_input(item) for item in given]


def with_experiments(inputs: Sequence[Input], names: str | Iterable[str] | None, usual_uri: str) -> list[Input]:
    """Name the MLflow experiments to read: in each store among the inputs, or else in the one at `usual_uri`."""
    wanted = (names,) if isinstance(names, str) else tuple(map(str, names or ()))
    if wanted and not any(isinstance(item, MlflowSource) for item in inputs):
        inputs = [*inputs, MlflowSource(usual_uri)]
    return [item._replace(experiments=wanted) if isinstance(item, MlflowSource) else item for item in inputs]


def _as_input(item: object) -> Input:
    if isinstance(item, str | PathLike):
        return MlflowSource(uri) if (uri := uri_of(item)) else Path(item)
    if _is_dataframe(item):
        return item
    raise InputError(f"{quoted(item)} is neither a path nor a pandas DataFrame")


def _is_dataframe(item: object) -> "TypeGuard[pandas.DataFrame]":
    """Whoever holds a DataFrame has imported pandas, so nobody else need wait for that."""
    return "pandas" in sys.modules and isinstance(item, sys.modules["pandas"].DataFrame)


def reading_options(
    *,
    category: str | None = None,
    harness: str | None = None,
    columns: Mapping[str, str] | None = None,
    set_fields: Mapping[str, object] | None = None,
    reward_scale: tuple[float, float] | str | None = None,
    split_effort: bool = False,
    date_order: str | None = None,
    join: bool = False,
    replace: bool = False,
) -> Options:
    """The arguments of `import_` as one checked value. Raises InputError for any that cannot be used."""
    return Options(
        columns=dict(columns or {}),
        date_order=values.choice(date_order, "date order", ("dmy", "mdy")) if date_order else None,
        set_fields=dict(_setting(name, str(value)) for name, value in (set_fields or {}).items()),
        reward_scale=None if reward_scale is None else _scale(reward_scale),
        split_effort=split_effort,
        join=join,
        replace=replace,
        category=values.text(category, "category") if category else None,
        harness=canonical_harness(values.text(harness, "harness")) if harness else None,
    )


def with_column_as_tag(options: Options, name: str | None) -> Options:
    """Keep this column even if it is private, as comparing by a column asks for it. One that gives a field stays so."""
    if name is None or field_alone(name, options.columns):
        return options
    return options._replace(columns={**options.columns, name: TAG})


def _setting(name: str, text: str) -> tuple[str, str]:
    field = name if name.startswith(TAG_PREFIX) else usual_field(name)
    if field is None or not (field in _SETTABLE or field.startswith(TAG_PREFIX)):
        raise InputError(
            f"--set: {quoted(name)} is not one of {', '.join(_SETTABLE)}; for a tag, write {TAG_PREFIX}{name}"
        )
    try:
        _, value = supplied_value(field, text)
    except InputError as error:
        raise InputError(f"--set: {error.reason}") from None
    if value is None:
        raise InputError(f"--set: {quoted(text)} gives {field} no value")
    return field, text


def _scale(given: tuple[float, float] | str) -> tuple[float, float]:
    bounds = given.split(":") if isinstance(given, str) else given
    if not isinstance(bounds, list | tuple) or len(bounds) != 2:
        raise InputError(f"--reward-scale {quoted(given)} is not of the form LOW:HIGH, such as 1:5")
    low, high = (values.number(bound, "--reward-scale", -values.MAX_AMOUNT) for bound in bounds)
    if low >= high:
        raise InputError(f"--reward-scale: the lowest score, {low:g}, must be below the highest, {high:g}")
    return low, high


def find_inputs(inputs: Sequence[Input], notices: list[Notice]) -> tuple[list[Found], HarborFiles]:
    """The files to read, with one in place of all those of a Harbor trial, and without a job's own."""
    is_trial, is_job, leading_file = cache(layout.is_trial), cache(layout.is_job), cache(layout.leading_file)
    kept: dict[str, Found] = {}
    harbor = HarborFiles([], set())
    for found in find_files([item for item in inputs if isinstance(item, Path)], notices):
        trial = next(filter(is_trial, layout.possible_trials(found.path)), None)
        is_a_jobs = trial is None and found.path.name in layout.OWN_FILES and is_job(found.path.parent)
        if not (trial or is_a_jobs) or _is_wanted_for_itself(found):
            kept.setdefault(os.path.abspath(found.path), found)
            continue
        harbor.files.append(found.path)
        if trial and (leader := leading_file(trial)):
            kept.setdefault(str(leader), Found(leader, found.scope, is_named=True))
            harbor.trials.add(trial)
    return list(kept.values()), harbor


def find_files(named: Sequence[Path], notices: list[Notice]) -> list[Found]:
    """Each file once. A folder that cannot be read is added to `notices`."""
    found: dict[str, Found] = {}
    visited: set[tuple[int, int]] = set()
    for path in named:
        scope = os.path.abspath(path)
        if os.path.isdir(path):
            inside = list(_walk(path, visited, notices))
        else:
            found[scope] = Found(path, scope, is_named=True)
            inside = [] if found[scope].is_journal else with_companions(path)
        for file in inside:
            found.setdefault(os.path.abspath(file), Found(file, scope))
    return list(found.values())


def find_usual_files() -> list[Found]:
    """Every transcript in the folders where the harnesses keep them."""
    paths = {path for harness in known_harnesses() for path in harness.usual_files("*", os.environ)}
    return [Found(path, EVERYWHERE) for path in sorted(paths, key=lambda path: path.parts)]


def with_companions(path: Path) -> list[Path]:
    """A transcript and the files of its subagents."""
    try:
        file_format = format_of(path, Options()) if path.is_file() else None
        return [path, *sorted(file_format.companions(path))] if isinstance(file_format, Reader) else [path]
    except (OSError, InputError):
        return [path]


def _walk(folder: Path, visited: set[tuple[int, int]], notices: list[Notice]) -> Iterator[Path]:
    """Links to folders are followed, after the real ones. No folder is entered twice, so a loop ends."""

    def note(error: OSError) -> None:
        notices.append(Notice(unreadable(error, folder).reason).in_file(error.filename))

    beside_transcripts = {name: others for harness in known_harnesses() for name, others in harness.side_files.items()}
    databases = [harness.database.name for harness in known_harnesses() if harness.database]
    starts = [folder]
    while starts:
        for parent, folders, names in os.walk(starts.pop(0), onerror=note):
            status = os.stat(parent)
            if (status.st_dev, status.st_ino) in visited:
                folders.clear()
                continue
            visited.add((status.st_dev, status.st_ino))
            here = Path(parent)
            folders[:] = sorted(name for name in folders if name not in _NOT_LOGS)
            starts += [here / name for name in folders if _leads_elsewhere(here / name, folder)]
            wanted = {name for name in names if name.lower().endswith(_SUFFIXES) and not name.startswith(_SIDE_FILES)}
            wanted.update(name for pattern in databases for name in fnmatch.filter(names, pattern))
            for transcript, side_files in beside_transcripts.items():
                if transcript in wanted:
                    wanted.difference_update(side_files)
                    folders[:] = [name for name in folders if name not in side_files]
            yield from (here / name for name in sorted(wanted))


def _leads_elsewhere(path: Path, top: Path) -> bool:
    """Whether it is a link, and not one back up, which would take in all that lies beside the named folder."""
    return path.is_symlink() and not top.resolve().is_relative_to(path.resolve())


def _is_wanted_for_itself(found: Found) -> bool:
    """Whether the user named a file that Harbor does not write, such as a table among a trial's artifacts."""
    if not found.is_named:
        return False
    is_json = {".json", ".jsonl"} & set(found.path.suffixes)
    return not is_json or layout.ARTIFACTS in found.path.parts or not os.path.isfile(found.path)
