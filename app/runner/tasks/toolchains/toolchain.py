"""What a toolchain is given and must answer, and the cache of the dependencies that toolchains install."""

import os
import posixpath
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

from filelock import FileLock

from effortgate.experiments.replay.tasks import Task
from effortgate.runner.tasks.git import Git, TaskError
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.home import cache_folder

_COMPLETE = ".complete"


class InstallError(TaskError):
    """A commit's dependencies could not be installed."""


class Project:
    """A folder of a repository as it was at one commit. Its paths are from that folder, and may lead up from it."""

    def __init__(self, repository: Path, commit: str, folder: str = "") -> None:
        self.repository, self.commit, self.folder = repository, commit, folder

    @cached_property
    def blobs(self) -> dict[str, str]:
        """The id of each file in the whole repository, by its path from the top."""
        entries = (entry.partition("\t") for entry in Git(self.repository).fields("ls-tree", "-r", "-z", self.commit))
        return {path: description.split()[2] for description, _, path in entries if " blob " in description}

    def from_top(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, path))

    def has(self, path: str) -> bool:
        return self.from_top(path) in self.blobs

    def paths(self) -> list[str]:
        inside = f"{self.folder}/" if self.folder else ""
        return [path.removeprefix(inside) for path in self.blobs if path.startswith(inside)]

    def texts(self, *paths: str) -> list[str]:
        """A file that is missing is empty."""
        present = [path for path in paths if self.has(path)]
        contents = Git(self.repository).contents([self.blobs[self.from_top(path)] for path in present])
        found = dict(zip(present, contents, strict=True))
        return [found.get(path, b"").decode("utf-8-sig", errors="replace") for path in paths]

    def ids(self, *paths: str) -> dict[str, str]:
        """Something that changes when one of these files does."""
        return {path: self.blobs[self.from_top(path)] for path in paths if self.has(path)}

    def upwards(self, name: str) -> Iterator[str]:
        """The places of a name in this folder and in each one above it, up to the top."""
        for level in range(len(Path(self.folder).parts) + 1):
            yield "../" * level + name


class Run(Protocol):
    def __call__(self, command: Sequence[str], variables: Mapping[str, str] | None = None) -> None:
        """Run a command in the project's folder. Raises `InstallError` unless it succeeds."""


class Builder(NamedTuple):
    """A work folder that holds a task's solution, in which commands may write to the cache."""

    top: Path
    seen: Path
    """Its path as commands see it."""
    run: Run


class Provision(NamedTuple):
    """A work folder that needs its dependencies."""

    task: Task
    project: Project
    top: Path
    seen: Path
    """Its path as commands see it. In a sandbox that is the checkout's, whose dependency folders then show in it."""
    builder: Callable[[], AbstractContextManager[Builder]]

    @property
    def shows_checkout(self) -> bool:
        return self.seen == self.task.repository


class Toolchain:
    suffixes: tuple[str, ...] = ()
    """Of its test files."""
    apart_with: tuple[str, ...] = ()
    """The files that make an inner folder a project apart, whose tests need other dependencies."""
    programs: str | None = None
    """Where `provide` puts the dependencies' programs. None if its own tools fetch what each commit needs."""

    def is_used_by(self, project: Project) -> bool:
        raise NotImplementedError

    def own_tests(self, project: Project, tests: Sequence[str]) -> list[str]:
        """Those that it can run. One of an inner project, such as an example, is left out unless there is no other."""

        def is_apart(test: str) -> bool:
            inner = Path(test).relative_to(project.folder).parents[:-1]
            return any(project.has(f"{folder}/{name}") for folder in inner for name in self.apart_with)

        ours = [test for test in tests if test.endswith(self.suffixes)]
        return [test for test in ours if not is_apart(test)] or ours

    def test_command(self, project: Project, tests: Sequence[str]) -> tuple[str, str] | None:
        """The command for these tests, with a phrase that says why."""
        raise NotImplementedError

    def narrowed(self, project: Project, check: str, tests: Sequence[str]) -> str:
        """The chosen command, such that it runs no more than the tests in these files."""
        return check

    def lists_dependencies(self, project: Project) -> bool:
        """Whether `provide` would have anything to install."""
        return False

    def installed(self, project: Project) -> list[str]:
        """The names of what the user has installed for the checkout. Empty if there is nothing to use."""
        return []

    def interpreter_for(self, day: date) -> str | None:
        """The value of a task's `python`."""
        return None

    def provide(self, provision: Provision, day: date | None) -> None:
        """Give a work folder the dependencies of that day, or else the checkout's."""


def environments_root() -> Path:
    return cache_folder() / "environments"


def cached(kind: str, inputs: object, build: Callable[[Path], object]) -> Path:
    """The folder that `build` fills for these inputs. It is built once, whoever asks, and a half-built one anew."""
    folder = environments_root() / f"{kind}-{digest(inputs)}"
    if not (folder / _COMPLETE).exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not (folder / _COMPLETE).exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                build(folder)
                (folder / _COMPLETE).touch()
    return folder


def end_of(day: date) -> str:
    return f"{day + timedelta(days=1)}T00:00:00Z"


def names_in(folder: Path) -> list[str]:
    return sorted(os.listdir(folder)) if folder.is_dir() else []
