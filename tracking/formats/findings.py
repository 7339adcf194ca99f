"""What a reader can find in a file, and what a reader is."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.harnesses.threads import ThreadLog
from effortgate.tracking.sessions.record import Record, SessionKey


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
    replaces: SessionKey | None = None
    """The session that the same row gave when its table was last read."""

    @property
    def bears_on_a_journal(self) -> bool:
        return "journal_path" in self.fields or "blocked_rate" in self.fields


class Source(Struct, tag=True):
    """Another file that the findings depend on."""

    path: str


Finding = ThreadLog | Statement | Notice | Source


class Options(NamedTuple):
    """What the user said about the files to read. `importing.options.reading_options` checks it and makes one."""

    columns: Mapping[str, str] = {}
    """Fields to the names of their columns; or columns to `tag` or `ignore`."""
    date_order: str | None = None
    set_fields: Mapping[str, str] = {}
    """Values for the rows that lack their own, by the name of the field or as `tag:NAME`."""
    reward_scale: tuple[float, float] | None = None
    """The scores that become the rewards 0 and 1."""
    split_effort: bool = False
    join: bool = False
    """Whether rows without ids that equal another table's are the same sessions."""
    category: str | None = None
    harness: str | None = None


class Reader(NamedTuple):
    """How to read the files of one format."""

    recognises: Callable[[dict[str, Any]], bool]
    """Whether one JSON object from the start of a file shows the file to be of this format."""
    read: Callable[[Path, Options], Iterator[Finding]]
    is_transcript: bool = True
    companions: Callable[[Path], Iterable[Path]] = lambda transcript: ()
    """The files of a transcript's subagents."""
