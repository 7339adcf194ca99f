"""`forget` removes sessions everywhere, and they stay removed until someone asks for them."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from mlflow.entities import ViewType

import effortgate
from effortgate.cli.root import root
from effortgate.hooks.intake import Note, log_note
from effortgate.workspace.opening import open_workspace
from support import PARENT, history, log, only_session, prompt, reply, runs_in, write, write_csv

SECRET = "a-secret-value"


def ids(**filters):
    return sorted(session.session_id for session in effortgate.sessions(deleted=True, **filters))


def every_run(mlflow):
    return mlflow.search_runs([mlflow.get_experiment_by_name("effortgate/sessions").experiment_id], "", ViewType.ALL)


def transcript(name="s", **more):
    return write(f"logs/{name}.jsonl", [prompt(name, **more), reply(name, f"{name}-1", **more)])


@pytest.fixture
def other(mlflow, tmp_path):
    """A second home, which reaches this one's store through MLflow's client."""
    folder = tmp_path / "other"
    write(folder / "effortgate.toml", f"tracking_uri = {json.dumps(mlflow.tracking_uri)}")
    return folder


def test_a_session_leaves_no_trace_in_either_file(home, mlflow):
    log("kept", reward=1)
    log("s", reward=0, tags={"key": SECRET})
    effortgate.log(transcript=transcript(cwd=f"/{SECRET}", gitBranch=SECRET))
    effortgate.sync()
    assert effortgate.forget(session_id="s", dry_run=True).sessions == 1
    assert ids() == ["kept", "s"]

    assert effortgate.forget(session_id="s").sessions == 1
    assert effortgate.sync() == effortgate.SyncResult(pushed=0, pulled=0, pending=0)
    assert effortgate.import_("logs").forgotten == 1
    assert (ids(), [run.data.tags["session_id"] for run in every_run(mlflow)]) == (["kept"], ["kept"])
    assert [path for path in home.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()] == []
    assert effortgate.forget(session_id="s").sessions == 0
    assert effortgate.doctor(repair=True).repairs == []


def test_nothing_automatic_brings_a_session_back(home, mlflow):
    effortgate.import_(path := transcript())
    effortgate.export("backup.jsonl")
    effortgate.forget(path)
    write(path, [prompt("s"), reply("s", "s-1"), reply("s", "s-2", 2)])
    for _ in range(2):
        with open_workspace(home) as workspace:
            assert log_note(workspace.home, workspace.ledger, Note(str(path))) is None
        imported = effortgate.import_(["logs", "backup.jsonl"])
        assert (imported.new, imported.updated, imported.forgotten) == (0, 0, 1)
        effortgate.sync(full=True)
        assert (ids(), effortgate.spend().total_usd) == ([], 0)
        (home / "mlruns/ledger.db").unlink()
        effortgate.sync()


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_file_gives_its_own_sessions_also_once_it_is_gone(has_ids):
    for name in ("a", "a-too"):
        rows = [
            {"harness": "h", "model": name, "reward": 1} | ({"session_id": name + n} if has_ids else {}) for n in "12"
        ]
        effortgate.import_(write_csv(f"{name}.csv", rows))
    Path("a.csv").rename("moved.csv")
    assert effortgate.forget("a.csv").sessions == 2
    assert effortgate.import_("moved.csv").forgotten == 2
    assert [session.model for session in effortgate.sessions()] == ["a-too"] * 2


def test_a_folder_gives_what_was_imported_and_what_was_logged():
    effortgate.import_(transcript("imported"))
    effortgate.log(transcript=transcript("logged"))
    transcript("never-stored")
    log("elsewhere")
    assert (effortgate.forget("logs").sessions, ids()) == (2, ["elsewhere"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to forget"),
        ([""], "empty"),
        (["--session-id", "one", "--session-id", "typo"], "no session has the id 'typo'"),
        (["history.csv", "typo.csv"], "no session of this home came from typo.csv"),
        (["--session-id", "history"], "several session ids start with"),
    ],
)
def test_a_mistake_removes_nothing(arguments, message):
    history({"high": [1, 0]})
    log("one")
    done = CliRunner().invoke(root, ["forget", *arguments])
    assert (done.exit_code != 0, message in f"{done.output} {done.exception}", len(ids())) == (True, True, 3)


def test_the_command_counts():
    history({"high": [1, 0]})
    assert json.loads(CliRunner().invoke(root, ["forget", "history.csv", "--dry-run", "--json"]).output) == {
        "sessions": 2
    }
    assert CliRunner().invoke(root, ["forget", "history.csv"]).output == "Forgot 2 sessions.\n"
    assert "2 forgotten sessions stay out" in CliRunner().invoke(root, ["import", "history.csv"]).output


def test_a_fork_is_not_billed_for_a_forgotten_parent():
    effortgate.import_(transcript("parent"))
    effortgate.forget(session_id="parent")
    effortgate.import_(
        write("fork.jsonl", [prompt("fork"), reply("fork", "parent-1"), reply("fork", "own", 9, output=7)])
    )
    assert only_session().output_tokens == 7


def test_a_reward_that_waits_can_be_forgotten():
    effortgate.log(session_id="typo", reward=1)
    assert effortgate.forget(session_id="typo").sessions == 1
    assert log("typo").reward is None


def test_what_was_logged_under_its_assignment_goes_too(home, mlflow):
    assignment = effortgate.select(category="triage", arms=PARENT).assignment
    effortgate.log(assignment=assignment, reward=1, tags={"key": SECRET})
    effortgate.sync()
    log("s", assignment=assignment)
    effortgate.sync()
    assert effortgate.forget(session_id="s").sessions == 1
    effortgate.sync()
    assert (every_run(mlflow), SECRET.encode() in (home / "mlruns/ledger.db").read_bytes()) == ([], False)


@pytest.mark.parametrize("is_synced_between", [True, False])
def test_logging_it_again_begins_it_anew(mlflow, other, is_synced_between):
    log("s", reward=0, tags={"key": SECRET})
    effortgate.sync()
    effortgate.sync(home=other)
    effortgate.forget(session_id="s")
    if is_synced_between:
        effortgate.sync()
    with pytest.raises(effortgate.NotFoundError, match="was forgotten"):
        effortgate.log(session_id="s", reward=1)
    log("s", cost=2)
    effortgate.log(session_id="s", effort="low")
    for full in (False, True):
        effortgate.sync(full=full)
        effortgate.sync(full=full, home=other)
        for session in (only_session(), only_session(home=other)):
            assert (session.reward, session.tags, session.cost_usd, session.effort) == (None, {}, 2, "low")
        assert [run.data.tags.get("key") for run in every_run(mlflow)] == [None]


def test_other_homes_follow_even_one_that_wrote_meanwhile(mlflow, other):
    for name in ("s", "deleted", "kept"):
        log(name, tags={"key": SECRET} if name != "kept" else {})
    effortgate.sync()
    mlflow.delete_run(next(run.info.run_id for run in runs_in(mlflow) if run.data.tags["session_id"] == "deleted"))
    effortgate.sync(home=other)
    effortgate.forget(session_id=["s", "deleted"], home=other)
    effortgate.log(session_id="s", reward=1)
    effortgate.sync()
    assert effortgate.sync(home=other).pending == 0
    assert [run for run in every_run(mlflow) if SECRET in str(run.data.tags)] == []
    assert effortgate.sync().pulled == 2
    assert (ids(), ids(home=other), len(runs_in(mlflow))) == (["kept"], ["kept"], 1)


def test_an_old_backup_of_mlflow_does_not_bring_it_back(home, mlflow):
    log("s")
    effortgate.sync()
    shutil.copy(home / "mlruns/mlflow.db", "backup.db")
    effortgate.forget(session_id="s")
    effortgate.sync()
    shutil.copy("backup.db", home / "mlruns/mlflow.db")
    effortgate.sync()
    assert (ids(), every_run(mlflow)) == ([], [])
