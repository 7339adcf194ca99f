"""Tables in the shapes in which results are published."""

import gzip
import json
from datetime import time

import openpyxl
import pandas as pd
import pytest

import effortgate
from effortgate.tracking.formats.tables.conversion import split_effort
from support import at, log, only_session, write

ROWS = [{"task_id": 7, "model": "m", "passed": True, "cost": 1.234}, {"task_id": 8, "model": "m", "passed": False}]
SAVE = {
    "t.parquet": lambda name: pd.DataFrame(ROWS, index=[5, 3]).to_parquet(name),
    "t.xlsx": lambda name: pd.DataFrame(ROWS).to_excel(name, index=False, startrow=2, startcol=1),
    "t.csv.gz": lambda name: pd.DataFrame(ROWS).to_csv(name, index=False),
    "t.jsonl.gz": lambda name: pd.DataFrame(ROWS).to_json(name, orient="records", lines=True),
    "one-line.json": lambda name: write(name, json.dumps({"at": 1, "runs": ROWS})),
    "indented.json": lambda name: write(name, json.dumps({"data": {"runs": ROWS}}, indent=2)),
    "row-a-line.json": lambda name: write(name, '{"runs":[\n' + ",\n".join(map(json.dumps, ROWS)) + "\n]}"),
}


@pytest.mark.parametrize("name", SAVE)
def test_every_format_gives_the_same_sessions(name, tmp_path):
    SAVE[name](name)
    result = effortgate.import_(".")
    assert (result.new, result.skipped, result.warnings) == (2, [], [])
    effortgate.import_(write("plain.jsonl", ROWS), home=tmp_path / "plain")
    assert effortgate.sessions() == effortgate.sessions(home=tmp_path / "plain")
    assert only_session(tags={"task": "7"}).cost_usd == 1.234


@pytest.mark.parametrize(
    "content",
    [b"PAR1 cut", b"PK\x03\x04 cut", gzip.compress(b"model,reward\nm,1\n")[:-9]],
    ids=["parquet", "xlsx", "gzip"],
)
def test_a_damaged_file_is_refused(content):
    assert "damaged" in effortgate.import_(write("t", content)).skipped[0].reason


def test_our_parquet_export_imports(tmp_path):
    log("s", effort="low", reward=0.5, cost=2, tags={"task": "a"}, lessons=["x", "y"])
    effortgate.export("out.parquet")
    effortgate.import_("out.parquet", home=tmp_path / "other")
    assert only_session(home=tmp_path / "other") == only_session()


def test_a_workbook_gives_every_sheet_of_results_and_no_totals():
    book = openpyxl.Workbook()
    book.active.append(["model", "note"])
    for title in ("high", "low"):
        sheet = book.create_sheet(title)
        for row in (["model", "reward", "date", "time"], ["m", 1, at().replace(tzinfo=None), time(0, 5)], ["Total", 1]):
            sheet.append(row)
    book.save("t.xlsx")
    assert len(effortgate.import_("t.xlsx", columns={"effort": "sheet"}).warnings) == 3
    assert {(s.effort, s.ended_at) for s in effortgate.sessions()} == {("high", at(5)), ("low", at(5))}


def test_a_wrapper_names_the_model_of_its_rows_and_two_lists_are_not_guessed_at():
    rows = [{"task": "a", "score": 1}]
    effortgate.import_(write("t.json", json.dumps({"model": "m", "score": 0.3, "results": rows})))
    assert (only_session().model, only_session().reward) == ("m", 1)
    assert "both" in effortgate.import_(write("u.json", json.dumps({"a": rows, "b": rows}))).skipped[0].reason


def test_a_chosen_column_beats_one_of_the_fields_own_name():
    write("t.csv", "model,model_id,task,item,reward\nlabel,m,suite,q1,1\n")
    effortgate.import_("t.csv", columns={"model": "model_id", "task": "item"})
    assert (only_session().model, only_session().tags) == (
        "m",
        {"model": "label", "task": "q1", "task_column": "suite"},
    )


def test_set_fills_only_what_is_lacking():
    write("t.csv", "effort,score\n,1\nlow,5\n")
    effortgate.import_("t.csv", set_fields={"effort": "high", "model": "m", "tag:prompt": "v2"}, reward_scale="1:5")
    assert {(s.model, s.effort, s.reward, s.tags["prompt"]) for s in effortgate.sessions()} == {
        ("m", "high", 0, "v2"),
        ("m", "low", 1, "v2"),
    }


@pytest.mark.parametrize(
    "options",
    [{"set_fields": {"efort": "low"}}, {"set_fields": {"cost": "x"}}, {"reward_scale": "5"}, {"reward_scale": (5, 1)}],
)
def test_a_bad_option_is_an_error(options):
    with pytest.raises(effortgate.InputError, match=r"--set|--reward-scale"):
        effortgate.import_(write("t.csv", "reward\n1\n"), **options)


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("gpt-5.2-xhigh", ("gpt-5.2", "xhigh")),
        ("x-ai/grok-4@reasoning=low", ("x-ai/grok-4", "low")),
        ("GPT-5 (High)", ("GPT-5", "high")),
        ("o3 (medium reasoning)", ("o3", "medium")),
        ("gpt-5.1-codex-max-high", ("gpt-5.1-codex-max", "high")),
        ("gpt-5.1-codex-max", None),
        ("mistral-medium", None),
        ("qwen3-max", None),
        ("gpt-5-mini", None),
    ],
)
def test_an_effort_in_a_name(name, split):
    assert split_effort(name) == split


def test_an_effort_in_a_name_is_pointed_out_and_splitting_it_later_doubles_nothing():
    assert "--split-effort" in effortgate.import_(write("t.csv", "model,reward\ngpt-5.2-high,1\n")).warnings[0].reason
    effortgate.import_("t.csv", split_effort=True)
    assert (only_session().model, only_session().effort) == ("gpt-5.2", "high")


def test_a_partial_cost_does_not_come_back_as_the_whole_bill():
    write("t.csv", "model,cost_usd,cost_source,input_tokens,output_tokens\ngpt-5,2,partial,100,100\n")
    assert "part of a cost" in effortgate.import_("t.csv").warnings[0].reason
    assert only_session().cost_usd is None
