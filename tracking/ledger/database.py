"""The ledger's SQLite file: creating it, opening it, and bringing it to today's format."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from effortgate.tracking.basics.errors import StoreError
from effortgate.tracking.ledger.checksums import verified
from effortgate.tracking.ledger.damage import file_damage, file_damage_error, is_file_damage
from effortgate.tracking.ledger.schema import LEDGER_FORMAT, TABLES

if TYPE_CHECKING:
    from filelock import BaseFileLock

BUSY_SECONDS = 120
_PAGE_BYTES = 2**14
"""Of a new ledger. A session takes about 2 KB, so SQLite's usual page would hold only one or two."""
_PAGES_BETWEEN_CHECKPOINTS = 6000
"""Each commit of a large import rewrites most pages of an index, which need be copied back only once."""
SIDE_FILES = ("-journal", "-wal", "-shm")
"""SQLite keeps these beside a database."""


def connect(path: Path) -> sqlite3.Connection:
    """Open a ledger, creating or migrating it if need be."""
    if not path.exists():
        _create(path)
    if os.access(path.parent, os.W_OK) or path.with_name(path.name + "-wal").exists():
        db = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None)
    else:  # write-ahead logging needs a writable folder even to read
        db = _read_only(path)
    try:
        db.execute("PRAGMA synchronous = FULL")
        _migrate(db, path)
        db.execute("PRAGMA secure_delete = ON")  # so that what is forgotten is not left in the file
        _drop_damaged_meta(db)
        db.execute("PRAGMA cache_size = -32000")
        db.execute(f"PRAGMA wal_autocheckpoint = {_PAGES_BETWEEN_CHECKPOINTS}")
    except UnicodeDecodeError:  # SQLite's message quotes the damage
        db.close()
        raise file_damage_error(path, "its schema cannot be read") from None
    except BaseException:
        db.close()
        raise
    return db


@contextmanager
def writing(db: sqlite3.Connection) -> Iterator[None]:
    """A transaction that holds the write lock."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def _drop_damaged_meta(db: sqlite3.Connection) -> None:
    """Each value in `meta` only saves work, such as deriving or syncing everything again."""
    query = "SELECT CAST(key AS BLOB), iif(typeof(value) = 'blob', value, x'') FROM meta"
    for key, value in db.execute(query).fetchall():
        try:
            verified(value)
        except ValueError:
            with suppress(sqlite3.OperationalError):  # the ledger may be read-only
                db.execute("DELETE FROM meta WHERE CAST(key AS BLOB) IS ?", (key,))


def _read_only(path: Path) -> sqlite3.Connection:
    """A ledger that cannot be written. One of another format is migrated in a private copy."""
    db = sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True, isolation_level=None)
    if _format_of(db) == LEDGER_FORMAT:
        return db
    with closing(db):
        copy = sqlite3.connect("", isolation_level=None)
        db.backup(copy)
    return copy


def _format_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def is_damaged(path: Path, thorough: bool) -> bool:
    """Whether a ledger's file is damaged, as opposed to a value in one of its rows. This reads all of it."""
    if not path.exists():
        return False
    try:
        with closing(sqlite3.connect(path, timeout=BUSY_SECONDS)) as db:
            return _format_of(db) <= LEDGER_FORMAT and (_format_of(db) < 1 or file_damage(db, thorough) is not None)
    except UnicodeDecodeError:  # SQLite's message quotes the damage
        return True
    except sqlite3.DatabaseError as error:
        if is_file_damage(error):
            return True
        raise


def lock_of(path: Path) -> "BaseFileLock":
    """The lock that is held while a database is created or replaced."""
    from filelock import FileLock

    return FileLock(path.with_name(path.name + ".lock"))


def create_once(path: Path, build: Callable[[Path], None]) -> None:
    """Build a database under a lock at a temporary path, so that no race or crash leaves half of one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with lock_of(path):
        if path.exists():
            return
        partial = path.with_name(path.name + ".partial")
        for suffix in SIDE_FILES:
            path.with_name(path.name + suffix).unlink(missing_ok=True)
            partial.with_name(partial.name + suffix).unlink(missing_ok=True)
        partial.unlink(missing_ok=True)
        build(partial)
        partial.replace(path)


def _create(path: Path) -> None:
    def build(partial: Path) -> None:
        with closing(sqlite3.connect(partial, isolation_level=None)) as db:
            db.execute(f"PRAGMA page_size = {_PAGE_BYTES}")
            statements = "; ".join(statement for table in TABLES.values() for statement in table)
            db.executescript(f"BEGIN; {statements}; PRAGMA user_version = {LEDGER_FORMAT}; COMMIT;")
            db.execute("PRAGMA journal_mode = WAL")

    create_once(path, build)


def _migrate(db: sqlite3.Connection, path: Path) -> None:
    while (found := _format_of(db)) != LEDGER_FORMAT:
        if found > LEDGER_FORMAT:
            raise StoreError(
                f"{path} has format {found}, newer than this version's {LEDGER_FORMAT}; upgrade effortgate"
            )
        from effortgate.tracking.ledger.migrations import MIGRATIONS

        if found not in MIGRATIONS:
            raise file_damage_error(path, "it is empty, or not an effortgate ledger")
        with writing(db):
            if _format_of(db) == found:
                MIGRATIONS[found](db)
                db.execute(f"PRAGMA user_version = {found + 1}")
        with suppress(sqlite3.OperationalError):  # it only gives back the room of the tables that were replaced
            db.execute("VACUUM")
