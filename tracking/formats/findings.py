"""What a reader can find in a file, and what a reader is."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.harnesses.reading import no_companions
from effortgate.tracking.harnesses.threads import ThreadLog
from effortgate.tracking.sessions.record import Record


class Statement(Struct, tag=True):
    """What a row of a table, or a trial's result, says about a session."""

    harness: str | None
    session_id: str
    fields: dict[str, Any]
    """Checked by `values.checked`."""
    line: int | None = None
    recorded_at: str | None = None
    """Stands in for the end time where nothing better is known."""
    transcript: str | None = None
    """A transcript whose session this is."""
    formerly: str | None = None
    """The id that the session had before it was tied to its transcript."""
    record: Record | None = None
    """The whole record, from an export."""
    priced: bool = False
    """Whether the export's cost was priced from tokens."""
    loose_id: str | None = None
    """The column of the id, where its name does not say that it is a session's."""
    anonymous: bool = False
    """Whether the id was made from the row's content."""


class Source(Struct, tag=True):
    """Another file that the findings depend on."""

    path: str


Finding = ThreadLog | Statement | Notice | Source


class Options(NamedTuple):
    """What the user said about the tables to import."""

    columns: Mapping[str, str] = {}
    date_order: str | None = None


class Reader(NamedTuple):
    """How to read the files of one format."""

    recognises: Callable[[dict[str, Any]], bool]
    """Whether one JSON object from the start of a file shows the file to be of this format."""
    read: Callable[[Path, Options], Iterator[Finding]]
    is_transcript: bool = True
    companions: Callable[[Path], Iterable[Path]] = no_companions
    """The files of a transcript's subagents."""
