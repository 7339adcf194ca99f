"""What the ledger knows of how far MLflow is with each session."""

import sqlite3
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from effortgate.tracking.ledger.database import PENDING
from effortgate.tracking.ledger.entries import Entry, select_pages


class Pushed(NamedTuple):
    """The run that mirrors an entry, and the revision that it holds: 0 if it must be written."""

    entry_id: int
    run_id: str | None
    revision: int


class PushState:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def count_pending(self) -> int:
        """How many sessions MLflow is behind on."""
        return int(self._db.execute(f"SELECT count(*) FROM sessions WHERE {PENDING}").fetchone()[0])

    def pending_pages(self, size: int) -> Iterator[list[Entry]]:
        return select_pages(self._db, PENDING, size)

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
