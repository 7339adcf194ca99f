"""Damage that leaves a valid value is mended or named. It never changes an answer."""

import random
import re
import sqlite3
from contextlib import closing

import pytest

import effortgate
from effortgate.tracking.ledger.schema import TABLES
from effortgate.workspace.opening import open_workspace
from support import PARENT, at, history, log, only_session, prompt, reply, runs_in, start, write

CURE = "effortgate doctor --repair"


def sql(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        assert db.execute(statement).rowcount > 0


def later_sessions():
    with open_workspace(None) as workspace:
        return workspace.ledger.briefs(since=at(2))


def exported():
    effortgate.export("out.jsonl")
    with open("out.jsonl") as file:
        return file.read()


READS = [
    effortgate.arms,
    later_sessions,
    lambda: effortgate.spend(by="day"),
    lambda: effortgate.spend(since=at(days=3)),
    lambda: effortgate.sessions(harness="claude-code", since=at(2)),
    lambda: effortgate.sessions(session_id="victim"),
    exported,
    effortgate.experiment_list,
]


@pytest.fixture
def ledger(home):
    history({"high": [0.9, 0.8], "medium": [0.1, 0.2]})
    start(since=at())
    transcript = write("victim.jsonl", [prompt("victim"), reply("victim", "a"), reply("victim", "b", 5000)])
    assignment = effortgate.select(category="other", arms=PARENT).assignment
    effortgate.log(transcript=transcript, reward=0.25, assignment=assignment)
    return home / "mlruns/ledger.db"


@pytest.mark.parametrize(
    "change",
    [
        "state = 'deleted'",
        "state_2 = 'deleted'",
        "ended = 5",
        "ended = ended + 1",
        "ended_2 = 5",
        "harness = 'codex'",
        "session_id = 'other'",
        "assignment = NULL",
        "checksum = 0",
        "derived = replace(derived, '0.25', '0.75')",
        "derived = replace(derived, 'false}', 'true}')",
        "timeline = x''",
        "timeline = zeroblob(4)",
    ],
)
def test_all_beside_the_record_is_mended_by_the_first_read(ledger, change):
    before = [read() for read in READS]
    sound = ledger.read_bytes()
    for read, answer in zip(READS, before, strict=True):
        ledger.write_bytes(sound)
        sql(ledger, f"UPDATE sessions SET {change} WHERE session_id = 'victim'")
        assert read() == answer


def test_a_session_whose_id_is_damaged_is_not_made_again(ledger):
    before = effortgate.spend()
    sql(ledger, "UPDATE sessions SET session_id = 'other' WHERE session_id = 'victim'")
    assert effortgate.import_("victim.jsonl").new == 0
    assert effortgate.spend() == before


@pytest.mark.parametrize(
    ("change", "read"),
    [
        ("sessions SET record = replace(record, '0.25', '0.75')", lambda: log("victim", category="x")),
        ("sessions SET record = replace(record, '0.25', '0.75')", exported),
        ("events SET event = replace(event, 'medium', 'medion')", effortgate.experiment_list),
        ("events SET kind = 'lesson' WHERE kind = 'experiment.start'", effortgate.experiment_list),
        ("events SET at = 5", effortgate.arms),
        ("threads SET log = replace(log, 'shop', 'ship')", lambda: effortgate.import_("victim.jsonl")),
    ],
)
def test_other_damage_is_named(ledger, change, read):
    sql(ledger, f"UPDATE {change}")
    with pytest.raises(effortgate.StoreError, match=CURE):
        read()
    assert not effortgate.doctor().ok


def test_a_changed_digit_in_mlflow_is_not_pulled(home, mlflow, caplog):
    log("s", reward=0.25)
    effortgate.sync()
    (run,) = runs_in(mlflow)
    mlflow.set_tag(run.info.run_id, "effortgate.record", run.data.tags["effortgate.record"].replace("0.25", "0.75"))
    assert (effortgate.sync(full=True).pushed, only_session().reward) == (1, 0.25)
    assert "0.75" not in runs_in(mlflow)[0].data.tags["effortgate.record"]


def places_in_use(ledger):
    """The bytes of the rows and the index entries of sessions and events, and the headers of their pages."""
    names = re.findall(r"(?:TABLE|INDEX) (\w+)", " ".join(TABLES["sessions"] + TABLES["events"]))
    with closing(sqlite3.connect(ledger)) as db:
        (size,) = db.execute("PRAGMA page_size").fetchone()
        roots = [
            page
            for name, page in db.execute("SELECT name, rootpage FROM sqlite_master")
            if name in names or "auto" in name
        ]
    data = ledger.read_bytes()
    return [[place for place in range((root - 1) * size, root * size) if data[place]] for root in roots if root]


@pytest.mark.parametrize("per_page", [2, pytest.param(60, marks=pytest.mark.slow)])
def test_no_flipped_bit_changes_an_answer(ledger, per_page):
    before = [read() for read in READS]
    sound = ledger.read_bytes()
    chance = random.Random(7)
    refusals = 0
    for places in places_in_use(ledger):
        for place in chance.sample(places, min(per_page, len(places))):
            damaged = bytearray(sound)
            damaged[place] ^= 1 << chance.randrange(8)
            ledger.write_bytes(damaged)
            for read, answer in chance.sample(list(zip(READS, before, strict=True)), 4):
                try:
                    found = read()
                except effortgate.StoreError as error:
                    found = answer if CURE in str(error) else error
                    refusals += 1
                assert found == answer, place
    assert refusals
