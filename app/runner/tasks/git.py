"""Running git so that the user's variables, hooks and settings neither steer it nor are touched by it."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from effortgate.runner.tasks.errors import TaskError

_ALWAYS = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_REPLACE_OBJECTS": "1", "GIT_LITERAL_PATHSPECS": "1", "LC_ALL": "C"}
_NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
_OVERRIDES = (
    "core.fsmonitor=false",
    f"core.hooksPath={os.devnull}",
    f"core.excludesFile={os.devnull}",
    f"core.attributesFile={os.devnull}",
    "core.safecrlf=false",
    "core.fsync=none",
)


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
