"""The steps that take an older ledger's tables to the next format. Imported only when such a ledger turns up."""

import sqlite3
from collections.abc import Callable, Sequence
from typing import Any
from zlib import crc32

from effortgate.tracking.ledger.checksums import json_with_checksum, with_checksum
from effortgate.tracking.ledger.schema import TABLES
from effortgate.tracking.ledger.session_rows import says_deleted

_REBUILT_FOR_3 = ("meta", "sessions", "revisions", "events", "threads", "files")


def _same_tables(db: sqlite3.Connection) -> None:
    """Only the format's number rises, so that 0.1.0 refuses records with fields that it would drop."""


def _add_checks(db: sqlite3.Connection) -> None:
    """Give each value its checksum, and each lookup column its twin.

    A value that is already unreadable stays so, for the repair to find. Opening the ledger then derives every session
    anew, which fills in its timeline.
    """
    db.text_factory = lambda text: text.decode(errors="replace")
    for table in _REBUILT_FOR_3:
        indexes = "SELECT name FROM sqlite_master WHERE type = 'index' AND tbl_name = ? AND sql IS NOT NULL"
        for (index,) in db.execute(indexes, (table,)).fetchall():
            db.execute(f"DROP INDEX {index}")
        db.execute(f"ALTER TABLE {table} RENAME TO former")
        for statement in TABLES[table]:
            db.execute(statement)
        places = ",".join("?" for _ in db.execute(f"PRAGMA table_info({table})"))
        rows = (row_of_format_3(table, row) for row in db.execute("SELECT * FROM former"))
        db.executemany(f"INSERT INTO {table} VALUES ({places})", rows)
        db.execute("DROP TABLE former")
    db.text_factory = str


def row_of_format_3(table: str, row: Sequence[Any]) -> list[Any]:
    """A row of format 1 or 2, whose tables are the same."""
    *columns, last = row
    value = _bytes(last)
    if table == "sessions":
        _, harness, session_id, state, _, _, _, *derived_columns, derived = columns
        twins = [harness, session_id, state, *derived_columns]
        derived = _bytes(derived)
        checksum = crc32(derived) if says_deleted(derived) == (state == "deleted") else -1
        return [*columns[:-1], *twins, checksum, derived, b"", json_with_checksum(value)]
    if table == "events":
        return [*columns, *columns[:-1], json_with_checksum(value)]
    return [*columns, json_with_checksum(value) if table == "revisions" else with_checksum(value)]


def _bytes(value: object) -> bytes:
    return value if isinstance(value, bytes) else str(value).encode()


MIGRATIONS: dict[int, Callable[[sqlite3.Connection], None]] = {1: _same_tables, 2: _add_checks}
"""For each older format of the ledger, the step that takes it to the next. It runs inside a transaction."""
