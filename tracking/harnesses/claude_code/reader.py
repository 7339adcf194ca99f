"""Reading a Claude Code transcript: its rows are sorted into threads, and each thread's are gathered."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.json_lines import first_object, typed_blocks
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.times import EARLIEST, utc
from effortgate.tracking.harnesses.claude_code.calls import Replies, bill_of, unanswered_call
from effortgate.tracking.harnesses.claude_code.rows import Message, Row
from effortgate.tracking.harnesses.endings import (
    CAP,
    COMPLETED,
    INTERRUPTED,
    LOGIN,
    OUTPUT_LIMIT,
    PROVIDER,
    QUOTA,
    RATE_LIMIT,
    REFUSAL,
    Ending,
    own_failure_in,
    quota_in,
)
from effortgate.tracking.harnesses.threads import LONG_PAUSE, UNLOGGED_COMPACTION, Bill, ThreadLog

_UNDATED_BUT_READ = ("cost-state", "worktree-state")
_SHOWN = "progress"
"""The thread of the subagents' replies that a log shows as progress. They count where their own file is missing."""
_END_BYTES = 2**18
"""How much of a neighbouring file is searched for its last total."""
_INTERRUPTION = b'"[Request interrupted by user'
_OPENING_BYTES = 80
"""How much of a message's undecoded content is looked at to tell its kind."""
_SIDE_REQUESTS = ("title", "compact", "summary", "suggestion")
_REPLIES_KEPT = 16
"""How far back the call of a refused tool is looked for."""
_EDITING_TOOLS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_MODES_THAT_EDIT = ("acceptEdits", "auto", "bypassPermissions")


_decoder = msgspec.json.Decoder(Row)
_ThreadKey = tuple[str, str]
"""A session's id, and the name of one of its threads."""
_opens_with_a_tool_result = re.compile(rb'(?s)\[.{0,%d}?"tool_' % (_OPENING_BYTES - len('["tool_'))).match


def read(path: Path) -> Iterator[ThreadLog | Notice]:
    notices: list[Notice] = []
    for log in _threads_in(path, notices):
        if log.inherited_until and log.bills:
            log.parents_bills = _parents_bills(path, log)
        if log.cost_doubt and any((path.parent / path.stem).glob("subagents/agent-acompact*")):
            log.cost_doubt = None  # some versions logged a compaction as a subagent
        yield log
    yield from notices


def companions(path: Path) -> Iterator[Path]:
    if path.name.startswith("agent-"):
        return
    yield from (path.parent / path.stem / "subagents").glob("**/agent-*.jsonl")
    # Older versions put a subagent's file beside those of all sessions.
    if beside := list(path.parent.glob("agent-*.jsonl")):
        own_ids = {path.stem, _owner(path)}
        yield from (other for other in beside if _owner(other) in own_ids)


def _threads_in(path: Path, notices: list[Notice]) -> list[ThreadLog]:
    threads: dict[_ThreadKey, _ThreadRows] = {}
    for block in _by_thread(path, typed_blocks(path, _decoder, _matters, notices)):
        for key, rows in block.items():
            if key not in threads:
                threads[key] = _ThreadRows(*key)
            threads[key].take(rows)
    logs = {key: thread.finish() for key, thread in threads.items() if thread.holds_a_session}
    for (session_id, name), log in logs.items():
        if name == _SHOWN:  # it yields each call to the subagent's own file, and to a session that ended earlier
            log.opened, log.inherited_until = logs.get((session_id, "main"), log).ended, EARLIEST
    return list(logs.values())


def _by_thread(path: Path, blocks: Iterable[list[Row]]) -> Iterator[dict[_ThreadKey, list[Row]]]:
    """Each block's rows that say something, by their thread. A row that names no session is of the last one named."""
    session_id = None
    in_subagents_file = path.name.startswith("agent-")
    for rows in blocks:
        by_thread: dict[_ThreadKey, list[Row]] = {}
        main_rows = None  # those of `session_id`, which most rows join
        for row in rows:
            if row.session_id != session_id and row.session_id:
                session_id, main_rows = row.session_id, None
            if row.type == "progress":
                wrapped = row.data.message if row.data else None
                if isinstance(wrapped, Row) and wrapped.type == "assistant" and wrapped.message and wrapped.message.id:
                    by_thread.setdefault((session_id or _owner(path) or path.stem, _SHOWN), []).append(wrapped)
                continue
            if row.message is None and _says_nothing(row, in_subagents_file):
                continue
            if row.is_sidechain:
                key = session_id or _owner(path) or path.stem, _side_name(row, path)
                by_thread.setdefault(key, []).append(row)
                continue
            if main_rows is None:
                main_rows = by_thread.setdefault((session_id or _owner(path) or path.stem, "main"), [])
            main_rows.append(row)
        yield by_thread


def _says_nothing(row: Row, in_subagents_file: bool) -> bool:
    """For a row without a message."""
    if in_subagents_file and not row.is_sidechain:
        return True  # its requests are not marked as a subagent's, and would pass for the main thread's
    return (row.timestamp is None or row.session_id is None) and row.type not in _UNDATED_BUT_READ


def _side_name(row: Row, path: Path) -> str:
    return f"agent-{row.agent_id}" if row.agent_id else f"{path.stem}-side"


def _matters(row: dict[str, Any]) -> bool:
    return row.get("type") in ("assistant", "cost-state")


def _owner(path: Path) -> str | None:
    """The first session id that a file names."""
    row = first_object(path, lambda row: isinstance(row.get("sessionId"), str))
    return (row["sessionId"] or None) if row else None


class _ThreadRows:
    def __init__(self, session_id: str, name: str) -> None:
        self._log = ThreadLog("claude-code", session_id, name, main=name == "main", shared_calls=True)
        self._replies = Replies(f"{session_id} {name}")
        self._times: list[datetime] = []
        self._last_message_at: datetime | None = None
        self._latest_contents: deque[Raw] = deque(maxlen=_REPLIES_KEPT)
        self._permission_mode: str | None = None
        self._unanswered: Row | None = None
        self._has_requests = False
        self._branch: str | None = None
        self._budget: float | None = None
        self._last_reply = Message()
        self._quiet_until = EARLIEST
        """No row before this time can follow a long pause."""

    def take(self, rows: list[Row]) -> None:
        """The next rows. The loop runs for every row of every transcript, so the common case does little."""
        log = self._log
        for row in rows:
            at, message = row.timestamp, row.message
            if at is not None:
                if at.tzinfo is not UTC:
                    at = row.timestamp = utc(at)
                if at > self._quiet_until:
                    self._note_quiet(at)
                self._times.append(at)
            if message is None:
                self._take_bookkeeping(row)
                continue
            if log.workdir is None or log.project is None or row.forked_from:
                self._note_origin(row)
            if row.type == "assistant":
                self._take_reply(row, message)
            elif row.type == "user":
                self._take_user_row(row, message)
            if at is not None:
                self._last_message_at = at
        log.branch = next((row.git_branch for row in reversed(rows) if row.message and row.git_branch), log.branch)
        versions = (row.version for row in reversed(rows) if isinstance(row.version, str))
        log.client_version = next(versions, log.client_version)

    def _note_quiet(self, at: datetime) -> None:
        """For a row that may follow a long pause."""
        if self._times and at - self._times[-1] > LONG_PAUSE:
            self._log.note_pause(self._last_message_at, at)
        self._quiet_until = utc(at) + LONG_PAUSE

    def _note_origin(self, row: Row) -> None:
        log = self._log
        log.project = log.project or row.cwd
        if log.workdir is None and (row.timestamp is None or row.timestamp >= self._times[0]):
            log.workdir = row.cwd
        if len(row.forked_from) > len("null"):
            log.copied = True

    def _take_reply(self, row: Row, message: Message) -> None:
        if row.is_api_error_message:
            self._log.end_with(_ending_of_error(row, message))
            return
        if message.model == "<synthetic>":
            return
        if self._log.status != "completed" or self._log.failure is not None:
            self._log.end_with(COMPLETED)
        if row.git_branch != self._branch and message.id != self._last_reply.id:
            self._branch = row.git_branch
            self._log.note_branch(row.timestamp, row.git_branch)
        self._unanswered = None
        self._last_reply = message
        self._latest_contents.append(message.content)
        self._replies.take(row, message)
        # A fork begins with its parent's replies. They keep their times, but not the rows of their requests.
        if not self._has_requests and row.timestamp is not None and (row.request_ref or row.timestamp < self._times[0]):
            self._log.inherited_until = row.timestamp

    def _take_user_row(self, row: Row, message: Message) -> None:
        if _opens_with_a_tool_result(message.content):
            self._replies.tool_results += 1
        elif _INTERRUPTION in bytes(memoryview(message.content)[:_OPENING_BYTES]):
            if self._log.status != "infra_failure":
                self._log.end_with(INTERRUPTED)
            return
        elif row.is_compact_summary:
            if self._log.main and self._last_reply.id:  # a resumed session may begin with its parent's summary
                self._log.cost_doubt = UNLOGGED_COMPACTION
        elif not row.is_meta:
            self._replies.prompts += 1
            self._log.note_pause(self._last_message_at, row.timestamp)
            self._permission_mode = row.permission_mode or self._permission_mode
        if self._log.status == "interrupted":
            self._log.end_with(COMPLETED)
        if row.tool_denial_kind and not row.tool_denial_by_person:
            self._log.denials += 1
            self._log.denied_edits += _is_denied_edit(message, self._latest_contents, self._permission_mode)

    def _take_bookkeeping(self, row: Row) -> None:
        if row.type == "api-request":
            self._has_requests = True
            if not any(word in (row.query_source or "") for word in _SIDE_REQUESTS):
                self._unanswered = row
        elif row.total_cost_usd is not None and row.type == "cost-state":
            self._log.bills.append(bill_of(row, row.total_cost_usd, self._last_message_at))
            self._log.cost_doubt = None
            wants_a_tool = self._last_reply.stop_reason == "tool_use"
            if wants_a_tool and self._budget is not None and row.total_cost_usd >= self._budget:
                self._log.end_with(CAP)
        elif row.attachment and row.attachment.type == "max_turns_reached":
            self._log.end_with(CAP)
        elif row.attachment and row.attachment.type == "budget_usd" and isinstance(row.attachment.total, int | float):
            self._budget = row.attachment.total
        elif row.worktree_session and row.worktree_session.worktree_path:
            self._log.workdir = row.worktree_session.worktree_path

    @property
    def holds_a_session(self) -> bool:
        """False where Claude Code was opened and closed with nothing typed."""
        return bool(self._times or self._log.project or self._latest_contents or self._log.status)

    def finish(self) -> ThreadLog:
        log = self._log
        log.calls = self._replies.calls()
        if self._unanswered and (call := unanswered_call(self._unanswered)):
            log.calls.append(call)
        if self._times:
            log.opened = utc(self._times[0])
            log.started = utc(min(self._times))
            log.ended = utc(max(self._times))
        if not self._has_requests:  # no request is logged here at all, so the lack of one shows nothing
            log.inherited_until = None
        log.status = log.status or COMPLETED.status
        return log


def _ending_of_error(row: Row, message: Message) -> Ending:
    """For a row with `isApiErrorMessage`. Older versions give nothing but its text."""
    text = bytes(memoryview(message.content)[:1000]).decode(errors="replace")
    if message.stop_reason == "refusal":
        return REFUSAL
    if row.error == "max_output_tokens":
        return OUTPUT_LIMIT
    if row.error == "billing_error":
        return QUOTA
    if row.error == "rate_limit" or row.api_error_status == 429:
        return quota_in(text) or RATE_LIMIT
    if row.error == "authentication_failed" or row.api_error_status in (401, 403):
        return LOGIN
    if row.error == "server_error":
        return PROVIDER
    return own_failure_in(text) or quota_in(text) or PROVIDER


def _is_denied_edit(result: Message, latest_replies: Iterable[Raw], permission_mode: str | None) -> bool:
    """For the result of a tool call that was refused. A shell command counts where the mode allows no edit at all."""
    refused_ids = [block.get("tool_use_id") for block in _blocks(result.content)]
    for reply in latest_replies:
        for block in _blocks(reply):
            if block.get("type") == "tool_use" and block.get("id") in refused_ids:
                is_shell = block.get("name") == "Bash"
                return block.get("name") in _EDITING_TOOLS or (is_shell and permission_mode not in _MODES_THAT_EDIT)
    return permission_mode not in _MODES_THAT_EDIT


def _blocks(content: Raw) -> list[dict[str, Any]]:
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return msgspec.json.decode(content, type=list[dict[str, Any]])
    return []


def _parents_bills(path: Path, fork: ThreadLog) -> list[Bill]:
    """A fork's total includes its parent's. It does not name its parent, but both began to count at one time."""
    counting_since = fork.bills[0].counting_since
    inherited = [call.key for call in fork.calls if call.at == fork.inherited_until]
    if counting_since is None or not inherited:
        return []
    mark = b"%d" % round(counting_since.timestamp() * 1000)
    for other in path.parent.glob("*.jsonl"):
        with suppress(OSError, InputError):
            if other != path and mark in _end_of(other):
                for log in _threads_in(other, []):
                    if _made_the_call(log, inherited[-1]):
                        return log.bills
    return []


def _made_the_call(log: ThreadLog, key: int) -> bool:
    """Whether a thread holds a call as its own, and not as a copy."""
    copies_end = log.inherited_until or EARLIEST
    return any(call.key == key and call.at and call.at > copies_end for call in log.calls)


def _end_of(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _END_BYTES))
        return file.read()
