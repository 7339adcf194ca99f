"""Where an agent worked, which is where its check must run."""

import subprocess
from pathlib import Path
from typing import NamedTuple

from effortgate.tracking.basics.notices import logger
from effortgate.tracking.harnesses.launching import Launcher


class _Checkout(NamedTuple):
    root: Path
    repository: Path
    """The same for all worktrees of one repository."""


def starting_folder(launcher: Launcher, command: list[str], folder: Path) -> Path:
    """The folder that the command names for the agent, or else the one that it is started in."""
    named = launcher.work_folder(command)
    return folder / named if named and (folder / named).is_dir() else folder


def work_folder(start: Path, first: str | None, last: str | None) -> Path:
    """`first` and `last` are the folders that the transcript began and ended in.

    An agent that went into another worktree of the same repository is followed there. One that only changed into a
    subfolder, or looked at another repository, is not: the check was written for the place where it started.
    """
    elsewhere = [Path(named) for named in (last, first) if named and Path(named).resolve() != start.resolve()]
    home = _checkout_of(start) if elsewhere else None
    if home is None:
        return start
    for folder in elsewhere:
        other = _checkout_of(folder)
        if other and other.repository == home.repository and other.root != home.root:
            same_place = other.root / start.resolve().relative_to(home.root)
            return same_place if same_place.is_dir() else other.root
    if first and not Path(first).exists():
        logger.warning("the agent worked in %s, which is gone, so the check runs in %s", first, start)
    return start


def _checkout_of(folder: Path) -> _Checkout | None:
    command = ["git", "rev-parse", "--show-toplevel", "--git-common-dir"]
    try:
        printed = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
        root, repository = printed.splitlines()
    except (OSError, ValueError, subprocess.CalledProcessError):  # no git, no such folder, or no repository
        return None
    return _Checkout(Path(root).resolve(), (folder / repository).resolve())
