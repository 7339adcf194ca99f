"""The ledger's table of sessions: writing a row, and reading rows so that damage is never taken for data.

All of a row follows from its record. So any other part that fails its check is worked out again as it is read.
"""

import math
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar
from zlib import crc32

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from effortgate.tracking.basics.notices import logger
from effortgate.tracking.ledger.checksums import read_record, stored_record, verified, verified_json, with_checksum
from effortgate.tracking.ledger.damage import UNREADABLE, Damage, DamageError
from effortgate.tracking.ledger.twins import SESSION_TWINS
from effortgate.tracking.sessions.derive import derive
from effortgate.tracking.sessions.record import MERGED_INTO, WAITING, Claims, Record
from effortgate.tracking.sessions.settings import Settings
from effortgate.tracking.sessions.timeline import encode_timeline, timeline_of

T = TypeVar("T")
State = Literal["live", "deleted", "waiting", "merged", "forgotten"]
"""A `waiting` entry holds claims for a session that has not arrived. A `merged` one points to the real session.
A `forgotten` one is empty, and keeps its session out."""
UNDATED = -1.0
"""The end time of a session that has none. It sorts before every other."""
NO_TIMELINE = with_checksum(b"")
ENDED_IN = "ended BETWEEN :low AND :high"
"""The lookup of a period, which also holds the order of its sessions to account."""
ALL_TIME = {"low": -math.inf, "high": math.inf}

_AGREE = SESSION_TWINS.agree
_COLUMNS = f"{SESSION_TWINS.columns}, checksum, derived, timeline, record"
_VALUES = "?2,?3,?4,?5,?6,?7,?8, ?2,?3,?4,?5,?6,?7,?8, ?9,?10,?11,?12"
_INSERT = f"INSERT INTO sessions (id, revision, pushed, {_COLUMNS}) VALUES (?1, 1, 0, {_VALUES})"
_REWRITE = f"UPDATE sessions SET ({_COLUMNS}) = ({_VALUES}), revision = revision + ?13 WHERE id = ?1"
_CHECKED = f"CAST(derived AS BLOB), iif({_AGREE}, checksum, NULL)"
_ENTRY = f"id, revision, pushed, run_id, ended, {_CHECKED}, CAST(timeline AS BLOB), CAST(record AS BLOB)"
_VERIFIERS: dict[str | None, Callable[[bytes], bytes]] = {"record": verified_json, "timeline": verified, None: bytes}
_IN_ORDER = "ORDER BY ended, harness, session_id"


class Entry(NamedTuple):
    """One session's record, with what is derived from it and how far MLflow is."""

    id: int
    state: State
    revision: int
    pushed: int
    """The revision that MLflow has."""
    run_id: str | None
    ended: float
    derived: bytes
    """The session, as JSON."""
    timeline: bytes
    """As it is stored."""
    record: Record


class NewEntry(Struct, array_like=True, gc=False):
    """A row as it is about to be stored."""

    harness: str
    session_id: str
    state: State
    ended: float
    assignment: str | None
    journal_path: str | None
    guarded: bool
    checksum: int
    derived: bytes
    timeline: bytes
    record: bytes


def new_entry(record: Record, settings: Settings, claims: Claims | None = None, deleted: bool = False) -> NewEntry:
    """`claims` are the record's, if the caller has them at hand."""
    session = derive(record, settings, deleted, claims)
    derived = msgspec.json.encode(session)
    timeline = timeline_of(record, session, settings) if record.threads else None
    return NewEntry(
        record.harness,
        record.session_id,
        _state_of(record, deleted),
        session["ended_at"].timestamp() if session["ended_at"] else UNDATED,
        session["assignment"],
        os.path.normpath(session["journal_path"]) if session["journal_path"] else None,
        session["guard_verdict"] is not None,
        crc32(derived),
        derived,
        with_checksum(encode_timeline(timeline)) if timeline else NO_TIMELINE,
        stored_record(record),
    )


def _state_of(record: Record, deleted: bool) -> State:
    if record.life.is_forgotten:
        return "forgotten"
    if MERGED_INTO in record.claims:
        return "merged"
    if deleted:
        return "deleted"
    return "waiting" if record.harness == WAITING else "live"


def says_deleted(derived: bytes) -> bool:
    """`derive` puts that field last."""
    return derived.endswith(b'"deleted":true}')


class Selection(NamedTuple):
    """Some rows. `lookup` is the condition that an index answers, and `also` narrows that. Parameters go by name."""

    lookup: str
    parameters: Mapping[str, object]
    also: str = "1"

    @property
    def where(self) -> str:
        """It takes in the damaged rows that `also` might miss."""
        return f"{self.lookup} AND ({self.also} OR NOT {_AGREE})"


class SessionRows:
    """`settings` gives those with which sessions are derived."""

    def __init__(self, db: sqlite3.Connection, settings: Callable[[], Settings]) -> None:
        self._db = db
        self._settings = settings

    def insert(self, new: NewEntry) -> int:
        return self._db.execute(_INSERT, (None, *astuple(new))).lastrowid or 0

    def insert_all(self, rows: Iterable[tuple[int, NewEntry]]) -> None:
        self._db.executemany(_INSERT, [(entry_id, *astuple(new)) for entry_id, new in rows])

    def rewrite(self, entry_id: int, new: NewEntry, is_revision: bool = False) -> None:
        self._db.execute(_REWRITE, (entry_id, *astuple(new), is_revision))

    def was_deleted(self, entry_id: int) -> bool:
        """That is the one thing about a session that its record does not say, so its row says it three times."""
        query = "SELECT (state IS 'deleted') + (state_2 IS 'deleted'), CAST(derived AS BLOB) FROM sessions WHERE id = ?"
        votes, derived = self._db.execute(query, (entry_id,)).fetchone()
        return bool(votes + says_deleted(derived or b"") >= 2)

    def check(self, lookup: str, parameters: Mapping[str, object]) -> None:
        """Make sure that a lookup misses no row."""
        by = "count(*), total(ended)" if lookup == ENDED_IN else "count(*)"
        if SESSION_TWINS.find_the_same(self._db, lookup, parameters, by):
            return
        self._mend_lookups(SESSION_TWINS.disagreeing(self._db))
        if not SESSION_TWINS.find_the_same(self._db, lookup, parameters, by):
            raise DamageError(Damage("index", 0, "sessions"))

    def by_id(self, entry_id: int) -> Entry | None:
        row = self._db.execute(f"SELECT {_ENTRY} FROM sessions WHERE id = ?", (entry_id,)).fetchone()
        return self._entry(row) if row else None

    def first(self, selection: Selection) -> Entry | None:
        """For a selection of at most one. Only where it finds none need the twins be asked."""
        query = f"SELECT {_ENTRY} FROM sessions WHERE {selection.lookup} AND {selection.also} AND {_AGREE}"
        row = self._db.execute(query, selection.parameters).fetchone()
        return self._entry(row) if row else next(iter(self.entries(selection)), None)

    def entries(self, selection: Selection, rest: str = "") -> list[Entry]:
        """`rest` may order and limit them."""
        self.check(selection.lookup, selection.parameters)
        query = f"SELECT {_ENTRY}, {_AGREE} FROM sessions WHERE {selection.where} {rest}"
        while True:
            rows = self._db.execute(query, selection.parameters).fetchall()
            damaged = [entry_id for entry_id, *_, agrees in rows if not agrees]
            if not damaged:
                return [self._entry(row[:-1]) for row in rows]
            self._mend_lookups(damaged)

    def pages(self, where: str, size: int) -> Iterator[list[Entry]]:
        """All matching entries, a page at a time, so that the caller may write in between.

        Those with a damaged record are passed over, and raise a `DamageError` once the others have been dealt with.
        """
        query = f"SELECT {_ENTRY} FROM sessions WHERE id > ? AND {where} ORDER BY id LIMIT ?"
        last_id = 0
        damage: list[Damage] = []
        while rows := self._db.execute(query, (last_id, size)).fetchall():
            page = []
            for row in rows:
                try:
                    page.append(self._entry(row))
                except DamageError as error:
                    damage += error.damage
            if page:
                yield page
            last_id = rows[-1][0]
        if damage:
            raise DamageError(*damage)

    def decoded(self, decode: Callable[[bytes], T], selection: Selection) -> list[T]:
        """Each session, read from its JSON, in order of ending. This is the loop that every readout waits for."""
        self.check(selection.lookup, selection.parameters)
        query = f"SELECT {_CHECKED} FROM sessions WHERE {selection.where} {_IN_ORDER}"
        sessions = []
        for derived, checksum in self._db.execute(query, selection.parameters):
            if crc32(derived) != checksum:
                break
            sessions.append(decode(derived))
        else:
            return sessions
        return [decode(derived) for derived, _ in self.stream(selection)]

    def stream(
        self, selection: Selection, beside: Literal["record", "timeline"] | None = None
    ) -> Iterator[tuple[bytes, bytes]]:
        """Each session's JSON in order of ending, with another of its columns or else with nothing."""
        self.check(selection.lookup, selection.parameters)
        # What has been passed on cannot be taken back, so whatever bears on the choice and the order is mended first.
        damaged = f"SELECT id FROM sessions WHERE {selection.lookup} AND NOT {_AGREE}"
        self._mend_lookups([entry_id for (entry_id,) in self._db.execute(damaged, selection.parameters)])
        columns = f"id, CAST(derived AS BLOB), checksum, CAST({beside or repr('')} AS BLOB)"
        query = f"SELECT {columns} FROM sessions WHERE {selection.lookup} AND {selection.also} {_IN_ORDER}"
        verify = _VERIFIERS[beside]
        for entry_id, derived, checksum, stored in self._db.execute(query, selection.parameters):
            try:
                other = verify(stored)
            except ValueError:
                checksum = None
            if crc32(derived) != checksum:
                mended = self._mend(entry_id)
                derived, other = mended.derived, verify(getattr(mended, beside) if beside else b"")
            yield derived, other

    def derived_by_id(self, entry_ids: Iterable[int]) -> Iterator[tuple[int, State, bytes]]:
        """Each entry's id, state and JSON."""
        listed = "json_each(?) JOIN sessions ON sessions.id = value"
        query = f"SELECT sessions.id, iif({_AGREE}, state, NULL), {_CHECKED} FROM {listed}"
        for entry_id, state, derived, checksum in self._db.execute(query, (str(sorted(entry_ids)),)):
            if crc32(derived) != checksum:
                mended = self._mend(entry_id)
                state, derived = mended.state, mended.derived
            yield entry_id, state, derived

    def _entry(self, row: Sequence[Any]) -> Entry:
        entry_id, revision, pushed, run_id, ended, derived, checksum, timeline, stored = row
        record = self._record(entry_id, stored)
        if crc32(derived) != checksum:
            mended = self._mend(entry_id)
            ended, derived, timeline = mended.ended, mended.derived, mended.timeline
        state = _state_of(record, says_deleted(derived))
        return Entry(entry_id, state, revision, pushed, run_id, ended, derived, timeline, record)

    def _record(self, entry_id: int, stored: bytes) -> Record:
        try:
            return read_record(stored)
        except UNREADABLE:
            raise self._damage_of(entry_id) from None

    def _mend(self, entry_id: int) -> NewEntry:
        """A row as its record says that it should be. That is stored, unless the ledger cannot be written now."""
        query = "SELECT CAST(record AS BLOB) FROM sessions WHERE id = ?"
        (stored,) = self._db.execute(query, (entry_id,)).fetchone()
        new = new_entry(self._record(entry_id, stored), self._settings(), deleted=self.was_deleted(entry_id))
        try:
            self._db.execute(f"{_REWRITE} AND CAST(record AS BLOB) = ?14", (entry_id, *astuple(new), False, stored))
        except sqlite3.OperationalError:
            pass
        except sqlite3.IntegrityError:  # another row has taken its place
            raise self._damage_of(entry_id) from None
        logger.warning("session %s was damaged in the ledger, and is mended from its record", new.session_id)
        return new

    def _mend_lookups(self, entry_ids: Sequence[int]) -> None:
        """For rows that were found to disagree with their twins. No query can be trusted until they are stored anew."""
        agrees = f"SELECT {_AGREE} FROM sessions WHERE id = ?"
        for entry_id in entry_ids:
            if self._db.execute(agrees, (entry_id,)).fetchone()[0]:  # so the value came from an index
                raise DamageError(Damage("index", 0, "sessions"))
            self._mend(entry_id)
            if not self._db.execute(agrees, (entry_id,)).fetchone()[0]:
                raise self._damage_of(entry_id)

    def _damage_of(self, entry_id: int) -> DamageError:
        query = "SELECT CAST(session_id AS BLOB) FROM sessions WHERE id = ?"
        (session_id,) = self._db.execute(query, (entry_id,)).fetchone()
        return DamageError(Damage("record", entry_id, session_id.decode(errors="replace")))
