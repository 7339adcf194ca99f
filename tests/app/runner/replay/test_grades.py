"""What a whole replay tells its agents of the grading, and what it keeps and reports of each grade."""

import shutil

import pytest

import effortgate
from effortgate.runner.replay import recording
from replay_bench import COST, SOLVES
from support import write

pytestmark = pytest.mark.slow

BREAKS = f"{SOLVES}; rm other.txt"


@pytest.fixture
def bench(bench):
    write(bench.repo / "answer.txt", "41\n")
    write(bench.repo / "other.txt", "whole\n")
    write(bench.repo / "tests/test_other.sh", "cat other.txt\n")
    (bench.repo / "tests/test_answer.sh").unlink()
    bench.first = bench.commit()
    write(bench.repo / "answer.txt", "42\n")
    write(bench.repo / "tests/test_answer.sh", "grep -qx 42 answer.txt\n")
    bench.each = f'solution = "{bench.commit()}"\ntests = ["tests/test_answer.sh"]'
    return bench


def test_a_lost_task_says_why_and_keeps_its_checks_output_on_this_machine_alone(bench, home):
    bench.tasks(1, check="sh {tests}", each=bench.each)
    cheats = '[ "$effort" = low ] && rm other.txt && : > tests/test_other.sh'
    readout = bench.run(f'{SOLVES}; echo "$@" > "$NOTES/told"; {cheats}; true')
    high, low = readout.tasks[0].attempts
    assert (high.reward, high.why_lost, low.reward, low.why_lost) == (1, None, 0, "breaks other tests")
    assert (readout.discarded_changes, readout.overrun_checks) == ({"high": 0, "low": 1}, {"high": 0, "low": 0})
    assert "frozen:\n\n    tests/" in "\n".join(bench.lines("told"))

    (kept,) = home.rglob(f"{low.attempt}.check.txt")
    heading = "Reward: 0 (breaks other tests)\nDid not pass: tests/test_other.sh\nDiscarded: tests/test_other.sh\n"
    assert kept.read_text().startswith(heading) and "other.txt: No such file" in kept.read_text()
    report = effortgate.report("trial")
    assert "breaks other tests, changed 1 frozen file" in report.markdown and kept.as_uri() in report.html
    assert "1 attempt (1 of low): changed tests or other frozen files" in report.markdown
    assert not [file for file in home.rglob("*.db*") if b"test_other" in file.read_bytes()]


def test_a_task_that_an_earlier_release_began_is_graded_alike_for_its_other_arm(bench, home, monkeypatch):
    bench.tasks(2, check="sh {tests}", each=f"{bench.each}\nsuite = []")
    with monkeypatch.context() as earlier_release:  # it ran only the task's own tests, and kept neither tags nor lists
        earlier_release.setattr(recording, "_tags_of", lambda graded: {})
        assert bench.run(BREAKS, budget=1.5 * COST).stopped_by == "budget"
    shutil.rmtree(next(home.rglob("required-tests")))

    bench.tasks(2, check="sh {tests}", each=bench.each)
    readout = bench.run(BREAKS)
    assert [[attempt.reward for attempt in task.attempts] for task in readout.tasks] == [[1, 1], [0, 0]]
    assert [warning for warning in readout.warnings if "An earlier release began 1 task" in warning]
