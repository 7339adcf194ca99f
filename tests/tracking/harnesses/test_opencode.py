"""A simulated database of OpenCode's. tests/clients has the client itself."""

import json
import sqlite3
from contextlib import closing

import pytest

import effortgate
from support import at, only_session

TABLES = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE project (id);
    CREATE TABLE session (id, parent_id, directory, title, version, permission, time_created, time_updated);
    CREATE TABLE message (id, session_id, time_created, data);
    CREATE TABLE part (id, message_id, session_id, data);
"""


def milliseconds(minute):
    return int(at(minute).timestamp() * 1000)


@pytest.fixture
def folder(tmp_path):
    made = tmp_path / "user/.local/share/opencode"
    made.mkdir(parents=True)
    return made


@pytest.fixture
def db(folder):
    """It stays open, as OpenCode's does while that runs."""
    with closing(sqlite3.connect(folder / "opencode.db", isolation_level=None)) as connection:
        connection.executescript(TABLES)
        yield connection


def add_session(db, name, minute=0, parent=None):
    row = name, parent, milliseconds(minute), milliseconds(minute)
    db.execute("INSERT INTO session VALUES (?, ?, '/shop', 'A private title', '1.19.5', NULL, ?, ?)", row)


def add_reply(db, session, name, minute=1, **more):
    data = {"role": "assistant", "time": {"created": milliseconds(minute)}, "variant": "low", "cost": 0.25}
    data |= {"providerID": "anthropic", "modelID": "claude-sonnet-4-6", "tokens": {"input": 1000, "output": 100}}
    db.execute(
        "INSERT INTO message VALUES (?, ?, ?, ?)", (name, session, milliseconds(minute), json.dumps(data | more))
    )


def costs():
    return {session.session_id: session.cost_usd for session in effortgate.sessions()}


def test_subagents_belong_to_their_root_and_a_fork_pays_only_for_its_own_calls(db):
    for session, parent in (("root", None), ("child", "root"), ("grandchild", "child")):
        add_session(db, session, parent=parent)
        add_reply(db, session, f"of {session}", variant="max" if parent else "low")
    add_session(db, "fork", 10)
    add_reply(db, "fork", "a copy")
    add_reply(db, "fork", "its own", 11)
    effortgate.import_()
    assert costs() == {"root": 0.75, "fork": 0.25}
    assert only_session(session_id="root").arm == "opencode:claude-sonnet-4-6@low"


def test_it_is_read_while_it_is_written_to_and_an_undone_reply_stays_paid_for(db):
    add_session(db, "s")
    add_reply(db, "s", "a")
    db.execute("BEGIN IMMEDIATE")
    add_reply(db, "s", "b", 2)
    effortgate.import_()
    assert costs() == {"s": 0.25}
    db.execute("DELETE FROM message WHERE id = 'a'")
    db.execute("COMMIT")
    effortgate.import_()
    assert costs() == {"s": 0.5}


def test_a_closed_database_is_not_changed_and_gains_no_file(db, folder):
    add_session(db, "s")
    add_reply(db, "s", "a")
    db.close()
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    effortgate.import_(folder)
    assert costs() == {"s": 0.25}
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(("total", "output"), [(1130, 130), (1100, 100)])
def test_reasoning_counts_once_and_a_subscription_at_list_prices(db, total, output):
    add_session(db, "s")
    add_reply(db, "s", "a", cost=0, tokens={"total": total, "input": 1000, "output": 100, "reasoning": 30})
    effortgate.import_()
    session = only_session()
    assert (session.output_tokens, session.cost_source) == (output, "priced")
    assert session.cost_usd == pytest.approx((1000 * 3 + output * 15) / 1e6)


@pytest.mark.parametrize(
    ("completed", "error", "is_uncertain"),
    [(None, None, True), (3, "MessageAbortedError", True), (3, "ProviderAuthError", False)],
    ids=["killed", "aborted", "refused by the provider"],
)
def test_a_reply_that_was_cut_short_makes_the_cost_uncertain_until_it_has_tokens(db, completed, error, is_uncertain):
    add_session(db, "s")
    add_reply(db, "s", "a")
    times = {"created": milliseconds(2), "completed": completed and milliseconds(completed)}
    add_reply(db, "s", "b", 2, time=times, cost=0, tokens={"input": 0, "output": 0}, error=error and {"name": error})
    effortgate.import_()
    assert (only_session().cost_usd, only_session().cost_uncertain) == (0.25, is_uncertain)

    db.execute("DELETE FROM message WHERE id = 'b'")
    add_reply(db, "s", "b", 2, time=times | {"completed": milliseconds(4)})
    effortgate.import_()
    assert (only_session().cost_usd, only_session().cost_uncertain) == (0.5, False)


def test_a_damaged_message_costs_only_itself(db):
    add_session(db, "s")
    add_reply(db, "s", "a")
    add_reply(db, "s", "b", cost=-1)
    result = effortgate.import_()
    assert "the message b was left out" in result.skipped[0].reason
    assert costs() == {"s": 0.25}


@pytest.mark.parametrize(
    ("error", "ending"),
    [
        ({"name": "MessageAbortedError"}, ("interrupted", None)),
        ({"name": "ContextOverflowError"}, ("completed", "context")),
        ({"name": "APIError", "data": {"message": "slow down", "statusCode": 429}}, ("infra_failure", "rate_limit")),
    ],
)
def test_the_last_reply_gives_the_ending(db, folder, error, ending):
    add_session(db, "s")
    add_reply(db, "s", "a", error=error)
    session = effortgate.log(transcript=folder / "opencode.db/s")
    assert (session.status, session.failure) == ending
