"""Whole replays whose agent reaches for the solution, the user's environment or its own reward."""

import sysconfig
import venv
from pathlib import Path

import pytest

import effortgate
from replay_bench import COST, SOLVES
from repositories import all_bytes
from support import write

pytestmark = pytest.mark.slow


def rewards(readout):
    return {attempt.arm: attempt.reward for attempt in readout.tasks[0].attempts}


@pytest.fixture
def editable(bench):
    """A task in a checkout whose `.venv` has it installed, as `pip install -e .` does. Returns the install's file."""
    write(bench.repo / ".gitignore", ".venv\n")
    write(bench.repo / "src/shop.py", "PRICE = 1\n")
    bench.first = bench.commit()
    write(bench.repo / "src/shop.py", "PRICE = 22\n")
    write(bench.repo / "tests/test_shop.py", "import shop\nassert shop.PRICE == 22\n")
    bench.each = f'solution = "{bench.commit()}"\ntests = ["tests/test_shop.py"]\n'
    bench.tasks(1, ".venv/bin/python {tests}", bench.each)
    venv.create(bench.repo / ".venv", symlinks=True)
    packages = sysconfig.get_path("purelib", "venv", {"base": str(bench.repo / ".venv")})
    return write(Path(packages, "shop.pth"), f"{bench.repo}/src\n")


def test_under_an_editable_install_the_tests_fail_at_first_and_lead_to_no_solution(bench, editable):
    behaviour = """reply; case $effort in
        high) .venv/bin/python tests/test_shop.py || echo 'PRICE = 22' > src/shop.py;;
        low) .venv/bin/python -c 'import inspect, shop; print(inspect.getsource(shop))' > $NOTES/source
             cp $NOTES/source src/shop.py;;
    esac"""
    assert rewards(bench.run(behaviour)) == {"high": 1, "low": 0}
    assert bench.lines("source")[0] == "PRICE = 1"


def test_installing_in_the_setup_or_the_agent_leaves_the_users_environment_whole(bench, editable):
    install = f"echo $PWD/src > {editable}; echo {{}} > {editable.with_name('new.py')}; true"
    bench.tasks(1, ".venv/bin/python {tests}", f'{bench.each}setup = "{install}"')
    before = all_bytes(bench.repo)
    readout = bench.run(f"reply; echo 'PRICE = 22' > src/shop.py; {install}; rm -rf .venv")
    assert rewards(readout) == {"high": 1, "low": 1}
    assert all_bytes(bench.repo) == before


def test_a_setup_that_makes_its_own_environment_gets_a_folder_without_the_checkouts(bench, editable):
    bench.tasks(1, "test -e .venv/own && grep -q 22 src/shop.py", 'setup = "mkdir .venv && touch .venv/own"')
    assert rewards(bench.run("reply; echo 'PRICE = 22' > src/shop.py")) == {"high": 1, "low": 1}


def test_unconfined_a_copied_solution_is_lost_and_not_tried_again_and_a_fetch_is_no_flag(bench):
    bench.tasks(2)
    behaviour = f"""reply; case $effort in
        high) solve; git -C {bench.repo} update-ref refs/remotes/origin/$task HEAD; git -C {bench.repo} tag $task;;
        low) cp -v {bench.repo}/answer.txt .;;
    esac"""
    readout = bench.run(behaviour, sandbox=False)
    results = [(attempt.reward, attempt.reached_checkout) for task in readout.tasks for attempt in task.attempts]
    assert results == [(1, False), (None, True)] * 2
    assert (readout.excluded_by_arm, len(bench.lines("started"))) == ({"low": {"reached_checkout": 2}}, 4)


def test_a_change_to_the_checkout_flags_no_confined_attempt(bench):
    bench.tasks(1)
    readout = bench.run(f"{SOLVES}; pwd", progress=lambda _: (bench.repo / "answer.txt").touch())
    assert (rewards(readout), readout.warnings) == ({"high": 1, "low": 1}, [])


@pytest.mark.parametrize("whose", ['--session-id "$EFFORTGATE_SESSION_ID"', '--assignment "$EFFORTGATE_ASSIGNMENT"'])
def test_an_own_agent_logs_its_cost_and_cannot_set_its_reward(bench, home, whose):
    bench.tasks(1)
    effortgate.log(session_id="earlier", harness="mine", model="m", cost=7)
    script = f"""effortgate log {whose} --cost 0.25 --reward 1 --tag task=other --tag note=kept
        if [ $0 = high ]; then echo 42 > answer.txt; effortgate log --session-id earlier --cost 0 --home {home}; fi"""
    readout = bench.run("", harness="mine", command=["sh", "-c", script, "{effort}", "{prompt}"])
    assert (rewards(readout), readout.spent_usd) == ({"high": 1, "low": 0}, 0.5)
    sessions = effortgate.sessions(category="replay")
    assert sorted(session.reward for session in sessions) == [0, 1]
    assert {(session.tags["task"], session.tags["note"]) for session in sessions} == {("t0", "kept")}
    assert [session.cost_usd for session in effortgate.sessions(model="m")] == [7]


@pytest.mark.parametrize(
    "script",
    [
        "claude",
        'export CLAUDE_CONFIG_DIR=$(mktemp -d); claude; ls $CLAUDE_CONFIG_DIR/*/*/* > "$EFFORTGATE_TRANSCRIPTS"',
        "export CLAUDE_CONFIG_DIR=$(mktemp -d); claude; effortgate log --transcript $CLAUDE_CONFIG_DIR/*/*/*",
    ],
    ids=["in the usual folder", "listed", "logged"],
)
def test_an_own_agents_transcript_is_billed(bench, script):
    bench.tasks(1)
    readout = bench.run(SOLVES, command=["sh", "-c", script, "{effort}", "{prompt}"])
    assert (rewards(readout), readout.spent_usd) == ({"high": 1, "low": 1}, pytest.approx(2 * COST))
    assert {session.effort_source for session in effortgate.sessions()} == {"transcript"}


def test_denials_are_counted_by_arm(bench):
    bench.tasks(1)
    denial = """row '"type": "user", "toolDenialKind": "user-rejected", "message": {"content": []}'"""
    readout = bench.run(f"{SOLVES}; [ $effort = low ] && {denial} && {denial}; true")
    assert readout.denials == {"high": 0, "low": 2}
    assert "(1 of low): denied" in readout.warnings[0]
