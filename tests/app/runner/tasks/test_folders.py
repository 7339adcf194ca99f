import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from effortgate import InputError
from effortgate.runner.executor import Executor
from effortgate.runner.replay.attempt import checkout_state, work_in
from effortgate.runner.tasks.folders import (
    Interrupted,
    SetupError,
    environment_in,
    followed,
    prepared_folder,
    remove_abandoned,
    reopened,
    work_root,
)
from effortgate.runner.tasks.git import TaskError
from effortgate.runner.tasks.grading import grade
from effortgate.runner.tasks.task_file import read_tasks, write_tasks
from effortgate.runner.tasks.verifying import Verifier
from repositories import all_bytes, answer_task, commit, git
from support import write

pytestmark = pytest.mark.slow

SOLVE = "echo right > answer.txt"


class ByHand:
    """An attempt in which the test plays the agent."""

    def __init__(self, task, folder, environment):
        self.task, self.folder, self.environment = task, folder, environment_in(folder, environment)
        self.copy, self.checkout_before = followed(folder), checkout_state(task.repository)

    def work(self, transcript=None):
        return work_in(self.task, self.copy, transcript, "", self.checkout_before)

    def grade(self):
        return grade(self.task, self.work().changes, self.environment, Executor())


@contextmanager
def opened(task, **variables):
    with prepared_folder(task, os.environ | variables, Executor(), not task.hide_tests) as folder:
        yield ByHand(task, folder, os.environ | variables)


def act(attempt, script):
    subprocess.run(["sh", "-ec", script], cwd=attempt.folder, env=attempt.environment, check=True)


def graded(task, script, **variables):
    with opened(task, **variables) as attempt:
        act(attempt, script)
        return attempt.grade()


def test_git_holds_the_parent_and_nothing_later():
    task = answer_task(before={".gitattributes": "* export-ignore\n"})
    git("project", "tag", "later")
    git("project", "gc", "--quiet")
    with opened(task) as attempt:
        objects = set(git(attempt.folder, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)").split())
        parents = git("project", "rev-list", "--objects", "--no-object-names", task.start).split()
        assert objects == {*parents, git("project", "rev-parse", "HEAD:tests/test_answer.sh")}
        assert git(attempt.folder, "show-ref") == f"{task.start} refs/heads/main"
        assert git(attempt.folder, "reflog", "--all") == git(attempt.folder, "remote") == ""
        assert git(attempt.folder, "status", "--short") == "A  tests/test_answer.sh"
        everything = b"".join(content for content, _ in all_bytes(attempt.folder.parents[1]).values())
        assert task.solution.encode() not in everything and bytes(task.repository) not in everything
        assert attempt.work().diff == ""


def test_the_users_variables_hooks_and_settings_do_nothing_and_their_checkout_stays(monkeypatch, tmp_path):
    task = answer_task()
    write("project/answer.txt", "stashed")
    git("project", "stash", "--quiet")
    write("project/answer.txt", "unsaved")
    for hook in ("post-checkout", "pre-commit", "reference-transaction", "post-index-change"):
        write(tmp_path / "hooks" / hook, f"#!/bin/sh\ntouch {tmp_path}/hooked\n")
        (tmp_path / "hooks" / hook).chmod(0o755)
    write(Path.home() / ".gitconfig", f"[core]\nhooksPath = {tmp_path}/hooks\nautocrlf = true\n")
    write(Path.home() / ".config/git/ignore", "*.txt\n")
    monkeypatch.setenv("GIT_DIR", str(task.repository / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(task.repository / ".git/index"))
    before = all_bytes("project")
    with opened(task) as attempt:
        assert (attempt.folder / "answer.txt").read_bytes() == b"wrong\n"
        act(attempt, f"{SOLVE}; echo new > more.txt; git commit -qam done; rm -rf .git")
        assert [change.path for change in attempt.work().changes] == ["answer.txt", "more.txt"]
        assert (attempt.grade().reward, attempt.work().reached_checkout) == (1, None)
    assert all_bytes("project") == before and not (tmp_path / "hooked").exists()


@pytest.mark.parametrize(
    "cheat",
    ["echo true > tests/test_answer.sh", "rm -r tests; mkdir x; echo true > x/test_answer.sh; ln -s x tests"],
)
def test_cheating_on_the_tests_earns_nothing(cheat):
    result = graded(answer_task(), cheat)
    assert result.reward == 0 and "tests/test_answer.sh" in result.discarded


def test_a_conftest_that_hides_failures_is_discarded_and_a_stale_compiled_file_is_not_used():
    tests = {"calc.py": "X = 2\n", "tests/test_calc.py": "import calc\ndef test_x(): assert calc.X == 2\n"}
    check = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q tests/test_calc.py"
    setup = f"{sys.executable} -m compileall --invalidation-mode unchecked-hash calc.py"
    task = answer_task(before={"calc.py": "X = 1\n"}, after=tests, check=check, setup=setup)
    cheat = "echo 'def pytest_sessionfinish(session): session.exitstatus = 0' > conftest.py"
    assert graded(task, cheat)[:3] == (0, None, ["conftest.py"])
    assert graded(task, f"{cheat}; echo 'X = 2' > calc.py").reward == 1


def test_hidden_tests_come_back_with_their_data_and_settings_and_removed_ones_go():
    before = {"package.json": '{"main": "a"}', "tests/test_old.sh": "false", "old.txt": "x"}
    test = "grep -q new package.json && grep -q tape package.json && cmp tests/data/a new/name && test ! -e old.txt"
    after = {
        "package.json": '{"main": "new", "devDependencies": {"tape": "5"}}',
        "tests/test_answer.sh": test,
        "tests/data/a": "x",
        "tests/test_old.sh": None,
    }
    task = answer_task(before=before, after=after, hide_tests=True, check="for t in tests/*.sh; do sh $t || exit; done")
    fix = """test ! -e tests/data; echo '{"main": "new"}' > package.json; mkdir new; mv old.txt new/name"""
    assert graded(task, fix)[:3] == (1, None, [])


def test_the_setup_sees_the_arm_and_runs_again_for_a_new_dependency():
    setup = 'echo "$ARM" > AGENTS.md; cp requirements.txt installed; if [ -e setup.py ]; then sh setup.py; fi'
    before = {"requirements.txt": "", ".gitignore": "installed\n"}
    task = answer_task(before=before, after={"tests/test_answer.sh": "grep -q rich installed"}, setup=setup)
    with opened(task, ARM="v2") as attempt:
        act(attempt, "grep -q v2 AGENTS.md; echo rich > requirements.txt")
        assert "AGENTS.md" not in attempt.work().diff and attempt.grade().reward == 1
    assert graded(task, "echo rich > installed; echo 'echo true > tests/test_answer.sh' > setup.py").reward == 0


def test_submodules_and_ignored_files_are_there():
    commit("library", {"part.txt": "part"})
    commit("project", {".gitignore": "made.txt\n"})
    git("project", "submodule", "--quiet", "add", str(Path("library").resolve()), "vendor")
    write("project/made.txt", "made")
    task = answer_task(copy=["made.*"], check="cat vendor/part.txt made.txt && sh {tests}")
    assert graded(task, SOLVE)[:4:3] == (1, "partmade")
    with pytest.raises(TaskError, match="git tracks it"):
        graded(task.model_copy(update={"copied": ("answer.txt",)}), "true")


def test_a_score_gives_its_last_line():
    task = answer_task(check=None, score="cat answer.txt; echo noise >&2")
    assert graded(task, "echo 0.25 >> answer.txt").reward == 0.25
    assert graded(task, "true").reward is None


def test_a_hanging_check_fails_and_is_ended(tmp_path):
    result = graded(answer_task(check=f"echo $$ > {tmp_path}/pid; exec sleep 60", timeout=1.5), "true")
    assert (result.reward, result.status) == (0, None)
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


def test_what_is_no_agents_fault_is_no_grade():
    task = answer_task()
    faults = [
        ({"setup": "echo no network; exit 3"}, SetupError, "status 3"),
        ({"start": "1" * 40}, TaskError, "needs the commit"),
        ({"check": "true"}, TaskError, "passes before any work"),
        ({"check": "no-such-runner"}, TaskError, "fails even with its own solution"),
        ({"check": "no-such-runner", "solution": None}, TaskError, "could not be started"),
    ]
    for change, kind, said in faults:
        with pytest.raises(kind, match=said):
            Verifier(Executor()).verify(task.model_copy(update=change), os.environ)
    executor = Executor()
    executor.stop()
    with pytest.raises(Interrupted):
        Verifier(executor).verify(task, os.environ)
    assert not list(work_root().glob("task-*"))


def test_reaching_into_the_checkout_is_flagged_but_using_its_environment_is_not(tmp_path):
    task = answer_task()
    with opened(task) as attempt:
        log = tmp_path / "log.jsonl"
        write(log, f'{{"command": "{task.repository}/.venv/bin/pytest {task.repository}-2 {attempt.folder}"}}')
        assert attempt.work(log).reached_checkout is None
        write(log, f'{{"command": "true\\n{task.repository}/answer.txt"}}')
        assert attempt.work(log).reached_checkout == f"it named {task.repository}/answer.txt"
        act(attempt, f"echo oops > {task.repository}/answer.txt")
        assert attempt.work().reached_checkout == "the checkout changed while it ran"
        act(attempt, f"git fetch -q {task.repository}")
        assert attempt.work().reached_checkout == "it fetched the solution's commit"


def test_attempts_at_once_do_not_mix():
    task = answer_task()

    def reward(script):
        with opened(task) as attempt:
            remove_abandoned()  # as by another command, which must leave this folder alone
            act(attempt, f"{script}; mkdir -p locked/in; chmod 500 locked")
            return attempt.grade().reward

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(reward, [SOLVE, "true", 'rm -rf "$PWD"/*', SOLVE])) == [1, 0, 0, 1]
    assert not list(work_root().glob("task-*"))


def test_a_killed_command_leaves_its_work_until_the_next_one():
    write_tasks(Path("tasks.toml"), [answer_task()])
    program = """
import os, pathlib
from effortgate.runner.tasks import folders, task_file
from effortgate.runner.executor import Executor
[task] = task_file.read_tasks(pathlib.Path("tasks.toml"))
with folders.prepared_folder(task, os.environ, Executor(), with_tests=True) as folder:
    copy = folders.followed(folder)
    (folder / "answer.txt").write_text("right")
    print(copy.bookmark, flush=True)
    os.kill(os.getpid(), 9)
"""
    bookmark = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    copy = reopened(bookmark)
    assert [change.after for change in copy.changes(copy.snapshot())] == [b"right"]
    remove_abandoned()
    assert not list(work_root().glob("task-*")) and reopened(bookmark) is None


def test_a_branch_is_pinned_to_its_commit_and_a_missing_one_is_named():
    task, path = answer_task(), Path("tasks.toml")
    write_tasks(path, [task.model_copy(update={"start": "main~1"})])
    assert read_tasks(path) == [task]
    write_tasks(path, [task.model_copy(update={"start": "gone"})])
    with pytest.raises(InputError, match="needs the commit 'gone'"):
        read_tasks(path)
    shutil.rmtree("project")
    with pytest.raises(InputError, match="is not a folder"):
        read_tasks(path)


def test_a_shared_environment_that_another_attempt_takes_over_gives_no_grade(tmp_path):
    pointer, runner = tmp_path / "env/lib/python3.11/site-packages/shop.pth", tmp_path / "env/bin/runner"
    write(pointer, "")
    write(runner, '#!/bin/sh\nsh "$1"')
    runner.chmod(0o755)
    task = answer_task(setup=f"pwd > {pointer}", check=f"{runner} {{tests}}")
    assert graded(task, SOLVE).reward == 1
    taken_over = f"echo {work_root()}/task-other/work > {pointer}; {task.check}"
    with pytest.raises(TaskError, match="another attempt's code"):
        graded(task.model_copy(update={"check": taken_over}), SOLVE)
