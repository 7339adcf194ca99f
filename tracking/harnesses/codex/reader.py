"""Reading a Codex rollout. The shapes of its rows vary by version, so most fields are untyped."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.json_lines import first_object, typed_rows
from effortgate.tracking.basics.names import canonical_effort
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.times import parse_time, utc
from effortgate.tracking.harnesses import endings
from effortgate.tracking.harnesses.codex.rows import ROW_KINDS, dig, is_row
from effortgate.tracking.harnesses.threads import LONG_PAUSE, UNLOGGED_COMPACTION, Call, Count, ThreadLog, call_key

_CANNOT_WRITE = re.compile(rb"Read-only file system|Operation not permitted")
_STANDARD_TIERS = (None, "default", "auto", "standard")
_FIRST_WITH_FAST_MODE = (0, 108)
_TIER_UNKNOWN = "Codex did not log the service tier of some calls: in fast mode they cost more than this"
_TIER_CAME_LATE = "Codex logged fast mode only after the first calls, which are priced as standard"
_IMPORTED_TURN = "external-import-turn-"
_BY_CAUSE = {
    "context_window_exceeded": endings.FULL_CONTEXT,
    "session_budget_exceeded": endings.CAP,
    "cyber_policy": endings.REFUSAL,
    "bio_policy": endings.REFUSAL,
    "misalignment_policy_violation": endings.REFUSAL,
    "invalid_prompt": endings.REFUSAL,
    "usage_limit_exceeded": endings.QUOTA,
    "api_key_spend_limit_exceeded": endings.QUOTA,
    "project_spend_limit_exceeded": endings.QUOTA,
    "organization_spend_limit_exceeded": endings.QUOTA,
    "rate_limit_exceeded": endings.RATE_LIMIT,
    "unauthorized": endings.LOGIN,
}
_BY_HTTP_STATUS = {"401": endings.LOGIN, "403": endings.LOGIN, "429": endings.RATE_LIMIT}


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


class _Item(Struct, gc=False):
    type: Any = None
    status: Any = None


class _Payload(Struct, gc=False):
    type: str | None = None
    id: Any = None
    timestamp: Any = None
    cwd: Any = None
    git: Any = None
    cli_version: Any = None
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
    history_base: Any = None
    subagent_history_start_ordinal: Any = None
    thread_settings: Any = None
    turn_id: Any = None
    action: Any = None
    sandbox_policy: Any = None
    output: Raw = Raw()
    message: Raw = Raw()
    item: _Item | None = None


class _Row(Struct, gc=False):
    type: str | None = None
    timestamp: datetime | None = None
    ordinal: Any = None
    payload: _Payload | None = None


_decoder = msgspec.json.Decoder(_Row)


def read(path: Path) -> Iterator[ThreadLog | Notice]:
    notices: list[Notice] = []
    rollout = None
    for row in typed_rows(path, _decoder, _matters, notices):
        at = utc(row.timestamp) if row.timestamp else None
        if rollout is not None:
            if row.type == "session_meta" and row.payload and rollout.began_before(row.payload):
                raise InputError("holds several Codex rollouts joined into one; import each one's own file", path)
            rollout.take(row, at)
        elif row.type == "session_meta" and row.payload and _text_at(row.payload.id):
            rollout = _Rollout(row.payload, at)
    if rollout is None:
        raise InputError("is a Codex rollout without a readable session_meta row", path)
    if rollout.is_only_imported:
        yield Notice("is another agent's session that Codex imported, and Codex did no work in it", refused=False)
    else:
        yield rollout.finish()
    yield from notices


def companions(path: Path) -> Iterator[Path]:
    def meta(file: Path) -> dict[str, Any]:
        row = first_object(file, is_row, within=3)
        return row["payload"] if row else {}

    family = {_text_at(meta(path), "id")} - {None}
    # Names begin with the start time, so a subagent's file sorts after its parent's, in that day's folder or a later.
    dated = len(path.parents) > 3 and path.parents[3].name == "sessions"
    candidates = path.parents[3].glob("*/*/*/rollout-*") if dated else path.parent.glob("rollout-*")
    for other in sorted(file for file in candidates if file.name > path.name)[:200]:
        payload = meta(other)
        is_later_segment = _text_at(payload, "id") in family
        if is_later_segment or _spawner(payload.get("source"), payload.get("parent_thread_id")) in family:
            family.add(_text_at(payload, "id") or "")
            yield other


def _matters(row: dict[str, Any]) -> bool:
    return row.get("type") in ROW_KINDS and dig(row, "payload", "type") in (None, "token_count", "task_complete")


def _spawner(source: Any, parent_thread_id: Any) -> str | None:
    """The thread that started this one as its subagent."""
    if not dig(source, "subagent"):
        return None
    return _text_at(source, "subagent", "thread_spawn", "parent_thread_id") or _text_at(parent_thread_id)


def _open(meta: _Payload, at: datetime | None) -> ThreadLog:
    spawner = _spawner(meta.source, meta.parent_thread_id)
    parent = spawner or _text_at(meta.forked_from_id) or _text_at(meta.parent_thread_id)
    try:
        opened: datetime | None = parse_time(meta.timestamp)
    except InputError:
        opened = at
    return ThreadLog(
        "codex",
        spawner or meta.id,
        name=meta.id,
        main=spawner is None,
        opened=opened,
        started=at or opened,
        status="completed",
        project=_text_at(meta.cwd),
        branch=_text_at(meta.git, "branch"),
        client_version=_text_at(meta.cli_version),
        parent=parent if parent != meta.id else None,
        workdir=_text_at(meta.cwd),
        # Newer versions refer to the parent's file, or say at which row the copied history ends.
        only_own_calls=bool(meta.history_base) or isinstance(meta.subagent_history_start_ordinal, int),
        copied=bool(_text_at(meta.forked_from_id) or (parent and not spawner)),
    )


class _Rollout:
    """Gathers the rows that follow a rollout's first `session_meta`."""

    def __init__(self, meta: _Payload, at: datetime | None) -> None:
        self._log = _open(meta, at)
        self._log.ended = at
        self._meter = _Meter()
        self._turn_ended: datetime | None = None
        self._is_unattended = meta.source == "exec"
        self._is_read_only = False
        self.is_only_imported = False
        """Whether all of its turns so far are copies of another agent's."""
        self._has_own_turn = False
        self._chosen: Any = None
        """The latest settings of the thread."""
        first_own_row = meta.subagent_history_start_ordinal
        self._first_own_row = first_own_row if isinstance(first_own_row, int) else 0

    def began_before(self, meta: _Payload) -> bool:
        """A fork repeats the `session_meta` of its ancestors, but no rollout holds that of a younger thread."""
        if _text_at(meta.id) in (None, self._log.name):
            return False
        theirs = _open(meta, None).opened
        return bool(theirs and self._log.opened and self._log.opened < theirs)

    def take(self, row: _Row, at: datetime | None) -> None:
        log, payload = self._log, row.payload
        if at and log.ended and at - log.ended > LONG_PAUSE:
            log.note_pause(log.ended, at)
        if payload and not (isinstance(row.ordinal, int) and row.ordinal < self._first_own_row):
            self._take_payload(row.type, payload, at)
        if at and (log.ended is None or at > log.ended):
            log.ended = at

    def _take_payload(self, kind: str | None, payload: _Payload, at: datetime | None) -> None:
        meter = self._meter
        if kind == "turn_context":
            meter.model = _text_at(payload.model) or meter.model
            self._is_read_only = dig(payload.sandbox_policy, "type") == "read-only"
            nested = _text_at(payload.collaboration_mode, "settings", "reasoning_effort")
            meter.effort = canonical_effort(_text_at(payload.effort) or nested)
        elif kind == "token_usage_record" and payload.usage:
            meter.take_record(payload, payload.usage, at)
        elif kind == "compacted" and bytes(payload.message) == b'""' and not meter.has_records:
            self._log.cost_doubt = UNLOGGED_COMPACTION  # the provider made it, as it has no text
        elif kind == "event_msg":
            self._take_event(payload, at)
        elif payload.type == "web_search_call" and dig(payload.action, "type") in (None, "search"):
            meter.searches += 1  # opening a page is free
        elif payload.type == "function_call_output" and self._is_read_only and self._is_unattended:
            # A shell command that the sandbox stops from writing just fails, and is not logged as declined.
            self._log.denied_edits += bool(_CANNOT_WRITE.search(payload.output))

    def _take_event(self, event: _Payload, at: datetime | None) -> None:
        log = self._log
        if event.type == "token_count" and event.info:
            self._meter.take_event(event.info, at)
        elif event.type == "thread_settings_applied":
            self._chosen = event.thread_settings
            self._meter.take_tier(_text_at(event.thread_settings, "service_tier"))
        elif event.type == "item_completed" and event.item:
            log.denials += event.item.status == "declined"
            log.denied_edits += event.item.type == "FileChange" and event.item.status == "declined"
        elif event.type == "task_started" and (_text_at(event.turn_id) or "").startswith(_IMPORTED_TURN):
            self.is_only_imported = not self._has_own_turn
        elif event.type == "task_started":
            if self.is_only_imported:
                log.started = at or log.started
            self.is_only_imported, self._has_own_turn = False, True
            log.note_pause(self._turn_ended or (log.ended if self._meter.calls else None), at)
            self._turn_ended = None
            log.end_with(endings.COMPLETED)
        elif event.type in ("task_complete", "turn_aborted"):
            self._turn_ended = at
            log.end_with(endings.INTERRUPTED if event.type == "turn_aborted" else _ending_of(event.error))

    def finish(self) -> ThreadLog:
        log, meter = self._log, self._meter
        if meter.model is None:  # a review has no turn of its own: a subagent does its work
            meter.model = _text_at(self._chosen, "model")
            meter.effort = canonical_effort(_text_at(self._chosen, "reasoning_effort"))
        if meter.began_at_a_dearer_tier:
            log.missing_spend = _TIER_CAME_LATE
        elif meter.calls_before_a_tier and _has_tiers(log.client_version):
            log.cost_doubt = f"{log.cost_doubt}; {_TIER_UNKNOWN}" if log.cost_doubt else _TIER_UNKNOWN
        if not meter.calls and meter.model:  # nothing was spent, but the turn says what was to run
            meter.add_call((0, 0, 0, 0), f"no usage in {log.name}", log.ended)
        log.calls = meter.calls
        return log


class _Meter:
    """Counts each call once. It may have a `token_usage_record`, a `token_count` event, or both in that order."""

    def __init__(self) -> None:
        self.model: str | None = None
        self.effort: str | None = None
        self.service_tier: str | None = None
        self.calls_before_a_tier = 0
        self.began_at_a_dearer_tier = False
        """Whether the first tier to be named was dearer than standard, and came after some calls."""
        self._knows_tier = False
        self.calls: list[Call] = []
        self.searches = 0
        """Web searches since the last call was counted."""
        self._total: _Counts = (0, 0, 0, 0)
        self._times_at_total: Counter[_Counts] = Counter()
        self._response_ids: set[str] = set()
        self._only_recorded: dict[_Counts, Call] = {}
        self._only_counted: _Counts | None = None

    @property
    def has_records(self) -> bool:
        """Versions that write none do not count a compaction that the provider makes."""
        return bool(self._response_ids)

    def take_tier(self, tier: str | None) -> None:
        if not self._knows_tier and self.calls_before_a_tier:
            self.began_at_a_dearer_tier = tier not in (*_STANDARD_TIERS, "flex")
        self.service_tier, self._knows_tier = tier, True

    def take_event(self, info: _Info, at: datetime | None) -> None:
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
        self._times_at_total[total] += 1
        # A fork may replay only the events, so it is their totals that identify a call.
        identity = f"{total} {self._times_at_total[total]}"
        if recorded := self._only_recorded.pop(used, None):
            recorded.key = call_key(identity)
        else:
            self._only_counted = used
            self.add_call(used, identity, at)

    def take_record(self, payload: _Payload, usage: _Tokens, at: datetime | None) -> None:
        identity = _text_at(payload.response_id) or f"{usage.counts} {len(self._response_ids)}"
        if identity in self._response_ids:
            return
        self._response_ids.add(identity)
        already_counted, self._only_counted = self._only_counted == usage.counts, None
        if not already_counted:
            call = self._only_recorded[usage.counts] = self.add_call(usage.counts, identity, at)
            call.model = call.model or _text_at(payload.model)

    def add_call(self, counts: _Counts, identity: str, at: datetime | None) -> Call:
        prompt, read, written, output = counts
        fresh = max(0, prompt - read - written)
        call = Call(self.model, self.effort, fresh, output, read, written, key=call_key(identity), at=at)
        if self.service_tier not in _STANDARD_TIERS:
            call.variant = f"service_tier={self.service_tier}"
        self.calls_before_a_tier += not self._knows_tier
        call.searches, self.searches = self.searches, 0
        self.calls.append(call)
        return call


def _has_tiers(version: str | None) -> bool:
    numbers = re.match(r"(\d{1,9})\.(\d{1,9})", version or "")
    return numbers is not None and (int(numbers[1]), int(numbers[2])) >= _FIRST_WITH_FAST_MODE


def _ending_of(error: object) -> endings.Ending:
    """A finished turn's ending, from its `error`, if it has one."""
    cause = dig(error, "codex_error_info")
    if not cause:
        return endings.COMPLETED
    status = None
    if isinstance(cause, dict):  # such as {"http_connection_failed": {"http_status_code": 401}}
        cause, details = next(iter(cause.items()))
        status = dig(details, "http_status_code")
    for name, ending in _BY_CAUSE.items():
        if name.replace("_", "") == str(cause).lower().replace("_", ""):  # some versions write camel case
            return ending
    message = _text_at(error, "message") or ""
    return (
        _BY_HTTP_STATUS.get(str(status))
        or endings.own_failure_in(message)
        or endings.quota_in(message)
        or endings.PROVIDER
    )


def _text_at(value: Any, *keys: str) -> str | None:
    found = dig(value, *keys)
    return found if isinstance(found, str) and found else None
