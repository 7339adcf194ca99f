"""Rewards from a shell command of the user's: a check passes or fails, and a score prints a number."""

import math
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from effortgate.tracking.basics.errors import quoted
from effortgate.tracking.basics.kept_process import NOT_EXECUTABLE, NOT_FOUND, KeptProcess, Stop, Stream

_STANDARD_ERROR = 2
_DECIMAL = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


class Scored(NamedTuple):
    reward: float | None
    remark: str | None = None
    """What the user should be told, such as why there is no reward."""
    started: bool = True
    """False where the shell could not start the command."""


class Check(NamedTuple):
    """A command that gives reward 1 if it succeeds and 0 if not; or, if `graded`, the number on its last line."""

    command: str
    timeout: float | None = None
    graded: bool = False

    @property
    def noun(self) -> str:
        return "the score command" if self.graded else "the check"

    def run(self, folder: Path, environment: Mapping[str, str], stop: Stop, output: int = _STANDARD_ERROR) -> Scored:
        """What it prints goes to the file descriptor `output`: by default standard error, apart from the agent's."""
        if self.graded:
            with tempfile.TemporaryFile() as printed:
                status = self._exit_status(folder, environment, stop, printed, output)
                last_line = _pass_on(printed, output)
        else:
            status = self._exit_status(folder, environment, stop, output, output)
            last_line = ""

        if stop.wanted:
            return Scored(None, f"{self.noun} was interrupted, so it gives no reward")
        if status in (NOT_EXECUTABLE, NOT_FOUND):
            return Scored(None, f"{self.noun} could not be started, so it gives no reward", started=False)
        if status is None and self.graded:
            return Scored(None, "the score command ran past --check-timeout, so it gives no reward")
        if status is None:
            return Scored(0.0, "the check ran past --check-timeout, so the reward is 0")
        return score_in(last_line) if self.graded else Scored(float(status == 0))

    def _exit_status(
        self, folder: Path, environment: Mapping[str, str], stop: Stop, stdout: Stream, stderr: Stream
    ) -> int | None:
        """None for a command that had to be stopped."""
        deadline = time.monotonic() + (self.timeout or math.inf)
        shell = ["/bin/sh", "-c", self.command]
        with KeptProcess(shell, folder, environment, subprocess.DEVNULL, stdout, stderr) as process:
            while not process.ended(within=0.05):
                if stop.wanted or time.monotonic() > deadline:
                    return None
            process.let_go()
            return process.status


def score_in(last_line: str) -> Scored:
    """The reward that a score command's last line gives."""
    if _DECIMAL.fullmatch(last_line) and float(last_line) <= 1:
        return Scored(float(last_line))
    printed = f"printed {quoted(last_line)} last" if last_line else "printed nothing"
    return Scored(None, f"the score command {printed}, and only a number from 0 to 1 gives a reward")


def _pass_on(printed: IO[bytes], output: int) -> str:
    """Copy what a command printed to the output, and return its last line that is not blank."""
    printed.seek(0)
    last_line = b""
    for line in printed:
        last_line = line.strip() or last_line
        with suppress(OSError):  # nobody reads it
            os.write(output, line)
    return last_line.decode(errors="replace")
