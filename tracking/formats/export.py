"""Sessions as CSV, JSON Lines or Parquet. The first two carry each whole record, so they import back unchanged."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import IO, Any

import msgspec

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.text_files import atomic_file

FORMATS = ("csv", "jsonl", "parquet")
_RECORD = "effortgate_record"
_TEXTS = ["session_id", "harness", "model", "effort", "effort_source", "selected_effort", "arm", "category", "status"]
_NUMBERS = ["reward", "cost_usd", "duration_s"]
_COUNTS = ["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"]
_TIMES = ["started_at", "ended_at"]
_MORE_TEXTS = ["reward_source", "cost_source", "lessons", "assignment", "journal_path", "guard_verdict"]
COLUMNS = [*_TEXTS, *_NUMBERS, *_COUNTS, *_TIMES, *_MORE_TEXTS]
_FORMULA_START = ("=", "+", "-", "@", "\t", "\r", "\n", "'", "＝", "＋", "－", "＠")

Stored = Callable[[], Iterable[tuple[bytes, bytes]]]
"""Gives each session's JSON and its record, as often as it is called."""


def guard(value: object) -> object:
    """Keep a spreadsheet from running text as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_START) else value


def unguard(value: str) -> str:
    """The text as it was before `guard`."""
    return value[1:] if value.startswith("'") and value[1:].startswith(_FORMULA_START) else value


def flatten(session: dict[str, Any]) -> dict[str, Any]:
    """One column for each plain field, and `tag:NAME` for each tag."""
    row = {name: session[name] for name in COLUMNS}
    row["lessons"] = "|".join(session["lessons"]) or None
    return row | {f"tag:{name}": value for name, value in session["tags"].items()}


def write_export(stored: Stored, output: Path | IO[bytes], file_format: str | None) -> int:
    """Write all sessions, by default in the format of the path's suffix, and return their number."""
    suffix = output.suffix.lower().removeprefix(".").replace("ndjson", "jsonl") if isinstance(output, Path) else ""
    file_format = values.choice(file_format or suffix or "csv", "format", FORMATS)
    if not isinstance(output, Path):
        return _write(stored, output, file_format)
    try:
        with atomic_file(output) as file:
            return _write(stored, file, file_format)
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror or error}", output) from None


def _write(stored: Stored, file: IO[bytes], file_format: str) -> int:
    if file_format == "jsonl":
        return _write_json_lines(stored, file)
    names = {name for session, _ in stored() for name in msgspec.json.decode(session, type=_Tagged).tags}
    columns = [*COLUMNS, *(f"tag:{name}" for name in sorted(names))]
    rows = (flatten(msgspec.json.decode(session)) | {_RECORD: record.decode()} for session, record in stored())
    if file_format == "csv":
        return _write_csv(rows, columns, file)
    return _write_parquet(rows, columns, file)


class _Tagged(msgspec.Struct):
    tags: dict[str, str]


def _write_json_lines(stored: Stored, file: IO[bytes]) -> int:
    count = 0
    for session, record in stored():
        file.write(b'%s,"%s":%s}\n' % (session[:-1], _RECORD.encode(), record))
        count += 1
    return count


def _write_csv(rows: Iterator[dict[str, Any]], columns: list[str], file: IO[bytes]) -> int:
    text = io.TextIOWrapper(file, encoding="utf-8", newline="")
    # Every text is quoted, so that a spreadsheet which splits at semicolons finds no formula inside one.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow([*columns, _RECORD])
    count = 0
    for row in rows:
        writer.writerow([guard(row.get(name)) for name in (*columns, _RECORD)])
        count += 1
    text.detach()
    return count


def _write_parquet(rows: Iterator[dict[str, Any]], columns: list[str], file: IO[bytes]) -> int:
    import pyarrow as pa
    import pyarrow.parquet as pq

    types = {
        **dict.fromkeys(_NUMBERS, pa.float64()),
        **dict.fromkeys(_COUNTS, pa.int64()),
        **dict.fromkeys(_TIMES, pa.timestamp("us", "UTC")),
    }
    schema = pa.schema([(name, types.get(name, pa.string())) for name in columns])
    count = 0
    with pq.ParquetWriter(file, schema) as writer:
        while batch := list(islice(rows, 20_000)):
            for row in batch:
                row.update({name: row[name] and datetime.fromisoformat(row[name]) for name in _TIMES})
            writer.write_table(pa.Table.from_pylist(batch, schema))
            count += len(batch)
    return count
