"""What a session, and what an event, looks like as an MLflow run."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Any

import msgspec

from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.basics.values import TOKEN_FIELDS
from effortgate.tracking.ledger.damage import UNREADABLE
from effortgate.tracking.ledger.repair import usable_record
from effortgate.tracking.ledger.tables import Entry
from effortgate.tracking.mirror.payloads import pack, unpack
from effortgate.tracking.mirror.runs import TAG_LIMIT, Run, RunSpec, milliseconds, safe_key
from effortgate.tracking.sessions.events import Event, decode_event
from effortgate.tracking.sessions.record import Record, SessionKey, encode_record

_FIELD_TAGS = (
    "session_id",
    "harness",
    "category",
    "model",
    "effort",
    "effort_source",
    "selected_effort",
    "arm",
    "status",
    "reward_source",
)
_RESERVED_TAGS = {*_FIELD_TAGS, "guard_verdict", "lessons", "simulated"}
"""A user's tag of one of these names gets the prefix `tag.`."""
_PLACE_TAGS = ("project", "branch")
"""A user's tag of one of these names replaces ours, so that filters on it keep working."""
_DIGITS = 6
"""More than a summary shows, because people add these metrics up."""
_METRICS = ("reward", "cost_usd", "duration_s", *TOKEN_FIELDS)
_RUN_STATUS = {"completed": "FINISHED", "interrupted": "KILLED", "timeout": "KILLED", "infra_failure": "FAILED"}


def session_key(key: SessionKey) -> str:
    """The value of the `KEY` tag on a session's run."""
    return digest(key, 32)


def session_run(entry: Entry, simulated: bool) -> RunSpec:
    session = msgspec.json.decode(entry.derived)
    spec = RunSpec(
        key=session_key(entry.record.key),
        name=f"{session['category']} · {session['session_id']}",
        tags=_tags(session, simulated) | pack(encode_record(entry.record)),
        metrics={name: session[name] for name in _METRICS if session[name] is not None},
        start=_time(session["started_at"] or session["ended_at"]),
        end=_time(session["ended_at"]),
        status=_RUN_STATUS[session["status"]],
        digits=_DIGITS,
    )
    if receipts := entry.record.guard.get("checkpoints"):
        spec.tags["guard_verdict"] = session["guard_verdict"] or UNKNOWN
        for name in ("reward", "progress"):
            values = [receipt["checkpoint"][name] for receipt in receipts]
            spec.series[f"checkpoint_{name}"] = list(enumerate(values))
        spec.artifacts = lambda: {"receipts.json": json.dumps(receipts, indent=1)}
    return spec


def _tags(session: dict[str, Any], simulated: bool) -> dict[str, str]:
    tags = {name: session[name] or UNKNOWN for name in _FIELD_TAGS}
    for name in _PLACE_TAGS:
        tags[name] = (session[name] or UNKNOWN)[:TAG_LIMIT]
    for name, value in session["tags"].items():
        is_reserved = name in _RESERVED_TAGS or name.startswith(("mlflow.", "effortgate."))
        tags[safe_key(f"tag.{name}" if is_reserved else name)] = value
    if session["lessons"]:
        tags["lessons"] = "|".join(session["lessons"])[:TAG_LIMIT]
    if simulated:
        tags["simulated"] = "true"
    return tags


def _time(text: str | None) -> int | None:
    return milliseconds(datetime.fromisoformat(text)) if text else None


def record_in(run: Run) -> Record | None:
    """The record that a session's run carries. None for a run that is not effortgate's, or is damaged."""
    record = usable_record(unpack(run.tags) or b"")
    return record if record and session_key(record.key) == run.key else None


def event_in(run: Run, use_event: Callable[[Event], object]) -> Event | None:
    """The same for an event's run. `use_event` raises for an event with a damaged body."""
    try:
        event = decode_event(unpack(run.tags) or b"")
        use_event(event)
    except UNREADABLE:
        return None
    return event


def event_run(event: Event) -> RunSpec:
    at = milliseconds(event.at)
    tags = {"kind": event.kind} | pack(msgspec.json.encode(event))
    return RunSpec(event.id, f"{event.kind} {event.id}", tags, start=at, end=at)
