"""The ledger's table of events."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress

import msgspec

from effortgate.tracking.ledger.damage import UNREADABLE, Damage, DamageError
from effortgate.tracking.sessions.events import Event, decode_event

_SELECT = "SELECT CAST(event AS BLOB), rowid, kind, id FROM events"


class EventTable:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add(self, event: Event) -> bool:
        """Store an event. False if it was there already."""
        values = (event.id, event.kind, event.subject, event.at.timestamp(), msgspec.json.encode(event))
        return self._db.execute("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, 0, ?)", values).rowcount == 1

    def get(self, kind: str, event_id: str) -> Event | None:
        return next(iter(self._select("id = ? AND kind = ?", event_id, kind)), None)

    def of(self, kind: str, subject: str | None = None) -> list[Event]:
        """Events of one kind, the oldest first."""
        if subject is None:
            return self._select("kind = ? ORDER BY at, id", kind)
        return self._select("kind = ? AND subject = ? ORDER BY at, id", kind, subject)

    def each(self, kind: str) -> Iterator[Event]:
        """The same without holding them all, and in no order."""
        return (_event(*row) for row in self._db.execute(f"{_SELECT} WHERE kind = ?", (kind,)))

    def latest(self, kind: str, limit: int) -> list[Event]:
        return self._select("kind = ? ORDER BY at DESC LIMIT ?", kind, limit)[::-1]

    def count(self, kind: str, subject: str) -> int:
        query = "SELECT count(*) FROM events WHERE kind = ? AND subject = ?"
        return int(self._db.execute(query, (kind, subject)).fetchone()[0])

    def pending(self, limit: int) -> list[Event]:
        """The oldest events that MLflow does not have. Damaged ones are passed over, and must not be sent."""
        events = []
        with closing(self._db.execute(f"{_SELECT} WHERE NOT pushed ORDER BY at")) as rows:
            for row in rows:
                with suppress(DamageError):
                    event = _event(*row)
                    if event.id == row[-1]:  # else `note_pushed` would miss it, and it would be sent for ever
                        events.append(event)
                if len(events) == limit:
                    break
        return events

    def note_pushed(self, events: Iterable[Event]) -> None:
        self._db.executemany("UPDATE events SET pushed = 1 WHERE id = ?", [(event.id,) for event in events])

    def forget_pushed(self) -> None:
        """Take no event to be in MLflow."""
        self._db.execute("UPDATE events SET pushed = 0")

    def _select(self, where: str, *parameters: object) -> list[Event]:
        return [_event(*row) for row in self._db.execute(f"{_SELECT} WHERE {where}", parameters)]


def _event(data: bytes, rowid: int, kind: str, event_id: str) -> Event:
    try:
        return decode_event(data)
    except UNREADABLE:
        raise DamageError(Damage("event", rowid, f"{kind} {event_id}")) from None
