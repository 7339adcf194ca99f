"""The commits of a repository that change both code and tests."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from effortgate.runner.tasks.errors import TaskError
from effortgate.runner.tasks.file_kinds import is_code, is_test, runnable_tests
from effortgate.runner.tasks.git import Git

_PAGE = 500
_TRAILER = re.compile(r"(?im)^([a-z-]+-by|change-id):.*\n?")


class Commit(NamedTuple):
    hash: str
    parent: str
    tests: list[str]
    """The tests that it adds or changes, and that a runner can be handed."""


def commits_with_tests(git: Git) -> Iterator[Commit]:
    """The newest first. A merge is passed over, since the commits that it brings in are met by themselves."""
    if git.commits(["HEAD"]) == [None]:
        raise TaskError(f"{git.folder} has no commits")
    lines = git.line("rev-list", "--parents", "--min-parents=1", "--max-parents=1", "HEAD", "--").splitlines()
    parents = dict(line.split() for line in lines)
    hashes = list(parents)
    for first in range(0, len(hashes), _PAGE):
        for commit, statuses in _changed_files(git, hashes[first : first + _PAGE]).items():
            remaining = [path for path, status in statuses.items() if status != "D"]
            if any(map(is_test, remaining)) and any(map(is_code, statuses)):
                yield Commit(commit, parents[commit], runnable_tests(remaining))


def _changed_files(git: Git, commits: list[str]) -> dict[str, dict[str, str]]:
    """For each commit, the letter that says what it did to each path."""
    arguments = ("diff-tree", "--stdin", "-r", "-z", "--no-renames", "--name-status")
    printed = git.run(*arguments, given="\n".join(commits).encode() + b"\n")
    fields = iter(printed.decode(errors="surrogateescape").split("\0")[:-1])
    changed: dict[str, dict[str, str]] = {}
    statuses: dict[str, str] = {}
    for field in fields:
        if len(field) == 1:
            statuses[next(fields)] = field
        else:
            statuses = changed[field] = {}
    return changed


def message_of(git: Git, commit: str) -> str:
    """A commit's message, without the lines that name people."""
    arguments = ("rev-list", "--max-count=1", "--encoding=UTF-8", "--format=%B", commit, "--")
    message = git.run(*arguments).decode(errors="replace").partition("\n")[2]
    return _TRAILER.sub("", "\n".join(message.splitlines())).strip()


def patch_id(git: Git, commit: str) -> bytes:
    """The same for a commit and its cherry-picks."""
    return git.run("patch-id", "--stable", given=git.run("diff-tree", "--patch", commit)).partition(b" ")[0]
