"""Which files have been imported, so that unchanged ones are not read again."""

import os
import sqlite3
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec import Struct

from effortgate.tracking.sessions.record import SessionKey


class Seen(Struct, array_like=True):
    options: str
    """A digest of the import's options: others may read the file differently."""
    states: list[tuple[bytes, int, int, int]]
    """The file and those that it depends on, each with its size and times."""
    rows: list[int]
    stamp: int

    def unchanged(self, options: str) -> bool:
        return options == self.options and all(state_of(state[0]) == state for state in self.states)


def state_of(path: Path | str | bytes) -> tuple[bytes, int, int, int]:
    name = os.fsencode(os.path.abspath(path))
    try:
        found = os.stat(name)
    except (OSError, ValueError):
        return name, -1, 0, 0
    return name, found.st_size, found.st_mtime_ns, found.st_ctime_ns


_decode = msgspec.msgpack.Decoder(Seen).decode


class SeenFiles:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def get(self, path: Path) -> Seen | None:
        name = os.fsencode(os.path.abspath(path))
        found = self._db.execute("SELECT seen FROM files WHERE path = ?", (name,)).fetchone()
        return _decode(found[0]) if found else None

    def note(self, options: str, states: Iterable[tuple[bytes, int, int, int]], rows: list[int], stamp: int) -> None:
        seen = Seen(options, list(dict.fromkeys(states)), list(dict.fromkeys(rows)), stamp)
        self._db.execute(
            "INSERT OR REPLACE INTO files VALUES (?, ?)", (seen.states[0][0], msgspec.msgpack.encode(seen))
        )

    def session_in(self, path: Path) -> SessionKey | None:
        """The session that a transcript held when it was imported."""
        seen = self.get(path)
        if seen is None or not seen.rows:
            return None
        found = self._db.execute("SELECT harness, session_id FROM sessions WHERE id = ?", (seen.rows[-1],)).fetchone()
        return SessionKey(*found) if found else None
