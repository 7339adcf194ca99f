"""Python, with pytest or unittest.

A work folder's `.venv` is a thin layer over the real environments: it sees their packages, while their editable
installs lead into the work folder. What is installed into it does not reach them.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from functools import cache
from pathlib import Path

from effortgate.experiments.replay.tasks import TESTS
from effortgate.runner.tasks.toolchains.python_installs import GENERATED, Base, environments_of, python_of_the_day
from effortgate.runner.tasks.toolchains.toolchain import Project, Provision, Toolchain, names_in

_VENV = ".venv"
_MANIFESTS = ("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "pytest.ini")
_POINTERS = ("*.pth", "__editable__*.py", "_editable_impl_*.py")


class Python(Toolchain):
    suffixes = (".py",)
    apart_with = ("pyproject.toml", "setup.py")
    programs = f"{_VENV}/bin"

    def is_used_by(self, project: Project) -> bool:
        return any(path.endswith(".py") for path in project.paths())

    def test_command(self, project: Project, tests: Sequence[str]) -> tuple[str, str]:
        paths = project.paths()
        settings = [path for path in paths if path in _MANIFESTS or re.fullmatch(r".*requirements.*\.txt", path)]
        naming = [path for path, text in zip(settings, project.texts(*settings), strict=True) if "pytest" in text]
        naming += [path for path in paths if path.rpartition("/")[2] in ("conftest.py", "pytest.ini")]
        if naming:
            return f"{self.programs}/python -m pytest {TESTS}", f"{naming[0]} shows that it uses pytest"
        texts = Project(project.repository, project.commit).texts(*tests)
        if any(re.search(r"(?m)^(import pytest|from pytest|(async )?def test|class Test\w*:)", text) for text in texts):
            return f"{self.programs}/python -m pytest {TESTS}", "its tests are written for pytest"
        return f"{self.programs}/python -m unittest {TESTS}", "its tests are Python, with no sign of pytest"

    def lists_dependencies(self, project: Project) -> bool:
        return any(path in _MANIFESTS or path.startswith("requirements") for path in project.paths())

    def installed(self, project: Project) -> list[str]:
        prefix = _users_environment(project)
        if prefix is None or _holds_a_copy(prefix, project):
            return []
        return [str(prefix), *(name for name in names_in(_packages_in(prefix)) if name != "__pycache__")]

    def interpreter_for(self, day: date) -> str:
        return python_of_the_day(day)

    def provide(self, provision: Provision, day: date | None) -> None:
        task = provision.task
        prefix = None if day else _users_environment(provision.project)
        if prefix is None:
            assert day
            bases = environments_of(provision, day)
        elif provision.shows_checkout and prefix == task.repository / task.folder / _VENV:
            return
        else:
            bases = [Base(prefix, task.repository)]
        _layer(bases, provision.top / task.folder, provision.seen, task.folder)
        for base in bases:
            if (base.prefix / GENERATED).is_dir():
                shutil.copytree(base.prefix / GENERATED, provision.top, dirs_exist_ok=True)


def _users_environment(project: Project) -> Path | None:
    """The one in the checkout, else Poetry's for it, else the one that is active."""
    places = [project.repository / project.from_top(path) for name in (_VENV, "venv") for path in project.upwards(name)]
    if project.has("poetry.lock"):
        places += _poetrys_environment(project.repository / project.folder)
    places += [Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)]
    return next((place for place in places if (place / "bin/python").exists() and _packages_in(place).is_dir()), None)


@cache
def _poetrys_environment(folder: Path) -> list[Path]:
    with suppress(OSError, subprocess.CalledProcessError):
        command = ["poetry", "env", "info", "--path"]
        return [Path(subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout.strip())]
    return []


def _packages_in(prefix: Path) -> Path:
    return max(prefix.glob("lib/*/site-packages"), key=lambda path: len(str(path)), default=prefix / "site-packages")


def _holds_a_copy(prefix: Path, project: Project) -> bool:
    """After `pip install .` the tests would import today's code, whichever commit they run on."""
    address = f'"{(project.repository / project.folder).as_uri()}"'
    origins = (file.read_text() for file in _packages_in(prefix).glob("*.dist-info/direct_url.json"))
    return any(address in origin and not re.search(r'"editable": ?true', origin) for origin in origins)


def _layer(bases: Sequence[Base], folder: Path, seen_top: Path, inner: str) -> None:
    venv, seen = folder / _VENV, seen_top / inner
    python = (bases[0].prefix / "bin/python").resolve()
    packages = venv / _packages_in(bases[0].prefix).relative_to(bases[0].prefix)
    packages.mkdir(parents=True)
    (venv / "bin").mkdir()
    settings = bases[0].prefix / "pyvenv.cfg"
    (venv / "pyvenv.cfg").write_text(settings.read_text() if settings.exists() else f"home = {python.parent}\n")
    for name in ("python", "python3"):
        (venv / "bin" / name).symlink_to(python)

    own_code = seen / "src" if (folder / "src").is_dir() else seen
    (packages / "0-effortgate.pth").write_text(
        "".join(f"{path}\n" for path in (own_code, *(_packages_in(base.prefix) for base in bases)))
    )
    for base in bases:
        moved = re.compile(re.escape(os.fsencode(base.project)) + rb"""(?=[/'"\r\n]|$)""")
        for pointer in (file for pattern in _POINTERS for file in _packages_in(base.prefix).glob(pattern)):
            (packages / pointer.name).write_bytes(moved.sub(lambda _: os.fsencode(seen_top), pointer.read_bytes()))
        _add_scripts(base.prefix, venv, seen / _VENV)


def _add_scripts(prefix: Path, venv: Path, seen_venv: Path) -> None:
    """A script's first lines name the Python that runs it."""
    theirs, ours = os.fsencode(prefix / "bin/python"), os.fsencode(seen_venv / "bin/python")
    for script in (prefix / "bin").iterdir():
        target = venv / "bin" / script.name
        if target.exists() or not script.is_file() or re.match(r"python|(de)?activate", script.name, re.I):
            continue
        with script.open("rb") as file:
            start = file.read(1000)
            if not (start.startswith(b"#!") and theirs in start):
                target.symlink_to(script)
                continue
            target.write_bytes(re.sub(re.escape(theirs) + rb"[\d.]*", lambda _: ours, start + file.read()))
        target.chmod(0o755)
