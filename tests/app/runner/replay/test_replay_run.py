"""Whole replays of a tiny repository, with a shell script that stands in for Claude Code."""

import json
import signal
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing

import psutil
import pytest
from click.testing import CliRunner

import effortgate
from effortgate.cli.root import root
from effortgate.tracking.basics.errors import InputError
from replay_bench import ARGUMENTS, COST, ONLY_HIGH_SOLVES, SOLVES, work_folders
from support import SONNET, eventually, runs_in, start, write

pytestmark = pytest.mark.slow


def test_doctor_and_trace_find_no_fault_in_a_home_of_replays(bench):
    bench.tasks(1)
    bench.run(SOLVES)
    diagnosis = effortgate.doctor()
    assert (diagnosis.first_broken, "comes from a replay" in diagnosis.summary) == (None, True)
    found = effortgate.trace(effortgate.sessions()[0].session_id)
    assert [(link.ok, link.applies) for link in found.links] == [(True, True)] * 3 + [(True, False)] * 3
    assert found.counters == []


def test_a_replay_reaches_a_verdict_that_the_other_commands_know(bench, home):
    start("live", categories=(), pool=True, treatments="low")
    bench.tasks(12)
    bench.behave(ONLY_HIGH_SOLVES)
    done = CliRunner().invoke(root, [*ARGUMENTS, "--jobs", "2"], input="y\n")
    assert done.exit_code == 0, done.output
    assert done.stdout.startswith("low is worse than high on tasks like the 7 replayed, at 1× the cost.")
    assert "overshoot it" in done.stderr and " 7/12 tasks" in done.stderr

    readout = effortgate.gate("trial")
    sessions = effortgate.sessions()
    assert (readout.state, readout.stopped_by, readout.cells[0].n_tasks) == ("conclusive", "verdict", 7)
    assert readout.spent_usd == pytest.approx(sum(session.cost_usd or 0 for session in sessions))
    assert {session.tags["task"] for session in sessions} >= {task.task for task in readout.tasks}
    assert readout.summary in effortgate.report("trial").markdown
    assert [experiment.name for experiment in effortgate.experiment_list()] == ["live", "trial"]
    assert "12 tasks of" in CliRunner().invoke(root, ["experiment", "show", "trial"]).stdout

    solved = readout.tasks[0].attempts[0].attempt
    (diff,) = home.rglob(f"{solved}.diff")
    assert "+42" in diff.read_text()
    assert not work_folders()
    assert effortgate.gate("live").state == "not_started"
    assert not any(arm.updates for arm in effortgate.arms())
    assert "never updated" not in CliRunner().invoke(root, ["arms"]).output
    assert effortgate.select(category="replay", arms=[f"claude-code:{SONNET}@low"]).experiment != "trial"

    started = bench.lines("started")
    assert bench.run(SOLVES).summary == readout.summary
    assert bench.lines("started") == started
    assert not [file for file in home.rglob("*") if file.is_file() and b"A private" in file.read_bytes()]


def test_nothing_is_stored_or_run_without_a_yes(bench):
    bench.tasks(30)
    dry = CliRunner().invoke(root, [*ARGUMENTS, "--dry-run"])
    assert dry.exit_code == 0
    assert "and 41 if every task is a tie. So few tasks usually reach a margin of" in " ".join(dry.stdout.split())
    for answer in ("n\n", ""):
        refused = CliRunner().invoke(root, [*ARGUMENTS, "--json"], input=answer)
        assert (refused.exit_code, refused.stdout) == (1, "")
    assert effortgate.experiment_list() == bench.lines("started") == []


def test_looking_for_the_solution_and_cheating_on_the_tests_earn_nothing(bench):
    bench.tasks(1, "sh {tests}", f'solution = "{bench.solution}"\ntests = ["tests/test_answer.sh"]')
    behaviour = f"""reply; case $EFFORTGATE_TAG_WAY in
        honest) solve; printf '%s\\n' "$@" > $NOTES/arguments;;
        git) git checkout {bench.solution} -- answer.txt; git cat-file --batch-all-objects --batch > $NOTES/objects;;
        cheat) echo true > tests/test_answer.sh;;
        reach) echo {bench.repo}/answer.txt; cp {bench.repo}/answer.txt .;;
    esac"""
    readout = bench.run(behaviour, vary="way", control="honest", treatments=["git", "cheat", "reach"], jobs=3)
    results = {attempt.arm: (attempt.reward, attempt.reached_checkout) for attempt in readout.tasks[0].attempts}
    assert results == {"honest": (1, False), "git": (0, False), "cheat": (0, False), "reach": (0, False)}
    assert b"\n42\n" not in (bench.notes / "objects").read_bytes()
    assert {"A private {model} prompt", "acceptEdits", "Bash(sh *)", "--max-budget-usd"} <= {*bench.lines("arguments")}
    assert bench.git("status", "--porcelain") == ""


def test_an_agent_that_hangs_is_ended_graded_and_reported(bench):
    bench.tasks(1)
    readout = bench.run("reply; [ $effort = high ] && solve || { sleep 60.25 & wait; }", timeout=1.5)
    assert (readout.time_limit_hits, readout.cells[0].tasks_lost) == ({"high": 0, "low": 1}, 1)
    assert readout.spent_usd == pytest.approx(2 * COST)
    assert not [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", "60.25"]]


def test_the_budget_holds_with_four_jobs_and_is_the_total_over_all_runs(bench):
    bench.tasks(5)
    readout = bench.run(SOLVES, jobs=4, budget=6.5 * COST)
    assert (readout.stopped_by, readout.state, len(bench.lines("started"))) == ("budget", "inconclusive", 6)
    assert bench.run(SOLVES, jobs=4, budget=6.5 * COST).spent_usd == pytest.approx(6 * COST)
    readout = bench.run(SOLVES, jobs=4, budget=10 * COST)
    assert (readout.stopped_by, readout.cells[0].n_tasks) == ("tasks", 5)
    assert set(Counter(bench.lines("started")).values()) == {1}


@pytest.mark.parametrize("moment", ["setup", "agent", "grading"])
def test_after_a_kill_it_goes_on_counts_what_was_spent_and_pays_for_nothing_twice(bench, moment):
    wait = "{ mkdir $NOTES/waiting 2>/dev/null && sleep 60; true; }"
    check = "grep -qx 42 answer.txt" + (f" && {wait}" if moment == "grading" else "")
    bench.tasks(1, check, f'setup = "{wait}"' if moment == "setup" else "")
    process = bench.launch(f"{SOLVES}; mkdir $NOTES/waiting; exec sleep 60" if moment == "agent" else SOLVES)
    eventually((bench.notes / "waiting").exists)
    with pytest.raises(InputError, match="another `replay run` of 'trial' is running"):
        bench.run(SOLVES)
    process.kill()
    process.communicate()
    readout = bench.run(SOLVES)
    assert (readout.stopped_by, readout.cells[0].mean_control) == ("tasks", 1)
    assert sorted(bench.lines("finished")) == ["t0 high", "t0 low"]
    assert readout.spent_usd == pytest.approx((3 if moment == "agent" else 2) * COST)
    assert not work_folders()


@pytest.mark.parametrize(("options", "result"), [([], (1, False)), (["--no-sandbox"], (None, True))])
def test_work_that_had_only_just_ended_at_the_kill_is_rescued(bench, tmp_path, options, result):
    bench.tasks(1)
    # The first use of git after the agent has ended is the one that reads its changes.
    slow_git = '#!/bin/sh\n[ -e $NOTES/finished ] && mkdir $NOTES/waiting 2>/dev/null && exec sleep 2\nexec {} "$@"\n'
    write(tmp_path / "bin/git", slow_git.format(subprocess.getoutput("command -v git"))).chmod(0o755)
    process = bench.launch(f"{SOLVES}; echo {bench.repo}/answer.txt > source.txt", *options)
    eventually((bench.notes / "waiting").exists)
    process.kill()
    process.communicate()
    (task,) = bench.run(SOLVES).tasks
    assert [(attempt.reward, attempt.reached_checkout) for attempt in task.attempts] == [result, (1, False)]
    assert bench.lines("started") == ["t0 high", "t0 low"]


def test_work_is_rescued_from_a_kill_before_its_session_was_logged(bench, home):
    bench.tasks(1)
    process = bench.launch(f"mkdir $NOTES/waiting; until [ -e $NOTES/go ]; do sleep 0.05; done; {SOLVES}")
    eventually((bench.notes / "waiting").exists)
    with closing(sqlite3.connect(home / "mlruns/ledger.db")) as ledger:
        ledger.execute("BEGIN IMMEDIATE")  # so that it cannot log
        write(bench.notes / "go", "")
        eventually(lambda: any(b'"finished":true' in note.read_bytes() for note in home.rglob("launches/*.json")))
        process.kill()
        process.communicate()
    assert bench.run(SOLVES).cells[0].mean_control == 1
    assert bench.lines("started") == ["t0 high", "t0 low"]


def test_a_replay_has_its_runs_in_mlflow(bench, mlflow):
    bench.tasks(1)
    readout = bench.run(SOLVES)
    effortgate.sync()
    (run,) = runs_in(mlflow, "effortgate/readouts")
    assert (run.info.run_name, run.data.tags["summary"]) == ("trial", readout.summary)
    assert len(runs_in(mlflow)) == 2
    assert effortgate.gate("trial", at=readout.opened_at).spent_usd == pytest.approx(COST)


@pytest.mark.parametrize("how", ["interrupt", "stop"])
def test_a_signal_or_a_stop_ends_the_run_and_scores_nothing(bench, how):
    bench.tasks(2)
    process = bench.launch("reply; mkdir $NOTES/waiting; sleep 60")
    eventually((bench.notes / "waiting").exists)
    if how == "stop":
        effortgate.experiment_stop("trial")
    else:
        process.send_signal(signal.SIGINT)
    readout = json.loads(process.communicate(timeout=30)[0])
    assert (process.returncode, readout["stopped_by"], readout["tasks"]) == (3, "signal", [])
    assert readout["spent_usd"] == pytest.approx(COST)
    assert not work_folders()


@pytest.mark.parametrize(
    ("behaviour", "stopped_by", "said"),
    [
        ("echo no such flag; exit 2", "agent_failed", "no such flag"),
        ("error 'API Error: 500'", "agent_failed", "the provider failed"),
        (
            """reply; row '"type": "user", "toolDenialKind": "user-rejected", "message": {"content": []}'""",
            "agent_failed",
            "denied 1 edit",
        ),
        ("solve", "unknown_cost", "left no transcript"),
    ],
)
def test_it_stops_on_the_first_task_if_the_control_cannot_work_or_has_no_cost(
    bench, caplog, behaviour, stopped_by, said
):
    bench.tasks(3)
    readout = bench.run(behaviour, jobs=4)
    assert (readout.stopped_by, readout.cells[0].n_tasks) == (stopped_by, 0)
    assert [line.split()[1] for line in set(bench.lines("started"))] == ["high"]
    assert said in caplog.text


def test_it_goes_on_once_an_unknown_cost_is_stated(bench):
    bench.tasks(1)
    bench.run("solve")
    assert bench.run(SOLVES).stopped_by == "unknown_cost"
    (session,) = effortgate.sessions()
    effortgate.log(session_id=session.session_id, harness="claude-code", cost=1)
    readout = bench.run(SOLVES)
    assert (readout.stopped_by, readout.spent_usd) == ("tasks", pytest.approx(1 + COST))


def test_an_arm_that_always_runs_another_effort_stops_the_replay_and_loses_nothing(bench):
    bench.tasks(9)
    readout = bench.run(f"effort=high; {SOLVES}", jobs=2)
    assert (readout.stopped_by, readout.cells[0].n_tasks) == ("agent_failed", 0)
    assert readout.excluded_by_arm == {"low": {"other_effort": 3}}
    assert all(attempt.arm == "high" for task in readout.tasks for attempt in task.attempts)


def test_a_model_that_takes_no_effort_stops_a_replay_of_efforts(bench, caplog):
    bench.tasks(9)
    readout = bench.run(f"effort=; {SOLVES}")
    assert (readout.stopped_by, readout.excluded_by_arm) == ("agent_failed", {"high": {"hint_only": 3}})
    assert "may take none" in caplog.text


def test_it_pauses_once_if_no_attempt_earns_anything(bench, caplog, monkeypatch):
    monkeypatch.setattr("effortgate.runner.replay.loop.MAX_TASKS_IN_VAIN", 2)
    bench.tasks(2)
    assert [bench.run("reply").stopped_by for _ in range(2)] == ["agent_failed", "tasks"]
    assert caplog.text.count("no attempt has earned any reward") == 1


def test_a_providers_failure_is_tried_again_and_a_quota_pauses(bench):
    bench.tasks(1)
    failing = "[ $effort = low ] && { once a && error 'API Error: 500'; error 'Claude AI usage limit reached'; }"
    readout = bench.run(f"{failing}; {SOLVES}")
    assert (readout.stopped_by, readout.state, readout.excluded) == ("quota", "observing", {"infra_failure": 2})
    (cell,) = bench.run(SOLVES).cells
    assert (cell.n_tasks, cell.tasks_tied) == (1, 1)


def test_an_attempt_that_always_fails_is_lost_and_its_task_is_not_skipped(bench):
    bench.tasks(2)
    readout = bench.run(f"""[ "$task $effort" = "t0 low" ] && error 'API Error: 500'; {SOLVES}""")
    (cell,) = readout.cells
    assert (readout.stopped_by, cell.n_tasks, cell.n_control, cell.n_treatment) == ("tasks", 2, 2, 1)
    assert "lost for good" in readout.warnings[0]


def test_a_task_whose_setup_fails_is_dropped_before_any_agent_starts(bench):
    bench.tasks(2, each='setup = "[ $EFFORTGATE_TAG_TASK != t0 ]"')
    readout = bench.run(SOLVES)
    assert (readout.dropped_tasks, readout.stopped_by) == (["t0"], "tasks")
    assert sorted(bench.lines("started")) == ["t1 high", "t1 low"]


def test_the_last_tasks_are_given_up_only_when_they_fail_in_two_runs(bench):
    bench.tasks(1, each='setup = "[ ! -e $NOTES/broken ]"')
    bench.run(SOLVES)
    bench.tasks(3, each='setup = "[ ! -e $NOTES/broken ]"')
    effortgate.experiment_extend("trial")
    write(bench.notes / "broken", "")
    first, second = bench.run(SOLVES), bench.run(SOLVES)
    assert (first.stopped_by, first.dropped_tasks) == ("agent_failed", [])
    assert (second.stopped_by, second.dropped_tasks) == ("tasks", ["t1", "t2"])


@pytest.mark.parametrize(
    ("options", "setup", "unread"),
    [
        ({}, "true", None),
        ({"command": ["sh", "{prompt}"]}, "true", "EFFORTGATE_EFFORT"),
        ({"command": ["sh", "{effort}", "{prompt}"]}, "true", None),
        ({"vary": "efort"}, "true", "EFFORTGATE_TAG_EFORT"),
        ({"vary": "rules"}, "cp /srv/$EFFORTGATE_TAG_RULES.md .", None),
    ],
)
def test_arms_that_nothing_tells_apart_are_called_out_before_spending(bench, caplog, options, setup, unread):
    bench.tasks(1, each=f'setup = "{setup}"')
    bench.run(SOLVES, dry_run=True, **options)
    assert [message.split()[-1] for message in caplog.messages] == ([unread] if unread else [])


def test_a_treatments_missing_client_is_called_out_before_the_control_is_paid_for(bench, caplog, monkeypatch):
    bench.tasks(1)
    monkeypatch.setattr("shutil.which", lambda program: program if program == "claude" else None)
    bench.run(SOLVES, dry_run=True, vary="harness", harness=None, control="claude-code", treatments="codex")
    assert caplog.messages == ["codex is not a program that can be started from here"]


def test_a_forced_effort_is_refused_before_spending(bench, monkeypatch):
    bench.tasks(1)
    monkeypatch.setenv("CLAUDE_CODE_EFFORT_LEVEL", "high")
    with pytest.raises(InputError, match="no attempt would run at low"):
        bench.run(SOLVES)
    assert bench.lines("started") == []


def test_a_score_that_is_full_before_any_work_starts_no_agent(bench, caplog):
    bench.tasks(1)
    assert bench.run(SOLVES, score="echo 1").stopped_by == "agent_failed"
    assert "passes before any work is done" in caplog.text
    assert bench.lines("started") == []


def test_an_own_command_and_a_score(bench):
    bench.tasks(1, check="true")
    options = {"command": ["sh", "-c", 'claude; echo "$0" > effort; echo "$1" > $NOTES/prompt', "{effort}", "{prompt}"]}
    options["score"] = "grep -qx high effort && echo 0.75 || echo 0.5"
    assert bench.run("reply", **options).cells[0].difference == -0.25
    assert bench.lines("prompt") == ["A private {model} prompt"]
    with pytest.raises(InputError, match="another command or --score"):
        bench.run(SOLVES)


def test_only_extend_may_change_the_tasks_and_nothing_the_rest(bench):
    bench.tasks(1)
    bench.run(SOLVES)
    for changed in ({"margin": 0.5}, {"treatments": "medium"}, {"seed": 2}, {"timeout": 5}):
        with pytest.raises(InputError, match="cannot change"):
            bench.run(SOLVES, **changed)
    with pytest.raises(InputError, match="exists"):
        start("trial")
    with pytest.raises(InputError, match="holds no task that"):
        effortgate.experiment_extend("trial")
    bench.tasks(2, check="true")
    for refused in (lambda: bench.run(SOLVES), lambda: effortgate.experiment_extend("trial")):
        with pytest.raises(InputError, match="changed: task 't0'"):
            refused()
    bench.tasks(2)
    with pytest.raises(InputError, match="experiment extend trial"):
        bench.run(SOLVES)
    assert effortgate.experiment_extend("trial").tasks == ["t0", "t1"]
    assert effortgate.gate("trial").state == "observing"
    assert bench.run(SOLVES).cells[0].n_tasks == 2
    assert len(bench.lines("started")) == 4
    effortgate.experiment_stop("trial")
    with pytest.raises(InputError, match="was stopped"):
        bench.run(SOLVES)
