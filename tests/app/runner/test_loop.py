"""Across the real seam: `run` and the documented script as processes, against the stand-in agent."""

import json
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

import effortgate
from support import EFFORTGATE, PARENT, SONNET, cli, eventually, journal, only_session, start, updates, write

SCRIPT = Path(__file__).parents[3] / "docs" / "runner.sh"
MEDIUM = f"{PARENT}@medium"
pytestmark = pytest.mark.usefixtures("agents")


def behave(**plan):
    return os.environ | {"STAND_IN": json.dumps(plan)}


def arguments():
    return json.loads(Path("arguments.json").read_text())


@pytest.fixture(params=["run", "script"])
def turn(request, configure):
    def one(arm, text=None, **plan):
        configure(f'[routing]\narms = ["{arm}"]')
        written = (text or journal(3)) + f"\n{len(effortgate.sessions())}"
        command = ["sh", SCRIPT, "triage", "a prompt", "journal.md"]
        if request.param == "run":
            command = [
                EFFORTGATE,
                "run",
                "--category",
                "triage",
                "--journal",
                "journal.md",
                "--",
                "claude",
                "-p",
                "a prompt",
            ]
        done = subprocess.run(command, env=behave(journal=written, **plan), capture_output=True, text=True)
        assert done.returncode == plan.get("exit", 0), done.stderr

    return one


def test_medium_reaches_both_arms(turn):
    turn(MEDIUM)
    assert updates() == {PARENT: 1, MEDIUM: 1}
    assert (only_session().effort_source, only_session().reward, only_session().category) == (
        "transcript",
        0.6,
        "triage",
    )


def test_unknown_effort_reaches_only_the_parent(turn):
    turn(PARENT)
    assert updates() == {PARENT: 1}
    assert "--effort" not in arguments()


def test_an_infrastructure_failure_reaches_none(turn):
    turn(MEDIUM, api_error=True, exit=1)
    assert (updates(), only_session().status) == ({}, "infra_failure")
    assert [arm.never_updated for arm in effortgate.arms() if arm.effort] == [True]


@pytest.mark.parametrize(("arm", "reached"), [(MEDIUM, {PARENT: 1, MEDIUM: 1}), (PARENT, {PARENT: 1})])
def test_the_floor_streak_penalty_carries_the_effort_that_is_known(turn, arm, reached):
    for expected in ({}, {}, reached):
        turn(arm, journal(0, "A timeout."))
        assert updates() == expected
    assert {(found.n, round(found.alpha, 2)) for found in effortgate.arms()} == {(3, 1.18)}


def test_asked_for_medium_ran_high_credited_as_high(turn):
    turn(MEDIUM, effort="high")
    assert (updates(), only_session().effort, only_session().selected_effort) == ({PARENT: 1}, "high", "medium")


def run(*command, options=(), arm=MEDIUM, status=0, **plan):
    return cli("run", "--category", "triage", "--arm", arm, *options, "--", *command, env=behave(**plan), status=status)


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_codex_is_found_by_the_id_that_it_prints(flags):
    done = run("codex", "exec", *flags, "a prompt", arm="codex:gpt-5.5@low", options=["--check", "true"])
    session = only_session()
    assert arguments() == ["exec", "-m", "gpt-5.5", "-c", "model_reasoning_effort=low", *flags, "a prompt"]
    assert (session.effort_source, session.input_tokens, session.reward) == ("transcript", 500, 1)
    assert session.session_id in (done.stdout if flags else done.stderr.splitlines()[0])


@pytest.mark.parametrize(("arm", "effort"), [(MEDIUM, ["--effort", "medium", "-e=medium"]), (PARENT, [])])
def test_other_commands_get_placeholders_and_no_shell(arm, effort):
    done = run("my-agent", "--model", "{model}", "--effort", "{effort}", "-e={effort}", "$(touch x); {y}", arm=arm)
    assert arguments() == ["--model", SONNET, *effort, "$(touch x); {y}"]
    assert (done.stdout, Path("x").exists(), only_session().output_tokens) == ("the agent's output\n", False, 50)


@pytest.mark.parametrize(
    ("plan", "options", "status", "logged", "reward"),
    [
        ({}, ["--check", "echo noise; exit 3"], 0, "completed", 0),
        ({}, ["--check", "no-such-command"], 0, "completed", None),
        ({}, ["--check", "sleep 60", "--check-timeout", "0.2"], 0, "completed", 0),
        ({"exit": 7}, ["--check", "true"], 7, "interrupted", 1),
        ({"sleep": 60, "api_error": True}, ["--timeout", "2", "--check", "false"], 124, "timeout", 0),
    ],
)
def test_every_ending_is_logged(plan, options, status, logged, reward):
    done = run("claude", "-p", "x", options=options, status=status, **plan)
    assert (only_session().status, only_session().reward, done.stdout) == (logged, reward, "the agent's output\n")


@pytest.mark.parametrize(
    ("command", "status"), [(["no-such-agent"], 127), (["env", "no-such-agent"], 127), (["claude"], 1)]
)
def test_a_launcher_that_fails_is_an_infrastructure_failure(command, status):
    run(*command, options=["--check", "true"], status=status, transcript=False, exit=1)
    assert (only_session().status, only_session().rewards) == ("infra_failure", {})


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_agent_and_its_children_and_is_logged(number):
    command = [EFFORTGATE, "run", "--category", "c", "--arm", MEDIUM, "--check", "true", "--", "claude"]
    with subprocess.Popen(command, env=behave(sleep=60, child=True), stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        child = psutil.Process(int(Path("child.pid").read_text()))
        process.send_signal(number)
        assert process.wait(30) == 128 + number
    eventually(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE, 10)
    assert (only_session().status, only_session().effort_source, only_session().reward) == (
        "interrupted",
        "transcript",
        None,
    )


def test_without_its_own_transcript_or_a_fresh_journal_nothing_is_borrowed():
    run("claude", journal=journal(), options=["--journal", "journal.md"])
    run("claude", transcript=False, options=["--journal", "journal.md"])
    second = effortgate.sessions()[1]
    assert (second.effort_source, second.output_tokens, second.reward) == ("hint", None, None)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("claude --effort max", "sets the model or effort"),
        ("codex exec --config=model_reasoning_effort=high", "sets the model or effort"),
        ("claude --continue", "new session"),
        ("my-agent --model {model}:{effort}", "cannot be left out"),
    ],
)
def test_a_command_that_would_undo_the_selection_is_refused(command, words):
    assert words in run(*command.split(), arm=PARENT, status=1).stderr
    assert effortgate.arms() == []


def test_an_overriding_variable_shows_in_doctor_after_it_is_gone(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("CLAUDE_CODE_EFFORT_LEVEL", "max")
        run("claude", options=["--check", "true"])
    assert "CLAUDE_CODE_EFFORT_LEVEL=max overrides" in effortgate.doctor().summary


def test_runs_in_an_open_experiment_reach_a_randomised_readout():
    start(per_cell=2, assigned_only=True)
    for _ in range(4):
        cli("run", "--category", "triage", "--check", "true", "--", "claude")
    readout = effortgate.gate("trial")
    assert (readout.state, readout.design, readout.cells[0].n_control) == ("inconclusive", "randomised", 2)
    assert effortgate.trace(effortgate.sessions(effort="medium")[0].session_id[:8]).ok


def test_lessons_are_injected_and_tied_to_the_session(home):
    write(home / "lessons/tests.md", "---\nmatch:\n  keywords: [commit]\n---\nRun the tests.")
    run("claude", "-p", "x", options=["--task", "Commit it"])
    assert arguments()[arguments().index("--append-system-prompt") + 1] == "Run the tests."
    assert only_session().lessons == ["tests"]


@pytest.mark.parametrize("agent", [["claude"], ["codex", "exec"]])
def test_lock_in_halts_the_agent_and_the_reward_is_its_progress(agent):
    point = {"checkpoint_id": "a", "reward": 0.9, "progress": 0.2, "cost": 1, "forecloses": True}
    arm = MEDIUM if agent == ["claude"] else "codex:gpt-5.5@low"
    options = ["--halt-on-lock-in", "--journal", "journal.md"]
    run(*agent, arm=arm, options=options, status=4, sleep=60, checkpoints=[{"bad": 1}, point], journal=journal(7))
    session = only_session()
    assert (session.status, session.guard_verdict) == ("interrupted", "LOCAL_OPTIMUM_LOCKED")
    assert (session.reward, session.reward_source, session.rewards["journal"]) == (0.2, "checkpoints", 1)


POINT = {"checkpoint_id": "a", "reward": 0.8, "progress": 0.8, "cost": 1, "forecloses": False}


def test_an_agent_that_calls_the_guard_itself_is_halted_and_stays_one_session():
    write("c.jsonl", [POINT | {"forecloses": True}])
    wrapper = write("own/codex", '#!/bin/sh\ncodex "$@"\neffortgate guard check c.jsonl\nsleep 60\n')
    wrapper.chmod(0o755)
    run(wrapper, "exec", arm="codex:gpt-5.5@low", options=["--halt-on-lock-in"], status=4)
    assert (only_session().guard_verdict, only_session().effort_source) == ("LOCAL_OPTIMUM_LOCKED", "transcript")


def test_a_refused_last_checkpoint_is_not_aligned_and_gives_no_reward():
    run("claude", checkpoints=[POINT, POINT | {"checkpoint_id": "b", "progress": None}])
    assert (only_session().reward, only_session().guard_verdict, len(only_session().notes)) == (None, None, 1)


def test_a_wrapper_that_chooses_its_own_id_is_found_through_the_hook():
    event = json.dumps(
        {"session_id": "own", "transcript_path": os.environ["CLAUDE_CONFIG_DIR"] + "/projects/-work/own.jsonl"}
    )
    script = 'claude --session-id own --model "$1" --effort "$2"; echo "$3" | effortgate hook claude-code'
    run("sh", "-c", script, "sh", "{model}", "{effort}", event, options=["--check", "true"])
    assert (only_session().session_id, only_session().effort_source, only_session().reward) == ("own", "transcript", 1)


def test_without_a_category_the_journal_gives_it_and_a_forced_effort_is_the_hint(monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_EFFORT_LEVEL", "low")
    plan = behave(transcript=False, journal=journal(front="---\ncategory: docs\n---\n"))
    cli("run", "--arm", MEDIUM, "--journal", "journal.md", "--", "claude", env=plan)
    assert (only_session().category, only_session().arm, only_session().effort_mismatch) == (
        "docs",
        f"{PARENT}@low",
        True,
    )


def test_a_look_waits_for_a_check_that_is_still_running():
    start("by-count", categories="docs", per_cell=2)
    command = [EFFORTGATE, "run", "--category", "docs", "--check"]
    with subprocess.Popen([*command, "touch began; until [ -f go ]; do sleep 0.1; done; false", "claude"]) as slow:
        try:
            eventually(Path("began").exists)
            for _ in range(7):
                chosen = effortgate.select(category="docs")
                effortgate.log(assignment=chosen.assignment, effort=chosen.effort, reward=1)
            assert effortgate.gate("by-count").state == "observing"
        finally:
            Path("go").touch()
    readout = effortgate.gate("by-count")
    assert (slow.returncode, readout.state, readout.excluded) == (0, "inconclusive", {})
    assert readout.cells[0].difference != 0


@pytest.mark.parametrize(("code", "status"), [(124, "timeout"), (137, "interrupted")])
def test_the_exit_status_says_how_it_ended(turn, code, status):
    turn(MEDIUM, exit=code)
    assert only_session().status == status


def test_a_check_gets_the_id_that_codex_chose():
    check = "effortgate log --session-id $EFFORTGATE_SESSION_ID --reward 0.2"
    run("codex", "exec", arm="codex:gpt-5.5@low", options=["--check", check])
    assert only_session().rewards == {"explicit": 0.2, "check": 1}
