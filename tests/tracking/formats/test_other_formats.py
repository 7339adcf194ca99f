"""gptme, gptme-sessions and ATIF."""

import json
import time

import pytest

import effortgate
from support import at, journal, only_session, reply, write


def test_gptme_adds_old_and_new_rows_and_reads_local_time(tmp_path, monkeypatch):
    counts = {"input_tokens": 10, "output_tokens": 5, "cache_read_tokens": 100, "cache_creation_tokens": 7}
    meta = {"model": "anthropic/claude-sonnet-4-5-20250929", "cost": 0.25, "reasoning_effort": "low"}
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
    assert (session.input_tokens, session.cache_write_tokens, session.cost_usd, session.ended_at) == (20, 14, 0.5, at())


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


def trajectory(*steps, **more):
    return json.dumps(
        {"schema_version": "ATIF-v1.8", "agent": {"name": "terminus", "model_name": "openai/gpt-4o"}, "steps": steps}
        | more,
        indent=1,
    )


STEP = {
    "source": "agent",
    "reasoning_effort": 2,
    "metrics": {"prompt_tokens": 100, "cached_tokens": 40, "completion_tokens": 10},
}


@pytest.mark.parametrize(
    "named", ["trial", "trial/result.json", "trial/agent/trajectory.json", "trial/agent/trajectory.cont-1.json"]
)
def test_a_trial_is_one_session_from_whichever_of_its_files(named):
    totals = {"total_prompt_tokens": 900, "total_cached_tokens": 300, "total_completion_tokens": 70}
    helper = {
        "source": "system",
        "observation": {"results": [{"subagent_trajectory_ref": [{"trajectory_path": "trajectory.sub.json"}]}]},
    }
    first = trajectory(
        STEP,
        helper,
        session_id="s",
        continued_trajectory_ref="trajectory.cont-1.json",
        final_metrics={"total_prompt_tokens": 100},
    )
    write("trial/agent/trajectory.json", first)
    write("trial/agent/trajectory.sub.json", trajectory(STEP, session_id="helper"))
    write(
        "trial/agent/trajectory.cont-1.json", trajectory(STEP | {"is_copied_context": True}, STEP, final_metrics=totals)
    )
    result = {
        "id": "t",
        "task_name": "sort",
        "verifier_result": {"rewards": {"reward": 1}},
        "finished_at": at().isoformat(),
    }
    write("trial/result.json", json.dumps(result | {"exception_info": {"exception_type": "AgentTimeoutError"}}))
    assert effortgate.import_(named).skipped == []
    session = only_session()
    assert (session.session_id, session.model, session.effort, session.status) == ("s", "gpt-4o", "2", "timeout")
    assert (session.input_tokens, session.cache_read_tokens, session.output_tokens) == (600, 300, 70)
    assert (session.reward, session.ended_at, session.tags) == (1, at(), {"task": "sort"})


def test_a_trajectory_without_totals_adds_its_new_steps_and_takes_a_late_result():
    write("t/trajectory.json", trajectory(STEP | {"is_copied_context": True}, STEP, STEP))
    effortgate.import_("t")
    assert (only_session().input_tokens, only_session().ended_at, only_session().reward) == (120, None, None)
    write("t/result.json", json.dumps({"id": "trial", "verifier_result": {"rewards": {"accuracy": 0.5}}}))
    effortgate.import_("t/trajectory.json")
    assert only_session().reward == 0.5


def in_steps(*steps):
    result = {"id": "t", "agent_info": {"name": "terminus"}, "verifier_result": {"rewards": {"reward": 0.5}}}
    return write("sort__x1/result.json", json.dumps(result | {"step_results": steps}))


@pytest.mark.parametrize("named", ["sort__x1", "sort__x1/result.json", "sort__x1/steps/plan/agent/trajectory.json"])
def test_a_trial_of_several_steps_is_one_session_even_if_read_midway(named):
    totals = {"total_prompt_tokens": 900, "total_completion_tokens": 70}
    effortgate.import_(write("sort__x1/steps/plan/agent/trajectory.json", trajectory(STEP, session_id="a")))
    write("sort__x1/steps/build/agent/trajectory.json", trajectory(STEP, session_id="b", final_metrics=totals))
    in_steps({}, {})
    effortgate.import_(named)
    session = only_session()
    assert (session.session_id, session.effort, session.output_tokens, session.reward) == ("sort__x1", "2", 80, 0.5)


@pytest.mark.parametrize(
    ("exception", "status", "reward"),
    [
        ({"exception_type": "ApiRateLimitError"}, "infra_failure", None),
        ({"exception_type": "AgentTimeoutError"}, "timeout", 0.5),
        ({"exception_type": "AgentTimeoutError", "policy": {"has_valid_reward": False}}, "infra_failure", None),
        ({"exception_type": "KeyError", "policy": {"has_valid_reward": True}}, "interrupted", 0.5),
    ],
)
def test_a_failure_in_any_step_is_the_trials(exception, status, reward):
    spent = {"agent_result": {"n_output_tokens": 5, "cost_usd": 0.25}}
    effortgate.import_(in_steps(spent, spent | {"exception_info": exception}))
    session = only_session()
    assert (session.status, session.reward, session.output_tokens, session.cost_usd) == (status, reward, 10, 0.5)


def test_steps_at_different_efforts_are_mixed():
    for effort in ("low", "high"):
        write(f"sort__x1/steps/{effort}/agent/trajectory.json", trajectory(STEP | {"reasoning_effort": effort}))
    effortgate.import_("sort__x1")
    assert only_session().effort == "mixed"
