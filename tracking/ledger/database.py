"""The ledger's SQLite file: its schema, its creation and its format version."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from effortgate.tracking.basics.errors import StoreError
from effortgate.tracking.ledger.damage import UNREADABLE, file_damage, file_damage_error, is_file_damage

if TYPE_CHECKING:
    from filelock import BaseFileLock

LEDGER_FORMAT = 2
BUSY_SECONDS = 120
_PAGE_BYTES = 2**14
"""Of a new ledger. A session takes about 2 KB, so SQLite's usual page would hold only one or two."""
_PAGES_BETWEEN_CHECKPOINTS = 6000
"""Each commit of a large import rewrites most pages of an index, which need be copied back only once."""
SIDE_FILES = ("-journal", "-wal", "-shm")
"""SQLite keeps these beside a database."""

PENDING = "pushed < revision AND state != 'waiting' AND (state != 'deleted' OR run_id IS NULL)"
"""Sessions whose MLflow run is behind. A deleted run rejects writes until it is restored."""

SCHEMA = f"""
CREATE TABLE meta (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;

CREATE TABLE sessions (
    id INTEGER PRIMARY KEY,
    harness TEXT NOT NULL,
    session_id TEXT NOT NULL,
    state TEXT NOT NULL,              -- live, deleted, waiting, merged or forgotten
    revision INTEGER NOT NULL,
    pushed INTEGER NOT NULL,          -- the revision that MLflow has
    run_id TEXT,
    ended REAL NOT NULL,              -- this column and the next four are derived from the record; -1 is undated
    assignment TEXT,
    journal_path TEXT,
    guarded INTEGER NOT NULL,
    derived BLOB NOT NULL,
    record BLOB NOT NULL,
    UNIQUE (session_id, harness)
);
CREATE INDEX sessions_in_order ON sessions (ended, harness, session_id);
CREATE INDEX sessions_pending ON sessions (id) WHERE {PENDING};
CREATE INDEX sessions_not_live ON sessions (state) WHERE state != 'live';
CREATE INDEX sessions_by_assignment ON sessions (assignment) WHERE assignment IS NOT NULL;
CREATE INDEX sessions_by_journal ON sessions (journal_path) WHERE journal_path IS NOT NULL;
CREATE INDEX sessions_guarded ON sessions (ended) WHERE guarded;

CREATE TABLE revisions (
    session INTEGER NOT NULL, revision INTEGER NOT NULL, record BLOB NOT NULL, PRIMARY KEY (session, revision)
);

CREATE TABLE events (
    id TEXT PRIMARY KEY, kind TEXT NOT NULL, subject TEXT NOT NULL, at REAL NOT NULL, pushed INTEGER NOT NULL,
    event BLOB NOT NULL
);
CREATE INDEX events_by_subject ON events (kind, subject, at);
CREATE INDEX events_by_time ON events (kind, at);
CREATE INDEX events_pending ON events (at) WHERE NOT pushed;

-- Every call that a transcript held, kept so that a reply is billed once even after its file is gone.
CREATE TABLE threads (
    id INTEGER PRIMARY KEY, harness TEXT NOT NULL, session_id TEXT NOT NULL, name TEXT NOT NULL, parent TEXT,
    log BLOB NOT NULL, UNIQUE (harness, session_id, name)
);
CREATE INDEX threads_by_name ON threads (harness, name);
CREATE INDEX threads_by_parent ON threads (harness, parent) WHERE parent IS NOT NULL;
CREATE TABLE holders (call INTEGER NOT NULL, thread INTEGER NOT NULL, PRIMARY KEY (call, thread)) WITHOUT ROWID;

CREATE TABLE files (path BLOB PRIMARY KEY, seen BLOB NOT NULL);

-- A value computed from the sessions that ended by `upto`. Deleting rows here changes no answer.
CREATE TABLE cache (key TEXT PRIMARY KEY, upto REAL NOT NULL, value BLOB NOT NULL);
"""


def connect(path: Path) -> sqlite3.Connection:
    """Open a ledger, creating or migrating it if need be."""
    if not path.exists():
        _create(path)
    if os.access(path.parent, os.W_OK) or path.with_name(path.name + "-wal").exists():
        db = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None)
    else:  # write-ahead logging needs a writable folder even to read
        db = _read_only(path)
    try:
        _migrate(db, path)
        db.execute("PRAGMA synchronous = FULL")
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
            msgspec.json.decode(value)
        except UNREADABLE:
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
            db.executescript(f"BEGIN; {SCHEMA} PRAGMA user_version = {LEDGER_FORMAT}; COMMIT;")
            db.execute("PRAGMA journal_mode = WAL")

    create_once(path, build)


def _same_tables(db: sqlite3.Connection) -> None:
    """Only the format's number rises, so that 0.1.0 refuses records with fields that it would drop."""


MIGRATIONS: dict[int, Callable[[sqlite3.Connection], None]] = {1: _same_tables}
"""For each older format of the ledger, the step that takes it to the next. It runs inside a transaction."""


def _migrate(db: sqlite3.Connection, path: Path) -> None:
    while (found := _format_of(db)) != LEDGER_FORMAT:
        if found > LEDGER_FORMAT:
            raise StoreError(
                f"{path} has format {found}, newer than this version's {LEDGER_FORMAT}; upgrade effortgate"
            )
        if found not in MIGRATIONS:
            raise file_damage_error(path, "it is empty, or not an effortgate ledger")
        with writing(db):
            if _format_of(db) == found:
                MIGRATIONS[found](db)
                db.execute(f"PRAGMA user_version = {found + 1}")
