"""The formats that effortgate reads. A format is told by a file's content, never by its name."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from effortgate.tracking.basics.databases import SQLITE_MAGIC, tables_in, write_ahead_log
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.json_lines import ROWS_LOOKED_AT, chunks, first_objects, load_document, objects
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.text_files import NOT_TEXT
from effortgate.tracking.formats import gptme_sessions
from effortgate.tracking.formats.findings import Options, Reader, Source
from effortgate.tracking.formats.harbor import layout, trial
from effortgate.tracking.formats.other_logs import refuse_other_log
from effortgate.tracking.formats.tables.delimited import read_delimited
from effortgate.tracking.formats.tables.grid import NOT_A_TABLE, Grid
from effortgate.tracking.formats.tables.json_rows import are_rows, is_row, read_json, read_json_lines
from effortgate.tracking.formats.tables.typed import read_parquet, read_workbook
from effortgate.tracking.harnesses.harness import Harness
from effortgate.tracking.harnesses.registry import known_harnesses

READERS = (
    gptme_sessions.READER,
    trial.READER,
)
"""To add a format that is no harness's own, write a module with a `Reader` and list it here."""

_WORKBOOK_MAGIC = b"PK\x03\x04"
_OLD_WORKBOOK_MAGIC = b"\xd0\xcf\x11\xe0"
_PARQUET_MAGIC = b"PAR1"


class TableFormat(NamedTuple):
    """One of the ways in which a table is saved."""

    read_grid: Callable[[Path, Mapping[str, str]], Grid]
    """Takes the file, and what `--column` said."""


def format_of(path: Path, options: Options) -> Reader | TableFormat:
    """Raises InputError for a file of no known format, and OSError for one that cannot be read."""
    if layout.is_record_of_a_trial(path):  # a harness's log is then part of the trial, and no session of its own
        return trial.READER
    with closing(chunks(path, 4096)) as content:
        head = next(content, b"").lstrip()
    if not head:
        raise InputError("is empty", path)
    if head.startswith(SQLITE_MAGIC) and (reader := _reader_of_database(path)):
        return reader
    if head.startswith(_WORKBOOK_MAGIC):
        return TableFormat(read_workbook)
    if head.startswith(_PARQUET_MAGIC):
        return TableFormat(read_parquet)
    if head.startswith(_OLD_WORKBOOK_MAGIC):
        raise InputError("is an old or a password-protected workbook; save it as .xlsx or CSV", path)
    if head.count(b"\0") > len(head) / 10:
        raise InputError(NOT_TEXT, path)
    first_line = head.partition(b"\n")[0].strip()
    is_array = head.startswith(b"[") and head[1:].lstrip()[:1] in b"{[]"
    if is_array or first_line == b"{":
        return _format_of_document(load_document(path), options)
    if reader := _reader_of_first_line(first_line):  # most transcripts show their format at once
        return reader
    if head.startswith(b"{") or b'\n{"' in head:
        return _format_of_json_lines(path, options)
    return TableFormat(read_delimited)


def file_of(transcript: Path) -> Path:
    """The file that holds a transcript: itself, or the database of a path such as `opencode.db/SESSION`."""
    is_inside = not os.path.lexists(transcript) and os.path.isfile(transcript.parent)
    return transcript.parent if is_inside and _is_database(transcript.parent) else transcript


def _is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(SQLITE_MAGIC)) == SQLITE_MAGIC


def _reader_of_database(path: Path) -> Reader | None:
    tables = tables_in(path)
    harness = next((each for each in known_harnesses() if each.database and each.database.tables <= tables), None)
    if harness is None:
        return None
    latest_changes = Source(str(write_ahead_log(path)))
    return Reader(harness.recognises, lambda path, options: chain([latest_changes], harness.read(path)))


def _format_of_document(document: Any, options: Options) -> Reader | TableFormat:
    items = document[:ROWS_LOOKED_AT] if isinstance(document, list) else [document]
    rows = [item for item in items if isinstance(item, dict)]
    if reader := _reader_of(rows[:1], options):
        return reader
    if are_rows(rows, options.columns):
        return TableFormat(read_json)
    raise InputError(NOT_A_TABLE)


def _reader_of_first_line(line: bytes) -> Reader | None:
    try:
        row = msgspec.json.decode(line, type=dict[str, Any])
    except (ValueError, RecursionError):
        return None
    return next((reader for reader in _all_readers(known_harnesses()) if reader.recognises(row)), None)


def _format_of_json_lines(path: Path, options: Options) -> Reader | TableFormat:
    if reader := _reader_of(first_objects(path), options):
        return reader
    line, first = next(objects(path))
    if isinstance(first, Notice) and (document := _as_document(path)) is not None:
        return _format_of_document(document, options)
    if are_rows(list(first_objects(path)), options.columns):
        return TableFormat(read_json_lines)
    if isinstance(first, Notice):
        raise InputError(first.reason, path, line)
    raise InputError(NOT_A_TABLE)


def _as_document(path: Path) -> Any:
    """A first line that is no JSON may start one value that goes on over the others. None if it does not."""
    try:
        return load_document(path)
    except InputError:
        return None


def _reader_of(rows: Iterable[dict[str, Any]], options: Options) -> Reader | None:
    """The reader that a file's first JSON objects call for. Raises OtherLogError for a log that has none."""
    for row in rows:
        for reader in _all_readers(known_harnesses()):
            if reader.recognises(row):
                return reader
        refuse_other_log(row)
        if is_row(row, options.columns):
            break
    return None


@cache
def _all_readers(harnesses: tuple[Harness, ...]) -> tuple[Reader, ...]:
    return *(_as_format(harness) for harness in harnesses), *READERS


def _as_format(harness: Harness) -> Reader:
    return Reader(harness.recognises, lambda path, options: harness.read(path), companions=harness.companions)
