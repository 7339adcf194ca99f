"""How quickly `replay mine` goes: on two cores beside one, beside the tests' own time, and a second time.

    python benchmarks/bench_mining.py [REPOSITORY] [--limit N]

Without a repository it mines a simulated one, whose tests run under pytest and compute for a second.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import effortgate
from common import finish, table, target
from effortgate.runner.executor import Executor
from effortgate.runner.sandbox.executor import Sandbox
from effortgate.runner.tasks.folders import run_shell, scratch_folder
from timing import EFFORTGATE

TEST = """import time, shop

def test_{0}():
    while time.process_time() < 1.3:
        pass
    assert shop.PRICE_{0}
"""


def simulated(folder: Path, commits: int) -> Path:
    git = ["git", "-C", folder, "-c", "user.name=simulated", "-c", "user.email=simulated@example.invalid"]
    (folder / "tests").mkdir(parents=True)
    subprocess.run([*git, "init", "--quiet"], check=True)
    for number in range(commits + 1):
        with (folder / "shop.py").open("a") as code:
            code.write(f"PRICE_{number} = 1\n")
        (folder / f"tests/test_{number}.py").write_text(TEST.format(number))
        subprocess.run([*git, "add", "--all"], check=True)
        subprocess.run([*git, "commit", "--quiet", "--message", f"Add price {number}"], check=True)
    (folder / ".venv").symlink_to(sys.prefix)
    return folder


def time_commands() -> list[float]:
    """From now on, the list gets the seconds of each command that is run."""
    seconds, run = [], Executor.run

    def timed(*arguments, **options):
        began = time.perf_counter()
        ending = run(*arguments, **options)
        seconds.append(time.perf_counter() - began)
        return ending

    Executor.run = timed
    return seconds


def start_of_a_command(repository: Path, commands: list[float]) -> float:
    """The sandbox and the supervisor are effortgate's work, and not the tests'."""
    sandbox = Sandbox()
    with scratch_folder() as scratch:
        folder = scratch / "work" / repository.name
        folder.mkdir(parents=True)
        with sandbox.holding(folder, repository, os.environ):
            for _ in range(5):
                run_shell("true", folder, os.environ, 60, sandbox)
    return statistics.median(commands[-5:])


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("repository", nargs="?", type=Path)
    parser.add_argument("--limit", type=int, default=12)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary).resolve()
        for name in ("HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "EFFORTGATE_HOME", "EFFORTGATE_WORK_DIR"):
            os.environ[name] = str(scratch / name)
            (scratch / name).mkdir()
        repository = given.repository.resolve() if given.repository else simulated(scratch / "simulated", given.limit)

        def mining(jobs: int) -> float:
            began = time.perf_counter()
            output = scratch / f"{jobs}.toml"
            assert effortgate.replay_mine(repository, output=output, limit=given.limit, jobs=jobs, fresh=True).tasks
            return time.perf_counter() - began

        commands = time_commands()
        start = start_of_a_command(repository, commands)
        commands.clear()
        one = mining(1)
        tests = sum(commands) - start * len(commands)
        two = mining(2)
        began = time.perf_counter()
        command = [EFFORTGATE, "replay", "mine", repository, "-o", scratch / "2.toml", "--limit", str(given.limit)]
        subprocess.run(command, check=True, capture_output=True)
        again = time.perf_counter() - began

    table(
        f"Mining {given.limit} commits of {repository.name}",
        ["", "Time", "Beside", "Time", "Ratio"],
        [
            ["two jobs", f"{two:.1f} s", "one job", f"{one:.1f} s", f"{two / one:.2f}×"],
            ["own work", f"{one - tests:.1f} s", "the tests", f"{tests:.1f} s", f"{(one - tests) / tests:.2f}×"],
            ["a second run", f"{again:.1f} s", "the first", f"{two:.1f} s", f"{again / two:.2f}×"],
        ],
    )
    target(two <= 0.6 * one, "two cores take at most 0.6× the time of one")
    target(one - tests < tests / 4, "effortgate's own work is under a quarter of the tests' time")
    target(again < 5, "a second run takes under 5 s")
    finish()


if __name__ == "__main__":
    main()
