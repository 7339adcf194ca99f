"""Damage to a home is mended or named, never passed over, and the cure that is named works."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

import effortgate
from effortgate.cli.root import root
from effortgate.tracking.sessions.events import Event
from effortgate.workspace.opening import open_workspace
from support import PARENT, at, history, log, only_session, prompt, reply, runs_in, start, write, write_csv

CURE = "effortgate doctor --repair"
ARMS = [f"{PARENT}@high", f"{PARENT}@medium"]
GARBAGE = ["x'00ff7b'", "CAST(x'c328' AS TEXT)", "7", "'{}'"]
"""As SQL: bytes, text that is not UTF-8, a number, and JSON of the wrong shape."""
VICTIM = "session_id = 'history.csv-high-0'"


def sql(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        assert db.execute(statement).rowcount > 0


def answers():
    return effortgate.gate(), effortgate.arms(), effortgate.sessions(deleted=True), effortgate.spend()


def import_files():
    return effortgate.import_(["s.jsonl", "no-ids.csv", "history.csv"])


@pytest.fixture
def ledger(home, mlflow):
    """The path of a ledger that has a row in each table, and is synced."""
    history({"high": [0.9, 0.8, 0.9], "medium": [0.1, 0.2, 0.1]})
    write("s.jsonl", [prompt("s"), reply("s", "m1")])
    write_csv("no-ids.csv", [{"model": "gpt-5.5", "effort": "low", "reward": reward} for reward in (1, 1, 0)])
    import_files()
    effortgate.log(session_id="history.csv-high-0", reward=0.7)
    start(since=at(), per_cell=2)
    log("assigned", assignment=effortgate.select(category="other", arms=PARENT).assignment, category=None)
    effortgate.sync()
    return home / "mlruns" / "ledger.db"


@pytest.mark.parametrize(
    "damage",
    [
        f"sessions SET derived = {{}} WHERE {VICTIM}",
        "meta SET value = {}",
    ],
)
def test_what_can_be_derived_again_mends_itself(ledger, damage):
    before = answers()
    for garbage in GARBAGE:
        for position, read in enumerate([effortgate.gate, effortgate.arms, effortgate.sessions, effortgate.spend]):
            sql(ledger, f"UPDATE {damage.format(garbage)}")
            assert read() == before[position]
        sql(ledger, f"UPDATE {damage.format(garbage)}")
        assert effortgate.sync().pending == 0
        assert effortgate.doctor().problems == []
    assert answers() == before


def test_a_damaged_cache_changes_no_selection(ledger):
    first = effortgate.select(category="triage", arms=ARMS, seed=1)
    for garbage in GARBAGE:
        sql(ledger, f"UPDATE cache SET value = {garbage}")
        assert effortgate.select(category="triage", arms=ARMS, seed=1).arm == first.arm


@pytest.mark.parametrize(
    ("damage", "named", "needs_it"),
    [
        (f"sessions SET record = {{}} WHERE {VICTIM}", "record of session history.csv-high-0", import_files),
        (f"sessions SET derived = {{0}}, record = {{0}} WHERE {VICTIM}", "history.csv-high-0", effortgate.gate),
        ("events SET event = {} WHERE kind = 'assignment'", "event assignment", effortgate.arms),
        ("events SET event = {} WHERE kind = 'readout'", "event readout", effortgate.gate),
        (
            "events SET event = replace(event, 'control', 'contrxl') WHERE kind = 'experiment.start'",
            "event experiment.start",
            effortgate.gate,
        ),
        ("threads SET log = {}", "calls of session s", lambda: effortgate.log(transcript="s.jsonl")),
        ("files SET seen = {}", "was imported", import_files),
        (
            "revisions SET record = {}",
            "revision of session history.csv-high-0",
            lambda: effortgate.sessions(session_id="history.csv-high-0", revisions=True),
        ),
    ],
)
def test_other_damage_is_named_and_the_cure_restores_every_answer(ledger, damage, named, needs_it):
    before = answers()
    sound = ledger.read_bytes()
    for garbage in GARBAGE:
        ledger.write_bytes(sound)
        sql(ledger, f"UPDATE {damage.format(garbage)}")
        Path("history.csv").touch()
        with pytest.raises(effortgate.StoreError, match=f"{named}.*{CURE}"):
            needs_it()
        diagnosis = effortgate.doctor()
        assert (diagnosis.ok, named in diagnosis.summary, CURE in diagnosis.problems[0].fix) == (False, True, True)

    repaired = effortgate.doctor(repair=True)
    assert (repaired.problems, named in repaired.repairs[0]) == ([], True)
    assert import_files().new == 0
    assert answers() == before
    assert effortgate.doctor(repair=True).repairs == []


@pytest.mark.parametrize("is_synced", [True, False])
def test_damage_beside_a_record_is_found_and_costs_nothing(ledger, is_synced):
    if not is_synced:
        effortgate.log(session_id="history.csv-high-0", reward=0.3)
    before = answers()
    columns = ["harness", "session_id", "state", "revision", "pushed", "run_id", "ended"]
    for entry_id, column in enumerate(columns, 1):
        sql(ledger, f"UPDATE sessions SET {column} = CAST(x'c328' AS TEXT) WHERE id = {entry_id}")
    sql(ledger, "UPDATE events SET subject = 'x' WHERE kind = 'readout'")
    sql(ledger, "UPDATE events SET kind = 'x' WHERE kind = 'experiment.start'")
    sql(ledger, "UPDATE meta SET key = CAST(x'c328' AS TEXT) WHERE key = 'writer'")
    assert "and 6 more rows" in effortgate.doctor().summary
    assert effortgate.doctor(repair=True).problems == []
    assert answers() == before


@pytest.mark.parametrize(
    "kind", ["lesson", "replay.extend", "replay.loss", "replay.drop", "replay.pause", "replay.verdict", "assignment"]
)
def test_an_event_with_a_damaged_body_does_not_come_back_from_mlflow(ledger, kind, caplog):
    with open_workspace(None) as workspace:
        workspace.ledger.events.add(Event("spoilt", kind, "", at(), {}))
    effortgate.sync()
    assert f"event {kind} spoilt" in effortgate.doctor().summary
    assert effortgate.doctor(repair=True).problems == []
    assert "of a decision is damaged and is left out" in caplog.text


def test_a_record_that_makes_no_session_does_not_come_back_from_mlflow(ledger, caplog):
    log("s2", reward=0.25)
    effortgate.sync()
    without_checksum = "json_remove(replace(value, '[0.25,', '[\"x\",'), '$.crc32')"
    sql(ledger.with_name("mlflow.db"), f"UPDATE tags SET value = {without_checksum} WHERE value LIKE '{{%[0.25,%'")
    sql(ledger, "UPDATE sessions SET record = 'x' WHERE session_id = 's2'")
    assert "Session s2 is lost" in effortgate.doctor(repair=True).repairs[0]
    assert "of session s2 is damaged and is left out" in caplog.text
    assert effortgate.doctor(repair=True).repairs == []


def test_an_index_that_disagrees_with_its_table_is_repaired(ledger):
    before = answers()
    ledger.write_bytes(
        ledger.read_bytes().replace(b"claude-codehistory.csv-high-0live", b"claude-codehistory.csv-high-9live")
    )
    assert "built again" in effortgate.doctor(repair=True).repairs[0]
    assert answers() == before


def test_a_sync_sends_all_but_a_damaged_session_and_a_readout_keeps_it(ledger, mlflow):
    for name in ("a", "b", "c"):
        log(name, reward=0.5)
    before, runs_before = effortgate.arms(), len(runs_in(mlflow))
    sql(ledger, "UPDATE sessions SET record = 'x' WHERE session_id = 'a'")
    with pytest.raises(effortgate.StoreError, match=f"record of session a .*{CURE}"):
        effortgate.sync()
    assert (len(runs_in(mlflow)), effortgate.arms()) == (runs_before + 2, before)
    with pytest.raises(effortgate.StoreError, match=CURE):
        effortgate.export("out.jsonl")


def test_a_repair_says_what_it_could_not_bring_back(ledger):
    log("changed", reward=0.1)
    log("changed", reward=0.6)
    log("lost", reward=0.4)
    effortgate.import_(write("t.jsonl", [prompt("t"), reply("t", "m2")]))
    sql(ledger, "UPDATE sessions SET record = 'x' WHERE session_id IN ('changed', 'lost', 't')")
    said = " ".join(CliRunner().invoke(root, ["doctor", "--repair"]).output.split())
    assert "session changed from its last revision, without its last change: it had reward 0.6." in said
    assert "Session lost is lost" in said
    assert "reward 0.4" in said
    assert only_session(session_id="changed").reward == 0.1
    assert effortgate.import_("t.jsonl").new == 1
    assert len(list(ledger.parent.glob("ledger.db.damaged-*"))) == 1


def cut_short(data):
    return data[: len(data) // 2]


def garble_schema(data):
    return data.replace(b"CREATE INDEX", b"CREATE \xd8NDEX")


FILE_DAMAGE = [cut_short, garble_schema, lambda data: b"", lambda data: b"overwritten" * 900]


@pytest.mark.parametrize("spoil", FILE_DAMAGE)
def test_a_damaged_ledger_file_is_built_again(ledger, spoil):
    before = answers()
    ledger.write_bytes(spoiled := spoil(ledger.read_bytes()))
    for command in (effortgate.gate, effortgate.sync, import_files):
        with pytest.raises(effortgate.StoreError, match=f"ledger.db is damaged.*{CURE}"):
            command()
    assert CURE in effortgate.doctor().problems[0].fix
    assert effortgate.doctor(repair=True).problems == []
    assert import_files().new == 0
    assert answers() == before
    assert [path.read_bytes() for path in ledger.parent.glob("ledger.db.damaged-*")] == [spoiled]


def test_sessions_that_were_never_synced_are_saved_from_a_file_that_is_cut_short(ledger):
    history({"low": [0.5] * 200}, name="late.csv")
    ledger.write_bytes(ledger.read_bytes()[:-40_000])
    assert "had not been synced is missing" in effortgate.doctor(repair=True).repairs[0]
    assert 100 < len(effortgate.sessions(effort="low", harness="claude-code")) < 200
    effortgate.import_("late.csv")
    assert len(effortgate.sessions(effort="low", harness="claude-code")) == 200


def test_a_repair_that_cannot_reach_mlflow_changes_nothing(ledger, monkeypatch):
    ledger.write_bytes(spoiled := cut_short(ledger.read_bytes()))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nonsense://x")
    with pytest.raises(effortgate.StoreError, match="cannot sync"):
        effortgate.doctor(repair=True)
    assert ledger.read_bytes() == spoiled


@pytest.mark.parametrize("spoil", FILE_DAMAGE)
def test_a_damaged_mlflow_store_is_built_again(ledger, spoil, tmp_path, empty_mlflow_db, monkeypatch):
    # MLflow takes seconds to make an empty database, and other tests cover that.
    monkeypatch.setattr(
        "effortgate.tracking.mirror.databases._build", lambda home, path: shutil.copy(empty_mlflow_db, path)
    )
    before = answers()
    store = ledger.with_name("mlflow.db")
    store.write_bytes(spoil(store.read_bytes()))
    with pytest.raises(effortgate.StoreError, match=f"mlflow.db is damaged.*{CURE}"):
        effortgate.sync()
    assert (answers(), "mlflow.db is damaged" in effortgate.doctor().summary) == (before, True)
    assert effortgate.doctor(repair=True).problems == []
    ledger.unlink()
    effortgate.sync()
    assert answers() == before


def test_a_store_that_is_damaged_too_still_restores_what_it_can(ledger, empty_mlflow_db, monkeypatch):
    monkeypatch.setattr(
        "effortgate.tracking.mirror.databases._build", lambda home, path: shutil.copy(empty_mlflow_db, path)
    )
    before = answers()
    sql(ledger.with_name("mlflow.db"), "UPDATE tags SET value = CAST(x'c328' AS TEXT) WHERE value = 'assigned'")
    with pytest.raises(effortgate.StoreError, match=f"mlflow.db is damaged.*{CURE}"):
        effortgate.sync(full=True)
    sql(ledger, f"UPDATE sessions SET record = 'x' WHERE {VICTIM}")
    assert effortgate.doctor(repair=True).problems == []
    assert (answers(), effortgate.sync(full=True).pushed) == (before, 0)


def test_a_spoilt_tag_of_an_experiment_stops_no_sync(ledger):
    sql(ledger.with_name("mlflow.db"), "UPDATE experiment_tags SET value = 'x' WHERE key LIKE 'effortgate.writer.%'")
    log("later")
    assert effortgate.sync() == effortgate.SyncResult(pushed=1, pulled=0, pending=0)


def test_a_run_whose_record_is_damaged_is_reported_and_written_again(ledger, mlflow, tmp_path, monkeypatch, caplog):
    runs = runs_in(mlflow)
    mlflow.set_tag(runs[0].info.run_id, "effortgate.record", "{")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow.tracking_uri)
    assert effortgate.sync(home=tmp_path / "other").pulled == len(runs) - 1
    assert f"{runs[0].data.tags['session_id']} is damaged" in caplog.text
    assert effortgate.sync(full=True).pushed == 1
    assert (effortgate.sync(home=tmp_path / "other").pulled, len(runs_in(mlflow))) == (1, len(runs))
