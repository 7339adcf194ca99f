"""The ledger: every session's record, with the session derived from it when it was written."""

import json
import math
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from typing import Any, Literal

import msgspec

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.ledger.checksums import read_record, verified, with_checksum
from effortgate.tracking.ledger.seen_files import SeenFiles
from effortgate.tracking.ledger.session_rows import (
    ALL_TIME,
    ENDED_IN,
    NO_TIMELINE,
    Entry,
    NewEntry,
    Selection,
    SessionRows,
    State,
    new_entry,
)
from effortgate.tracking.ledger.tables import Cache, EventTable, PushState, ThreadTable
from effortgate.tracking.sessions.brief import SessionBrief, decode_brief
from effortgate.tracking.sessions.derive import derivation_digest
from effortgate.tracking.sessions.record import Record, SessionKey
from effortgate.tracking.sessions.settings import Settings

_LIVE = "state = 'live'"
_LIVE_OR_DELETED = "state IN ('live', 'deleted')"
_NAMED = "session_id = :session_id"
_IN_STATE = "state != 'live' AND state = :state"
"""The first condition lets SQLite use the small index of entries that are not live."""
_LAST_CHARACTER = "\U0010ffff"
_MAX_PREFIX_MATCHES = 10

Change = Literal["new", "updated", "unchanged"]

_DERIVED_WITH = "derivation"
"""The key under which the ledger notes the rules and settings that its sessions were derived with."""
_PAGE_SIZE = 1000


class _Rewarded(msgspec.Struct, gc=False):
    """Can be read of a waiting entry too, which has no harness and so no brief."""

    reward: float | None
    guard_verdict: str | None


_decode_rewarded = msgspec.json.Decoder(_Rewarded).decode


class Ledger:
    """One open ledger. `read_settings` gives the home's settings as they are at the time of the call.

    Lists of sessions come in order of ending, undated first.
    """

    def __init__(self, db: sqlite3.Connection, read_settings: Callable[[], Settings]) -> None:
        self._db = db
        self.events = EventTable(db)
        self.threads = ThreadTable(db)
        self.files = SeenFiles(db)
        self.cache = Cache(db)
        self._rows = SessionRows(db, lambda: self.settings)
        self.pushed = PushState(db, self._rows)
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
        found = self._db.execute("SELECT CAST(value AS BLOB) FROM meta WHERE key = ?", (key,)).fetchone()
        with suppress(ValueError):  # each value only saves work, so a damaged one is as good as none
            return msgspec.json.decode(verified(found[0])) if found else None
        return None

    def set_meta(self, key: str, value: object) -> None:
        self._db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (key, with_checksum(msgspec.json.encode(value))))

    def entry(self, key: SessionKey) -> Entry | None:
        parameters = {"harness": key.harness, "session_id": key.session_id}
        return self._rows.first(Selection(_NAMED, parameters, "harness = :harness"))

    def entry_by_id(self, entry_id: int) -> Entry | None:
        return self._rows.by_id(entry_id)

    def entries_named(self, session_id: str) -> list[Entry]:
        """The entries of a session id, under any harness and in any state."""
        return self._rows.entries(Selection(_NAMED, {"session_id": session_id}))

    def is_forgotten(self, key: SessionKey) -> bool:
        return bool(self._rows.entries(Selection(_NAMED, key._asdict(), "harness = :harness AND state = 'forgotten'")))

    def harnesses_of(self, session_id: str) -> set[str]:
        """The harnesses under which a session id is in use. Call it after `entry`, which checks the id's rows."""
        query = "SELECT harness FROM sessions WHERE session_id = ? AND state != 'merged'"
        return {harness for (harness,) in self._db.execute(query, (session_id,))}

    def entries_starting_with(self, prefix: str) -> list[Entry]:
        """A few of the sessions whose id starts so: enough to tell one from several."""
        bounds = {"low": prefix, "high": prefix + _LAST_CHARACTER}
        selection = Selection("session_id >= :low AND session_id < :high", bounds, _LIVE_OR_DELETED)
        return self._rows.entries(selection, f"LIMIT {_MAX_PREFIX_MATCHES}")

    def entries_of_assignment(self, assignment_id: str) -> list[Entry]:
        return self._rows.entries(Selection("assignment = :id", {"id": assignment_id}, _LIVE_OR_DELETED))

    def entries_of_journals(self, paths: Sequence[str]) -> list[Entry]:
        """The sessions whose journal is at one of these paths."""
        lookup = "journal_path IN (SELECT value FROM json_each(:paths))"
        return self._rows.entries(Selection(lookup, {"paths": json.dumps(paths)}, _LIVE_OR_DELETED))

    def merged_entries(self) -> list[Entry]:
        return self._rows.entries(Selection(_IN_STATE, {"state": "merged"}))

    def count_with_journal(self, path: str) -> int:
        lookup, parameters = "journal_path = :path AND state != 'merged'", {"path": path}
        self._rows.check(lookup, parameters)
        return int(self._db.execute(f"SELECT count(*) FROM sessions WHERE {lookup}", parameters).fetchone()[0])

    def pages_with_journals(self, size: int) -> Iterator[list[Entry]]:
        lookup = "journal_path IS NOT NULL AND state != 'merged'"
        self._rows.check(lookup, {})
        return self._rows.pages(lookup, size)

    def latest_guarded(self, limit: int) -> list[Entry]:
        """The sessions that have a guard's verdict, the latest first."""
        return self._rows.entries(Selection("guarded", {"limit": limit}, _LIVE), "ORDER BY ended DESC LIMIT :limit")

    def latest_ended(self, by: datetime, limit: int) -> list[Entry]:
        """The dated sessions that had ended by a time, the latest first."""
        selection = Selection(ENDED_IN, _period(None, by) | {"limit": limit}, _LIVE)
        return self._rows.entries(selection, "ORDER BY ended DESC, id DESC LIMIT :limit")

    def revisions(self, entry: Entry) -> list[Record]:
        """A session's earlier records, the oldest first."""
        query = "SELECT CAST(record AS BLOB) FROM revisions WHERE session = ? ORDER BY revision"
        return [read_record(data) for (data,) in self._db.execute(query, (entry.id,))]

    def briefs(self, since: datetime | None = None, deleted: bool = False) -> list[SessionBrief]:
        """All sessions, or those that ended at or after `since`."""
        states = _LIVE_OR_DELETED if deleted else _LIVE
        return self._rows.decoded(decode_brief, Selection(ENDED_IN, _period(since, None), states))

    def briefs_after(self, ended: float) -> list[SessionBrief]:
        """The live sessions that ended after a Unix time."""
        period = ALL_TIME | {"low": math.nextafter(ended, math.inf)}
        return self._rows.decoded(decode_brief, Selection(ENDED_IN, period, _LIVE))

    def with_timelines(self, since: datetime | None, until: datetime | None) -> Iterator[tuple[bytes, bytes]]:
        """As JSON with its timeline, each live session that ended in a period or may have spent something in it."""
        period = _period(since, until)
        parameters = ALL_TIME | {"since": period["low"], "until": period["high"], "none": NO_TIMELINE}
        also = f"{_LIVE} AND (ended BETWEEN :since AND :until OR timeline IS NOT :none)"
        return self._rows.stream(Selection(ENDED_IN, parameters, also), "timeline")

    def guard_verdicts(self, session_id: str) -> list[str | None]:
        """The gravest verdict of each guarded entry of a session id."""
        guarded = self._rows.decoded(_decode_rewarded, Selection(_NAMED, {"session_id": session_id}, "guarded"))
        return [session.guard_verdict for session in guarded]

    def briefs_by_id(self, entry_ids: Iterable[int]) -> Iterator[tuple[int, State, SessionBrief | None]]:
        """Each entry's id and state, and its session if it is live or deleted."""
        for entry_id, state, derived in self._rows.derived_by_id(entry_ids):
            yield entry_id, state, decode_brief(derived) if state in ("live", "deleted") else None

    def count_waiting_rewards(self) -> int:
        """Rewards that were logged for a session id that has not arrived."""
        waiting = self._rows.decoded(_decode_rewarded, Selection(_IN_STATE, {"state": "waiting"}))
        return sum(session.reward is not None for session in waiting)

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
        parameters = _period(since, until) | {"session_id": session_id, "harness": harness}
        also = f"{_LIVE_OR_DELETED if deleted else _LIVE} AND harness = ifnull(:harness, harness)"
        if session_id is None:
            selection = Selection(ENDED_IN, parameters, also)
        else:
            selection = Selection(_NAMED, parameters, f"{also} AND +{ENDED_IN}")  # `+` keeps SQLite to the id's index
        return self._rows.stream(selection, "record" if with_records else None)

    def save(self, record: Record, old: Entry | None, deleted: bool | None = None) -> tuple[int, Change]:
        """Store a record in place of `old`, which is kept as a revision. Call it inside a transaction."""
        if deleted is None:
            deleted = old is not None and old.state == "deleted" and old.record.life == record.life
        new = new_entry(record, self.settings, deleted=deleted)
        says_the_same = old is not None and old.record.says_the_same(record)
        if old and says_the_same and old.derived == new.derived:
            if old.record != record or old.timeline != new.timeline:  # neither is news to MLflow
                self._rows.rewrite(old.id, new)
            return old.id, "unchanged"

        self.cache.drop_covering(min(new.ended, old.ended) if old else new.ended)
        if old is None:
            return self._rows.insert(new), "new"
        if old.record.life != record.life:
            self._db.execute("DELETE FROM revisions WHERE session = ?", (old.id,))
            if record.life.is_forgotten:
                self.threads.keep_only_calls(record.key)
        elif not says_the_same:
            self._db.execute("INSERT INTO revisions SELECT id, revision, record FROM sessions WHERE id = ?", (old.id,))
        self._rows.rewrite(old.id, new, is_revision=True)
        return old.id, "unchanged" if old.derived == new.derived else "updated"

    def ids_in_use(self, session_ids: Sequence[str]) -> set[str]:
        """Those of these session ids that the ledger holds, under any harness and in any state."""
        # It asks the twin. Should that miss one, the first column refuses to hold it twice.
        query = "SELECT value FROM json_each(?) JOIN sessions ON session_id_2 = value"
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
        self._rows.insert_all((entry_id, entry) for entry_id, entry in zip(entry_ids, entries, strict=True) if entry_id)
        self.cache.drop_covering(min([entry.ended for entry in entries], default=math.inf))
        return entry_ids

    def remove_waiting(self, entry: Entry) -> None:
        """Drop an entry whose claims have gone to their session. It was never mirrored, so it leaves no pointer."""
        self._db.execute("DELETE FROM sessions WHERE id = ?", (entry.id,))
        self._db.execute("DELETE FROM revisions WHERE session = ?", (entry.id,))

    def derive_all(self) -> list[int]:
        """Derive every session anew, inside a transaction. Returns the ids of the entries that changed."""
        changed = []
        for page in self._rows.pages("1", _PAGE_SIZE):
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


def _period(since: datetime | None, until: datetime | None) -> dict[str, Any]:
    """The parameters of `ENDED_IN`. An undated session lies in no period that has a bound."""
    low = since.timestamp() if since else 0 if until else -math.inf
    return {"low": low, "high": until.timestamp() if until else math.inf}
