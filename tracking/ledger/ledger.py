"""The ledger: every session's record, with the session derived from it."""

import math
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, Literal, NamedTuple

import msgspec

from effortgate.tracking.ledger.database import PENDING
from effortgate.tracking.sessions.brief import Row
from effortgate.tracking.sessions.derive import derivation_digest, derive
from effortgate.tracking.sessions.record import MERGED_INTO, WAITING, Key, Record, decode_record, encode_record
from effortgate.tracking.sessions.settings import Settings

Change = Literal["new", "updated", "unchanged"]
UNDATED = -1.0
IN_ORDER = "ORDER BY ended, harness, session_id"

decode_row = msgspec.json.Decoder(Row).decode


class Entry(NamedTuple):
    """One row of the `sessions` table."""

    id: int
    state: str
    revision: int
    pushed: int
    run_id: str | None
    ended: float
    derived: bytes
    record: Record


class Ledger:
    def __init__(self, db: sqlite3.Connection, settings: Settings) -> None:
        self.db = db
        self.settings = settings
        if self.meta("derivation") != derivation_digest(settings):
            self._derive_all()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Hold the write lock. Inside another transaction this joins it."""
        if self.db.in_transaction:
            yield
            return
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield

    def meta(self, key: str) -> Any:
        found = self.db.execute("SELECT value FROM meta WHERE key = ?", (key,)).fetchone()
        return found and msgspec.json.decode(found[0])

    def set_meta(self, key: str, value: object) -> None:
        self.db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (key, msgspec.json.encode(value)))

    def entries(self, where: str, *parameters: object) -> list[Entry]:
        query = f"SELECT id, state, revision, pushed, run_id, ended, derived, record FROM sessions WHERE {where}"
        return [Entry._make((*row[:-1], decode_record(row[-1]))) for row in self.db.execute(query, parameters)]

    def entry(self, key: Key) -> Entry | None:
        return next(iter(self.entries("harness = ? AND session_id = ?", *key)), None)

    def pages(self, where: str = "1", size: int = 1000) -> Iterator[list[Entry]]:
        """All matching entries a page at a time, so that the caller may write in between."""
        last = 0
        while page := self.entries(f"id > ? AND {where} ORDER BY id LIMIT ?", last, size):
            yield page
            last = page[-1].id

    def save(self, record: Record, old: Entry | None, deleted: bool | None = None) -> tuple[int, Change]:
        """Store a record in place of `old`, which is kept as a revision. Call it inside a transaction."""
        if deleted is None:
            deleted = old is not None and old.state == "deleted"
        session = derive(record, self.settings, deleted)
        derived, stored = msgspec.json.encode(session), encode_record(record)
        same_record = old is not None and old.record.says_the_same(record)
        if old and same_record and old.derived == derived:
            if old.record != record:
                self.db.execute("UPDATE sessions SET record = ? WHERE id = ?", (stored, old.id))
            return old.id, "unchanged"

        state = "deleted" if deleted else "waiting" if record.harness == WAITING else "live"
        ended = session["ended_at"].timestamp() if session["ended_at"] else UNDATED
        columns = (
            "merged" if MERGED_INTO in record.claims else state,
            ended,
            session["assignment"],
            session["journal_path"] and os.path.normpath(session["journal_path"]),
            session["guard_verdict"] is not None,
            derived,
            stored,
        )
        names = "state, ended, assignment, journal_path, guarded, derived, record"
        self.db.execute("DELETE FROM cache WHERE upto >= ?", (min(ended, old.ended if old else math.inf),))
        if old is None:
            cursor = self.db.execute(
                f"INSERT INTO sessions (harness, session_id, revision, pushed, {names}) VALUES (?,?,1,0,?,?,?,?,?,?,?)",
                (*record.key, *columns),
            )
            return cursor.lastrowid or 0, "new"
        if not same_record:
            self.db.execute("INSERT INTO revisions SELECT id, revision, record FROM sessions WHERE id = ?", (old.id,))
        self.db.execute(
            f"UPDATE sessions SET revision = revision + 1, ({names}) = (?,?,?,?,?,?,?) WHERE id = ?", (*columns, old.id)
        )
        return old.id, "unchanged" if old.derived == derived else "updated"

    def derived(self, where: str = "state = 'live'", *parameters: object) -> Iterator[bytes]:
        """Sessions as JSON, in order of ending, the undated first."""
        query = f"SELECT derived FROM sessions WHERE {where} {IN_ORDER}"
        return (data for (data,) in self.db.execute(query, parameters))

    def rows(self, since: datetime | None = None, deleted: bool = False) -> list[Row]:
        states = "state IN ('live', 'deleted')" if deleted else "state = 'live'"
        return list(map(decode_row, self.derived(f"{states} AND ended >= ?", since.timestamp() if since else UNDATED)))

    def revisions(self, entry: Entry) -> list[Record]:
        """A session's earlier records, the oldest first."""
        query = "SELECT record FROM revisions WHERE session = ? ORDER BY revision"
        return [decode_record(data) for (data,) in self.db.execute(query, (entry.id,))]

    def count(self, where: str, *parameters: object) -> int:
        return int(self.db.execute(f"SELECT count(*) FROM sessions WHERE {where}", parameters).fetchone()[0])

    def pending(self) -> int:
        return self.count(PENDING)

    def cached(self, key: str) -> tuple[float, bytes] | None:
        """A cached value, with the end time of the last session that it covers."""
        found = self.db.execute("SELECT upto, value FROM cache WHERE key = ?", (key,)).fetchone()
        return (found[0], found[1]) if found else None

    def cache(self, key: str, upto: float, value: bytes) -> None:
        """Keep a value until any session that ended by `upto` changes. Call it in the transaction that read them."""
        self.db.execute("INSERT OR REPLACE INTO cache VALUES (?, ?, ?)", (key, upto, value))

    def _derive_all(self) -> None:
        with self.transaction():
            if self.meta("derivation") == derivation_digest(self.settings):
                return
            for page in self.pages():
                for entry in page:
                    self.save(entry.record, entry)
            self.db.execute("DELETE FROM cache")
            self.set_meta("derivation", derivation_digest(self.settings))
