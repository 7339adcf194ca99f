"""The formats that effortgate reads. A format is told by a file's content, never by its name."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.json_lines import chunks, first_object, load_document, objects
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.formats import gptme_sessions
from effortgate.tracking.formats.findings import Finding, Options, Reader
from effortgate.tracking.formats.harbor import atif
from effortgate.tracking.formats.tables import table
from effortgate.tracking.formats.tables.columns import header_score
from effortgate.tracking.harnesses.harness import Harness
from effortgate.tracking.harnesses.reading import TranscriptReader
from effortgate.tracking.harnesses.registry import known_harnesses

READERS = (
    gptme_sessions.READER,
    atif.READER,
    atif.TRIAL_READER,
)
"""To add a format that is no harness's own, write a module with a `Reader` and list it here."""

_UNKNOWN = "is not a known transcript, nor a table with a reward, model, effort or cost column (see --column)"

_ReadTable = Callable[[Path, Options], Iterator[Finding]]


def reader_for(path: Path, options: Options) -> Reader:
    """Raises InputError for a file of no known format, and OSError for one that cannot be read."""
    head = _head_of_text_file(path)
    first_line = head.partition(b"\n")[0].strip()
    is_array = head.startswith(b"[") and head[1:].lstrip()[:1] in b"{[]"
    if is_array or first_line == b"{":
        return _reader_of_document(path, options)
    if head.startswith(b"{") or b'\n{"' in head:
        return _reader_of_json_lines(path, options)
    return _table_reader(table.read_delimited)


def usual_files() -> Iterator[Path]:
    """Every transcript in the folders where the harnesses keep them."""
    for harness in known_harnesses():
        if harness.reader:
            yield from harness.reader.usual_files("*", os.environ)


def _head_of_text_file(path: Path) -> bytes:
    with closing(chunks(path, 4096)) as content:  # type: ignore[type-var]
        head = next(content, b"").lstrip()
    if not head:
        raise InputError("is empty", path)
    if head.startswith(b"PK\x03\x04"):
        raise InputError("is a workbook or an archive; save the sheet as CSV", path)
    if head.startswith(b"PAR1") or head.count(b"\0") > len(head) / 10:
        raise InputError("is not a text file", path)
    return head


def _reader_of_document(path: Path, options: Options) -> Reader:
    document = load_document(path)
    row = document[0] if isinstance(document, list) and document else document
    if isinstance(row, dict) and (reader := _recognise(row, options, table.read_json)):
        return reader
    raise InputError(_UNKNOWN, path)


def _reader_of_json_lines(path: Path, options: Options) -> Reader:
    row = first_object(path, lambda row: _recognise(row, options, table.read_json_lines))
    if row and (reader := _recognise(row, options, table.read_json_lines)):
        return reader
    line, first = next(objects(path))
    if isinstance(first, Notice):
        raise InputError(first.reason, path, line)
    raise InputError(_UNKNOWN, path)


def _recognise(row: dict[str, Any], options: Options, read_table: _ReadTable) -> Reader | None:
    """The reader that one JSON object from the start of a file calls for."""
    for reader in _all_readers(known_harnesses()):
        if reader.recognises(row):
            return reader
    # Rows with a `type` and a body are some agent's event stream, whose text must not become tags.
    is_event = "type" in row and row.keys() & {"message", "payload", "subtype", "item"}
    if not is_event and header_score(row, options.columns):
        return _table_reader(read_table)
    return None


def _table_reader(read: _ReadTable) -> Reader:
    return Reader(lambda row: True, read, is_transcript=False)


@cache
def _all_readers(harnesses: tuple[Harness, ...]) -> tuple[Reader, ...]:
    return *(_as_format(harness.reader) for harness in harnesses if harness.reader), *READERS


def _as_format(reader: TranscriptReader) -> Reader:
    return Reader(reader.recognises, lambda path, options: reader.read(path), companions=reader.companions)
