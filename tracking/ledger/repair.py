"""Finding a ledger's damaged rows, mending them, and salvaging a damaged file.

None of this needs a `Ledger`, which may fail to open.
"""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, get_args

import msgspec

from effortgate.tracking.basics.errors import StoreError
from effortgate.tracking.harnesses.threads import ThreadLog
from effortgate.tracking.ledger.damage import UNREADABLE, Damage, Part
from effortgate.tracking.ledger.seen_files import Seen, SeenFiles
from effortgate.tracking.ledger.tables import UNDATED, EventTable, State, ThreadTable
from effortgate.tracking.sessions.brief import SessionBrief, decode_brief
from effortgate.tracking.sessions.derive import derive
from effortgate.tracking.sessions.events import Event, decode_event
from effortgate.tracking.sessions.record import WAITING, Record, SessionKey, decode_record, encode_record
from effortgate.tracking.sessions.session import Session
from effortgate.tracking.sessions.settings import Settings

_GARBLED_RUN_ID = "(typeof(run_id) NOT IN ('text', 'null') OR run_id GLOB '*[^ -~]*')"
_WELL_FORMED_SESSION = (
    f"state IN {get_args(State)} AND {_GARBLED_RUN_ID} IS NOT TRUE AND typeof(ended) = 'real'"
    " AND typeof(revision) = 'integer' AND typeof(pushed) = 'integer'"
)
_SETTINGS = Settings()
_TABLE_OF = {"record": "sessions", "revision": "revisions", "event": "events", "thread": "threads", "file": "files"}
_PUT_RECORD = f"""
UPDATE OR REPLACE sessions SET
    harness = ?2, session_id = ?3, record = ?4, derived = x'', ended = {UNDATED}, pushed = 0,
    state = iif(state = 'deleted', state, 'live'),
    revision = (SELECT ifnull(max(CAST(revision AS INTEGER)), 0) + 1 FROM revisions WHERE session = ?1),
    run_id = iif({_GARBLED_RUN_ID}, NULL, run_id)
WHERE id = ?1 RETURNING state = 'deleted'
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
    use_record = _use_record if thorough else decode_record

    def use_session_row(data: bytes, harness: bytes, session_id: bytes, is_well_formed: bool) -> None:
        if use_record(data).key != (harness.decode(), session_id.decode()) or not is_well_formed:
            raise ValueError("the row disagrees with its record")

    def use_event_row(data: bytes, event_id: bytes, kind: bytes, subject: bytes, at: float | None) -> None:
        event = decode_event(data)
        use_event(event)
        listed_as = (event_id.decode(), kind.decode(), subject.decode(), at)
        if listed_as != (event.id, event.kind, event.subject, event.at.timestamp()):
            raise ValueError("the row disagrees with its event")

    session_columns = f"{_bytes('record', 'harness', 'session_id')}, {_WELL_FORMED_SESSION}"
    event_columns = f"{_bytes('event', 'id', 'kind', 'subject')}, CAST(at AS REAL)"
    session_of_revision = "(SELECT session_id FROM sessions WHERE id = session)"
    return [
        *_unreadable(db, "record", "sessions", "session_id", session_columns, use_session_row),
        *(_unreadable(db, "derived", "sessions", "session_id", _bytes("derived"), _use_derived) if thorough else ()),
        *_unreadable(db, "revision", "revisions", session_of_revision, _bytes("record"), use_record),
        *_unreadable(db, "event", "events", "kind || ' ' || id", event_columns, use_event_row),
        *_unreadable(db, "thread", "threads", "session_id", _bytes("log"), msgspec.msgpack.Decoder(ThreadLog).decode),
        *_unreadable(db, "file", "files", "path", _bytes("seen"), _use_seen),
    ]


def _use_record(data: bytes) -> Record:
    record = decode_record(data)
    _use_derived(msgspec.json.encode(derive(record, _SETTINGS)))
    return record


def _use_derived(data: bytes) -> None:
    if Session.model_validate_json(data).harness is not None:  # else it waits for its session
        decode_brief(data)


def _use_seen(data: bytes) -> bytes:
    return msgspec.msgpack.decode(data, type=Seen).name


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
        """A row has it three times, and any of them may be the damaged one."""
        columns = (f"CAST({name} AS BLOB)" for name in ("harness", "session_id", "derived", "record"))
        query = f"SELECT {', '.join(columns)} FROM sessions WHERE id = ?"
        harness, session_id, *documents = self._db.execute(query, (damage.rowid,)).fetchone()
        keys = [SessionKey(_text(harness), _text(session_id))]
        for document in documents:
            with suppress(*UNREADABLE):
                fields = msgspec.json.decode(document)
                keys.append(SessionKey(fields["harness"] or WAITING, fields["session_id"]))
        return max(keys, key=keys.count)

    def event_id(self, damage: Damage) -> str:
        query = "SELECT CAST(id AS BLOB) FROM events WHERE rowid = ?"
        return _text(self._db.execute(query, (damage.rowid,)).fetchone()[0])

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
        return decode_record(found[0]) if found else None

    def put_record(self, damage: Damage, record: Record, settings: Settings) -> SessionBrief:
        """Returns the session that it makes. `Ledger.derive_all` must follow, and stores that."""
        ((deleted,),) = self._db.execute(_PUT_RECORD, (damage.rowid, *record.key, encode_record(record))).fetchall()
        return decode_brief(msgspec.json.encode(derive(record, settings, bool(deleted))))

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
        except (sqlite3.DatabaseError, UnicodeDecodeError):
            return 0
        for table in present:
            for row in _readable_rows(old, table):
                with suppress(sqlite3.IntegrityError):  # the row is itself garbled
                    new.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)
    return int(new.execute("SELECT count(*) FROM sessions WHERE state IN ('live', 'deleted')").fetchone()[0])


def index_calls(db: sqlite3.Connection) -> None:
    """Note again which threads hold each call. Call it once the damaged threads are removed."""
    threads = ThreadTable(db)
    for thread_id, log in threads.each():
        if log.shared_calls:
            threads.note_calls(thread_id, log)


def forget_derived(db: sqlite3.Connection) -> None:
    """Have the columns that follow from each record written again, since a garbled one may still look sound."""
    db.execute("UPDATE sessions SET derived = x''")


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
