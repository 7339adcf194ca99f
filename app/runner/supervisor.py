"""The small process between effortgate and an agent or a check. `executor.py` is the other end.

It starts the command as its own child. On Linux it also adopts whatever that command detaches, so it can end all of
it: when it is told to, and when effortgate dies. Over the socket that it is given, it reports `exit STATUS` or
`error ERRNO` on one line. It is told one byte: the signal to end everything with, or 0 to leave the rest running.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from effortgate.tracking.basics.processes import BACKGROUND_MODULE, end_all

if TYPE_CHECKING:
    import psutil

GRACE_SECONDS = 5
LEAVE_RUNNING = 0
_PR_SET_CHILD_SUBREAPER = 36


def supervise(channel: socket.socket, command: list[str], is_wrapper: bool) -> None:
    """A wrapper is a sandbox, whose end would kill all that is in it. So no signal meant for those may reach it."""
    _outlast_signals()
    adopts = _adopt_orphans()
    try:
        child = subprocess.Popen(command, start_new_session=is_wrapper)
    except OSError as error:
        channel.sendall(f"error {error.errno}\n".encode())
        return
    _let_go_of_streams()
    reaper = threading.Thread(target=_reap, args=(child, channel), daemon=True)
    reaper.start()
    order = b""
    with suppress(OSError):
        order = channel.recv(1)
    first_signal = order[0] if order else signal.SIGTERM  # without an order, effortgate has died
    if adopts and child.returncode is not None:
        reaper.join(0.02)  # it ends with the last descendant, and then none need be looked for
    if first_signal != LEAVE_RUNNING and (reaper.is_alive() or not adopts):
        _end_descendants(first_signal, child.pid if is_wrapper else None)
        reaper.join(0.1)


def _outlast_signals() -> None:
    """A terminal signals the whole group. A handler, unlike an ignored signal, is not passed on to the command."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda number, frame: None)


def _adopt_orphans() -> bool:
    if sys.platform != "linux":
        return False
    import ctypes

    return not ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _let_go_of_streams() -> None:
    """Whoever reads the command's output must see it end when the command does."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nothing, stream)


def _reap(child: "subprocess.Popen[bytes]", channel: socket.socket) -> None:
    """Collect every child that ends, and report the command's own status as a shell would."""
    with suppress(ChildProcessError):  # none is left
        while True:
            pid, wait_status = os.wait()
            if pid == child.pid:
                code = child.returncode = os.waitstatus_to_exitcode(wait_status)
                with suppress(OSError):  # nobody listens
                    channel.sendall(f"exit {code if code >= 0 else 128 - code}\n".encode())


def _end_descendants(first_signal: int, spared: int | None) -> None:
    import psutil

    # Where orphans are not adopted, one whose parent ends first is known only from an earlier look.
    # Parents come first: an agent that saw its tool end would make another request.
    seen: dict[psutil.Process, None] = {}

    def descendants() -> list[psutil.Process]:
        seen.update(dict.fromkeys(psutil.Process().children(recursive=True)))
        return [process for process in seen if process.pid != spared and not _is_logging(process)]

    end_all(descendants, GRACE_SECONDS, first_signal)


def _is_logging(process: "psutil.Process") -> bool:
    """The hook and `log` leave a process of our own behind, which must finish."""
    import psutil

    with suppress(psutil.Error):
        return process.cmdline()[2:4] == ["-m", BACKGROUND_MODULE]
    return False


if __name__ == "__main__":
    supervise(socket.socket(fileno=int(sys.argv[1])), sys.argv[3:], is_wrapper=sys.argv[2] == "wrapper")
    os._exit(0)  # effortgate waits for this end, and an orderly one takes a fifth of this process's time
