"""Logs that effortgate cannot read. They are named and skipped, as their messages would otherwise pass for sessions."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.text_files import read_text
from effortgate.tracking.formats.tables.columns import TASK, field_alone

_Row = Mapping[str, Any]

_SPEAKERS = ("user", "assistant", "system", "tool", "model", "human", "ai")
_EVENT_KEYS = ("type", "kind", "event")
_EVENT = re.compile(
    r"user|assistant|message|(?:tool|function)[._-]?(?:use|call|result)\w*"
    r"|(?:session|thread|turn|step|item|message)[._-](?:start|end|complete|finish|meta)\w*",
    re.I,
)
_BODIES = ("message", "payload", "item")
_AIDERS_HEADING = "# aider chat started at "


class OtherLogError(InputError):
    """A file is an agent's log, but of no harness that is known."""


def _has(*keys: str) -> Callable[[_Row], bool]:
    return lambda row: all(key in row for key in keys)


def _is_qwens(row: _Row) -> bool:
    message = row.get("message")
    return "parentUuid" in row and ("systemPayload" in row or (isinstance(message, dict) and "parts" in message))


_SIGNS: tuple[tuple[str, Callable[[_Row], bool]], ...] = (
    ("a log of Antigravity", _has("step_index", "source", "type", "created_at")),
    ("a log of Gemini CLI", _has("sessionId", "projectHash")),
    ("a log of Gemini CLI", _has("sessionId", "messageId", "type", "message")),
    ("a log of Hermes", _has("role", "tool_name", "display_kind")),
    ("a log of Hermes", lambda row: row.get("role") == "session_meta"),
    ("a log of Kiro CLI", lambda row: row.get("kind") == "Prompt" and isinstance(row.get("data"), dict)),
    ("a log of Kiro CLI", _has("session_id", "session_state")),
    ("a log of Mistral Vibe", _has("role", "injected", "message_id")),
    ("a log of Qwen Code", _is_qwens),
    ("another program's copy of OpenCode's messages", _has("type", "_role", "_ts")),
    ("a Codex rollout in its earliest format, without tokens", lambda row: row.get("record_type") == "state"),
    ("the output of `codex exec --json`", lambda row: row.get("type") == "thread.started"),
    ("the output of `claude -p`", _has("type", "subtype", "session_id")),
)
"""Each log, and what shows it in one JSON object from its start."""


def refuse_other_log(row: _Row) -> None:
    """Raise OtherLogError if a JSON object from the start of a file shows whose log it is."""
    for what, shows in _SIGNS:
        if shows(row):
            raise OtherLogError(f"is {what}, which effortgate cannot read")


def refuse_log_in_markdown(path: Path) -> None:
    """Raise OtherLogError for a log that would pass for a journal."""
    if read_text(path).lstrip().startswith(_AIDERS_HEADING):
        raise OtherLogError("is a log of aider, which effortgate cannot read")


def refuse_conversation(rows: Iterable[_Row], chosen: Mapping[str, str]) -> None:
    """Raise OtherLogError if any of a table's first rows is a message. `chosen` is what `--column` said."""
    if any(is_message(row, chosen) for row in rows):
        raise OtherLogError("is a log of messages or events; if it is a table of results, pass --column reward=NAME")


def is_message(row: _Row, chosen: Mapping[str, str]) -> bool:
    """Whether a row is one message or event of a conversation, whoever wrote it."""
    has_speaker = row.get("role") in _SPEAKERS
    has_body = "type" in row and any(isinstance(row.get(key), dict) for key in _BODIES)
    is_event = any(isinstance(kind := row.get(key), str) and _EVENT.fullmatch(kind) for key in _EVENT_KEYS)
    return (has_speaker or has_body or is_event) and not _is_a_result(row, chosen)


def _is_a_result(row: _Row, chosen: Mapping[str, str]) -> bool:
    """A benchmark may have tasks of the type `tool_use`. A tool's `success` does not come with a task or an arm."""
    fields = {field_alone(header, chosen) for header in row}
    was_named = "reward" in (*chosen, *chosen.values())
    return "reward" in fields and (was_named or not fields.isdisjoint((TASK, "model", "effort")))
