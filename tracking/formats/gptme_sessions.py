"""The `session-records.jsonl` of gptme-sessions: one graded session a line, for any harness."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.json_lines import objects
from effortgate.tracking.basics.names import UNKNOWN, canonical_model
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.times import iso, parse_time
from effortgate.tracking.formats.findings import Finding, Options, Reader, Statement
from effortgate.tracking.harnesses.registry import canonical_harness, harness_named

_OWN_KEYS = {"trajectory_path", "trajectory_grade", "recommended_category", "llm_judge_score", "reasoning_profile"}
_OUTCOMES = ("productive", "noop", "violated_policy", "failed", "unknown")
_INFRASTRUCTURE = ("auth", "invalid_request", "rate_limit", "pre_response_api_failure")
_TAGS = ("outcome", "recommended_category", "reasoning_profile", "failure_reason", "llm_judge_score")
_LONGEST_OWN_ID = 150
_TIMEOUT_EXIT_CODE = 124
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def read(path: Path, options: Options) -> Iterator[Finding]:
    seen: Counter[str] = Counter()
    ignored = options.columns.get("trajectory_grade") == "ignore"
    reward_key = options.columns.get("reward", "" if ignored else "trajectory_grade")
    for line, row in objects(path):
        if isinstance(row, Notice):
            yield row
            continue
        try:
            yield _statement(row, line, reward_key, seen)
        except InputError as error:
            yield Notice(error.reason, line)


def _statement(row: dict[str, Any], line: int, reward_key: str, seen: Counter[str]) -> Statement:
    row = {key: value for key, value in row.items() if value not in (None, "")}
    if not str(row.get("journal_path", ".md")).lower().endswith((".md", ".markdown")):
        row.setdefault("trajectory_path", row.pop("journal_path"))  # older records kept the transcript there
    harness = canonical_harness(values.text(row.get("harness", UNKNOWN), "harness"))
    fields = values.checked(
        {
            "model": row.get("model") if canonical_model(str(row.get("model", "")), {}) else None,
            "effort": row.get("reasoning_effort"),
            "category": row.get("category") if row.get("category") != UNKNOWN else None,
            "status": _status(row),
            "reward": row.get(reward_key),
            "cost_usd": row.get("cost_usd"),
            "duration_s": row.get("duration_seconds") or None,
            "started_at": row.get("start_time"),
            "ended_at": row.get("end_time"),
            "journal_path": row.get("journal_path"),
            "cache_write_tokens": row.get("cache_creation_tokens"),
            **{name: row[name] for name in values.TOKEN_FIELDS if name in row},
        },
        {name: row[name] for name in _TAGS if name in row},
    )
    if harness_named(harness).input_includes_cache and "input_tokens" in fields:
        fields["input_tokens"] = max(0, fields["input_tokens"] - fields.get("cache_read_tokens", 0))

    recorded = parse_time(row["timestamp"], "timestamp") if "timestamp" in row else None
    own_id = _own_id(row, recorded, seen)
    statement = Statement(harness, own_id, fields, line, recorded_at=iso(recorded) if recorded else None)
    if "trajectory_path" in row:
        statement.transcript = values.text(row["trajectory_path"], "trajectory_path", 4096)
        statement.session_id, statement.formerly = _id_in(statement.transcript) or own_id, own_id
    return statement


def _own_id(row: dict[str, Any], recorded: datetime | None, seen: Counter[str]) -> str:
    """A record's ids are short and repeat, so one identifies a session only together with the time and a count."""
    own_id = values.text(row.get("session_id", "record"), "session_id", _LONGEST_OWN_ID)
    if recorded:
        own_id += f"-{recorded:%Y%m%dT%H%M%S}"
    seen[own_id] += 1
    return own_id if seen[own_id] == 1 else f"{own_id}-{seen[own_id]}"


def _id_in(transcript: str) -> str | None:
    """The session id that a transcript's path implies, for when the file itself is gone."""
    path = PurePosixPath(transcript.replace("\\", "/"))
    if path.name == "conversation.jsonl":
        return path.parent.name
    if uuid := _UUID.search(path.name):
        return uuid[0]
    return None if path.name.startswith("trajectory") else path.name.removesuffix(".jsonl")


def _status(row: dict[str, Any]) -> str | None:
    if row.get("exit_code") == _TIMEOUT_EXIT_CODE or row.get("failure_reason") == "timeout":
        return "timeout"
    if row.get("failure_reason") in _INFRASTRUCTURE:
        return "infra_failure"
    return None


def recognises(row: dict[str, Any]) -> bool:
    """Whether a row has this format's own keys, or its outcomes and none of a plain table's columns."""
    if "session_id" not in row or "reward" in row:
        return False
    like_a_table = row.keys() & {"effort", "ended_at", "score", "grade", "passed", "resolved", "status"}
    return bool(_OWN_KEYS & row.keys()) or (row.get("outcome") in _OUTCOMES and "harness" in row and not like_a_table)


READER = Reader(recognises, read, is_transcript=False)
