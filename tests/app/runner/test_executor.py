import os
import signal
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from effortgate.runner.executor import Ending, Executor
from effortgate.runner.tasks.folders import run_shell
from effortgate.runner.tasks.git import TaskError

DETACH = "(sleep 60 & echo $! > pid)"


def run(script, executor=None, **options):
    return (executor or Executor()).run(["sh", "-c", script], Path.cwd(), os.environ, **options)


def has_detached():
    return Path("pid").exists() and Path("pid").read_text().endswith("\n")


def detached_runs():
    return psutil.pid_exists(int(Path("pid").read_text()))


@pytest.mark.parametrize(("script", "status"), [("true", 0), ("exit 3", 3), ("kill -9 $$", 137), ("exit 127", 127)])
def test_the_status_is_the_one_that_a_shell_gives(script, status):
    assert run(script) == Ending(status, "exit")


@pytest.mark.parametrize(
    ("command", "folder", "status", "error"),
    [
        (["no-such-program"], ".", 127, "No such file or directory"),
        (["/"], ".", 126, "Permission denied"),
        (["true"], "gone", 126, "No such file or directory"),
        (["echo", "\0"], ".", 126, "embedded null byte"),
    ],
)
def test_what_cannot_be_launched_says_why(command, folder, status, error):
    assert Executor().run(command, Path(folder), os.environ) == Ending(status, "not_launched", error)


def test_a_timeout_ends_all_that_was_started():
    assert run(f"{DETACH}; sleep 60", timeout=2, leftovers="leave") == Ending(124, "timeout")
    assert not detached_runs()


@pytest.mark.parametrize(
    ("reason", "ending"), [("halt", (4, "halt")), ("stop", (143, "signal")), ("hang-up", (129, "signal"))]
)
def test_any_other_reason_ends_all_that_was_started(reason, ending):
    signals = []
    executor = Executor(signals)

    def must_halt():
        if has_detached() and reason == "stop":
            executor.stop()
        if has_detached() and reason == "hang-up":
            signals.append(signal.SIGHUP)
        return has_detached() and reason == "halt"

    assert run(f"{DETACH}; sleep 60", executor, must_halt=must_halt, leftovers="leave") == Ending(*ending)
    assert not detached_runs()


def test_leftovers_end_at_once_or_with_a_stack_or_never():
    run(DETACH)
    assert not detached_runs()
    with ExitStack() as stack:
        run(DETACH, leftovers=stack)
        assert detached_runs()
    assert not detached_runs()
    run(DETACH, leftovers="leave")
    assert detached_runs()
    os.kill(int(Path("pid").read_text()), signal.SIGKILL)


def test_a_fault_of_our_own_is_no_failed_check():
    environment = {"PATH": os.defpath}
    assert run_shell("exit 126", Path.cwd(), environment, 60, Executor()).ending.exit_status == 126
    with pytest.raises(TaskError, match="own process"):
        run_shell("true", Path.cwd(), environment | {"PYTHONHOME": str(Path.cwd())}, 60, Executor())
