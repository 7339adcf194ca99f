"""Each released format's simulated home, in tests/fixtures, opens whole. A fixture is never regenerated."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

import effortgate
from support import log, only_session, prompt, reply, runs_in, write

FIXTURES = sorted((Path(__file__).parents[1] / "fixtures").glob("format-*"))


@pytest.fixture(params=FIXTURES, ids=lambda folder: folder.name)
def expected(request, home):
    shutil.copytree(request.param, home)
    for packed in home.glob("mlruns/*.gz"):
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    return json.loads((home / "expected.json").read_text())


@pytest.mark.parametrize("lost", [None, "ledger.db"])
def test_everything_reads_as_it_did(expected, home, lost):
    if lost:
        (home / "mlruns" / lost).unlink()
        assert effortgate.sync().pulled == len(expected["sessions"])
    for session, was in zip(effortgate.sessions(), expected["sessions"], strict=True):
        assert session.model_dump(mode="json", include=set(was)) == was
    for readout, was in zip(effortgate.gate(), expected["gates"], strict=True):
        verdicts = [cell.verdict for cell in readout.cells]
        assert readout.model_dump(mode="json", include=set(was)) | {"verdicts": verdicts} == was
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
