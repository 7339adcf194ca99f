"""What a session, and what an event, looks like as an MLflow run.

Each run carries its whole record or event in tags, so that a ledger can be rebuilt from MLflow alone.
"""

import base64
import json
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec

from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.basics.values import TOKEN_FIELDS
from effortgate.tracking.ledger.checksums import (
    has_checksum,
    json_with_checksum,
    read_event,
    stored_event,
    stored_record,
    verified_json,
)
from effortgate.tracking.ledger.damage import UNREADABLE
from effortgate.tracking.ledger.repair import usable_record
from effortgate.tracking.ledger.session_rows import Entry
from effortgate.tracking.mirror.client_store import ClientStore
from effortgate.tracking.mirror.runs import EVENTS, SESSIONS, TAG_LIMIT, Run, RunSpec, milliseconds, safe_key
from effortgate.tracking.sessions.events import Event, decode_event
from effortgate.tracking.sessions.record import Record, SessionKey, decode_record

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
_PLACE_TAGS = ("project", "branch", "client_version")
"""A user's tag of one of these names replaces ours, so that filters on it keep working."""
_DIGITS = 6
"""More than a summary shows, because people add these metrics up."""
_METRICS = ("reward", "cost_usd", "duration_s", *TOKEN_FIELDS)
_RUN_STATUS = {"completed": "FINISHED", "interrupted": "KILLED", "timeout": "KILLED", "infra_failure": "FAILED"}
PAYLOAD = "effortgate.record"
"""Holds the JSON itself, or `parts:N` where it is compressed and split over N further tags."""
_PARTS = "parts:"
_TABLES_TAG = "table.tag."


def session_key(key: SessionKey) -> str:
    """The value of the `KEY` tag on a session's run."""
    return digest(key, 32)


def session_run(entry: Entry, simulated: bool) -> RunSpec:
    session = msgspec.json.decode(entry.derived)
    spec = RunSpec(
        key=session_key(entry.record.key),
        name=f"{session['category']} · {session['session_id']}",
        tags=_withdrawn_tags(entry.record) | _tags(session, simulated) | pack(stored_record(entry.record)),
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
        tags[_key_of_tag(name)] = value
    if session["lessons"]:
        tags["lessons"] = "|".join(session["lessons"])[:TAG_LIMIT]
    if simulated:
        tags["simulated"] = "true"
    return tags


def _withdrawn_tags(record: Record) -> dict[str, str]:
    """A sync removes no tag, as users may add their own in MLflow. One that a table has withdrawn is emptied."""
    withdrawn = (name for name, (value, _) in record.claims.items() if value is None and name.startswith(_TABLES_TAG))
    return {_key_of_tag(name.removeprefix(_TABLES_TAG)): "" for name in withdrawn}


def _key_of_tag(name: str) -> str:
    is_reserved = name in _RESERVED_TAGS or name.startswith(("mlflow.", "effortgate."))
    return safe_key(f"tag.{name}" if is_reserved else name)


def _time(text: str | None) -> int | None:
    return milliseconds(datetime.fromisoformat(text)) if text else None


def record_in(run: Run) -> Record | None:
    """The record that a session's run carries. None for a run that is not effortgate's, or is damaged."""
    record = usable_record(_payload(run, decode_record))
    return record if record and session_key(record.key) == run.key else None


def event_in(run: Run, use_event: Callable[[Event], object]) -> Event | None:
    """The same for an event's run. `use_event` raises for an event with a damaged body."""
    try:
        event = read_event(_payload(run, decode_event))
        use_event(event)
    except UNREADABLE:
        return None
    return event


def _payload(run: Run, decode: Callable[[bytes], object]) -> bytes:
    """A run's record or event, with its checksum. Up to format 2 they had none, and are taken as they are.

    `decode` refuses a newer format, which may be checked in another way and must not be overwritten as damaged.
    """
    payload = unpack(run.tags) or b""
    if not has_checksum(payload):
        return json_with_checksum(payload)
    try:
        verified_json(payload)
    except ValueError:
        with suppress(*UNREADABLE):
            decode(payload)
    return payload


def event_run(event: Event) -> RunSpec:
    at = milliseconds(event.at)
    tags = {"kind": event.kind} | pack(stored_event(event))
    return RunSpec(event.id, f"{event.kind} {event.id}", tags, start=at, end=at)


def pack(payload: bytes) -> dict[str, str]:
    """JSON as tags, which MLflow limits in length."""
    if len(payload) <= TAG_LIMIT:
        return {PAYLOAD: payload.decode()}
    packed = base64.b64encode(zlib.compress(payload)).decode()
    parts = [packed[start : start + TAG_LIMIT] for start in range(0, len(packed), TAG_LIMIT)]
    tags = {f"{PAYLOAD}.{index}": part for index, part in enumerate(parts)}
    tags[PAYLOAD] = f"{_PARTS}{len(parts)}"
    return tags


def unpack(tags: Mapping[str, str]) -> bytes | None:
    """The JSON that `pack` was given, or None where it is missing or its writer was stopped halfway."""
    head = tags.get(PAYLOAD)
    if not head:
        return None
    if not head.startswith(_PARTS):
        return head.encode()
    try:
        count = int(head.removeprefix(_PARTS))
        packed = "".join(tags[f"{PAYLOAD}.{index}"] for index in range(count))
        return zlib.decompress(base64.b64decode(packed))
    except (KeyError, ValueError, zlib.error):
        return None


def copies_of_record(store: ClientStore, key: SessionKey) -> list[Record]:
    """MLflow's copies of a record that is damaged here: several, if several runs have stood for the session."""
    return [record for run in store.runs_of(store.experiment(SESSIONS), session_key(key)) if (record := record_in(run))]


def copy_of_event(store: ClientStore, event_id: str, use_event: Callable[[Event], object]) -> Event | None:
    for run in store.runs_of(store.experiment(EVENTS), event_id):
        if event := event_in(run, use_event):
            return event
    return None
