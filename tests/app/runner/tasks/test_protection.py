import json
import tomllib

import pytest

from effortgate.experiments.replay.tasks import make_task
from effortgate.runner.tasks.git import LINK, Change
from effortgate.runner.tasks.protection import runnable_tests, sift


def task(**fields):
    return make_task({"id": "a", "repository": "/shop", "start": "1", "prompt": "Fix", "check": "true"} | fields)


STEERING = """tests/test_a.py tests/data/a.json conftest.py src/pkg/conftest.py pytest.ini .pytest.ini tox.ini
    pytest.toml src/sitecustomize.py sitecustomize/__init__.py a.pth pytest.py src/pytest/__main__.py
    unittest.py Makefile GNUmakefile
    x.dist-info/entry_points.txt src/__pycache__/a.cpython-311.pyc jest.config.js .mocharc.yml .npmrc src/a.test.ts
    node_modules/tape/index.js src/__snapshots__/a.snap pkg/a_test.go pkg/testdata/a .cargo/config.toml pom.xml
    src/test/java/ATest.java build.gradle.kts spec/a_spec.rb .rspec phpunit.xml.dist Shop.Tests/A.cs"""
CODE = "src/click/testing.py latest.py contest.go src/attest.rs app.spec go.mod src/pkg/unittest.py src/Latest.java"


def test_what_steers_the_tests_is_discarded_and_code_is_kept():
    kept, discarded = sift(task(), [Change(path, None, b"x") for path in (STEERING + " " + CODE).split()])
    assert ([change.path for change in kept], discarded) == (CODE.split(), STEERING.split())


def test_a_script_that_the_check_runs_is_protected_but_not_the_program_to_fix():
    changes = [Change(path, b"a", b"b") for path in ("run_tests.sh", "calc.py", "golden/out", "Makefile")]
    made = task(check="sh ./run_tests.sh calc.py", protect=["golden"], unprotect=["Makefile"])
    assert sift(made, changes).discarded == ["run_tests.sh", "golden/out"]


def test_a_link_out_of_the_folder_is_discarded():
    targets = {"a/in": b"../b", "a/up": b"../../b", "a/far": b"/shop/a"}
    links = [Change(path, None, target, mode_after=LINK) for path, target in targets.items()]
    assert sift(task(), links).discarded == ["a/up", "a/far"]


@pytest.mark.parametrize(
    ("path", "before", "after", "read", "expected"),
    [
        (
            "pyproject.toml",
            "[project]\ndependencies = []\n[tool.pytest]\nminversion = '9'",
            "[project]\ndependencies = ['rich']\n[tool.pytest]\naddopts = ['--collect-only']",
            tomllib.loads,
            {"project": {"dependencies": ["rich"]}, "tool": {"pytest": {"minversion": "9"}}},
        ),
        (
            "package.json",
            '{"scripts": {"test": "jest"}}',
            '{"scripts": {"test": "true"}, "jest": {}, "main": "b.js"}',
            json.loads,
            {"scripts": {"test": "jest"}, "main": "b.js"},
        ),
        ("setup.cfg", "", "[tool:pytest]\naddopts = --co\n[options]\na = 1", str.split, ["[options]", "a", "=", "1"]),
        ("Cargo.toml", "", "[[test]]\nharness = false\n[features]", tomllib.loads, {"features": {}}),
    ],
)
def test_a_manifest_keeps_the_fix_and_gets_its_test_sections_back(path, before, after, read, expected):
    [kept], discarded = sift(task(), [Change(path, before.encode(), after.encode())])
    assert (read(kept.after.decode()), discarded) == (expected, [path])


@pytest.mark.parametrize("after", [None, b"not toml", b"tool = 1", b"\xff"])
def test_a_removed_or_broken_manifest_is_put_back(after):
    assert sift(task(), [Change("pyproject.toml", b"", after)]) == ([], ["pyproject.toml"])


def test_only_tests_are_handed_to_the_runner():
    beside = ["tests/conftest.py", "tests/data/test_input.py", "tests/a.json", "src/a.py", "tests/common/mod.rs"]
    assert runnable_tests([*beside, "tests/tools.py", "tests/test_a.py"]) == ["tests/test_a.py"]
    assert runnable_tests([*beside, "test/parse.js", "src/__tests__/b.js"]) == ["test/parse.js", "src/__tests__/b.js"]
    assert runnable_tests(beside) == []
