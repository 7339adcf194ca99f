import sqlite3
from collections import Counter

import msgspec
import pytest

import effortgate
from effortgate.tracking.importing.inputs import as_inputs, reading_options
from effortgate.tracking.importing.reading import read_sessions
from effortgate.tracking.sessions.settings import Settings
from effortgate.workspace.opening import open_workspace
from support import reply, write

TABLE = """task,model,effort,effort_source,status,reward,cost,input_tokens,output_tokens,start,end,seconds,who
a,openai/GPT-5.5,low,,,0.5,2,,,,2026-03-01,3,Zoë
b,openai/GPT-5.5,low,,,1,3,,,,2026-03-02,,
b,gpt-5.5,high,hint,,1,,1000,10,,,,
c,gpt-5.5,high,,infra_failure,0,1,,,,,,
d,,,,timeout,,,,,2026-03-01,2026-03-02,,
"""


def read(inputs, **options):
    return read_sessions(as_inputs(inputs), reading_options(**options), Settings())


def without_row_ids(sessions):
    return sorted(repr(msgspec.structs.replace(session, session_id="")) for session in sessions)


@pytest.mark.parametrize("join", [False, True])
def test_it_gives_the_sessions_that_import_would_and_makes_no_home(join, home):
    write("in/t.csv", TABLE)
    write("in/u-copy.csv", TABLE)
    write("in/v-longer.csv", TABLE + "e,m,,,,1,,,,,,,\n")
    write("in/s.jsonl", [reply("s", "m1")])
    write("in/rewards.csv", "session_id,reward\ns,1\n")
    write("in/twice.csv", "session_id,model,reward,cost\nx,m,1,\nx,m,,2\n")
    reading = read("in", category="code", join=join)
    assert not home.exists()
    effortgate.import_("in", category="code", join=join)
    effortgate.export("out.csv")
    with open_workspace(None) as workspace:
        stored = without_row_ids(workspace.ledger.briefs())
    assert len(stored) == (8 if join else 13)
    assert without_row_ids(reading.sessions) == stored == without_row_ids(read("out.csv").sessions)


def test_a_table_is_read_without_any_ledger(monkeypatch):
    monkeypatch.delattr(sqlite3, "connect")
    reading = read([write("t.csv", TABLE), write("u.csv", "session_id,model,reward\nx,m,1\n"), write("v.csv", "")])
    assert (len(reading.sessions), len(reading.refused_files)) == (6, 1)


def test_refused_rows_keep_their_arm_and_a_refused_file_is_named():
    write("t.csv", "model,reward,cost\nm-low,1,1\nm-low,x,1\nm-high,1\n")
    write("u.csv", "model,reward\nm,4\nm,5\n")
    reading = read(["t.csv", "u.csv"], split_effort=True)
    assert [(row.model, row.effort) for row in reading.refused_rows] == [("m", "low"), ("m", "high")]
    assert [notice.path for notice in reading.refused_files] == ["u.csv"]
    assert (len(reading.sessions), len(reading.notices)) == (1, 3)


@pytest.mark.parametrize(
    ("name", "options", "arms", "tasks"),
    [
        ("benchmarks/swe_bench.csv", {}, 8, 500),
        ("benchmarks/nested_results.json", {"columns": {"task": "puzzleId"}, "split_effort": True}, 5, 30),
        (
            "benchmarks/judged_scores.jsonl",
            {"columns": {"reward": "consensus_score"}, "reward_scale": "0:2", "split_effort": True},
            4,
            155,
        ),
    ],
)
def test_published_results_read_as_they_are(name, options, arms, tasks, samples):
    reading = read(samples / name, **options)
    assert reading.notices == []
    rewarded = [session for session in reading.sessions if session.reward is not None]
    assert list(Counter((session.model, session.effort) for session in rewarded).values()) == [tasks] * arms
    assert len({session.tags["task"] for session in rewarded}) == tasks
