"""A command that can be ended with all that it started, and that does not outlive this process."""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple, Self

from effortgate.tracking.basics import keeper

NOT_EXECUTABLE, NOT_FOUND = 126, 127
"""The statuses that a shell gives a command that it cannot start."""

Stream = int | IO[bytes] | None


class Stop(NamedTuple):
    """The reasons from outside to stop a command early. Any number of threads may share one."""

    signals: Sequence[int] = ()
    """Fills as the process receives any; see `noting_signals`."""
    request: threading.Event | None = None

    @property
    def wanted(self) -> bool:
        return bool(self.signals) or (self.request is not None and self.request.is_set())


class KeptProcess:
    """Use it in a `with` block. Leaving the block ends the command and all it started, except after `let_go`."""

    def __init__(
        self,
        command: Sequence[str],
        folder: Path,
        environment: Mapping[str, str],
        stdin: Stream = None,
        stdout: Stream = None,
        stderr: Stream = None,
    ) -> None:
        self.status: int | None = None
        """The command's exit status as a shell gives it, once it has ended."""
        self.launch_error: OSError | None = None
        self.keeper_failed = False
        """Whether the keeper itself broke, as while effortgate is reinstalled. The status is then not the command's."""
        self._channel, theirs = socket.socketpair()
        with theirs:
            try:
                self._keeper = subprocess.Popen(
                    [sys.executable, "-P", "-m", keeper.__name__, str(theirs.fileno()), *command],
                    cwd=folder,
                    env={**environment, "PWD": str(folder)},
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    pass_fds=[theirs.fileno()],
                )
            except BaseException:
                self._channel.close()
                raise
        self.stdout, self.stderr = self._keeper.stdout, self._keeper.stderr

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.end()
        self._channel.close()

    def ended(self, within: float) -> bool:
        """Wait up to so many seconds for the command itself to end."""
        if self.status is None:
            self._channel.settimeout(within)
            with suppress(TimeoutError):
                self._take_report()
        return self.status is not None

    def end(self, first_signal: int = signal.SIGTERM) -> None:
        """Signal the command and all that it started, and kill what is left after a grace."""
        self._tell_keeper(first_signal)
        self.ended(within=1)

    def let_go(self) -> None:
        """Leave running what the command, which has ended, started."""
        self._tell_keeper(keeper.LEAVE_RUNNING)

    def _tell_keeper(self, order: int) -> None:
        if self._keeper.poll() is None:
            with suppress(OSError):  # it has just gone
                self._channel.sendall(bytes([order]))
            self._keeper.wait()

    def _take_report(self) -> None:
        report = b""
        with suppress(ConnectionError):
            report = self._channel.recv(64)
        kind, _, number = report.decode().partition(" ")
        if kind == "exit":
            self.status = int(number)
        elif kind == "error":
            self.launch_error = OSError(int(number), os.strerror(int(number)))
            self.status = NOT_FOUND if isinstance(self.launch_error, FileNotFoundError) else NOT_EXECUTABLE
        else:  # the keeper has gone without a word
            code = self._keeper.wait()
            self.keeper_failed = code > 0
            self.status = 128 - code if code < 0 else NOT_EXECUTABLE
