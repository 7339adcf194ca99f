"""What is kept of an attempt in the home: its diff for good, and its changes until they are graded.

An agent's work is paid for when it ends. With its changes kept, a kill during the grading costs only the grading.
"""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from effortgate.runner.tasks.changes import Change
from effortgate.tracking.basics.text_files import write_atomically


class _Stored(Struct):
    changes: list[tuple[bytes, bytes | None, bytes | None, str, str]]
    """Each path is in bytes, since a file's name need not be valid text."""
    reached_checkout: bool


class KeptWork:
    def __init__(self, diff: Path) -> None:
        self._diff = diff
        self._changes = diff.with_suffix(".changes")
        self._bookmark = diff.with_suffix(".folder")

    @property
    def awaits_grade(self) -> bool:
        return self._changes.exists()

    @property
    def bookmark(self) -> str | None:
        """Where the agent works, until its changes are kept."""
        return os.fsdecode(self._bookmark.read_bytes()) if self._bookmark.exists() else None

    def note_folder(self, bookmark: str) -> None:
        self._diff.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self._bookmark, os.fsencode(bookmark))

    def forget_folder(self) -> None:
        self._bookmark.unlink(missing_ok=True)

    def keep(self, diff: str, changes: Sequence[Change], reached_checkout: bool) -> None:
        write_atomically(self._diff, diff.encode())
        stored = _Stored([(os.fsencode(change.path), *change[1:]) for change in changes], reached_checkout)
        write_atomically(self._changes, msgspec.msgpack.encode(stored))

    def read(self) -> tuple[list[Change], bool]:
        """The changes, and whether the attempt reached into the checkout."""
        stored = msgspec.msgpack.decode(self._changes.read_bytes(), type=_Stored)
        return [Change(os.fsdecode(change[0]), *change[1:]) for change in stored.changes], stored.reached_checkout

    def forget_changes(self) -> None:
        self._changes.unlink(missing_ok=True)
