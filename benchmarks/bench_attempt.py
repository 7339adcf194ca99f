"""What effortgate's own work adds to one attempt of a replay, beside a plain `git archive | tar x`.

    python benchmarks/bench_attempt.py [REPOSITORY]

The attempt is at the repository's latest commit with tests: a fresh folder, the diff, grading in a clean copy, the
look for signs of reaching into the checkout, and removing both folders. The agent and the tests take no time.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import finish, table, target
from effortgate.experiments.replay.tasks import Task
from effortgate.runner.executor import Executor
from effortgate.runner.replay.attempt import checkout_state, work_in
from effortgate.runner.tasks.commits import commits_with_tests
from effortgate.runner.tasks.folders import followed, prepared_folder, solution_of
from effortgate.runner.tasks.git import Git, write_changes
from effortgate.runner.tasks.grading import grade
from effortgate.runner.tasks.task_file import checkout_root

ROUNDS = 9


def archive(task: Task, scratch: str) -> float:
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        began = time.perf_counter()
        command = ["sh", "-c", 'git archive "$0" | tar x -C "$1"', task.start, folder]
        subprocess.run(command, cwd=task.repository, check=True)
        return time.perf_counter() - began


def attempt(task: Task) -> float:
    solution = solution_of(task)
    began = time.perf_counter()
    with prepared_folder(task, os.environ, Executor(), with_tests=True) as folder:
        copy, checkout_before = followed(folder), checkout_state(task.repository)
        write_changes(solution, folder)
        work = work_in(task, copy, None, "", checkout_before)
    assert work.diff and grade(task, work.changes, os.environ, Executor()).reward == 1
    return time.perf_counter() - began


def main() -> None:
    checkout = checkout_root(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
    [commit] = commits_with_tests(Git(checkout), limit=1)
    task = Task(id="timed", repository=checkout, start=commit.parent, solution=commit.hash, prompt="-", check="true")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["EFFORTGATE_WORK_DIR"] = scratch
        rounds = [(archive(task, scratch), attempt(task)) for _ in range(ROUNDS)]
    peer, ours = (statistics.median(seconds) for seconds in zip(*rounds, strict=True))
    table(
        f"One attempt on {checkout.name} at {commit.parent[:7]}, median of {ROUNDS}",
        ["git archive, tar x", "effortgate", "ratio"],
        [[f"{peer:.3f} s", f"{ours:.3f} s", f"{ours / peer:.1f}×"]],
    )
    target(ours < 5 * peer or ours < 1, "an attempt's own work takes under 5× the archive, or under a second")
    finish()


if __name__ == "__main__":
    main()
