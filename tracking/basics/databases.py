"""Reading another program's SQLite database, which it may be writing to, without changing it or adding files."""

import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from effortgate.tracking.basics.errors import InputError

T = TypeVar("T")

SQLITE_MAGIC = b"SQLite format 3\0"


def write_ahead_log(database: Path) -> Path:
    """The file that holds a database's latest changes while it is in use."""
    real = database.resolve()
    return real.with_name(f"{real.name}-wal")


def read_database(path: Path, read: Callable[[sqlite3.Connection], T]) -> T:
    """What `read` makes of one state of the database. It may be called twice."""
    before = _state(path)
    if not write_ahead_log(path).exists():
        # Nobody has it open. SQLite would leave two files beside it, unless told that it cannot change.
        with suppress(InputError):
            result = _read(path, "immutable=1", read)
            if _state(path) == before:
                return result
    return _read(path, "mode=ro", read)


def tables_in(path: Path) -> set[str]:
    return read_database(path, lambda db: {name for (name,) in db.execute("SELECT name FROM sqlite_master")})


def _state(path: Path) -> tuple[int, int, bool]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, write_ahead_log(path).exists()


def _read(path: Path, mode: str, read: Callable[[sqlite3.Connection], T]) -> T:
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True, timeout=30)) as db:
            db.execute("BEGIN")
            return read(db)
    except sqlite3.Error as error:
        raise InputError(f"is a database that cannot be read: {error}", path) from None
