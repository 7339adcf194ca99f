"""Claude Code transcripts: `<config>/projects/<project>/<session id>.jsonl`."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from effortgate.tracking.basics.json_lines import first_object, typed_rows
from effortgate.tracking.basics.names import canonical_effort
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.times import utc
from effortgate.tracking.harnesses.claude_code import HARNESS
from effortgate.tracking.harnesses.claude_code.failures import status_of
from effortgate.tracking.harnesses.claude_code.folders import config_folders
from effortgate.tracking.harnesses.reading import TranscriptReader
from effortgate.tracking.harnesses.threads import Call, Count, ThreadLog, call_key

_BOOKKEEPING = ("summary", "file-history-snapshot", "queue-operation")


class _CacheSplit(Struct, gc=False):
    ephemeral_5m_input_tokens: Count = None
    ephemeral_1h_input_tokens: Count = None


class _Usage(Struct, gc=False):
    input_tokens: Count = None
    output_tokens: Count = None
    cache_read_input_tokens: Count = None
    cache_creation_input_tokens: Count = None
    cache_creation: _CacheSplit | None = None


class _Level(Struct, gc=False):
    level: str | float | None = None


class _Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    usage: _Usage | None = None
    effort: _Level | str | float | None = None
    content: Raw = Raw()


class _Row(Struct, gc=False, rename="camel"):
    type: str | None = None
    session_id: str | None = None
    timestamp: datetime | None = None
    cwd: str | None = None
    git_branch: str | None = None
    is_sidechain: bool | None = None
    agent_id: str | None = None
    is_api_error_message: bool | None = None
    forked_from: Raw = Raw()
    effort: _Level | str | float | None = None
    message: _Message | None = None


_decoder = msgspec.json.Decoder(_Row)


class _Thread:
    """Gathers the rows of one thread."""

    def __init__(self, session_id: str, name: str) -> None:
        self.log = ThreadLog(HARNESS.name, session_id, name, main=name == "main", shared_calls=True)
        self.calls: dict[str, Call] = {}
        self.times: list[datetime] = []
        self.ended_on_api_error = False
        self.unanswered_prompt: Raw | None = None

    def take(self, row: _Row) -> None:
        if row.timestamp is not None:
            if row.timestamp.tzinfo is not UTC:
                row.timestamp = utc(row.timestamp)
            self.times.append(row.timestamp)
        if row.message is None:
            return
        self.log.project = self.log.project or row.cwd
        self.log.branch = row.git_branch or self.log.branch
        if len(row.forked_from) > len("null"):
            self.log.copied = True
        if row.type == "assistant":
            self._take_reply(row, row.message)
        elif row.type == "user":
            self.unanswered_prompt = row.message.content

    def _take_reply(self, row: _Row, message: _Message) -> None:
        if message.model == "<synthetic>" and not row.is_api_error_message:
            return
        self.unanswered_prompt = None
        self.ended_on_api_error = bool(row.is_api_error_message)
        if row.is_api_error_message:
            return
        call = _call_of(row, message)
        identity = message.id or f"{self.log.session_id} {self.log.name} {len(self.calls)}"
        if earlier := self.calls.get(identity):
            earlier.keep_greatest(call)
        else:
            call.key, call.at = call_key(identity), row.timestamp
            self.calls[identity] = call

    def finish(self) -> ThreadLog:
        log = self.log
        log.calls = list(self.calls.values())
        if self.times:
            log.opened = utc(self.times[0])
            log.started = utc(min(self.times))
            log.ended = utc(max(self.times))
        log.status = status_of(self.ended_on_api_error, self.unanswered_prompt)
        return log


def _call_of(row: _Row, message: _Message) -> Call:
    usage = message.usage or _Usage()
    written = usage.cache_creation_input_tokens or 0
    written_for_an_hour = 0
    if split := usage.cache_creation:
        written_for_an_hour = split.ephemeral_1h_input_tokens or 0
        written = max(written, written_for_an_hour + (split.ephemeral_5m_input_tokens or 0))
    effort = row.effort if row.effort is not None else message.effort
    if isinstance(effort, _Level):
        effort = effort.level
    return Call(
        message.model,
        canonical_effort(effort),
        usage.input_tokens or 0,
        usage.output_tokens or 0,
        usage.cache_read_input_tokens or 0,
        written,
        written_for_an_hour,
    )


def read(path: Path) -> Iterator[ThreadLog | Notice]:
    notices: list[Notice] = []
    threads: dict[tuple[str, str], _Thread] = {}
    session_id = None
    for row in typed_rows(path, _decoder, _matters, notices):
        session_id = row.session_id or session_id
        is_bookkeeping = row.message is None and (row.timestamp is None or row.session_id is None)
        if is_bookkeeping or row.type == "progress":
            continue
        key = session_id or _owner(path) or path.stem, _thread_name(row, path)
        if key not in threads:
            threads[key] = _Thread(*key)
        threads[key].take(row)
    yield from (thread.finish() for thread in threads.values())
    yield from notices


def _thread_name(row: _Row, path: Path) -> str:
    if not row.is_sidechain:
        return "main"
    return f"agent-{row.agent_id}" if row.agent_id else f"{path.stem}-side"


def _matters(row: dict[str, Any]) -> bool:
    return row.get("type") == "assistant"


def _owner(path: Path) -> str | None:
    """The first session id that a file names."""
    row = first_object(path, lambda row: isinstance(row.get("sessionId"), str))
    return (row["sessionId"] or None) if row else None


def recognises(row: dict[str, Any]) -> bool:
    return row.get("type") in _BOOKKEEPING or ("sessionId" in row and "type" in row)


def usual_files(session_id: str, environment: Mapping[str, str]) -> Iterator[Path]:
    for folder in config_folders(environment):
        yield from (folder / "projects").glob(f"*/{session_id}.jsonl")
        yield from (folder / "projects").glob(f"*/{session_id}/subagents/**/agent-*.jsonl")


def companions(path: Path) -> Iterator[Path]:
    if path.name.startswith("agent-"):
        return
    yield from (path.parent / path.stem / "subagents").glob("**/agent-*.jsonl")
    # Older versions put a subagent's file beside those of all sessions.
    if beside := list(path.parent.glob("agent-*.jsonl")):
        own_ids = {path.stem, _owner(path)}
        yield from (other for other in beside if _owner(other) in own_ids)


READER = TranscriptReader(recognises, read, usual_files, companions)
