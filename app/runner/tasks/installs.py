"""Finding what makes Python import a project from one fixed folder, whichever folder its tests run in."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from effortgate.runner.tasks.shell import programs_in

_POINTERS = ("*.pth", "*.egg-link", "__editable__*.py", "_editable_impl_*.py")


class Install(NamedTuple):
    pointer: str
    """The file or variable that leads there."""
    target: Path


def installs_into(place: Path, command: str, folder: Path, environment: Mapping[str, str]) -> list[Install]:
    """The editable installs, among those that a command in `folder` would see, that lead into `place`."""
    entries = environment.get("PYTHONPATH", "").split(os.pathsep)
    found = [Install("PYTHONPATH", Path(entry)) for entry in entries if Path(entry).is_relative_to(place)]
    inside = re.compile(re.escape(str(place)) + r"""(/[^'"\n]*)?(?=['"\n]|$)""")
    for pointer in _pointers(command, folder, environment):
        with suppress(OSError):
            if target := inside.search(pointer.read_text(errors="replace")):
                found.append(Install(str(pointer), Path(target[0])))
    return found


def _pointers(command: str, folder: Path, environment: Mapping[str, str]) -> Iterator[Path]:
    programs = programs_in(command, folder, environment)
    if python := shutil.which("python3", path=environment.get("PATH")):  # which a script or a Makefile may call
        programs.append(Path(python))
    for prefix in dict.fromkeys(program.parent.parent for program in programs):
        for packages in prefix.glob("lib/python*/site-packages"):
            for pattern in _POINTERS:
                yield from packages.glob(pattern)


def leads_to_the_checkout(checkout: Path, command: str, environment: Mapping[str, str]) -> str | None:
    """A sentence on the install that makes the tests import the user's checkout, if there is one."""
    for install in installs_into(checkout, command, checkout, environment):
        inner = "src" if (checkout / "src").is_dir() else "."
        kind = "" if install.pointer == "PYTHONPATH" else "an editable install, "
        return (
            f"The tests import your checkout and not the work folder, through {kind}{install.pointer}. "
            f"Begin the test command with PYTHONPATH={inner}, or have the setup install it in the work folder."
        )
    return None
