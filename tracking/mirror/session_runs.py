"""What a session, and what a decision, looks like as an MLflow run."""

import json
from datetime import datetime

import msgspec

from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.basics.values import TOKEN_FIELDS
from effortgate.tracking.ledger.entries import Entry
from effortgate.tracking.mirror.runs import RunSpec, milliseconds, pack, safe_key
from effortgate.tracking.sessions.events import Event
from effortgate.tracking.sessions.record import SessionKey, encode_record

_UNKNOWN_IF_NULL = ("session_id", "harness", "category", "model", "effort", "effort_source", "selected_effort", "arm")
_OWN_TAGS = {*_UNKNOWN_IF_NULL, "status", "reward_source", "guard_verdict", "lessons", "simulated"}
_METRICS = ("reward", "cost_usd", "duration_s", *TOKEN_FIELDS)
_RUN_STATUS = {"completed": "FINISHED", "interrupted": "KILLED", "timeout": "KILLED", "infra_failure": "FAILED"}


def session_key(key: SessionKey) -> str:
    return digest(key, 32)


def session_run(entry: Entry, simulated: bool) -> RunSpec:
    session = msgspec.json.decode(entry.derived)
    tags = {name: session[name] or UNKNOWN for name in (*_UNKNOWN_IF_NULL, "status", "reward_source")}
    for name, value in session["tags"].items():
        taken = name in _OWN_TAGS or name.startswith(("mlflow.", "effortgate."))
        tags[safe_key(f"tag.{name}" if taken else name)] = value
    if session["lessons"]:
        tags["lessons"] = "|".join(session["lessons"])[:7500]
    if simulated:
        tags["simulated"] = "true"
    started, ended = (session[name] and datetime.fromisoformat(session[name]) for name in ("started_at", "ended_at"))
    spec = RunSpec(
        session_key(entry.record.key),
        session["session_id"],
        tags | pack(encode_record(entry.record)),
        {name: session[name] for name in _METRICS if session[name] is not None},
        start=milliseconds(started or ended),
        end=milliseconds(ended),
        status=_RUN_STATUS[session["status"]],
    )
    if judged := entry.record.guard.get("checkpoints"):
        spec.tags["guard_verdict"] = session["guard_verdict"] or UNKNOWN
        for name in ("reward", "progress"):
            spec.series[f"checkpoint_{name}"] = [(step, item["checkpoint"][name]) for step, item in enumerate(judged)]
        spec.artifacts = lambda: {"receipts.json": json.dumps(judged, indent=1)}
    return spec


def event_run(event: Event) -> RunSpec:
    at = milliseconds(event.at)
    tags = {"kind": event.kind} | pack(msgspec.json.encode(event))
    return RunSpec(event.id, f"{event.kind} {event.id}", tags, start=at, end=at)
