"""The one place that starts agents, setups and checks.

    ending = executor.run(["make", "test"], folder, os.environ, timeout=60)

A command ends with all that it started: at its timeout, on Ctrl-C, and when this process dies. The subclass in
`sandbox/executor.py` also confines it.
"""

import errno
import math
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Literal, NamedTuple

from effortgate.runner import supervisor

if TYPE_CHECKING:
    from effortgate.tracking.harnesses.harness import Harness

NOT_EXECUTABLE, NOT_FOUND = 126, 127
"""The statuses that a shell gives a command that it cannot start."""
TIMED_OUT, HALTED = 124, 4
"""Exit statuses, as `timeout` and `guard check` use them."""
_TICK_SECONDS = 0.1

Stream = int | IO[bytes] | None
"""As `subprocess` takes it: None is this process's own."""
Cause = Literal["exit", "timeout", "signal", "halt", "cost_limit", "not_launched"]


class Ending(NamedTuple):
    exit_status: int
    """As a shell gives it."""
    cause: Cause
    """`signal` also stands for `Executor.stop`, and `cost_limit` is an agent's `halt` for that reason."""
    error: str | None = None
    """Why it was not launched."""


class Executor:
    """Runs commands on this machine. Any number of threads may share one."""

    confines = False
    """Whether a command is kept from the solutions and from the user's files."""
    wraps = False
    """Whether the process that it starts is not the command, but one around it."""

    def __init__(self, signals: Sequence[int] = ()) -> None:
        self.signals = signals
        """Fills as the process receives any; see `noting_signals`. The first ends every command."""
        self._stopped = threading.Event()

    def stop(self) -> None:
        """End every command, as a signal would."""
        self._stopped.set()

    @property
    def stopping(self) -> bool:
        return bool(self.signals) or self._stopped.is_set()

    def allowing(self, path: Path) -> "Executor":
        """One that shares everything with this one, and whose commands' writes to a path last."""
        return self

    def hide(self, paths: Iterable[Path]) -> None:
        """Keep more places from the commands that start from now on, if it confines them."""

    @contextmanager
    def holding(
        self, folder: Path, checkout: Path, environment: Mapping[str, str], commands: str = "", lends: bool = True
    ) -> Iterator[None]:
        """Meanwhile, commands can run in this work folder of a checkout.

        Args:
            commands: The task's setup and check, which may name a toolchain by its path.
            lends: Whether a sandbox shows the checkout's dependency folders, where the work folder has none.
        """
        yield

    def seen(self, folder: Path) -> Path:
        """Where a command finds a work folder."""
        return folder

    def has_lent(self, folder: Path) -> bool:
        """Whether a work folder's commands have found any of the checkout's dependency folders in it."""
        return False

    def outside(self, folder: Path, path: Path) -> Path:
        """Where the file lies that a work folder's commands know by this path."""
        return path

    def admit(self, folder: Path, harness: "Harness") -> dict[str, str]:
        """Let a work folder's commands use a client's login. Returns any variables needed to find its log."""
        return {}

    def run(
        self,
        command: Sequence[str],
        folder: Path,
        environment: Mapping[str, str],
        *,
        timeout: float | None = None,
        stdin: Stream = subprocess.DEVNULL,
        stdout: Stream = None,
        stderr: Stream = None,
        must_halt: Callable[[], bool] = lambda: False,
        stops_on_interrupt: bool = False,
        leftovers: ExitStack | Literal["end", "leave"] = "end",
    ) -> Ending:
        """Run a command to its end. It stays in this process's group, so it can use the terminal.

        Args:
            must_halt: Is asked a few times a second.
            stops_on_interrupt: Whether Ctrl-C is passed on as such. Otherwise the command is told to terminate.
            leftovers: What becomes of the processes, such as a server, that outlive a command which exited by itself.
                With a stack, they end when that is closed.
        """
        with ExitStack() as cleanup:
            try:
                process = _Supervised(command, folder, environment, stdin, stdout, stderr, self.wraps)
            except (OSError, ValueError) as error:
                return Ending(NOT_EXECUTABLE, "not_launched", getattr(error, "strerror", None) or str(error))
            cleanup.callback(process.close)

            cause = self._wait(process, timeout, must_halt)
            if cause != "exit":
                interrupted = stops_on_interrupt and bool(self.signals) and self.signals[0] == signal.SIGINT
                # A terminal sends Ctrl-C to the command too. Give it time to end on that before it gets a second.
                process.order(signal.SIGINT if interrupted and not process.wait(0.5) else signal.SIGTERM)
            elif leftovers == "leave":
                process.order(supervisor.LEAVE_RUNNING)
            elif isinstance(leftovers, ExitStack):
                leftovers.push(cleanup.pop_all())

        if self.signals:
            return Ending(128 + self.signals[0], "signal")
        if process.ending and cause == "exit":
            return process.ending
        return Ending({"timeout": TIMED_OUT, "halt": HALTED, "signal": 128 + signal.SIGTERM}[cause], cause)

    def _wait(self, process: "_Supervised", timeout: float | None, must_halt: Callable[[], bool]) -> Cause:
        """Until the command exits, which is seen at once, or there is a reason to end it."""
        deadline = time.monotonic() + (timeout or math.inf)
        while not process.wait(_TICK_SECONDS):
            if self.stopping:
                return "signal"
            if time.monotonic() > deadline:
                return "timeout"
            if must_halt():
                return "halt"
        return "signal" if self.signals else "exit"


class _Supervised:
    """A command under `supervisor.py`, and this end of the socket to it."""

    def __init__(
        self,
        command: Sequence[str],
        folder: Path,
        environment: Mapping[str, str],
        stdin: Stream,
        stdout: Stream,
        stderr: Stream,
        is_wrapper: bool,
    ) -> None:
        self.ending: Ending | None = None
        """The command's own, once it has ended."""
        kind = "wrapper" if is_wrapper else "command"
        self._channel, theirs = socket.socketpair()
        with theirs, ExitStack() as on_error:
            on_error.callback(self._channel.close)
            self._supervisor = subprocess.Popen(
                [sys.executable, "-P", "-m", supervisor.__name__, str(theirs.fileno()), kind, *command],
                cwd=folder,
                env={**environment, "PWD": str(folder)},
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                pass_fds=[theirs.fileno()],
            )
            on_error.pop_all()

    def wait(self, seconds: float) -> bool:
        """Whether the command itself ends within so many seconds."""
        if self.ending is None:
            self._channel.settimeout(seconds)
            with suppress(TimeoutError):
                self.ending = self._read_report()
        return self.ending is not None

    def order(self, number: int) -> None:
        """Have the supervisor end everything with this signal, or leave it running. Only the first order counts."""
        if self._supervisor.poll() is None:
            with suppress(OSError):  # it has just gone
                self._channel.sendall(bytes([number]))
            self._supervisor.wait()

    def close(self) -> None:
        self.order(signal.SIGTERM)
        self._channel.close()

    def _read_report(self) -> Ending:
        report = b""
        with suppress(ConnectionError):
            report = self._channel.recv(64)
        kind, _, number = report.decode().partition(" ")
        if kind == "exit":
            return Ending(int(number), "exit")
        if kind == "error":
            status = NOT_FOUND if int(number) == errno.ENOENT else NOT_EXECUTABLE
            return Ending(status, "not_launched", os.strerror(int(number)))
        code = self._supervisor.wait()  # it has gone without a word
        if code > 0:  # it broke, as while effortgate is reinstalled
            return Ending(NOT_EXECUTABLE, "not_launched", "effortgate's own process for running it failed")
        return Ending(128 - code if code < 0 else NOT_EXECUTABLE, "exit")
