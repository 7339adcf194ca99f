"""Listing the sessions that match a user's filters."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

import msgspec

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.names import UNKNOWN, canonical_model
from effortgate.tracking.basics.times import parse_time
from effortgate.tracking.harnesses.registry import canonical_harness
from effortgate.tracking.ledger.lookup import find_session, in_full
from effortgate.tracking.sessions.brief import SessionBrief, decode_brief
from effortgate.tracking.sessions.derive import derive
from effortgate.workspace.opening import Workspace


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


def listed(workspace: Workspace, filters: Filters, revisions: bool = False) -> Iterator[bytes]:
    """Each matching session as JSON; or with `revisions`, each state that one session has had."""
    if revisions:
        return iter(_revisions_of(workspace, filters))
    return (derived for derived, _ in matching(workspace, filters))


def matching(workspace: Workspace, filters: Filters, with_records: bool = False) -> Iterator[tuple[bytes, bytes]]:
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
