"""Mining with no test command, through real interpreters, compilers and package managers."""

import json
import os
import pwd
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

import effortgate
from effortgate.runner.executor import Executor
from effortgate.runner.tasks.git import Change
from effortgate.runner.tasks.grading import grade
from effortgate.runner.tasks.task_file import read_tasks
from effortgate.runner.tasks.toolchains.toolchain import environments_root
from registries import registry
from repositories import all_bytes, commit
from support import EFFORTGATE, write

pytestmark = pytest.mark.slow

FILE = Path("tasks.toml")
RELEASES = {
    ("money", "1.0.0", "2021-01-01"): {"money.py": "CENTS = 100", "index.js": "exports.CENTS = 100"},
    ("money", "2.0.0", "2023-01-01"): {"money.py": "PER_UNIT = 100", "index.js": "exports.PER_UNIT = 100"},
    ("setuptools", "1.0.0", "2020-01-01"): {"unused.py": ""},
}
BACKEND = """
import os, zipfile

def build_editable(folder, *_, **__):
    open("code/_version.py", "w").write("")
    with zipfile.ZipFile(f"{folder}/shop-7-py3-none-any.whl", "w") as wheel:
        wheel.writestr("shop.pth", os.path.abspath("code"))
        about = "Metadata-Version: 2.1\\nName: shop\\nVersion: 7\\nRequires-Dist: money; extra == 'test'\\n"
        wheel.writestr("shop-7.dist-info/METADATA", about + "Requires-Dist: not-there; extra == 'docs'\\n")
        wheel.writestr("shop-7.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("shop-7.dist-info/RECORD", "")
    return "shop-7-py3-none-any.whl"
"""


@pytest.fixture(params=[True, False], ids=["sandbox", "no-sandbox"])
def mine(request):
    return lambda place="project", **options: effortgate.replay_mine(
        place, output=FILE, sandbox=request.param, **options
    )


@pytest.fixture
def asked(monkeypatch):
    with registry(RELEASES) as (address, paths):
        for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
            monkeypatch.delenv(name)
        write(Path.home() / ".config/pip/pip.conf", f"[global]\nindex-url = {address}/simple\n")
        monkeypatch.setenv("npm_config_registry", address)
        yield paths


@pytest.fixture(autouse=True)
def no_active_environment(monkeypatch):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)


def users_venv(folder, files):
    venv.create(f"{folder}/.venv", symlinks=True)
    packages = sysconfig.get_path("purelib", "venv", {"base": str(Path(folder, ".venv").resolve())})
    for name, text in files.items():
        write(Path(packages, name), text)


def unit_test(imports, claim):
    return f"import unittest, {imports}\nclass Shop(unittest.TestCase):\n    def test(self): assert {claim}\n"


def test_an_old_python_commit_gets_the_dependencies_of_its_day(mine, asked):
    def price(name, amount, day):
        code = f"import money\nPRICE = {amount} * money.{name}\n"
        test = unit_test("shop, importlib.metadata as m", f"shop.PRICE == {amount}00 and m.version('shop')")
        commit("project", {"code/shop.py": "import _version\n" + code, "tests/test_shop.py": test}, day=day)

    manifest = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
    start = {
        "pyproject.toml": manifest,
        "backend.py": BACKEND,
        ".gitignore": ".venv\n_version.py\n",
        "code/shop.py": "",
    }
    commit("project", start, day="2021-02-01")
    price("CENTS", 1, "2021-03-01"), price("CENTS", 2, "2021-03-20"), price("PER_UNIT", 3, "2023-03-01")
    installed = {"money.py": "PER_UNIT = 100", "_version.py": "", "shop.pth": str(Path("project/code").resolve())}
    users_venv("project", installed | {"shop-9.dist-info/METADATA": "Name: shop\nVersion: 9\n"})
    before = all_bytes("project")

    assert mine(install=False).causes[0].error == "AttributeError: module 'money' has no attribute 'CENTS'"
    assert asked == []
    result = mine()

    assert (result.tasks, result.dated, result.test) == (3, 2, ".venv/bin/python -m unittest {tests}")
    assert [task.dependencies for task in read_tasks(FILE)] == ["checkout", "2021-03-20", "2021-03-01"]
    assert len(list(environments_root().glob("python-*/lib/*/site-packages/money.py"))) == 1
    assert all_bytes("project") == before


def test_a_test_is_set_aside_only_where_the_dependencies_of_the_day_cannot_run_it(asked):
    tests = unit_test("shop, money", "shop.X == 2") + "    def test_cents(self): assert money.CENTS\n"
    commit("project", {".gitignore": ".venv", "requirements.txt": "money", "shop.py": "X = 1"}, day="2021-02-01")
    commit("project", {"shop.py": "X = 2", "test_shop.py": tests}, day="2021-03-01")
    users_venv("project", {"money.py": "PER_UNIT = 100"})

    effortgate.replay_mine("project", output="installed.toml", install=False)
    effortgate.replay_mine("project", output=FILE)

    assert [task.dependencies for task in read_tasks(Path("installed.toml"))] == ["checkout"]
    assert [task.dependencies for task in read_tasks(FILE)] == ["2021-03-01"]


def test_an_old_node_commit_gets_the_dependencies_of_its_day(mine, asked):
    def price(name, amount, day):
        code = f"exports.price = {amount} * require('money').{name}"
        test = f"require('node:assert').equal(require('./shop').price, {amount}00)"
        commit("project", {"shop.js": code, "shop.test.js": test}, day=day)

    manifest = json.dumps({"dependencies": {"money": "*"}, "scripts": {"test": "eslint . && node --test"}})
    commit("project", {"package.json": manifest, ".gitignore": "node_modules", "shop.js": ""}, day="2021-02-01")
    price("CENTS", 1, "2021-03-01"), price("CENTS", 2, "2021-03-20"), price("PER_UNIT", 3, "2023-03-01")
    write("project/node_modules/money/index.js", "exports.PER_UNIT = 100")

    result = mine()

    assert (result.tasks, result.dated, result.test) == (3, 2, "node --test {tests}")
    assert len(list(environments_root().glob("node-*/node_modules/money"))) == 1


def test_a_folder_of_a_monorepo_is_mined_and_tested_there(mine):
    commit("project", {".gitignore": ".venv", "api/code/shop.py": "X = 1", "api/price.txt": "2"})
    test = unit_test("shop", "shop.X == int(open('price.txt').read())")
    ours = commit("project", {"api/code/shop.py": "X = 2", "api/tests/test_shop.py": test})
    commit("project", {"web/page.py": "", "web/tests/test_page.py": "raise SystemExit(1)"})
    users_venv("project", {"shop.pth": str(Path("project/api/code").resolve())})

    result = mine("project/api")

    [task] = read_tasks(FILE)
    assert (result.rejected, task.solution, task.id) == ({}, ours, f"api-{ours[:10]}")
    assert task.command == "cd ./api && .venv/bin/python -m unittest tests/test_shop.py"


def test_a_command_that_cannot_work_on_the_latest_commit_stops_mining_with_its_output():
    commit("project", {".gitignore": ".venv", "shop.py": "X = 1"})
    commit("project", {"shop.py": "X = 2", "test_shop.py": unit_test("absent", "True")})
    users_venv("project", {})
    command = [EFFORTGATE, "replay", "mine", "project", "-o", FILE, "--no-install"]
    done = subprocess.run(command, capture_output=True, text=True)
    first, *output = done.stderr.splitlines()
    assert done.returncode == 1 and "-m unittest {tests}` was chosen" in first
    assert "  | ModuleNotFoundError: No module named 'absent'" in output


def test_a_project_in_an_unknown_language_is_asked_for_its_command():
    commit("project", {"shop.rb": "1"})
    commit("project", {"shop.rb": "2", "spec/shop_spec.rb": ""})
    with pytest.raises(effortgate.EffortgateError, match="Give one, such as --test"):
        effortgate.replay_mine("project", output=FILE)


def test_a_go_package_is_mined_by_the_tests_of_the_changed_files():
    test = 'package price\nimport "testing"\nfunc TestPrice(t *testing.T) { if Price != 2 { t.Fail() } }\n'
    test += "func TestNothing(t *testing.T) {}\n"
    endless = 'package price\nimport ("testing"; "time")\nfunc TestOther(t *testing.T) { time.Sleep(time.Hour) }\n'
    start = {"go.mod": "module shop\n", "price/price.go": "package price\nconst Price = 1\n"}
    commit("project", start | {"price/other_test.go": endless})
    commit("project", {"price/price.go": "package price\nconst Price = 2\n", "price/price_test.go": test})
    assert effortgate.replay_mine("project", output=FILE).tasks == 1
    assert read_tasks(FILE)[0].command == "go test ./price"


def test_a_rust_test_inside_its_source_file_is_mined_with_its_dependencies_compiled_once(monkeypatch):
    monkeypatch.setenv("RUSTUP_HOME", os.environ.get("RUSTUP_HOME", f"{pwd.getpwuid(os.getuid()).pw_dir}/.rustup"))
    monkeypatch.delenv("CARGO_HOME", raising=False)
    manifest = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n'
    commit("money", {"Cargo.toml": manifest.format("money"), "src/lib.rs": "pub const CENTS: u8 = 100;\n"})
    needs = f'[dependencies]\nmoney.git = "{Path("money").resolve().as_uri()}"\n'
    test = "#[cfg(test)]\nmod tests {\n    #[test]\n    fn price() { assert_eq!(super::PRICE, 200) }\n}\n"
    code = "pub const PRICE: u8 = {} * money::CENTS;\n"
    commit("project", {"Cargo.toml": manifest.format("shop") + needs, "src/lib.rs": code.format(1)})
    commit("project", {"src/lib.rs": code.format(2) + test})

    result = effortgate.replay_mine("project", output=FILE, sandbox=False)

    assert (result.tasks, result.test) == (1, "cargo test --tests")
    assert list(environments_root().rglob("*shop*")) == []
    [task] = read_tasks(FILE)
    weakened = Change("src/lib.rs", None, (code.format(1) + test.replace("200", "100")).encode())
    graded = grade(task, [weakened], os.environ, Executor())
    assert graded.reward == 0 and "Compiling shop" in graded.output and "Compiling money" not in graded.output
