"""Reading OpenCode's database. A subagent is a session with a parent, and a fork a copy under new ids."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct, field

from effortgate.tracking.basics.databases import read_database
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.json_lines import MAX_WARNINGS
from effortgate.tracking.basics.names import canonical_effort
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.harnesses import endings
from effortgate.tracking.harnesses.harness import Words
from effortgate.tracking.harnesses.threads import Call, Cost, Count, ThreadLog, call_key

_BY_ERROR_NAME = {
    "MessageAbortedError": endings.INTERRUPTED,
    "MessageOutputLengthError": endings.OUTPUT_LIMIT,
    "ContextOverflowError": endings.FULL_CONTEXT,
    "ContentFilterError": endings.REFUSAL,
    "ProviderAuthError": endings.LOGIN,
}
_BY_FINISH = {"length": endings.OUTPUT_LIMIT, "content-filter": endings.REFUSAL}
_NAMED = (
    "SELECT id FROM session WHERE id = :name OR substr(title, -length(:name) - 1) = ' ' || :name ORDER BY id = :name"
)
_MESSAGES = "SELECT id, CAST(data AS BLOB) FROM message WHERE session_id = ? ORDER BY time_created, id"
_EDITING_TOOLS = ("edit", "write", "multiedit", "patch", "apply_patch")
_REFUSED_TOOLS = """
    SELECT json_extract(data, '$.tool') FROM part WHERE session_id = ? AND instr(data, '"error"') AND json_valid(data)
    AND json_extract(data, '$.state.error') LIKE 'The user %' AND json_extract(data, '$.state.time.start') >= ?
"""
_TEXTS = """
    SELECT json_extract(message.data, '$.role'), json_extract(part.data, '$.text')
    FROM message JOIN part ON part.message_id = message.id
    WHERE message.session_id = ? AND json_extract(part.data, '$.type') = 'text' ORDER BY message.time_created, part.id
"""

_Milliseconds = Annotated[float, Meta(ge=0, le=1e13)]


class _Session(NamedTuple):
    id: str
    parent_id: str | None
    directory: str | None
    version: str | None
    time_created: int


class _Time(Struct, gc=False):
    created: _Milliseconds
    completed: _Milliseconds | None = None


class _Cache(Struct, gc=False):
    read: Count = None
    write: Count = None


class _Tokens(Struct, gc=False):
    total: Count = None
    input: Count = None
    output: Count = None
    reasoning: Count = None
    cache: _Cache = field(default_factory=_Cache)


class _Error(Struct, gc=False):
    name: str = ""
    data: dict[str, Any] = {}


class _Message(Struct, gc=False):
    role: str
    time: _Time
    mode: str | None = None
    variant: str | None = None
    cost: Cost = None
    tokens: _Tokens = field(default_factory=_Tokens)
    model: str | None = field(name="modelID", default=None)
    provider: str | None = field(name="providerID", default=None)
    finish: str | None = None
    error: _Error | None = None


_decode = msgspec.json.Decoder(_Message).decode


def read(path: Path) -> Iterator[ThreadLog | Notice]:
    """A whole database, or `DATABASE/NAME`: the session of that id or with that end to its title, and its subagents."""
    if path.is_file():
        return iter(read_database(path, lambda db: _findings(db, None)))
    return iter(read_database(path.parent, lambda db: _findings(db, path.name)))


def holds(database: Path, name: str) -> bool:
    with suppress(InputError, OSError):
        return read_database(database, lambda db: _id_of(db, name)) is not None
    return False


def conversation(path: Path) -> Iterator[Words]:
    if not path.is_file():
        texts = read_database(path.parent, lambda db: db.execute(_TEXTS, (_id_of(db, path.name),)).fetchall())
        yield from (Words(role == "user", text) for role, text in texts)


def _id_of(db: sqlite3.Connection, name: str) -> str | None:
    found = db.execute(_NAMED, {"name": name}).fetchall()
    return found[-1][0] if found else None


def _findings(db: sqlite3.Connection, name: str | None) -> list[ThreadLog | Notice]:
    query = f"SELECT {', '.join(_Session._fields)} FROM session ORDER BY time_updated"
    sessions = {row[0]: _Session(*row) for row in db.execute(query)}
    roots = {session_id: _root_of(session_id, sessions) for session_id in sessions}
    if name is not None:
        if (named := _id_of(db, name)) is None:
            raise InputError(f"OpenCode's database has no session {quoted(name)}")
        roots = {session_id: root for session_id, root in roots.items() if root == roots[named]}
    notices: list[Notice] = []
    logs = []
    for session_id, root in roots.items():
        session = sessions[session_id]
        log = _thread_of(db, session, root, notices)
        if name is not None:  # the tools' results are most of the database, so an import of all of it leaves them out
            _count_denials(db, session, log)
        if log.started:
            logs.append(log)
    return [*logs, *notices[:MAX_WARNINGS]]


def _count_denials(db: sqlite3.Connection, session: _Session, log: ThreadLog) -> None:
    """`opencode run` refuses whatever would take a question, and forbids its agent to ask one. A UI asks a person."""
    (rules,) = db.execute("SELECT permission FROM session WHERE id = ?", (session.id,)).fetchone()
    if '"question"' in str(rules):
        tools = [tool for (tool,) in db.execute(_REFUSED_TOOLS, (session.id, session.time_created))]
        log.denials, log.denied_edits = len(tools), sum(tool in _EDITING_TOOLS for tool in tools)


def _root_of(session_id: str, sessions: dict[str, _Session]) -> str:
    visited = set()
    while session_id in sessions and session_id not in visited and (parent := sessions[session_id].parent_id):
        visited.add(session_id)
        session_id = parent
    return session_id


def _thread_of(db: sqlite3.Connection, session: _Session, root: str, notices: list[Notice]) -> ThreadLog:
    is_main = session.id == root
    # As shared calls, those that an undo later deletes from the database stay in the ledger.
    log = ThreadLog("opencode", root, "main" if is_main else session.id, is_main, status="completed", shared_calls=True)
    log.project = log.workdir = session.directory
    log.client_version = session.version
    for message_id, data in db.execute(_MESSAGES, (session.id,)):
        try:
            message = _decode(data or b"")
        except (ValueError, RecursionError) as error:
            notices.append(Notice(f"the message {message_id} was left out: {error}"))
            continue
        if message.time.created < session.time_created:  # a fork's copies keep their times
            continue
        at = _moment(message.time.created)
        if message.role == "assistant":
            log.calls.append(_call(message, call_key(message_id), at))
            log.end_with(_ending_of(message))
        elif log.calls:
            log.note_pause(log.ended, at)
        log.saw(at)
        if message.time.completed:
            log.saw(_moment(message.time.completed))
    log.opened = log.started
    return log


def _moment(milliseconds: float) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def _call(message: _Message, key: int, at: datetime) -> Call:
    tokens = message.tokens
    model = f"{message.provider}/{message.model}" if message.provider and message.model else message.model
    call = Call(model, canonical_effort(message.variant), tokens.input or 0, tokens.output or 0, key=key, at=at)
    call.cache_read, call.cache_write = tokens.cache.read or 0, tokens.cache.write or 0
    if tokens.total != call.prompt_size + call.output:  # some versions count the reasoning as output already
        call.output += tokens.reasoning or 0
    call.reported_cost = message.cost or None  # 0 stands for a subscription, or for no price
    call.aside = message.mode == "compaction"
    return call


def _ending_of(reply: _Message) -> endings.Ending:
    if reply.error is None and not (reply.time.completed or reply.tokens.input or reply.tokens.output):
        return endings.INTERRUPTED  # OpenCode was killed, or is at it still
    if reply.error is None:
        return _BY_FINISH.get(reply.finish or "", endings.COMPLETED)
    details = reply.error.data
    return _BY_ERROR_NAME.get(reply.error.name) or endings.ending_of_error(
        str(details.get("message")), details.get("statusCode")
    )
