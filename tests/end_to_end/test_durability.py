"""Nothing lost and nothing doubled, with real processes."""

import ctypes
import os
import random
import resource
import shutil
import signal
import socket
import sqlite3
import subprocess
import time
from contextlib import closing, suppress

import pytest
from filelock import FileLock
from mlflow import MlflowClient

import effortgate
from effortgate.tracking.ledger import database
from effortgate.tracking.ledger.migrations import MIGRATIONS
from effortgate.tracking.mirror.feed import _patterns
from support import EFFORTGATE, cli, eventually, free_port, journal, log, only_session, reply, runs_in, write

pytestmark = pytest.mark.slow


def logging(name):
    return [EFFORTGATE, "log", "--harness", "h", "--model", "m", "--session-id", name, "--reward", "0.5"]


def own_client(home):
    return MlflowClient(f"sqlite:///{home}/mlruns/mlflow.db")


def assert_mirrored(home):
    """After one sync every session is in MLflow once, and whole."""
    assert effortgate.sync().pending == 0
    found = [
        (r.data.tags["session_id"], r.data.metrics.get("reward"), r.info.status) for r in runs_in(own_client(home))
    ]
    assert sorted(found) == sorted((s.session_id, s.reward, "FINISHED") for s in effortgate.sessions())


def killed_at_random(command, longest, rounds, seed=0):
    """Runs `command(round)` and kills it with its children. Returns the rounds that succeeded first."""
    rng, acknowledged = random.Random(seed), []
    for number in range(rounds):
        with subprocess.Popen(command(number), stdout=subprocess.DEVNULL, start_new_session=True) as process:
            with suppress(subprocess.TimeoutExpired):
                process.wait(longest * (number + rng.random()) / rounds)
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
        assert process.returncode in (0, -signal.SIGKILL)
        acknowledged += [number] * (process.returncode == 0)
    return acknowledged


def seconds_for(command):
    started = time.monotonic()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - started


def test_sixteen_writers_on_a_new_home_reach_mlflow_by_themselves(home, monkeypatch):
    monkeypatch.delenv("EFFORTGATE_SYNC")
    writers = [subprocess.Popen(logging(f"s{n % 12}"), stdout=subprocess.DEVNULL) for n in range(16)]
    assert [writer.wait() for writer in writers] == [0] * 16
    eventually(lambda: effortgate.doctor().pending == 0, 180)
    assert len(runs_in(own_client(home))) == len(effortgate.sessions()) == 12
    assert_mirrored(home)


def test_killing_first_creation_and_log(home, tmp_path):
    longest = 1.3 * seconds_for([*logging("timed"), "--home", tmp_path / "timed"])
    killed_at_random(lambda n: [*logging("first"), "--home", tmp_path / f"new-{n}"], longest, 8)
    assert all(log("first", harness="h", reward=1, home=tmp_path / f"new-{n}").reward == 1 for n in range(8))

    acknowledged = killed_at_random(lambda n: logging(f"s{n}"), longest, 12)
    subprocess.run(logging("last"), check=True)
    assert {"last", *(f"s{n}" for n in acknowledged)} <= {session.session_id for session in effortgate.sessions()}
    killed_at_random(lambda n: [EFFORTGATE, "sync"], 6, 3)
    assert_mirrored(home)


def test_killing_import_regrade_and_sync(home, mlflow, configure, tmp_path):
    for n in range(300):
        write(f"in/s{n}.jsonl", [reply(f"s{n}", f"m{n}", n), reply(f"s{n}", "shared", 0)])
        write(f"in/s{n}.md", journal(n % 5))
    write("in/rows.csv", "model,reward\n" + "m,0.5\n" * 1500)
    for verb, seed in (("import in", 1), ("regrade", 2)):
        longest = seconds_for([EFFORTGATE, *verb.split(), "--home", tmp_path / "undisturbed"])
        killed_at_random(lambda n, v=verb: [EFFORTGATE, *v.split()], min(longest, 3), 4, seed)
        cli(*verb.split())
        configure("[grading]\nbase = 0.1")
        shutil.copy(home / "effortgate.toml", tmp_path / "undisturbed")
    assert effortgate.sessions() == effortgate.sessions(home=tmp_path / "undisturbed")
    killed_at_random(lambda n: [EFFORTGATE, "sync"], 2.5, 6)
    assert_mirrored(home)
    assert len(effortgate.sessions()) == 1800


def test_a_session_logged_while_a_sync_is_ending_is_not_left_waiting(mlflow, monkeypatch):
    release, late = FileLock.release, ["late"]

    def log_and_then_release(lock, *arguments, **options):
        if late and lock.is_locked:
            log(late.pop())
        release(lock, *arguments, **options)

    log("early")
    monkeypatch.setattr(FileLock, "release", log_and_then_release)
    assert (effortgate.sync().pending, late, len(runs_in(mlflow))) == (0, [], 2)


@pytest.mark.parametrize(("listens", "words"), [(False, "connection was refused"), (True, "did not answer in time")])
def test_a_server_that_is_down_or_hangs_costs_nothing(listens, words, mlflow, home, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent, monkeypatch.context() as patch:
        port = silent.getsockname()[1] if listens else free_port()
        patch.setenv("MLFLOW_TRACKING_URI", f"http://user:hunter22@127.0.0.1:{port}")
        patch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
        log("a", reward=1)
        with pytest.raises(effortgate.StoreError, match=words):
            effortgate.sync()
        warning = cli(*logging("b")[1:]).stderr
        assert ("backlog (2)" in warning, "hunter22" in warning) == (True, False)
    assert_mirrored(home)
    assert cli(*logging("c")[1:]).stderr == ""


def test_a_full_disk_is_an_error_and_loses_nothing_acknowledged(home, mlflow):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    log("before", reward=1)
    write("rows.csv", "model,reward\n" + "m,0.5\n" * 900)
    assert "ledger" in cli("import", "rows.csv", status=1, preexec_fn=limit).stderr
    assert only_session().session_id == "before"
    effortgate.import_("rows.csv")
    assert "cannot" in cli("sync", status=1, preexec_fn=limit).stderr
    assert_mirrored(home)


def test_a_read_only_home_can_be_read_and_refuses_writes_clearly(home):
    def as_an_ordinary_user():
        if os.geteuid() == 0:  # give up root's right to ignore permissions: PR_CAPBSET_DROP, CAP_DAC_OVERRIDE
            assert ctypes.CDLL(None).prctl(24, 1, 0, 0, 0) == 0

    log("s", reward=1)
    paths = [home, *home.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    try:
        assert "1.00" in cli("arms", preexec_fn=as_an_ordinary_user).stdout
        for command in (logging("t")[1:], ["sync"], ["sessions", "--home", home / "new"]):
            assert cli(*command, status=1, preexec_fn=as_an_ordinary_user).stderr.count("\n") == 1
        cli("hook", "claude-code", input='{"transcript_path": "x"}', preexec_fn=as_an_ordinary_user)
    finally:
        for path in paths:
            path.chmod(0o755)
    assert only_session().session_id == "s"


def test_a_newer_ledger_is_refused_and_left_untouched(home):
    log("s")
    path = home / "mlruns/ledger.db"
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    assert "format 99" in cli(*logging("t")[1:], status=1).stderr
    assert path.read_bytes() == before


def test_a_migration_runs_once_and_a_failed_one_changes_nothing(monkeypatch):
    def add_table(db):
        db.execute("CREATE TABLE added (x)")

    log("s")
    monkeypatch.setattr(database, "LEDGER_FORMAT", 4)
    monkeypatch.setitem(MIGRATIONS, 3, lambda db: (add_table(db), add_table(db)))
    with pytest.raises(effortgate.StoreError, match="already exists"):
        effortgate.sessions()
    monkeypatch.setitem(MIGRATIONS, 3, add_table)
    assert only_session() == only_session()


@pytest.mark.parametrize(("first", "last"), [(1, 1), (2, 1), (7, 1234), (990, 1011)])
def test_batch_patterns_cover_exactly_the_unread_batches(first, last):
    prefixes = tuple(pattern.removesuffix("%") for pattern in _patterns("w", first, last))
    assert [n for n in range(2000) if f"w-{n:010d}".startswith(prefixes)] == list(range(first, last + 1))
    assert len(prefixes) < 40
