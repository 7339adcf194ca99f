"""`compare` on an MLflow experiment, beside MLflow's own search for its runs or traces."""

import argparse
import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from common import table
from timing import EFFORTGATE, Bench, Measured

sys.path.append(str(Path(__file__).parents[1] / "tests"))

SIZES = {"runs": 5000, "traces": 2000}
LEAST_SPEED = 0.667
"""Beside the search: it may take one and a half times as long."""
FIRST_TASKS = 2
MARK = "COPY-NUMBER"
MAKE = f"""
import mlflow
from mlflow.genai import evaluate, scorer

@scorer
def correct(outputs):
    return outputs.startswith("right")

mlflow.set_tracking_uri("sqlite:///first.db")
for effort, cost in (("high", 0.4), ("low", 0.1)):
    mlflow.set_experiment("runs")
    for task in range({FIRST_TASKS}):
        with mlflow.start_run():
            mlflow.log_params(dict(model="gpt-5.5", effort=effort, task=f"{MARK}-{{task}}", temperature=1))
            mlflow.log_metrics(dict(score=effort == "high" or task, cost=cost, input_tokens=3000, output_tokens=100))

    @mlflow.trace
    def predict(question, task):
        with mlflow.start_span("model", span_type="LLM") as span:
            span.set_inputs(question)
            usage = dict(input_tokens=3000, output_tokens=100, total_tokens=3100)
            span.set_attributes({{"mlflow.llm.model": "gpt-5.5", "mlflow.chat.tokenUsage": usage}})
        return ("right " if effort == "high" or task else "wrong ") * 200

    mlflow.set_experiment("traces")
    with mlflow.start_run():
        mlflow.log_param("effort", effort)
        data = [dict(inputs=dict(question="{MARK} " + "word " * 400, task=task)) for task in range({FIRST_TASKS})]
        evaluate(data=data, predict_fn=predict, scorers=[correct])
"""
SEARCH = """
import sys, mlflow
uri, kind, count = sys.argv[1:]
mlflow.set_tracking_uri(uri)
ids = [mlflow.get_experiment_by_name(kind).experiment_id]
assert len(mlflow.search_runs(ids) if kind == "runs" else mlflow.search_traces(locations=ids)) == int(count)
"""
_IDS = {"runs": ("run_uuid",), "traces": ("request_id", "trace_id", "assessment_id")}
_FIRST = {
    "runs": "SELECT run_uuid FROM params WHERE key = 'task'",
    "traces": "SELECT request_id FROM trace_info",
}


def multiply(path: Path, kind: str, count: int) -> None:
    """MLflow would take an hour to log so many. Its rows are copied, with other ids, times and tasks."""
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(f"CREATE TEMP TABLE first AS {_FIRST[kind]}")
        db.execute("CREATE TEMP TABLE copies (n)")
        db.executemany("INSERT INTO copies VALUES (?)", [(n,) for n in range(1, count // (2 * FIRST_TASKS))])
        for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            columns = [row[1] for row in db.execute(f"PRAGMA table_info({name})")]
            if key := next((column for column in _IDS[kind] if column in columns), None):
                cells = ", ".join(_copied(column, kind) for column in columns)
                listed = ", ".join(f'"{column}"' for column in columns)
                db.execute(f"INSERT INTO {name} ({listed}) SELECT {cells} FROM {name}, copies WHERE {key} IN first")


def _copied(column: str, kind: str) -> str:
    if column in _IDS[kind]:
        return f"substr({column}, 1, length({column}) - 6) || printf('%06x', n)"
    if column in ("start_time", "end_time", "timestamp_ms"):
        return f"{column} - 1000 * n"
    return f'iif(typeof("{column}") = \'text\', replace("{column}", \'{MARK}\', n), "{column}")'


def store_of(bench: Bench, times: float) -> Path:
    path = Path(shutil.copy(bench.folder / "first.db", bench.folder / f"{times:g}.db"))
    for kind, count in SIZES.items():
        multiply(path, kind, round(count * times))
    return path


def compare(bench: Bench, uri: str, kind: str, count: int) -> Measured:
    measured = bench.once(EFFORTGATE, "compare", uri, "--mlflow-experiment", kind, "--json")
    (cell,) = json.loads(measured.output.read_text())["cells"]
    if (cell["n_tasks"], cell["difference"]) != (count // 2, -0.5):
        raise SystemExit(f"compare misread {count:,} {kind}: {cell}")
    return measured


def main() -> None:
    from services import mlflow_server

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="A share of the sizes, for a quick look.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        bench.environment["MLFLOW_MODEL_CATALOG_URI"] = ""
        bench.once(sys.executable, "-c", MAKE)
        usual, large = (f"sqlite:///{store_of(bench, times * arguments.scale)}" for times in (1, 10))
        sizes = {kind: round(count * arguments.scale) for kind, count in SIZES.items()}
        memory = []
        with mlflow_server(usual, bench.folder) as server, mlflow_server(large, bench.folder) as large_server:
            for way, uri, large_uri in (("an `mlflow.db`", usual, large), ("a server", server, large_server)):
                for kind, count in sizes.items():
                    ours = partial(compare, bench, uri, kind, count)
                    theirs = partial(bench.once, sys.executable, "-c", SEARCH, uri, kind, count)
                    work = f"{count:,} {kind} from {way}"
                    times = bench.pair(ours, theirs, arguments.rounds)
                    bench.report(f"`compare`, {work}", f"`mlflow.search_{kind}`", *times, LEAST_SPEED)
                    less, more = ours().megabytes, compare(bench, large_uri, kind, 10 * count).megabytes
                    memory.append([work, f"{less:.0f} MB", f"{more:.0f} MB", f"{more / less:.1f}×"])
                    bench.checks.append((more <= 10 * less, f"{work}: memory grows no faster than the rows"))
        table("Memory of `compare`", ["Reading", "Peak", "At ten times as many", "Growth"], memory)
        bench.conclude()


if __name__ == "__main__":
    main()
