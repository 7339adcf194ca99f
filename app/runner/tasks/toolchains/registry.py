"""The toolchains that effortgate knows, and which of them a task belongs to."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from datetime import date
from pathlib import Path

from effortgate.experiments.replay.tasks import CHECKOUT, Task
from effortgate.runner.tasks.commits import commit_at
from effortgate.runner.tasks.git import Git
from effortgate.runner.tasks.toolchains.compiled import Cargo, Go
from effortgate.runner.tasks.toolchains.node import Node
from effortgate.runner.tasks.toolchains.python import Python
from effortgate.runner.tasks.toolchains.toolchain import Builder, InstallError, Project, Provision, Toolchain

_CARGO = Cargo()
TOOLCHAINS: tuple[Toolchain, ...] = (_CARGO, Go(), Node(), Python())


def toolchain_for(project: Project, tests: Sequence[str]) -> Toolchain | None:
    """A project may have several, so its test files decide. Rust's tests may be in none."""
    for toolchain in TOOLCHAINS:
        if (not tests or any(test.endswith(toolchain.suffixes) for test in tests)) and toolchain.is_used_by(project):
            return toolchain
    return _CARGO if _CARGO.is_used_by(project) else None


def provide_dependencies(
    task: Task, top: Path, seen: Path, builder: Callable[[], AbstractContextManager[Builder]]
) -> None:
    """Give a fresh work folder what the task's `dependencies` ask for. `seen` is its path as commands see it."""
    project = Project(task.repository, task.solution or task.start, task.folder)
    toolchain = toolchain_for(project, task.tests)
    if toolchain is None:
        raise InstallError(f"task {task.id} has `dependencies`, but is no Python, Node or Rust project")
    day: date | None
    if task.dependencies != CHECKOUT:
        day = date.fromisoformat(task.dependencies or "")
    else:  # another machine may have nothing installed
        day = None if toolchain.installed(project) else commit_at(Git(task.repository), project.commit).day
    toolchain.provide(Provision(task, project, top, seen, builder), day)
