import json
import tomllib
from pathlib import Path

import pytest

from effortgate.experiments.replay.tasks import make_task
from effortgate.runner.tasks.git import LINK, Change
from effortgate.runner.tasks.protection import frozen_in, runnable_tests, sift, with_what_tests_need
from effortgate.runner.tasks.protection import tests_among as among
from repositories import commit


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


SOURCE_NAMED_LIKE_A_TEST = {
    "src/werkzeug/test.py": b"import io\nclass TestResponse(Response):\n    __test__ = False\ndef run(): assert 1\n",
    "django/test/client.py": b"class Client: ...\n",
    "django/test/__init__.py": b"from .client import Client\n",
    "src/jinja2/tests.py": b"def test_odd(value): return value % 2 == 1\n",
    "shop/ab_test.py": b"def split(users): ...\n",
    "shop/spec/parser.py": b"def parse(): ...\n",
    "src/test-runner.ts": b"export function run() {}\n",
    "src/main/java/SpeedTest.java": b"class SpeedTest {}\n",
    "internal/spec/spec.go": b"package spec\n",
    "src/test.rs": b"pub fn run() {}\n",
}
TESTS_AMONG_SOURCE = {
    "shop/tests.py": b"class Prices(TestCase):\n    def test_sum(self): ...\n",
    "shop/test_prices.py": b"from base import Base\nclass TestPrices(Base): ...\n",
    "shop/test_sum.py": b"def test_sum():\n    assert 1\n    return True\n",
    "shop/test/helpers.py": b"def check(): ...\n",
    "shop/tests/factories.py": b"def make(): ...\n",
    "test_script.py": b"import shop\nfor n in (1, 2):\n    shop.check(n)\n",
    "test_main.py": b"def main(): ...\nif __name__ == '__main__':\n    main()\n",
    "shop/test_old.py": b"print 'Python 2'\n",
    "test/util.py": b"def make(): ...\n",
    "packages/a/test/server.js": b"export function start() {}\n",
    "src/test.js": b"export {}\nit('adds', () => {})\n",
    "src/tests.rs": b"pub fn a() {}\n#[tokio::test] async fn b() {}\n",
}


def test_source_that_is_named_like_a_test_is_neither_frozen_nor_handed_over():
    files = SOURCE_NAMED_LIKE_A_TEST | TESTS_AMONG_SOURCE
    changes = [Change(path, content, content + b"\n") for path, content in files.items()]
    listed = task(tests=list(files))
    assert (
        sift(listed, changes).discarded == [change.path for change in among(listed, changes)] == [*TESTS_AMONG_SOURCE]
    )


def test_a_test_cannot_be_unfrozen_by_rewriting_it_as_source():
    assert sift(task(), [Change("shop/test_a.py", b"def test_a(): 1 / 0", b"def a(): ...")]).kept == []


def test_the_agent_is_told_each_frozen_folder_and_file():
    names = "tests/a.json tests/unit/test_a.sh pkg/a.go pkg/a_test.go conftest.py Makefile pyproject.toml golden/out"
    commit("shop", dict.fromkeys(names.split(), "") | {"pkg/test.py": "class Client: ..."})
    frozen = ["conftest.py", "golden/", "pkg/a_test.go", "tests/", "the test settings in pyproject.toml"]
    assert frozen_in(task(protect=["golden"]), Path("shop"), build_may_change=True) == frozen
    assert frozen_in(task(protect=["golden"]), Path("shop"), build_may_change=False) == ["Makefile", *frozen]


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


def test_new_source_is_kept_whatever_its_name_and_a_new_test_beside_it_is_not():
    source = {"lib/ab_test.rb": b"class AbTest; end", "shop/spec/order.json": b"{}", "src/self_test.c": b"int f;"}
    tests = {
        "src/sum_test.c": b"int main() {}",
        "spec/a.json": b"{}",
        "src/test/a.txt": b"",
        "pkg/a_test.go": b"package a",
        "test_scratch.py": b"print(1)",
    }
    assert sift(task(), [Change(path, None, text) for path, text in (source | tests).items()]).discarded == [*tests]


def test_a_rust_module_that_becomes_a_folder_takes_its_tests_along():
    tests = b"#[test]\nfn a() { f() }"
    moved = [Change("src/a.rs", b"fn f() {}\n" + tests, None), Change("src/a/mod.rs", None, b"fn f() { g() }\n")]
    assert tests in sift(task(), moved).kept[1].after


def test_an_attempt_may_add_a_development_package_and_gets_those_of_hidden_tests():
    start, hidden = b'{"devDependencies": {}}', b'{"devDependencies": {"nock": "1"}}'
    added = Change("package.json", start, b'{"main": "b.js", "devDependencies": {"@types/a": "1"}}')
    assert sift(task(), [added]) == ([added], []) and with_what_tests_need(added, start) == added
    assert json.loads(with_what_tests_need(added, hidden).after) == {"main": "b.js", "devDependencies": {"nock": "1"}}
    assert json.loads(among(task(), [Change("package.json", start, hidden)])[0].after) == json.loads(hidden)


def test_a_test_of_utilities_is_run_and_data_named_like_a_test_is_not():
    tests = ["tests/test_utils/test_style.py", "src/utils/a.test.ts", "pkg/data/a_test.go", "a/_core/tests/test_a.py"]
    others = ["tests/fixtures/test_a.py", "pkg/testdata/a_test.go", "tests/utils/make.py"]
    assert runnable_tests([*tests, *others]) == tests
    assert runnable_tests(others) == []
