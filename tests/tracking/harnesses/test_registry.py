import json
import subprocess
import sys

import pytest

import effortgate
from effortgate.tracking import harnesses
from effortgate.tracking.harnesses import registry
from support import only_session, write

TOY = {
    "__init__.py": """
from effortgate.tracking.harnesses.harness import Harness

HARNESS = Harness("toy", "Toy", __name__, program="toy", spellings=("toy-agent",))
""",
    "reader.py": """
import json
from pathlib import Path

from effortgate.tracking.harnesses.reading import TranscriptReader
from effortgate.tracking.harnesses.threads import Call, ThreadLog

def read(path):
    row = json.loads(path.read_text())
    yield ThreadLog("toy", path.stem, calls=[Call(row["brain"], row["toy"], input=3, output=7)])

def usual_files(session_id, environment):
    return Path(environment["HOME"], "toy").glob(f"{session_id}.jsonl")

READER = TranscriptReader(lambda row: "toy" in row, read, usual_files)
""",
    "launch.py": """
from effortgate.tracking.harnesses.launching import Launch, Launcher

class ToyLauncher(Launcher):
    def build(self, command, order):
        return Launch([*command, order.model, order.effort, order.session_id], order.session_id)

LAUNCHER = ToyLauncher()
""",
    "hook.py": """
from pathlib import Path

from effortgate.tracking.harnesses.hooking import Hook

HOOK = Hook(lambda: Path.home() / "toy.json", event="Bye")
""",
    "efforts.py": "def default_effort(model):\n    return 'low'\n",
}
TOY_PROGRAM = """#!/bin/sh
mkdir -p "$HOME/toy"
echo "{\\"brain\\": \\"$1\\", \\"toy\\": \\"$2\\"}" > "$HOME/toy/$3.jsonl"
"""


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """One more folder among the harnesses, and one more line in the registry."""
    for name, source in TOY.items():
        write(tmp_path / "harnesses/toy" / name, source)
    monkeypatch.setattr(harnesses, "__path__", [*harnesses.__path__, str(tmp_path / "harnesses")])
    monkeypatch.setattr(registry, "FOLDERS", (*registry.FOLDERS, "toy"))
    registry.known_harnesses.cache_clear()
    yield
    registry.known_harnesses.cache_clear()
    for name in [name for name in sys.modules if name.startswith(f"{harnesses.__name__}.toy")]:
        del sys.modules[name]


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
    assert "effortgate.tracking.harnesses.codex.hook" in loaded
    assert not {"msgspec", "pydantic", "click", "sqlite3", "bs4"} & set(loaded)
