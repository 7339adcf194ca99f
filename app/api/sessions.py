"""`sessions` and `export`: the sessions that match a user's filters."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from os import PathLike
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal, NamedTuple

import msgspec

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.names import UNKNOWN, canonical_model
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.times import parse_time
from effortgate.tracking.formats.export import write_export
from effortgate.tracking.harnesses.registry import canonical_harness
from effortgate.tracking.ledger.intake import find_session, in_full
from effortgate.tracking.sessions.brief import SessionBrief, decode_brief
from effortgate.tracking.sessions.derive import derive
from effortgate.tracking.sessions.session import Session
from effortgate.workspace.opening import Workspace, open_workspace

if TYPE_CHECKING:
    import pandas


class Filters(NamedTuple):
    """What a session must be to be listed, as the user typed it. None lets any through."""

    session_id: str | None = None
    harness: str | None = None
    model: str | None = None
    effort: str | None = None
    category: str | None = None
    status: str | None = None
    since: datetime | str | None = None
    until: datetime | str | None = None
    tags: Mapping[str, str] | None = None
    deleted: bool = False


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
    with listing(filters, revisions, home) as found:
        return [Session.model_validate_json(derived) for derived in found]


@contextmanager
def listing(filters: Filters, revisions: bool, home: HomeLike) -> Iterator[Iterable[bytes]]:
    """Each matching session as its stored JSON; or with `revisions`, each state that one session has had."""
    with open_workspace(home) as workspace:
        yield _revisions_of(workspace, filters) if revisions else (found for found, _ in _matching(workspace, filters))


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
        stored = partial(_matching, workspace, filters, with_records=True)
        return write_export(stored, Path(output) if isinstance(output, str | PathLike) else output, format)


def _matching(workspace: Workspace, filters: Filters, with_records: bool = False) -> Iterator[tuple[bytes, bytes]]:
    """Each matching session as JSON, in order of ending, with its record if that is asked for."""
    harness = _harness_of(filters)
    session_id = None
    if filters.session_id:
        session_id = in_full(workspace.ledger, values.text(filters.session_id, "session id"), harness)
    fields = _wanted_fields(workspace, filters)
    tags = values.tag_map(filters.tags)
    stored = workspace.ledger.stored_json(
        session_id=session_id,
        harness=harness,
        since=parse_time(filters.since, "--since") if filters.since else None,
        until=parse_time(filters.until, "--until") if filters.until else None,
        deleted=filters.deleted,
        with_records=with_records,
    )
    if not fields and not tags:
        return stored
    return ((derived, record) for derived, record in stored if _has(decode_brief(derived), fields, tags))


def _harness_of(filters: Filters) -> str | None:
    return canonical_harness(values.text(filters.harness, "harness")) if filters.harness else None


def _wanted_fields(workspace: Workspace, filters: Filters) -> dict[str, str]:
    """The filters that the ledger has no column for, spelled as sessions spell them."""
    fields = {}
    if filters.model:
        fields["model"] = canonical_model(filters.model, workspace.settings.aliases) or UNKNOWN
    if filters.effort:
        fields["effort"] = filters.effort.lower()
    if filters.category:
        fields["category"] = values.text(filters.category, "category")
    if filters.status:
        fields["status"] = values.choice(filters.status, "status", values.STATUSES)
    return fields


def _has(session: SessionBrief, fields: Mapping[str, str], tags: Mapping[str, object]) -> bool:
    has_fields = all((getattr(session, name) or UNKNOWN) == value for name, value in fields.items())
    return has_fields and tags.items() <= session.tags.items()


def _revisions_of(workspace: Workspace, filters: Filters) -> list[bytes]:
    if not filters.session_id:
        raise InputError("revisions are those of one session: give its id")
    entry = find_session(workspace.ledger, filters.session_id, _harness_of(filters))
    earlier = [msgspec.json.encode(derive(record, workspace.settings)) for record in workspace.ledger.revisions(entry)]
    return [*earlier, entry.derived]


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
