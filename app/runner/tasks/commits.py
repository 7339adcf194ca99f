"""The changes in a repository's history that could be tasks: commits, and merged branches taken whole."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, datetime
from typing import NamedTuple

from effortgate.runner.tasks import rust_tests
from effortgate.runner.tasks.git import Git, TaskError, changes_between
from effortgate.runner.tasks.memory import notes_on
from effortgate.runner.tasks.protection import is_code, is_test, runnable_tests

LONGEST_BRANCH = 20
"""A branch with more commits is no single piece of work, and is taken apart."""
_PAGE = 100
_PULL = re.compile(r"Merge (remote-tracking )?branch '(origin/|upstream/)?(main|master|trunk|develop)'|Merge tag ")
"""The subject of a merge that brings in everybody's work."""
_NOT_PROSE = re.compile(
    r"(?im)^([a-z-]+-by|change-id):.*\n?|\AMerge (pull request|branch|remote-tracking branch|commit) .*\n?"
    r"|^See merge request .*\n?|^#? ?Conflicts:\n(#?\t.*\n?)*"
)


class Commit(NamedTuple):
    """One change: from `parent` to `hash`. For a merged branch, that is the merge."""

    hash: str
    parent: str
    time: int
    branch: tuple[str, ...] = ()
    """The commits that it merged, the oldest first."""
    tests: tuple[str, ...] = ()
    """The tests that it adds or changes, and that a runner can be handed."""

    @property
    def day(self) -> date:
        return datetime.fromtimestamp(self.time, UTC).date()

    @property
    def pair(self) -> str:
        """As `diff-tree --stdin` takes it."""
        return f"{self.hash} {self.parent}"


class _Node(NamedTuple):
    time: int
    parents: list[str]
    subject: str


def commits_with_tests(
    git: Git, folder: str = "", since: datetime | None = None, limit: int | None = None
) -> list[Commit]:
    """The changes to both the code and the tests in a folder, the newest first. No commit is part of two."""
    if git.commits(["HEAD"]) == [None]:
        raise TaskError(f"{git.folder} has no commits")
    changes = [change for change in _changes(_history(git)) if not since or change.time >= since.timestamp()]
    changes.sort(key=lambda change: -change.time)
    _refuse_partial_clone(git, changes)
    found: list[Commit] = []
    with notes_on("tests", bytes(git.folder), folder) as notes:
        for first in range(0, len(changes), _PAGE):
            page = changes[first : first + _PAGE]
            notes.update(_tests_of(git, [change for change in page if change.pair not in notes], folder))
            for change in page:
                if (tests := notes[change.pair]) is not None:
                    found.append(change._replace(tests=tuple(tests)))
            if limit and len(found) >= limit:
                break
    return found[:limit]


def _tests_of(git: Git, changes: list[Commit], folder: str) -> Iterator[tuple[str, list[str] | None]]:
    """For each change its tests, or None unless it changes both code and tests."""
    inside = f"{folder}/" if folder else ""
    changed = _changed_files(git, changes, folder) if changes else {}
    for change in changes:
        # By their place in the folder, whose own name may be one such as `api-tests`.
        statuses = {path.removeprefix(inside): status for path, status in changed.get(change.hash, {}).items()}
        tests = runnable_tests(path for path, status in statuses.items() if status != "D")
        is_wanted = _changes_code_and_tests(git, change, statuses, folder)
        yield change.pair, [inside + path for path in tests] if is_wanted else None


def _history(git: Git) -> dict[str, _Node]:
    """Every commit, with HEAD first."""
    printed = git.run("rev-list", "--topo-order", "--format=%x00%H %ct %P%x00%s%x00", "HEAD", "--")
    fields = printed.decode(errors="replace").split("\0")
    history = {}
    for line, subject in zip(fields[1::3], fields[2::3], strict=True):
        commit, time, *parents = line.split()
        history[commit] = _Node(int(time), parents, subject)
    return history


def _changes(history: dict[str, _Node]) -> list[Commit]:
    """Go up the main line, and up each branch that is more than one piece of work, such as a release branch."""
    position = {commit: index for index, commit in enumerate(history)}
    changes, met = [], set[str]()
    waiting = _line_to(next(iter(history)), history, met)
    while waiting:
        commit = waiting[-1]
        time, parents, subject = history[commit]
        merged = [parent for parent in parents[1:] if parent not in met]
        branch = _branch_of(merged[0], history, met) if len(merged) == 1 and not _PULL.match(subject) else None
        if merged and not branch:
            waiting += _line_to(merged[0], history, met)
            continue
        if branch:
            changes.append(Commit(commit, parents[0], time, tuple(sorted(branch, key=lambda one: -position[one]))))
            met |= branch
        elif len(parents) == 1:
            changes.append(Commit(commit, parents[0], time))
        met.add(waiting.pop())
    return changes[::-1]


def _line_to(tip: str, history: dict[str, _Node], met: set[str]) -> list[str]:
    """A commit and its first parents, back to one that has been met."""
    line = [tip]
    while (parents := history[line[-1]].parents) and parents[0] not in met:
        line.append(parents[0])
    return line


def _branch_of(tip: str, history: dict[str, _Node], met: set[str]) -> set[str] | None:
    """The new commits up to `tip`, unless they are too many or merge other branches. Catching up is no such merge."""
    line = [tip]
    while len(line) <= LONGEST_BRANCH:
        parents = history[line[-1]].parents
        if not parents or not met.issuperset(parents[1:]):
            return None
        if parents[0] in met:
            return set(line)
        line.append(parents[0])
    return None


def _refuse_partial_clone(git: Git, changes: Sequence[Commit]) -> None:
    settings = git.run("config", "--get-regexp", r"^(remote\..*\.promisor|extensions\.partialclone)$", may_exit=[1])
    if not settings or not changes:
        return
    commits = "".join(f"{change.hash}\n{change.parent}\n" for change in changes).encode()
    if git.run("rev-list", "--objects", "--no-walk", "--quiet", "--missing=print", "--stdin", given=commits):
        raise TaskError(
            f"{git.folder} is a partial clone, which lacks the files of earlier commits, and mining fetches nothing. "
            "Mine a full clone, or first run `git fetch --refetch --no-filter` here"
        )


def _pairs(changes: Iterable[Commit]) -> bytes:
    return "".join(f"{change.pair}\n" for change in changes).encode()


def _changed_files(git: Git, changes: list[Commit], folder: str) -> dict[str, dict[str, str]]:
    """For each change, the letter that says what it did to each path."""
    arguments = ("diff-tree", "--stdin", "-r", "-z", "--no-renames", "--name-status", "--", folder or ".")
    fields = iter(git.run(*arguments, given=_pairs(changes)).decode(errors="surrogateescape").split("\0")[:-1])
    changed: dict[str, dict[str, str]] = {}
    statuses: dict[str, str] = {}
    for field in fields:
        if len(field) == 1:
            statuses[next(fields)] = field
        else:
            statuses = changed[field] = {}
    return changed


def _changes_code_and_tests(git: Git, change: Commit, statuses: dict[str, str], folder: str) -> bool:
    has_tests = any(is_test(path) and status != "D" for path, status in statuses.items())
    code = set(filter(is_code, statuses))
    rust = {f"{folder}/{path}".lstrip("/") for path in code if path.endswith(".rs")}
    if not rust:
        return has_tests and bool(code)
    files = [(one.before, one.after) for one in changes_between(git, change.parent, change.hash) if one.path in rust]
    has_tests = has_tests or any(rust_tests.changes_tests(*versions) for versions in files)
    return has_tests and (len(code) > len(rust) or any(rust_tests.changes_code(*versions) for versions in files))


def commit_at(git: Git, revision: str) -> Commit:
    """A commit as a change from itself."""
    time, commit = git.line("rev-list", "--max-count=1", "--timestamp", revision, "--").split()
    return Commit(commit, commit, int(time))


def message_of(git: Git, change: Commit) -> str:
    """What a commit, or a merge and its branch, say of themselves, without the lines that name people."""
    arguments = ("rev-list", "--no-walk=unsorted", "--encoding=UTF-8", "--format=%x00%B%x00")
    printed = git.run(*arguments, change.hash, *change.branch, "--").decode(errors="replace")
    messages: list[str] = []
    for message in printed.split("\0")[1::2]:
        prose = _NOT_PROSE.sub("", "\n".join(message.splitlines())).strip()
        if not any(prose in earlier for earlier in messages):
            messages.append(prose)
    return "\n\n".join(filter(None, messages))


def patch_ids(git: Git, changes: Sequence[Commit]) -> dict[str, set[str]]:
    """For each change, ids that a cherry-pick of it, or of any commit on its branch, has too."""

    def key(change: Commit) -> str:
        return " ".join([change.pair, *change.branch])

    with notes_on("patches", bytes(git.folder)) as notes:
        if new := [change for change in changes if key(change) not in notes]:
            members = "".join(f"{commit}\n" for change in new for commit in change.branch).encode()
            patches = git.run("diff-tree", "--stdin", "--patch", "--no-renames", given=_pairs(new) + members)
            lines = git.run("patch-id", "--stable", given=patches).decode().splitlines()
            ids = {commit: patch for patch, commit in map(str.split, lines)}
            notes |= {key(change): [ids[one] for one in (change.hash, *change.branch) if one in ids] for change in new}
    return {change.hash: set(notes[key(change)] or ()) for change in changes}
