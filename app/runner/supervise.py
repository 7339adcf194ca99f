"""Running an agent to its end: passing on its output, and stopping it on a timeout, a signal or a halt."""

import math
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import IO, Literal, NamedTuple

from effortgate.runner.prepare import Plan
from effortgate.tracking.basics.kept_process import NOT_EXECUTABLE, KeptProcess, Stop, Stream
from effortgate.tracking.basics.notices import logger

TIMED_OUT, HALTED = 124, 4
"""Exit statuses, as `timeout` and `guard check` use them."""
_CHUNK_BYTES = 65536

Cause = Literal["exit", "timeout", "signal", "halt", "not_launched"]


class Ending(NamedTuple):
    exit_status: int
    cause: Cause
    """`signal` is also a request to stop."""


def supervise(
    plan: Plan,
    environment: Mapping[str, str],
    stop: Stop,
    halt: Callable[[], bool],
    on_id: Callable[[str], None],
    cleanup: ExitStack,
) -> Ending:
    """Start the agent and wait for its end.

    `halt` is asked a few times a second. `on_id` is called, in another thread, if the agent announces its session's id.
    What an agent leaves running when it exits, such as a server, is there for its check. In a job with a timeout,
    `cleanup` then ends it.
    """
    output = cleanup.enter_context(plan.job.output.open("ab")) if plan.job.output else None
    announcement = plan.launch.announcement
    stdin = subprocess.DEVNULL if output else None
    stdout: Stream = subprocess.PIPE if announcement else output
    try:
        agent = KeptProcess(plan.launch.arguments, plan.job.folder, environment, stdin, stdout, stdout)
    except (OSError, ValueError) as error:
        return _not_launched(plan, error, NOT_EXECUTABLE)
    cleanup.enter_context(agent)

    copiers = []
    for number, stream in enumerate((agent.stdout, agent.stderr), 1):
        if stream and announcement:
            target = os.dup(output.fileno() if output else number)
            copiers.append(threading.Thread(target=_copy, args=(stream, target, announcement, on_id), daemon=True))
            copiers[-1].start()

    cause = _wait(agent, plan.job.timeout, stop, halt)
    if cause != "exit":
        _end(agent, stop, plan.launcher.stops_on_interrupt)
    elif plan.job.timeout is None:
        agent.let_go()
    for copier in copiers:
        copier.join(2)

    status = agent.status or 0
    if agent.launch_error:
        return _not_launched(plan, agent.launch_error, status)
    if stop.signals:
        return Ending(128 + stop.signals[0], "signal")
    return Ending({"timeout": TIMED_OUT, "halt": HALTED, "signal": 128 + signal.SIGTERM}.get(cause, status), cause)


def _not_launched(plan: Plan, error: Exception, status: int) -> Ending:
    logger.warning("cannot launch %s: %s", plan.launch.arguments[0], getattr(error, "strerror", None) or error)
    return Ending(status, "not_launched")


def _wait(agent: KeptProcess, timeout: float | None, stop: Stop, halt: Callable[[], bool]) -> Cause:
    """Until the agent exits, or there is a reason to end it."""
    deadline = time.monotonic() + (timeout or math.inf)
    while not agent.ended(within=0.1):
        if stop.wanted:
            return "signal"
        if time.monotonic() > deadline:
            return "timeout"
        if halt():
            return "halt"
    return "signal" if stop.signals else "exit"


def _end(agent: KeptProcess, stop: Stop, stops_on_interrupt: bool) -> None:
    interrupted = bool(stop.signals) and stop.signals[0] == signal.SIGINT
    # A terminal sends Ctrl-C to the agent too. Give it time to end on that before it gets a second.
    if interrupted and stops_on_interrupt and not agent.ended(within=0.5):
        agent.end(signal.SIGINT)
    else:
        agent.end()


def _copy(source: IO[bytes], target: int, announcement: re.Pattern[bytes], on_id: Callable[[str], None]) -> None:
    """Pass a stream on to a file descriptor, which is closed at its end, and look for the id near its start."""
    head = b""
    announced = False
    with source:
        while chunk := os.read(source.fileno(), _CHUNK_BYTES):
            if not announced and len(head) < _CHUNK_BYTES:
                head += chunk
                if found := announcement.search(head):
                    announced = True
                    on_id(found[found.lastindex or 0].decode())
            with suppress(OSError):  # keep reading after the reader has gone, or the agent would block
                while chunk:
                    chunk = chunk[os.write(target, chunk) :]
    os.close(target)
