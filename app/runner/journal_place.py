"""Finding the journal that a session wrote, given its file, its folder or a pattern for its name."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from effortgate.tracking.basics.notices import logger
from effortgate.tracking.importing.finding_files import find_files
from effortgate.tracking.ledger.seen_files import state_of

MAX_FILES_NAMED = 3


class JournalPlace:
    """Make it before the agent starts. A file that the agent then leaves untouched is an earlier session's."""

    def __init__(self, named: str, folder: Path, launch_id: str) -> None:
        self._named = os.path.expanduser(named.replace("{session_id}", launch_id))
        self._folder = folder
        self._launch_id = launch_id
        self._states_before = {state_of(path) for path in self._files()}

    def written(self) -> Path | None:
        """The one file that is new or changed. With none or several, it warns and returns None."""
        written = [path for path in self._files() if state_of(path) not in self._states_before]
        # Sessions that run at once may share a folder. An id in a file's name settles whose it is.
        own = [path for path in written if self._launch_id in path.name] or written
        if len(own) == 1:
            return own[0]
        if own:
            logger.warning(
                "%d journals were written during this session (%s), so none is used; `effortgate log --journal` ties "
                "one to it",
                len(own),
                _first_names(own),
            )
        elif self._is_folder() or self._is_pattern():
            logger.warning("the agent wrote no journal in %s, so none is used", self._folder / self._named)
        else:
            logger.warning("the agent did not write %s, so it is not used", self._folder / self._named)
        return None

    def _is_folder(self) -> bool:
        return os.path.isdir(self._folder / self._named)

    def _is_pattern(self) -> bool:
        """A file whose own name has a `*`, `?` or `[` is still that file."""
        return glob.escape(self._named) != self._named and not os.path.exists(self._folder / self._named)

    def _files(self) -> list[Path]:
        path = self._folder / self._named
        if self._is_folder():
            return _each_once(found.path for found in find_files([path], notices=[]) if found.is_journal)
        if self._is_pattern():
            matches = [self._folder / name for name in glob.glob(self._named, root_dir=self._folder, recursive=True)]
            return _each_once(match for match in sorted(matches) if os.path.isfile(match))
        return [path] if os.path.exists(path) else []


def _each_once(paths: Iterable[Path]) -> list[Path]:
    """A link such as `latest.md` is the file that it leads to."""
    return list(dict.fromkeys(Path(os.path.realpath(path)) for path in paths))


def _first_names(paths: list[Path]) -> str:
    names = [path.name for path in paths[:MAX_FILES_NAMED]]
    return ", ".join([*names, "…"] if len(paths) > MAX_FILES_NAMED else names)
