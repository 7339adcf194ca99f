"""The ledger: every session's record, with the session derived from it."""

import math
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.ledger.cache import Cache
from effortgate.tracking.ledger.entries import UNDATED, Entry, State, select_pages
from effortgate.tracking.ledger.event_table import EventTable
from effortgate.tracking.ledger.push_state import PushState
from effortgate.tracking.ledger.seen_files import SeenFiles
from effortgate.tracking.ledger.session_table import SessionTable
from effortgate.tracking.ledger.thread_table import ThreadTable
from effortgate.tracking.sessions.claims import Claims
from effortgate.tracking.sessions.derive import derivation_digest, derive
from effortgate.tracking.sessions.record import MERGED_INTO, WAITING, Record, encode_record
from effortgate.tracking.sessions.settings import Settings

Change = Literal["new", "updated", "unchanged"]

_DERIVED_WITH = "derivation"
"""The key under which the ledger notes the rules and settings that its sessions were derived with."""
_COLUMNS = "state, ended, assignment, journal_path, guarded, derived, record"
_INSERT = (
    f"INSERT INTO sessions (id, harness, session_id, revision, pushed, {_COLUMNS}) VALUES (?,?,?,1,0,?,?,?,?,?,?,?)"
)
_PAGE_SIZE = 1000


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


class Ledger(SessionTable):
    """One open ledger. `read_settings` gives the home's settings as they are at the time of the call."""

    def __init__(self, db: sqlite3.Connection, read_settings: Callable[[], Settings]) -> None:
        super().__init__(db)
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

    def save(self, record: Record, old: Entry | None, deleted: bool | None = None) -> tuple[int, Change]:
        """Store a record in place of `old`, which is kept as a revision. Call it inside a transaction."""
        if deleted is None:
            deleted = old is not None and old.state == "deleted"
        new = new_entry(record, self.settings, deleted=deleted)
        says_the_same = old is not None and old.record.says_the_same(record)
        if old and says_the_same and old.derived == new.derived:
            if old.record != record:  # only the times of its claims differ
                self._db.execute("UPDATE sessions SET record = ? WHERE id = ?", (new.record, old.id))
            return old.id, "unchanged"

        self.cache.drop_covering(min(new.ended, old.ended) if old else new.ended)
        if old is None:
            return self._db.execute(_INSERT, (None, *astuple(new))).lastrowid or 0, "new"
        if not says_the_same:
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
    if MERGED_INTO in record.claims:
        return "merged"
    if deleted:
        return "deleted"
    return "waiting" if record.harness == WAITING else "live"
