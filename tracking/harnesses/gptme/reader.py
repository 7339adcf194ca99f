"""Reading a gptme conversation."""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
from msgspec import Struct

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.json_lines import first_object, loads, typed_rows
from effortgate.tracking.basics.names import canonical_effort
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.times import utc
from effortgate.tracking.basics.values import MAX_NAME
from effortgate.tracking.harnesses.endings import (
    CAP,
    COMPLETED,
    LOGIN,
    PROVIDER,
    RATE_LIMIT,
    Ending,
    own_failure_in,
    quota_in,
)
from effortgate.tracking.harnesses.threads import (
    LONG_PAUSE,
    UNLOGGED_COMPACTION,
    Call,
    Cost,
    Count,
    ThreadLog,
    call_key,
)

_OTHER_HISTORIES = ("lossless.jsonl", "branches/*.jsonl", "views/*.jsonl")
_LESSONS_HEADING = re.compile(r"^(?:<[\w-]+>\s*)?# Relevant Lessons")
_LESSON_PATH = re.compile(r"^\*Path: (.{1,4096})\*$", re.M)


class _Usage(Struct):
    input_tokens: Count = None
    output_tokens: Count = None
    cache_read_tokens: Count = None
    cache_creation_tokens: Count = None


class _Metadata(_Usage):
    """Older logs have the counts here, and newer ones under `usage`."""

    model: str | None = None
    cost: Cost = None
    reasoning_effort: str | None = None
    usage: _Usage | None = None
    error_class: str | None = None
    max_steps_stop: bool | None = None


class _Row(Struct):
    role: str | None = None
    content: Any = None
    timestamp: datetime | None = None
    metadata: _Metadata | None = None


_decoder = msgspec.json.Decoder(_Row)


def read(path: Path, log_name: str) -> Iterator[ThreadLog | Notice]:
    folder = path.resolve().parent
    is_the_log = path.name.startswith("conversation.")
    if folder.name in ("branches", "views") and (folder.parent / log_name).exists():
        yield Notice("is a branch or view of a gptme conversation, which is read from its own file", refused=False)
        return
    if not is_the_log and (folder / log_name).exists():
        yield Notice(f"is a side file of a gptme conversation, which is read from {log_name}", refused=False)
        return
    notices: list[Notice] = []
    log = ThreadLog("gptme", folder.name if is_the_log else path.stem, metered=False, shared_calls=True)
    for row in typed_rows(path, _decoder, lambda row: row.get("role") == "assistant", notices):
        _take(log, row)
    if not (is_the_log or log.calls):
        raise InputError(
            "is not a known transcript: it holds messages, but neither its name nor a reply is gptme's", path
        )
    log.opened = log.started
    log.project = _workspace(folder)
    log.lessons = sorted(set(log.lessons))
    if is_the_log:
        _add_dropped_replies(log, folder)
        if (events := folder / "compaction.jsonl").is_file() and first_object(events, _is_unlogged_summary, 10_000):
            log.cost_doubt = UNLOGGED_COMPACTION
        if parent := _parent_of(folder):
            log.session_id, log.name, log.main, log.parent = parent, folder.name, False, parent
    yield log
    yield from notices


def companions(path: Path, log_name: str) -> Iterator[Path]:
    """The logs of a conversation's subagents, and of theirs. They lie beside its own folder."""
    folder = path.resolve().parent
    parents = {other: _parent_of(other) for other in folder.parent.glob("subagent-*") if other != folder}
    family = [folder.name] if path.name == log_name else []
    for name in family:
        for other in [other for other, parent in parents.items() if parent == name]:
            del parents[other]
            family.append(other.name)
            yield from other.glob(log_name)


def _parent_of(folder: Path) -> str | None:
    """The id of the conversation that started this one as its subagent."""
    try:
        parent = loads((folder / "subagent-meta.json").read_bytes())["parent_logdir"]
        name = PurePosixPath(parent.replace("\\", "/")).name
    except (OSError, ValueError, InputError, KeyError, TypeError, AttributeError):
        return None
    return name if name not in ("", folder.name) else None


def _add_dropped_replies(log: ThreadLog, folder: Path) -> None:
    """An undo, an edit or a compaction takes replies out of the log, and another branch never puts its own in."""
    known = {(call.at, call.prompt_size, call.output) for call in log.calls}  # a copy's text may have been shortened
    for path in sorted(path for pattern in _OTHER_HISTORIES for path in folder.glob(pattern)):
        history = ThreadLog(log.harness, log.session_id, metered=False)
        with suppress(OSError, InputError):
            for row in typed_rows(path, _decoder, lambda row: False, []):
                _take(history, row)
        for call in history.calls:
            if call.at and (call.prompt_size or call.output) and (call.at, call.prompt_size, call.output) not in known:
                known.add((call.at, call.prompt_size, call.output))
                log.calls.append(call)
                log.metered = True
                log.saw(call.at)


def _is_unlogged_summary(event: dict[str, Any]) -> bool:
    """An automatic summary is a reply like any other, unless the provider made it or it was made in parts."""
    method = event.get("method")
    return method in ("native", "chunked") or (method == "summarize" and event.get("trigger") == "manual")


def _workspace(folder: Path) -> str | None:
    """The folder that the conversation worked in, from the settings that gptme keeps beside its log."""
    try:
        workspace = tomllib.loads((folder / "config.toml").read_text(encoding="utf-8"))["chat"]["workspace"]
        return os.path.expanduser(workspace) or None
    except (OSError, ValueError, RecursionError, KeyError, TypeError):
        return None


def _take(log: ThreadLog, row: _Row) -> None:
    at = None
    if row.timestamp:
        utc(row.timestamp)  # refuses a time that is out of range
        at = row.timestamp.astimezone(UTC)  # gptme writes most times as local
        if log.calls and log.ended and (row.role == "user" or at - log.ended > LONG_PAUSE):
            log.note_pause(log.ended, at)
        log.saw(at)
    meta, text = row.metadata, row.content if isinstance(row.content, str) else ""
    if row.role == "assistant":
        log.end_with(COMPLETED)
        if meta:
            usage = meta.usage or meta
            log.metered |= any(n is not None for n in (usage.input_tokens, usage.output_tokens, meta.cost))
            # A reply has no id, but a fork or a copy repeats its time, counts and text exactly.
            where = row.timestamp or f"{log.session_id} {len(log.calls)}"
            identity = ascii([str(where), usage.input_tokens, usage.output_tokens, text])
            log.calls.append(_call(meta, usage, call_key(identity), at))
    elif meta and meta.error_class:
        log.end_with(_ending_of(meta.error_class, text[:2000]))
    elif meta and meta.max_steps_stop:
        log.end_with(CAP)
    elif row.role == "system" and _LESSONS_HEADING.match(text):
        log.lessons += [name for path in _LESSON_PATH.findall(text) if (name := _lesson_name(path))]


def _call(meta: _Metadata, usage: _Usage, key: int, at: datetime | None) -> Call:
    return Call(
        meta.model,
        canonical_effort(meta.reasoning_effort),
        usage.input_tokens or 0,
        usage.output_tokens or 0,
        usage.cache_read_tokens or 0,
        usage.cache_creation_tokens or 0,
        reported_cost=meta.cost or None,  # gptme writes 0 for a model that it has no price for
        key=key,
        at=at,
    )


def _lesson_name(path: str) -> str:
    """As a lesson's file is named elsewhere: without `.md`. Every skill's file has one name, so it keeps its folder."""
    file = PurePosixPath(path.replace("\\", "/"))
    name = f"{file.parent.name}/{file.stem}" if file.stem == "SKILL" else file.stem
    return name.replace("\0", "").strip()[:MAX_NAME]


def _ending_of(error_class: str, message: str) -> Ending:
    """gptme picks the class by looking for digits in the message, so a count of tokens can pass for a 401."""
    if error_class == "rate_limit":
        return quota_in(message) or RATE_LIMIT
    return own_failure_in(message) or quota_in(message) or (LOGIN if error_class == "auth_error" else PROVIDER)
