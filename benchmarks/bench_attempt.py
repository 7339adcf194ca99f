"""What effortgate's own work adds to one attempt of a replay, beside a plain `git archive | tar x`.

    python benchmarks/bench_attempt.py [REPOSITORY]

The attempt is at the repository's latest commit with tests: a fresh folder, the diff, grading in a clean copy, the
look for signs of reaching into the checkout, and removing both folders. The agent and the tests take no time.
It is timed again in the sandbox, and so is a small project with and without a `node_modules` of 10,000 files.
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
from effortgate.runner.sandbox.executor import executor_for
from effortgate.runner.tasks.commits import commits_with_tests
from effortgate.runner.tasks.folders import followed, prepared_folder, solution_of
from effortgate.runner.tasks.git import Git, write_changes
from effortgate.runner.tasks.grading import grade
from effortgate.runner.tasks.task_file import checkout_root
from effortgate.tracking.basics.home import Home

ROUNDS = 9
MODULES = 10_000


def archive(task: Task, scratch: str) -> float:
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        began = time.perf_counter()
        command = ["sh", "-c", 'git archive "$0" | tar x -C "$1"', task.start, folder]
        subprocess.run(command, cwd=task.repository, check=True)
        return time.perf_counter() - began


def attempt(task: Task, executor: Executor) -> float:
    solution = solution_of(task)
    began = time.perf_counter()
    with prepared_folder(task, os.environ, executor, with_tests=True) as folder:
        copy = followed(folder)
        checkout_before = None if executor.confines else checkout_state(task.repository)
        assert executor.run(["true"], folder, os.environ).exit_status == 0
        write_changes(solution, folder)
        work = work_in(task, copy, None, "", checkout_before, executor.confines)
    assert work.diff and grade(task, work.changes, os.environ, executor).reward == 1
    return time.perf_counter() - began


def small_project(folder: Path, modules: int) -> Task:
    """Its check needs the last of its modules."""
    folder.mkdir()
    (folder / ".gitignore").write_text("node_modules\n")
    git = Git(folder, ours=True)
    git.run("init", "--quiet")
    for text in ("before", "after"):
        (folder / "code.js").write_text(text)
        git.run("add", "--all")
        git.run("-c", "user.name=bench", "-c", "user.email=bench@localhost", "commit", "--quiet", "--message", text)
    for number in range(modules):
        file = folder / f"node_modules/package-{number // 20}/{number}.js"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("module.exports = {}\n")
    check = f"test -f {file.relative_to(folder)}" if modules else "true"
    return Task(id="small", repository=folder, start="HEAD~", solution="HEAD", prompt="-", check=check)


def sandbox_overhead(task: Task, scratch: str) -> None:
    small, large = (small_project(Path(scratch, f"with-{modules}"), modules) for modules in (0, MODULES))
    sandbox = executor_for(True, [], [one.repository for one in (task, small, large)], Home(scratch))
    cases = [(task, Executor()), (task, sandbox), (small, Executor()), (small, sandbox), (large, sandbox)]
    rounds = [[attempt(*case) for case in cases] for _ in range(ROUNDS)]
    plain, confined, small_plain, small_confined, with_modules = map(statistics.median, zip(*rounds, strict=True))
    rows = [
        (task.repository.name, plain, confined),
        ("A small project", small_plain, small_confined),
        (f"The same, with {MODULES:,} files in node_modules", small_plain, with_modules),
    ]
    table(
        f"One attempt in the sandbox, median of {ROUNDS}",
        ["Repository", "Unconfined", "Confined", "Added"],
        [[name, f"{without:.3f} s", f"{inside:.3f} s", f"{inside - without:+.3f} s"] for name, without, inside in rows],
    )
    target(all(inside - without < 0.2 for _, without, inside in rows), "the sandbox adds under 0.2 s to an attempt")
    target(with_modules < 1.1 * small_confined, "a large node_modules adds under a tenth to that attempt")


def main() -> None:
    checkout = checkout_root(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
    [commit] = commits_with_tests(Git(checkout), limit=1)
    task = Task(id="timed", repository=checkout, start=commit.parent, solution=commit.hash, prompt="-", check="true")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["EFFORTGATE_WORK_DIR"] = scratch
        rounds = [(archive(task, scratch), attempt(task, Executor())) for _ in range(ROUNDS)]
        sandbox_overhead(task, scratch)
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
