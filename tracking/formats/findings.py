"""What a reader can find in a file, and what a reader is."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from effortgate.tracking.sessions.record import Record

Count = Annotated[int, Meta(ge=0, le=10**12)] | None
Cost = Annotated[float, Meta(ge=0, le=1e9)] | None


class Call(Struct, array_like=True, gc=False):
    """One request to a model. The ledger stores its fields by position, so a new one goes last, with a default."""

    model: str | None
    effort: str | None
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    """The part of `cache_write` that was written for an hour."""
    reported_cost: float | None = None
    unused: None = None
    """A position that format 1 stores and never fills."""
    key: int = 0
    """Equal in every file that repeats the call."""
    at: datetime | None = None

    def keep_greatest(self, other: "Call") -> None:
        """Merge another row of the same reply: a streamed reply's counts grow from row to row."""
        self.input = max(self.input, other.input)
        self.output = max(self.output, other.output)
        self.cache_read = max(self.cache_read, other.cache_read)
        self.cache_write = max(self.cache_write, other.cache_write)
        self.cache_write_1h = max(self.cache_write_1h, other.cache_write_1h)
        self.effort = self.effort or other.effort


def call_key(identity: str) -> int:
    return int.from_bytes(hashlib.blake2b(identity.encode(), digest_size=8).digest(), signed=True)


class ThreadLog(Struct, tag="ThreadLog"):
    """One thread of a transcript: the main conversation, or a subagent's. The ledger stores its tag and field names."""

    harness: str
    session_id: str
    name: str = "main"
    main: bool = True
    calls: list[Call] = []
    opened: datetime | None = None
    """When the file was begun. History copied into it may be older."""
    started: datetime | None = None
    ended: datetime | None = None
    status: str | None = None
    project: str | None = None
    branch: str | None = None
    shared_calls: bool = False
    """Whether a call's key identifies it across all sessions."""
    parent: str | None = None
    """The name of the thread whose calls this one may replay."""
    copied: bool = False
    """Whether the file says that it is a fork."""
    metered: bool = True
    summed: bool = False
    """Whether its calls are totals, whose size says nothing about any one prompt."""

    def saw(self, moment: datetime) -> None:
        if self.started is None or moment < self.started:
            self.started = moment
        if self.ended is None or moment > self.ended:
            self.ended = moment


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


class Problem(Struct, tag=True):
    reason: str
    line: int | None = None
    refused: bool = True
    """False for a warning: the session is recorded all the same."""


class Source(Struct, tag=True):
    """Another file that the findings depend on."""

    path: str


Finding = ThreadLog | Statement | Problem | Source


class Options(NamedTuple):
    """What the user said about the tables to import."""

    columns: Mapping[str, str] = {}
    date_order: str | None = None


def _nothing(_: object) -> Iterable[Path]:
    return ()


class Reader(NamedTuple):
    recognises: Callable[[dict[str, Any]], bool]
    """Whether one JSON object from the start of a file shows the file to be of this format."""
    read: Callable[[Path, Options], Iterator[Finding]]
    is_transcript: bool = True
    usual_files: Callable[[str], Iterable[Path]] = _nothing
    """The files in the harness's own folders for a session id, which is a glob pattern."""
    companions: Callable[[Path], Iterable[Path]] = _nothing
    """The files of a transcript's subagents."""
