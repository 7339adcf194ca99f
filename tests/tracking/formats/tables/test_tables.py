import json
import os

import pytest

import effortgate
from support import at, only_session, write, write_csv

CLEAN = "id,harness,model,effort,passed,cost,timestamp,note\na,codex,gpt-5,low,1,1234.5,2026-03-14T09:30:00Z,café\n"
HEADER = "id,harness,model,effort,passed,cost,timestamp,note"
SAVED = {
    "bom": "\ufeff" + CLEAN,
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "tabs": CLEAN.replace(",", "\t"),
    "title and blank rows": "Model results, March\n\n" + CLEAN.replace("\n", "\n,,,,,,,\n"),
    "total row": CLEAN + "Total,,,,1,1234.5,,\n",
    "repeated header": CLEAN + HEADER + "\n",
    "german": f"sep=;\n{HEADER.replace(',', ';')}\na;Codex;gpt-5;LOW;WAHR;1.234,5;14.03.2026 09:30;café\n",
    "american": "ID,Harness,Model,Reasoning Effort,Passed,Cost (USD),Ended At,note\n"
    'a,codex,gpt-5,low,TRUE,"$1,234.50",3/14/2026 9:30 AM,café',
    "month name": CLEAN.replace("2026-03-14T09:30:00Z", "14 Mar 2026 10:30 GMT+1"),
    "unix time": CLEAN.replace("2026-03-14T09:30:00Z", "1773480600000"),
    "serial day": CLEAN.replace("2026-03-14T09:30:00Z", "46095.395833333336"),
    "percent": CLEAN.replace("low,1,", "low,100%,"),
    "json lines": '{"id":"a","harness":"codex","model":"gpt-5","effort":"low","passed":true,'
    '"cost":1234.5,"timestamp":1773480600,"note":"café"}',
}


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_a_table_as_spreadsheets_save_it_reads_like_a_clean_one(saved, tmp_path):
    effortgate.import_(write("clean.csv", CLEAN), home=tmp_path / "clean")
    assert effortgate.import_(write("saved.txt", saved)).skipped == []
    session = only_session()
    assert session == only_session(home=tmp_path / "clean")
    assert (session.reward, session.cost_usd, session.ended_at, session.tags) == (
        1,
        1234.5,
        at(570, days=13),
        {"note": "café"},
    )


@pytest.mark.parametrize(
    ("column", "cell", "reason"),
    [
        ("reward", "1.5", "reward 1.5 is outside [0, 1]"),
        ("reward", "inf", "not a finite number"),
        ("reward", "#DIV/0!", "not a number"),
        ("cost", "-2", "is negative"),
        ("cost", '"1,234"', "ambiguous"),
        ("cost", "3 EUR", "not a number"),
        ("input_tokens", "1.5", "whole number"),
        ("timestamp", "01/02/2026", "--date-order"),
        ("timestamp", "26-03-04", "--date-order"),
        ("reward,", "0,5", "3 cells"),
        ("timestamp", "March 2026", "not a date"),
        ("timestamp", "31/02/2026", "not a date"),
        ("status", "meh", "not one of"),
        ("reward", "1,surplus", "3 cells"),
        ("reward", '"never closed', "quote"),
    ],
)
def test_a_bad_row_is_named_and_the_good_ones_land(column, cell, reason):
    result = effortgate.import_(write("t.csv", f"model,{column}\nm,\nm,{cell}\n"))
    assert (result.new, result.refused, result.skipped[0].line) == (1, 1, 3)
    assert reason in result.skipped[0].reason
    assert effortgate.import_("t.csv").refused == 1


def test_one_clear_date_settles_the_order_for_the_table():
    effortgate.import_(write("t.csv", "reward,date,time\n1,01/03/2026,00:05\n0,25/03/2026,10:00\n"))
    assert effortgate.sessions()[0].ended_at == at(5)
    effortgate.import_(write("u.csv", "model,date\nm,03/01/2026\n"), date_order="mdy")
    assert only_session(model="m").ended_at == at()


def test_equal_rows_without_ids_stay_apart_and_are_known_again():
    assert effortgate.import_(write("a.csv", "model,reward\nm,1\nm,1\nm,0\n")).new == 3
    result = effortgate.import_(write("b.jsonl", [{"score": reward, "model": "m"} for reward in (0, 1, 1)]))
    assert (result.new, result.unchanged, result.unusable) == (0, 3, {"unknown_effort": 3})


def test_two_possible_rewards_need_a_choice():
    write("t.csv", "model,score,passed,ok\nm,0.5,1,0\n")
    assert "--column" in effortgate.import_("t.csv").skipped[0].reason
    effortgate.import_("t.csv", columns={"reward": "ok", "passed": "ignore"})
    assert (only_session().reward, only_session().tags) == (0, {"score": "0.5"})


def test_an_id_that_repeats_with_another_effort_is_refused():
    result = effortgate.import_(write("t.csv", "id,model,effort,reward\n1,m,low,0\n1,m,high,1\n"))
    assert "line 2" in result.skipped[0].reason


def test_not_stated_stays_unknown_and_a_hint_stays_a_hint():
    effortgate.import_(write("t.csv", "id,model,effort,effort_source\na,m,default,\nb,m,none,\nc,m,low,hint\n"))
    assert [(s.effort, s.effort_source) for s in effortgate.sessions()] == [
        (None, None),
        ("none", "declared"),
        ("low", "hint"),
    ]


@pytest.mark.parametrize("order", [["old.csv", "new.csv"], ["new.csv", "old.csv"]])
def test_the_table_saved_later_wins_in_either_order(order):
    os.utime(write("old.csv", "id,harness,reward\na,h,0.9\n"), (1e9, 1e9))
    write("new.csv", "id,harness,reward\na,h,0.1\n")
    for name in order:
        effortgate.import_(name)
    assert only_session().reward == 0.1


def test_an_agents_event_stream_is_not_taken_for_a_table():
    write("folder/history.jsonl", [{"session_id": "a", "ts": 1, "text": "a private prompt"}])
    write("folder/stream.jsonl", [{"type": "system", "subtype": "init", "model": "m", "session_id": "a"}])
    write("folder/package.json", json.dumps({"name": "x"}))
    result = effortgate.import_("folder")
    assert (len(result.skipped), result.refused, effortgate.sessions()) == (3, 0, [])
    assert effortgate.import_("folder/history.jsonl").refused == 1


def test_rows_without_ids_are_the_same_sessions_under_another_column_option():
    write("t.csv", "model,reward,spend\nm,1,2\nm,1,2\n")
    effortgate.import_("t.csv")
    assert effortgate.import_("t.csv", columns={"cost_usd": "spend"}).updated == 2
    assert [session.cost_usd for session in effortgate.sessions()] == [2, 2]


def test_tables_that_number_their_tasks_do_not_blend():
    paths = [
        write(f"{effort}.csv", f"id,harness,effort,reward\n1,h,{effort},{r}\n")
        for effort, r in (("high", 1), ("low", 0))
    ]
    assert "--column id=tag" in effortgate.import_(paths).skipped[0].reason
    assert (only_session().effort, only_session().reward) == ("high", 1)
    assert effortgate.import_(write("t.csv", "id,harness,reward,prompt\n2,h,1,v1\n2,h,0,v2\n")).refused == 1


def test_cells_that_only_look_like_values():
    effortgate.import_(write("t.csv", "session_id,model,cost €\nNone,m,5\nnan,m,6\n"))
    assert [session.cost_usd for session in effortgate.sessions()] == [None, None]
    result = effortgate.import_(write("u.csv", 'model,reward,note\nm,1,"oops\nm,0,a\nm,1,"b"\nm,0,"two\nlines"\n'))
    assert (result.new, "stray quote" in result.skipped[0].reason) == (1, True)


def test_an_outcome_column_does_not_make_a_table_a_file_of_gptme_sessions():
    effortgate.import_(
        write("t.jsonl", [{"session_id": "a", "harness": "h", "effort": "low", "score": 0.2, "outcome": "failed"}])
    )
    assert (only_session().effort, only_session().reward) == ("low", 0.2)


def test_a_header_may_wrap_inside_its_cells():
    effortgate.import_(write("wrapped.csv", 'March\nmodel,"Cost\n(USD)","prompt\nversion",reward\nm,2.5,v2,1\n'))
    (session,) = effortgate.sessions()
    assert (session.cost_usd, session.reward, session.tags) == (2.5, 1, {"prompt\nversion": "v2"})


def test_following_the_advice_on_task_ids_counts_each_row_once():
    path = write("t.csv", "id,harness,effort,reward\n1,h,low,1\n2,h,low,1\n1,h,high,0\n2,h,high,0\n")
    refused = effortgate.import_(path)
    assert (refused.new, refused.skipped[0].line) == (0, 4)
    assert effortgate.import_(path, columns={"id": "tag"}).new == len(effortgate.sessions()) == 4


@pytest.mark.parametrize(
    ("content", "first", "second"),
    [
        ("id,harness,reward\n1,h,1\n2,h,0\n", {}, {"columns": {"id": "tag"}}),
        ("model,reward,date\nm,1,01/02/2026\nm,0,03/02/2026\n", {"date_order": "mdy"}, {"date_order": "dmy"}),
        ("session_id,reward\na,1\nb,0\n", {"harness": "one"}, {"harness": "two"}),
    ],
)
def test_a_table_read_again_with_other_options_corrects_its_sessions(content, first, second, tmp_path):
    path = write("t.csv", content)
    effortgate.import_(path, **first)
    effortgate.import_(path, **second)
    effortgate.import_(path, **second, home=tmp_path / "fresh")
    assert effortgate.sessions() == effortgate.sessions(home=tmp_path / "fresh")


def test_ignoring_a_column_too_late_gets_a_warning():
    path = write("t.csv", "session_id,harness,cost\na,h,120\n")
    effortgate.import_(path)
    assert "stays" in effortgate.import_(path, columns={"cost": "ignore"}).warnings[0].reason


def test_rows_are_not_paired_across_readings_that_refused_some():
    path = write("t.csv", "model,reward,date\nm,1,01/13/2026\nm,0,13/01/2026\n")
    assert effortgate.import_(path, date_order="mdy").new == 1
    assert "still count" in effortgate.import_(path, date_order="dmy").warnings[0].reason
    assert sorted(session.reward for session in effortgate.sessions()) == [0, 1]


@pytest.mark.parametrize("written", ["cache_creation", "cache_write"])
def test_the_short_names_of_cache_tokens_are_priced(written):
    counts = dict.fromkeys(["input_tokens", "output_tokens", "cache_read", written], 10**6)
    effortgate.import_(write_csv("t.csv", [{"model": "claude-haiku-4-5", **counts}]))
    assert only_session().cost_usd == pytest.approx(1 + 5 + 0.1 + 1.25)
