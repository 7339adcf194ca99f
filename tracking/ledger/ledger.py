"""The ledger: every session's record, with the session derived from it when it was written."""

import json
import math
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.ledger.damage import UNREADABLE
from effortgate.tracking.ledger.seen_files import SeenFiles
from effortgate.tracking.ledger.tables import (
    UNDATED,
    Cache,
    Entry,
    EventTable,
    PushState,
    State,
    ThreadTable,
    select_entries,
    select_pages,
)
from effortgate.tracking.sessions.brief import SessionBrief, decode_brief
from effortgate.tracking.sessions.derive import derivation_digest, derive
from effortgate.tracking.sessions.record import (
    MERGED_INTO,
    WAITING,
    Claims,
    Record,
    SessionKey,
    decode_record,
    encode_record,
)
from effortgate.tracking.sessions.settings import Settings

# These name the other states, so that a session whose state is damaged is not left out.
_LIVE = "state NOT IN ('deleted', 'waiting', 'merged', 'forgotten')"
_LIVE_OR_DELETED = "state NOT IN ('waiting', 'merged', 'forgotten')"
_IN_ORDER = "ORDER BY ended, harness, session_id"
_LAST_CHARACTER = "\U0010ffff"
_MAX_PREFIX_MATCHES = 10
_DERIVED = "CAST(derived AS BLOB)"

T = TypeVar("T")
Change = Literal["new", "updated", "unchanged"]

_DERIVED_WITH = "derivation"
"""The key under which the ledger notes the rules and settings that its sessions were derived with."""
_COLUMNS = "state, ended, assignment, journal_path, guarded, derived, record"
_INSERT = (
    f"INSERT INTO sessions (id, harness, session_id, revision, pushed, {_COLUMNS}) VALUES (?,?,?,1,0,?,?,?,?,?,?,?)"
)
_PAGE_SIZE = 1000


class _Named(msgspec.Struct, gc=False):
    session_id: str


class _Rewarded(msgspec.Struct, gc=False):
    """Can be read of a waiting entry too, which has no harness and so no brief."""

    reward: float | None
    guard_verdict: str | None


_check_syntax = msgspec.json.Decoder(_Named).decode
_decode_rewarded = msgspec.json.Decoder(_Rewarded).decode


class NewEntry(Struct, array_like=True, gc=False):
    """A session as it is about to be stored: its key, and then the values of `_COLUMNS`."""

    harness: str
    session_id: str
    state: State
    ended: float
    assignment: str | None
    journal_path: str | None
    guarded: bool
    derived: bytes
    record: bytes


class Ledger:
    """One open ledger. `read_settings` gives the home's settings as they are at the time of the call.

    Lists of sessions come in order of ending, undated first. A session whose derived JSON is damaged is derived again
    from its record as it is read.
    """

    def __init__(self, db: sqlite3.Connection, read_settings: Callable[[], Settings]) -> None:
        self._db = db
        self.events = EventTable(db)
        self.threads = ThreadTable(db)
        self.files = SeenFiles(db)
        self.cache = Cache(db)
        self.pushed = PushState(db)
        self._read_settings = read_settings
        self.settings = read_settings()
        if self.meta(_DERIVED_WITH) != derivation_digest(self.settings):
            with self.transaction():
                pass  # beginning one derives the sessions anew

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Hold the write lock. Inside another transaction this joins it."""
        if self._db.in_transaction:
            yield
            return
        with self._db:
            self._begin()
            yield

    def let_others_write(self) -> None:
        """Inside a long transaction: commit what there is so far, and go on in a new one."""
        self._db.execute("COMMIT")
        self._begin()

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        """Inside a transaction: if the block raises, its writes are undone and the transaction goes on."""
        self._db.execute("SAVEPOINT attempt")
        try:
            yield
        except Exception:
            if self._db.in_transaction:  # a full disk ends the whole transaction
                self._db.execute("ROLLBACK TO attempt")
            raise
        self._db.execute("RELEASE attempt")

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Read the ledger as it is at one moment, without holding up writers."""
        self._db.execute("BEGIN")
        with self._db:
            yield

    def version_seen(self) -> int:
        """A number that changes whenever another process commits to the ledger."""
        return int(self._db.execute("PRAGMA data_version").fetchone()[0])

    def meta(self, key: str) -> Any:
        found = self._db.execute("SELECT value FROM meta WHERE key = ?", (key,)).fetchone()
        return msgspec.json.decode(found[0]) if found else None

    def set_meta(self, key: str, value: object) -> None:
        self._db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (key, msgspec.json.encode(value)))

    def entry(self, key: SessionKey) -> Entry | None:
        found = select_entries(self._db, "harness = ? AND session_id = ?", *key)
        return found[0] if found else None

    def entry_by_id(self, entry_id: int) -> Entry | None:
        found = select_entries(self._db, "id = ?", entry_id)
        return found[0] if found else None

    def entries_named(self, session_id: str) -> list[Entry]:
        """The entries of a session id, under any harness and in any state."""
        return select_entries(self._db, "session_id = ?", session_id)

    def is_forgotten(self, key: SessionKey) -> bool:
        return bool(select_entries(self._db, "harness = ? AND session_id = ? AND state = 'forgotten'", *key))

    def harnesses_of(self, session_id: str) -> set[str]:
        """The harnesses under which a session id is in use."""
        query = "SELECT harness FROM sessions WHERE session_id = ? AND state != 'merged'"
        return {harness for (harness,) in self._db.execute(query, (session_id,))}

    def entries_starting_with(self, prefix: str) -> list[Entry]:
        """A few of the sessions whose id starts so: enough to tell one from several."""
        where = f"session_id >= ? AND session_id < ? AND {_LIVE_OR_DELETED} LIMIT ?"
        return select_entries(self._db, where, prefix, prefix + _LAST_CHARACTER, _MAX_PREFIX_MATCHES)

    def entries_of_assignment(self, assignment_id: str) -> list[Entry]:
        return select_entries(self._db, f"assignment = ? AND {_LIVE_OR_DELETED}", assignment_id)

    def entries_of_journals(self, paths: Sequence[str]) -> list[Entry]:
        """The sessions whose journal is at one of these paths."""
        where = f"journal_path IN (SELECT value FROM json_each(?)) AND {_LIVE_OR_DELETED}"
        return select_entries(self._db, where, json.dumps(paths))

    def merged_entries(self) -> list[Entry]:
        # The first condition lets SQLite use the small index of entries that are not live.
        return select_entries(self._db, "state != 'live' AND state = 'merged'")

    def count_with_journal(self, path: str) -> int:
        query = "SELECT count(*) FROM sessions WHERE journal_path = ? AND state != 'merged'"
        return int(self._db.execute(query, (path,)).fetchone()[0])

    def pages_with_journals(self, size: int) -> Iterator[list[Entry]]:
        return select_pages(self._db, "journal_path IS NOT NULL AND state != 'merged'", size)

    def latest_guarded(self, limit: int) -> list[Entry]:
        """The sessions that have a guard's verdict, the latest first."""
        return select_entries(self._db, f"guarded AND {_LIVE} ORDER BY ended DESC LIMIT ?", limit)

    def latest_ended(self, by: datetime, limit: int) -> list[Entry]:
        """The dated sessions that had ended by a time, the latest first."""
        where = f"{_LIVE} AND ended BETWEEN 0 AND ? ORDER BY ended DESC, id DESC LIMIT ?"
        return select_entries(self._db, where, by.timestamp(), limit)

    def revisions(self, entry: Entry) -> list[Record]:
        """A session's earlier records, the oldest first."""
        query = "SELECT record FROM revisions WHERE session = ? ORDER BY revision"
        return [decode_record(data) for (data,) in self._db.execute(query, (entry.id,))]

    def briefs(self, since: datetime | None = None, deleted: bool = False) -> list[SessionBrief]:
        """All sessions, or those that ended at or after `since`."""
        states = _LIVE_OR_DELETED if deleted else _LIVE
        return self._briefs(f"{states} AND ended >= ?", since.timestamp() if since else UNDATED)

    def decoded(self, decode: Callable[[bytes], T], since: datetime | None, until: datetime | None) -> list[T]:
        """The live sessions that ended in a period, each read from its JSON by `decode`."""
        where, parameters = _LIVE, []
        if since:
            where += " AND ended >= ?"
            parameters.append(since.timestamp())
        if until:
            where += " AND ended BETWEEN 0 AND ?"
            parameters.append(until.timestamp())
        return self._decode_all(decode, where, parameters)

    def briefs_after(self, ended: float) -> list[SessionBrief]:
        """The live sessions that ended after a Unix time."""
        return self._briefs(f"{_LIVE} AND ended > ?", ended)

    def guard_verdicts(self, session_id: str) -> list[str | None]:
        """The gravest verdict of each guarded entry of a session id."""
        guarded = self._decode_all(_decode_rewarded, "session_id = ? AND guarded", [session_id])
        return [session.guard_verdict for session in guarded]

    def briefs_by_id(self, entry_ids: Iterable[int]) -> Iterator[tuple[int, State, SessionBrief | None]]:
        """Each entry's id and state, and its session unless it is waiting, merged or forgotten."""
        query = f"SELECT sessions.id, state, {_DERIVED} FROM json_each(?) JOIN sessions ON sessions.id = value"
        for entry_id, state, derived in self._db.execute(query, (json.dumps(sorted(entry_ids)),)):
            yield (
                entry_id,
                state,
                None if state in ("waiting", "merged", "forgotten") else self._decode(decode_brief, entry_id, derived),
            )

    def count_waiting_rewards(self) -> int:
        """Rewards that were logged for a session id that has not arrived."""
        # The first condition lets SQLite use the small index of entries that are not live.
        query = f"SELECT id, {_DERIVED} FROM sessions WHERE state != 'live' AND state = 'waiting'"
        return sum(self._decode(_decode_rewarded, *row).reward is not None for row in self._db.execute(query))

    def stored_json(
        self,
        *,
        session_id: str | None = None,
        harness: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        deleted: bool = False,
        with_records: bool = False,
    ) -> Iterator[tuple[bytes, bytes]]:
        """Each matching session as JSON, with its record if that is asked for and else with nothing."""
        conditions = {
            "session_id = ?": session_id,
            "harness = ?": harness,
            "ended >= ?": since.timestamp() if since else None,
            "ended BETWEEN 0 AND ?": until.timestamp() if until else None,
        }
        given = {condition: value for condition, value in conditions.items() if value is not None}
        where = " AND ".join([_LIVE_OR_DELETED if deleted else _LIVE, *given])
        record = "CAST(record AS BLOB)" if with_records else "x''"
        query = f"SELECT id, {_DERIVED}, {record} FROM sessions WHERE {where} {_IN_ORDER}"
        for entry_id, derived, stored_record in self._db.execute(query, list(given.values())):
            try:
                _check_syntax(derived)
            except UNREADABLE:
                derived = self._derive_again(entry_id)
            if with_records:
                _check_syntax(stored_record)  # an export must not pass damage on
            yield derived, stored_record

    def save(self, record: Record, old: Entry | None, deleted: bool | None = None) -> tuple[int, Change]:
        """Store a record in place of `old`, which is kept as a revision. Call it inside a transaction."""
        if deleted is None:
            deleted = old is not None and old.state == "deleted" and old.record.life == record.life
        new = new_entry(record, self.settings, deleted=deleted)
        says_the_same = old is not None and old.record.says_the_same(record)
        if old and says_the_same and old.derived == new.derived:
            if old.record != record:  # only the times of its claims differ
                self._db.execute("UPDATE sessions SET record = ? WHERE id = ?", (new.record, old.id))
            return old.id, "unchanged"

        self.cache.drop_covering(min(new.ended, old.ended) if old else new.ended)
        if old is None:
            return self._db.execute(_INSERT, (None, *astuple(new))).lastrowid or 0, "new"
        if old.record.life != record.life:
            self._db.execute("DELETE FROM revisions WHERE session = ?", (old.id,))
            if record.life.is_forgotten:
                self.threads.keep_only_calls(record.key)
        elif not says_the_same:
            self._db.execute("INSERT INTO revisions SELECT id, revision, record FROM sessions WHERE id = ?", (old.id,))
        update = f"UPDATE sessions SET revision = revision + 1, ({_COLUMNS}) = (?,?,?,?,?,?,?) WHERE id = ?"
        _harness, _session_id, *columns = astuple(new)
        self._db.execute(update, (*columns, old.id))
        return old.id, "unchanged" if old.derived == new.derived else "updated"

    def ids_in_use(self, session_ids: Sequence[str]) -> set[str]:
        """Those of these session ids that the ledger holds, under any harness and in any state."""
        query = "SELECT session_id FROM json_each(?) JOIN sessions ON session_id = value"
        return {found for (found,) in self._db.execute(query, (msgspec.json.encode(session_ids).decode(),))}

    def save_new(self, entries: Sequence[NewEntry]) -> list[int | None]:
        """Store many sessions of different ids at once, inside a transaction.

        Returns each one's entry id; or None, and stores nothing of it, if its id is in use under any harness.
        """
        session_ids = [entry.session_id for entry in entries]
        in_use = self.ids_in_use(session_ids)
        (last_id,) = self._db.execute("SELECT coalesce(max(id), 0) FROM sessions").fetchone()
        free_ids = count(last_id + 1)
        entry_ids = [None if session_id in in_use else next(free_ids) for session_id in session_ids]
        rows = [(entry_id, *astuple(entry)) for entry_id, entry in zip(entry_ids, entries, strict=True) if entry_id]
        self._db.executemany(_INSERT, rows)
        self.cache.drop_covering(min([entry.ended for entry in entries], default=math.inf))
        return entry_ids

    def remove_waiting(self, entry: Entry) -> None:
        """Drop an entry whose claims have gone to their session. It was never mirrored, so it leaves no pointer."""
        self._db.execute("DELETE FROM sessions WHERE id = ?", (entry.id,))
        self._db.execute("DELETE FROM revisions WHERE session = ?", (entry.id,))

    def derive_all(self) -> list[int]:
        """Derive every session anew, inside a transaction. Returns the ids of the entries that changed."""
        changed = []
        for page in select_pages(self._db, "1", _PAGE_SIZE):
            for entry in page:
                entry_id, change = self.save(entry.record, entry)
                if change != "unchanged":
                    changed.append(entry_id)
        self.cache.clear()
        self.set_meta(_DERIVED_WITH, derivation_digest(self.settings))
        return changed

    def _begin(self) -> None:
        """Take the write lock, and catch up with the settings: they may be edited while a long command runs."""
        self._db.execute("BEGIN IMMEDIATE")
        with suppress(InputError):  # half an edit must not cost a session, so the last good settings stay
            self.settings = self._read_settings()
        if self.meta(_DERIVED_WITH) != derivation_digest(self.settings):
            self.derive_all()

    def _derive_again(self, entry_id: int) -> bytes:
        """A session's JSON in place of one that is damaged. It is stored, unless the ledger cannot be written now."""
        (entry,) = select_entries(self._db, "id = ?", entry_id)
        derived = msgspec.json.encode(derive(entry.record, self.settings, entry.state == "deleted"))
        with suppress(sqlite3.OperationalError):
            update = "UPDATE sessions SET derived = ? WHERE id = ? AND revision = ?"
            self._db.execute(update, (derived, entry.id, entry.revision))
        logger.warning("session %s was damaged in the ledger, and is mended from its record", entry.record.session_id)
        return derived

    def _briefs(self, where: str, *parameters: object) -> list[SessionBrief]:
        return self._decode_all(decode_brief, where, parameters)

    def _decode_all(self, decode: Callable[[bytes], T], where: str, parameters: Sequence[object]) -> list[T]:
        rest = f"FROM sessions WHERE {where} {_IN_ORDER}"
        try:
            return [decode(derived) for (derived,) in self._db.execute(f"SELECT {_DERIVED} {rest}", parameters)]
        except UNREADABLE:
            rows = self._db.execute(f"SELECT id, {_DERIVED} {rest}", parameters).fetchall()
            return [self._decode(decode, *row) for row in rows]

    def _decode(self, decode: Callable[[bytes], T], entry_id: int, derived: bytes) -> T:
        try:
            return decode(derived)
        except UNREADABLE:
            return decode(self._derive_again(entry_id))


def new_entry(record: Record, settings: Settings, claims: Claims | None = None, deleted: bool = False) -> NewEntry:
    """`claims` are the record's, if the caller has them at hand."""
    session = derive(record, settings, deleted, claims)
    return NewEntry(
        record.harness,
        record.session_id,
        _state_of(record, session["deleted"]),
        session["ended_at"].timestamp() if session["ended_at"] else UNDATED,
        session["assignment"],
        os.path.normpath(session["journal_path"]) if session["journal_path"] else None,
        session["guard_verdict"] is not None,
        msgspec.json.encode(session),
        encode_record(record),
    )


def _state_of(record: Record, deleted: bool) -> State:
    if record.life.is_forgotten:
        return "forgotten"
    if MERGED_INTO in record.claims:
        return "merged"
    if deleted:
        return "deleted"
    return "waiting" if record.harness == WAITING else "live"
