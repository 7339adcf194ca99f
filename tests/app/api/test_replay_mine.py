import os
import sysconfig
import venv
from pathlib import Path

import pytest
from click.testing import CliRunner

import effortgate
from effortgate.cli.root import root
from effortgate.runner.tasks.task_file import read_tasks
from repositories import CHECK, all_bytes, answer_task, commit, git
from support import write

pytestmark = pytest.mark.slow

FILE = Path("tasks.toml")


def mine(test=CHECK, **options):
    return effortgate.replay_mine("project", test=test, output=FILE, **options)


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
