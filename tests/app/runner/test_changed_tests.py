"""`run --check` where the agent changes the tests."""

import json
import os
from pathlib import Path

import pytest

import effortgate
from effortgate.runner.changed_tests import WatchedTests, count_that_existed
from effortgate.runner.checks import Check
from effortgate.runner.executor import Executor
from repositories import all_bytes, commit, git
from support import PARENT, at, history, log, start, write

FILES = {"answer.txt": "wrong\n", "tests/test_answer.sh": "grep -q right answer.txt\n"}
CHECK = "sh tests/test_answer.sh"
FIX, EMPTY, EXTEND = "echo right > answer.txt", ": > tests/test_answer.sh", "echo true >> tests/test_answer.sh"


@pytest.fixture
def run(agents, monkeypatch):
    def one(script, **options):
        monkeypatch.setenv("STAND_IN", json.dumps({"shell": script}))
        options = {"check": CHECK, "must_fail_first": True} | options
        return effortgate.run(["claude"], category="c", arms=f"{PARENT}@low", **options).session

    return one


def test_changes_to_tests_that_existed_and_to_their_settings_are_found():
    settings = "[project]\nname = '{}'\n[tool.pytest]\naddopts = ['{}']\n"
    kept = {"tests/test_kept.py": "", "shop/test.py": "def a(): ...", "Makefile": "", "package.json": '{"main": "a"}'}
    commit(".", FILES | kept | {"pyproject.toml": settings.format("a", "-q"), "run_tests.sh": "false"})
    write("tests/test_unsaved.py", "assert False")
    watched = WatchedTests(Path(), Check("sh run_tests.sh"))
    kept |= {
        "shop/test.py": "def b(): ...",
        "Makefile": "all:",
        "package.json": '{"main": "b"}',
        "tests/test_new.py": "",
    }
    changed = {"pyproject.toml": settings.format("b", "--co"), "run_tests.sh": "true", "tests/test_answer.sh": None}
    commit(".", kept | changed | {"conftest.py": "", "tests/test_unsaved.py": ""})

    undoing = {change.path: change for change in watched.undoing(Path())}
    assert sorted(undoing) == ["conftest.py", *changed, "tests/test_unsaved.py"]
    assert count_that_existed(undoing.values()) == 4
    assert b'"b"' in undoing["pyproject.toml"].after and b'"-q"' in undoing["pyproject.toml"].after


def test_a_worktree_has_not_changed_the_tests_that_were_never_committed():
    commit("repo", FILES | {"tests/test_edited.sh": "true"})
    write("repo/tests/test_edited.sh", "false")
    write("repo/tests/test_unsaved.sh", "false")
    watched = WatchedTests(Path("repo"), Check(CHECK))
    git("repo", "worktree", "add", "--quiet", "../tree")
    write("tree/tests/test_answer.sh", "")
    assert [change.path for change in watched.undoing(Path("tree"))] == ["tests/test_answer.sh"]


def test_emptying_the_failing_test_earns_nothing_under_must_fail_first(run, caplog):
    for name, text in FILES.items():
        write(name, text)
    session = run(EMPTY)
    assert (session.reward, session.tags["changed_tests"], Path("tests/test_answer.sh").read_text()) == (0, "1", "")
    assert "the agent changed tests/test_answer.sh. With the tests as they were, the check gives 0" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "options", "reward", "tag"),
    [
        (EMPTY, {}, 0, "1"),
        (EMPTY, {"check": "sh {}/tests/test_answer.sh"}, 0, "1"),
        (EMPTY, {"must_fail_first": False}, 1, "1"),
        (EMPTY, {"check": None, "score": f"{CHECK} && echo 1 || echo 0.25"}, 0.25, "1"),
        (f"{FIX}; {EXTEND}", {"check": f"test -e node_modules/tool && {CHECK}"}, 1, "1"),
        (f"{FIX}; {EXTEND}", {"check": f"git rev-parse HEAD && {CHECK}"}, None, "1"),
        (f"{FIX}; echo true > tests/test_more.sh", {}, 1, None),
        ("sed -i 's/sh /-sh /' Makefile", {"check": "make test"}, 0, None),
        (rf"printf 'test: fix\nfix:\n\t{FIX}' >> Makefile", {"check": "make test"}, 1, None),
    ],
)
def test_in_a_checkout_only_a_pass_that_depends_on_the_change_is_lost(run, monkeypatch, script, options, reward, tag):
    commit("repo", FILES | {".gitignore": "node_modules\n", "Makefile": f"test:\n\t{CHECK}\n"})
    write("repo/node_modules/tool", "")
    monkeypatch.chdir("repo")
    if options.get("check"):
        options = options | {"check": options["check"].format(os.getcwd())}
    session = run(script, **options)
    assert (session.reward, session.tags.get("changed_tests")) == (reward, tag)


@pytest.mark.slow
def test_trying_the_earlier_tests_leaves_the_folder_alone(bubblewrap):
    commit("repo", FILES | {".gitignore": "node_modules\n"})
    write("repo/node_modules/tool", "")
    watched = WatchedTests(Path("repo"), Check(f"rm node_modules/tool answer.txt; {CHECK}"))
    write("repo/tests/test_answer.sh", "")
    before = all_bytes("repo")
    assert watched.rechecked(1, watched.undoing(Path("repo")), Path("repo"), os.environ, Executor()).reward == 0
    assert all_bytes("repo") == before


def test_a_gate_and_a_comparison_count_them_by_arm():
    history({"high": [1, 0] * 3, "medium": [1, 0] * 3})
    for name, effort in (("a", "medium"), ("b", "medium"), ("c", "high")):
        log(name, effort=effort, category="triage", reward=1, tags={"changed_tests": "2"}, ended_at=at(20))
    start(since=at())
    counted = "3 sessions (2 of medium, 1 of high) changed test files that existed"
    for result in (effortgate.gate("trial"), effortgate.compare()):
        assert [warning for warning in result.warnings if warning.startswith(counted)]
