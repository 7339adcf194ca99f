"""Each test runner, really run: a right answer earns 1, and one that breaks or skips a test does not."""

import json
import os
import sys
from pathlib import Path

import pytest

from effortgate.runner.executor import Executor
from effortgate.runner.tasks.grading import grade
from effortgate.runner.tasks.reports import read_cargo, read_junit
from effortgate.runner.tasks.runners import reporting, runners_in
from effortgate.runner.tasks.verifying import verify
from repositories import task_from, writing
from support import write

NODE_MODULES = Path(os.environ.get("CLIENTS_DIR", ".clients"), "runners/node_modules").resolve()
RUSTUP = os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))


@pytest.mark.parametrize(
    ("command", "names"),
    [
        ("PYTHONPATH=src pytest -q -x tests/a.py", "pytest"),
        ("cd 'a b' || exit; \"$HOME/my env/bin/python\" -W error -m pytest", "pytest"),
        ("uv run --with pytest python -m unittest a.py && npx --no -- vitest run", "unittest vitest"),
        ("(cd web && npm test) | tee log; go test ./... 2>&1", "jest go"),
        ("for f in a b; do cargo +nightly test $f; done", "cargo"),
        ("pip install pytest && python -m pip install pytest; npm i jest; echo pytest # ; pytest", ""),
        ("docker run image pytest; sh -c 'pytest; x'; make test; go vet; cargo build; npm test > pytest", ""),
    ],
)
def test_a_runner_is_found_wherever_the_command_starts_it(command, names):
    write("web/package.json", json.dumps({"scripts": {"test": "tsc && jest --ci"}}))
    assert [runner.name for runner in runners_in(command, Path())] == names.split()


def test_only_the_runners_own_words_change():
    before, after = "A='x  y' make&&", " 2>err|| echo 'pytest  failed' $(date)"
    changed = reporting(f"{before}pytest -k 'a  b' -- t.py{after}", Path(), Path("/my reports"))
    report = "--junitxml=\"$(mktemp '/my reports/pytest'.XXXXXX)\""
    assert changed.startswith(f"{before}pytest -k 'a  b' {report} ") and changed.endswith(f" -- t.py{after}")


@pytest.mark.parametrize("text", ["", "<testsuite><testcase", "<project/>", "<?xml version='1.0' encoding='x'?><a/>"])
def test_a_file_that_is_no_whole_report_holds_no_test(text):
    assert read_junit(write("report.xml", text)).cases == []


def test_a_case_that_only_its_status_shows_as_not_run_has_not_passed():
    text = "<testsuite><testcase name='a' status='notrun'/><testcase name='b' status='run'/></testsuite>"
    assert {case.name: case.outcome for case in read_junit(write("report.xml", text)).cases} == {
        "a": "skipped",
        "b": "passed",
    }


def test_cargos_text_is_read_past_what_tests_print_and_a_crash_passes_nothing_more():
    printed = """     Running tests/t.rs (target/debug/deps/t-8288753f58998070)

running 3 tests
test a ... a child's words
ok
test b ... ok
FAILED
test c ... ignored, slow

failures:

---- b stdout ----
test d ... ok

failures:
    b

test result: FAILED. 1 passed; 1 failed; 1 ignored
     Running unittests src/lib.rs (target/debug/deps/shop-507999230d6984fa)

running 2 tests
test e - should panic ... ok
test f ... error: test failed
"""
    outcomes = {case.name: case.outcome for case in read_cargo(write("cargo", printed)).cases}
    assert outcomes == {"t::a": "passed", "t::b": "failed", "t::c": "skipped", "shop::e": "passed", "shop::f": "failed"}


PYTHON = {
    "code": "calc.py",
    "source": "SKIP, NEW, OLD = {skip}, {new}, {old}\n",
    "tests": {
        "tests/test_old.py": "import calc, unittest\nclass Old(unittest.TestCase):\n"
        "    def test_a_broken(self): self.fail()\n"
        "    def test_old(self):\n        with self.subTest(1): self.assertEqual(calc.OLD, 1)\n",
        "tests/test_new.py": "import calc, unittest\nclass New(unittest.TestCase):\n"
        "    def test_a_broken(self): self.fail()\n"
        "    @unittest.skipIf(calc.SKIP, 'gone')\n    def test_new(self): self.assertEqual(calc.NEW, 1)\n",
    },
}
_JS = "const calc = require('./calc.cjs')\ntest('a broken', () => {{ throw 1 }})\n{}\n"
JAVASCRIPT = {
    "code": "calc.cjs",
    "source": "module.exports = {{skip: {skip}, new: {new}, old: {old}}}\n",
    "tests": {
        "old.test.js": _JS.format("test('old', () => expect(calc.old).toBe(1))"),
        "new.test.js": _JS.format(";(calc.skip ? test.skip : test)('new', () => expect(calc.new).toBe(1))"),
    },
    "more": {"package.json": json.dumps({"scripts": {"test": f"{NODE_MODULES}/.bin/jest --bail"}})},
}
_GO = 'package calc\nimport "testing"\nfunc TestBroken{0}(t *testing.T) {{ t.Fail() }}\nfunc Test{0}(t *testing.T) {{ {1} }}\n'  # noqa: E501
GO = {
    "code": "calc.go",
    "source": "package calc\nvar Skip, New, Old = {skip}, {new}, {old}\n",
    "tests": {
        "old_test.go": _GO.format("Old", "if Old != 1 { t.Fail() }"),
        "new_test.go": _GO.format("New", "if Skip == 1 { t.Skip() }; if New != 1 { t.Fail() }"),
    },
    "more": {"go.mod": "module example.invalid/calc\ngo 1.19\n"},
}
RUST = {
    "code": "src/lib.rs",
    "source": "pub const NEW: i32 = {new};\npub const OLD: i32 = {old};\n"
    "#[macro_export] macro_rules! case {{ ($f:item) => {{ #[test] #[cfg_attr(not(any({skip})), ignore)] $f }} }}\n",
    "skips": ("all()", ""),
    "tests": {
        "tests/old.rs": "#[test] fn broken() { panic!() }\n#[test] fn old() { assert_eq!(calc::OLD, 1) }\n",
        "tests/new.rs": "#[test] fn broken() { panic!() }\ncalc::case!(fn new() { assert_eq!(calc::NEW, 1) });\n",
    },
    "more": {"Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n'},
}
NODE = {
    **JAVASCRIPT,
    "tests": {
        name: "const test = require('node:test'), expect = a => ({toBe: b => require('assert').equal(a, b)})\n" + text
        for name, text in JAVASCRIPT["tests"].items()
    },
}
slow, services = pytest.mark.slow, pytest.mark.services
PYTEST = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest"
JUNIT = "node --test --test-reporter=junit --test-reporter-destination=report.xml {tests}"


@pytest.mark.parametrize(
    ("language", "check"),
    [
        pytest.param(PYTHON, f"{PYTEST} -qx {{tests}}", marks=slow, id="pytest"),
        pytest.param(PYTHON, f"sh -c '{PYTEST} \"$@\"' - {{tests}}", marks=slow, id="pytest behind a script"),
        pytest.param(PYTHON, f"{sys.executable} -S -m unittest -f {{tests}}", marks=slow, id="unittest"),
        pytest.param(JAVASCRIPT, "npm test -- {tests}", marks=services, id="jest"),
        pytest.param(
            JAVASCRIPT, f"{NODE_MODULES}/.bin/vitest run --globals --bail 1 {{tests}}", marks=services, id="vitest"
        ),
        pytest.param(NODE, JUNIT, marks=services, id="junit"),
        pytest.param(GO, "go test -failfast ./...", marks=services, id="go"),
        pytest.param(RUST, "cargo test -q --offline", marks=services, id="cargo"),
    ],
)
def test_every_test_counts_but_those_that_fail_with_the_solution(language, check):
    def source(skip=0, new=1, old=1):
        return {language["code"]: language["source"].format(skip=language.get("skips", "01")[skip], new=new, old=old)}

    (old_file, old_test), (new_file, new_test) = language["tests"].items()
    before = source(new=0) | {old_file: old_test} | language.get("more", {})
    task = task_from(before, source() | {new_file: new_test}, tests=[new_file], check=check)
    environment, executor = os.environ | {"RUSTUP_HOME": RUSTUP}, Executor()
    standard = verify(task, environment, executor)
    assert standard.graded_by == "each_test"
    assert standard.set_aside and all("broken" in name.lower() for name in standard.set_aside)

    def graded(files):
        return grade(task, writing(task, files), environment, executor, standard)

    assert graded(source()).reward == 1
    breaks, skips = graded(source(old=0)), graded(source(skip=1, new=0))
    assert (breaks.reward, [name.lower()[-3:] for name in breaks.unpassed]) == (0, ["old"])
    assert (skips.reward, skips.lost_because, [name.lower()[-3:] for name in skips.unpassed]) == (0, "skipped", ["new"])
