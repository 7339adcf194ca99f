"""What a transcript holds: threads of calls to a model."""

import hashlib
import struct
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Annotated

from msgspec import Meta, Struct

from effortgate.tracking.harnesses.endings import COMPLETED, Ending

READERS = 3
"""Raise this when a reader finds something else in the same file: the next import then reads every file again."""
TRACES = "traces"
"""The name of the thread that holds all that a session's OpenTelemetry traces show."""
LONG_PAUSE = timedelta(hours=1)
"""After this long with nothing written, whatever follows is a new turn."""
UNLOGGED_COMPACTION = "its context was compacted, and the client did not log what the summary cost"
"""A `cost_doubt`. That request holds the whole conversation, so it is among the dearest."""
_EMPTY_HASH = hashlib.blake2b(digest_size=8)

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
    """Keeps the later fields at their stored positions."""
    key: int = 0
    """Equal in every file that repeats the call."""
    at: datetime | None = None
    variant: str | None = None
    """What made it dearer or cheaper than standard, as `service_tier=priority` or `speed=fast,inference_geo=us`."""
    searches: int = 0
    """Web searches, which are billed by the request."""
    aside: bool = False
    """Whether it was made beside the work, as to an advisor, and so says nothing of the session's arm."""
    key_may_repeat: bool = False
    """Whether its id is so short that another session's reply may have it. Only one of the same time is then a copy."""

    @property
    def prompt_size(self) -> int:
        return self.input + self.cache_read + self.cache_write

    def keep_greatest(self, other: "Call") -> None:
        """Merge another row of the same reply: a streamed reply's counts grow from row to row."""
        if other.output > self.output:  # `max` takes five times as long, and this runs for every other row
            self.output = other.output
        if other.input > self.input:
            self.input = other.input
        if other.cache_read > self.cache_read:
            self.cache_read = other.cache_read
        if other.cache_write > self.cache_write:
            self.cache_write = other.cache_write
        if other.cache_write_1h > self.cache_write_1h:
            self.cache_write_1h = other.cache_write_1h
        if other.searches > self.searches:
            self.searches = other.searches
        if other.reported_cost and other.reported_cost > (self.reported_cost or 0.0):
            self.reported_cost = other.reported_cost
        self.effort = self.effort or other.effort
        self.variant = self.variant or other.variant


def call_key(identity: str) -> int:
    return call_keys([identity])[0]


def call_keys(identities: Iterable[str]) -> tuple[int, ...]:
    """Each identity's hash, as a number that SQLite can hold. Hashing many at once takes half the time."""
    hashes = []
    for identity in identities:
        hashed = _EMPTY_HASH.copy()
        hashed.update(identity.encode())
        hashes.append(hashed.digest())
    return struct.unpack(f">{len(hashes)}q", b"".join(hashes))


class Bill(Struct, gc=False):
    """A running total that the harness itself wrote, for the whole session with its subagents."""

    at: datetime | None
    """The time of the last message before it."""
    counting_since: datetime | None
    """When the harness began this total. A resumed or forked session carries it on."""
    by_model: list[Call]
    """`reported_cost` is None for a model that the harness had no price for."""


class Pause(Struct, array_like=True, gc=False):
    """The gap between two turns, and how the thread stood then."""

    ended: datetime
    resumed: datetime
    ending: Ending
    denied_edits: int = 0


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
    """The name of the thread that started it, or whose calls it may replay."""
    copied: bool = False
    """Whether the file says that it is a fork."""
    metered: bool = True
    summed: bool = False
    """Whether its calls are totals, whose size says nothing about any one prompt."""
    reader: int = 0
    """The value of `READERS` when it was stored."""
    only_own_calls: bool = False
    """Whether its file shows that none of its calls is its parent's."""
    inherited_until: datetime | None = None
    """The time of the last call that its file shows to be copied from another session."""
    bills: list[Bill] = []
    parents_bills: list[Bill] = []
    """Those of the session that it was forked from, if the reader found that beside it."""
    pauses: list[Pause] = []
    failure: str | None = None
    denied_edits: int = 0
    """Edits that the harness refused for lack of a permission, with no person asked."""
    workdir: str | None = None
    """The folder that the agent worked in, which may be a work tree that it made."""
    lessons: list[str] = []
    """Those that the harness injected by itself."""
    client_version: str | None = None
    """The version of the harness that wrote its last rows, or that began it if only that is logged."""
    denials: int = 0
    """All uses of a tool that it refused so, the edits among them."""
    missing_spend: str | None = None
    """Why its calls cost more than they show, if they do."""
    cost_doubt: str | None = None
    """Why they may, if its log cannot settle that."""
    branches: list[tuple[int, str]] = []
    """Each git branch that its calls were made on, after the Unix time from which they were."""

    @property
    def ending(self) -> Ending:
        return Ending(self.status or COMPLETED.status, self.failure)

    def end_with(self, ending: Ending) -> None:
        self.status, self.failure = ending

    def note_pause(self, ended: datetime | None, resumed: datetime | None) -> None:
        """A new turn begins. Call it before the turn changes how the thread stands."""
        if ended and resumed and ended < resumed:
            self.pauses.append(Pause(ended, resumed, self.ending, self.denied_edits))

    def note_branch(self, since: datetime | None, branch: str | None) -> None:
        if since and branch and not (self.branches and self.branches[-1][1] == branch):
            self.branches.append((int(since.timestamp()), branch))

    def saw(self, moment: datetime) -> None:
        if self.started is None or moment < self.started:
            self.started = moment
        if self.ended is None or moment > self.ended:
            self.ended = moment
