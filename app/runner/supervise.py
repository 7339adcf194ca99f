"""Running an agent to its end: passing on its output, and stopping it on a timeout, a signal or a halt."""

import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import IO, NamedTuple

from effortgate.runner.launch import Launch
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.processes import end_tree

GRACE_SECONDS = 5
TIMED_OUT, HALTED, NOT_EXECUTABLE, NOT_FOUND = 124, 4, 126, 127
"""Exit statuses, as `timeout`, `guard check` and the shell use them."""
_ANNOUNCEMENT = re.compile(
    rb'^(?:\x1b\[[0-9;]*m)*session id:(?:\x1b\[[0-9;]*m)* +([\w-]+)\r?\n|^\{[^\n]*?"thread_id": ?"([\w-]+)"', re.M
)


class Ending(NamedTuple):
    exit_status: int
    cause: str
    """`exit`, `timeout`, `signal`, `halt` or `not_launched`."""
    announced_id: str | None = None


def supervise(
    launch: Launch, environment: Mapping[str, str], timeout: float | None, signals: list[int], halt: Callable[[], bool]
) -> Ending:
    """`signals` fills as this process receives any, and `halt` is asked a few times a second."""
    pipe = subprocess.PIPE if launch.announces_id else None
    try:
        process = subprocess.Popen(launch.arguments, env=environment, stdout=pipe, stderr=pipe)
    except (OSError, ValueError) as error:
        logger.warning("cannot launch %s: %s", launch.arguments[0], getattr(error, "strerror", None) or error)
        return Ending(NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_EXECUTABLE, "not_launched")
    announced: list[str] = []
    streams = [(stream, number) for number, stream in enumerate((process.stdout, process.stderr), 1) if stream]
    copiers = [threading.Thread(target=_copy, args=(*pair, announced), daemon=True) for pair in streams]
    for copier in copiers:
        copier.start()

    deadline, cause = time.monotonic() + timeout if timeout else None, "exit"
    try:
        while cause == "exit" and not _ended(process, 0.1):
            cause = (
                "signal"
                if signals
                else "timeout"
                if deadline and time.monotonic() > deadline
                else "halt"
                if halt()
                else "exit"
            )
        # A terminal sends Ctrl-C to the agent too. Give it time to end on that before it gets a second.
        if cause == "signal" and signals[0] == signal.SIGINT and not _ended(process, 0.5):
            end_tree(process, GRACE_SECONDS, signal.SIGINT)
    finally:
        end_tree(process, GRACE_SECONDS)
    for copier in copiers:
        copier.join(2)
    if signals:
        return Ending(128 + signals[0], "signal", next(iter(announced), None))
    own = process.returncode if process.returncode >= 0 else 128 - process.returncode
    return Ending({"timeout": TIMED_OUT, "halt": HALTED}.get(cause, own), cause, next(iter(announced), None))


def _ended(process: "subprocess.Popen[bytes]", within: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(within)
    return process.returncode is not None


def _copy(source: IO[bytes], target: int, announced: list[str]) -> None:
    head = b""
    with source:
        while chunk := os.read(source.fileno(), 65536):
            if not announced and len(head) < 65536:
                head += chunk
                if found := _ANNOUNCEMENT.search(head):
                    announced.append((found[1] or found[2]).decode())
            with suppress(OSError):  # keep reading after the reader has gone, or the agent would block
                while chunk:
                    chunk = chunk[os.write(target, chunk) :]
