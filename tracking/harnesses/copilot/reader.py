"""Reading a Copilot CLI session, whose subagents write into the same file.

Newer versions record each call's tokens. Older ones give only its output, and running totals at each shutdown.
Neither counts a compaction, which has its tokens in a row of its own.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.json_lines import typed_rows
from effortgate.tracking.basics.names import canonical_effort
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.times import utc
from effortgate.tracking.harnesses import endings
from effortgate.tracking.harnesses.threads import LONG_PAUSE, Call, Count, ThreadLog, call_key

_WITH_TOKENS = ("session.usage_record", "session.shutdown", "session.compaction_complete", "assistant.message")
_KINDS = ("input", "output", "cache_read", "cache_write")
_BY_ERROR_TYPE = {
    "authentication": endings.LOGIN,
    "authorization": endings.LOGIN,
    "quota": endings.QUOTA,
    "context_limit": endings.FULL_CONTEXT,
}
_BY_FINISH_REASON = {"length": endings.OUTPUT_LIMIT, "content_filter": endings.REFUSAL}
_UNCOUNTED = "Copilot CLI did not log the input tokens of some replies, as when it is killed or rewound"


class _Usage(Struct, gc=False, rename="camel"):
    model: str | None = None
    input_tokens: Count = None
    output_tokens: Count = None
    cache_read_tokens: Count = None
    cache_write_tokens: Count = None
    reasoning_effort: str | None = None
    finish_reason: str | None = None

    def call(self) -> Call:
        read, written = self.cache_read_tokens or 0, self.cache_write_tokens or 0
        fresh = max(0, (self.input_tokens or 0) - read - written)
        return Call(self.model, None, fresh, self.output_tokens or 0, read, written)


class _ModelMetrics(Struct, gc=False):
    usage: _Usage | None = None


class _Context(Struct, gc=False):
    cwd: str | None = None
    branch: str | None = None


class _Kind(Struct, gc=False):
    kind: Any = None


class _Data(Struct, gc=False, rename="camel"):
    session_id: Any = None
    copilot_version: Any = None
    context: _Context | str | None = None
    selected_model: Any = None
    new_model: Any = None
    chosen_model: Any = None
    reasoning_effort: Any = msgspec.UNSET
    model: Any = None
    output_tokens: Count = None
    usage: _Usage | None = None
    compaction_tokens_used: _Usage | None = None
    model_metrics: dict[str, _ModelMetrics] | None = None
    parent_tool_call_id: Any = None
    request_id: Any = None
    permission_request: _Kind | None = None
    result: _Kind | str | None = None
    error_type: Any = None
    status_code: Any = None
    reason: Any = None
    message: Any = None


class _Row(Struct, gc=False, rename="camel"):
    type: str | None = None
    data: _Data | None = None
    agent_id: str | None = None
    id: str | None = None
    timestamp: datetime | None = None


_decoder = msgspec.json.Decoder(_Row)


def read(path: Path) -> Iterator[ThreadLog | Notice]:
    notices: list[Notice] = []
    sessions: list[_Session] = []
    for row in typed_rows(path, _decoder, lambda row: row.get("type") in _WITH_TOKENS, notices):
        if row.data is None:
            continue
        if row.type == "session.start" and (session_id := _text(row.data.session_id)):
            sessions.append(_Session(session_id, row.data))
        if sessions:
            sessions[-1].take(row, row.data)
    if not sessions:
        raise InputError("is a Copilot CLI session without a readable session.start row", path)
    yield from (session.finish() for session in sessions if session.has_prompt)
    yield from notices


class _Session:
    def __init__(self, session_id: str, start: _Data) -> None:
        self._log = ThreadLog("copilot", session_id, status="completed", shared_calls=True)
        self._log.client_version = _text(start.copilot_version)
        self.has_prompt = False
        self._model: str | None = None
        self._effort: str | None = None
        self._has_records = False
        """Whether the process that is writing records each call."""
        self._without_input: list[Call] = []
        """The replies since the last shutdown of which only the output is known."""
        self._totals: dict[str, Call] = {}
        """By model, at the last shutdown."""
        self._requests: dict[str, Any] = {}
        """The kind of each request for a permission."""

    def take(self, row: _Row, data: _Data) -> None:
        log, kind = self._log, row.type
        is_subagents = bool(row.agent_id or data.parent_tool_call_id)
        at = utc(row.timestamp) if row.timestamp else None
        if at and kind != "session.shutdown":  # the terminal may have stood open for days
            is_prompt = kind in ("user.message", "session.resume") and not is_subagents
            if log.calls and log.ended and (is_prompt or at - log.ended > LONG_PAUSE):
                log.note_pause(log.ended, at)
            log.saw(at)
        if kind == "session.usage_record" and data.usage:
            self._has_records = True
            self._add(data.usage.call(), row, at, is_subagents).effort = canonical_effort(data.usage.reasoning_effort)
            if not is_subagents:
                log.end_with(_BY_FINISH_REASON.get(data.usage.finish_reason or "", endings.COMPLETED))
        elif kind == "assistant.message" and not self._has_records:
            call = Call(_text(data.model), self._effort, output=data.output_tokens or 0)
            self._without_input.append(self._add(call, row, at, is_subagents))
            if not is_subagents:
                log.end_with(endings.COMPLETED)
        elif kind == "session.compaction_complete" and data.compaction_tokens_used:
            self._add(data.compaction_tokens_used.call(), row, at, aside=True)
        elif kind == "permission.requested" and data.permission_request:
            self._requests[str(data.request_id)] = data.permission_request.kind
        elif kind == "permission.completed" and isinstance(data.result, _Kind):
            is_denied = str(data.result.kind).startswith(("denied-no-approval-rule", "denied-by-rules"))
            log.denials += is_denied
            log.denied_edits += is_denied and self._requests.get(str(data.request_id)) == "write"
        elif not is_subagents:
            self._take_event(kind, data)
            log.note_branch(at, log.branch)

    def _take_event(self, kind: str | None, data: _Data) -> None:
        log = self._log
        if kind in ("session.start", "session.resume", "session.model_change", "session.auto_mode_resolved"):
            model = _text(data.selected_model) or _text(data.new_model) or _text(data.chosen_model)
            self._model = self._model if model is None else None if model == "auto" else model
            if data.reasoning_effort is not msgspec.UNSET:
                self._effort = canonical_effort(_text(data.reasoning_effort))
            if isinstance(data.context, _Context):
                log.project = log.workdir = log.project or data.context.cwd
                log.branch = data.context.branch or log.branch
        elif kind == "user.message":
            self.has_prompt = True
        elif kind == "abort":
            log.end_with(endings.CAP if data.reason == "autopilot_credit_limit" else endings.INTERRUPTED)
        elif kind == "session.error":
            status = 429 if data.error_type == "rate_limit" else data.status_code
            log.end_with(_BY_ERROR_TYPE.get(str(data.error_type)) or endings.ending_of_error(str(data.message), status))
        elif kind == "session.shutdown":
            self._take_totals({model: of.usage.call() for model, of in (data.model_metrics or {}).items() if of.usage})
            self._has_records = False

    def _add(self, call: Call, row: _Row, at: datetime | None, aside: bool) -> Call:
        call.model, call.at, call.aside = call.model or self._model, at, aside
        call.key = call_key(row.id or f"{self._log.session_id} {len(self._log.calls)}")
        self._log.calls.append(call)
        return call

    def _take_totals(self, totals: dict[str, Call]) -> None:
        """Share out what the totals have gained among the replies since the last ones."""
        replies: dict[str | None, list[Call]] = defaultdict(list)
        for call in self._without_input:
            call.model = call.model or (next(iter(totals)) if len(totals) == 1 else None)
            replies[call.model].append(call)
        if replies:
            before = self._totals if _carries_on(totals, self._totals, self._without_input) else {}
            if replies.keys() - totals.keys():
                self._log.missing_spend = _UNCOUNTED
            for model, total in totals.items():
                gained = {kind: getattr(total, kind) - getattr(before.get(model), kind, 0) for kind in _KINDS}
                if any(gained.values()):
                    self._share_out(gained, replies.get(model) or [self._unlogged_call(model)])
        self._totals, self._without_input = totals, []

    def _unlogged_call(self, model: str) -> Call:
        row = _Row(id=f"{self._without_input[-1].key} {model}")
        return self._add(Call(model, None), row, self._log.ended, aside=all(c.model for c in self._without_input))

    def _share_out(self, gained: dict[str, int], calls: list[Call]) -> None:
        """Evenly, so that no one call seems to have had the long prompt that costs more."""
        for kind, amount in gained.items():
            rest = amount - sum(getattr(call, kind) for call in calls)
            if rest < 0:
                self._log.missing_spend = _UNCOUNTED
                continue
            share, more = divmod(rest, len(calls))
            for number, call in enumerate(calls):
                setattr(call, kind, getattr(call, kind) + share + (number < more))

    def finish(self) -> ThreadLog:
        log = self._log
        log.opened = log.started
        if self._without_input:
            log.missing_spend = _UNCOUNTED
        if not log.calls and self._model:  # nothing was spent, but the session says what was to run
            self._add(Call(None, self._effort), _Row(id=f"no usage in {log.session_id}"), log.ended, aside=False)
        return log


def _carries_on(totals: dict[str, Call], before: dict[str, Call], replies: list[Call]) -> bool:
    """Whether these totals include the earlier ones. Early versions began again with each resume."""
    output_gained = sum(call.output for call in totals.values()) - sum(call.output for call in before.values())
    return output_gained >= sum(call.output for call in replies) and all(
        getattr(totals.get(model), kind, 0) >= getattr(then, kind) for model, then in before.items() for kind in _KINDS
    )


def _text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None
