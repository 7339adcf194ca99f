"""gptme logs: `<logs>/<name>/conversation.jsonl`. The folder's name is the session id."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from effortgate.tracking.basics.home import data_folder
from effortgate.tracking.basics.json_lines import typed_rows
from effortgate.tracking.basics.names import canonical_effort
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.times import utc
from effortgate.tracking.formats.findings import Finding, Options, Reader
from effortgate.tracking.harnesses.threads import Call, Cost, Count, ThreadLog

HARNESS = "gptme"
LOG_NAME = "conversation.jsonl"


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


class _Row(Struct):
    role: str | None = None
    timestamp: datetime | None = None
    metadata: _Metadata | None = None


_decoder = msgspec.json.Decoder(_Row)


def read(path: Path, options: Options) -> Iterator[Finding]:
    folder = path.resolve().parent
    if folder.name in ("branches", "views") and (folder.parent / LOG_NAME).exists():
        yield Notice("is a branch or view of a gptme conversation, which is read from its own file", refused=False)
        return
    problems: list[Notice] = []
    log = ThreadLog(HARNESS, folder.name if path.name.startswith("conversation.") else path.stem, metered=False)
    for row in typed_rows(path, _decoder, lambda row: row.get("role") == "assistant", problems):
        if row.timestamp:
            utc(row.timestamp)
            log.saw(row.timestamp.astimezone(UTC))  # gptme writes local time
        if row.role == "assistant" and (meta := row.metadata):
            usage = meta.usage or meta
            log.metered |= any(n is not None for n in (usage.input_tokens, usage.output_tokens, meta.cost))
            log.calls.append(
                Call(
                    meta.model,
                    canonical_effort(meta.reasoning_effort),
                    usage.input_tokens or 0,
                    usage.output_tokens or 0,
                    usage.cache_read_tokens or 0,
                    usage.cache_creation_tokens or 0,
                    reported_cost=meta.cost or None,  # gptme writes 0 for a model that it has no price for
                )
            )
    yield log
    yield from problems


def recognises(row: dict[str, Any]) -> bool:
    return {"role", "content", "timestamp"} <= row.keys()


def usual_files(session_id: str) -> Iterator[Path]:
    folder = Path(os.environ.get("GPTME_LOGS_HOME") or data_folder("gptme") / "logs").expanduser()
    return folder.glob(f"{session_id}/{LOG_NAME}")


READER = Reader(recognises, read, usual_files=usual_files)
