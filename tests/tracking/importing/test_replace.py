"""`import --replace` makes the home match a table."""

import pandas
import pytest

import effortgate
from support import only_session, reply, write


def table(tasks, with_ids, name="t.csv"):
    rows = [f"{f's-{task},' * with_ids}{task},m,1" for task in tasks]
    return write(name, [f"{'session_id,' * with_ids}task,model,reward", *rows])


def tasks():
    return "".join(sorted(session.tags["task"] for session in effortgate.sessions()))


@pytest.mark.parametrize("with_ids", [False, True])
@pytest.mark.parametrize("is_imported_plainly_first", [False, True])
def test_removed_rows_go_and_come_back_when_they_are_put_back(with_ids, is_imported_plainly_first):
    effortgate.import_([table("abcd", with_ids), table("x", with_ids, "other.csv")])
    path = table("ac", with_ids)
    if is_imported_plainly_first:
        assert "2 sessions" in effortgate.import_(path).warnings[0].reason
    assert (effortgate.import_(path, replace=True, dry_run=True).removed, tasks()) == (2, "abcdx")
    result = effortgate.import_(path, replace=True)
    assert (result.removed, result.unchanged, result.warnings, tasks()) == (2, 2, [], "acx")
    assert effortgate.import_(path, replace=True).removed == 0

    assert (effortgate.import_(table("abcd", with_ids)).forgotten, tasks()) == (2, "acx")
    assert (effortgate.import_(path, replace=True).new, tasks()) == (2, "abcdx")
    assert (effortgate.import_(table("", with_ids), replace=True).removed, tasks()) == (4, "x")


def test_removed_rows_and_columns_leave_mlflow(mlflow):
    effortgate.import_(write("t.csv", "session_id,model,team,reward,cost\na,m,search,1,2\nb,m,search,1,2\n"))
    effortgate.sync()
    effortgate.import_(write("t.csv", "session_id,model,reward,cost\na,m,1,\n"), replace=True)
    effortgate.sync()
    assert (only_session().tags, only_session().cost_usd, only_session().reward) == ({}, None, 1)
    (run,) = mlflow.search_runs([mlflow.get_experiment_by_name("effortgate/sessions").experiment_id])
    assert run.data.tags["session_id"] == "a"
    assert "search" not in str(run.data.tags)
    assert "cost_usd" not in run.data.metrics


def test_a_session_that_others_tell_of_loses_only_what_this_table_said():
    effortgate.import_([write("s.jsonl", [reply("s", "m1")]), write("runs.csv", "session_id,model,category\nr,m,docs")])
    effortgate.import_(write("t.csv", "session_id,reward,category\ns,1,code\nr,1,docs\n"))
    result = effortgate.import_(write("t.csv", "session_id,reward,category\n"), replace=True)
    assert (result.removed, "2 sessions that it no longer holds stay" in result.warnings[-1].reason) == (0, True)
    found = {session.session_id: (session.reward, session.category) for session in effortgate.sessions()}
    assert found == {"s": (None, "uncategorized"), "r": (None, "docs")}


def test_a_renamed_table_can_be_replaced():
    effortgate.import_(table("abc", False))
    effortgate.import_(table("abc", False).rename("new.csv"))
    assert (effortgate.import_(table("a", False, "new.csv"), replace=True).removed, tasks()) == (2, "a")


def test_a_row_with_a_typo_is_not_taken_for_a_removed_one():
    effortgate.import_(table("abc", True))
    result = effortgate.import_(write("t.csv", "session_id,task,reward\ns-a,a,1\ns-b,b,11\n"), replace=True)
    assert (result.refused, result.removed, tasks()) == (1, 0, "abc")
    assert "nothing is removed" in result.warnings[0].reason


def test_forgetting_a_file_takes_its_removed_rows_too_and_replacing_brings_a_transcript_back():
    effortgate.import_([table("ab", True), write("s.jsonl", [reply("s", "m1")])])
    effortgate.import_(table("a", True))
    assert effortgate.forget(["t.csv", "s.jsonl"]).sessions == 3
    assert effortgate.import_("s.jsonl", replace=True).new == 1
    assert only_session().output_tokens == 10


@pytest.mark.parametrize("inputs", [(), pandas.DataFrame({"reward": [1]})], ids=["nothing", "a DataFrame"])
def test_it_needs_a_path(inputs):
    with pytest.raises(effortgate.InputError, match="needs the path"):
        effortgate.import_(inputs, replace=True)
