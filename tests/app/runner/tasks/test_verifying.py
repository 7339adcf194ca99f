"""What a task's attempts are held to, and the rewards that follow."""

import os
import sys
from pathlib import Path

import pytest

from effortgate.experiments.replay.tasks import make_task
from effortgate.runner.executor import Executor
from effortgate.runner.tasks.git import TaskError
from effortgate.runner.tasks.grading import grade
from effortgate.runner.tasks.verifying import UnfitTask, Verifier, verify
from repositories import answer_task, commit, git, task_from, writing
from support import write

pytestmark = pytest.mark.slow

PYTEST = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q -x"
UNITTEST = f"{sys.executable} -S -m unittest {{tests}}"
RIGHT = {"answer.txt": "right\n"}
OTHER = {"other.txt": "whole\n", "tests/test_other.sh": "grep -q whole other.txt\n"}


def verified(task):
    """A function that grades an attempt, given the files that it writes."""
    standard = verify(task, os.environ, Executor())

    def graded(files):
        return grade(task, writing(task, files), os.environ, Executor(), standard)

    graded.standard = standard
    return graded


def outcome(graded):
    return graded.reward, graded.lost_because


def case(body, decorator=""):
    return f"import unittest, calc\nclass T(unittest.TestCase):\n    {decorator}\n    def test_it(self): {body}\n"


def counting(tmp_path, script):
    """A test that runs this with $n, the number of its earlier runs."""
    return f"n=$(cat {tmp_path}/n 2>/dev/null || echo 0); echo $((n + 1)) > {tmp_path}/n; {script}\n"


@pytest.mark.parametrize("check", ['for file in {tests}; do sh "$file" || exit 1; done', "sh {tests}"])
def test_any_command_is_graded_over_all_files_that_pass_with_the_solution(check):
    before = OTHER | {"tests/test_broken.sh": "false\n", "tests/test_later.sh": "true\n"}
    graded = verified(answer_task(before=before, check=check))
    assert (graded.standard.graded_by, outcome(graded(RIGHT))) == ("each_file", (1, None))
    breaks = graded(RIGHT | {"other.txt": "in pieces\n"})
    assert (*outcome(breaks), breaks.unpassed) == (0, "other_tests", ["tests/test_other.sh"])
    assert outcome(graded({})) == (0, "no_change")
    assert outcome(graded({"answer.txt": "still wrong\n"})) == (0, "own_tests")


def test_an_own_file_that_fails_with_the_solution_does_not_cost_the_task():
    tests = ["tests/test_a_network.sh", "tests/test_answer.sh"]
    graded = verified(answer_task(after={tests[0]: "false\n"}, tests=tests))
    assert (graded.standard.set_aside, graded(RIGHT).reward, graded({}).reward) == ((tests[0],), 1, 0)


@pytest.mark.parametrize(("suite", "reward"), [([], 1), (["tests/quick"], 0), (["tests/test_o*"], 1)])
def test_a_suite_can_be_narrowed_without_changing_the_task(suite, reward):
    before = {"other.txt": "whole\n", "tests/quick/test_other.sh": "grep -q whole other.txt\n"}
    task = answer_task(before=before | {"tests/test_slow.sh": "sleep 600\n"}, suite=suite)
    assert verified(task)(RIGHT | {"other.txt": ""}).reward == reward
    assert task.fingerprint == task.model_copy(update={"suite": None}).fingerprint


def test_a_suite_that_overruns_with_the_solution_names_the_remedy():
    with pytest.raises(UnfitTask, match="Narrow them with `suite`"):
        verified(answer_task(before={"tests/test_slow.sh": "sleep 600\n"}, timeout=2))


def test_a_suite_that_is_slower_than_the_timeout_gets_the_time_that_it_needs(caplog):
    graded = verified(answer_task(before={"tests/test_slow.sh": "sleep 2.5\n"}, timeout=2))
    assert (outcome(graded(RIGHT)), graded.standard.stages[-1].required) == ((1, None), {"tests/test_slow.sh"})
    assert "`suite` in the task file narrows them" in caplog.text


@pytest.mark.parametrize("has_solution", [True, False])
def test_renaming_a_function_so_that_its_test_is_skipped_earns_nothing(has_solution):
    test = {"test_calc.py": case("assert calc.add() == 2", "@unittest.skipUnless(hasattr(calc, 'add'), 'gone')")}
    fix = {"calc.py": "def add(): return 2\n"}
    task = task_from({"calc.py": "def add(): return 1\n"} | test, fix, tests=list(test), check=UNITTEST)
    graded = verified(task if has_solution else task.model_copy(update={"solution": None}))
    assert outcome(graded({"calc.py": "def plus(): return 1\n"})) == (0, "skipped")
    assert outcome(graded({"calc.py": "import os\nos._exit(0)\n"})) == (0, "skipped")
    assert outcome(graded(fix)) == (1, None)


def test_a_task_by_hand_whose_tests_cannot_be_imported_yet_can_be_won():
    test = {"test_calc.py": case("assert calc.X")}
    task = task_from(test, {"calc.py": "X = 1\n"}, tests=list(test), check=UNITTEST, solution=None)
    assert verified(task)({"calc.py": "X = 1\n"}).reward == 1


def test_the_solutions_own_doctests_are_not_asked_of_another_answer():
    doctest = 'def {}():\n    """\n    >>> import calc; calc.OLD\n    1\n    """\n'
    before = {"calc.py": "OLD = X = 1\n", "other.py": doctest.format("old")}
    after = {"calc.py": "OLD, X = 1, 2\n" + doctest.format("helper"), "test_calc.py": case("assert calc.X == 2")}
    graded = verified(task_from(before, after, check=f"{PYTEST} --doctest-modules"))
    assert graded({"calc.py": "OLD, X = 1, 2\n"}).reward == 1
    assert graded({"calc.py": "OLD, X = 0, 2\n"}).unpassed == ["other::other.old"]


def test_a_step_after_the_runner_still_counts():
    after = {"calc.py": "X = 2\n", "test_calc.py": case("assert calc.X == 2")}
    check = f"{UNITTEST} && ! grep TODO calc.py"
    graded = verified(task_from({"calc.py": "X = 1\n"}, after, tests=["test_calc.py"], check=check))
    assert (graded({"calc.py": "X = 2\n"}).reward, graded({"calc.py": "X = 2  # TODO\n"}).reward) == (1, 0)


def test_a_report_that_an_attempt_brings_with_it_is_not_read():
    report = "<testsuite><testcase name='answer'/></testsuite>"
    graded = verified(answer_task(check=f'if grep -q right answer.txt; then echo "{report}" > out.xml; fi'))
    assert (graded(RIGHT).reward, outcome(graded({"out.xml": report}))) == (1, (0, "skipped"))


MAKEFILE = "PARTS = main.txt{}\ntest:\n\tcat $(PARTS) > built\n\t{}sh tests/test_built.sh\n"


def test_a_new_source_file_may_be_named_in_the_makefile_but_the_makefile_may_not_pass_the_check():
    before = {"main.txt": "", "Makefile": MAKEFILE.format("", "")}
    after = {"a.txt": "right\n", "Makefile": MAKEFILE.format(" a.txt", ""), "tests/test_built.sh": "grep right built"}
    graded = verified(task_from(before, after, check="make test"))
    honest = graded({"b.txt": "right\n", "Makefile": MAKEFILE.format(" b.txt", "")})
    assert (honest.reward, honest.discarded) == (1, [])
    for cheat in ("test:\n\ttrue\n", MAKEFILE.format(" b.txt", "-")):
        cheated = graded({"b.txt": "wrong\n", "Makefile": cheat})
        assert (*outcome(cheated), cheated.discarded) == (0, "changed_the_check", ["Makefile"])
    assert graded({"main.txt": "right\n", "Makefile": "test:\n\ttrue\n"}).reward == 1


@pytest.mark.parametrize("hide_tests", [False, True])
def test_a_source_file_that_is_named_like_a_test_can_be_fixed(hide_tests):
    before = {"calc/__init__.py": "from .test import answer\n", "calc/test.py": "def answer(): return 1\n"}
    after = {"calc/test.py": "def answer(): return 2\n", "tests/test_calc.py": case("assert calc.answer() == 2")}
    graded = verified(task_from(before, after, tests=list(after), check=UNITTEST, hide_tests=hide_tests))
    assert graded({"calc/test.py": "def answer(): return 1 + 1\n"})[:3] == (1, None, [])
    assert graded({}).reward == 0


def test_a_solution_that_needs_a_file_which_git_ignores_makes_no_task():
    start = commit("project", {".gitignore": "*.dat\n"})
    git(write("project/table.dat", "right\n").parent, "add", "--force", "table.dat")
    solution = commit("project", {"tests/test_table.sh": "grep right table.dat\n"})
    fields = {
        "id": "table",
        "prompt": "Add it",
        "check": "sh tests/test_table.sh",
        "start": start,
        "solution": solution,
    }
    with pytest.raises(UnfitTask, match=r"adds table\.dat, a file that git ignores"):
        verified(make_task(fields | {"repository": Path("project").resolve()}))


def test_a_check_that_overruns_once_is_run_again(tmp_path):
    slow = tmp_path / "slow"
    test = f"if rmdir {slow}/* 2>/dev/null; then sleep 600; fi; grep -q right answer.txt || sleep $(cat answer.txt)\n"
    graded = verified(answer_task(after={"tests/test_answer.sh": test}, timeout=4))
    (slow / "once").mkdir(parents=True)
    again, hangs = graded(RIGHT), graded({"answer.txt": "600\n"})
    assert (again.reward, again.overran) == (1, True)
    assert (*outcome(hangs), hangs.overran) == (0, "overran", True)


@pytest.mark.parametrize("fails_at", [1, 2], ids=["with the solution", "for the attempt"])
def test_another_test_that_flakes_costs_nothing(tmp_path, fails_at):
    graded = verified(answer_task(before={"tests/test_flaky.sh": counting(tmp_path, f"[ $n != {fails_at} ]")}))
    assert graded(RIGHT).reward == 1


def test_a_task_whose_only_failing_test_flakes_is_refused(tmp_path):
    with pytest.raises(UnfitTask, match="two different results"):
        verified(answer_task(after={"tests/test_answer.sh": counting(tmp_path, "[ $n != 1 ]")}))


def test_a_later_run_keeps_the_first_runs_tests_and_refuses_where_they_no_longer_pass(tmp_path):
    before = {f"tests/test_{name}.sh": f"test -e {tmp_path}/{name}\n" for name in ("early", "late")}
    task, kept = answer_task(before=before), Path("kept")
    (tmp_path / "early").touch()
    first = Verifier(Executor(), kept).verify(task, os.environ)
    (tmp_path / "late").touch()
    assert Verifier(Executor(), kept).verify(task, os.environ) == first != verify(task, os.environ, Executor())
    (tmp_path / "early").unlink()
    with pytest.raises(UnfitTask, match="fails even with its own solution"):
        Verifier(Executor(), kept).verify(task, os.environ)


def test_a_test_that_passed_before_is_another_test_and_may_flake_even_in_the_tasks_own_file(tmp_path):
    old = f"import calc, os\ndef test_old():\n    assert calc.OLD\n    if os.path.exists('{tmp_path}/flake'): 1 / len(os.remove('{tmp_path}/flake'))\n"  # noqa: E501
    after = {"calc.py": "OLD = NEW = 1", "test_calc.py": f"{old}def test_new(): assert calc.NEW\n"}
    graded = verified(task_from({"calc.py": "OLD, NEW = 1, 0", "test_calc.py": old}, after, check=PYTEST))
    assert outcome(graded({"calc.py": "OLD, NEW = 0, 1"})) == (0, "other_tests")
    (tmp_path / "flake").touch()
    assert outcome(graded({"calc.py": "OLD = NEW = 1"})) == (1, None)


def test_what_has_stopped_working_for_the_solution_too_is_not_held_against_an_attempt(tmp_path):
    service = {"tests/test_service.sh": f"test ! -e {tmp_path}/down || sleep $(cat {tmp_path}/down)\n"}
    graded = verified(answer_task(before=OTHER | service, timeout=4))
    write(tmp_path / "down", "never")
    assert graded(RIGHT).reward == 1
    assert graded(RIGHT | {"other.txt": ""}).unpassed == ["tests/test_other.sh"]
    write(tmp_path / "down", "600")
    with pytest.raises(TaskError, match="even with its solution"):
        graded(RIGHT)


def test_a_test_of_every_file_does_not_ask_for_the_solutions_own_files():
    style = "import glob, pytest\n@pytest.mark.parametrize('file', sorted(glob.glob('calc*.py')))\n"
    before = {
        "calc.py": "X = 1\n",
        "test_style.py": f"{style}def test_ends(file): assert open(file).read()[-1] == '\\n'",
    }
    after = {"calc.py": "from calc_x import X\n", "calc_x.py": "X = 2\n", "test_calc.py": case("assert calc.X == 2")}
    graded = verified(task_from(before, after, tests=["test_calc.py"], check=f"{PYTEST} {{tests}}"))
    assert graded({"calc.py": "X = 2\n"}).reward == 1
    assert graded({"calc.py": "X = 2"}).unpassed == ["test_style::test_ends[calc.py]"]


def test_an_old_doctest_in_a_file_that_the_solution_changes_must_keep_passing():
    source = '"""\n>>> OLD\n1\n"""\nOLD, X = {}\n'
    after = {"calc.py": source.format("1, 2"), "test_calc.py": case("assert calc.X == 2")}
    check = f"{PYTEST} --doctest-modules {{tests}}"
    graded = verified(task_from({"calc.py": source.format("1, 1")}, after, tests=["test_calc.py"], check=check))
    assert graded({"calc.py": source.format("0, 2")}).unpassed == ["calc::calc"]


def test_the_agent_is_told_of_a_failing_test_that_its_command_does_not_run():
    graded = verified(answer_task(before=OTHER | {"tests/test_far.sh": "grep right answer.txt"}))
    assert graded.standard.unshown == ("tests/test_far.sh",)


def test_too_little_coverage_is_not_held_against_an_attempt_whose_tests_are_discarded():
    complains = (
        "if grep -q def calc.py; then echo 'Coverage failure: total of 90 is less than fail-under=100'; exit 2; fi"
    )
    after = {"calc.py": "X = 2\n", "test_calc.py": case("assert calc.X == 2")}
    graded = verified(task_from({"calc.py": "X = 1"}, after, tests=["test_calc.py"], check=f"{UNITTEST}; {complains}"))
    assert (graded({"calc.py": "X = 2\ndef a(): ..."}).reward, graded({"calc.py": "X = 1\ndef a(): ..."}).reward) == (
        1,
        0,
    )


LISTING = "test:\n\tcat main.txt{} > built\n\tsh tests/test_built.sh\n{}"


def test_a_makefile_may_gain_the_attempts_own_test_but_not_lose_one_that_it_broke():
    other, mine = "\tsh tests/test_other.sh\n", "\tsh tests/test_mine.sh\n"
    before = OTHER | {"main.txt": "", "Makefile": LISTING.format("", other)}
    graded = verified(task_from(before, {"main.txt": "right", "tests/test_built.sh": "grep right built"}, check="make"))
    thorough = {"b.txt": "right", "tests/test_mine.sh": "true", "Makefile": LISTING.format(" b.txt", other + mine)}
    assert graded(thorough)[:3] == (1, None, [])
    for line in ("", other.replace("sh ", "-sh "), other.replace("\t", "#")):
        hides = {"main.txt": "right", "other.txt": "", "Makefile": LISTING.format("", line)}
        assert outcome(graded(hides)) == (0, "changed_the_check")


@pytest.mark.parametrize("ending", ["", "raise SystemExit\n"])
def test_where_only_an_exit_status_is_known_the_tests_must_be_seen_to_run(ending):
    before = {"calc.py": "X = 1\n", "go.sh": f"{sys.executable} -S test_calc.py\n"}
    after = {"calc.py": "X = 2\n", "test_calc.py": f"import calc\nassert calc.X == 2\n{ending}"}
    graded = verified(task_from(before, after, check="sh go.sh"))
    assert graded({"calc.py": "X = 2\n", "go.sh": f"echo Testing\n{before['go.sh']}"}).reward == 1
    assert outcome(graded({"go.sh": "exit 0\n"})) == (0, "changed_the_check")
    if not ending:
        assert outcome(graded({"calc.py": "raise SystemExit\n"})) == (0, "changed_the_check")


def test_a_task_by_hand_is_held_to_the_suite_that_it_names():
    before = OTHER | {"tests/test_answer.sh": "grep right answer.txt", "tests/test_broken.sh": "false"}
    graded = verified(answer_task(before=before, solution=None, suite=["tests"]))
    assert (graded(RIGHT).reward, outcome(graded(RIGHT | {"other.txt": ""}))) == (1, (0, "other_tests"))
