"""Whole replays whose costs jump, or whose disk fills up."""

import subprocess

import pytest

import effortgate
from replay_bench import ARGUMENTS, COST, SOLVES, work_folders
from support import EFFORTGATE

pytestmark = pytest.mark.slow

ENDLESS = "while :; do reply; sleep 3; done"


def test_the_budget_ends_attempts_whose_costs_jump_and_none_of_them_is_graded(bench):
    bench.tasks(4)
    budget = 6.5 * COST
    readout = bench.run(f"solve; once $effort && reply || {ENDLESS}", jobs=4, budget=budget)
    assert readout.stopped_by == "budget"
    assert budget < readout.spent_usd <= budget + 4 * COST
    assert [attempt.reward for task in readout.tasks for attempt in task.attempts] == [1, 1]

    started = bench.lines("started")
    assert bench.run(SOLVES, budget=budget).stopped_by == "budget" and bench.lines("started") == started
    assert not work_folders()


def test_the_budget_ends_an_attempt_on_a_model_that_has_no_list_price_yet(bench):
    bench.tasks(1)
    bench.run("reply; sleep 3; reply; sleep 20", model="claude-sonnet-4-99", budget=1.5 * COST, cost_limit=COST / 2)
    (session,) = effortgate.sessions()
    assert (session.output_tokens, session.status, session.cost_usd) == (2000, "interrupted", None)
    assert not bench.lines("finished")


@pytest.mark.parametrize("sandbox", [True, False])
def test_an_attempt_is_ended_at_its_cost_limit_and_graded_as_far_as_it_got(bench, sandbox):
    bench.tasks(1)
    readout = bench.run(f"[ $effort = high ] && solve; {ENDLESS}", cost_limit=1.5 * COST, sandbox=sandbox)
    assert readout.cost_limit_hits == {"high": 1, "low": 1}
    assert [attempt.reward for attempt in readout.tasks[0].attempts] == [1, 0]
    assert readout.spent_usd == pytest.approx(4 * COST)


def test_it_pauses_once_where_the_control_keeps_running_into_a_limit(bench):
    bench.tasks(5)
    behaviour = "reply; [ $effort = low ] && solve || { reply; sleep 20; }"
    readout = bench.run(behaviour, cost_limit=1.5 * COST)
    assert (readout.stopped_by, readout.cost_limit_hits) == ("limits", {"high": 3, "low": 0})
    assert "a higher --cost-limit" in readout.next_step
    assert bench.run(behaviour).stopped_by == "tasks"


@pytest.mark.parametrize("full", ["home", "work"])
def test_a_finished_attempt_is_not_paid_for_again_after_a_full_disk(bench, tmp_path, full):
    """Two runs share a small disk, in a mount namespace of their own. It fills up as the first agent ends."""
    bench.tasks(1)
    disk = tmp_path / "notes/disk"
    disk.mkdir()
    bench.behave(f"{SOLVES}; once full && cat /dev/zero > {disk}/filling; true")
    variable = {"home": "EFFORTGATE_HOME", "work": "EFFORTGATE_WORK_DIR"}[full]
    script = f"""mount -t tmpfs -o size=16m none {disk} || exit 77; export {variable}={disk}/{full}
        "$@"; echo "first $?"; rm {disk}/filling; "$@" --json > {tmp_path}/readout.json"""
    command = ["unshare", "--mount", "--map-root-user", "sh", "-c", script, "sh", EFFORTGATE, *ARGUMENTS, "--yes"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "first 1" in done.stdout, "Traceback" in done.stderr) == (3, True, False), done.stderr
    readout = effortgate.ReplayReadout.model_validate_json((tmp_path / "readout.json").read_text())
    assert [attempt.reward for attempt in readout.tasks[0].attempts] == [1, 1], done.stderr
    assert (bench.lines("started"), readout.spent_usd) == (["t0 high", "t0 low"], pytest.approx(2 * COST))
