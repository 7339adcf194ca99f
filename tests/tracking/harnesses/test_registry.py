import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import effortgate
from effortgate.tracking.harnesses import registry
from effortgate.tracking.harnesses.commands import ReadyCommand
from effortgate.tracking.harnesses.harness import Harness, Hook
from effortgate.tracking.harnesses.threads import Call, ThreadLog
from support import cli, only_session, write


class Toy(Harness):
    name = program = "toy"
    title = "Toy"
    spellings = ("toy-agent",)
    hook = Hook(lambda: Path.home() / "toy.json", event="Bye")

    def recognises(self, row):
        return "toy" in row

    def read(self, path):
        row = json.loads(path.read_text())
        yield ThreadLog("toy", path.stem, calls=[Call(row["brain"], row["toy"], input=3, output=7)])

    def usual_files(self, session_id, environment):
        return Path(environment["HOME"], "toy").glob(f"{session_id}.jsonl")

    def default_effort(self, model):
        return "low"

    def build_command(self, command, order):
        return ReadyCommand([*command, order.model, order.effort, order.session_id], order.session_id)


TOY_PROGRAM = """#!/bin/sh
mkdir -p "$HOME/toy"
echo "{\\"brain\\": \\"$1\\", \\"toy\\": \\"$2\\"}" > "$HOME/toy/$3.jsonl"
"""


@pytest.fixture
def toy(monkeypatch):
    """One more line in the registry."""
    monkeypatch.setattr(registry, "HARNESSES", (*registry.HARNESSES, Toy()))


def test_a_misspelt_method_is_refused():
    with pytest.raises(TypeError, match="defines default_efort"):

        class Misspelt(Harness):
            def default_efort(self, model):
                return "low"


def test_a_new_harness_is_imported(toy, tmp_path):
    write(tmp_path / "user/toy/s.jsonl", [{"brain": "big", "toy": "low"}])
    assert effortgate.import_().new == 1
    session = only_session(harness="Toy Agent")
    assert (session.session_id, session.output_tokens, session.effort, session.arm) == ("s", 7, "low", "toy:big")


def test_a_new_harness_is_launched_and_hooked(toy, tmp_path):
    program = write(tmp_path / "bin/toy", TOY_PROGRAM)
    program.chmod(0o755)
    session = effortgate.run([str(program)], category="c", arms=["codex:gpt-5.5", "toy:big@high"], check="true").session
    assert (session.arm, session.effort_source, session.reward) == ("toy:big@high", "transcript", 1)

    command = effortgate.hook_install(harness="toy").command
    (group,) = json.loads((tmp_path / "user/toy.json").read_text())["hooks"]["Bye"]
    assert group["hooks"][0]["command"] == command
    assert " hook toy " in command


@pytest.mark.parametrize(
    ("spelling", "name"),
    [("Claude", "claude-code"), ("claude_code", "claude-code"), ("Codex CLI", "codex"), ("My-Agent", "my-agent")],
)
def test_spellings(spelling, name):
    assert registry.canonical_harness(spelling) == name


def test_the_hooks_quick_path_imports_nothing_heavy():
    code = (
        "import sys, effortgate.hooks.inbox\n"
        "from effortgate.tracking.harnesses.registry import hooked_harnesses\n"
        "hooked_harnesses()\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "effortgate.tracking.harnesses.codex" in loaded
    assert not {"msgspec", "pydantic", "click", "sqlite3", "bs4"} & set(loaded)


PLUGIN = """
from effortgate.tracking.harnesses.harness import Harness
from effortgate.tracking.harnesses.threads import Call, ThreadLog


class Toy(Harness):
    name = "toy"

    def recognises(self, row):
        return "toy" in row

    def read(self, path):
        yield ThreadLog("toy", path.stem, calls=[Call("big", "low", input=3, output=7)])


class Impostor(Harness):
    name = "codex"
"""


def test_another_package_adds_a_harness_and_its_broken_ones_are_left_out(tmp_path):
    write(tmp_path / "site/toys.py", PLUGIN)
    write(tmp_path / "site/toys-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: toys\nVersion: 1.0\n")
    entries = "[effortgate.harnesses]\ntoy = toys:Toy\nimpostor = toys:Impostor\nlost = toys:Missing\n"
    write(tmp_path / "site/toys-1.0.dist-info/entry_points.txt", entries)
    done = cli("import", write("s.jsonl", [{"toy": 1}]), env=os.environ | {"PYTHONPATH": str(tmp_path / "site")})
    assert "toys:Impostor of another package is left out: its name 'codex'" in done.stderr
    assert "toys:Missing of another package is left out" in done.stderr
    assert (only_session().harness, only_session().output_tokens) == ("toy", 7)
