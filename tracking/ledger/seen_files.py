"""Which files have been imported, so that unchanged ones are not read again."""

import json
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from effortgate.tracking.ledger.checksums import verified, with_checksum
from effortgate.tracking.sessions.record import SessionKey

TABLE = "table"
JOURNAL = "journal"
"""How `Seen.reading` begins for these kinds of file."""


class FileState(NamedTuple):
    """What tells a file from its earlier self."""

    name: bytes
    size: int
    """-1 for a file that is not there."""
    modified_ns: int
    changed_ns: int


class Member(Struct, array_like=True, frozen=True, gc=False):
    """A row without an id, and the session that it became."""

    content: str
    harness: str
    session_id: str
    index: int | None = None
    """Its place in the table, or None once a revision has dropped it."""

    @property
    def key(self) -> SessionKey:
        return SessionKey(self.harness, self.session_id)


class KnownTable(Struct, array_like=True):
    fingerprints: list[str]
    """One for each version of its rows."""
    members: list[Member]


class Seen(Struct, array_like=True):
    """How a file was last read. Its fields are stored by position, so a new one goes last, with a default."""

    options: str
    """A digest of the import's options: others may read the file differently. Empty if a record was refused."""
    states: list[FileState]
    """The file, and then those that it depends on."""
    rows: list[int]
    """The entry ids of its sessions."""
    stamp: int
    reading: str = ""
    """The version of the reader. A newer one may find more in the same file."""
    category_scope: str | None = None
    """The path that was named when `--category` gave its sessions one."""
    table: KnownTable | None = None
    """For a table with rows that have no id."""
    dropped: list[int] = []
    """The entry ids of the sessions that it gave when it was read before, and no longer does."""
    fields: list[str] = []
    """The fields and tags that its rows state, or once did."""

    @property
    def is_table(self) -> bool:
        return self.reading.startswith(TABLE) or self.table is not None

    @property
    def is_journal(self) -> bool:
        return self.reading == JOURNAL

    @property
    def name(self) -> bytes:
        return self.states[0].name

    def unchanged(self, options: str) -> bool:
        return options == self.options and all(state_of(state.name) == state for state in self.states)


def state_of(path: Path | str | bytes) -> FileState:
    name = os.fsencode(os.path.abspath(path))
    try:
        found = os.stat(name)
    except (OSError, ValueError):
        return FileState(name, -1, 0, 0)
    return FileState(name, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


_decode = msgspec.msgpack.Decoder(Seen).decode


def read_seen(stored: bytes) -> Seen:
    return _decode(verified(stored))


class SeenFiles:
    """The ledger's `files` table."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def get(self, path: Path) -> Seen | None:
        return self.named(os.fsencode(os.path.abspath(path)))

    def named(self, name: bytes) -> Seen | None:
        """The name of an input that is no file is no absolute path."""
        found = self._db.execute("SELECT seen FROM files WHERE path = ?", (name,)).fetchone()
        seen = read_seen(found[0]) if found else None
        return seen if seen and seen.name == name else None

    def each(self) -> Iterator[Seen]:
        return (read_seen(seen) for (seen,) in self._db.execute("SELECT seen FROM files ORDER BY path"))

    def note(self, seen: Seen) -> None:
        stored = with_checksum(msgspec.msgpack.encode(seen))
        self._db.execute("INSERT OR REPLACE INTO files VALUES (?, ?)", (seen.name, stored))

    def sessions_of(self, seen: Seen) -> list[SessionKey]:
        """The sessions that a file held, in its order."""
        query = "SELECT harness, session_id FROM json_each(?) AS item JOIN sessions ON sessions.id = value ORDER BY key"
        return [SessionKey(*found) for found in self._db.execute(query, (json.dumps(seen.rows),))]

    def session_in(self, path: Path) -> SessionKey | None:
        """The session that a transcript held when it was imported."""
        seen = self.get(path)
        sessions = self.sessions_of(seen) if seen else []
        return sessions[-1] if sessions else None
