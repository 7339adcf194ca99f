"""Where an agent worked, which is where its check must run."""

import subprocess
from pathlib import Path
from typing import NamedTuple

from effortgate.tracking.harnesses.harness import Harness as Launcher


class _Checkout(NamedTuple):
    root: Path
    repository: Path
    """The same for all worktrees of one repository."""


def starting_folder(launcher: Launcher, command: list[str], folder: Path) -> Path:
    """The folder that the command names for the agent, or else the one that it is started in."""
    named = launcher.work_folder(command)
    return folder / named if named and (folder / named).is_dir() else folder


def work_folder(start: Path, logged: str | None) -> Path:
    """`logged` is the folder that the transcript names.

    An agent that went into another worktree of the same repository is followed there. One that a wrapper took to any
    other place, such as a container, is not: the check was written for the place where it started.
    """
    if not logged or Path(logged).resolve() == start.resolve():
        return start
    started_in, worked_in = _checkout_of(start), _checkout_of(Path(logged))
    if started_in is None or worked_in is None:
        return start
    if worked_in.repository != started_in.repository or worked_in.root == started_in.root:
        return start
    same_place = worked_in.root / start.resolve().relative_to(started_in.root)
    return same_place if same_place.is_dir() else worked_in.root


def _checkout_of(folder: Path) -> _Checkout | None:
    command = ["git", "rev-parse", "--show-toplevel", "--git-common-dir"]
    try:
        printed = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
        root, repository = printed.splitlines()
    except (OSError, ValueError, subprocess.CalledProcessError):  # no git, no such folder, or no repository
        return None
    return _Checkout(Path(root).resolve(), (folder / repository).resolve())
