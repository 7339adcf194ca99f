"""Reading and writing a task file on disk."""

from collections.abc import Sequence
from pathlib import Path

from effortgate.experiments.replay.tasks import Task, format_more_tasks, format_tasks, parse_tasks
from effortgate.runner.tasks.git import Git, TaskError
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.text_files import read_text, write_atomically


def read_tasks(path: Path) -> list[Task]:
    """A file's tasks, with each commit as its full hash: a task whose branch has moved is a changed task."""
    tasks = parse_tasks(read_text(path), path)
    if not tasks:
        raise InputError("holds no tasks", path)
    pinned: dict[str, Task] = {}
    for repository in dict.fromkeys(task.repository for task in tasks):
        try:
            pinned |= _pinned([task for task in tasks if task.repository == repository], repository)
        except TaskError as error:
            raise InputError(str(error), path) from None
    return [pinned[task.id] for task in tasks]


def write_tasks(path: Path, tasks: Sequence[Task]) -> None:
    write_atomically(path, format_tasks(tasks, path).encode())


def earlier_tasks(path: Path) -> list[Task]:
    """The tasks, as they are written, of a file that is to get more. Any other file is refused, not overwritten."""
    if not path.resolve().parent.is_dir():
        raise InputError("cannot be written, since its folder does not exist", path)
    text = read_text(path) if path.exists() else ""
    return parse_tasks(text, path) if text.strip() else []


def add_tasks(path: Path, found: Sequence[Task]) -> Path | None:
    """Add tasks to a file, or make it.

    To replace tasks of the same id it must be written anew, without the user's comments. Then the old file is kept
    beside it, and returned.
    """
    earlier = {task.id: task for task in earlier_tasks(path)}
    backup = None
    if earlier and not any(task.id in earlier for task in found):
        write_atomically(path, (read_text(path) + format_more_tasks(found, path)).encode())
        return None
    if earlier:
        backup = path.with_name(f"{path.name}.bak")
        write_atomically(backup, path.read_bytes())
    write_tasks(path, list((earlier | {task.id: task for task in found}).values()))
    return backup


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
    pinned: dict[str, Task] = {}
    for task in tasks:
        for revision in filter(None, (task.start, task.solution)):
            if commits[revision] is None:
                raise TaskError(f"task {quoted(task.id)} needs the commit {quoted(revision)}, which {repository} lacks")
        pinned[task.id] = task.model_copy(
            update={"start": commits[task.start], "solution": commits[task.solution] if task.solution else None}
        )
    return pinned
