"""The lesser parts of an open ledger: how far MLflow is with its sessions, its events, threads and cache."""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from effortgate.tracking.harnesses.threads import ThreadLog
from effortgate.tracking.ledger.checksums import read_event, stored_event, verified, with_checksum
from effortgate.tracking.ledger.damage import UNREADABLE, Damage, DamageError
from effortgate.tracking.ledger.schema import PENDING
from effortgate.tracking.ledger.session_rows import Entry, SessionRows
from effortgate.tracking.ledger.twins import EVENT_TWINS
from effortgate.tracking.sessions.events import Event
from effortgate.tracking.sessions.record import SessionKey

_SELECT_EVENTS = f"SELECT CAST(event AS BLOB), rowid, {EVENT_TWINS.agree} FROM events"
_INSERT_EVENT = (
    f"INSERT OR IGNORE INTO events ({EVENT_TWINS.columns}, pushed, event) VALUES (?1,?2,?3,?4, ?1,?2,?3,?4, 0, ?5)"
)
_OF_KIND = "kind = :kind"
_OF_SUBJECT = "kind = :kind AND subject = :subject"
_encode_thread = msgspec.msgpack.Encoder().encode
_decode_thread = msgspec.msgpack.Decoder(ThreadLog).decode
_CHECKSUM_BYTES = 4


class Pushed(NamedTuple):
    """The run that mirrors an entry, and the revision that it holds: 0 if it must be written."""

    entry_id: int
    run_id: str | None
    revision: int


class PushState:
    """How far MLflow is with each session."""

    def __init__(self, db: sqlite3.Connection, rows: SessionRows) -> None:
        self._db = db
        self._rows = rows

    def count_pending(self) -> int:
        """How many sessions MLflow is behind on."""
        return int(self._db.execute(f"SELECT count(*) FROM sessions WHERE {PENDING}").fetchone()[0])

    def pending_pages(self, size: int) -> Iterator[list[Entry]]:
        return self._rows.pages(PENDING, size)

    def note(self, pushed: Iterable[Pushed]) -> None:
        self._db.executemany("UPDATE sessions SET run_id = ?2, pushed = ?3 WHERE id = ?1", pushed)

    def note_current(self, entry_id: int) -> None:
        """MLflow has this entry's latest revision."""
        self._db.execute("UPDATE sessions SET pushed = revision WHERE id = ?", (entry_id,))

    def forget_runs(self) -> None:
        """Take no session to be in MLflow."""
        self._db.execute("UPDATE sessions SET pushed = 0, run_id = NULL")

    def deleted_run_ids(self) -> set[str]:
        # The first condition lets SQLite use the small index of entries that are not live.
        query = "SELECT run_id FROM sessions WHERE state != 'live' AND state = 'deleted' AND run_id IS NOT NULL"
        return {run_id for (run_id,) in self._db.execute(query)}


class EventTable:
    """Stored decisions, which never change."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add(self, event: Event) -> bool:
        """Store an event. False if it was there already."""
        values = (event.id, event.kind, event.subject, event.at.timestamp(), stored_event(event))
        return self._db.execute(_INSERT_EVENT, values).rowcount == 1

    def get(self, kind: str, event_id: str) -> Event | None:
        return next((event for event in self._select("id = :id", id=event_id) if event.kind == kind), None)

    def of(self, kind: str, subject: str | None = None) -> list[Event]:
        """Events of one kind, the oldest first."""
        lookup = _OF_KIND if subject is None else _OF_SUBJECT
        return list(self._select(lookup, "ORDER BY at, id", kind=kind, subject=subject))

    def each(self, kind: str) -> Iterator[Event]:
        """The same without holding them all, and in no order."""
        return self._select(_OF_KIND, kind=kind)

    def latest(self, kind: str, limit: int) -> list[Event]:
        return list(self._select(_OF_KIND, "ORDER BY at DESC LIMIT :limit", kind=kind, limit=limit))[::-1]

    def count(self, kind: str, subject: str) -> int:
        parameters = {"kind": kind, "subject": subject}
        self._check(_OF_SUBJECT, parameters)
        return int(self._db.execute(f"SELECT count(*) FROM events WHERE {_OF_SUBJECT}", parameters).fetchone()[0])

    def pending(self, limit: int) -> list[Event]:
        """The oldest events that MLflow does not have. Damaged ones are passed over, and must not be sent."""
        events = []
        with closing(self._db.execute(f"{_SELECT_EVENTS} WHERE NOT pushed ORDER BY at")) as rows:
            for row in rows:
                with suppress(DamageError):
                    events.append(self._event(*row))
                if len(events) == limit:
                    break
        return events

    def note_pushed(self, events: Iterable[Event]) -> None:
        self._db.executemany("UPDATE events SET pushed = 1 WHERE id = ?", [(event.id,) for event in events])

    def forget_pushed(self) -> None:
        """Take no event to be in MLflow."""
        self._db.execute("UPDATE events SET pushed = 0")

    def _select(self, lookup: str, rest: str = "", **parameters: object) -> Iterator[Event]:
        self._check(lookup, parameters)
        return (self._event(*row) for row in self._db.execute(f"{_SELECT_EVENTS} WHERE {lookup} {rest}", parameters))

    def _check(self, lookup: str, parameters: Mapping[str, object]) -> None:
        """Make sure that a lookup misses no event."""
        if not EVENT_TWINS.find_the_same(self._db, lookup, parameters):
            damage = list(map(self._damage_of, EVENT_TWINS.disagreeing(self._db)))
            raise DamageError(*damage or [Damage("index", 0, "events")])

    def _event(self, stored: bytes, rowid: int, twins_agree: bool) -> Event:
        if twins_agree:
            try:
                return read_event(stored)
            except UNREADABLE:
                pass
        raise DamageError(self._damage_of(rowid))

    def _damage_of(self, rowid: int) -> Damage:
        query = "SELECT CAST(kind || ' ' || id AS BLOB) FROM events WHERE rowid = ?"
        (name,) = self._db.execute(query, (rowid,)).fetchone()
        return Damage("event", rowid, (name or b"?").decode(errors="replace"))


def read_thread(stored: bytes) -> ThreadLog:
    return _decode_thread(verified(stored))


def _stored_thread(log: ThreadLog) -> bytes:
    return with_checksum(_encode_thread(log))


class ThreadTable:
    """Every call that a transcript held, kept so that a reply is billed once even after its file is gone.

    Threads are returned by their id in the ledger.
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def stored_version(self, log: ThreadLog) -> tuple[int, ThreadLog] | None:
        """The same thread, as it was last stored."""
        found = self._select("harness = ? AND session_id = ? AND name = ?", log.harness, log.session_id, log.name)
        return found.popitem() if found else None

    def named(self, harness: str, name: str) -> dict[int, ThreadLog]:
        return self._select("harness = ? AND name = ?", harness, name)

    def children_of(self, log: ThreadLog) -> dict[int, ThreadLog]:
        """The forks and subagents that name this thread as their parent."""
        return self._select("harness = ? AND parent = ?", log.harness, log.name)

    def of_session(self, harness: str, session_id: str) -> dict[int, ThreadLog]:
        return self._select("harness = ? AND session_id = ?", harness, session_id)

    def sharing_calls(self, thread_id: int, log: ThreadLog) -> dict[int, ThreadLog]:
        """The other threads that hold any of this one's calls."""
        holders = "SELECT thread FROM json_each(?) JOIN holders ON call = value WHERE thread != ?"
        return self._select(f"id IN ({holders})", _call_keys(log), thread_id)

    def each(self) -> Iterator[tuple[int, ThreadLog]]:
        """Every thread, without holding them all."""
        return ((thread_id, read_thread(data)) for thread_id, data in self._db.execute("SELECT id, log FROM threads"))

    def insert(self, log: ThreadLog) -> int:
        values = (log.harness, log.session_id, log.name, log.parent, _stored_thread(log))
        return self._db.execute("INSERT INTO threads VALUES (NULL, ?, ?, ?, ?, ?)", values).lastrowid or 0

    def update(self, thread_id: int, log: ThreadLog) -> None:
        """Store a thread anew, under its session id. It takes the place of any other of that session and name."""
        update = "UPDATE OR REPLACE threads SET session_id = ?, log = ? WHERE id = ?"
        self._db.execute(update, (log.session_id, _stored_thread(log), thread_id))

    def keep_only_calls(self, key: SessionKey) -> None:
        """For a forgotten session. Without its calls, a fork of it would be billed for them."""
        for thread_id, log in self.of_session(*key).items():
            self.update(thread_id, replace(log, project=None, branch=None, branches=[], workdir=None, lessons=[]))

    def note_calls(self, thread_id: int, log: ThreadLog) -> None:
        """Let `sharing_calls` find this thread."""
        insert = "INSERT OR IGNORE INTO holders SELECT value, ? FROM json_each(?)"
        self._db.execute(insert, (thread_id, _call_keys(log)))

    def _select(self, where: str, *parameters: object) -> dict[int, ThreadLog]:
        found = self._db.execute(f"SELECT id, log FROM threads WHERE {where}", parameters)
        return {thread_id: read_thread(data) for thread_id, data in found}


def _call_keys(log: ThreadLog) -> str:
    return msgspec.json.encode([call.key for call in log.calls]).decode()


class Cached(NamedTuple):
    upto: float
    """The Unix time at which the last session that it covers ended."""
    value: bytes


class Cache:
    """Values computed from the sessions, kept to save work. Losing one changes no answer."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def get(self, key: str) -> Cached | None:
        """None also for a value that is damaged."""
        found = self._db.execute("SELECT upto, CAST(value AS BLOB) FROM cache WHERE key = ?", (key,)).fetchone()
        if found is None:
            return None
        upto, stored = found
        value = stored[_CHECKSUM_BYTES:]
        return Cached(upto, value) if stored == _with_checksum(upto, value) else None

    def put(self, key: str, upto: float, value: bytes) -> None:
        """Keep a value until any session that ended by `upto` changes. Call it in the transaction that read them."""
        stored = _with_checksum(float(upto), value)  # SQLite gives a float back
        self._db.execute("INSERT OR REPLACE INTO cache VALUES (?, ?, ?)", (key, upto, stored))

    def drop_covering(self, ended: float) -> None:
        """Drop each value that covers a session with this end time."""
        self._db.execute("DELETE FROM cache WHERE upto >= ?", (ended,))

    def clear(self) -> None:
        self._db.execute("DELETE FROM cache")


def _with_checksum(upto: float, value: bytes) -> bytes:
    return zlib.crc32(value, zlib.crc32(repr(upto).encode())).to_bytes(_CHECKSUM_BYTES) + value
