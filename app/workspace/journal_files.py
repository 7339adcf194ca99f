"""Reading the journals that lie in the files and folders that a user names."""

from collections.abc import Sequence
from pathlib import Path

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.importing.finding_files import JOURNAL_SUFFIXES, find_files
from effortgate.tracking.scoring.journal.reading import Journal, read_journal


def read_journals(paths: Sequence[Path]) -> tuple[dict[str, Journal], list[Notice]]:
    """The journals by path, and what could not be read. Raises InputError for a missing path, or if there is none."""
    for path in paths:
        if not path.exists():
            raise InputError("there is no such file or folder", path)

    journals = {}
    notices: list[Notice] = []
    for found in find_files(paths, notices):
        if found.is_named or found.is_journal:
            try:
                journals[str(found.path)] = read_journal(found.path)
            except InputError as error:
                notices.append(Notice(error.reason, error.line).in_file(found.path))
    if not journals and notices:
        raise InputError(f"no journal could be read; the first: {notices[0]}")
    if not journals:
        where = ", ".join(map(str, paths)) or "an empty list of paths"
        raise InputError(f"there is no journal ({' or '.join(JOURNAL_SUFFIXES)}) in {where}")
    return journals, notices
