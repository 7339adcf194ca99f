"""Codex CLI rollouts: `$CODEX_HOME/sessions/YYYY/MM/DD/rollout-*.jsonl`, also archived or compressed."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.json_lines import first_object, typed_rows
from effortgate.tracking.basics.names import canonical_effort
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.times import parse_time, utc
from effortgate.tracking.harnesses.codex import HARNESS
from effortgate.tracking.harnesses.codex.failures import status_of
from effortgate.tracking.harnesses.codex.folders import codex_home
from effortgate.tracking.harnesses.reading import TranscriptReader
from effortgate.tracking.harnesses.threads import Call, Count, ThreadLog, call_key

_KINDS = ("session_meta", "turn_context", "event_msg", "token_usage_record")

_Counts = tuple[int, int, int, int]
"""Tokens of the whole prompt, read from the cache, written to it, and of the output."""


class _Tokens(Struct, gc=False):
    input_tokens: Count = None
    cached_input_tokens: Count = None
    cache_write_input_tokens: Count = None
    output_tokens: Count = None

    @property
    def counts(self) -> _Counts:
        return (
            self.input_tokens or 0,
            self.cached_input_tokens or 0,
            self.cache_write_input_tokens or 0,
            self.output_tokens or 0,
        )


class _Info(Struct, gc=False):
    total_token_usage: _Tokens | None = None
    last_token_usage: _Tokens | None = None


class _Payload(Struct, gc=False):
    type: str | None = None
    id: Any = None
    timestamp: Any = None
    cwd: Any = None
    git: Any = None
    source: Any = None
    forked_from_id: Any = None
    parent_thread_id: Any = None
    model: Any = None
    effort: Any = None
    collaboration_mode: Any = None
    info: _Info | None = None
    usage: _Tokens | None = None
    response_id: Any = None
    error: Any = None


class _Row(Struct, gc=False):
    type: str | None = None
    timestamp: datetime | None = None
    payload: _Payload | None = None


_decoder = msgspec.json.Decoder(_Row)


def _dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _text(value: Any, *keys: str) -> str | None:
    found = _dig(value, *keys)
    return found if isinstance(found, str) and found else None


def _spawner(source: Any, parent_thread_id: Any) -> str | None:
    """The thread that started this one as its subagent."""
    if not _dig(source, "subagent"):
        return None
    return _text(source, "subagent", "thread_spawn", "parent_thread_id") or _text(parent_thread_id)


def _open(meta: _Payload, at: datetime | None) -> ThreadLog:
    spawner = _spawner(meta.source, meta.parent_thread_id)
    parent = spawner or _text(meta.forked_from_id) or _text(meta.parent_thread_id)
    try:
        opened: datetime | None = parse_time(meta.timestamp)
    except InputError:
        opened = at
    return ThreadLog(
        HARNESS.name,
        spawner or meta.id,
        name=meta.id,
        main=spawner is None,
        opened=opened,
        started=at or opened,
        status="completed",
        project=_text(meta.cwd),
        branch=_text(meta.git, "branch"),
        parent=parent if parent != meta.id else None,
        copied=bool(_text(meta.forked_from_id) or (parent and not spawner)),
    )


class _Meter:
    """Turns usage rows into calls."""

    def __init__(self) -> None:
        self.model: str | None = None
        self.effort: str | None = None
        self.events: list[Call] = []
        self.records: dict[str, Call] = {}
        self._total: _Counts = (0, 0, 0, 0)
        self._seen: Counter[_Counts] = Counter()

    def call(self, counts: _Counts, identity: str, at: datetime | None) -> Call:
        prompt, read, written, output = counts
        fresh = max(0, prompt - read - written)
        return Call(self.model, self.effort, fresh, output, read, written, key=call_key(identity), at=at)

    def event(self, info: _Info, at: datetime | None) -> None:
        running = info.total_token_usage or info.last_token_usage
        if running is None or running.counts == self._total:
            return
        before, total = self._total, running.counts
        self._total = total
        if info.last_token_usage:
            used = info.last_token_usage.counts
        elif all(now >= then for now, then in zip(total, before, strict=True)):
            used = total[0] - before[0], total[1] - before[1], total[2] - before[2], total[3] - before[3]
        else:  # the total started again
            used = total
        self._seen[total] += 1
        self.events.append(self.call(used, f"{total} {self._seen[total]}", at))

    def record(self, payload: _Payload, usage: _Tokens, at: datetime | None) -> None:
        identity = _text(payload.response_id) or f"{usage.counts} {len(self.records)}"
        self.records.setdefault(identity, self.call(usage.counts, identity, at))


def read(path: Path) -> Iterator[ThreadLog | Notice]:
    notices: list[Notice] = []
    log: ThreadLog | None = None
    ended: datetime | None = None
    meter = _Meter()
    status = "completed"
    for row in typed_rows(path, _decoder, _matters, notices):
        at = utc(row.timestamp) if row.timestamp else None
        payload = row.payload
        if at and (ended is None or at > ended):
            ended = at
        if payload is None:
            continue
        if row.type == "session_meta" and log is None and _text(payload.id):
            log = _open(payload, at)
        elif row.type == "turn_context":
            meter.model = _text(payload.model) or meter.model
            nested = _dig(payload.collaboration_mode, "settings", "reasoning_effort")
            meter.effort = canonical_effort(_text(payload.effort) or _text(nested))
        elif row.type == "token_usage_record" and payload.usage:
            meter.record(payload, payload.usage, at)
        elif row.type == "event_msg":
            if payload.type == "token_count" and payload.info:
                meter.event(payload.info, at)
            elif payload.type == "turn_aborted":
                status = "interrupted"
            elif payload.type == "task_started":
                status = "completed"
            elif payload.type == "task_complete":
                status = status_of(_dig(payload.error, "codex_error_info"))
    if log is None:
        raise InputError("is a Codex rollout without a readable session_meta row", path)
    log.calls = meter.events or list(meter.records.values())
    if not log.calls and meter.model:  # nothing was spent, but the turn says what was to run
        log.calls = [meter.call((0, 0, 0, 0), f"no usage in {log.name}", ended)]
    log.status, log.ended = status, ended
    yield log
    yield from notices


def _matters(row: dict[str, Any]) -> bool:
    return row.get("type") in _KINDS and _dig(row, "payload", "type") in (None, "token_count", "task_complete")


def recognises(row: dict[str, Any]) -> bool:
    return row.get("type") in _KINDS and isinstance(row.get("payload"), dict)


def usual_files(session_id: str, environment: Mapping[str, str]) -> Iterator[Path]:
    folder = codex_home(environment)
    ending = session_id if session_id == "*" else f"*{session_id}"
    for name in ("sessions", "archived_sessions"):
        for suffix in (".jsonl", ".jsonl.zst"):
            yield from (folder / name).glob(f"**/rollout-{ending}{suffix}")


def companions(path: Path) -> Iterator[Path]:
    def meta(file: Path) -> dict[str, Any]:
        row = first_object(file, recognises, within=3)
        return row["payload"] if row else {}

    family = {_text(meta(path), "id")} - {None}
    # Names begin with the start time, so a subagent's file sorts after its parent's, in that day's folder or a later.
    dated = len(path.parents) > 3 and path.parents[3].name == "sessions"
    candidates = path.parents[3].glob("*/*/*/rollout-*") if dated else path.parent.glob("rollout-*")
    for other in sorted(file for file in candidates if file.name > path.name)[:200]:
        payload = meta(other)
        if _spawner(payload.get("source"), payload.get("parent_thread_id")) in family:
            family.add(_text(payload, "id") or "")
            yield other


READER = TranscriptReader(recognises, read, usual_files, companions)
