"""Telling a damaged database or row from other failures, and how to speak of it."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from effortgate.tracking.basics.errors import StoreError

REPAIR = "`effortgate doctor --repair`"
UNREADABLE = (msgspec.DecodeError, ValueError, TypeError, LookupError, AttributeError)
"""What decoding a damaged value can raise, or using one that decoded to the wrong shape."""
_NAMED = 3

Part = Literal["record", "derived", "revision", "event", "thread", "file", "index"]
_WORDS: dict[Part, str] = {
    "record": "the record of session {}",
    "derived": "what was derived for session {}",
    "revision": "an earlier revision of session {}",
    "event": "the event {}",
    "thread": "the list of calls of session {}",
    "file": "the note of how {} was imported",
    "index": "an index of its {}",
}


class Damage(NamedTuple):
    """One row that cannot be read."""

    part: Part
    rowid: int
    name: str
    """The session's id, the event's kind and id, the file's path, or the table of an index."""

    def __str__(self) -> str:
        return _WORDS[self.part].format(self.name)


def describe(damage: Sequence[Damage]) -> str:
    named = ", ".join(map(str, damage[:_NAMED]))
    more = f" and {len(damage) - _NAMED:,} more rows" if len(damage) > _NAMED else ""
    return f"the ledger is damaged: {named}{more} cannot be read"


class DamageError(StoreError):
    """A command needs rows that are damaged."""

    def __init__(self, *damage: Damage) -> None:
        super().__init__(f"{describe(damage)}; run {REPAIR}")
        self.damage = damage


def is_file_damage(error: Exception) -> bool:
    """Whether SQLite says that a file is truncated, overwritten or no database."""
    primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return primary_code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def is_garbled_text(error: Exception) -> bool:
    """Whether a row held bytes that are no text. That error is Python's, and so has no code of SQLite's."""
    return isinstance(error, sqlite3.OperationalError) and not hasattr(error, "sqlite_errorcode")


def file_damage(db: sqlite3.Connection, thorough: bool) -> str | None:
    """What SQLite finds wrong with a database's pages, if anything. This reads all of them.

    `thorough` also compares each index with its table, which is slow.
    """
    (finding,) = db.execute("PRAGMA integrity_check(1)" if thorough else "PRAGMA quick_check(1)").fetchone()
    return None if finding == "ok" else "some of its pages cannot be read"


def file_damage_error(path: Path, cause: object) -> StoreError:
    return StoreError(
        f"the ledger {path} is damaged ({cause}); {REPAIR} builds it again from what is left of it and from MLflow"
    )
