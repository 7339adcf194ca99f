"""Each released format's simulated home, in tests/fixtures, opens whole. A fixture is never regenerated.

`expected.json` holds the answers of the program that wrote the home.
"""

import gzip
import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

import effortgate
from effortgate.tracking.ledger.database import connect
from effortgate.workspace.damage import damaged_rows
from support import EFFORTGATE, log, only_session, prompt, reply, runs_in, write

FIXTURES = sorted((Path(__file__).parents[1] / "fixtures").glob("format-*"))
MAPPINGS = (".tags", ".rewards", ".excluded")
"""Their keys are data, so none may be added."""
WORTH_TRYING = {"command": "effortgate tune --control codex:gpt-5.5@low --budget 100", "cost_usd": 0.008}
"""0.2.0 advised testing what its own replay had tested. Only this arm is left, if all its experiments are read."""
BEST_GUESS = "The best guess, which is no verdict, is high, whatever a failure costs you."
"""0.2.0 made none for the replay that ran out of money."""


@pytest.fixture(params=FIXTURES, ids=lambda folder: folder.name)
def expected(request, home):
    shutil.copytree(request.param, home)
    for packed in home.glob("mlruns/*.gz"):
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    answered = json.loads((home / "expected.json").read_text())
    for spent in answered.get("spend", ()):
        spent["worth_trying"] = WORTH_TRYING
    for readout in answered["gates"]:
        if "--budget" in readout.get("next_step", ""):
            readout["next_step"] = f"{BEST_GUESS} {readout['next_step']}"
    return answered


def answers(at):
    """What the home says today, under the names of `expected.json`. `at` is when the release was asked."""
    results = {
        "sessions": effortgate.sessions(),
        "deleted": [session for session in effortgate.sessions(deleted=True) if session.deleted],
        "gates": effortgate.gate(at=at),
        "experiment_list": effortgate.experiment_list(),
        "arms": effortgate.arms(),
        "spend": [effortgate.spend()],
        "lessons_report": effortgate.lessons_report(),
        "guard_report": effortgate.guard_report(),
        "audit": [effortgate.audit()],
    }
    found = {name: [result.model_dump(mode="json") for result in each] for name, each in results.items()}
    for readout in found["gates"]:
        readout["verdicts"] = [cell["verdict"] for cell in readout["cells"]]
    return found


def differences(was, now, path=""):
    """Fields may have been added since, and another machine's sums may differ in their last digits."""
    if path.endswith(".worth_trying") or (path.endswith(".next_step") and was and now.endswith(was)):
        return  # spending now leads to `tune`, and a best guess may come before a replay's way on
    if isinstance(was, dict) and isinstance(now, dict) and not path.endswith(MAPPINGS):
        for name in was:
            yield from differences(was[name], now.get(name, "missing"), f"{path}.{name}")
    elif isinstance(was, list) and isinstance(now, list) and len(was) == len(now):
        for index, pair in enumerate(zip(was, now, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif now != (pytest.approx(was, rel=1e-9) if isinstance(was, float) else was):
        yield f"{path} was {was!r}, and is {now!r}"


@pytest.mark.parametrize("lost", [None, "ledger.db", "mlflow.db"])
def test_everything_reads_as_it_did(expected, home, lost):
    stored = len(expected["sessions"]) + len(expected.get("deleted", ()))
    if lost:
        (home / "mlruns" / lost).unlink()
        synced = effortgate.sync()
        assert (synced.pulled if lost == "ledger.db" else synced.pushed, synced.pending) == (stored, 0)
    asked_at = expected.pop("at", None)
    assert list(differences(expected, answers(asked_at))) == []
    assert effortgate.guard_verify(session_id="long-task").ok
    assert [lesson.status for lesson in effortgate.lessons_report()] == ["probation"]


def test_work_goes_on_where_it_stopped(expected, home):
    from mlflow import MlflowClient

    resumed = [prompt("resumed", 5), reply("resumed", "m1", 6, output=40), reply("resumed", "m2", 7, output=7)]
    effortgate.import_(write("resumed.jsonl", resumed))
    assert only_session(session_id="resumed").output_tokens == 7
    assert log("late").reward == 0.25
    assert effortgate.sync().pending == 0
    assert len(runs_in(MlflowClient(f"sqlite:///{home}/mlruns/mlflow.db"))) == len(expected["sessions"]) + 2


def schema_of(path):
    with closing(sqlite3.connect(path)) as db:
        columns = "SELECT m.name, c.name, c.type FROM sqlite_master m LEFT JOIN pragma_table_info(m.name) c"
        return sorted(db.execute(columns), key=str)


def test_a_migrated_ledger_is_like_a_new_one_and_has_no_damage(expected, home, tmp_path, caplog):
    effortgate.sessions()
    effortgate.sessions(home=tmp_path / "new")
    assert schema_of(home / "mlruns/ledger.db") == schema_of(tmp_path / "new/mlruns/ledger.db")
    with closing(connect(home / "mlruns/ledger.db")) as db:
        assert damaged_rows(db, thorough=True) == []
    assert "damaged" not in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("part", ["rows", "file"])
def test_a_ledger_that_was_damaged_before_the_upgrade_is_repaired(expected, home, part):
    ledger = home / "mlruns/ledger.db"
    if part == "file":
        ledger.write_bytes(ledger.read_bytes()[:-20_000])
    else:
        with closing(sqlite3.connect(ledger)) as db, db:
            db.execute("UPDATE sessions SET record = 7 WHERE id = 1")
            db.execute("UPDATE sessions SET session_id = CAST(x'c328' AS TEXT) WHERE id = 2")
            db.execute("UPDATE sessions SET derived = 'x' WHERE id = 3 OR state = 'deleted'")
    with pytest.raises(effortgate.StoreError, match="doctor --repair"):
        effortgate.sessions()
    assert effortgate.doctor(repair=True).repairs
    asked_at = expected.pop("at", None)
    assert list(differences(expected, answers(asked_at))) == []


def test_a_second_sync_in_another_process_writes_nothing(expected, home):
    effortgate.sync()
    before = (home / "mlruns" / "mlflow.db").read_bytes()
    subprocess.run([EFFORTGATE, "sync"], check=True)
    assert (home / "mlruns" / "mlflow.db").read_bytes() == before
