import sqlite3
from contextlib import closing

import effortgate
from effortgate.workspace.opening import open_workspace
from support import at


def damage(home, statement):
    with closing(sqlite3.connect(home / "mlruns/ledger.db")) as db, db:
        db.execute(statement)


def test_doctor_counts_a_reward_that_waits_for_its_session(caplog):
    effortgate.log(session_id="later", reward=0.3)
    assert "1 reward names a session id that is not logged" in effortgate.doctor().model_dump_json()
    assert "damaged" not in caplog.text


def test_a_session_whose_state_is_damaged_still_counts(home):
    effortgate.log(session_id="s", harness="codex", model="gpt-5.5", cost=2, ended_at=at())
    damage(home, "UPDATE sessions SET state = 'garbage'")
    assert effortgate.spend().total_usd == 2


def test_a_cached_value_whose_time_is_damaged_is_not_used(home):
    with open_workspace(home) as workspace:
        workspace.ledger.cache.put("key", 5, b"value")
        assert workspace.ledger.cache.get("key") == (5, b"value")
        damage(home, "UPDATE cache SET upto = 6")
        assert workspace.ledger.cache.get("key") is None
