"""A session as the ledger stores it."""

import sqlite3
from collections.abc import Iterator
from typing import Literal, NamedTuple

from effortgate.tracking.sessions.record import Record, decode_record

State = Literal["live", "deleted", "waiting", "merged"]
"""A `waiting` entry holds claims for a session that has not arrived. A `merged` one points to the real session."""
UNDATED = -1.0
"""The end time of a session that has none. It sorts before every other."""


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
    query = f"SELECT id, state, revision, pushed, run_id, ended, derived, record FROM sessions WHERE {where}"
    return [Entry._make((*columns, decode_record(record))) for *columns, record in db.execute(query, parameters)]


def select_pages(db: sqlite3.Connection, where: str, size: int) -> Iterator[list[Entry]]:
    """All matching entries, a page at a time, so that the caller may write in between."""
    last_id = 0
    while page := select_entries(db, f"id > ? AND {where} ORDER BY id LIMIT ?", last_id, size):
        yield page
        last_id = page[-1].id
