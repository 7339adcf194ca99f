"""Rewards from a shell command of the user's: a check passes or fails, and a score prints a number."""

import os
import re
import tempfile
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import IO, NamedTuple

from effortgate.runner.executor import NOT_EXECUTABLE, NOT_FOUND, Ending, Executor
from effortgate.tracking.basics.errors import InputError, quoted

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

    def run(self, folder: Path, environment: Mapping[str, str], executor: Executor) -> Scored:
        """What it prints goes to standard error, apart from the agent's output."""
        with tempfile.TemporaryFile() if self.graded else nullcontext() as printed:
            ending = executor.run(
                in_shell(self.command),
                folder,
                environment,
                timeout=self.timeout,
                stdout=printed or _STANDARD_ERROR,
                leftovers="leave",
            )
            last_line = _pass_on(printed) if printed else ""

        if executor.stopping:
            return Scored(None, f"{self.noun} was interrupted, so it gives no reward")
        if ending.exit_status in (NOT_EXECUTABLE, NOT_FOUND):
            return Scored(None, f"{self.noun} could not be started, so it gives no reward", started=False)
        return reward_from(ending, last_line, self.graded, "--check-timeout")

    def require_failure(self, folder: Path, executor: Executor) -> None:
        """Refuse a check that passes before the work is done: it would give every arm full marks."""
        before = self.run(folder, os.environ, executor)
        if executor.stopping:
            raise InputError(f"{self.noun} was interrupted, so nothing was launched")
        if not before.started:
            advice = "If the agent is to create it, add `|| false`"
            raise InputError(f"{self.noun} could not be started, so nothing was launched. {advice}")
        if before.reward == 1:
            raise InputError(
                f"{self.noun} already passes, so it cannot tell one arm from another. Nothing was launched"
            )


def in_shell(command: str) -> list[str]:
    return ["/bin/sh", "-c", command]


def reward_from(ending: Ending, last_line: str, graded: bool, time_limit: str) -> Scored:
    """The reward of a check, or if `graded` of a score command, that exited or ran past the limit so named."""
    if ending.cause == "timeout" and graded:
        return Scored(None, f"the score command ran past {time_limit}, so it gives no reward")
    if ending.cause == "timeout":
        return Scored(0.0, f"the check ran past {time_limit}, so the reward is 0")
    return score_in(last_line) if graded else Scored(float(ending.exit_status == 0))


def score_in(last_line: str) -> Scored:
    """The reward that a score command's last line gives."""
    if _DECIMAL.fullmatch(last_line) and float(last_line) <= 1:
        return Scored(float(last_line))
    printed = f"printed {quoted(last_line)} last" if last_line else "printed nothing"
    return Scored(None, f"the score command {printed}, and only a number from 0 to 1 gives a reward")


def _pass_on(printed: IO[bytes]) -> str:
    """Copy what a command printed to standard error, and return its last line that is not blank."""
    printed.seek(0)
    last_line = b""
    for line in printed:
        last_line = line.strip() or last_line
        with suppress(OSError):  # nobody reads it
            os.write(_STANDARD_ERROR, line)
    return last_line.decode(errors="replace")
