"""Finding a ledger's damaged rows, mending them, and salvaging a damaged file.

None of this needs a `Ledger`, which may fail to open.
"""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, get_args
from zlib import crc32

import msgspec

from effortgate.tracking.basics.errors import StoreError
from effortgate.tracking.ledger.checksums import read_event, read_record, verified
from effortgate.tracking.ledger.damage import UNREADABLE, Damage, Part
from effortgate.tracking.ledger.migrations import row_of_format_3
from effortgate.tracking.ledger.seen_files import SeenFiles, read_seen
from effortgate.tracking.ledger.session_rows import SessionRows, State, new_entry
from effortgate.tracking.ledger.tables import EventTable, ThreadTable, read_thread
from effortgate.tracking.ledger.twins import EVENT_TWINS, SESSION_TWINS
from effortgate.tracking.sessions.brief import SessionBrief, decode_brief
from effortgate.tracking.sessions.derive import derive
from effortgate.tracking.sessions.events import Event
from effortgate.tracking.sessions.record import WAITING, Record, SessionKey
from effortgate.tracking.sessions.session import Session
from effortgate.tracking.sessions.settings import Settings

_GARBLED_RUN_ID = "(typeof(run_id) NOT IN ('text', 'null') OR run_id GLOB '*[^ -~]*')"
_WELL_FORMED_SESSION = (
    f"state IN {get_args(State)} AND {_GARBLED_RUN_ID} IS NOT TRUE AND typeof(ended) = 'real'"
    " AND typeof(revision) = 'integer' AND typeof(pushed) = 'integer'"
    f" AND {SESSION_TWINS.agree}"
)
_SETTINGS = Settings()
_TABLE_OF = {"record": "sessions", "revision": "revisions", "event": "events", "thread": "threads", "file": "files"}
_AWAIT_PUSH = f"""
UPDATE sessions SET
    pushed = 0,
    revision = (SELECT ifnull(max(CAST(revision AS INTEGER)), 0) + 1 FROM revisions WHERE session = ?1),
    run_id = iif({_GARBLED_RUN_ID}, NULL, run_id)
WHERE id = ?1
"""
_SALVAGED = ("sessions", "revisions", "events", "threads", "files")
"""The other tables can be computed again."""
_LONGEST_GAP = 50_000
"""After this many unreadable rows in a row, the rest of a table is taken to be gone."""


def usable_record(data: bytes) -> Record | None:
    """A stored record, or None if it cannot be decoded or makes no session."""
    try:
        return _use_record(data)
    except UNREADABLE:
        return None


def find_damage(db: sqlite3.Connection, use_event: Callable[[Event], object], thorough: bool) -> list[Damage]:
    """Read every row. `use_event` raises for an event with a damaged body.

    `thorough` derives every session, which is slow. It also looks at what is derived, which mends itself when read.
    """
    use_record = _use_record if thorough else read_record

    def use_session_row(data: bytes, harness: bytes, session_id: bytes, is_well_formed: bool) -> None:
        if use_record(data).key != (harness.decode(), session_id.decode()) or not is_well_formed:
            raise ValueError("the row disagrees with its record")

    def use_event_row(data: bytes, event_id: bytes, kind: bytes, subject: bytes, at: float, twins_agree: bool) -> None:
        event = read_event(data)
        use_event(event)
        listed_as = (event_id.decode(), kind.decode(), subject.decode(), at)
        if listed_as != (event.id, event.kind, event.subject, event.at.timestamp()) or not twins_agree:
            raise ValueError("the row disagrees with its event")

    def use_thread_row(data: bytes, *listed_as: bytes | None) -> None:
        log = read_thread(data)
        if [*map(_text, listed_as)] != [log.harness, log.session_id, log.name, log.parent or ""]:
            raise ValueError("the row disagrees with its thread")

    derived_columns = f"{_bytes('derived', 'timeline')}, CAST(checksum AS INTEGER)"
    thread_columns = _bytes("log", "harness", "session_id", "name", "parent")
    session_columns = f"{_bytes('record', 'harness', 'session_id')}, {_WELL_FORMED_SESSION}"
    event_columns = f"{_bytes('event', 'id', 'kind', 'subject')}, CAST(at AS REAL), {EVENT_TWINS.agree}"
    session_of_revision = "(SELECT session_id FROM sessions WHERE id = session)"
    return [
        *_unreadable(db, "record", "sessions", "session_id", session_columns, use_session_row),
        *(_unreadable(db, "derived", "sessions", "session_id", derived_columns, _use_derived_row) if thorough else ()),
        *_unreadable(db, "revision", "revisions", session_of_revision, _bytes("record"), use_record),
        *_unreadable(db, "event", "events", "kind || ' ' || id", event_columns, use_event_row),
        *_unreadable(db, "thread", "threads", "session_id", thread_columns, use_thread_row),
        *_unreadable(db, "file", "files", "path", _bytes("seen"), _use_seen),
    ]


def _use_record(data: bytes) -> Record:
    record = read_record(data)
    _use_derived(msgspec.json.encode(derive(record, _SETTINGS)))
    return record


def _use_derived_row(derived: bytes, timeline: bytes, checksum: int) -> None:
    verified(timeline)
    if crc32(derived) != checksum:
        raise ValueError("the session does not match its checksum")


def _use_derived(data: bytes) -> None:
    if Session.model_validate_json(data).harness is not None:  # else it waits for its session
        decode_brief(data)


def _use_seen(data: bytes) -> bytes:
    return read_seen(data).name


def _bytes(*columns: str) -> str:
    """Reading a damaged column as text would end the whole query."""
    return ", ".join(f"CAST({column} AS BLOB)" for column in columns)


def _unreadable(
    db: sqlite3.Connection, part: Part, table: str, name: str, columns: str, use: Callable[..., object]
) -> Iterator[Damage]:
    for rowid, stored_name, *values in db.execute(f"SELECT rowid, {_bytes(name)}, {columns} FROM {table}"):
        try:
            use(*values)
        except StoreError:  # a newer version wrote it, which is no damage
            continue
        except UNREADABLE:
            yield Damage(part, rowid, (stored_name or b"?").decode(errors="replace"))


class Mending:
    """Replaces and removes damaged rows. Use it inside a transaction."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def session_key(self, damage: Damage) -> SessionKey:
        """A row has it four times, and any of them may be the damaged one."""
        columns = _bytes("harness", "session_id", "harness_2", "session_id_2", "derived", "record")
        row = self._db.execute(f"SELECT {columns} FROM sessions WHERE id = ?", (damage.rowid,)).fetchone()
        keys, documents = [SessionKey(*map(_text, row[:2])), SessionKey(*map(_text, row[2:4]))], row[4:]
        for document in documents:
            with suppress(*UNREADABLE):
                fields = msgspec.json.decode(document)
                keys.append(SessionKey(fields["harness"] or WAITING, fields["session_id"]))
        return max(keys, key=keys.count)

    def event_id(self, damage: Damage) -> str:
        query = "SELECT CAST(id AS BLOB) FROM events WHERE rowid = ?"
        return _text(self._db.execute(query, (damage.rowid,)).fetchone()[0])

    def intact_event(self, damage: Damage, use_event: Callable[[Event], object]) -> Event | None:
        """The row's own event, if the damage is beside it."""
        query = "SELECT CAST(event AS BLOB) FROM events WHERE rowid = ?"
        with suppress(*UNREADABLE):
            event = read_event(self._db.execute(query, (damage.rowid,)).fetchone()[0])
            use_event(event)
            return event
        return None

    def intact_records(self, damage: Damage) -> list[Record]:
        """The row's own record if the damage is beside it, and that of a row which has been made in its place."""
        key = self.session_key(damage)
        query = "SELECT CAST(record AS BLOB) FROM sessions WHERE id = ? OR (harness, session_id) = (?, ?)"
        records = [usable_record(data) for (data,) in self._db.execute(query, (damage.rowid, *key))]
        return [record for record in records if record and record.key == key]

    def last_derived(self, damage: Damage) -> SessionBrief | None:
        """The session as it was before its record was damaged, if that can still be read."""
        query = "SELECT CAST(derived AS BLOB) FROM sessions WHERE id = ?"
        with suppress(*UNREADABLE):
            return decode_brief(self._db.execute(query, (damage.rowid,)).fetchone()[0])
        return None

    def latest_revision(self, damage: Damage) -> Record | None:
        """Call it once the damaged revisions are removed."""
        query = "SELECT CAST(record AS BLOB) FROM revisions WHERE session = ? ORDER BY revision DESC LIMIT 1"
        found = self._db.execute(query, (damage.rowid,)).fetchone()
        return read_record(found[0]) if found else None

    def put_record(self, damage: Damage, record: Record, settings: Settings) -> SessionBrief:
        """Returns the session that it makes. Any other row of that session goes, so merge its record in first."""
        rows = SessionRows(self._db, lambda: settings)
        new = new_entry(record, settings, deleted=rows.was_deleted(damage.rowid))
        self._db.execute(
            "DELETE FROM sessions WHERE (harness, session_id) = (?, ?) AND id != ?", (*record.key, damage.rowid)
        )
        rows.rewrite(damage.rowid, new)
        self._db.execute(_AWAIT_PUSH, (damage.rowid,))
        return decode_brief(new.derived) if record.harness != WAITING else SessionBrief(record.session_id, WAITING)

    def put_event(self, damage: Damage, event: Event) -> None:
        self.remove(damage)
        EventTable(self._db).add(event)

    def remove(self, damage: Damage) -> None:
        self._db.execute(f"DELETE FROM {_TABLE_OF[damage.part]} WHERE rowid = ?", (damage.rowid,))

    def tidy(self) -> None:
        """Drop what points to rows that are gone, whose ids may be used again, and have every file read anew."""
        self._db.execute("DELETE FROM revisions WHERE session NOT IN (SELECT id FROM sessions)")
        self._db.execute("DELETE FROM holders WHERE thread NOT IN (SELECT id FROM threads)")
        entry_ids = {entry_id for (entry_id,) in self._db.execute("SELECT id FROM sessions")}
        files = SeenFiles(self._db)
        for seen in list(files.each()):
            seen.rows = [entry_id for entry_id in seen.rows if entry_id in entry_ids]
            seen.states[0] = seen.states[0]._replace(changed_ns=0)
            files.note(seen)


def _text(stored: bytes | None) -> str:
    return (stored or b"").decode(errors="replace")


def salvage(damaged: Path, new: sqlite3.Connection) -> int:
    """Copy what can still be read of a damaged file into a new ledger, inside a transaction.

    Returns the number of sessions copied. The rows may still hold damage.
    """
    with closing(sqlite3.connect(damaged)) as old:
        try:
            old.execute("PRAGMA writable_schema = ON")  # without this, SQLite refuses a file that is truncated
            present = [table for table in _SALVAGED if old.execute(f"PRAGMA table_info({table})").fetchone()]
            columns = {name for _, name, *_ in old.execute("PRAGMA table_info(sessions)")}
        except (sqlite3.DatabaseError, UnicodeDecodeError):
            return 0
        for table in present:
            for row in _readable_rows(old, table):
                if columns and "checksum" not in columns:
                    row = row_of_format_3(table, row)
                with suppress(sqlite3.IntegrityError):  # the row is itself garbled
                    new.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)
    return int(new.execute("SELECT count(*) FROM sessions WHERE state IN ('live', 'deleted')").fetchone()[0])


def index_calls(db: sqlite3.Connection) -> None:
    """Note again which threads hold each call. Call it once the damaged threads are removed."""
    threads = ThreadTable(db)
    for thread_id, log in threads.each():
        if log.shared_calls:
            threads.note_calls(thread_id, log)


def _readable_rows(db: sqlite3.Connection, table: str) -> Iterator[list[Any]]:
    """One query for each row, so that a bad page costs only its own."""
    query = f"SELECT rowid, * FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT 1"
    position = last_read = 0
    while position - last_read < _LONGEST_GAP:
        try:
            found = db.execute(query, (position,)).fetchone()
        except sqlite3.DatabaseError:
            position += 1
            continue
        if found is None:
            return
        rowid, *row = found
        position = last_read = max(rowid, position + 1)
        yield row
