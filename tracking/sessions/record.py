"""The stored form of a session: who claimed what about it, and what its transcripts held.

Merging two records is commutative, associative and idempotent, so neither the order of imports nor the order in which
machines sync can change a result. The names of all fields here are stored, so they never change.
"""

import time
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple, TypedDict, cast

import msgspec
from msgspec import Struct

from effortgate.tracking.basics.errors import StoreError

RECORD_FORMAT = 3
"""A field that a record gains has a default, so that records of an older format read as they are."""
WAITING = ""
"""The harness of a record that waits for a session of its id."""
MERGED_INTO = "ledger.merged_into"
"""The claim that turns a provisional record into a pointer to the real one."""
FORGOTTEN = "ledger.forgotten"
"""The claim that a session was forgotten, or if false, that it was recalled afterwards."""
PART_AS = "ledger.part_as"
"""On such a pointer, `LATER` or `BESIDE`: it is a session of the harness's, whose work belongs to the real one."""
LATER, BESIDE = "later", "beside"
"""A part goes on with the work, as after `/clear`, or was started by it, as a subagent is."""
GRADING = "journal.grading"
"""The claim that holds a journal's grade."""


class Stated(TypedDict, total=False):
    """What a user or a table states, as `values.checked` leaves it.

    Beside these lie tags, as `tag.NAME`, and the other `REWARD_FIELDS`.
    """

    model: str
    effort: str
    selected_effort: str
    effort_override: str
    category: str
    status: str
    reward: float
    blocked_rate: float
    cost_usd: float
    duration_s: float
    started_at: str
    ended_at: str
    lessons: list[str]
    journal_path: str
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int


class Assigned(TypedDict, total=False):
    """What was chosen for a session before it ran. Tags lie beside these, as `tag.NAME`."""

    id: str
    category: str | None
    model: str
    effort: str | None
    lessons: list[str]
    lessons_matched: list[str]
    lessons_withheld: list[str]
    lessons_on_trial: list[str]


class Filled(TypedDict, total=False):
    """What stands in where no other origin says anything."""

    category: str
    ended_at: str
    cut_at: str


class GradingResult(TypedDict):
    """The fields of `JournalGrade`."""

    grade: float | None
    deliverables: int
    penalties: list[str]
    assessed: bool
    blocked_rate: float
    rubric: str
    reason: str | None


class Grading(TypedDict):
    """A journal's grade, and which journal it was."""

    path: str
    fingerprint: str
    session_id: str | None
    category: str | None
    result: GradingResult


class Guarded(TypedDict, total=False):
    """What the guard knows. Each verdict that raised an alarm lies beside these, under its own name."""

    checkpoints: list[dict[str, Any]]
    """The chain of judgements."""
    refused: bool
    """Whether the last checkpoint could not be read."""
    running: bool


class Claims(NamedTuple):
    """All of a record's claims."""

    stated: Stated
    """What a table states, overruled by a regrade, then by feedback in MLflow, then by what `log` or `run` did."""
    assigned: Assigned
    filled: Filled
    grading: Grading | None
    guard: Guarded


class Usage(Struct, array_like=True, gc=False):
    """The tokens that one thread spent on one model at one effort, on one branch in one quarter of an hour.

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
    variant: str | None = None
    """What made it dearer or cheaper than standard, as `service_tier=priority` or `speed=fast,inference_geo=us`."""
    searches: int = 0
    """Web searches, which are billed by the request."""
    aside: bool = False
    """Whether it was spent beside the work, as by an advisor, and so says nothing of the session's arm."""
    after_bill: bool = False
    """Whether it was spent after the client last stated its own total."""
    at: int | None = None
    """The Unix time of its last call."""
    at_clients_prices: bool = False
    """Whether the client worked `reported_cost` out from a table of its own."""

    @property
    def is_empty(self) -> bool:
        spent = self.input or self.output or self.cache_read or self.cache_write or self.searches
        return not spent and self.reported_cost is None


class ThreadVersion(NamedTuple):
    """How much of a thread was seen."""

    calls: int
    tokens: int
    ended_ms: int
    rebilled: int
    """How often the same calls were billed anew."""

    def saw_the_same(self, other: "ThreadVersion") -> bool:
        return (self.calls, self.tokens, self.ended_ms) == (other.calls, other.tokens, other.ended_ms)


class Thread(Struct, omit_defaults=True):
    """The main conversation of a transcript, or one subagent's."""

    version: ThreadVersion
    main: bool
    usage: list[Usage]
    started_at: str | None = None
    ended_at: str | None = None
    status: str | None = None
    project: str | None = None
    branch: str | None = None
    client_version: str | None = None
    metered: bool = True
    """False where the usage serves only to attribute model and effort."""
    missing_parent: str | None = None
    """Set for a fork whose inherited history cannot be told from its own work yet."""
    reader: int = 0
    """The version of the readers that it came from. It may count fewer calls than an earlier one did."""
    bill: list[Usage] | None = None
    """The client's own total for the whole session, by model, less what a fork inherits."""
    billed_until: str | None = None
    bill_is_shared: bool = False
    """Set for a fork whose client's total includes an unknown part of its parent's."""
    failure: str | None = None
    denied_edits: int = 0
    lessons: list[str] = []
    """Those that the harness injected by itself."""
    at_cut: "Thread | None" = None
    """The thread as it was at its session's cut, if it went on afterwards."""
    missing_spend: str | None = None
    """Why its usage cost more than it shows, if it did."""
    cost_doubt: str | None = None
    """Why it may have, if its log cannot settle that."""
    branches: list[tuple[int, str]] = []
    """Where not all was spent on `branch`: each one, after the Unix time from which it was worked on."""


class SessionKey(NamedTuple):
    """A session's identity."""

    harness: str
    session_id: str


class Life(NamedTuple):
    """A session begins anew when it is forgotten and when it is recalled. Nothing of an earlier life is merged."""

    since: int
    is_forgotten: bool


_FIRST_LIFE = Life(0, False)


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
        self.claims.update(zip(_claim_names(origin, *fields), zip(fields.values(), repeat(stamp)), strict=True))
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
    def feedback(self) -> dict[str, Any]:
        """The rewards that feedback in MLflow gave, and a `trace` that has it."""
        return self._of_origin("feedback.")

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
        claim = self.claims.get(GRADING)
        return claim[0] if claim else None

    @property
    def graded_at(self) -> int:
        """The stamp of `grading`, or 0 without one."""
        claim = self.claims.get(GRADING)
        return claim[1] if claim else 0

    @property
    def merged_into(self) -> SessionKey | None:
        """The real session, if this record was provisional."""
        claim = self.claims.get(MERGED_INTO)
        return SessionKey(*claim[0]) if claim and claim[0] else None

    @property
    def life(self) -> Life:
        claim = self.claims.get(FORGOTTEN)
        return Life(claim[1], bool(claim[0])) if claim else _FIRST_LIFE

    @property
    def part_as(self) -> str | None:
        claim = self.claims.get(PART_AS)
        return claim[0] if claim else None

    @property
    def cut_at(self) -> datetime | None:
        """The end of the work that its reward is about, once that is known."""
        claim = self.claims.get("fill.cut_at")
        return datetime.fromisoformat(claim[0]) if claim else None

    @property
    def origins(self) -> set[str]:
        return {name.partition(".")[0] for name in self.claims}

    def by_origin(self) -> Claims:
        """All claims at once, which is quicker than asking for each origin."""
        origins: defaultdict[str, Any] = defaultdict(dict)
        for name, (value, _stamp) in self.claims.items():
            if value is not None:  # a revised table withdraws a value by claiming null
                origin, _, field = name.partition(".")
                origins[origin][field] = value
        return Claims(
            stated=origins["table"] | origins["regrade"] | origins["feedback"] | origins["user"],
            assigned=origins["assignment"],
            filled=origins["fill"],
            grading=origins["journal"].get("grading"),
            guard=origins["guard"],
        )

    def _of_origin(self, prefix: str) -> dict[str, Any]:
        start = len(prefix)
        return {name[start:]: claim[0] for name, claim in self.claims.items() if name.startswith(prefix)}

    def says_the_same(self, other: "Record") -> bool:
        """Whether the two differ only in when their claims were made."""
        return (
            self.threads == other.threads
            and self.life == other.life
            and self.claims.keys() == other.claims.keys()
            and all(value == other.claims[name][0] for name, (value, _) in self.claims.items())
        )


@lru_cache(maxsize=256)
def _claim_names(origin: str, *fields: str) -> list[str]:
    """The rows of a table state the same fields, so their names are made once."""
    return [f"{origin}.{name}" for name in fields]


def stamp_now() -> int:
    return time.time_ns() // 1000


def first_wins() -> int:
    """A stamp for a claim that only fills a gap: it loses to every earlier one."""
    return -stamp_now()


def merge(base: Record, other: Record) -> Record:
    """Everything that either record knows, under the identity of `base`."""
    if base.life != other.life:
        later = max(base, other, key=lambda record: record.life)
        return Record(base.harness, base.session_id, dict(later.claims), dict(later.threads))
    claims, threads = dict(base.claims), dict(base.threads)
    for name, claim in other.claims.items():
        if name not in claims or _claim_wins(claim, claims[name]):
            claims[name] = claim
    for name, thread in other.threads.items():
        if name not in threads or _thread_wins(thread, threads[name]):
            threads[name] = thread
    return Record(base.harness, base.session_id, claims, threads)


def _claim_wins(claim: tuple[Any, int], held: tuple[Any, int]) -> bool:
    """The later claim wins. Ties are broken by content, so that every machine picks the same winner."""
    (value, stamp), (held_value, held_stamp) = claim, held
    if stamp != held_stamp:
        return stamp > held_stamp
    return _encode(value) > _encode(held_value)


def _thread_wins(thread: Thread, held: Thread) -> bool:
    """The version that reaches furthest wins; of two that end together, the one from the later reader."""
    rank = (thread.version.ended_ms, thread.reader, thread.version)
    held_rank = (held.version.ended_ms, held.reader, held.version)
    if rank != held_rank:
        return rank > held_rank
    return _encode(thread) > _encode(held)


class _Format(Struct):
    format: int


_encode = msgspec.json.Encoder(order="deterministic").encode
_decode = msgspec.json.Decoder(Record).decode


def encode_record(record: Record) -> bytes:
    return _encode(record)


def decode_record(data: bytes | str) -> Record:
    """Read a stored record, of this format or an older one."""
    try:
        record = _decode(data)
    except msgspec.ValidationError:
        _refuse_newer(msgspec.json.decode(data, type=_Format).format)
        raise
    _refuse_newer(record.format)
    record.format = RECORD_FORMAT
    return record


def _refuse_newer(found: int) -> None:
    if found > RECORD_FORMAT:
        raise StoreError(f"a session has record format {found}, newer than this version's {RECORD_FORMAT}; upgrade")
