"""The public interface as a set of facts, one to a line. Run this file at a release to write that release's list."""

import inspect
import json
import os
import shutil
import sys
import tempfile
import typing
from contextlib import chdir
from pathlib import Path

import click
import msgspec
from click.testing import CliRunner
from pydantic import BaseModel

import effortgate
from effortgate.cli.root import root

RESULTS = Path(__file__).parent.parent / "docs" / "simulated-results.csv"
CHECKPOINT = {"checkpoint_id": "a", "reward": 0.5, "progress": 0.5, "cost": 1, "forecloses": False, "kind": "tests"}
JOURNAL = "## Work Completed\n\n- A change\n\n## Assessment\n\nOne item was deferred.\n"
LESSON = "---\nmatch:\n  keywords: [commit]\n---\nRun the tests.\n"
CELL = "--harness claude-code --model claude-sonnet-5-6 --category triage --control high --treatment medium"
JSON_COMMANDS = [
    "init",
    "import results.csv missing.csv",
    "log --session-id one --harness codex --model gpt-5.5 --effort low --journal journal.md --lesson test",
    "sessions",
    "export -o sessions.csv",
    f"experiment start trial {CELL} --since 2026-03-01",
    "experiment list",
    "experiment show trial",
    "gate trial",
    "experiment stop trial",
    "arms",
    "select --category code --arm codex:gpt-5.5@low",
    "report trial -o report.html",
    "doctor",
    "trace one",
    "grade journal.md",
    "regrade",
    "audit",
    "lessons match commit",
    "lessons report",
    "guard check checkpoints.jsonl --session-id one",
    "guard verify --session-id one",
    "guard report",
    "hook install --settings settings.json",
    "hook uninstall --settings settings.json",
]


def python_facts():
    for name in effortgate.__all__:
        public = getattr(effortgate, name)
        yield f"name {name}"
        if inspect.isfunction(public):
            yield from _signature_facts(name, public)
        elif issubclass(public, BaseModel):
            yield from _model_facts(name, public)
        elif issubclass(public, Exception):
            yield from (f"error {name} is a {base.__name__}" for base in public.__mro__[1:])
        elif issubclass(public, msgspec.Struct):
            yield from (f"field {name}.{field} at {at}" for at, field in enumerate(public.__struct_fields__))
        else:
            for method, function in inspect.getmembers(public, inspect.isfunction):
                if method == "__init__" or not method.startswith("_"):
                    yield from _signature_facts(f"{name}.{method}", function)


def _signature_facts(name, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        yield f"argument {name}({parameter.name})"
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"argument {name}({parameter.name}) at {position}"
        if parameter.default is parameter.empty:
            yield f"required argument {name}({parameter.name})"
        else:
            yield f"argument {name}({parameter.name}) defaults to {parameter.default!r}"
    returned = inspect.signature(function).return_annotation
    if isinstance(returned, str):  # a type that its module imports only when it is needed
        returned = getattr(effortgate, returned, None)
    for model in _models_in(returned):
        yield from _model_facts(f"{name}()", model)


def _model_facts(path, model):
    for name, member in inspect.getmembers(model):
        if isinstance(member, property) and not hasattr(BaseModel, name):
            yield f"field {path}.{name}"
    for name, field in model.model_fields.items():
        yield f"field {path}.{name}"
        for inner in _models_in(field.annotation):
            yield from _model_facts(f"{path}.{name}", inner)


def _models_in(annotation):
    if inspect.isclass(annotation) and not typing.get_args(annotation) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)


def command_facts(command=root, path="effortgate"):
    yield f"command {path}"
    for parameter in command.params:
        is_option = isinstance(parameter, click.Option)
        for flag in parameter.opts if is_option else ["ARGUMENT"]:
            yield f"flag {path} {flag}"
            if parameter.required:
                yield f"required flag {path} {flag}"
            if parameter.multiple or parameter.nargs == -1:
                yield f"flag {path} {flag} repeats"
            for choice in getattr(parameter.type, "choices", ()):
                yield f"flag {path} {flag} takes {choice}"
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from command_facts(command.get_command(None, name), f"{path} {name}")


def json_facts():
    """Runs the commands in the current folder, which becomes their home."""
    shutil.copy(RESULTS, "results.csv")
    Path("journal.md").write_text(JOURNAL)
    Path("checkpoints.jsonl").write_text(json.dumps(CHECKPOINT))
    Path("lessons").mkdir()
    Path("lessons/test.md").write_text(LESSON)
    folders = dict.fromkeys(("HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "EFFORTGATE_HOME"), os.getcwd())
    runner = CliRunner(env=folders | {"EFFORTGATE_SYNC": "off"})
    for line in JSON_COMMANDS:
        done = runner.invoke(root, [*line.split(), "--json", "--home", "."], catch_exceptions=False)
        for key in _keys(json.loads(done.stdout)):
            yield f"json {line.partition(' -')[0]}: {key}"


def _keys(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from _keys(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from _keys(item, f"{path}.{key}")


def facts():
    return {*python_facts(), *command_facts(), *json_facts()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        sys.stdout.writelines(f"{fact}\n" for fact in sorted(facts()))
