"""`compare` on a simulated table of 100,000 rows, beside a script that uses pandas and scipy's paired t-test."""

import csv
import json
import math
import random
import sys
import tempfile
from pathlib import Path

from common import finish, table, target
from timing import EFFORTGATE, Bench

TASKS = 50_000
ROUNDS = 3
MAX_SLOWDOWN = 5
MAX_MEGABYTES = 1024

PAIRED_T_TEST = """
import sys, pandas, scipy.stats
rewards = pandas.read_csv(sys.argv[1]).pivot_table(index="task", columns="effort", values="reward")
print((rewards["medium"] - rewards["high"]).mean(), scipy.stats.ttest_rel(rewards["medium"], rewards["high"]).pvalue)
"""


def write_results(path: Path) -> None:
    """Each task on two efforts. Tasks differ in difficulty, and medium passes a little less often."""
    rng = random.Random(0)
    chances = [rng.uniform(0.1, 1) for _ in range(TASKS)]
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["task", "category", "harness", "model", "effort", "reward", "cost_usd"])
        for effort, handicap, price in (("high", 0.0, 1.0), ("medium", 0.02, 0.6)):
            for task, chance in enumerate(chances):
                passed = int(rng.random() < chance - handicap)
                cost = round(price * rng.lognormvariate(0, 0.5), 6)
                writer.writerow([f"task-{task}", f"category-{task % 5}", "codex", "gpt-5.5", effort, passed, cost])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder).resolve())
        results = bench.folder / "results.csv"
        write_results(results)
        ours = (EFFORTGATE, "compare", results, "--json")
        theirs = (sys.executable, "-c", PAIRED_T_TEST, results)

        our_run = bench.once(*ours)
        (cell,) = json.loads(our_run.output.read_text())["cells"]
        their_run = bench.once(*theirs)
        their_difference = float(their_run.output.read_text().split()[0])
        our_seconds, their_seconds = bench.pair(lambda: bench.once(*ours), lambda: bench.once(*theirs), ROUNDS)

    rows = [
        ["effortgate compare", f"{our_seconds:.2f} s", f"{our_run.megabytes:.0f} MB"],
        ["pandas and scipy", f"{their_seconds:.2f} s", f"{their_run.megabytes:.0f} MB"],
    ]
    table(f"{2 * TASKS:,} rows", ["Program", "Time", "Peak memory"], rows)
    target(cell["n_tasks"] == TASKS and math.isclose(cell["difference"], their_difference), "both find one difference")
    slowdown = our_seconds / their_seconds
    target(slowdown <= MAX_SLOWDOWN, f"at most {MAX_SLOWDOWN}× as long: {slowdown:.2f}×")
    target(our_run.megabytes < MAX_MEGABYTES, "under 1 GB")
    finish()


if __name__ == "__main__":
    main()
