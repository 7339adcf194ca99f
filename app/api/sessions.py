"""`sessions`, `export` and `init`."""

import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal, NamedTuple

import msgspec

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.home import Home, HomeLike
from effortgate.tracking.basics.names import UNKNOWN, canonical_model
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.times import parse_time
from effortgate.tracking.formats import export as formats
from effortgate.tracking.harnesses.registry import canonical_harness
from effortgate.tracking.ledger.lookup import find_session, in_full
from effortgate.tracking.sessions.brief import decode_brief
from effortgate.tracking.sessions.derive import derive
from effortgate.tracking.sessions.session import Session
from effortgate.workspace.opening import Workspace, open_workspace

if TYPE_CHECKING:
    import pandas


class Filters(NamedTuple):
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


def matching(workspace: Workspace, filters: Filters, with_records: bool = False) -> Iterator[tuple[bytes, bytes]]:
    """Each matching session as JSON, in order of ending, with its record if that is asked for."""
    harness = filters.harness and canonical_harness(values.text(filters.harness, "harness"))
    session_id = filters.session_id and in_full(
        workspace.ledger, values.text(filters.session_id, "session id"), harness
    )
    tags = values.tag_map(filters.tags)
    wanted = {
        "model": filters.model and (canonical_model(filters.model, workspace.settings.aliases) or UNKNOWN),
        "effort": filters.effort and filters.effort.lower(),
        "category": filters.category and values.text(filters.category, "category"),
        "status": filters.status and values.choice(filters.status, "status", values.STATUSES),
    }
    wanted = {name: value for name, value in wanted.items() if value}
    stored = workspace.ledger.stored_json(
        session_id=session_id,
        harness=harness,
        since=parse_time(filters.since, "--since") if filters.since else None,
        until=parse_time(filters.until, "--until") if filters.until else None,
        deleted=filters.deleted,
        with_records=with_records,
    )
    for derived, record in stored:
        if wanted or tags:
            row = decode_brief(derived)
            if any((getattr(row, name) or UNKNOWN) != value for name, value in wanted.items()):
                continue
            if not tags.items() <= row.tags.items():
                continue
        yield derived, record


def revisions_of(workspace: Workspace, filters: Filters) -> list[bytes]:
    if not filters.session_id:
        raise InputError("revisions are those of one session: give its id")
    entry = find_session(workspace.ledger, filters.session_id, filters.harness and canonical_harness(filters.harness))
    earlier = [msgspec.json.encode(derive(record, workspace.settings)) for record in workspace.ledger.revisions(entry)]
    return [*earlier, entry.derived]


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
    """The sessions that match every filter, in order of ending; or with `revisions`, each state that one has had."""
    filters = Filters(session_id, harness, model, effort, category, status, since, until, tags, deleted)
    with open_workspace(home) as workspace:
        found = (
            revisions_of(workspace, filters) if revisions else (derived for derived, _ in matching(workspace, filters))
        )
        return [Session.model_validate_json(derived) for derived in found]


def to_dataframe(results: Result | Iterable[Result]) -> "pandas.DataFrame":
    """One result, or any list of them, as a table. A session's tags become the columns `tag:NAME`."""
    import pandas

    def columns(result: Result) -> dict[str, Any]:
        row = result.model_dump()
        return row | {f"tag:{name}": value for name, value in row.pop("tags", {}).items()} if "tags" in row else row

    listed = [results] if isinstance(results, Result) else results
    return pandas.DataFrame([columns(result) for result in listed]).drop(columns="tags", errors="ignore")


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
    """Write sessions to a file, in the format of its suffix unless one is named. Returns their number."""
    filters = Filters(None, harness, model, effort, category, None, since, until)
    path = Path(output) if isinstance(output, str | PathLike) else None
    suffix = path.suffix.lower()[1:].replace("ndjson", "jsonl") if path else "csv"
    chosen = values.choice(format or suffix or "csv", "format", formats.FORMATS)
    with open_workspace(home) as workspace, workspace.ledger.snapshot():

        def write(file: IO[bytes]) -> int:
            return formats.write(lambda: matching(workspace, filters, with_records=True), file, chosen)

        if not isinstance(output, str | PathLike):
            return write(output)
        target = Path(output)
        whole_or_nothing = target.is_file() or not target.exists()
        partial = target.with_name(f".{target.name}.partial") if whole_or_nothing else target
        try:
            with partial.open("wb") as file:
                count = write(file)
            if whole_or_nothing:
                partial.replace(target)
        except OSError as error:
            raise InputError(f"cannot be written: {error.strerror or error}", target) from None
        finally:
            if whole_or_nothing:
                partial.unlink(missing_ok=True)
        return count


def init(home: HomeLike = None) -> Path:
    """Make a home with commented settings: the one named, else this folder. Settings that exist are kept."""
    target = Home(home or os.environ.get("EFFORTGATE_HOME") or Path.cwd())
    with open_workspace(target.folder) as workspace:
        workspace.refuse_demo()
        if not target.settings.exists():
            target.settings.write_bytes((Path(__file__).parent.parent / "template.toml").read_bytes())
    return target.settings
