"""Editable installs, which make a task's tests import other code than that of their work folder."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from effortgate.experiments.replay.tasks import Task
from effortgate.runner.tasks.folders import work_root
from effortgate.runner.tasks.git import TaskError
from effortgate.runner.tasks.protection import words_in

_POINTERS = ("*.pth", "*.egg-link", "__editable__*.py", "_editable_impl_*.py")


class _Install(NamedTuple):
    """What makes Python import a project from one fixed folder, whichever folder its tests run in."""

    pointer: str
    """The file or variable that leads there."""
    target: Path


@contextmanager
def refusing_anothers_install(task: Task, clean: Path, environment: Mapping[str, str]) -> Iterator[None]:
    """A setup such as `pip install -e .` points a shared environment at whichever folder ran it last."""

    def installs() -> set[_Install]:
        return set(_installs_into(work_root(), task.command, clean, environment)) if task.setup else set()

    before = installs()
    suspect = {install for install in before if install.target.exists()}
    yield
    for install in suspect | (installs() - before):
        if not install.target.is_relative_to(clean):
            raise TaskError(
                f"the tests of task {task.id} may have imported another attempt's code, through {install.pointer}; "
                "have the setup make an environment inside the work folder, or run one attempt at a time"
            )


def leads_to_the_checkout(checkout: Path, command: str, environment: Mapping[str, str]) -> str | None:
    """A sentence on the install that makes the tests import the user's checkout, if there is one."""
    for install in _installs_into(checkout, command, checkout, environment):
        inner = "src" if (checkout / "src").is_dir() else "."
        kind = "" if install.pointer == "PYTHONPATH" else "an editable install, "
        return (
            f"The tests import your checkout and not the work folder, through {kind}{install.pointer}. "
            f"Begin the test command with PYTHONPATH={inner}, or have the setup install it in the work folder."
        )
    return None


def _installs_into(place: Path, command: str, folder: Path, environment: Mapping[str, str]) -> list[_Install]:
    """The editable installs, among those that a command in `folder` would see, that lead into `place`."""
    entries = environment.get("PYTHONPATH", "").split(os.pathsep)
    found = [_Install("PYTHONPATH", Path(entry)) for entry in entries if Path(entry).is_relative_to(place)]
    inside = re.compile(re.escape(str(place)) + r"""(/[^'"\n]*)?(?=['"\n]|$)""")
    for pointer in _pointers(command, folder, environment):
        with suppress(OSError):
            if target := inside.search(pointer.read_text(errors="replace")):
                found.append(_Install(str(pointer), Path(target[0])))
    return found


def _pointers(command: str, folder: Path, environment: Mapping[str, str]) -> Iterator[Path]:
    programs = _programs_in(command, folder, environment)
    if python := shutil.which("python3", path=environment.get("PATH")):  # which a script or a Makefile may call
        programs.append(Path(python))
    for prefix in dict.fromkeys(program.parent.parent for program in programs):
        for packages in prefix.glob("lib/python*/site-packages"):
            for pattern in _POINTERS:
                yield from packages.glob(pattern)


def _programs_in(command: str, folder: Path, environment: Mapping[str, str]) -> list[Path]:
    """The installed programs that a command's words name."""
    names = (folder / os.path.expanduser(word) if "/" in word else word for word in words_in(command))
    found = (shutil.which(name, path=environment.get("PATH")) for name in names)
    return [Path(program) for program in found if program]
