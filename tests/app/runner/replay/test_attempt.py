"""One attempt by itself, with no home."""

import os
import pickle
import subprocess
import sys
from datetime import timedelta

import pytest

from effortgate.experiments.assignment import Assignment
from effortgate.runner.executor import Executor
from effortgate.runner.replay.attempt import AttemptJob, AttemptObserver, run_attempt
from effortgate.runner.tasks.grading import grade
from effortgate.tracking.basics.times import now
from repositories import answer_task

pytestmark = pytest.mark.slow

WORKER = """
import pickle, sys
from effortgate.runner.executor import Executor
from effortgate.runner.replay.attempt import AttemptObserver, run_attempt
pickle.dump(run_attempt(pickle.load(sys.stdin.buffer), Executor(), AttemptObserver()), sys.stdout.buffer)
"""


def job(script, **settings):
    task = answer_task(**settings)
    assignment = Assignment("replay-a", now(), now() + timedelta(hours=1), "replay", "mine", "m", "low")
    return AttemptJob(task, task, ["sh", "-c", script], assignment, "trial", 60)


@pytest.mark.parametrize(("answer", "reward"), [("right", 1), ("other", 0)])
def test_it_runs_in_another_process_from_plain_data_and_makes_no_home(home, answer, reward):
    given = job(f"echo $EFFORTGATE_EFFORT; echo {answer} > answer.txt")
    done = subprocess.run([sys.executable, "-c", WORKER], input=pickle.dumps(given), capture_output=True, check=True)
    result = pickle.loads(done.stdout)
    graded = grade(given.task, result.work.changes, os.environ, Executor())
    assert (graded.reward, result.output, result.agent.ending.exit_status) == (reward, "low\n", 0)
    assert f"+{answer}" in result.work.diff
    assert not list(home.glob("**/*.db"))


def test_the_setup_the_agent_and_the_check_all_go_through_the_executor():
    started = []

    class Wrapping(Executor):
        def run(self, command, *arguments, **options):
            started.append(command[-1])
            return super().run(["env", "WRAPPED=right", *command], *arguments, **options)

    attempt = job("echo $WRAPPED > answer.txt", setup="true")
    work = run_attempt(attempt, Wrapping(), AttemptObserver()).work
    assert grade(attempt.task, work.changes, os.environ, Wrapping()).reward == 1
    assert started == ["true", attempt.command[-1], "true", attempt.task.command]
