"""Simulated sessions in Copilot CLI's formats. tests/clients has the client itself."""

import json
import uuid

import pytest

import effortgate
from support import at, cli, eventually, only_session, write

MODEL = "claude-sonnet-4-6"


def event(kind, minute=1, agent=None, **data):
    return {"type": kind, "id": str(uuid.uuid4()), "timestamp": at(minute).isoformat(), "agentId": agent, "data": data}


def start():
    return [
        event("session.start", 0, sessionId="s", selectedModel=MODEL, reasoningEffort="low", context={"cwd": "/shop"}),
        event("user.message", 0, content="a private prompt"),
    ]


def tokens(times=1, **more):
    return {"inputTokens": 3000 * times, "cacheReadTokens": 2000 * times, "outputTokens": 100 * times} | more


def record(agent=None, effort="low"):
    return event("session.usage_record", agent=agent, usage=tokens(model=MODEL, reasoningEffort=effort))


def shutdown(replies):
    return event("session.shutdown", 2, modelMetrics={MODEL: {"usage": tokens(replies)}})


def older_reply():
    return event("assistant.message", model=MODEL, outputTokens=100)


def test_its_cost_is_its_tokens_at_list_prices_and_says_so(tmp_path):
    write(tmp_path / "user/.copilot/session-state/s/events.jsonl", [*start(), record(), older_reply(), shutdown(1)])
    effortgate.import_()
    session = only_session()
    assert (session.arm, session.input_tokens, session.cache_read_tokens) == (f"copilot:{MODEL}@low", 1000, 2000)
    assert (session.cost_usd, session.cost_source) == (0.0051, "priced")
    assert "list prices, not the credits" in session.notes[0]
    assert "list prices, not the credits" in " ".join(cli("spend").stdout.split())


def test_the_hook_waits_for_a_log_that_is_written_after_it(tmp_path, home):
    for session_id in ("left-at-once", "s"):
        cli("hook", "copilot", input=json.dumps({"session_id": session_id, "reason": "complete"}))
    write(tmp_path / "user/.copilot/session-state/s/events.jsonl", [*start(), record(), shutdown(1)])
    eventually(lambda: not any((home / "mlruns/inbox").iterdir()))
    assert (only_session().cost_usd, (home / "mlruns/hook-failures.log").exists()) == (0.0051, False)


def test_a_subagent_and_a_compaction_cost_and_do_not_change_the_arm():
    compaction = event("session.compaction_complete", compactionTokensUsed=tokens())
    session = effortgate.log(transcript=write("s", [*start(), record(), record("helper", "max"), compaction]))
    assert (session.effort, session.cost_usd) == ("low", 0.0153)


@pytest.mark.parametrize("second_total", [3, 1], ids=["carried on", "begun again"])
def test_an_older_logs_totals_count_once_over_a_resume(second_total):
    first = [older_reply(), older_reply(), shutdown(2)]
    rows = [*start(), *first, event("session.resume"), older_reply(), shutdown(second_total)]
    session = effortgate.log(transcript=write("s", rows))
    assert (session.input_tokens, session.output_tokens, session.cost_uncertain) == (3000, 300, False)


def test_an_older_log_without_its_totals_has_a_partial_cost_until_they_come():
    rows = [*start(), older_reply()]
    session = effortgate.log(transcript=write("s", rows))
    assert (session.cost_usd, session.cost_source, session.cost_uncertain) == (0.0015, "partial", True)
    session = effortgate.log(transcript=write("s", [*rows, shutdown(1)]))
    assert (session.cost_usd, session.cost_source, session.cost_uncertain) == (0.0051, "priced", False)


@pytest.mark.parametrize(
    ("last", "ending"),
    [
        (event("abort"), ("interrupted", None)),
        (event("abort", reason="autopilot_credit_limit"), ("completed", "cap")),
        (event("session.error", errorType="quota"), ("infra_failure", "quota")),
        (event("session.error", errorType="query", message="prompt is too long"), ("completed", "context")),
        (event("session.error", agent="helper", errorType="quota"), ("completed", None)),
    ],
)
def test_the_last_event_gives_the_ending(last, ending):
    session = effortgate.log(transcript=write("s", [*start(), record(), last]))
    assert (session.status, session.failure) == ending
