"""A repository that holds one commit of another, and nothing else of it."""

import os
import shutil
from pathlib import Path

from effortgate.runner.tasks.changes import SUBMODULE
from effortgate.runner.tasks.errors import TaskError
from effortgate.runner.tasks.git import Git

_SETTINGS = """\
[core]
\thooksPath = .git/hooks
\tlogAllRefUpdates = false
[user]
\tname = effortgate
\temail = effortgate@localhost
[commit]
\tgpgSign = false
"""
"""So that an agent can commit, without the user's hooks or keys."""
_LITTER = "__pycache__/\n*.pyc\n.pytest_cache/\n.mypy_cache/\n.ruff_cache/\n.venv/\n.tox/\nnode_modules/\n"


def make_repository(source: Git, commit: str, folder: Path) -> Git:
    """Check out `commit`, a full hash, as the only commit of a new repository.

    Its objects are packed anew, since the source's own packs hold later ones. `git archive` would not do: it leaves
    out and rewrites files as `.gitattributes` says.
    """
    folder.mkdir(parents=True, exist_ok=True)
    fresh = Git(folder, ours=True)
    fresh.run("init", "--quiet", "--template=", f"--object-format={'sha256' if len(commit) == 64 else 'sha1'}")
    objects = source.run("rev-list", "--objects", "--no-object-names", "--no-walk", commit)
    pack = source.run("pack-objects", "--stdout", "--quiet", "--window=0", "--compression=0", given=objects)
    fresh.run("index-pack", "--stdin", given=pack)

    inside = folder / ".git"
    (inside / "info").mkdir(exist_ok=True)
    (inside / "info/exclude").write_text(_LITTER)
    (inside / "shallow").write_text(f"{commit}\n")
    (inside / "HEAD").write_text("ref: refs/heads/main\n")
    (inside / "refs/heads/main").write_text(f"{commit}\n")
    with (inside / "config").open("a") as settings:
        settings.write(_SETTINGS)
    fresh.run("read-tree", "--reset", "-u", "HEAD")
    if (folder / ".gitmodules").exists():
        _add_submodules(source, fresh)
    return fresh


def _add_submodules(source: Git, fresh: Git) -> None:
    """Each comes from the user's checkout of it. One that they have not checked out stays empty, as theirs is."""
    for entry in fresh.fields("ls-files", "--stage", "-z"):
        description, _, path = entry.partition("\t")
        mode, commit, _ = description.split()
        if mode == SUBMODULE and (source.folder / path / ".git").exists():
            theirs = Git(source.folder / path)
            if theirs.commits([commit]) == [None]:
                raise TaskError(f"the submodule {path} lacks the commit {commit[:10]}; fetch it there")
            make_repository(theirs, commit, fresh.folder / path)


def ignored_files(source: Git, patterns: tuple[str, ...]) -> list[str]:
    """The paths that these patterns name. A tracked one is refused: the checkout's version may hold a solution."""
    paths = []
    for pattern in patterns:
        found = [source.folder / pattern] if (source.folder / pattern).exists() else sorted(source.folder.glob(pattern))
        if not found:
            raise TaskError(f"{source.folder} has no {pattern} to copy")
        named = [str(path.relative_to(source.folder)) for path in found]
        if any(".git" in Path(path).parts for path in named) or source.run("ls-files", "--", *named):
            raise TaskError(f"{pattern} cannot be copied, since git tracks it and it may hold a task's solution")
        paths += named
    return paths


def copy_ignored(source: Git, patterns: tuple[str, ...], folder: Path) -> None:
    for path in ignored_files(source, patterns):
        if not os.path.lexists(folder / path):  # an older commit may track it
            _copy(source.folder / path, folder / path)


def _copy(original: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    if original.is_dir():
        shutil.copytree(original, copy, symlinks=True, ignore=shutil.ignore_patterns("__pycache__", ".git"))
    else:
        shutil.copy2(original, copy)
