"""What many slots gain, on a real Dask cluster on loopback; and what they waste past the verdict, by simulation.

python benchmarks/bench_cluster.py [speed|waste] [--tasks N] [--trials N]
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np

import effortgate
from bench_replay import SEED
from bench_search import MOST_TASKS, efforts
from common import finish, table, target
from effortgate.experiments.definition import Experiment
from effortgate.experiments.replay.schedule import attempts_past_verdict
from simulated_search import Searched, replay_of, run_search

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from dask_cluster import DaskCluster

AGENT = r"""#!/bin/sh
sleep 2
echo 42 > answer.txt
mkdir -p "$CLAUDE_CONFIG_DIR/projects/work"
message='{"id": "%s", "model": "%s", "usage": {"input_tokens": 0, "output_tokens": 1000}}'
printf '{"type": "assistant", "sessionId": "%s", "timestamp": "%s", "effort": "%s", "message": '"$message}\n" \
    "$EFFORTGATE_SESSION_ID" "$(date -u +%Y-%m-%dT%H:%M:%SZ)" "$EFFORTGATE_EFFORT" "$EFFORTGATE_SESSION_ID" \
    "$EFFORTGATE_MODEL" > "$CLAUDE_CONFIG_DIR/projects/work/$EFFORTGATE_SESSION_ID.jsonl"
"""
TIME_SPREAD = 0.5
"""Of the logarithm of an attempt's time: nine in ten take from 0.44 to 2.3 times the median."""


def write_project(folder: Path, tasks: int) -> None:
    (folder / "bin").mkdir()
    (folder / "bin/claude").write_text(AGENT)
    (folder / "bin/claude").chmod(0o755)
    script = "git init -q repo; cd repo; echo 41 > answer.txt; git add ."
    script += "; git -c user.name=bench -c user.email=bench@localhost commit -qm Start"
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
    task = '[[repository.task]]\nid = "t{}"\nstart = "HEAD"\nprompt = "Answer"\n'
    repository = 'version = 1\n[[repository]]\npath = "repo"\ncheck = "grep -qx 42 answer.txt"\n'
    (folder / "tasks.toml").write_text(repository + "".join(map(task.format, range(tasks))))


def speed(tasks: int) -> None:
    """At so small a margin no verdict comes, and both runs make every attempt."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_project(folder, tasks)
        os.environ |= {"PATH": f"{folder}/bin:{os.defpath}", "HOME": scratch, "CLAUDE_CONFIG_DIR": f"{scratch}/claude"}
        arms = {"harness": "claude-code", "model": "claude-sonnet-4-6", "control": "high", "treatments": "low"}
        cluster, seconds = DaskCluster(folder / "cluster"), {}
        try:
            cluster.add_workers("a", "b", threads=4)
            for name, jobs, budget in (("warming", 8, 0.1), ("eight", 8, 100), ("one", 1, 100)):
                began = time.perf_counter()
                readout = effortgate.replay_run(
                    name,
                    tasks=folder / "tasks.toml",
                    **arms,
                    budget=budget,
                    margin=0.01,
                    jobs=jobs,
                    cluster=cluster.address,
                    sync=False,
                    home=folder / name,
                )
                seconds[name] = time.perf_counter() - began
                earned = sum(attempt.reward for task in readout.tasks for attempt in task.attempts)
                assert name == "warming" or earned == 2 * tasks, readout.summary
        finally:
            cluster.close()
    gain = seconds["one"] / seconds["eight"]
    table(
        f"{2 * tasks} attempts of an agent that waits 2 s, in the sandbox, with {os.cpu_count()} cores for everything",
        ["One slot", "Eight slots", "As fast"],
        [[f"{seconds['one']:.1f} s", f"{seconds['eight']:.1f} s", f"{gain:.1f}×"]],
    )
    target(gain >= 6, "eight slots are at least 6× as fast as one")


def searches_of(
    replay: Experiment, arms: Mapping[str, tuple[float, float]], trials: int, jobs: int, machines: int
) -> Iterator[Searched]:
    """A trial has the same results and times, whatever the number of jobs."""
    for trial in range(trials):
        rng = np.random.default_rng([SEED, trial])
        world = efforts(arms)(rng)
        times = {arm: rng.lognormal(0, TIME_SPREAD, MOST_TASKS).tolist() for arm in arms}
        yield run_search(replay, world, jobs, math.inf, machines, lambda slot, of=times: of[slot.arm][int(slot.task)])


def waste(trials: int) -> None:
    cases = [
        ("Two equal efforts", {"high": (0.75, 4), "low": (0.75, 2)}, "effort"),
        ("A loss of about 0.25", {"high": (0.75, 4), "low": (0.38, 2)}, "effort"),
        ("A ladder of three", {"m@high": (0.75, 4), "m@medium": (0.75, 2.2), "m@low": (0.45, 1.1)}, "arm"),
    ]
    rows, errors, is_same = [], [], True
    for name, arms, vary in cases:
        replay = replay_of(list(arms), MOST_TASKS, vary=vary)

        searches = partial(searches_of, replay, arms, trials)
        alone = list(searches(1, 1))
        for jobs, machines in ((8, 1), (64, 8), (64, 64)):
            pairs = list(zip(alone, searches(jobs, machines), strict=True))
            is_same &= all(one.states == many.states for one, many in pairs)
            more = fmean(len(many.started) - len(one.started) for one, many in pairs)
            gain = sum(one.time for one, _ in pairs) / sum(many.time for _, many in pairs)
            needed = fmean(len(one.started) for one in alone)
            planned = attempts_past_verdict(jobs) * (len(arms) - 1)
            rows.append([name, f"{needed:.0f}", f"{jobs} on {machines}", f"{more:.0f}", planned, f"{gain:.1f}×"])
            errors.append(more / planned)
    headers = ["Simulated", "Attempts with one slot", "Slots on machines", "More attempts", "The plan says", "As fast"]
    table(f"Attempts past the verdict, means of {trials} searches", headers, rows)
    target(is_same, "the number of slots changes no verdict")
    target(all(0.5 < error < 1.5 for error in errors), "the waste is within half of what the plan says")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["speed", "waste"])
    parser.add_argument("--tasks", type=int, default=60)
    parser.add_argument("--trials", type=int, default=20)
    arguments = parser.parse_args()
    if arguments.part != "speed":
        waste(arguments.trials)
    if arguments.part != "waste":
        speed(arguments.tasks)
    finish()


if __name__ == "__main__":
    main()
