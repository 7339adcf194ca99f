"""Git, run so that the user's variables, hooks and settings neither steer it nor are touched by it.

It gives the files by which two trees differ, and makes a repository that holds one commit of another and nothing else.
"""

import glob
import os
import subprocess
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from effortgate.tracking.basics.errors import EffortgateError

_ALWAYS = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_REPLACE_OBJECTS": "1", "GIT_LITERAL_PATHSPECS": "1", "LC_ALL": "C"}
_NO_FETCHING = {"GIT_ALLOW_PROTOCOL": "none"}
"""Git would fetch what a partial clone lacks into it, and by any command that an agent has put in its settings."""
_NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
_OVERRIDES = (
    "core.fsmonitor=false",
    f"core.hooksPath={os.devnull}",
    f"core.excludesFile={os.devnull}",
    f"core.attributesFile={os.devnull}",
    "core.safecrlf=false",
    "core.fsync=none",
)
PLAIN, EXECUTABLE, LINK, SUBMODULE = "100644", "100755", "120000", "160000"
"""Git's modes."""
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
_SMALL_PACK_BYTES = 50 * 2**20
_last_pack = threading.local()


class TaskError(EffortgateError):
    """A task cannot be prepared or graded on this machine. It is never a failed attempt."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output
        """The end of what the command at fault printed."""


class Git(NamedTuple):
    """A repository to run commands in."""

    folder: Path
    ours: bool = False
    """The user's own repository is read with their settings, which may be what declares it safe."""
    store: Path | None = None
    """A git folder to use in place of `.git`."""

    def run(self, *arguments: str, given: bytes = b"", may_exit: Sequence[int] = ()) -> bytes:
        """What the command prints, when it is `given` this input."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")} | _ALWAYS
        environment |= _NO_FETCHING
        if self.ours:
            environment |= _NO_SETTINGS
        if self.store:
            environment |= {"GIT_DIR": str(self.store), "GIT_WORK_TREE": str(self.folder)}
        overrides = [word for setting in _OVERRIDES for word in ("-c", setting)]
        command = ["git", "-C", str(self.folder), *overrides, *arguments]
        try:
            # In a session of its own, Ctrl-C does not reach it, and so is never mistaken for its failure.
            done = subprocess.run(command, input=given, capture_output=True, env=environment, start_new_session=True)
        except FileNotFoundError:
            raise TaskError("git is not installed, and tasks need it") from None
        if done.returncode and done.returncode not in may_exit:
            said = " ".join(done.stderr.decode(errors="replace").split()).removeprefix("fatal: ")
            raise TaskError(f"{self.folder}: git {arguments[0]} failed: {said}")
        return done.stdout

    def line(self, *arguments: str) -> str:
        return os.fsdecode(self.run(*arguments)).removesuffix("\n")

    def fields(self, *arguments: str) -> list[str]:
        """The output of a command that was given `-z`."""
        return os.fsdecode(self.run(*arguments)).split("\0")[:-1]

    def commits(self, revisions: Sequence[str]) -> list[str | None]:
        """The full hash of each revision, or None where the repository has no such commit."""
        asked = "".join(f"{' '.join(revision.split())}^{{commit}}\n" for revision in revisions)
        answers = self.run("cat-file", "--batch-check=%(objectname)", given=asked.encode()).decode().split("\n")[:-1]
        return [None if " " in answer else answer for answer in answers]

    def contents(self, blobs: Sequence[str]) -> list[bytes]:
        """The bytes of each of these objects."""
        if not blobs:
            return []
        printed = self.run("cat-file", "--batch=%(objectsize)", given="\n".join(blobs).encode() + b"\n")
        contents, position = [], 0
        for blob in blobs:
            start = printed.index(b"\n", position) + 1
            size = printed[position : start - 1]
            if not size.isdigit():
                raise TaskError(f"{self.folder}: the object {blob} is missing")
            contents.append(printed[start : start + int(size)])
            position = start + int(size) + 1
        return contents


class Change(NamedTuple):
    """One file before and after, with None where it does not exist. A rename is a removal and an addition."""

    path: str
    before: bytes | None
    after: bytes | None
    mode_before: str = PLAIN
    mode_after: str = PLAIN

    def undone(self) -> "Change":
        return Change(self.path, self.after, self.before, self.mode_after, self.mode_before)

    @property
    def links_outside(self) -> bool:
        if self.mode_after != LINK or self.after is None:
            return False
        target = os.path.normpath(os.path.join(os.path.dirname(self.path), os.fsdecode(self.after)))
        return target.split("/")[0] in ("", "..")


def changes_between(git: Git, old: str, new: str) -> list[Change]:
    """Every file that differs between two commits or trees. Submodules are left out."""
    fields = git.fields("diff-tree", "-r", "-z", "--no-renames", old, new)
    entries = [(path, *line[1:].split()[:4]) for line, path in zip(fields[::2], fields[1::2], strict=True)]
    entries = [entry for entry in entries if SUBMODULE not in entry[1:3]]
    blobs = [blob for entry in entries for blob in entry[3:] if blob.strip("0")]
    content = dict(zip(blobs, git.contents(blobs), strict=True))
    return [
        Change(path, content.get(old_blob), content.get(new_blob), old_mode, new_mode)
        for path, old_mode, new_mode, old_blob, new_blob in entries
    ]


def write_changes(changes: Sequence[Change], folder: Path) -> None:
    """Make the changes in a folder. None is written through a link, or over a folder that still holds files."""
    for change in _reachable(changes, folder):
        target = folder / change.path
        _forget_compiled(target)
        if target.is_symlink() or target.is_file():
            target.unlink()
        if change.after is None:
            with suppress(OSError):  # it stops at the first folder that is not empty, and the top one holds .git
                os.removedirs(target.parent)
    for change in _reachable(changes, folder):
        if change.after is not None:
            with suppress(FileExistsError, IsADirectoryError, NotADirectoryError):
                _write(folder / change.path, change.after, change.mode_after)


def _reachable(changes: Iterable[Change], folder: Path) -> Iterator[Change]:
    for change in changes:
        if not any((folder / parent).is_symlink() for parent in Path(change.path).parents):
            yield change


def _write(target: Path, content: bytes, mode: str) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if mode == LINK:
        target.symlink_to(os.fsdecode(content))
    else:
        target.write_bytes(content)
        target.chmod(0o755 if mode == EXECUTABLE else 0o644)


def _forget_compiled(source: Path) -> None:
    """Python trusts a compiled file if its source has the same size and was written in the same second."""
    cache = source.parent / "__pycache__"
    if source.suffix == ".py" and cache.is_dir():
        for compiled in cache.glob(f"{glob.escape(source.stem)}.*.pyc"):
            compiled.unlink()
        with suppress(OSError):
            cache.rmdir()


def make_repository(source: Git, commit: str, folder: Path) -> Git:
    """Check out `commit`, a full hash, as the only commit of a new repository.

    Its objects are packed anew, since the source's own packs hold later ones. `git archive` would not do: it leaves
    out and rewrites files as `.gitattributes` says.
    """
    folder.mkdir(parents=True, exist_ok=True)
    fresh = Git(folder, ours=True)
    fresh.run("init", "--quiet", "--template=", f"--object-format={'sha256' if len(commit) == 64 else 'sha1'}")
    _add_objects(source, commit, fresh)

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


def _add_objects(source: Git, commit: str, fresh: Git) -> None:
    """A task needs several folders in a row, so each thread keeps the last pack that it made, if that is small."""
    packs = fresh.folder / ".git/objects/pack"
    if getattr(_last_pack, "of", None) == (source, commit):
        for name, content in _last_pack.files.items():
            (packs / name).write_bytes(content)
        return
    objects = source.run("rev-list", "--objects", "--no-object-names", "--no-walk", commit)
    pack = source.run("pack-objects", "--stdout", "--quiet", "--window=0", "--compression=0", given=objects)
    fresh.run("index-pack", "--stdin", given=pack)
    if len(pack) < _SMALL_PACK_BYTES:
        _last_pack.files, _last_pack.of = {file.name: file.read_bytes() for file in packs.iterdir()}, (source, commit)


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
