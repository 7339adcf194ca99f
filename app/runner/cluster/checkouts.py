"""Giving a worker a task's files: the git objects of its two commits, and no history.

A worker keeps them in a repository without files, which stands in for the user's checkout.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from effortgate.experiments.replay.tasks import Task
from effortgate.runner.tasks.git import SUBMODULE, Git, TaskError
from effortgate.tracking.basics.text_files import write_atomically


class Manifest(NamedTuple):
    """What a task needs of one repository."""

    commits: list[str]
    objects: list[str]


def with_full_hashes(tasks: Sequence[Task]) -> list[Task]:
    """A branch's name would mean nothing on a worker, or something else. A commit that is missing stays as written."""
    hashes: dict[Path, dict[str | None, str]] = {}
    for repository in {task.repository for task in tasks}:
        named = [name for task in tasks if task.repository == repository for name in commits_of(task)]
        found = Git(repository).commits(named)
        hashes[repository] = {name: commit or name for name, commit in zip(named, found, strict=True)}
    return [
        task.model_copy(update={key: hashes[task.repository].get(getattr(task, key)) for key in ("start", "solution")})
        for task in tasks
    ]


def commits_of(task: Task) -> list[str]:
    return [task.start, task.solution] if task.solution else [task.start]


def manifests_of(task: Task) -> dict[str, Manifest]:
    """By the path from the checkout's top: its own, and those of the submodules that are checked out."""
    return dict(_manifests(task.repository, "", commits_of(task)))


def _manifests(top: Path, path: str, commits: list[str]) -> Iterator[tuple[str, Manifest]]:
    git = Git(top / path)
    for commit, found in zip(commits, git.commits(commits), strict=True):
        if found is None:
            raise TaskError(f"a task needs the commit {commit}, which {git.folder} does not have")
    listed = git.run("rev-list", "--objects", "--no-object-names", "--no-walk", *commits)
    yield path, Manifest(commits, listed.decode().split())

    submodules: dict[str, list[str]] = {}
    for entry in dict.fromkeys(entry for commit in commits for entry in git.fields("ls-tree", "-r", "-z", commit)):
        description, _, name = entry.partition("\t")
        mode, _, commit = description.split()
        if mode == SUBMODULE and (git.folder / name / ".git").exists():
            submodules.setdefault(str(Path(path, name)), []).append(commit)
    for inner, its_commits in submodules.items():
        yield from _manifests(top, inner, its_commits)


def packs_of(checkout: Path, wanted: Mapping[str, list[str]]) -> dict[str, bytes]:
    return {
        path: Git(checkout / path).run("pack-objects", "--stdout", "--quiet", given=_lines(objects))
        for path, objects in wanted.items()
    }


def make_stand_in(folder: Path, commit: str) -> Git:
    """`commit` shows which kind of hash the repository has."""
    git = Git(folder, ours=True)
    folder.mkdir(parents=True, exist_ok=True)
    with _lock_of(folder):
        if not (folder / ".git/HEAD").exists():
            git.run("init", "--quiet", "--template=", f"--object-format={'sha256' if len(commit) == 64 else 'sha1'}")
    return git


def lacking(stand_in: Path, manifests: Mapping[str, Manifest]) -> dict[str, list[str]]:
    """The objects that must still be sent. Tasks share most of theirs, and a worker keeps them between runs."""
    wanted = {}
    for path, (commits, objects) in manifests.items():
        git = make_stand_in(stand_in / path, commits[0])
        _note_commits(git, commits)
        answers = git.run("cat-file", "--batch-check=%(objectname)", given=_lines(objects)).decode().splitlines()
        if missing := [answer.split()[0] for answer in answers if answer.endswith(" missing")]:
            wanted[path] = missing
    return wanted


def store_packs(stand_in: Path, packs: Mapping[str, bytes]) -> None:
    for path, pack in packs.items():
        Git(stand_in / path, ours=True).run("index-pack", "--stdin", given=pack)


def give_a_head(stand_in: Path, commit: str) -> None:
    """Like any checkout. It never moves, as that would look like the doing of an unconfined agent."""
    git = Git(stand_in, ours=True)
    with _lock_of(stand_in):
        if git.commits(["HEAD"]) == [None]:
            git.run("update-ref", "HEAD", commit)


def _note_commits(git: Git, commits: Sequence[str]) -> None:
    """Git must know that their parents are missing."""
    shallow = git.folder / ".git/shallow"
    with _lock_of(git.folder):
        known = set(shallow.read_text().split()) if shallow.exists() else set()
        if not known.issuperset(commits):
            write_atomically(shallow, _lines(sorted({*known, *commits})))


def _lock_of(folder: Path) -> FileLock:
    """Workers on one machine share a stand-in."""
    return FileLock(folder / ".effortgate.lock")


def _lines(names: Sequence[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()
