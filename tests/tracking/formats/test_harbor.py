"""A Harbor trial is one session. Every input here is simulated."""

import json
from itertools import permutations

import pytest

import effortgate
from support import SONNET, at, codex_start, codex_tokens, only_session, prompt, reply, write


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


def result(folder="job/sort__x1", agent="terminus", reward=1, exception=None, message="", **more):
    fields = {"id": folder, "trial_name": folder, "task_name": "sort", "agent_info": {"name": agent}}
    fields["verifier_result"] = None if reward is None else {"rewards": {"reward": reward}}
    fields["exception_info"] = exception and {"exception_type": exception, "exception_message": message}
    return write(f"{folder}/result.json", json.dumps(fields | more))


def of_agent(name, *steps, model=SONNET, **more):
    return trajectory(*steps, **more | {"agent": {"name": name, "model_name": model}})


def step(tokens_in, tokens_out, extra=None, **more):
    metrics = {"prompt_tokens": tokens_in, "completion_tokens": tokens_out, "extra": extra}
    return {"source": "agent", "timestamp": at(1).isoformat(), "metrics": metrics} | more


def test_the_jobs_own_files_and_the_verifiers_are_no_sessions_and_get_no_notice():
    files = [
        result(),
        write("job/config.json", json.dumps({"job_name": "job", "model": "m"})),
        write("job/result.json", json.dumps({"id": "job", "n_total_trials": 2, "stats": {}})),
        write("job/sort__x1/config.json", json.dumps({"trial_name": "sort__x1"})),
        write("job/sort__x1/verifier/reward.json", json.dumps({"reward": 1})),
        write("job/sort__x1/agent/sessions/history.jsonl", [{"text": "a prompt"}]),
        write("job/running/config.json", "{}"),
    ]
    write("job/running/trial.log", "")
    table = write("job/sort__x1/artifacts/scores.csv", "model,reward\nm,1\n")
    for named in ("job", files):
        imported = effortgate.import_(named)
        assert (imported.skipped, imported.warnings, only_session().reward) == ([], [], 1)
    assert effortgate.import_(table).new == 1


def test_an_effort_from_the_configuration_is_a_hint_until_the_clients_log_confirms_one():
    asked = {"agent": {"model_name": "openai/gpt-5.5", "kwargs": {"reasoning_effort": "high"}}}
    result(agent="codex", config=asked)
    effortgate.import_("job")
    assert (only_session().model, only_session().effort, only_session().effort_source) == ("gpt-5.5", "high", "hint")
    write("job/sort__x1/agent/sessions/2026/rollout.jsonl", [*codex_start("c", effort="low"), codex_tokens(100, 100)])
    effortgate.import_("job")
    session = only_session()
    assert (session.effort, session.effort_source, session.effort_mismatch) == ("low", "transcript", True)


@pytest.mark.parametrize("trajectorys_id", ["c", "another", "unknown"])
def test_a_codex_log_that_arrives_after_its_trajectory_adds_only_its_effort(trajectorys_id):
    result(agent="codex")
    atif = of_agent("codex", step(1000, 100), model="gpt-5.5", session_id=trajectorys_id)
    write("job/sort__x1/agent/trajectory.json", atif)
    effortgate.import_("job")
    cost = only_session().cost_usd
    write("job/sort__x1/agent/sessions/2026/rollout.jsonl", [*codex_start("c"), codex_tokens(1000, 1000)])
    effortgate.import_("job")
    session = only_session()
    assert (session.input_tokens, session.output_tokens, session.effort, session.reward) == (1000, 100, "low", 1)
    assert session.cost_usd == cost == pytest.approx(0.008)


def test_a_subagent_that_the_trajectory_missed_counts_once():
    totals = {"total_prompt_tokens": 100, "total_completion_tokens": 10, "total_cost_usd": 1}
    atif = of_agent("claude-code", step(100, 10), session_id="s", final_metrics=totals)
    write("job/t/agent/trajectory.json", atif)
    write("job/t/agent/sessions/projects/-app/s.jsonl", [prompt("s"), reply("s", "m1")])
    helper = reply("s", "m2", input=1_000_000, isSidechain=True, agentId="a")
    write("job/t/agent/sessions/projects/-app/s/subagents/agent-a.jsonl", [helper])
    effortgate.import_("job")
    assert (only_session().output_tokens, only_session().cost_usd) == (20, pytest.approx(4.00015))


def test_the_logs_of_several_steps_are_one_session():
    for name in ("plan", "build"):
        folder = f"sort__x1/steps/{name}/agent"
        write(f"{folder}/trajectory.json", of_agent("claude-code", step(100, 10), session_id=name))
        write(f"{folder}/sessions/projects/-app/{name}.jsonl", [prompt(name), reply(name, name, effort="high")])
        effortgate.import_("sort__x1")
    session = only_session()
    assert (session.session_id, session.output_tokens, session.effort) == ("sort__x1", 20, "high")


def test_a_step_that_resumes_an_earlier_one_does_not_repeat_its_tokens():
    write("t/steps/plan/agent/trajectory.json", of_agent("codex", step(100, 10), session_id="s"))
    effortgate.import_("t")
    write("t/steps/build/agent/trajectory.json", of_agent("codex", step(100, 10), step(200, 20), session_id="s"))
    effortgate.import_("t")
    assert only_session().output_tokens == 30


@pytest.mark.parametrize(("agent", "written"), [("copilot-cli", "copilot-cli"), ("acp", "acp-unknown-session")])
def test_an_id_that_an_agent_writes_for_every_trial_joins_none(agent, written):
    for name in ("job/a", "job/b"):
        result(name, agent)
        write(f"{name}/agent/trajectory.json", of_agent(agent, step(100, 10), session_id=written))
    assert effortgate.import_("job").new == 2


@pytest.mark.parametrize("has_totals", [False, True])
@pytest.mark.parametrize(
    ("agent", "key", "fresh"),
    [
        ("claude-code", "cache_creation_input_tokens", 70),
        ("codex", "cache_write_input_tokens", 70),
        ("pi", "cache_write_tokens", 70),
        ("kimi-cli", "input_cache_creation", 70),
        ("opencode", "cache_write_tokens", 100),
    ],
)
def test_each_converters_cache_writes_are_found(agent, key, fresh, has_totals):
    totals = {"total_prompt_tokens": 100, "total_completion_tokens": 10} if has_totals else None
    effortgate.import_(write("t.json", of_agent(agent, step(100, 10, {key: 30}), final_metrics=totals)))
    session = only_session()
    assert (session.input_tokens, session.cache_write_tokens) == (fresh, 30)
    assert session.cost_usd == pytest.approx((fresh * 3 + 30 * 3.75 + 10 * 15) / 1e6)


@pytest.mark.parametrize("agent", ["claude-code", "terminus"])
def test_a_subagents_steps_are_priced_at_its_own_model_and_do_not_name_the_arm(agent):
    helper = step(1000, 1000, model_name="claude-haiku-4-5") | {"extra": {"is_sidechain": True}}
    effortgate.import_(write("t.json", of_agent(agent, step(100, 10), helper)))
    assert (only_session().model, only_session().cost_usd) == (SONNET, pytest.approx(0.00045 + 0.006))


def test_a_cost_of_zero_for_real_tokens_is_not_believed():
    result(agent_result={"n_input_tokens": 100, "n_output_tokens": 10, "cost_usd": 0})
    totals = {"total_prompt_tokens": 100, "total_completion_tokens": 10, "total_cost_usd": 0}
    write("job/sort__x1/agent/trajectory.json", of_agent("terminus", step(100, 10), final_metrics=totals))
    effortgate.import_("job")
    assert (only_session().cost_usd, only_session().cost_source) == (pytest.approx(0.00045), "priced")


def test_a_broken_trajectory_is_reported_and_the_result_still_counts():
    result(agent_result={"n_input_tokens": 100, "n_output_tokens": 10, "cost_usd": 0.5})
    write("job/sort__x1/agent/trajectory.json", trajectory(STEP)[:-20])
    (notice,) = effortgate.import_("job").skipped
    assert "trajectory.json" in notice.reason
    assert (only_session().reward, only_session().cost_usd) == (1, 0.5)


@pytest.mark.parametrize(
    ("exception", "more", "status", "reward"),
    [
        ("ContextLengthExceededError", {}, "completed", 0),
        ("OutputTokenExceededError", {}, "completed", 0),
        ("AgentSafetyRefusalError", {}, "completed", 0),
        ("AgentTimeoutError", {}, "timeout", 0),
        ("AgentTimeoutError", {"config": {"verifier": {"disable": True}}}, "timeout", None),
        ("AgentTimeoutError", {"verifier": {"started_at": at().isoformat()}}, "infra_failure", None),
        ("CancelledError", {}, "interrupted", None),
        ("SandboxBuildFailedError", {}, "infra_failure", None),
        ("VerifierTimeoutError", {}, "infra_failure", None),
    ],
)
def test_only_an_arms_own_failure_scores_zero_without_a_verdict(exception, more, status, reward):
    effortgate.import_(result(reward=None, exception=exception, **more))
    assert (only_session().status, only_session().reward) == (status, reward)


@pytest.mark.parametrize("place", ["message", "output"])
@pytest.mark.parametrize(
    ("last_event", "status", "reward"),
    [
        ({"type": "turn.failed", "error": {"message": "You've hit your usage limit."}}, "infra_failure", None),
        ({"type": "result", "is_error": True, "result": "API Error: 529 Overloaded"}, "infra_failure", None),
        ({"type": "result", "is_error": True, "result": "Prompt is too long"}, "completed", 0),
        ({"type": "item.completed", "message": "I added the quota and the rate limit"}, "interrupted", 0),
    ],
)
def test_a_crash_is_the_providers_only_if_the_clients_last_event_says_so(last_event, status, reward, place):
    output = f"Command failed: fix the quota\nstdout: \n{json.dumps(last_event)}\n"
    if place == "output":
        write("job/sort__x1/agent/codex.txt", output)
    message = output if place == "message" else "Command failed ... [truncated]"
    effortgate.import_(result(agent="codex", reward=0, exception="NonZeroAgentExitCodeError", message=message))
    assert (only_session().status, only_session().reward) == (status, reward)


@pytest.mark.parametrize(("harbors", "cost"), [(0.375, 0.6), (0.65, 0.65)])
def test_harbors_cost_gives_way_only_where_it_misses_a_surcharge_that_the_log_shows(harbors, cost):
    written = {"cache_creation_input_tokens": 100_000}
    totals = {"total_prompt_tokens": 100_000, "total_completion_tokens": 0, "total_cost_usd": harbors}
    result("t", "claude-code", agent_result={"cost_usd": harbors})
    atif = of_agent("claude-code", step(100_000, 0, written), session_id="s", final_metrics=totals)
    write("t/agent/trajectory.json", atif)
    effortgate.import_("t")
    for_an_hour = written | {"cache_creation": {"ephemeral_1h_input_tokens": 100_000}}
    write("t/agent/sessions/projects/-app/s.jsonl", [reply("s", "m1", input=0, output=0, usage=for_an_hour)])
    effortgate.import_("t")
    assert (only_session().cache_write_tokens, only_session().cost_usd) == (100_000, pytest.approx(cost))


def test_a_step_that_the_client_made_up_names_no_model():
    atif = of_agent("claude-code", step(100, 0), step(0, 0, model_name="<synthetic>"))
    effortgate.import_(write("t.json", atif))
    assert only_session().model == SONNET


def graded(name, reward, minute, source=None):
    """A trial's folder, or that of a regrade of the trial `source`."""
    result = {"id": name, "task_name": "sort", "finished_at": at(minute).isoformat()}
    if reward is None:
        result["exception_info"] = {"exception_type": "VerifierTimeoutError"}
    else:
        result["verifier_result"] = {"rewards": {"reward": reward}}
    if source:
        result["config"] = {"source_trial": {"action": "regrade", "trial_id": source}}
    write(f"{name}/agent/trajectory.json", trajectory(STEP, session_id="s"))
    return write(f"{name}/result.json", json.dumps(result)).parent


@pytest.mark.parametrize("order", list(permutations(range(4)))[::5])
def test_the_latest_grade_wins_whichever_file_was_saved_last_and_a_failed_one_changes_nothing(order):
    trials = [("first", 0, 1), ("second", 0.25, 2, "first"), ("third", 0.5, 3, "first"), ("failed", None, 4, "first")]
    for index in order:
        effortgate.import_(graded(*trials[index]))
    session = only_session()
    assert (session.reward, session.status, session.ended_at, session.output_tokens) == (0.5, "completed", at(1), 10)
