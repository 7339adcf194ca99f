"""Resuming a session after it was rewarded does not rewrite what an experiment saw."""

from datetime import UTC, datetime

import pytest

import effortgate
from effortgate.workspace.opening import open_workspace
from support import T0, at, codex_row, codex_start, codex_tokens, only_session, prompt, reply, write

TOMORROW = (datetime.now(UTC) - T0).total_seconds() // 60 + 24 * 60
WORK = [prompt("s"), reply("s", "m1", effort="low")]


def resumed(minute):
    limited = reply("s", "x", minute + 2, model="<synthetic>", isApiErrorMessage=True, error="rate_limit")
    return [*WORK, prompt("s", minute), reply("s", "m2", minute + 1, output=200_000, effort="max"), limited]


def counted():
    with open_workspace(None) as workspace:
        (session,) = workspace.ledger.briefs()
    return session.cost_usd, session.effort, session.reward, session.status, session.ended_at


AS_REWARDED = 0.00045, "low", 1, "completed", at(1)


def test_a_reward_logged_with_the_transcript_cuts_it_there():
    effortgate.log(transcript=write("s.jsonl", WORK), reward=1)
    write("s/subagents/agent-1.jsonl", [reply("s", "sub", 6, isSidechain=True, agentId="1")])
    effortgate.import_(write("s.jsonl", resumed(5)))
    assert counted() == AS_REWARDED
    session = only_session()
    assert (session.cost_usd, session.resumed.until) == (pytest.approx(3.0012), at(7))


def test_a_later_reward_cuts_it_before_the_next_prompt():
    effortgate.import_(write("s.jsonl", WORK))
    effortgate.log(session_id="s", reward=1)
    effortgate.import_(write("s.jsonl", resumed(TOMORROW)))
    assert counted() == AS_REWARDED


def test_turns_before_the_reward_count_though_they_had_not_been_read():
    effortgate.import_(write("s.jsonl", WORK))
    effortgate.log(session_id="s", reward=1)
    effortgate.import_(write("s.jsonl", [*WORK, prompt("s", 5), reply("s", "m2", 6, effort="low")]))
    assert (counted()[0], only_session().resumed) == (0.0009, None)


def test_the_turn_under_way_counts_whole():
    effortgate.log(transcript=write("s.jsonl", WORK), reward=1)
    effortgate.import_(write("s.jsonl", [*WORK, reply("s", "m2", 2, effort="low")]))
    assert counted()[0] == 0.0009


def test_opening_it_months_later_does_not_move_its_end():
    effortgate.log(transcript=write("s.jsonl", WORK), reward=1)
    opened = {"type": "system", "sessionId": "s", "timestamp": at(days=90).isoformat()}
    effortgate.import_(write("s.jsonl", [*WORK, opened]))
    assert counted() == AS_REWARDED


def test_a_session_without_a_reward_is_not_cut():
    effortgate.import_(write("s.jsonl", WORK))
    effortgate.import_(write("s.jsonl", resumed(5)))
    assert (only_session().status, only_session().resumed) == ("infra_failure", None)


def test_a_stated_end_cuts_codex_too():
    work = [*codex_start("c"), codex_tokens(100, 100), codex_row("event_msg", 1, type="task_complete")]
    effortgate.log(transcript=write("c", work), ended_at=at(2))
    failed = codex_row("event_msg", 7, type="task_complete", error={"codex_error_info": "usage_limit_exceeded"})
    effortgate.import_(
        write("c", [*work, codex_row("event_msg", 5, type="task_started"), codex_tokens(900, 800, 6), failed])
    )
    effortgate.log(session_id="c", reward=1)
    assert counted() == (0.0008, "low", 1, "completed", at(2))
    assert only_session().input_tokens == 900
