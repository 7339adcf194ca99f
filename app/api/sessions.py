"""`sessions`, `export` and `init`."""

import os
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import partial
from os import PathLike
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal

from effortgate.tracking.basics.home import Home, HomeLike
from effortgate.tracking.basics.result import Result
from effortgate.tracking.formats.export import write_export
from effortgate.tracking.sessions.session import Session
from effortgate.workspace.listing import Filters, listed, matching
from effortgate.workspace.opening import open_workspace

if TYPE_CHECKING:
    import pandas


def sessions(
    *,
    session_id: str | None = None,
    harness: str | None = None,
    model: str | None = None,
    effort: str | None = None,
    category: str | None = None,
    status: str | None = None,
    since: datetime | str | None = None,
    until: datetime | str | None = None,
    tags: Mapping[str, str] | None = None,
    deleted: bool = False,
    revisions: bool = False,
    home: HomeLike = None,
) -> list[Session]:
    """The sessions that match every filter, in order of ending.

    Args:
        session_id: Only this session. The start of its id is enough.
        harness, model, effort, category, status: Only sessions with this value; `unknown` finds those without one.
        since, until: Only sessions that ended within these times.
        tags: Only sessions that have all of these tags.
        deleted: Include those whose run was deleted in MLflow.
        revisions: Give each state that the session of `session_id` has had.
        home: The home to use.

    Example:
        effortgate.sessions(category="triage", effort="medium")
    """
    filters = Filters(session_id, harness, model, effort, category, status, since, until, tags, deleted)
    with open_workspace(home) as workspace:
        return [Session.model_validate_json(derived) for derived in listed(workspace, filters, revisions)]


def to_dataframe(results: Result | Iterable[Result]) -> "pandas.DataFrame":
    """One result, or any list of them, as a table. A session's tags become the columns `tag:NAME`.

    Args:
        results: What a function returned, such as a list of sessions, or a part of it, such as a readout's `cells`.

    Example:
        effortgate.to_dataframe(effortgate.sessions()).groupby("effort")["reward"].mean()
    """
    import pandas

    if isinstance(results, Result):
        results = [results]
    return pandas.DataFrame([_as_row(result) for result in results])


def _as_row(result: Result) -> dict[str, Any]:
    row = result.model_dump()
    for name, value in row.pop("tags", {}).items():
        row[f"tag:{name}"] = value
    return row


def export(
    output: str | PathLike[str] | IO[bytes],
    *,
    format: Literal["csv", "jsonl", "parquet"] | None = None,
    harness: str | None = None,
    model: str | None = None,
    effort: str | None = None,
    category: str | None = None,
    since: datetime | str | None = None,
    until: datetime | str | None = None,
    home: HomeLike = None,
) -> int:
    """Write sessions to a file, whole or not at all, and return their number.

    Args:
        output: A path, or a file that is open for writing bytes.
        format: By default that of the path's suffix, else `csv`.
        harness, model, effort, category, since, until: Filters, as in `sessions`.
        home: The home to use.

    Example:
        effortgate.export("sessions.parquet", category="triage")
    """
    filters = Filters(harness=harness, model=model, effort=effort, category=category, since=since, until=until)
    with open_workspace(home) as workspace, workspace.ledger.snapshot():
        stored = partial(matching, workspace, filters, with_records=True)
        return write_export(stored, Path(output) if isinstance(output, str | PathLike) else output, format)


def init(home: HomeLike = None) -> Path:
    """Make a home with commented settings, and return the path of those. Settings that exist are kept.

    Args:
        home: The folder. By default `EFFORTGATE_HOME`, else the current folder.

    Example:
        print(effortgate.init("my-home").read_text())
    """
    target = Home(home or os.environ.get("EFFORTGATE_HOME") or Path.cwd())
    with open_workspace(target.folder) as workspace:
        workspace.refuse_demo()
        if not target.settings.exists():
            target.settings.write_bytes((Path(__file__).parent.parent / "template.toml").read_bytes())
    return target.settings
