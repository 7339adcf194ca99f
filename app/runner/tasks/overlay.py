"""Paths that an arm takes from a git ref, such as its instructions, in place of those of a task's own commit."""

import hashlib
import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from effortgate.experiments.replay.tasks import Task
from effortgate.runner.tasks.git import LINK, SUBMODULE, Change, Git, write_changes
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.wording import plural


class Overlay(NamedTuple):
    paths: Sequence[str]
    files: Sequence[Change]
    """All that the ref has under those paths."""

    @property
    def fingerprint(self) -> str:
        return digest([[f.path, f.mode_after, hashlib.sha256(f.after or b"").hexdigest()] for f in self.files])

    def covers(self, path: str) -> bool:
        return any(PurePosixPath(path).is_relative_to(one) for one in self.paths)

    def lay_over(self, fresh: Git) -> None:
        """It is committed, so that no arm's agent sees its instructions as a change that somebody left."""
        own = [Change(path, b"", None) for path in fresh.fields("ls-files", "-z", "--", *self.paths)]
        write_changes([*own, *self.files], fresh.folder)
        paths = b"".join(os.fsencode(file.path) + b"\0" for file in (*own, *self.files))
        fresh.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", given=paths)
        fresh.run("commit", "--quiet", "--allow-empty", "--message=Set up")


Overlays = Mapping[str, Mapping[Path, Overlay]]
"""By ref, and then by repository."""


def read_overlays(typed_paths: Iterable[str], refs: Sequence[str], tasks: Sequence[Task]) -> Overlays:
    """Each ref is read once, so that one which moves during the replay changes nothing. The first is the control."""
    paths = sorted({_inside_repository(path) for path in typed_paths})
    if not paths:
        return {}
    repositories = dict.fromkeys(task.repository for task in tasks)
    overlays = {ref: {folder: _overlay_at(Git(folder), ref, paths) for folder in repositories} for ref in refs}
    if not any(overlay.files for of_ref in overlays.values() for overlay in of_ref.values()):
        raise InputError(f"none of {', '.join(refs)} has {' or '.join(paths)}; --overlay takes only committed files")
    for warning in dict.fromkeys(_doubts(overlays, tasks)):
        logger.warning("%s", warning)
    control, *treatments = refs
    for ref in treatments:
        if overlays[ref] == overlays[control]:
            raise InputError(f"{ref} and {control} are the same in {', '.join(paths)}, so there is nothing to compare")
    return overlays


def fingerprints(overlays: Overlays) -> dict[str, str]:
    """By ref. They are all that is stored, since the files are the user's own text."""
    return {ref: digest(sorted({one.fingerprint for one in of_ref.values()})) for ref, of_ref in overlays.items()}


def paths_of(overlays: Overlays) -> list[str]:
    return next((list(overlay.paths) for of_ref in overlays.values() for overlay in of_ref.values()), [])


def _inside_repository(typed: str) -> str:
    path = posixpath.normpath(typed)
    if path.split("/")[0] in ("", ".", "..") or ".git" in path.split("/"):
        raise InputError(f"--overlay takes a file or folder inside the repository, from its top, not {quoted(typed)}")
    return path


def _overlay_at(git: Git, ref: str, paths: Sequence[str]) -> Overlay:
    commit, remote = git.commits([ref, f"origin/{ref}"])
    if commit is None:
        hint = f"did you mean origin/{ref}?" if remote else "with --overlay, --control and --treatment are git refs"
        raise InputError(f"has no ref {quoted(ref)}; {hint}", git.folder)
    listed = [line.split(maxsplit=2) for line in git.fields("ls-tree", "-r", "-z", commit, "--", *paths)]
    entries = [(mode, *rest.split("\t", 1)) for mode, _, rest in listed if mode != SUBMODULE]
    contents = git.contents([blob for _, blob, _ in entries])
    files = [Change(path, None, data, mode_after=mode) for (mode, _, path), data in zip(entries, contents, strict=True)]
    return Overlay(paths, files)


def _doubts(overlays: Overlays, tasks: Sequence[Task]) -> Iterator[str]:
    """What makes the arms differ in less, or the tasks easier, than the user may think."""
    every = [overlay for of_ref in overlays.values() for overlay in of_ref.values()]
    files, any_one = [file for overlay in every for file in overlay.files], every[0]
    for path in any_one.paths:
        if not any(PurePosixPath(file.path).is_relative_to(path) for file in files):
            yield f"none of the refs has {path}, so every arm runs without it"
    for link in (file for file in files if file.mode_after == LINK):
        target = posixpath.normpath(posixpath.join(posixpath.dirname(link.path), os.fsdecode(link.after or b"")))
        if not any_one.covers(target):
            yield f"{link.path} is a link to {target}, which is the same for every arm unless --overlay names it too"
    for folder in overlays.get("HEAD", ()):
        if Git(folder).run("status", "--porcelain", "--", *any_one.paths):
            yield f"{folder} has changes to those paths that are not committed, and HEAD leaves them out"
    solved = sum(
        bool(Git(task.repository).run("diff-tree", "-r", task.start, task.solution, "--", *any_one.paths))
        for task in tasks
        if task.solution
    )
    if solved:
        yield f"the solutions of {plural(solved, 'task')} change those paths, so the overlay may give part of them away"
