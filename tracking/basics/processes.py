"""Starting a process that outlives this one, and ending one with all that it started."""

import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import psutil

BACKGROUND_MODULE = "effortgate.background"

_detached: list["subprocess.Popen[bytes]"] = []
"""Kept so that a program that lives on collects them once they end."""


def detach(*arguments: str) -> None:
    """Run `effortgate.background`, tied to neither this process's terminal nor its pipes."""
    nothing = subprocess.DEVNULL
    command = [sys.executable, "-P", "-m", BACKGROUND_MODULE, *arguments]
    process = subprocess.Popen(command, stdin=nothing, stdout=nothing, stderr=nothing, start_new_session=True)
    still_running = [earlier for earlier in _detached if earlier.poll() is None]
    _detached[:] = [*still_running, process]


def end_tree(process: "subprocess.Popen[Any]", grace: float) -> None:
    """Ask a child and its descendants to end, and kill those that have not after `grace` seconds."""
    import psutil

    if process.poll() is not None:
        return
    family = []
    with suppress(psutil.Error):
        family.append(psutil.Process(process.pid))
        family += family[0].children(recursive=True)
    end_all(lambda: family, grace, signal.SIGTERM)
    process.wait()


def end_all(members: Callable[[], list["psutil.Process"]], grace: float, first_signal: int) -> None:
    """Signal some processes, and kill those that are left after `grace` seconds, with any they started meanwhile.

    `psutil.wait_procs` would not do: it takes another's zombie for alive, and so waits out the whole grace wherever
    orphans are not reaped at once, as in a container.
    """
    import psutil

    def running() -> list[psutil.Process]:
        return [member for member in members() if _is_running(member)]

    for member in running():
        with suppress(psutil.Error):
            member.send_signal(first_signal)
    deadline = time.monotonic() + grace
    while running() and time.monotonic() < deadline:
        time.sleep(0.02)
    # One that forks as it is killed needs another round. One that is another user's never goes.
    deadline = time.monotonic() + 1
    while (left := running()) and time.monotonic() < deadline:
        for member in left:
            with suppress(psutil.Error):
                for late in (*member.children(recursive=True), member):
                    late.kill()
        time.sleep(0.02)


def _is_running(process: "psutil.Process") -> bool:
    import psutil

    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def noting_signals() -> Iterator[list[int]]:
    """Collect Ctrl-C, termination and hang-up in a list instead of dying of them. Only the main thread can."""
    received: list[int] = []
    numbers = []
    if threading.current_thread() is threading.main_thread():
        numbers = [signal.SIGINT, signal.SIGTERM]
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # nohup ignores it
            numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, lambda number, _: received.append(number)) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
