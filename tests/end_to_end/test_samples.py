"""The public samples, against the values that come with them."""

import json

import pytest

import effortgate
from support import runs_in


def test_transcripts_give_the_expected_values_and_mlflow_reads_them_back(samples, mlflow):
    assert effortgate.import_(samples / "transcripts").skipped == []
    effortgate.sync()
    sessions = {session.session_id: session.model_dump() for session in effortgate.sessions()}
    runs = {run.data.tags["session_id"]: run.data for run in runs_in(mlflow)}
    expected = json.loads((samples / "expected.json").read_text())["transcripts"].values()
    assert len(sessions) == len(runs_in(mlflow)) == len(expected)
    for values in expected:
        session, run = sessions[values["session_id"]], runs[values["session_id"]]
        assert {key: session[key] for key in values} == values
        for key, value in values.items():
            assert (run.metrics[key] if key.endswith("_tokens") else run.tags[key]) == (
                "unknown" if value is None else value
            )


def test_cost_agrees_with_ccusage(samples):
    session = effortgate.log(transcript=samples / "transcripts/claude-code/pomodoro.jsonl")
    assert session.cost_usd == pytest.approx(0.7878, abs=1e-4)


def test_journals_have_the_expected_deliverables(samples):
    for name, count in json.loads((samples / "expected.json").read_text())["journal_deliverables"].items():
        grade = effortgate.grade(samples / "journals" / name)
        assert (None if grade.grade is None else len(grade.deliverables)) == count, name


def test_effort_runs_read_out_as_published(samples):
    assert effortgate.import_(samples / "effort_runs.csv").new == 449
    for model, treatment, verdict in [
        ("gemini-3-pro-preview", "low", "worse"),
        ("gemini-3-flash-preview", "minimal", "worse"),
        ("claude-4.5-opus", "low", "inconclusive"),
        ("gpt-5.2", "low", "inconclusive"),
        ("gpt-oss-120b", "low", "inconclusive"),
    ]:
        effortgate.experiment_start(
            model,
            harness="openrouter-api",
            models=model,
            control="high",
            treatments=treatment,
            pool=True,
            since="2026-01-01",
        )
        readout = effortgate.gate(model)
        assert (readout.cells[0].verdict, readout.retrospective, readout.design) == (verdict, True, "observational")


def test_effort_runs_keep_the_slow_arms_last_tasks(samples):
    effortgate.import_(samples / "effort_runs.csv")
    arms = {"control": "high", "treatments": "xhigh"}
    effortgate.experiment_start("x", harness="openrouter-api", models="gpt-5.2", pool=True, since="2026-01-01", **arms)
    (cell,) = effortgate.gate("x").cells
    assert (cell.paired, cell.n_tasks, cell.verdict) == (True, 30, "inconclusive")
    assert (cell.difference, cell.low, cell.high) == pytest.approx((-0.0333, -0.2264, 0.1597), abs=5e-5)
    assert cell.cost_ratio == pytest.approx(1.143, abs=5e-4)
