"""The files by which two trees differ, and writing them into a folder."""

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from effortgate.runner.tasks.git import Git

ABSENT, PLAIN, EXECUTABLE, LINK, SUBMODULE = "000000", "100644", "100755", "120000", "160000"
"""Git's modes."""


class Change(NamedTuple):
    """One file before and after, with None where it does not exist. A rename is a removal and an addition."""

    path: str
    before: bytes | None
    after: bytes | None
    mode_before: str = PLAIN
    mode_after: str = PLAIN

    def undone(self) -> "Change":
        return Change(self.path, self.after, self.before, self.mode_after, self.mode_before)

    @property
    def links_outside(self) -> bool:
        if self.mode_after != LINK or self.after is None:
            return False
        target = os.path.normpath(os.path.join(os.path.dirname(self.path), os.fsdecode(self.after)))
        return target.split("/")[0] in ("", "..")


def changes_between(git: Git, old: str, new: str) -> list[Change]:
    """Every file that differs between two commits or trees. Submodules are left out."""
    fields = git.fields("diff-tree", "-r", "-z", "--no-renames", old, new)
    entries = [(path, *line[1:].split()[:4]) for line, path in zip(fields[::2], fields[1::2], strict=True)]
    entries = [entry for entry in entries if SUBMODULE not in entry[1:3]]
    blobs = [blob for entry in entries for blob in entry[3:] if blob.strip("0")]
    content = dict(zip(blobs, git.contents(blobs), strict=True))
    return [
        Change(path, content.get(old_blob), content.get(new_blob), old_mode, new_mode)
        for path, old_mode, new_mode, old_blob, new_blob in entries
    ]


def write_changes(changes: Sequence[Change], folder: Path) -> None:
    """Make the changes in a folder. None is written through a link, or over a folder that still holds files."""
    for change in _reachable(changes, folder):
        target = folder / change.path
        _forget_compiled(target)
        if target.is_symlink() or target.is_file():
            target.unlink()
        if change.after is None:
            with suppress(OSError):  # it stops at the first folder that is not empty, and the top one holds .git
                os.removedirs(target.parent)
    for change in _reachable(changes, folder):
        if change.after is not None:
            with suppress(FileExistsError, IsADirectoryError, NotADirectoryError):
                _write(folder / change.path, change.after, change.mode_after)


def _reachable(changes: Iterable[Change], folder: Path) -> Iterator[Change]:
    for change in changes:
        if not any((folder / parent).is_symlink() for parent in Path(change.path).parents):
            yield change


def _write(target: Path, content: bytes, mode: str) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if mode == LINK:
        target.symlink_to(os.fsdecode(content))
    else:
        target.write_bytes(content)
        target.chmod(0o755 if mode == EXECUTABLE else 0o644)


def _forget_compiled(source: Path) -> None:
    """Python trusts a compiled file if its source has the same size and was written in the same second."""
    cache = source.parent / "__pycache__"
    if source.suffix == ".py" and cache.is_dir():
        for compiled in cache.glob(f"{glob.escape(source.stem)}.*.pyc"):
            compiled.unlink()
        with suppress(OSError):
            cache.rmdir()
