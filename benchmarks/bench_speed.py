"""The commands on a long history, each beside MLflow's client. It needs several GB of disk and about ten minutes."""

import json
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

from common import table
from simulated import write_table, write_transcript
from timing import EFFORTGATE, Bench, Measured

SMALL, LARGE = 20_000, 200_000
CLIENT_RUNS = 200

LOG_RUNS = """
import sys, time, mlflow
from mlflow.entities import Metric
client = mlflow.MlflowClient(sys.argv[1])
started = time.perf_counter()
for _ in range(int(sys.argv[2])):
    run = client.create_run("0", tags={"category": "triage", "model": "m", "effort": "low"}).info.run_id
    client.log_batch(run, [Metric("reward", 0.5, 0, 0), Metric("cost_usd", 1.0, 0, 0)])
    client.set_terminated(run)
print(time.perf_counter() - started)
"""
SEARCH_RUNS = """
import sys, mlflow
mlflow.set_tracking_uri(sys.argv[1])
print(len(mlflow.search_runs(experiment_names=["effortgate/sessions"])))
"""


ARMS = [word for effort in ("low", "medium", "high") for word in ("--arm", f"claude-code:claude-sonnet-4-6@{effort}")]
DEFINITION = ["--harness", "claude-code", "--model", "claude-sonnet-4-6", "--control", "high", "--treatment", "medium"]


def commands(sessions: Path, some_id: str) -> dict[str, Sequence[object]]:
    return {
        "import (a table)": ["import", sessions],
        "experiment start": [
            "experiment",
            "start",
            "past",
            *DEFINITION,
            "--category",
            "triage",
            "--since",
            "2026-02-01",
        ],
        "sync (the first)": ["sync"],
        "select (the first)": ["select", "--category", "code", *ARMS],
        "log": ["log", "--session-id", some_id, "--reward", "0.5"],
        "sync": ["sync"],
        "gate": ["gate"],
        "arms": ["arms"],
        "sessions --json": ["sessions", "--json"],
        "export": ["export", "-o", "sessions.csv"],
        "export (Parquet)": ["export", "-o", "sessions.parquet"],
        "report": ["report"],
        "trace": ["trace", some_id],
        "doctor": ["doctor"],
        "audit": ["audit"],
        "regrade": ["regrade"],
        "lessons report": ["lessons", "report"],
        "lessons review": ["lessons", "review"],
        "guard report": ["guard", "report"],
    }


def first_sync(bench: Bench, peer: Sequence[object]) -> None:
    """Medians of three rounds. Creating an empty store is MLflow's own work, and the client's rate leaves it out."""
    importing = ["import", bench.folder / f"{SMALL}.csv", "--no-sync"]

    def last_of(*steps: Sequence[object]) -> float:
        with tempfile.TemporaryDirectory(dir=bench.folder) as home:
            return [bench.once(EFFORTGATE, *words, "--home", home).seconds for words in steps][-1]

    client, creating, existing = [], [], []
    for _ in range(3):
        client.append(float(bench.once(*peer, CLIENT_RUNS).output.read_text()) / CLIENT_RUNS * SMALL)
        creating.append(last_of(importing, ["sync"]))
        existing.append(last_of(["sync"], importing, ["sync"]))
    bench.report("first `sync` of 20,000", "the client, at its rate over 200", median(creating), median(client), 50)
    bench.report("the same, into an empty store that exists", "the client", median(existing), median(client), 50)


def history(bench: Bench) -> None:
    results = {}
    for size in (SMALL, LARGE):
        sessions = write_table(bench.folder / f"{size}.csv", size)
        with sessions.open() as file:
            some_id = [next(file) for _ in range(2)][1].split(",")[0]
        home = ["--home", bench.folder / str(size), "--no-sync"]
        results[size] = {
            name: bench.once(EFFORTGATE, *words, *home) for name, words in commands(sessions, some_id).items()
        }
    growth = {name: large.seconds / results[SMALL][name].seconds for name, large in results[LARGE].items()}
    table(
        "From 20,000 to 200,000 sessions, one run each",
        ["Command", "20,000", "200,000", "Growth", "Memory at 200,000"],
        [
            [
                f"`{name}`",
                f"{results[SMALL][name].seconds:.2f} s",
                f"{m.seconds:.2f} s",
                f"{growth[name]:.1f}×",
                f"{m.megabytes:.0f} MB",
            ]
            for name, m in results[LARGE].items()
        ],
    )
    bench.checks.append((max(growth.values()) <= 12, "every command takes at most 12× the time at 200,000 sessions"))
    bench.checks.append((max(m.megabytes for m in results[LARGE].values()) < 1000, "every command stays under 1 GB"))

    small, large = bench.folder / str(SMALL), bench.folder / str(LARGE)
    peer = [sys.executable, "-c", LOG_RUNS, f"sqlite:///{bench.folder}/peer.db"]
    first_sync(bench, peer)

    def ours(home: Path, *words: object, given: str = "") -> Callable[[], Measured]:
        def measure() -> Measured:
            measured = bench.once(EFFORTGATE, *words, "--home", home, given=given)
            bench.settle(home)
            return measured

        return measure

    bench.once(
        EFFORTGATE, "experiment", "start", "open", *DEFINITION, "--category", "docs", "--home", large, "--no-sync"
    )
    event = json.dumps({"transcript_path": str(write_transcript(bench.folder / "hooked", 1, 300_000))})
    for work, measure, wanted in (
        ("`hook claude-code`", ours(small, "hook", "claude-code", given=event), 25),
        ("`log --reward`, at 200,000", ours(large, "log", "--harness", "h", "--model", "m", "--reward", "0.5"), 10),
        ("`select`, at 200,000", ours(large, "select", "--category", "code", *ARMS), 5),
    ):
        bench.report(
            work, "logging one run with the client", *bench.pair(measure, lambda: bench.once(*peer, 1), 5), wanted
        )
    search = median(
        bench.once(sys.executable, "-c", SEARCH_RUNS, f"sqlite:///{small}/mlruns/mlflow.db").seconds for _ in range(3)
    )
    for name in ("gate", "arms"):
        bench.report(
            f"`{name}`, at 20,000",
            "`mlflow.search_runs`",
            median(ours(small, name)().seconds for _ in range(5)),
            search,
            15,
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder).resolve())
        history(bench)
    bench.conclude()


if __name__ == "__main__":
    main()
