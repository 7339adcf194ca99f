"""Which sessions the rows of a table are: each counts once, however its file is copied, revised or read again."""

import gzip
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

import effortgate
from support import write

RUNS = "task,model,effort,reward\na,m,high,1\nb,m,high,0\nb,m,high,0\n"


def results():
    return sorted((s.tags.get("task"), s.model, s.effort, s.reward) for s in effortgate.sessions())


def counts(result):
    return result.new, result.updated, result.unchanged


def passes(count, total=5):
    return "model,reward\n" + "m,1\n" * count + "m,0\n" * (total - count)


def test_different_files_are_different_tables_until_they_are_joined():
    paths = [write(f"{count}.csv", passes(count)) for count in (1, 2, 3)]
    result = effortgate.import_(paths)
    assert (result.new, len(result.warnings)) == (15, 2)
    assert "--join" in result.warnings[0].reason
    for _ in range(2):
        effortgate.import_(paths, join=True)
        assert sorted(s.reward for s in effortgate.sessions()) == [0] * 4 + [1] * 3


def test_a_longer_export_joins_the_shorter():
    effortgate.import_(write("march.csv", RUNS))
    assert counts(effortgate.import_(write("april.csv", RUNS + "c,m,high,1\n"), join=True)) == (1, 0, 3)


@pytest.mark.parametrize(
    "revised",
    [
        "task,model,effort,reward,cost\nb,m,high,0,2\na,m,high,1,1\nb,m,high,0,3\n",
        "model,effort,reward,task,harness\nm,high,1,a,h\nm,high,0,b,h\nm,high,0,b,h\n",
        "session_id,task,model,effort,reward\nx,a,m,high,1\ny,b,m,high,0\nz,b,m,high,0\n",
        RUNS.replace("a,m,high,1", "a,m,high,0.5") + "c,m,high,1\n",
        RUNS.replace("a,m,high,1", "a,m,high,"),
        RUNS.replace(",m,", ",other,"),
    ],
    ids=["column", "harness", "ids", "result", "emptied", "name"],
)
def test_a_revised_table_gives_what_it_would_in_a_fresh_home(revised, tmp_path, monkeypatch):
    effortgate.import_(write("t.csv", RUNS))
    assert effortgate.import_(write("t.csv", revised)).warnings == []
    assert effortgate.import_(write("copy.csv", revised)).new == 0
    after_revision = results()
    monkeypatch.setenv("EFFORTGATE_HOME", str(tmp_path / "fresh"))
    effortgate.import_("t.csv")
    assert after_revision == results()


def test_another_run_saved_over_a_table_does_not_swallow_the_rows_that_ended_alike():
    effortgate.import_(write("t.csv", "task,reward\na,1\nb,1\n"), set_fields={"effort": "high"})
    result = effortgate.import_(write("t.csv", "task,reward\na,1\nb,0\n"), set_fields={"effort": "low"})
    assert (result.new, len(results()), "still count" in result.warnings[0].reason) == (2, 4, True)


def test_equal_files_with_other_supplied_values_are_other_tables_and_a_slip_can_be_corrected():
    content = "task,reward\na,1\nb,1\nc,oops\n"
    effortgate.import_(write("high.csv", content), set_fields={"effort": "low"})
    effortgate.import_("high.csv", set_fields={"effort": "high"})
    effortgate.import_(write("low.csv", content), set_fields={"effort": "low"})
    assert [(task, effort) for task, _, effort, _ in results()] == [(t, e) for t in "ab" for e in ("high", "low")]


def test_a_run_that_was_saved_over_is_pointed_out_and_can_be_brought_back():
    effortgate.import_(write("t.csv", passes(1)))
    assert "another run" in effortgate.import_(write("t.csv", passes(4))).warnings[0].reason
    effortgate.import_(write("first.csv", passes(1)))
    assert sorted(session.reward for session in effortgate.sessions()) == [0] * 5 + [1] * 5


def test_cells_that_a_revision_empties_are_withdrawn():
    header = "task,model,status,cost,seconds,input_tokens,output_tokens\n"
    effortgate.import_(write("t.csv", header + "a,gpt-5,timeout,1,2,3,4\n"))
    effortgate.import_(write("t.csv", header + "a,gpt-5,,,,,\n"))
    (session,) = effortgate.sessions()
    assert (session.status, session.cost_usd, session.duration_s, session.input_tokens) == (
        "completed",
        None,
        None,
        None,
    )


def test_a_refused_revision_forgets_nothing():
    effortgate.import_(write("t.csv", RUNS))
    assert effortgate.import_(write("t.csv", RUNS.replace(",0\n", ",7\n"))).refused == 1
    assert counts(effortgate.import_(write("t.csv", RUNS.replace(",0\n", ",0.7\n")))) == (0, 2, 1)


def test_two_files_that_number_their_rows_are_refused_and_one_file_may_be_corrected():
    effortgate.import_(write("a.csv", "id,model,reward\n1,m,1\n2,m,1\n"))
    result = effortgate.import_(write("b.csv", "id,model,reward\n1,m,1\n2,m,0\n3,m,0\n"))
    assert (counts(result), result.skipped[0].line) == ((0, 0, 0), 3)
    assert effortgate.import_("b.csv", columns={"id": "tag"}).new == 3
    assert counts(effortgate.import_(write("a.csv", "id,model,reward\n1,m,1\n2,m,0.5\n"))) == (0, 1, 1)


@pytest.mark.parametrize("order", [["old.csv", "new.csv"], ["new.csv", "old.csv"]])
def test_numbered_tables_that_were_blended_come_apart(order):
    os.utime(write("old.csv", "id,model,reward\n1,m,1\n"), (1e9, 1e9))
    write("new.csv", "id,model,reward\n1,m,0\n")
    effortgate.import_(order, columns={"session_id": "id"})
    effortgate.import_(order, columns={"id": "tag"})
    assert sorted(session.reward for session in effortgate.sessions()) == [0, 1]


@pytest.fixture
def released(home):
    """A home into which version 0.1.0 imported these files: 15 rows that it took for 7, and RUNS."""
    for count in (1, 2, 3):
        write(f"{count}.csv", passes(count))
    write("runs.csv", RUNS.replace("task", "instance_id"))
    stored = gzip.decompress(Path(__file__).with_name("tables-0.1.0.db.gz").read_bytes())
    with closing(sqlite3.connect(write(home / "mlruns" / "ledger.db", stored))) as db, db:
        for name, packed in db.execute("SELECT * FROM files").fetchall():  # its files were in another folder
            seen = msgspec.msgpack.decode(packed)
            here = seen[1][0][0] = os.path.abspath(os.path.basename(name))
            db.execute("UPDATE files SET path = ?, seen = ? WHERE path = ?", (here, msgspec.msgpack.encode(seen), name))
    assert len(effortgate.sessions()) == 10


def test_tables_that_the_release_blended_come_apart_and_none_doubles(released):
    before = {session.session_id for session in effortgate.sessions()}
    for _ in range(2):
        effortgate.import_(".")
        sessions = effortgate.sessions()
        assert (len(sessions), sum(session.reward for session in sessions)) == (18, 7)
        assert before <= {session.session_id for session in sessions}


def test_a_table_that_the_release_stored_may_be_moved_or_gain_a_column(released):
    assert effortgate.import_(write("moved.csv", Path("2.csv").read_text())).new == 0
    revised = "instance_id,model,effort,reward,cost\na,m,high,1,1\nb,m,high,0,1\nb,m,high,0,2\n"
    assert counts(effortgate.import_(write("runs.csv", revised))) == (0, 3, 0)
