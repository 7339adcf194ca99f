"""Which files have been imported, so that unchanged ones are not read again."""

import os
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec import Struct

from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.sessions.record import Key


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
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def get(self, path: Path) -> Seen | None:
        name = os.fsencode(os.path.abspath(path))
        found = self._ledger.db.execute("SELECT seen FROM files WHERE path = ?", (name,)).fetchone()
        return _decode(found[0]) if found else None

    def note(self, options: str, states: Iterable[tuple[bytes, int, int, int]], rows: list[int], stamp: int) -> None:
        seen = Seen(options, list(dict.fromkeys(states)), list(dict.fromkeys(rows)), stamp)
        self._ledger.db.execute(
            "INSERT OR REPLACE INTO files VALUES (?, ?)", (seen.states[0][0], msgspec.msgpack.encode(seen))
        )

    def session_in(self, path: Path) -> Key | None:
        """The session that a transcript held when it was imported."""
        seen = self.get(path)
        entries = self._ledger.entries("id = ?", seen.rows[-1]) if seen and seen.rows else []
        return entries[0].record.key if entries else None
