"""A real Dask scheduler and its workers, on loopback. Each worker has its own home, and cannot see what is hidden."""

import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
DASK = [sys.executable, "-m", "distributed.cli.dask_{}"]
PATIENCE = 120


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.05)
    return found


class DaskCluster:
    def __init__(self, folder, hidden=(), scheduler_options=()):
        self.folder, self._hidden = Path(folder), hidden
        self.folder.mkdir(parents=True, exist_ok=True)
        self._shared = {name: os.environ[name] for name in ("PATH", "NOTES", "BEHAVIOUR") if name in os.environ}
        self._started, self.workers = [], {}
        file = self.folder / "scheduler.json"
        file.unlink(missing_ok=True)
        self.scheduler = self._start(
            "scheduler", "scheduler", ["--port", "0", "--scheduler-file", file, *scheduler_options]
        )
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def add_workers(self, *names, threads=1, options=(), **variables):
        for name in names:
            arguments = [self.address, "--name", name, "--nthreads", threads, "--no-nanny", *options]
            self.workers[name] = self._start("worker", name, arguments, variables)
        for name in names:
            wait_until(lambda name=name: "Registered to" in self.log_of(name))

    def log_of(self, name):
        return (self.folder / name / "log").read_text()

    def _start(self, kind, name, arguments, variables=()):
        own = self.folder / name
        for folder in ("user", "claude", "tmp"):
            (own / folder).mkdir(parents=True, exist_ok=True)
        environment = self._shared | {"HOME": own / "user", "CLAUDE_CONFIG_DIR": own / "claude", "TMPDIR": own / "tmp"}
        command = [*(word.format(kind) for word in DASK), *map(str, arguments), *LOOPBACK]
        if self._hidden:
            mounts = "".join(f"mount -t tmpfs none {shlex.quote(str(path))} && " for path in self._hidden)
            command = ["unshare", "--mount", "--map-root-user", "sh", "-c", f'{mounts}exec "$@"', "sh", *command]
        with (own / "log").open("w") as log:
            process = subprocess.Popen(command, cwd=own, env=environment | dict(variables), stdout=log, stderr=log)
        self._started.append(process)
        return process

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()
