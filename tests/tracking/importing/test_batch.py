from pathlib import Path

import pandas as pd
import pytest

import effortgate
from effortgate.tracking.importing import batch, reading_ahead
from support import at, only_session, reply, write


def categories():
    return {session.session_id: session.category for session in effortgate.sessions()}


def test_a_linked_folder_is_followed_once_and_a_link_back_up_is_not():
    write("elsewhere/s.jsonl", [reply("s", "m1")])
    write("logs/t.csv", "model,reward\nm,1\n")
    write("beside.csv", "model,reward\nother,1\n")
    for name, target in {"one": "../elsewhere", "two": "../elsewhere", "up": "..", "self": "self"}.items():
        Path("logs", name).symlink_to(target)
    Path("elsewhere/back").symlink_to("../logs")
    result = effortgate.import_("logs")
    assert (result.new, result.skipped, result.warnings) == (2, [], [])


def test_importing_a_path_again_corrects_its_category_and_a_wider_import_only_fills_gaps():
    write("logs/shop/a.jsonl", [reply("a", "m1")])
    write("logs/shop/t.csv", "session_id,model,category\nb,m,\nc,m,own\n")
    write("logs/d.jsonl", [reply("d", "m2")])
    effortgate.import_("logs/shop", category="traige")
    effortgate.import_("logs/shop", category="triage")
    effortgate.import_("logs", category="misc")
    assert categories() == {"a": "triage", "b": "triage", "c": "own", "d": "misc"}


def test_a_better_reader_reads_unchanged_transcripts_again_but_not_tables(monkeypatch):
    paths = [write("s.jsonl", [reply("s", "m1"), "cut"]), write("t.csv", "model,reward\nm-high,1\n")]
    assert len(effortgate.import_(paths).warnings) == 2
    assert effortgate.import_(paths).warnings == []
    monkeypatch.setattr(batch, "reading_version", lambda: "better")
    assert [warning.path for warning in effortgate.import_(paths).warnings] == ["s.jsonl"]


def test_a_dataframe_imports_like_its_csv():
    columns = {"model": "m", "passed": [True, False], "cost": [0.1, None], "date": [at(), pd.NaT]}
    frame = pd.DataFrame(columns, index=pd.Index(["a", "b"], name="task")).astype({"cost": "float32"})
    assert effortgate.import_(frame).new == 2
    session = only_session(tags={"task": "a"})
    assert (session.reward, session.cost_usd, session.ended_at) == (1, 0.1, at())
    frame.to_csv("t.csv")
    assert effortgate.import_([frame, "t.csv"]).unchanged == len(effortgate.sessions()) == 2
    assert effortgate.import_(pd.DataFrame({"a": [1]})).skipped[0].path == "DataFrame"
    with pytest.raises(effortgate.InputError, match="neither a path"):
        effortgate.import_([{"reward": 1}])


def test_reading_ahead_in_other_processes_finds_the_same(tmp_path, monkeypatch):
    write("logs/s.jsonl", [reply("s", "m1"), "cut"])
    write("logs/t.csv", "model,reward\nm,1\nm,x\n")
    write("logs/other.json", "{}")
    write("logs/trial/result.json", '{"id": "t", "task_name": "a", "verifier_result": {"rewards": {"reward": 1}}}')
    alone = effortgate.import_("logs", home=tmp_path / "alone")
    monkeypatch.setattr(reading_ahead, "PARALLEL_FROM_BYTES", 0)
    monkeypatch.setattr(reading_ahead.threading, "active_count", lambda: 1)
    assert effortgate.import_("logs") == alone
    assert effortgate.sessions() == effortgate.sessions(home=tmp_path / "alone")
