"""gptme logs: `<logs>/<name>/conversation.jsonl`. The folder's name is the session id."""

from collections.abc import Iterator, Mapping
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
from effortgate.tracking.harnesses.gptme import HARNESS
from effortgate.tracking.harnesses.reading import TranscriptReader
from effortgate.tracking.harnesses.threads import Call, Cost, Count, ThreadLog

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


def read(path: Path) -> Iterator[ThreadLog | Notice]:
    folder = path.resolve().parent
    if folder.name in ("branches", "views") and (folder.parent / LOG_NAME).exists():
        yield Notice("is a branch or view of a gptme conversation, which is read from its own file", refused=False)
        return
    notices: list[Notice] = []
    session_id = folder.name if path.name.startswith("conversation.") else path.stem
    log = ThreadLog(HARNESS.name, session_id, metered=False)
    for row in typed_rows(path, _decoder, lambda row: row.get("role") == "assistant", notices):
        if row.timestamp:
            utc(row.timestamp)  # refuses a time that is out of range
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
    yield from notices


def recognises(row: dict[str, Any]) -> bool:
    return {"role", "content", "timestamp"} <= row.keys()


def usual_files(session_id: str, environment: Mapping[str, str]) -> Iterator[Path]:
    folder = Path(environment.get("GPTME_LOGS_HOME") or data_folder("gptme") / "logs").expanduser()
    return folder.glob(f"{session_id}/{LOG_NAME}")


READER = TranscriptReader(recognises, read, usual_files)
