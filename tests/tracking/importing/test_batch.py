import os
import signal
import sys
from pathlib import Path

import pandas as pd
import pytest

import effortgate
from effortgate.tracking.importing import batch, files, table_rows, workers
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


def test_what_gptme_keeps_beside_its_log_is_passed_over_in_silence():
    write("logs/fox/conversation.jsonl", [{"role": "user", "content": "text", "timestamp": "2026-03-01T09:00:00"}])
    write("logs/fox/events.jsonl", [{"seq": 1}])
    write("logs/other/events.jsonl", [{"seq": 1}])
    result = effortgate.import_("logs")
    assert (result.new, [notice.path for notice in result.skipped]) == (1, ["logs/other/events.jsonl"])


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
    monkeypatch.setattr(files, "PARALLEL_FROM_BYTES", 0)
    monkeypatch.setattr(workers.threading, "active_count", lambda: 1)
    assert effortgate.import_("logs") == alone
    assert effortgate.sessions() == effortgate.sessions(home=tmp_path / "alone")


def test_the_work_of_a_worker_that_is_killed_as_it_sends_is_done_by_the_main_process(monkeypatch):
    monkeypatch.setattr(workers, "can_fork", lambda: True)

    def work(task):
        return task, os.getpid(), bytes(2**20)  # more than a pipe holds

    with workers.working_ahead(work, range(20), tuple[int, int, bytes], ahead=2, most_workers=2) as results:
        _, worker, _ = next(results)
        assert worker != os.getpid()
        os.kill(worker, signal.SIGKILL)
        rest = list(results)
    assert [task for task, _, _ in rest] == list(range(1, 20))
    assert os.getpid() in {process for _, process, _ in rest}


def test_an_error_in_a_worker_is_raised_in_the_main_process(monkeypatch):
    monkeypatch.setattr(workers, "can_fork", lambda: True)
    with workers.working_ahead(lambda task: 1 // task, [1, 0], int, ahead=2, most_workers=2) as results:
        assert next(results) == 1
        with pytest.raises(ZeroDivisionError):
            next(results)


def awkward_table(last_reward=1):
    """Plain rows, among those that must go one by one: repeated, known, refused, with a journal, with no model."""
    write("journal.md", "## Work Completed\n\n- One\n")
    rows = [f"s{number},m,low,0.{number},{at(number)}," for number in range(12)]
    rows[2] = f"s2,m,low,0.2,{at(2)},journal.md"
    rows[5] = "s5,m,low,0.5,yesterday,"
    rows += [",m,high,1,,", ",m,high,1,,", "waits,,,1,,", f"s1,m,low,{last_reward},,"]
    return write("t.csv", "\n".join(["session_id,model,effort,reward,ended_at,journal_path", *rows]))


@pytest.mark.parametrize("in_workers", [False, True])
def test_rows_stored_in_one_step_are_those_that_would_be_stored_one_by_one(tmp_path, monkeypatch, in_workers):
    def imported(home):
        effortgate.log(session_id="s7", harness="codex", cost=2, ended_at=at(), home=home)
        return effortgate.import_(table, category="code", home=home), effortgate.sessions(home=home)

    table = awkward_table(last_reward=0)
    with monkeypatch.context() as slowly:
        slowly.setattr(table_rows.NewSessions, "_entries_of", lambda self, rows: {})
        one_by_one = imported(tmp_path / "slow")
    monkeypatch.setattr(batch, "ROWS_PER_PART", 4)
    if in_workers:
        monkeypatch.setattr(table_rows, "PARALLEL_FROM_ROWS", 0)
        monkeypatch.setattr(workers.threading, "active_count", lambda: 1)
    result, sessions = imported(tmp_path / "quick")
    assert (result, sessions) == one_by_one
    assert (result.new, result.updated, result.refused, result.waiting) == (12, 1, 1, 1)
    assert only_session(session_id="s1", home=tmp_path / "quick").reward == 0


def test_settings_edited_during_an_import_apply_to_every_row(tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "ROWS_PER_PART", 4)

    def edit_settings(step, done, total):
        if step == "Rows":
            write(tmp_path / "edited/effortgate.toml", '[aliases]\nm = "renamed"\n')

    effortgate.import_(awkward_table(), progress=edit_settings, home=tmp_path / "edited")
    assert {session.model for session in effortgate.sessions(home=tmp_path / "edited")} == {"renamed"}


def test_rows_whose_ids_are_in_use_are_not_prepared_as_new_sessions(monkeypatch):
    effortgate.import_(write("t.csv", "session_id,model,reward\na,m,0\n"))
    prepared = []
    new_entry = table_rows.new_entry
    monkeypatch.setattr(table_rows, "new_entry", lambda *given: prepared.append(given[0]) or new_entry(*given))
    result = effortgate.import_(write("t.csv", "session_id,model,reward\na,m,1\nb,m,1\n"))
    assert (result.new, result.updated) == (1, 1)
    assert [record.session_id for record in prepared] == ["b"]


def test_an_ordinary_import_does_not_load_the_upgrades(monkeypatch):
    monkeypatch.setitem(sys.modules, "effortgate.tracking.upgrades", None)
    assert effortgate.import_([write("s.jsonl", [reply("s", "m1")]), write("t.csv", "model,reward\nm,1\n")]).new == 2
