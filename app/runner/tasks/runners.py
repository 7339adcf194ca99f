"""The test runners that are known by name, and how a shell command is changed so that they report on every test.

Only the words of the runner's own call change. The rest of the user's command stays as it was typed.
"""

import json
import os
import re
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from effortgate.runner.tasks.reports import Report, read_cargo, read_go, read_jest, read_junit

UNITTEST_SCRIPT = Path(__file__).with_name("unittest_junit.py")
PYTEST_OPTIONS = "-o junit_family=xunit1 --maxfail=0 --continue-on-collection-errors"
"""That family names each test's file."""

_TOKEN = re.compile(
    r"""(?P<word>(?!\d+[<>]|\#)(?:"(?:\\.|[^"\\])*"|'[^']*'|\\[^\n]|\$\([^)]*\)|[^\s;&|<>()'"\\])+)"""
    r"|(?P<gap>\\\n|[ \t]+)|\#[^\n]*|\d*[<>]+&?\s*[^\s;&|()]*|.",
    re.DOTALL,
)
_WRAPPER = re.compile(
    r"\w+=.*|do|then|else|if|\{|exec|env|time|timeout|nice|xvfb-run|cross-env|python[\d.]*|pypy[\d.]*|\$\{?\w+\}?|"
    r"coverage|uvx?|poetry|pipenv|pdm|hatch|pixi|rye|conda|micromamba|node|npx|bunx|npm|pnpm|yarn|corepack"
)
_NAMES_A_PACKAGE = ("--with", "--group", "--extra", "--from", "--package")
_INSTALLS = ("install", "add", "pip", "i")


class Runner(NamedTuple):
    name: str
    read: Callable[[Path], Report]
    finds_its_tests: bool
    """Whether it runs the project's whole suite when it is given no file."""


PYTEST = Runner("pytest", read_junit, True)
UNITTEST = Runner("unittest", read_junit, False)
VITEST = Runner("vitest", read_junit, True)
JEST = Runner("jest", read_jest, True)
GO = Runner("go", read_go, True)
CARGO = Runner("cargo", read_cargo, False)
RUNNERS = {runner.name: runner for runner in (PYTEST, UNITTEST, VITEST, JEST, GO, CARGO)}
_PROGRAMS = {"pytest": PYTEST, "py.test": PYTEST, "vitest": VITEST, "vitest.mjs": VITEST, "jest": JEST, "jest.js": JEST}


class _Call(NamedTuple):
    """One simple command that starts a runner."""

    runner: Runner
    head: list[str]
    """Up to the runner's name. Each word is as it was typed, with its quotes."""
    arguments: list[str]


def runners_in(command: str, folder: Path) -> list[Runner]:
    """Those that a command would start in this folder."""
    return [call.runner for _, call in _calls(command, folder)]


def reporting(command: str, folder: Path, reports: Path) -> str:
    """The command, with each runner going on after a failure, and writing into `reports` a file named after it.

    A copy of `UNITTEST_SCRIPT` must lie there.
    """
    for span, call in reversed(list(_calls(command, folder))):
        # The shell names the file, since a loop may make the same call many times.
        report = f'"$(mktemp {shlex.quote(str(reports / call.runner.name))}.XXXXXX)"'
        command = command[: span.start] + " ".join(_reporting_words(call, report, reports)) + command[span.stop :]
    return command


def _reporting_words(call: _Call, report: str, reports: Path) -> list[str]:
    runner, head, arguments = call
    if runner is UNITTEST:
        return [*head[:-2], shlex.quote(str(reports / UNITTEST_SCRIPT.name)), report, *arguments]
    if runner is GO:
        return [*head, "-json", "-count=1", *_without(r"--?failfast(=true)?", arguments), f">{report} 2>&1"]
    if runner is CARGO:
        rest = _without(r"--no-fail-fast|-q|--quiet|--no-?capture|--color(=\w+)?|always|never|auto", arguments)
        return [*head, "--no-fail-fast", "--color=never", *rest, f">{report} 2>&1"]
    if runner is PYTEST:
        options_end = arguments.index("--") if "--" in arguments else len(arguments)
        return [*head, *arguments[:options_end], f"--junitxml={report}", PYTEST_OPTIONS, *arguments[options_end:]]
    if runner is JEST:
        return [*head, *_without_bail(arguments), "--bail=0", "--json", f"--outputFile={report}"]
    return [*head, *_without_bail(arguments), "--reporter=default", "--reporter=junit", f"--outputFile.junit={report}"]


def _without(pattern: str, words: list[str]) -> list[str]:
    return [word for word in words if not re.fullmatch(pattern, word)]


def _without_bail(words: list[str]) -> list[str]:
    return [
        word
        for before, word in zip(["", *words], words, strict=False)
        if not re.fullmatch(r"-b|--bail(=\w+)?", word) and not (before in ("-b", "--bail") and word.isdigit())
    ]


def _calls(command: str, folder: Path) -> Iterator[tuple[slice, _Call]]:
    for span, words in _simple_commands(command):
        if words[0] == "cd" and len(words) == 2:
            folder = folder / _plain(words[1])
        elif call := _direct_call(words) or _call_through_a_script(words, folder):
            yield span, call


def _simple_commands(command: str) -> Iterator[tuple[slice, list[str]]]:
    """Each run of words between the shell's operators and redirections, and where it stands."""
    words: list[re.Match[str]] = []
    for token in _TOKEN.finditer(f"{command}\n;"):
        if token["word"]:
            words.append(token)
        elif words and not token["gap"]:
            yield slice(words[0].start(), words[-1].end()), [word[0] for word in words]
            words = []


def _plain(word: str) -> str:
    return re.sub(r"""["']""", "", word)


def _direct_call(words: list[str]) -> _Call | None:
    names = [word if "=" in word else os.path.basename(_plain(word)) for word in words]
    is_wrapped = _WRAPPER.fullmatch(names[0]) is not None
    for index, name in enumerate(names if is_wrapped else names[:1]):
        before = names[index - 1] if index else ""
        after = [later for later in names[index + 1 : index + 3] if not later.startswith("+")]  # as in cargo +nightly
        if name in _INSTALLS:
            return None
        if name in ("go", "cargo") and after[:1] == ["test"]:
            end = names.index("test", index) + 1
            return _Call(RUNNERS[name], words[:end], words[end:])
        runner = UNITTEST if (before, name) == ("-m", "unittest") else _PROGRAMS.get(name)
        if runner and before not in _NAMES_A_PACKAGE:
            return _Call(runner, words[: index + 1], words[index + 1 :])
    return None


def _call_through_a_script(words: list[str], folder: Path) -> _Call | None:
    """`npm test` and its kin, which hand further arguments to the last command of a script in package.json."""
    found = re.fullmatch(
        r"((?:\w+=\S* )*(npm|pnpm|yarn)(?: -s| --silent)?(?: run)? ([\w:.-]+))(?: .*)?", " ".join(words)
    )
    if not found:
        return None
    try:
        script = json.loads((folder / "package.json").read_bytes())["scripts"][found[3]]
        *_, (_, last) = _simple_commands(script)
    except (OSError, ValueError, LookupError, TypeError):
        return None
    call = _direct_call(last)
    if call is None or call.runner not in (JEST, VITEST):
        return None
    head = found[1].split(" ")
    arguments = words[len(head) :]
    if found[2] == "npm" and "--" not in arguments:
        arguments.append("--")
    return _Call(call.runner, head, arguments)
