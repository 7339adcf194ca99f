import json
from pathlib import Path

import pytest

from effortgate.experiments.replay.tasks import make_task
from effortgate.runner.tasks.toolchains.registry import toolchain_for
from effortgate.runner.tasks.toolchains.toolchain import Project
from repositories import commit


def package(**manifest):
    return {"package.json": json.dumps(manifest)}


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"tox.ini": "deps = pytest", "test_a.py": ""}, ".venv/bin/python -m pytest {tests}"),
        ({**package(), "test_a.py": "def test_a(): ..."}, ".venv/bin/python -m pytest {tests}"),
        ({"test_a.py": "class A(TestCase):\n    def test_a(self): ..."}, ".venv/bin/python -m unittest {tests}"),
        (
            {**package(scripts={"test": "pnpm lint && vitest run --coverage"}), "a.test.ts": ""},
            "node_modules/.bin/vitest run {tests}",
        ),
        (
            {**package(scripts={"test": "cross-env TZ=UTC mocha -r tsx --bail --exit test/"}), "test/a.js": ""},
            "TZ=UTC node_modules/.bin/mocha -r tsx --exit {tests}",
        ),
        ({**package(devDependencies={"jest": "29"}), "a.test.js": ""}, "node_modules/.bin/jest {tests}"),
        ({**package(scripts={"test": "node --test"}), "a.test.js": ""}, "node --test {tests}"),
        ({**package(scripts={"test": "karma start"}), "yarn.lock": "", "a.test.js": ""}, "yarn test"),
        ({**package(scripts={"test": 'echo "Error: no test specified"'}), "a.test.js": ""}, None),
        ({**package(scripts={"test": "bnt"}), "a.test.js": "import {test} from 'node:test'"}, "node --test {tests}"),
        ({"Cargo.toml": "", "test_wasm.js": ""}, "cargo test --tests"),
        ({"go.mod": "", "a_test.go": ""}, "go test {tests}"),
        ({"Cargo.toml": "[workspace]", "tests/a.rs": ""}, "cargo test --tests --workspace"),
        ({"go.mod": "", "a_spec.rb": ""}, None),
    ],
)
def test_the_projects_own_test_command_is_chosen(files, command):
    project, tests = Project(Path("project"), commit("project", files)), list(files)[-1:]
    toolchain = toolchain_for(project, tests)
    chosen = toolchain and toolchain.test_command(project, tests)
    assert (chosen and chosen[0]) == command


def test_go_gets_packages_and_a_folder_its_own_paths():
    tests = ["api/a_test.go", "api/b_test.go", "api/store/c_test.go"]
    fields = {"id": "a", "repository": "/shop", "start": "1", "prompt": "Fix", "tests": tests}
    assert make_task(fields | {"check": "go test -race {tests}"}).command == "go test -race ./api ./api/store"
    assert make_task(fields | {"check": "go test {tests}", "folder": "api/"}).command == "cd ./api && go test . ./store"
    assert make_task(fields | {"check": "cat {tests}", "folder": "api"}).command.endswith("b_test.go store/c_test.go")


def test_the_tests_of_an_inner_project_are_run_only_where_there_are_no_others():
    example, own = "api/examples/blog/tests/test_blog.py", "api/tests/test_api.py"
    files = dict.fromkeys(["api/pyproject.toml", "api/examples/blog/pyproject.toml", example, own], "")
    project = Project(Path("project"), commit("project", files), "api")
    python = toolchain_for(project, [own])
    assert python.own_tests(project, [example, own, "api/tests/page.test.js"]) == [own]
    assert python.own_tests(project, [example]) == [example]
