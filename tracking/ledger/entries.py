"""A session as the ledger stores it."""

import sqlite3
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from effortgate.tracking.ledger.damage import UNREADABLE, Damage, DamageError
from effortgate.tracking.sessions.record import Record, decode_record

State = Literal["live", "deleted", "waiting", "merged"]
"""A `waiting` entry holds claims for a session that has not arrived. A `merged` one points to the real session."""
UNDATED = -1.0
"""The end time of a session that has none. It sorts before every other."""
_SELECT = (
    "SELECT id, state, revision, pushed, run_id, ended, CAST(derived AS BLOB), CAST(record AS BLOB), session_id"
    " FROM sessions"
)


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
    record: Record


def select_entries(db: sqlite3.Connection, where: str, *parameters: object) -> list[Entry]:
    return [_entry(row) for row in db.execute(f"{_SELECT} WHERE {where}", parameters)]


def select_pages(db: sqlite3.Connection, where: str, size: int) -> Iterator[list[Entry]]:
    """All matching entries, a page at a time, so that the caller may write in between.

    Damaged ones are passed over, and raise a `DamageError` once the others have been dealt with.
    """
    last_id = 0
    damage: list[Damage] = []
    while rows := db.execute(f"{_SELECT} WHERE id > ? AND {where} ORDER BY id LIMIT ?", (last_id, size)).fetchall():
        page = []
        for row in rows:
            try:
                page.append(_entry(row))
            except DamageError as error:
                damage += error.damage
        if page:
            yield page
        last_id = rows[-1][0]
    if damage:
        raise DamageError(*damage)


def _entry(row: tuple[Any, ...]) -> Entry:
    *columns, record, session_id = row
    try:
        return Entry._make((*columns, decode_record(record)))
    except UNREADABLE:
        raise DamageError(Damage("record", columns[0], session_id)) from None
