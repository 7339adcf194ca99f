"""Values computed from the sessions, kept so that they need not be computed again. Losing one changes no answer."""

import sqlite3
from typing import NamedTuple


class Cached(NamedTuple):
    upto: float
    """The Unix time at which the last session that it covers ended."""
    value: bytes


class Cache:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def get(self, key: str) -> Cached | None:
        found = self._db.execute("SELECT upto, value FROM cache WHERE key = ?", (key,)).fetchone()
        return Cached(*found) if found else None

    def put(self, key: str, upto: float, value: bytes) -> None:
        """Keep a value until any session that ended by `upto` changes. Call it in the transaction that read them."""
        self._db.execute("INSERT OR REPLACE INTO cache VALUES (?, ?, ?)", (key, upto, value))

    def drop_covering(self, ended: float) -> None:
        """Drop each value that covers a session with this end time."""
        self._db.execute("DELETE FROM cache WHERE upto >= ?", (ended,))

    def clear(self) -> None:
        self._db.execute("DELETE FROM cache")
