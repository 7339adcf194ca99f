"""Reading a Pi session. Its rows form a tree, and every branch of it was paid for."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.json_lines import typed_rows
from effortgate.tracking.basics.names import canonical_effort
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.times import utc
from effortgate.tracking.harnesses import endings
from effortgate.tracking.harnesses.threads import (
    LONG_PAUSE,
    UNLOGGED_COMPACTION,
    Call,
    Cost,
    Count,
    ThreadLog,
    call_key,
)

_BY_STOP_REASON = {"aborted": endings.INTERRUPTED, "length": endings.OUTPUT_LIMIT}


class _Dollars(Struct, gc=False):
    total: Cost = None


class _Usage(Struct, gc=False, rename="camel"):
    input: Count = None
    output: Count = None
    cache_read: Count = None
    cache_write: Count = None
    cache_write_1h: Count = field(name="cacheWrite1h", default=None)
    cost: _Dollars | None = None


class _Message(Struct, gc=False, rename="camel"):
    role: str | None = None
    provider: str | None = None
    model: str | None = None
    usage: _Usage | None = None
    stop_reason: str | None = None
    raw_stop_reason: str | None = None
    error_message: str | None = None
    thinking_level: str | None = None


class _Row(Struct, gc=False, rename="camel"):
    type: str | None = None
    id: str | None = None
    parent_id: str | None = None
    timestamp: datetime | None = None
    message: _Message | None = None
    thinking_level: str | None = None
    # The header
    cwd: str | None = None
    parent_session: str | None = None
    # A summary, or other work beside the conversation
    provider: str | None = None
    model: str | None = None
    usage: _Usage | None = None


_decoder = msgspec.json.Decoder(_Row)


def read(path: Path) -> Iterator[ThreadLog | Notice]:
    notices: list[Notice] = []
    sessions: list[_Session] = []
    for row in typed_rows(path, _decoder, _matters, notices):
        if row.type == "session" and row.id:
            sessions.append(_Session(row.id, row))
        elif sessions:
            sessions[-1].take(row)
    if not sessions:
        raise InputError("is a Pi session without a readable header", path)
    yield from (session.log for session in sessions)
    yield from notices


def _matters(row: dict[str, Any]) -> bool:
    return "usage" in row or (isinstance(row.get("message"), dict) and "usage" in row["message"])


class _Session:
    def __init__(self, session_id: str, header: _Row) -> None:
        opened = utc(header.timestamp) if header.timestamp else None
        self.log = ThreadLog("pi", session_id, opened=opened, started=opened, ended=opened, status="completed")
        self.log.project = self.log.workdir = header.cwd
        self._forked_at = opened if header.parent_session else None
        self._model: str | None = None
        self._level = header.thinking_level
        self._level_after: dict[str | None, str | None] = {}
        """By a row's id. Going back in the tree brings back the level of that place."""

    def take(self, row: _Row) -> None:
        log, message = self.log, row.message
        self._level = row.thinking_level or self._level_after.get(row.parent_id, self._level)
        if row.id:
            self._level_after[row.id] = self._level
        if message and message.model:
            self._model = _routed(message.provider, message.model)
        at = utc(row.timestamp) if row.timestamp else None
        if at:
            if self._forked_at and at < self._forked_at:  # a fork begins with its parent's rows, at their old times
                return
            is_prompt = message is not None and message.role == "user"
            if log.calls and log.ended and (is_prompt or at - log.ended > LONG_PAUSE):
                log.note_pause(log.ended, at)
            log.saw(at)
        if message and message.role == "assistant":
            level = message.thinking_level or self._level
            self._add(row, at, self._model, message.usage or _Usage()).effort = _effort_of(level)
            log.end_with(_ending_of(message))
        elif message and message.usage:  # a tool that asked a model, which it does not name
            self._add(row, at, None, message.usage).aside = True
        elif row.usage:
            self._add(row, at, _routed(row.provider, row.model) if row.model else self._model, row.usage).aside = True
        elif row.type in ("compaction", "branch_summary"):
            log.cost_doubt = UNLOGGED_COMPACTION

    def _add(self, row: _Row, at: datetime | None, model: str | None, usage: _Usage) -> Call:
        written = usage.cache_write or 0
        call = Call(model, None, usage.input or 0, usage.output or 0, usage.cache_read or 0, written, at=at)
        call.cache_write_1h = min(written, usage.cache_write_1h or 0)
        call.reported_cost = (usage.cost.total if usage.cost else None) or None  # 0 stands for no price
        call.key = call_key(row.id or str(len(self.log.calls)))
        self.log.calls.append(call)
        return call


def _routed(provider: str | None, model: str) -> str:
    return f"{provider}/{model}" if provider else model


def _effort_of(level: str | None) -> str | None:
    return "none" if level == "off" else canonical_effort(level)


def _ending_of(reply: _Message) -> endings.Ending:
    if reply.raw_stop_reason == "refusal":
        return endings.REFUSAL
    if reply.stop_reason == "error":
        return endings.ending_of_error(reply.error_message or "")
    return _BY_STOP_REASON.get(reply.stop_reason or "", endings.COMPLETED)
