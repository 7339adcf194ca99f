"""Running a task's setup or check in a folder, and keeping the end of what it prints."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import IO, NamedTuple

from effortgate.runner.tasks.errors import Interrupted, TaskError
from effortgate.tracking.basics.kept_process import KeptProcess, Stop

_KEPT_BYTES = 8000
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_LEADS_ELSEWHERE = re.compile(
    r"GIT_(DIR|WORK_TREE|IMPLICIT_WORK_TREE|COMMON_DIR|INDEX_FILE|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|PREFIX"
    r"|NAMESPACE|GRAFT_FILE|SHALLOW_FILE|REPLACE_REF_BASE|QUARANTINE_PATH|CONFIG)|OLDPWD|CARGO_(BUILD_)?TARGET_DIR"
)
"""Variables that would lead git to another repository, or give one folder what was built in another."""


class Ran(NamedTuple):
    status: int | None
    """None for a command that ran out of time."""
    output: str
    last_line: str
    """The last line of standard output that is not blank."""


def environment_in(folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """The variables for a command in a work folder."""
    kept = {name: value for name, value in environment.items() if not _LEADS_ELSEWHERE.fullmatch(name)}
    return kept | {"PWD": str(folder), "GIT_CEILING_DIRECTORIES": str(folder.parent)}


def run_shell(command: str, folder: Path, environment: Mapping[str, str], timeout: float, stop: Stop) -> Ran:
    """Whatever the command started ends with it, since its folder is about to go."""
    deadline = time.monotonic() + timeout
    variables = environment_in(folder, environment)
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        with KeptProcess(["/bin/sh", "-c", command], folder, variables, subprocess.DEVNULL, stdout, stderr) as process:
            while not (process.ended(within=0.05) or stop.wanted or time.monotonic() > deadline):
                pass
            status = process.status
        if stop.wanted:
            raise Interrupted("interrupted")
        printed, complaints = _end_of(stdout), _end_of(stderr)
    if process.keeper_failed:
        raise TaskError(f"effortgate's own process for running `{command}` failed: {complaints}")
    return Ran(status, f"{printed}\n{complaints}".strip(), printed.rpartition("\n")[2].strip())


def _end_of(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _KEPT_BYTES))
    return _COLOUR.sub("", file.read().decode(errors="replace")).rstrip()


def words_in(command: str) -> list[str]:
    """A shell command's words, without its variables expanded."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return command.split()


def programs_in(command: str, folder: Path, environment: Mapping[str, str]) -> list[Path]:
    """The installed programs that a command's words name."""
    names = (folder / os.path.expanduser(word) if "/" in word else word for word in words_in(command))
    found = (shutil.which(name, path=environment.get("PATH")) for name in names)
    return [Path(program) for program in found if program]
