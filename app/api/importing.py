"""`import`: transcripts, tables and journals, in bulk."""

from collections.abc import Iterable, Mapping
from typing import Literal

from effortgate.tracking.basics.errors import StoreError
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.importing.batch import ImportResult, Progress, import_into
from effortgate.tracking.importing.inputs import Inputs, as_inputs, reading_options, with_experiments
from effortgate.tracking.mirror.target import tracking_uri
from effortgate.workspace.opening import open_workspace, syncing


def import_(
    paths: Inputs = (),
    *,
    mlflow_experiments: str | Iterable[str] | None = None,
    category: str | None = None,
    harness: str | None = None,
    columns: Mapping[str, str] | None = None,
    set_fields: Mapping[str, object] | None = None,
    reward_scale: tuple[float, float] | str | None = None,
    split_effort: bool = False,
    date_order: Literal["dmy", "mdy"] | None = None,
    join: bool = False,
    replace: bool = False,
    dry_run: bool = False,
    sync: bool = True,
    progress: Progress | None = None,
    home: HomeLike = None,
) -> ImportResult:
    """Import transcripts, tables, journals and MLflow experiments. What is refused is listed, and the rest lands.

    Args:
        paths: A file, a folder, an MLflow URI or a pandas DataFrame, or several. By default, the harnesses' usual
            folders.
        mlflow_experiments: The experiments to read, in the MLflow store among `paths` or else on the tracking server.
        category: For sessions that have none. Importing the same path again corrects it.
        harness: For rows that name none.
        columns: Which column holds a field, as in `{"reward": "tests_ok"}`; or `{"notes": "tag"}` or `"ignore"`.
        set_fields: Values for what a table lacks, as in `{"effort": "high", "tag:prompt": "v2"}`.
        reward_scale: The lowest and the highest score possible, which become the rewards 0 and 1.
        split_effort: Read a model such as `gpt-5.5-high` as a model and an effort.
        date_order: For dates such as 01/02/2026.
        join: Take rows without ids that equal another table's for the same sessions.
        replace: Make the home match these files: remove the sessions and values that a table no longer has, and bring
            back forgotten sessions that a file holds.
        dry_run: Say what would happen, and store nothing.
        sync: False leaves MLflow to a later `sync`.
        progress: Called with a step's name, how much more of it is done, and its total if that is known.
        home: The home to use.

    Example:
        effortgate.import_("scores.csv", set_fields={"effort": "high"}, reward_scale=(1, 5))
    """
    inputs = as_inputs(paths)
    options = reading_options(
        category=category,
        harness=harness,
        columns=columns,
        set_fields=set_fields,
        reward_scale=reward_scale,
        split_effort=split_effort,
        date_order=date_order,
        join=join,
        replace=replace,
    )
    with open_workspace(home, scratch=dry_run) as workspace:
        workspace.home.refuse_demo()
        inputs = with_experiments(inputs, mlflow_experiments, tracking_uri(workspace.home, workspace.settings))
        result = import_into(workspace.ledger, inputs, options, progress)
    if sync and not dry_run:
        sync_after_import(progress, home)
    return result


def sync_after_import(progress: Progress | None, home: HomeLike) -> None:
    """The sessions are safe in the ledger, so a store that cannot be reached is no error."""
    if not syncing():
        return
    from effortgate.api.setup import sync

    try:
        sync(progress=progress, home=home)
    except StoreError as error:
        logger.warning("%s", error)
