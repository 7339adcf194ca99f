"""From the paths that a user names to the files to read."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.text_files import unreadable
from effortgate.tracking.formats.detection import usual_files
from effortgate.tracking.harnesses.registry import known_harnesses
from effortgate.tracking.importing.files import with_companions

JOURNAL_SUFFIXES = (".md", ".markdown")
_TEXT_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv")
SUFFIXES = (*_TEXT_SUFFIXES, *(f"{text}.gz" for text in _TEXT_SUFFIXES), ".zst", ".parquet", ".xlsx", *JOURNAL_SUFFIXES)
"""What is looked at inside a folder. A file that is named is read whatever it is called."""
EVERYWHERE = ""
"""The scope of an import that names no path."""
_NOT_LOGS = ("node_modules", "mlruns", "__pycache__", ".git", ".venv")
_SIDE_FILES = ("._", "~$")
"""How the names start of what macOS and Excel leave beside a file."""


class Found(NamedTuple):
    """A file to read."""

    path: Path
    scope: str
    """The absolute path that the user named and that led to it, or EVERYWHERE."""
    is_named: bool = False

    @property
    def is_journal(self) -> bool:
        return os.fspath(self.path).lower().endswith(JOURNAL_SUFFIXES)


def find_files(named: Sequence[Path], notices: list[Notice]) -> list[Found]:
    """Each file once. A folder that cannot be read is added to `notices`."""
    found: dict[str, Found] = {}
    visited: set[tuple[int, int]] = set()
    for path in named:
        scope = os.path.abspath(path)
        if os.path.isdir(path):
            inside = list(_walk(path, visited, notices))
        else:
            found[scope] = Found(path, scope, is_named=True)
            inside = [] if found[scope].is_journal else with_companions(path)
        for file in inside:
            found.setdefault(os.path.abspath(file), Found(file, scope))
    return list(found.values())


def find_usual_files() -> list[Found]:
    return [Found(path, EVERYWHERE) for path in sorted(set(usual_files()), key=lambda path: path.parts)]


def _walk(folder: Path, visited: set[tuple[int, int]], notices: list[Notice]) -> Iterator[Path]:
    """Links to folders are followed, after the real ones. No folder is entered twice, so a loop ends."""

    def note(error: OSError) -> None:
        notices.append(Notice(unreadable(error, folder).reason).in_file(error.filename))

    beside_transcripts = {name: others for harness in known_harnesses() for name, others in harness.side_files.items()}
    starts = [folder]
    while starts:
        for parent, folders, names in os.walk(starts.pop(0), onerror=note):
            status = os.stat(parent)
            if (status.st_dev, status.st_ino) in visited:
                folders.clear()
                continue
            visited.add((status.st_dev, status.st_ino))
            here = Path(parent)
            folders[:] = sorted(name for name in folders if name not in _NOT_LOGS)
            starts += [here / name for name in folders if _leads_elsewhere(here / name, folder)]
            wanted = {name for name in names if name.lower().endswith(SUFFIXES) and not name.startswith(_SIDE_FILES)}
            for transcript, side_files in beside_transcripts.items():
                if transcript in wanted:
                    wanted.difference_update(side_files)
            yield from (here / name for name in sorted(wanted))


def _leads_elsewhere(path: Path, top: Path) -> bool:
    """Whether it is a link, and not one back up, which would take in all that lies beside the named folder."""
    return path.is_symlink() and not top.resolve().is_relative_to(path.resolve())
