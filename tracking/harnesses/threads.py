"""What a transcript holds: threads of calls to a model."""

import hashlib
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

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
