"""Signs that an attempt reached into the user's checkout, where the solution is."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from effortgate.experiments.replay.tasks import Task
from effortgate.runner.tasks.errors import TaskError
from effortgate.runner.tasks.git import Git
from effortgate.runner.tasks.shell import words_in


def sign_left(task: Task, folder: Path, diff: str, transcripts: Iterable[Path], output: str = "") -> str | None:
    """What gives it away in the attempt's own folder, diff, transcripts or output, if anything does."""
    if holds_solution(task, folder):
        return "it fetched the solution's commit"
    added = (line for line in diff.split("\n") if line.startswith("+"))
    path = named_path(task, itertools.chain([output], added, _lines_of(transcripts)))
    return f"it named {path}" if path else None


def _lines_of(files: Iterable[Path]) -> Iterator[str]:
    for file in files:
        with suppress(OSError), file.open(encoding="utf-8", errors="replace") as lines:
            yield from lines


def checkout_state(checkout: Path) -> list[object]:
    """Something that differs once a tracked file, a branch or the stash has changed. Reading it changes nothing."""
    git = Git(checkout)
    state: list[object] = [git.run("show-ref", "--head", may_exit=[1])]
    for path in git.fields("ls-files", "-z"):
        with suppress(OSError):
            state.append((path, os.lstat(checkout / path).st_mtime_ns))
    return state


def holds_solution(task: Task, folder: Path) -> bool:
    """Whether the solution's commit has come into a work folder's repository, as by a fetch."""
    if task.solution is None:
        return False
    with suppress(TaskError):  # the agent has removed or broken the repository
        return Git(folder, ours=True, store=folder / ".git").commits([task.solution]) != [None]
    return False


def named_path(task: Task, texts: Iterable[str]) -> str | None:
    """The first path in the texts that is the checkout, or its `.git`, or lies among its tracked files.

    The rest of the checkout is innocent: it is where the user's environment and effortgate's home often lie.
    """
    spellings = [str(task.repository)]
    if task.repository.is_relative_to(Path.home()):
        inner = task.repository.relative_to(Path.home())
        spellings += [f"~/{inner}", f"$HOME/{inner}"]
    mention = re.compile(rf"(?<![\w-])({'|'.join(map(re.escape, spellings))})(?![\w-]|\.\w)/?([\w./-]*)")
    top_level = {"", ".", ".git", *Git(task.repository).fields("ls-tree", "-z", "--name-only", "HEAD")}
    own_words = set(words_in(f"{task.command} {task.setup or ''}"))
    for text in texts:
        for found in mention.finditer(text.replace("\\n", "\n")):  # in JSON, the n would join the next word
            if found[2].partition("/")[0] in top_level and found[0] not in own_words:
                return found[0]
    return None
