"""`compare`: one look at finished results, from files or from the home."""

from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from effortgate.experiments.definition import DEFAULT_MARGIN
from effortgate.gates.finished.findings import findings_in
from effortgate.gates.finished.question import Names, parse_question
from effortgate.gates.verdict.counting import Question
from effortgate.reports.result import Comparison
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.home import Home, HomeLike
from effortgate.tracking.basics.names import UNCATEGORIZED
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.formats.findings import Options
from effortgate.tracking.from_mlflow.source import MlflowSource
from effortgate.tracking.importing.inputs import (
    Input,
    Inputs,
    as_inputs,
    reading_options,
    with_column_as_tag,
    with_experiments,
)
from effortgate.tracking.importing.reading import Reading, read_sessions
from effortgate.tracking.mirror.target import tracking_uri
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.settings import Settings, load_settings
from effortgate.workspace.opening import open_workspace

NOTICES_IN_WARNINGS = 5


def compare(
    paths: "Inputs | None" = None,
    *,
    mlflow_experiments: Names = None,
    control: str | None = None,
    treatments: Names = None,
    vary: str = "effort",
    harness: str | None = None,
    models: Names = None,
    effort: str | None = None,
    categories: Names = None,
    margin: float = DEFAULT_MARGIN,
    reward_source: str | None = None,
    columns: Mapping[str, str] | None = None,
    set_fields: Mapping[str, object] | None = None,
    reward_scale: tuple[float, float] | str | None = None,
    split_effort: bool = False,
    date_order: Literal["dmy", "mdy"] | None = None,
    join: bool = False,
    output: str | PathLike[str] | None = None,
    home: HomeLike = None,
) -> Comparison:
    """Compare arms in one look at all their finished sessions, by task where they ran the same ones.

    Args:
        paths: A file, a folder, an MLflow URI or a pandas DataFrame, or several. Nothing is stored. By default, the
            home's sessions.
        mlflow_experiments: The experiments to read, in the MLflow store among `paths` or else on the tracking server.
        control: The arm to beat. By default each model's highest effort, or else the arm that costs most.
        treatments: The arms to set against it. By default all others.
        vary: What tells the arms apart: `effort`, `model`, `harness`, `arm` for all three, a tag or column, or `file`.
            Where MLflow evaluations do not differ in effort, their parameters take its place, or else their runs.
        harness: Use only this harness's sessions. Rows that name none are taken to be its.
        models: Use only these models' sessions.
        effort: Use only this effort's sessions, where something else varies.
        categories: Use only these categories' sessions.
        margin: The loss of reward that still counts as no worse.
        reward_source: Use only `explicit`, `human`, `check`, `checkpoints`, `judge` or `journal` rewards.
        columns: As in `import_`, and so are `set_fields`, `reward_scale`, `split_effort`, `date_order` and `join`.
        output: A file to write the report to: Markdown if its name ends in `.md`, and otherwise HTML.
        home: The home to use. With `paths`, only its settings are read.

    Example:
        print(effortgate.compare("results.csv", vary="model", control="gpt-5.5").summary)
    """
    found_home = Home.find(home)
    settings = load_settings(found_home.settings)
    ask = partial(
        parse_question,
        control=control,
        treatments=treatments,
        harness=harness,
        models=models,
        effort=effort,
        categories=categories,
        reward_source=reward_source,
        margin=margin,
        aliases=settings.aliases,
    )
    question = ask(vary=vary)
    options = reading_options(
        harness=harness,
        columns=columns,
        set_fields=set_fields,
        reward_scale=reward_scale,
        split_effort=split_effort,
        date_order=date_order,
        join=join,
    )
    inputs = None if paths is None else as_inputs(paths)
    if mlflow_experiments:
        inputs = with_experiments(inputs or [], mlflow_experiments, tracking_uri(found_home, settings))
    files = [Path(str(item)).resolve() for item in inputs or () if isinstance(item, Path | MlflowSource)]
    if output is not None and Path(output).resolve() in files:
        raise InputError("is being compared, so the report cannot replace it", output)

    if inputs is None:
        comparison = _compare_home(home, question, options)
    else:
        reading = _read(inputs, question, options, settings)
        if reading.arm and question.vary == "effort" and len({session.effort for session in reading.sessions}) < 2:
            question = ask(vary=reading.arm)
        comparison = _compare_reading(reading, question)
    if output is not None:
        comparison.write(output)
    return comparison


def _compare_home(home: HomeLike, question: Question, options: Options) -> Comparison:
    if options != reading_options(harness=options.harness):
        raise InputError("the options for reading a table need a PATH; the home's sessions are read already")
    with open_workspace(home) as workspace:
        findings = findings_in(workspace.ledger.briefs(deleted=True), question)
        labels = ["These sessions are simulated."] if workspace.home.simulated else []
    return Comparison.of(findings, labels)


def _read(inputs: Sequence[Input], question: Question, options: Options, settings: Settings) -> Reading:
    if not inputs:
        raise InputError("the list of paths is empty; leave it out to compare the home's sessions")
    reading = read_sessions(inputs, with_column_as_tag(options, question.tag), settings, tag_files=True)
    _raise_for_refused_file(reading, inputs)
    return reading


def _compare_reading(reading: Reading, question: Question) -> Comparison:
    sessions, refused = reading.sessions, reading.refused_rows
    if len(question.categories) == 1 and all(session.category == UNCATEGORIZED for session in sessions):
        sessions, refused = (_in_category(part, question.categories[0]) for part in (sessions, refused))
    findings = findings_in(sessions, question, refused)
    warnings = _first_notices(reading.notices)
    if reading.refused_files:
        warnings.insert(0, f"This leaves out {plural(len(reading.refused_files), 'file')} that could not be read.")
    return Comparison.of(findings, warnings, reading.notices)


def _raise_for_refused_file(reading: Reading, inputs: Sequence[Input]) -> None:
    """A verdict on the other files would be taken for one on all. But one bad trial must not stop a whole job."""
    named = {item.resolve() for item in inputs if isinstance(item, Path)}
    for notice in reading.refused_files:
        path = Path(notice.path)
        is_json_in_a_folder = path.suffix == ".json" and path.resolve() not in named
        if not (is_json_in_a_folder and reading.sessions):
            raise InputError(notice.reason, notice.path or None, notice.line)


def _in_category(sessions: Sequence[SessionBrief], category: str) -> list[SessionBrief]:
    """Where the files have no categories, `--category` names theirs, as it does for `import`."""
    return [replace(session, category=category) for session in sessions]


def _first_notices(notices: Sequence[Notice]) -> list[str]:
    shown = [str(notice) for notice in notices[:NOTICES_IN_WARNINGS]]
    if more := len(notices) - len(shown):
        shown.append(f"And {more:,} more about the files; --json lists them all under `notices`.")
    return shown
