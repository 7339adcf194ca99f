"""gptme and gptme-sessions."""

import time

import pytest

import effortgate
from support import at, journal, only_session, reply, write


def test_gptme_adds_old_and_new_rows_and_reads_local_time(tmp_path, monkeypatch):
    counts = {"input_tokens": 10, "output_tokens": 5, "cache_read_tokens": 100, "cache_creation_tokens": 7}
    meta = {"model": "anthropic/claude-sonnet-4-5-20250929", "cost": 0.00016125, "reasoning_effort": "low"}
    row = {"role": "assistant", "content": "text", "timestamp": "2026-03-01T09:00:00"}
    write(
        tmp_path / "gptme/red-fox/conversation.jsonl",
        [row | {"metadata": meta | counts}, row | {"metadata": meta | {"usage": counts}}],
    )
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        effortgate.import_()
    time.tzset()
    session = only_session()
    assert (session.harness, session.session_id, session.model, session.effort) == (
        "gptme",
        "red-fox",
        "claude-sonnet-4-5",
        "low",
    )
    assert (session.input_tokens, session.cache_write_tokens, session.ended_at) == (20, 14, at())
    assert (session.cost_usd, session.cost_source) == (0.0003225, "reported")


@pytest.mark.parametrize(
    ("config", "project"), [('[chat]\nworkspace = "~/shop"', "/srv/shop"), ("[chat]", None), ("chat = [", None)]
)
def test_gptmes_project_is_the_workspace_in_the_settings_beside_its_log(config, project, monkeypatch):
    monkeypatch.setenv("HOME", "/srv")
    write("fox/config.toml", config)
    row = {"role": "assistant", "content": "text", "timestamp": "2026-03-01T09:00:00"}
    assert effortgate.log(transcript=write("fox/conversation.jsonl", [row])).project == project


@pytest.mark.parametrize(
    ("model", "cost"),
    [
        ("anthropic/claude-haiku-4-5", (1.0, "priced")),
        ("openrouter/maker/mine", (3.0, "priced")),
        ("openrouter/maker/new", (0.5, "reported")),
        ("anthropic/claude-sonnet-99", (None, None)),
        ("anthropic/claude-opus-99", (2.0, "priced")),
    ],
)
def test_gptmes_guess_yields_to_the_list_and_any_of_its_costs_to_the_users_price(home, model, cost):
    prices = '[prices.claude-opus-99]\ninput = 2\noutput = 10\n[prices."openrouter/maker/mine"]\ninput = 3\noutput = 9'
    write(home / "effortgate.toml", prices)
    meta = {"model": model, "cost": 0.5, "usage": {"input_tokens": 1_000_000, "output_tokens": 0}}
    row = {"role": "assistant", "content": "text", "timestamp": "2026-03-01T09:00:00", "metadata": meta}
    session = effortgate.log(transcript=write("fox/conversation.jsonl", [row]))
    assert (session.cost_usd, session.cost_source) == cost


def gptme_reply(model, cost):
    meta = {"model": model, "cost": cost, "usage": {"input_tokens": 1_000_000, "output_tokens": 0}}
    return {"role": "assistant", "content": model, "timestamp": "2026-03-01T09:00:00", "metadata": meta}


def test_gptmes_cost_at_openrouter_is_used_beside_another_providers_model():
    rows = [gptme_reply("anthropic/claude-haiku-4-5", 1.0), gptme_reply("openrouter/maker/new", 0.25)]
    session = effortgate.log(transcript=write("fox/conversation.jsonl", rows))
    assert (session.cost_usd, session.cost_source) == (1.25, "reported")


@pytest.mark.parametrize("is_log_gone", [False, True])
def test_a_guess_of_gptmes_that_an_earlier_version_stored_is_dropped_by_the_next_import(monkeypatch, is_log_gone):
    path = write("logs/fox/conversation.jsonl", [gptme_reply("anthropic/claude-sonnet-99", 0.5)])
    with monkeypatch.context() as earlier:
        earlier.setattr("effortgate.tracking.ledger.billing.READERS", 1)
        earlier.setattr("effortgate.tracking.harnesses.gptme.Gptme.may_guess_cost", lambda self, model: False)
        effortgate.import_("logs")
    assert effortgate.sessions()[0].cost_usd == 0.5
    if is_log_gone:
        path.unlink()
    assert effortgate.import_("logs").updated == 1
    assert effortgate.sessions()[0].cost_usd is None


RECORD = {
    "session_id": "ab12",
    "timestamp": "2026-02-28T24:00:00+00:00",
    "harness": "claude-code",
    "outcome": "productive",
}


@pytest.mark.parametrize("order", ["record first", "transcript first", "transcript gone"])
def test_a_record_and_its_transcript_are_one_session(order):
    transcript = write("logs/t.jsonl", [reply("real-id", "m1", effort="medium")]).resolve()
    write("journals/day.md", journal(3))
    more = {
        "model": "opus",
        "category": "code",
        "trajectory_grade": 0.9,
        "journal_path": "journals/day.md",
        "exit_code": 124,
    }
    write("session-records.jsonl", [RECORD | more | {"trajectory_path": str(transcript)}])
    if order != "record first":
        effortgate.import_(transcript)
    if order == "transcript gone":
        transcript.unlink()
    effortgate.import_("session-records.jsonl")
    effortgate.import_("logs")
    session = only_session()
    assert (session.session_id, session.model, session.effort) == ("real-id", "claude-sonnet-4-6", "medium")
    assert (session.category, session.status, session.rewards) == ("code", "timeout", {"explicit": 0.9, "journal": 0.6})


def test_a_record_that_gains_its_transcript_stays_one_session():
    effortgate.import_(write("records.jsonl", [RECORD | {"trajectory_grade": 0.4}]))
    write("t.jsonl", [reply("real-id", "m1")])
    effortgate.import_(write("records.jsonl", [RECORD | {"trajectory_grade": 0.4, "trajectory_path": "t.jsonl"}]))
    assert (only_session().session_id, only_session().reward) == ("real-id", 0.4)


@pytest.mark.parametrize("named", ["logs/red-fox", "logs/red-fox/conversation.jsonl"])
@pytest.mark.parametrize("key", ["trajectory_path", "journal_path"])
def test_an_old_record_names_a_folder_or_calls_its_transcript_a_journal(key, named):
    write("logs/red-fox/conversation.jsonl", [{"role": "user", "content": "text", "timestamp": "2026-03-01T09:00:00"}])
    write("records.jsonl", [RECORD | {"harness": "gptme", "trajectory_grade": 0.4, key: named}])
    assert effortgate.import_(["logs", "records.jsonl"]).warnings == []
    assert (only_session().session_id, only_session().rewards) == ("red-fox", {"explicit": 0.4})


def test_records_with_one_short_id_stay_apart_and_an_intention_is_no_effort():
    first = RECORD | {"harness": "codex", "input_tokens": 100, "cache_read_tokens": 70, "reasoning_profile": "deep"}
    second = first | {"timestamp": "2026-03-02T00:00:00Z", "failure_reason": "rate_limit", "trajectory_grade": 0.1}
    effortgate.import_(write("records.jsonl", [first, second]))
    one, two = effortgate.sessions()
    assert (one.ended_at, one.input_tokens, one.effort) == (at(), 30, None)
    assert (two.status, two.reward) == ("infra_failure", None)
