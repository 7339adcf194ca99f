"""Starting a process that outlives this one, and ending one with all that it started."""

import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_detached: list["subprocess.Popen[bytes]"] = []
"""Kept so that a program that lives on collects them once they end."""


def detach(*arguments: str) -> None:
    """Run `effortgate.background`, tied to neither this process's terminal nor its pipes."""
    nothing = subprocess.DEVNULL
    command = [sys.executable, "-P", "-m", "effortgate.background", *arguments]
    process = subprocess.Popen(command, stdin=nothing, stdout=nothing, stderr=nothing, start_new_session=True)
    _detached[:] = [*(earlier for earlier in _detached if earlier.poll() is None), process]


def end_tree(process: "subprocess.Popen[Any]", grace: float, first: int | None = None) -> None:
    """Ask a child and its descendants to end, and kill those that have not after `grace` seconds."""
    import psutil

    if process.poll() is not None:
        return
    family = []
    with suppress(psutil.Error):
        family.append(psutil.Process(process.pid))
        family += family[0].children(recursive=True)

    def running(member: psutil.Process) -> bool:
        with suppress(psutil.Error):
            return member.is_running() and member.status() != psutil.STATUS_ZOMBIE
        return False

    for member in family:
        with suppress(psutil.Error):
            member.send_signal(first) if first else member.terminate()
    deadline = time.monotonic() + grace
    while any(map(running, family)) and time.monotonic() < deadline:
        time.sleep(0.02)
    for member in filter(running, family):
        with suppress(psutil.Error):
            for late in (*member.children(recursive=True), member):
                late.kill()
    process.wait()


@contextmanager
def noting_signals() -> Iterator[list[int]]:
    """Collect Ctrl-C, termination and hang-up in a list instead of dying of them."""
    received: list[int] = []
    names = ("SIGINT", "SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:  # under nohup
        numbers = [number for number in numbers if number != signal.SIGHUP]
    before = {number: signal.signal(number, lambda number, _: received.append(number)) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
