"""`import`: transcripts, tables and journals, in bulk."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Literal

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import StoreError
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.formats.findings import Options
from effortgate.tracking.harnesses.registry import canonical_harness
from effortgate.tracking.importing.batch import ImportResult, Progress, import_into
from effortgate.workspace.opening import open_workspace, syncing


def import_(
    paths: str | PathLike[str] | Iterable[str | PathLike[str]] = (),
    *,
    category: str | None = None,
    harness: str | None = None,
    columns: Mapping[str, str] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    dry_run: bool = False,
    sync: bool = True,
    progress: Progress | None = None,
    home: HomeLike = None,
) -> ImportResult:
    """Import files and folders, by default the harnesses' usual ones. Good records land; the rest are listed."""
    named = [Path(paths)] if isinstance(paths, str | PathLike) else [Path(path) for path in paths]
    options = Options(dict(columns or {}), date_order and values.choice(date_order, "date order", ("dmy", "mdy")))
    category = values.text(category, "category") if category else None
    harness = canonical_harness(values.text(harness, "harness")) if harness else None
    with open_workspace(home, scratch=dry_run) as workspace:
        workspace.refuse_demo()
        result = import_into(workspace.ledger, named, options, category, harness, progress)
    if sync and syncing() and not dry_run:
        from effortgate.api.sync import sync as sync_now

        try:
            sync_now(progress=progress, home=home)
        except StoreError as error:
            logger.warning("%s", error)
    return result
