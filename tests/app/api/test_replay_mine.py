import os
import subprocess
import sysconfig
import venv
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

import effortgate
from effortgate.cli.root import root
from effortgate.runner.executor import Executor
from effortgate.runner.tasks.task_file import read_tasks
from repositories import CHECK, all_bytes, answer_task, commit, git
from support import EFFORTGATE, eventually, write

pytestmark = pytest.mark.slow

FILE = Path("tasks.toml")


def mine(test=CHECK, **options):
    return effortgate.replay_mine("project", test=test, output=FILE, **options)


@contextmanager
def runs_of_tests():
    """The commands that are run, and name a test."""
    runs, run = [], Executor.run

    def noting(self, command, *arguments, **options):
        runs.extend(word for word in command if "tests/test_" in word)
        return run(self, command, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Executor, "run", noting)
        yield runs


def feature(name, test=None, message="Change"):
    return commit("project", {f"{name}.txt": name, f"tests/test_{name}.sh": test or f"test -e {name}.txt"}, message)


def test_each_commit_is_kept_or_counted_by_its_reason(tmp_path):
    commit("project", {"README.md": "x"})
    odd = "tests/test_$(touch hit) 'é'\n.sh"
    kept = commit("project", {"a.txt": "a", odd: "test -e a.txt"}, "Add a\n\nSigned-off-by: test")
    feature("passing", "true")
    feature("failing", "echo broken; false")
    feature("flaky", f"test -e flaky.txt && mkdir {tmp_path}/notes/once")
    commit("project", {"b.txt": "b", "tests/data/b.json": "{}"})
    commit("project", {"README.md": "y", "tests/test_docs.sh": "true", "tests/test_flaky.sh": None})
    before = all_bytes("project")

    (tmp_path / "notes").mkdir()
    result = mine(allow=[tmp_path / "notes"])

    assert result.rejected == {"passes_on_parent": 1, "fails_on_commit": 1, "flaky": 1, "no_test_to_run": 1}
    assert result.examples["fails_on_commit"]["output"] == "broken"
    [task] = read_tasks(FILE)
    assert (result.tasks, task.solution, task.prompt, task.tests) == (1, kept, "Add a", (odd,))
    assert all_bytes("project") == before


def test_a_change_that_was_merged_picked_and_made_again_is_one_task():
    commit("project", {"README.md": "x"})
    git("project", "checkout", "--quiet", "-b", "side")
    feature("a", message="On the side")
    git("project", "checkout", "--quiet", "main")
    feature("a", message="Picked")
    git("project", "merge", "--quiet", "--no-edit", "side")
    commit("project", {"a.txt": None, "tests/test_a.sh": None}, "Revert")
    feature("a", message="Again")
    result = mine()
    assert (result.tasks, result.rejected) == (1, {"duplicate": 1})


def test_mining_again_adds_to_the_file_and_keeps_edits():
    commit("project", {"README.md": "x"})
    feature("a", message="Vague")
    mine()
    edited = FILE.read_text().replace("Vague", "Clear") + "# mine\n"
    FILE.write_text(edited)
    feature("b")
    assert mine().tasks == 2 and FILE.read_text().startswith(edited)

    result = mine(hide_tests=True)
    assert [(task.prompt, task.hide_tests) for task in read_tasks(FILE)] == [("Clear", True), ("Change", True)]
    assert len(result.thin_prompts) == 2 and "# mine" in result.backup.read_text()


def test_a_missing_generated_file_is_named_and_copying_it_helps():
    answer_task(before={".gitignore": "_version.sh\n"})
    write("project/_version.sh", "true")
    arguments = ["replay", "mine", "project", "--test", "cat _version.sh && sh {tests}", "-o", FILE.name]
    said = " ".join(CliRunner().invoke(root, arguments).stdout.split())
    assert "No task came of 1 commit" in said and "Pass --copy _version.sh" in said and not FILE.exists()
    assert CliRunner().invoke(root, [*arguments, "--copy", "_version.sh"]).stdout.startswith("1 task from 1 commit")


def test_an_editable_install_is_named_and_its_remedy_works():
    fix = {"src/shop.py": "X = 2", "tests/test_shop.py": "import shop; assert shop.X == 2"}
    commit("project", {"src/shop.py": "X = 1"})
    commit("project", fix)
    venv.create("env", symlinks=True)
    packages = sysconfig.get_path("purelib", "venv", {"base": str(Path("env").resolve())})
    write(Path(packages, "shop.pth"), f"{Path('project/src').resolve()}\n")
    test = f"{Path('env').resolve()}/bin/python -B {{tests}}"

    result = mine(test, sandbox=False)
    assert result.rejected == {"passes_on_parent": 1}
    assert "editable install" in result.likely_cause and "shop.pth" in result.likely_cause
    assert mine(f"PYTHONPATH=src {test}", sandbox=False).tasks == 1
    assert mine(test).tasks == 1


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"setup": "false"}, "setup_failed"),
        ({"test": "no-such-runner"}, "cannot_start"),
        ({"test": "sleep 60", "timeout": 0.2}, "timed_out"),
    ],
)
def test_a_command_that_does_not_work_is_the_likely_cause(options, reason):
    answer_task()
    result = mine(**options)
    assert result.rejected == {reason: 1} and result.likely_cause


def test_an_interruption_saves_what_was_found():
    commit("project", {"README.md": "x"})
    feature("older", f"test -e newer.txt && exit; kill -INT {os.getpid()}; sleep 60")
    feature("newer")
    result = mine(jobs=1, sandbox=False)
    assert (result.interrupted, result.tasks, result.rejected, len(read_tasks(FILE))) == (True, 1, {}, 1)


def test_a_second_run_tries_only_new_commits_and_a_kill_loses_nothing():
    commit("project", {"README.md": "x"})
    feature("older", "test -e newer.txt || sleep $NAP; test -e older.txt")
    feature("passing", "true")
    feature("newer")
    arguments = ["replay", "mine", "project", "--test", CHECK, "-o", FILE.name, "--jobs", "1"]
    with subprocess.Popen([EFFORTGATE, *arguments], env=os.environ | {"NAP": "600"}) as process:
        eventually(lambda: any(child.name() == "sleep" for child in psutil.Process(process.pid).children(True)), 120)
        process.kill()

    with runs_of_tests() as runs:
        assert mine().rejected == {"passes_on_parent": 1}
        assert len(read_tasks(FILE)) == 2 and all("test_older" in command for command in runs) and runs
        runs.clear()
        assert (mine().tasks, runs) == (2, [])
        assert mine(fresh=True).tasks == 2 and any("test_passing" in command for command in runs)


def test_mining_stops_at_enough_tasks_which_are_the_newest():
    commit("project", {"README.md": "x"})
    feature("slow", "test -e b.txt || sleep 600")
    newest = [feature("a"), feature("b")][::-1]
    steps = Counter()
    result = mine(enough=2, jobs=3, progress=lambda step, more, total: steps.update({(step, total): more}))
    assert ([task.solution for task in read_tasks(FILE)], result.untried, result.interrupted) == (newest, 1, False)
    assert steps == {("Tasks kept", 2): 2, ("Trying commits", 3): 2}


def test_a_branch_is_not_mined_once_the_file_has_one_of_its_commits():
    commit("project", {"README.md": "x"})
    git("project", "checkout", "--quiet", "-b", "side")
    feature("a")
    assert mine().tasks == 1
    feature("b")
    git("project", "checkout", "--quiet", "main")
    git("project", "merge", "--quiet", "--no-ff", "--no-edit", "side")
    result = mine()
    assert (result.rejected, result.tasks_in_file) == ({"duplicate": 1}, 1)


def test_test_data_gets_the_line_ends_that_git_would_give_it():
    commit("project", {".gitattributes": "*.csv text eol=crlf\n"})
    test = "test -e a.txt && test $(wc -c < tests/data/a.csv) = 3"
    commit("project", {"a.txt": "a", "tests/data/a.csv": "a\n", "tests/test_a.sh": test})
    assert mine().tasks == 1


def test_bad_input_is_refused_before_any_work():
    with pytest.raises(effortgate.EffortgateError, match="not a git repository"):
        effortgate.replay_mine(".", test=CHECK, output=FILE)
    answer_task()
    with pytest.raises(effortgate.EffortgateError, match="has no gone to copy"):
        mine(copy=["gone"])
    write(FILE, "[project]\nname = 'precious'\n")
    with pytest.raises(effortgate.InputError, match="is not a task file"):
        mine()
    assert "precious" in FILE.read_text()
