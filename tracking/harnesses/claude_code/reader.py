"""Claude Code transcripts: `<config>/projects/<project>/<session id>.jsonl`."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from effortgate.tracking.basics.json_lines import first_object, typed_rows
from effortgate.tracking.basics.names import canonical_effort
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.times import utc
from effortgate.tracking.formats.findings import Finding, Options, Reader
from effortgate.tracking.harnesses.threads import Call, Count, ThreadLog, call_key

HARNESS = "claude-code"
_BOOKKEEPING = ("summary", "file-history-snapshot", "queue-operation")
_INTERRUPTION = b'"[Request interrupted by user'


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
    def __init__(self, session_id: str, name: str) -> None:
        self.log = ThreadLog(HARNESS, session_id, name, main=name == "main", shared_calls=True)
        self.calls: dict[str, Call] = {}
        self.times: list[datetime] = []
        self.failed = False
        self.last_prompt: Raw | None = None

    def reply(self, row: _Row, message: _Message) -> None:
        if row.is_api_error_message:
            self.failed, self.last_prompt = True, None
        if message.model == "<synthetic>" or row.is_api_error_message:
            return
        self.failed, self.last_prompt = False, None
        usage = message.usage or _Usage()
        written, hour = usage.cache_creation_input_tokens or 0, 0
        if split := usage.cache_creation:
            hour = split.ephemeral_1h_input_tokens or 0
            written = max(written, hour + (split.ephemeral_5m_input_tokens or 0))
        effort = row.effort if row.effort is not None else message.effort
        call = Call(
            message.model,
            None if effort is None else canonical_effort(effort.level if isinstance(effort, _Level) else effort),
            usage.input_tokens or 0,
            usage.output_tokens or 0,
            usage.cache_read_input_tokens or 0,
            written,
            hour,
        )
        identity = message.id or f"{self.log.session_id} {self.log.name} {len(self.calls)}"
        if held := self.calls.get(identity):
            held.keep_greatest(call)
        else:
            call.key, call.at = call_key(identity), row.timestamp
            self.calls[identity] = call

    def finish(self) -> ThreadLog:
        log = self.log
        log.calls = list(self.calls.values())
        if self.times:
            log.opened, log.started, log.ended = utc(self.times[0]), utc(min(self.times)), utc(max(self.times))
        interrupted = self.last_prompt is not None and _INTERRUPTION in bytes(memoryview(self.last_prompt)[:80])
        log.status = "infra_failure" if self.failed else "interrupted" if interrupted else "completed"
        return log


def read(path: Path, options: Options) -> Iterator[Finding]:
    problems: list[Notice] = []
    threads: dict[tuple[str, str], _Thread] = {}
    session_id = None
    for row in typed_rows(path, _decoder, lambda row: row.get("type") == "assistant", problems):
        session_id = row.session_id or session_id
        kind, message, moment = row.type, row.message, row.timestamp
        if (message is None and (moment is None or row.session_id is None)) or kind == "progress":
            continue
        owner = session_id or _owner(path) or path.stem
        name = (f"agent-{row.agent_id}" if row.agent_id else path.stem + "-side") if row.is_sidechain else "main"
        thread = threads.get((owner, name)) or threads.setdefault((owner, name), _Thread(owner, name))
        if moment is not None:
            row.timestamp = moment if moment.tzinfo is UTC else utc(moment)
            thread.times.append(row.timestamp)
        if message is None:
            continue
        log = thread.log
        log.project, log.branch = log.project or row.cwd, row.git_branch or log.branch
        if len(row.forked_from) > len("null"):
            log.copied = True
        if kind == "assistant":
            thread.reply(row, message)
        elif kind == "user":
            thread.last_prompt = message.content
    yield from (thread.finish() for thread in threads.values())
    yield from problems


def recognises(row: dict[str, Any]) -> bool:
    return row.get("type") in _BOOKKEEPING or ("sessionId" in row and "type" in row)


def config_folders() -> list[Path]:
    if configured := os.environ.get("CLAUDE_CONFIG_DIR"):
        return [Path(configured).expanduser()]
    return [Path.home() / ".claude", Path.home() / ".config" / "claude"]


def usual_files(session_id: str) -> Iterator[Path]:
    for folder in config_folders():
        yield from (folder / "projects").glob(f"*/{session_id}.jsonl")
        yield from (folder / "projects").glob(f"*/{session_id}/subagents/**/agent-*.jsonl")


def _owner(path: Path) -> str | None:
    row = first_object(path, lambda row: isinstance(row.get("sessionId"), str))
    return (row and row["sessionId"]) or None


def companions(path: Path) -> Iterator[Path]:
    if path.name.startswith("agent-"):
        return
    yield from (path.parent / path.stem / "subagents").glob("**/agent-*.jsonl")
    if beside := list(path.parent.glob("agent-*.jsonl")):
        ids = {path.stem, _owner(path)}
        yield from (other for other in beside if _owner(other) in ids)


READER = Reader(recognises, read, usual_files=usual_files, companions=companions)
