"""The formats that effortgate reads. A format is told by a file's content, never by its name."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.json_lines import chunks, first_object, load_document, objects
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.formats import gptme_sessions
from effortgate.tracking.formats.findings import Options, Reader
from effortgate.tracking.formats.harbor import atif
from effortgate.tracking.formats.tables import table
from effortgate.tracking.formats.tables.columns import header_score
from effortgate.tracking.harnesses.claude_code import reader as claude_code
from effortgate.tracking.harnesses.codex import reader as codex
from effortgate.tracking.harnesses.gptme import reader as gptme

READERS = (
    claude_code.READER,
    codex.READER,
    gptme.READER,
    gptme_sessions.READER,
    atif.READER,
    atif.TRIAL_READER,
)
"""To add a format, write a module with a `Reader` and list it here."""

_UNKNOWN = "is not a known transcript, nor a table with a reward, model, effort or cost column (see --column)"


def reader_for(path: Path, options: Options) -> Reader:
    """Raises InputError for a file of no known format, and OSError for one that cannot be read."""

    def recognise(row: dict[str, Any], read_table: Any) -> Reader | None:
        for reader in READERS:
            if reader.recognises(row):
                return reader
        # Rows with a `type` and a body are some agent's event stream, whose text must not become tags.
        is_event = "type" in row and row.keys() & {"message", "payload", "subtype", "item"}
        if not is_event and header_score(row, options.columns):
            return Reader(bool, read_table, is_transcript=False)
        return None

    with closing(chunks(path, 4096)) as content:  # type: ignore[type-var]
        head = next(content, b"").lstrip()
    if not head:
        raise InputError("is empty", path)
    if head.startswith(b"PK\x03\x04"):
        raise InputError("is a workbook or an archive; save the sheet as CSV", path)
    if head.startswith(b"PAR1") or head.count(b"\0") > len(head) / 10:
        raise InputError("is not a text file", path)
    first_line = head.partition(b"\n")[0].strip()
    is_document = head.startswith(b"[") and head[1:].lstrip()[:1] in b"{[]"
    if is_document or first_line == b"{":
        document = load_document(path)
        row = document[0] if isinstance(document, list) and document else document
        if isinstance(row, dict) and (found := recognise(row, table.read_json)):
            return found
        raise InputError(_UNKNOWN, path)
    if head.startswith(b"{") or b'\n{"' in head:
        row = first_object(path, lambda row: recognise(row, table.read_json_lines))
        if row and (found := recognise(row, table.read_json_lines)):
            return found
        line, first = next(objects(path))
        if isinstance(first, Notice):
            raise InputError(first.reason, path, line)
        raise InputError(_UNKNOWN, path)
    return Reader(bool, table.read_delimited, is_transcript=False)


def usual_files(session_id: str = "*") -> Iterator[Path]:
    """Transcripts in the folders where the harnesses keep them."""
    for reader in READERS:
        yield from reader.usual_files(session_id)
