"""Reading and writing a task file on disk."""

from collections.abc import Sequence
from pathlib import Path

from effortgate.experiments.replay.tasks import Task, format_tasks, parse_tasks
from effortgate.runner.tasks.errors import TaskError
from effortgate.runner.tasks.git import Git
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.text_files import read_text, write_atomically


def read_tasks(path: Path) -> list[Task]:
    """A file's tasks, with each commit as its full hash: a task whose branch has moved is a changed task."""
    tasks = parse_tasks(read_text(path), path)
    if not tasks:
        raise InputError("holds no tasks", path)
    pinned = {}
    for repository in dict.fromkeys(task.repository for task in tasks):
        try:
            pinned |= _pinned([task for task in tasks if task.repository == repository], repository)
        except TaskError as error:
            raise InputError(str(error), path) from None
    return [pinned[task.id] for task in tasks]


def write_tasks(path: Path, tasks: Sequence[Task]) -> None:
    write_atomically(path, format_tasks(tasks, path).encode())


def checkout_root(folder: Path) -> Path:
    """The top of the git checkout that holds a folder."""
    if not folder.is_dir():
        raise TaskError(f"{folder} is not a folder")
    return Path(Git(folder).line("rev-parse", "--show-toplevel")).resolve()


def _pinned(tasks: list[Task], repository: Path) -> dict[str, Task]:
    if (root := checkout_root(repository)) != repository:
        raise TaskError(f"{repository} is not the top of a repository; {root} is")
    revisions = list({revision for task in tasks for revision in (task.start, task.solution) if revision})
    commits = dict(zip(revisions, Git(repository).commits(revisions), strict=True))
    pinned = {}
    for task in tasks:
        for revision in filter(None, (task.start, task.solution)):
            if commits[revision] is None:
                raise TaskError(f"task {quoted(task.id)} needs the commit {quoted(revision)}, which {repository} lacks")
        pinned[task.id] = task.model_copy(
            update={"start": commits[task.start], "solution": commits[task.solution] if task.solution else None}
        )
    return pinned
