"""Timing whole processes in folders of their own, each beside a peer."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

from common import finish, table, target

EFFORTGATE = str(Path(sys.executable).with_name("effortgate"))


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    output: Path


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.rows: list[list[str]] = []
        self.checks: list[tuple[bool, str]] = []
        ignored = ("EFFORTGATE_", "MLFLOW_", "XDG_", "PYTHONDONTWRITEBYTECODE")
        ignored += ("GPTME_", "PI_", "OPENCODE_", "COPILOT_")
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(ignored)}
        self.environment |= {
            name: str(folder / name) for name in ("HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "EFFORTGATE_HOME")
        }
        self.environment["MLFLOW_DISABLE_TELEMETRY"] = "true"

    def once(self, *command: object, given: str = "") -> Measured:
        output, errors = self.folder / "output", self.folder / "errors"
        with output.open("w") as out, errors.open("w") as err:
            started = time.perf_counter()
            process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=err,
                env=self.environment,
                cwd=self.folder,
            )
            process.stdin.write(given.encode())
            process.stdin.close()
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 3, 4, 5) and "doctor" not in command:
            raise SystemExit(f"{command} failed: {errors.read_text()}")
        return Measured(seconds, usage.ru_maxrss / 1024, output)

    def pair(self, ours: Callable[[], Measured], theirs: Callable[[], Measured], rounds: int) -> tuple[float, float]:
        """Medians of alternating runs, after one run of each to warm the caches."""
        results = [(ours().seconds, theirs().seconds) for _ in range(rounds + 1)][1:]
        return median(a for a, _ in results), median(b for _, b in results)

    def report(self, work: str, peer: str, ours: float, theirs: float, wanted: float) -> None:
        self.rows.append([work, f"{ours:.3g} s", peer, f"{theirs:.3g} s", f"{theirs / ours:.3g}×", f"{wanted:g}×"])
        self.checks.append((theirs / ours >= wanted, f"{work}: {wanted:g}× {peer}"))
        print(*self.rows[-1], sep="  ", file=sys.stderr, flush=True)

    def conclude(self) -> None:
        if self.rows:
            table("Side by side", ["Work", "Time", "Beside", "Time", "Faster by", "Target"], self.rows)
        for check in self.checks:
            target(*check)
        finish()

    def settle(self, home: Path) -> None:
        """Wait for the processes that a command detached, so that they do not slow the next measurement."""
        import psutil

        while any(str(home) in (process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"])):
            time.sleep(0.2)
