"""Codex CLI rollouts: `$CODEX_HOME/sessions/YYYY/MM/DD/rollout-*.jsonl`, also archived or compressed."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.json_lines import first_object, typed_rows
from effortgate.tracking.basics.names import canonical_effort
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.times import parse_time, utc
from effortgate.tracking.harnesses.codex import HARNESS
from effortgate.tracking.harnesses.codex.failures import ending_of
from effortgate.tracking.harnesses.codex.folders import codex_home
from effortgate.tracking.harnesses.codex.meter import Meter
from effortgate.tracking.harnesses.codex.rows import Payload, Row, dig, text_at
from effortgate.tracking.harnesses.excerpt import Words, text_of
from effortgate.tracking.harnesses.reading import TranscriptReader
from effortgate.tracking.harnesses.threads import COMPLETED, INTERRUPTED, LONG_PAUSE, ThreadLog

_KINDS = ("session_meta", "turn_context", "event_msg", "token_usage_record")
_CANNOT_WRITE = re.compile(rb"Read-only file system|Operation not permitted")
_decoder = msgspec.json.Decoder(Row)


def _spawner(source: Any, parent_thread_id: Any) -> str | None:
    """The thread that started this one as its subagent."""
    if not dig(source, "subagent"):
        return None
    return text_at(source, "subagent", "thread_spawn", "parent_thread_id") or text_at(parent_thread_id)


def _open(meta: Payload, at: datetime | None) -> ThreadLog:
    spawner = _spawner(meta.source, meta.parent_thread_id)
    parent = spawner or text_at(meta.forked_from_id) or text_at(meta.parent_thread_id)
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
        project=text_at(meta.cwd),
        branch=text_at(meta.git, "branch"),
        parent=parent if parent != meta.id else None,
        workdir=text_at(meta.cwd),
        # Newer versions refer to the parent's file, or say at which row the copied history ends.
        only_own_calls=bool(meta.history_base) or isinstance(meta.subagent_history_start_ordinal, int),
        copied=bool(text_at(meta.forked_from_id) or (parent and not spawner)),
    )


class _Rollout:
    """Gathers the rows that follow a rollout's first `session_meta`."""

    def __init__(self, meta: Payload, at: datetime | None) -> None:
        self._log = _open(meta, at)
        self._log.ended = at
        self._meter = Meter()
        self._turn_ended: datetime | None = None
        self._is_unattended = meta.source == "exec"
        self._is_read_only = False
        first_own_row = meta.subagent_history_start_ordinal
        self._first_own_row = first_own_row if isinstance(first_own_row, int) else 0

    def began_before(self, meta: Payload) -> bool:
        """A fork repeats the `session_meta` of its ancestors, but no rollout holds that of a younger thread."""
        if text_at(meta.id) in (None, self._log.name):
            return False
        theirs = _open(meta, None).opened
        return bool(theirs and self._log.opened and self._log.opened < theirs)

    def take(self, row: Row, at: datetime | None) -> None:
        log, payload = self._log, row.payload
        if at and log.ended and at - log.ended > LONG_PAUSE:
            log.note_pause(log.ended, at)
        if payload and not (isinstance(row.ordinal, int) and row.ordinal < self._first_own_row):
            self._take_payload(row.type, payload, at)
        if at and (log.ended is None or at > log.ended):
            log.ended = at

    def _take_payload(self, kind: str | None, payload: Payload, at: datetime | None) -> None:
        meter = self._meter
        if kind == "turn_context":
            meter.model = text_at(payload.model) or meter.model
            self._is_read_only = dig(payload.sandbox_policy, "type") == "read-only"
            nested = text_at(payload.collaboration_mode, "settings", "reasoning_effort")
            meter.effort = canonical_effort(text_at(payload.effort) or nested)
        elif kind == "token_usage_record" and payload.usage:
            meter.take_record(payload, payload.usage, at)
        elif kind == "event_msg":
            self._take_event(payload, at)
        elif payload.type == "web_search_call" and dig(payload.action, "type") in (None, "search"):
            meter.searches += 1  # opening a page is free
        elif payload.type == "function_call_output" and self._is_read_only and self._is_unattended:
            # A shell command that the sandbox stops from writing just fails, and is not logged as declined.
            self._log.denied_edits += bool(_CANNOT_WRITE.search(payload.output))

    def _take_event(self, event: Payload, at: datetime | None) -> None:
        log = self._log
        if event.type == "token_count" and event.info:
            self._meter.take_event(event.info, at)
        elif event.type == "thread_settings_applied":
            self._meter.service_tier = text_at(event.thread_settings, "service_tier")
        elif event.type == "item_completed" and event.item:
            log.denied_edits += event.item.type == "FileChange" and event.item.status == "declined"
        elif event.type == "task_started":
            log.note_pause(self._turn_ended or (log.ended if self._meter.calls else None), at)
            self._turn_ended = None
            log.end_with(COMPLETED)
        elif event.type in ("task_complete", "turn_aborted"):
            self._turn_ended = at
            log.end_with(INTERRUPTED if event.type == "turn_aborted" else ending_of(event.error))

    def finish(self) -> ThreadLog:
        log, meter = self._log, self._meter
        if not meter.calls and meter.model:  # nothing was spent, but the turn says what was to run
            meter.add_call((0, 0, 0, 0), f"no usage in {log.name}", log.ended)
        log.calls = meter.calls
        return log


def read(path: Path) -> Iterator[ThreadLog | Notice]:
    notices: list[Notice] = []
    rollout = None
    for row in typed_rows(path, _decoder, _matters, notices):
        at = utc(row.timestamp) if row.timestamp else None
        if rollout is not None:
            if row.type == "session_meta" and row.payload and rollout.began_before(row.payload):
                raise InputError("holds several Codex rollouts joined into one; import each one's own file", path)
            rollout.take(row, at)
        elif row.type == "session_meta" and row.payload and text_at(row.payload.id):
            rollout = _Rollout(row.payload, at)
    if rollout is None:
        raise InputError("is a Codex rollout without a readable session_meta row", path)
    yield rollout.finish()
    yield from notices


def _matters(row: dict[str, Any]) -> bool:
    return row.get("type") in _KINDS and dig(row, "payload", "type") in (None, "token_count", "task_complete")


def recognises(row: dict[str, Any]) -> bool:
    return row.get("type") in _KINDS and isinstance(row.get("payload"), dict)


def usual_files(session_id: str, environment: Mapping[str, str]) -> Iterator[Path]:
    folder = codex_home(environment)
    ending = session_id if session_id == "*" else f"*{session_id}*"  # a later segment's name goes on
    for name in ("sessions", "archived_sessions"):
        for suffix in (".jsonl", ".jsonl.zst"):
            yield from (folder / name).glob(f"**/rollout-{ending}{suffix}")


def companions(path: Path) -> Iterator[Path]:
    def meta(file: Path) -> dict[str, Any]:
        row = first_object(file, recognises, within=3)
        return row["payload"] if row else {}

    family = {text_at(meta(path), "id")} - {None}
    # Names begin with the start time, so a subagent's file sorts after its parent's, in that day's folder or a later.
    dated = len(path.parents) > 3 and path.parents[3].name == "sessions"
    candidates = path.parents[3].glob("*/*/*/rollout-*") if dated else path.parent.glob("rollout-*")
    for other in sorted(file for file in candidates if file.name > path.name)[:200]:
        payload = meta(other)
        is_later_segment = text_at(payload, "id") in family
        if is_later_segment or _spawner(payload.get("source"), payload.get("parent_thread_id")) in family:
            family.add(text_at(payload, "id") or "")
            yield other


def words_in(row: dict[str, Any]) -> Words | None:
    payload = row.get("payload")
    if dig(payload, "type") in ("user_message", "agent_message") and row.get("type") == "event_msg":
        return Words(dig(payload, "type") == "user_message", text_of(dig(payload, "message")))
    if dig(payload, "item", "type") in ("UserMessage", "AgentMessage"):
        return Words(dig(payload, "item", "type") == "UserMessage", text_of(dig(payload, "item", "content")))
    return None


READER = TranscriptReader(recognises, read, usual_files, companions, words_in=words_in)
