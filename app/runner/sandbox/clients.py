"""A client's own folder, as an attempt gets it: the user's settings, and nothing of an earlier session.

Each work folder has a private one in its place. Only the agent's log and a renewed login come back out of it.
"""

import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from effortgate.runner.sandbox.places import user_folder
from effortgate.runner.tasks.folders import exchange_of
from effortgate.tracking.basics.text_files import write_atomically
from effortgate.tracking.harnesses.harness import Harness, OwnFiles
from effortgate.tracking.harnesses.registry import known_harnesses

_LARGEST_COPIED_BYTES = 2**22


class PrivateFolder(NamedTuple):
    folder: Path
    """The client's."""
    private: Path
    shown: list[Path]
    """What is too large to copy, and must be shown in place."""


def own_files(harnesses: Sequence[Harness], environment: Mapping[str, str]) -> Iterator[OwnFiles]:
    return (files for harness in harnesses for files in harness.own_files(environment))


def private_folders(scratch: Path, environment: Mapping[str, str], layered: Sequence[Path]) -> Iterator[PrivateFolder]:
    """Make one for each client. A folder that does not exist yet can be mounted only inside one of the `layered`."""
    (scratch / "clients").mkdir(exist_ok=True)
    for files in own_files(known_harnesses(), environment):
        folder, private = files.folder.resolve(), _private(scratch, files.folder)
        if not folder.is_dir() and not any(folder.is_relative_to(outer) for outer in layered):
            continue
        private.mkdir(parents=True, exist_ok=True)
        shown = []
        for entry in folder.iterdir() if folder.is_dir() else ():
            with suppress(OSError):  # a link that leads nowhere, or a file that has just gone
                if files.is_past(entry.name) or entry.name in files.logins:
                    continue
                if entry.is_dir() or entry.stat().st_size > _LARGEST_COPIED_BYTES:
                    shown.append(entry)
                elif entry.is_file():
                    shutil.copy(entry, private / entry.name)
        yield PrivateFolder(folder, private, shown)


def make_own_folders(harness: Harness, environment: Mapping[str, str]) -> None:
    """As the client would at its first start. Without layers, a private folder can lie only over one that exists."""
    for number, files in enumerate(harness.own_files(environment)):
        if number == 0 or files.variable:
            with suppress(OSError):
                files.folder.mkdir(mode=0o700, parents=True, exist_ok=True)


def _private(scratch: Path, path: Path) -> Path:
    return scratch.joinpath("clients", *Path(os.path.abspath(path)).parts[1:])


def log_variables(scratch: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """The variables with which, from outside, a log is found in the private folders."""
    names = {"HOME", *(name for harness in known_harnesses() for name in harness.folder_variables)}
    named = {name: Path(environment[name]).expanduser() for name in names if environment.get(name)}
    named |= {files.variable: files.folder for files in own_files(known_harnesses(), environment) if files.variable}
    return {name: str(_private(scratch, folder)) for name, folder in named.items()}


def was_confined(folder: Path) -> bool:
    """Whether an agent ran in this work folder in a sandbox that showed it at the checkout's path."""
    return (exchange_of(folder).parent / "clients").is_dir()


def keep_logs(folder: Path, environment: Mapping[str, str]) -> None:
    """Put the logs of a work folder's agent where its client would have. No file of the user's is replaced."""
    scratch = exchange_of(folder).parent
    for files in own_files(known_harnesses(), environment):
        private = _private(scratch, files.folder)
        for log in (log for pattern in files.logs for log in private.glob(pattern)):
            kept = files.folder / log.relative_to(private)
            if _is_plain_file(log) and not os.path.lexists(kept):
                with suppress(OSError):  # the ledger has what it needs of it
                    kept.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(log, kept)


def _is_plain_file(path: Path) -> bool:
    """A link that an agent made would be followed outside the sandbox."""
    return path.is_file() and path.resolve() == path


def needed_credentials(harnesses: Sequence[Harness], environment: Mapping[str, str]) -> Iterator[Path]:
    user = user_folder(environment)
    return (user / name for harness in harnesses for name in harness.cloud_logins(environment))


class Logins:
    """Keeps an agent's copy of a login in step with the user's, whichever is renewed.

    A token serves for one renewal only, so a copy that fell behind would log the user, or another attempt, out.
    """

    def __init__(self, scratch: Path, harnesses: Sequence[Harness], environment: Mapping[str, str]) -> None:
        self._pairs = [
            (files.folder / name, _private(scratch, files.folder) / name)
            for files in own_files(harnesses, environment)
            for name in files.logins
        ]
        self._agreed: dict[Path, bytes] = {}

    def keep_in_step(self) -> None:
        for original, copy in self._pairs:
            with suppress(OSError):  # there is no such login
                self._keep_in_step(original, copy)

    def _keep_in_step(self, original: Path, copy: Path) -> None:
        theirs = original.read_bytes()
        if theirs != self._agreed.get(original):
            copy.unlink(missing_ok=True)
            with open(os.open(copy, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(theirs)
            self._agreed[original] = theirs
        elif _is_plain_file(copy) and (ours := copy.read_bytes()) != theirs and _keys(ours) & _keys(theirs):
            write_atomically(original, ours)
            self._agreed[original] = ours


def _keys(login: bytes) -> set[str]:
    """None for a file that is half written, or emptied."""
    with suppress(ValueError, AttributeError):
        return {key for key, value in json.loads(login).items() if value}
    return set()
