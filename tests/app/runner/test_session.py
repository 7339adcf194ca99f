"""One session on a given arm in a given folder, several at a time."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest

import effortgate
from effortgate.experiments.assignment import Assignment
from effortgate.runner.executor import Executor
from effortgate.runner.job import Job, prepare
from effortgate.runner.session import run_session
from effortgate.tracking.basics.times import now
from support import SONNET, eventually

pytestmark = pytest.mark.usefixtures("agents")


def job(name, command, harness, effort, **plan):
    folder = Path(name).resolve()
    folder.mkdir()
    assignment = Assignment(name, now(), now() + timedelta(hours=1), "code", harness, SONNET, effort)
    environment = os.environ | {"STAND_IN": json.dumps(plan)}
    return Job(command, assignment, folder, environment, prompt=name, tags={"task": name}, output=folder / "output")


def test_sessions_run_side_by_side_in_threads(home, capfd):
    wait_for_all = "touch here; until [ -f ../a/here -a -f ../b/here -a -f ../c/here ]; do sleep 0.05; done"
    jobs = [
        job("a", ["claude", "-p", "{prompt}"], "claude-code", "low", shell=wait_for_all),
        job("b", ["codex", "exec", "{prompt}"], "codex", "high", shell=wait_for_all),
        job("c", ["gptme", "-n", "{prompt}"], "gptme", "max", shell=wait_for_all),
    ]

    def scorer(outcome):
        prompt = json.loads((outcome.folder / "arguments.json").read_text())[-1]
        return {"a": 0.25, "b": 0.5, "c": None}[prompt]

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda each: run_session(home, prepare(each._replace(timeout=60)), scorer, Executor()), jobs))
    assert {
        (s.tags["task"], s.harness, s.effort, s.effort_source, s.reward, s.running) for s in effortgate.sessions()
    } == {
        ("a", "claude-code", "low", "transcript", 0.25, False),
        ("b", "codex", "high", "transcript", 0.5, False),
        ("c", "gptme", "max", "transcript", None, False),
    }
    assert all("the agent's output" in each.output.read_text() for each in jobs)
    assert capfd.readouterr().out == ""
    assert list((home / "mlruns/launches").iterdir()) == []


def test_a_request_to_stop_ends_the_agent_unscored(home):
    executor = Executor()
    plan = prepare(job("a", ["claude"], "claude-code", "low", shell="touch here", sleep=60))
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run_session, home, plan, lambda outcome: 1, executor)
        eventually(Path("a/here").exists)
        executor.stop()
    session = running.result().session
    assert (session.status, session.reward, session.output_tokens) == ("interrupted", None, 50)


def test_a_scorer_that_fails_leaves_the_session_as_it_ended(home):
    with pytest.raises(ZeroDivisionError):
        run_session(home, prepare(job("a", ["claude"], "claude-code", "low")), lambda outcome: 1 / 0, Executor())
    (session,) = effortgate.sessions()
    assert (session.status, session.running, session.assignment) == ("completed", False, "a")


def test_a_command_is_never_run_on_another_harnesss_arm():
    with pytest.raises(effortgate.InputError, match="starts gptme, but the arm is one of codex"):
        prepare(job("a", ["gptme"], "codex", "low"))
