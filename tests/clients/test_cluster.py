"""The real clients on a Dask worker, as the manual starts one. The command has no client and no key."""

import json
import socket
import sys

import pytest

from clients.pinned import CLAUDE_CODE, CODEX
from clients.test_replay import answer_by_effort, write_tasks
from clients.test_sandbox import billed
from dask_cluster import LOOPBACK, wait_until
from support import BIN


@pytest.mark.parametrize("client", [CLAUDE_CODE, CODEX], ids=str)
def test_it_edits_and_is_billed_with_the_workers_own_login(machine, api, client):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    with (machine.folder / "dask.log").open("w") as log:
        for arguments in (["scheduler", "--port", port], ["worker", address, "--nthreads", "2"]):
            dask = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
            machine.start(*dask, cwd=machine.folder, stdout=log, stderr=log)
    wait_until(lambda: "Registered to" in (machine.folder / "dask.log").read_text())

    answer_by_effort(api, 1, {"high": [*client.fix(), client.last_reply], "low": [client.last_reply]})
    arms = ["--harness", client.harness, "--model", client.model, "--control", "high", "--treatment", "low"]
    command = ["replay", "run", "trial", "--tasks", write_tasks(machine, 1), *arms, "--budget", "20", "--yes", "--json"]
    bare = ["env", "-i", "PATH=/usr/bin:/bin", f"HOME={machine.folder}/other", "EFFORTGATE_SYNC=off"]
    done = machine.call(*bare, BIN / "effortgate", *command, "--cluster", address)

    assert "warning" not in done.stderr and "2 at a time" in done.stderr, done.stderr
    readout = json.loads(done.stdout)
    assert [attempt["reward"] for attempt in readout["tasks"][0]["attempts"]] == [1, 0]
    assert readout["spent_usd"] == pytest.approx(billed(machine, client))
