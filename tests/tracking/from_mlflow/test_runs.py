"""Runs as sessions: from a store, and from what `search_runs` gives."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import mlflow
import pytest

import effortgate
from services import mlflow_server
from support import SONNET, cli, cli_json, log, write, write_csv

in_a_file = pytest.mark.parametrize("theirs", ["file"], indirect=True)


def sweep(theirs, tasks=4):
    """A parent for each effort, with a mean of its own. Low fails the first task, and costs half."""
    children = {}
    for effort, cost in (("high", 2), ("low", 1)):
        parent = theirs.run({"model": SONNET, "reasoning_effort": effort}, {"score": 0.123, "pass": 0.5})
        for task in range(tasks):
            metrics = {"score": float(effort == "high" or task > 0), "cost": cost}
            children[effort, task] = theirs.run({"task_id": task}, metrics, parent=parent, category="code")
    return children


def figures(comparison):
    (cell,) = comparison.cells
    return cell.control, cell.treatment, cell.n_tasks, cell.mean_control, cell.mean_treatment, cell.cost_ratio


def test_runs_read_alike_from_the_store_a_frame_and_its_csv(theirs):
    sweep(theirs)
    theirs.client.delete_run(theirs.run({"model": SONNET, "reasoning_effort": "low", "task_id": 1}, {"score": 0}))
    frame = mlflow.search_runs([theirs.id])
    frame.to_csv("runs.csv")
    for found in (theirs.compare(), effortgate.compare(frame), effortgate.compare("runs.csv")):
        assert figures(found) == ("high", "low", 4, 1, 0.75, pytest.approx(0.5))
        assert (found.cells[0].model, found.excluded, found.notices) == (SONNET, {}, [])
    assert all(part in theirs.compare()._repr_html_() for part in ("<svg", "low against high"))
    spelled_out = {"reward": "metrics.score", "task": "params.task_id"}
    for found in (theirs.compare(columns=spelled_out), effortgate.compare(frame, columns=spelled_out)):
        assert figures(found) == figures(theirs.compare())


def test_failed_and_unfinished_runs_are_losses_of_their_arm(theirs):
    for task, (status, metrics) in enumerate(
        [("FINISHED", {"reward": 1}), ("FAILED", {"reward": 0}), ("FAILED", {}), ("RUNNING", {"reward": 1})]
    ):
        theirs.run({"effort": "high", "task": task}, {"reward": 1})
        theirs.run({"effort": "low", "task": task}, metrics, status)
    found = theirs.compare()
    assert (found.excluded_by_arm["low"], found.cells[0].mean_treatment) == ({"no_reward": 2}, 0.5)
    assert "2 runs have no reward (1 " in found.warnings[0] and "1 not finished" in found.warnings[0]


def test_a_csv_whose_parents_alone_have_rewards_has_steps_for_children():
    runs = [
        {"run_id": f"p{n}", "params.effort": effort, "metrics.reward": n} for n, effort in enumerate(["low", "high"])
    ]
    runs += [{"run_id": f"c{n}", "tags.mlflow.parentRunId": f"p{n % 2}", "metrics.lines": 5} for n in range(4)]
    effortgate.import_(write_csv("runs.csv", runs), harness="mine")
    assert {(each.session_id, each.effort, each.reward) for each in effortgate.sessions()} == {
        ("p0", "low", 0),
        ("p1", "high", 1),
    }


def test_a_second_import_follows_what_changed(theirs):
    children = sweep(theirs, tasks=2)
    assert theirs.import_(harness="mine").new == 4
    assert (theirs.import_(harness="mine").unchanged, effortgate.sessions()[0].category) == (4, "code")
    theirs.client.log_metric(children["low", 0], "score", 0.5)
    theirs.client.update_run(children["low", 1], "RUNNING")
    theirs.client.delete_run(children["high", 0])
    result = theirs.import_(harness="mine")
    assert (result.new, result.updated, result.unchanged, result.removed) == (0, 2, 1, 1)
    assert {each.session_id: each.reward for each in effortgate.sessions()} == {
        children["low", 0]: 0.5,
        children["low", 1]: None,
        children["high", 1]: 1,
    }
    theirs.client.restore_run(children["high", 0])
    assert theirs.import_(harness="mine").forgotten == 1
    theirs.import_(harness="mine", replace=True)
    assert len(effortgate.sessions()) == 4


@in_a_file
def test_forget_takes_an_experiment_back_and_a_folder_does_not(theirs):
    sweep(theirs, tasks=1)
    theirs.claude_turn("traced")
    theirs.import_(harness="mine")
    effortgate.import_(write_csv("other.csv", [{"harness": "mine", "reward": 1}]))
    assert effortgate.forget(".", dry_run=True).sessions == 1
    assert cli_json("forget", "mlflow.db", "--mlflow-experiment", theirs.name)["sessions"] == 3
    assert (theirs.import_(harness="mine").forgotten, len(effortgate.sessions())) == (3, 1)


def test_an_old_folder_of_runs_is_told_how_to_be_read():
    write("mlruns/0/meta.yaml", "name: Default")
    Path("mlruns/.trash").mkdir()
    with pytest.raises(effortgate.InputError, match="migrate-filestore"):
        effortgate.compare("mlruns")


def test_a_tables_refusals_name_the_run(theirs):
    runs = [theirs.run({"effort": effort}, {"score": score}) for effort, score in (("low", 4), ("high", 5))]
    with pytest.raises(effortgate.InputError, match=f"{theirs.name}: run ({'|'.join(runs)}): reward .*--reward-scale"):
        theirs.compare()
    assert theirs.compare(reward_scale=(1, 5)).cells[0].mean_treatment == 0.75


@in_a_file
def test_the_experiment_is_asked_for_only_where_there_are_several(theirs, monkeypatch):
    sweep(theirs, tasks=2)
    assert effortgate.compare("mlflow.db").cells[0].n_tasks == 2
    other = theirs.client.create_experiment("other")
    with pytest.raises(effortgate.InputError, match=f"mlflow.db: name an experiment.*{theirs.name}.*other"):
        effortgate.compare("mlflow.db")
    with pytest.raises(effortgate.InputError, match=f"has no experiment .typo.*{theirs.name}"):
        effortgate.compare("mlflow.db", mlflow_experiments="typo")
    with pytest.raises(effortgate.InputError, match="report cannot replace it"):
        theirs.compare(output="mlflow.db")
    with pytest.raises(effortgate.InputError, match="no such MLflow database"):
        effortgate.compare("sqlite:///typo.db")
    assert not Path("typo.db").exists()

    theirs.id = other
    sweep(theirs, tasks=2)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db")
    both = ["--mlflow-experiment", theirs.name, "--mlflow-experiment", "other"]
    found = cli_json("compare", *both, "--vary", "mlflow_experiment", status=3)
    assert [{cell["control"], cell["treatment"]} for cell in found["cells"]] == [{theirs.name, "other"}] * 2


def test_effortgates_own_runs_read_as_the_sessions_that_they_are(mlflow, home):
    for task in range(3):
        for effort, reward in (("high", 1 / 3), ("low", 1 / 7)):
            log(effort=effort, reward=reward, cost=1, tags={"task": str(task)})
    effortgate.sync()
    found = effortgate.compare(mlflow_experiments="effortgate/sessions")
    assert found.cells == effortgate.compare().cells
    with pytest.raises(effortgate.InputError, match="own summaries"):
        effortgate.compare(mlflow_experiments="effortgate/arms")


@in_a_file
@pytest.mark.parametrize("revision", ["0584bdc529eb", "f00000000000"], ids=["older", "newer"])
def test_a_database_of_another_schema_is_read_and_left_as_it_was(theirs, revision):
    sweep(theirs, tasks=2)
    path = Path(shutil.copy("mlflow.db", "copy #1 é.db"))
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE alembic_version SET version_num = ?", (revision,))
    before = path.read_bytes(), path.stat().st_mtime_ns, sorted(Path().iterdir())
    assert effortgate.import_(path, harness="mine").new == 4
    assert (path.read_bytes(), path.stat().st_mtime_ns, sorted(Path().iterdir())) == before


MAKE_WITH_2_X = """
import sys, mlflow
mlflow.set_tracking_uri(sys.argv[1])
mlflow.set_experiment("old")
for effort in ("high", "low"):
    for task in range(3):
        with mlflow.start_run():
            mlflow.log_params({"effort": effort, "task": task})
            mlflow.log_metric("reward", effort == "high" or task > 0)
            mlflow.trace(lambda: None)()
mlflow.trace(lambda: None)()  # outside a run it may be an agent's, so its spans, which are artifacts, are read
"""


@pytest.mark.services
def test_a_server_and_a_file_of_mlflow_2_are_read_and_left_as_they_were(tmp_path, package_environment, configure):
    uv, python = Path(sys.executable).with_name("uv"), tmp_path / "old" / "bin" / "python"
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, tmp_path / "old"], check=True)
    packages = ["mlflow==2.22.2", "sqlalchemy<2.1", "setuptools<80", "opentelemetry-sdk<1.34"]
    subprocess.run([uv, "pip", "install", "-q", "--python", python, *packages], check=True, env=package_environment)
    with mlflow_server("sqlite:///mlflow.db", Path.cwd(), "--gunicorn-opts", "--timeout 300", python=python) as uri:
        subprocess.run([python, "-c", MAKE_WITH_2_X, uri], check=True, capture_output=True)
        before = Path("mlflow.db").read_bytes()
        done = cli("compare", uri, "--json", status=3)
        assert done.stderr == ""
        (served,) = json.loads(done.stdout)["cells"]
        configure(f"[mlflow]\nuri = '{uri}'\nexperiments = ['old']\nfeedback = 'quality'")
        assert [effortgate.sync().pulled for _ in range(2)] == [0, 0]
    (cell,) = cli_json("compare", "mlflow.db", status=3)["cells"]
    assert (cell["n_tasks"], cell["difference"], cell) == (3, pytest.approx(-1 / 3), served)
    assert "6 new" in cli("import", "mlflow.db", "--harness", "mine").stdout
    assert Path("mlflow.db").read_bytes() == before
