import csv

import pandas as pd
import pytest

import effortgate
from support import journal, log, only_session, reply, write


@pytest.fixture
def varied(configure):
    configure("[prices.claude-sonnet-4-6]\ninput = 1000\noutput = 1000")
    effortgate.log(
        transcript=write("s.jsonl", [reply("s", "m1", effort="low")]), journal=write("j.md", journal()), cost=2
    )
    log(
        "=1+1",
        selected_effort="low",
        category="@SUM(A1)",
        tags={"=name": "-2", "reward": "'quoted", "k": 'a,"b"\nc'},
        lessons=["+a", "b"],
    )
    effortgate.log(transcript=write("r.jsonl", [reply("r", "m2")]))
    log("failed", status="infra_failure", reward=0.5, effort="none", category="n/a")
    effortgate.import_(write("t.csv", "model,reward\nm,0.123456789\n"))


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_an_export_imports_back_unchanged(name, varied, home, tmp_path):
    write(tmp_path / "other/effortgate.toml", (home / "effortgate.toml").read_text())
    assert effortgate.export(name) == 5
    assert effortgate.import_(name, home=tmp_path / "other").skipped == []
    assert effortgate.sessions(home=tmp_path / "other") == effortgate.sessions()
    assert effortgate.import_(name).unchanged == 5


def test_text_in_a_csv_never_runs_as_a_formula(varied):
    effortgate.export("out.csv")
    with open("out.csv", newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert "'=1+1" in cells
    assert not any(cell.startswith(("=", "+", "-", "@")) for cell in cells)


def test_an_edited_cell_is_read_as_a_tables_claim():
    effortgate.import_(write("t.csv", "id,harness,reward\na,h,0.25\n"))
    effortgate.export("out.csv")
    with open("out.csv") as file:
        edited = file.read().replace(",0.25,", ",0.75,", 1)
    effortgate.import_(write("edited.csv", edited))
    assert only_session().reward == 0.75


def test_parquet_and_dataframes_are_typed(varied):
    effortgate.export("out.parquet")
    for frame in (pd.read_parquet("out.parquet"), effortgate.to_dataframe(effortgate.sessions())):
        assert frame["reward"].sum() == pytest.approx(0.623456789)
        assert str(frame["ended_at"].dt.tz) == "UTC"
        assert frame["tag:=name"].dropna().tolist() == ["-2"]


def test_an_old_export_does_not_freeze_an_old_price(configure):
    configure("[prices.m]\ninput = 1\noutput = 1")
    effortgate.import_(write("t.csv", "model,input_tokens,output_tokens\nm,1000000,0\n"))
    effortgate.export("out.csv")
    configure("[prices.m]\ninput = 3\noutput = 3")
    assert (effortgate.import_("out.csv").unchanged, only_session().cost_usd) == (1, 3)


def test_an_edited_reward_overrules_a_journal_grade():
    log("s", journal=write("j.md", journal(2)))
    effortgate.export("out.csv")
    with open("out.csv") as file:
        effortgate.import_(write("edited.csv", file.read().replace(",0.5,", ",0.11,", 1)))
    assert only_session().rewards == {"explicit": 0.11, "journal": 0.5}


def test_an_export_keeps_a_link_and_the_mode_of_its_target(tmp_path):
    log("s")
    target = write("private.csv", "old")
    target.chmod(0o600)
    link = tmp_path / "link.csv"
    link.symlink_to(target.resolve())
    effortgate.export(link)
    assert (link.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o600)
    assert "session_id" in target.read_text()
