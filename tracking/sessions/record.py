"""The stored form of a session: who claimed what about it, and what its transcripts held.

Merging two records is commutative, associative and idempotent, so neither the order of imports nor the order in which
machines sync can change a result.
"""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import msgspec
from msgspec import Struct

from effortgate.tracking.basics.errors import StoreError
from effortgate.tracking.sessions.claims import Assigned, Filled, Grading, Guarded, Stated

RECORD_FORMAT = 1
WAITING = ""
"""The harness of a record that waits for a session of its id."""
MERGED_INTO = "ledger.merged_into"
"""The claim that turns a provisional record into a pointer to the real one."""
_GRADING = "journal.grading"


class SessionKey(NamedTuple):
    """A session's identity."""

    harness: str
    session_id: str


class Usage(Struct, array_like=True, gc=False):
    """The tokens that one thread spent on one model at one effort.

    Records store its fields by position, so a new one goes last, with a default.
    """

    model: str | None
    effort: str | None
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    """The part of `cache_write` that was written for an hour."""
    reported_cost: float | None = None
    list_cost: float | None = None
    """Priced call by call, because long prompts cost more per token."""


class Thread(Struct, omit_defaults=True):
    """The main conversation of a transcript, or one subagent's."""

    version: tuple[int, int, int, int]
    """Calls seen, tokens seen, end time, and a counter for re-billing. The greater version wins."""
    main: bool
    usage: list[Usage]
    started_at: str | None = None
    ended_at: str | None = None
    status: str | None = None
    project: str | None = None
    branch: str | None = None
    metered: bool = True
    """False where the usage serves only to attribute model and effort."""
    missing_parent: str | None = None
    """Set for a fork whose inherited history cannot be told from its own work yet."""


class Record(Struct):
    harness: str
    session_id: str
    claims: dict[str, tuple[Any, int]] = {}
    """`origin.field` to its value and the time of the claim, in microseconds. The later claim wins."""
    threads: dict[str, Thread] = {}
    format: int = RECORD_FORMAT

    @property
    def key(self) -> SessionKey:
        return SessionKey(self.harness, self.session_id)

    def claim(self, origin: str, fields: Mapping[str, Any], stamp: int) -> "Record":
        """Add an origin's claims to this record."""
        self.claims.update((f"{origin}.{name}", (value, stamp)) for name, value in fields.items())
        return self

    @property
    def user(self) -> Stated:
        """What `log` or `run` said."""
        return cast(Stated, self._of_origin("user."))

    @property
    def table(self) -> Stated:
        """What a table or a benchmark's result said."""
        return cast(Stated, self._of_origin("table."))

    @property
    def assigned(self) -> Assigned:
        return cast(Assigned, self._of_origin("assignment."))

    @property
    def filled(self) -> Filled:
        return cast(Filled, self._of_origin("fill."))

    @property
    def guard(self) -> Guarded:
        return cast(Guarded, self._of_origin("guard."))

    @property
    def grading(self) -> Grading | None:
        """Its journal's grade, if one was graded."""
        claim = self.claims.get(_GRADING)
        return claim[0] if claim else None

    @property
    def graded_at(self) -> int:
        """The stamp of `grading`, or 0 without one."""
        claim = self.claims.get(_GRADING)
        return claim[1] if claim else 0

    @property
    def merged_into(self) -> SessionKey | None:
        """The real session, if this record was provisional."""
        claim = self.claims.get(MERGED_INTO)
        return SessionKey(*claim[0]) if claim and claim[0] else None

    @property
    def origins(self) -> set[str]:
        return {name.partition(".")[0] for name in self.claims}

    def _of_origin(self, prefix: str) -> dict[str, Any]:
        start = len(prefix)
        return {name[start:]: claim[0] for name, claim in self.claims.items() if name.startswith(prefix)}

    def says_the_same(self, other: "Record") -> bool:
        """Whether the two differ only in when their claims were made."""
        return (
            self.threads == other.threads
            and self.claims.keys() == other.claims.keys()
            and all(value == other.claims[name][0] for name, (value, _) in self.claims.items())
        )


def stamp_now() -> int:
    return time.time_ns() // 1000


def first_wins() -> int:
    """A stamp for a claim that only fills a gap: it loses to every earlier one."""
    return -stamp_now()


def merge(base: Record, other: Record) -> Record:
    """Everything that either record knows, under the identity of `base`."""
    claims, threads = dict(base.claims), dict(base.threads)
    for name, claim in other.claims.items():
        held = claims.get(name)
        if held is None or _later(claim[1], claim[0], held[1], held[0]):
            claims[name] = claim
    for name, thread in other.threads.items():
        known = threads.get(name)
        if known is None or _later(thread.version, thread, known.version, known):
            threads[name] = thread
    return Record(base.harness, base.session_id, claims, threads)


def _later(stamp: Any, value: object, held_stamp: Any, held: object) -> bool:
    # Ties are broken by content, so that every machine picks the same winner.
    return bool(stamp > held_stamp or (stamp == held_stamp and _encode(value) > _encode(held)))


class _Format(Struct):
    format: int


_encode = msgspec.json.Encoder(order="deterministic").encode
_decode = msgspec.json.Decoder(Record).decode


def encode_record(record: Record) -> bytes:
    return _encode(record)


def decode_record(data: bytes | str) -> Record:
    """Read a stored record. A migration from an older format belongs here."""
    try:
        record = _decode(data)
    except msgspec.ValidationError:
        _refuse_newer(msgspec.json.decode(data, type=_Format).format)
        raise
    _refuse_newer(record.format)
    return record


def _refuse_newer(found: int) -> None:
    if found > RECORD_FORMAT:
        raise StoreError(f"a session has record format {found}, newer than this version's {RECORD_FORMAT}; upgrade")
