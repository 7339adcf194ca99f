"""Replacing and removing damaged rows. It needs no `Ledger`, which may fail to open. Use it inside a transaction."""

import sqlite3
from contextlib import suppress

import msgspec

from effortgate.tracking.ledger.damage import UNREADABLE, Damage
from effortgate.tracking.ledger.seen_files import SeenFiles
from effortgate.tracking.sessions.brief import SessionBrief, decode_brief
from effortgate.tracking.sessions.derive import derive
from effortgate.tracking.sessions.events import Event
from effortgate.tracking.sessions.record import Record, SessionKey, decode_record, encode_record
from effortgate.tracking.sessions.settings import Settings

_TABLES = {"record": "sessions", "revision": "revisions", "event": "events", "thread": "threads", "file": "files"}


class Mending:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def session_key(self, damage: Damage) -> SessionKey:
        query = "SELECT harness, session_id FROM sessions WHERE id = ?"
        return SessionKey(*self._db.execute(query, (damage.rowid,)).fetchone())

    def event_id(self, damage: Damage) -> str:
        return str(self._db.execute("SELECT id FROM events WHERE rowid = ?", (damage.rowid,)).fetchone()[0])

    def last_derived(self, damage: Damage) -> SessionBrief | None:
        """The session as it was before its record was damaged, if that can still be read."""
        query = "SELECT CAST(derived AS BLOB) FROM sessions WHERE id = ?"
        with suppress(*UNREADABLE):
            return decode_brief(self._db.execute(query, (damage.rowid,)).fetchone()[0])
        return None

    def latest_revision(self, damage: Damage) -> Record | None:
        """Call it once the damaged revisions are removed."""
        query = "SELECT record FROM revisions WHERE session = ? ORDER BY revision DESC LIMIT 1"
        found = self._db.execute(query, (damage.rowid,)).fetchone()
        return decode_record(found[0]) if found else None

    def put_record(self, damage: Damage, record: Record, settings: Settings) -> SessionBrief:
        """Returns the session that it makes. `Ledger.derive_all` must follow, and stores that."""
        update = "UPDATE sessions SET record = ?, derived = x'' WHERE id = ? RETURNING state = 'deleted'"
        ((deleted,),) = self._db.execute(update, (encode_record(record), damage.rowid)).fetchall()
        return decode_brief(msgspec.json.encode(derive(record, settings, bool(deleted))))

    def put_event(self, damage: Damage, event: Event) -> None:
        self._db.execute("UPDATE events SET event = ? WHERE rowid = ?", (msgspec.json.encode(event), damage.rowid))

    def remove(self, damage: Damage) -> None:
        self._db.execute(f"DELETE FROM {_TABLES[damage.part]} WHERE rowid = ?", (damage.rowid,))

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
