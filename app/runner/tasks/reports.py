"""Reading what a test runner wrote about each test: JUnit XML, Jest's JSON, Go's events and Cargo's text."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

import junitparser
import msgspec
from msgspec import Struct

Outcome = Literal["passed", "failed", "skipped", "error"]
"""An `error` may stand for a whole file that could not be loaded, under a name that no test has."""


class CaseResult(NamedTuple):
    name: str
    outcome: Outcome
    file: str | None = None
    """Where it is written, if the runner says so."""


class Report(NamedTuple):
    cases: list[CaseResult]
    printed: str = ""
    """What the runner would have printed, where the report took the place of its output."""


class _JUnitCase(junitparser.TestCase):
    file = junitparser.Attr("file")
    status = junitparser.Attr("status")


def read_junit(path: Path) -> Report:
    """Any other file, and one that was cut short, holds no test."""
    try:
        document = junitparser.JUnitXml.fromfile(str(path))
    except (SyntaxError, ValueError, LookupError, junitparser.JUnitXmlError):
        return Report([])
    cases = []
    for element in chain(document.iterchildren(junitparser.TestCase), *document):  # Node puts some outside any suite
        case = _JUnitCase.fromelem(element)  # type: ignore[no-untyped-call]
        outcome: Outcome = "passed"
        if case.is_error or (case.is_failure and case.name == case.classname):  # Vitest's file that did not load
            outcome = "error"
        elif case.is_failure:
            outcome = "failed"
        elif case.is_skipped or case.status in ("notrun", "disabled", "skipped"):  # as GoogleTest and CTest say it
            outcome = "skipped"
        name = "::".join(filter(None, (case.classname, case.name)))
        cases.append(CaseResult(name, outcome, case.file))
    return Report(cases)


class _JestCase(Struct, rename="camel"):
    full_name: str
    status: str


class _JestFile(Struct, rename="camel"):
    name: str
    assertion_results: list[_JestCase]


class _JestRun(Struct, rename="camel"):
    test_results: list[_JestFile]


def read_jest(path: Path) -> Report:
    # Through `json`, since a failure's message may hold half a character, which msgspec refuses.
    try:
        run = msgspec.convert(json.loads(path.read_bytes()), _JestRun)
    except ValueError:
        return Report([])
    outcomes: dict[str, Outcome] = {"passed": "passed", "failed": "failed"}
    return Report(
        [
            CaseResult(f"{file.name}::{case.full_name}", outcomes.get(case.status, "skipped"))
            for file in run.test_results
            for case in file.assertion_results
        ]
    )


class _GoEvent(Struct, rename="pascal"):
    action: str
    package: str = ""
    test: str = ""
    output: str = ""


def read_go(path: Path) -> Report:
    """The events of `go test -json`, among which older versions print build errors as text."""
    outcomes: dict[str, Outcome] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
    cases, lines = [], []
    for line in path.read_text(encoding="utf-8", errors="replace").split("\n"):
        try:
            event = msgspec.json.decode(line, type=_GoEvent)
        except msgspec.DecodeError:
            lines.append(f"{line}\n")
            continue
        if not event.output.lstrip().startswith(("=== ", "--- PASS")):
            lines.append(event.output)
        if event.test and event.action in outcomes:
            cases.append(CaseResult(f"{event.package}::{event.test}", outcomes[event.action]))
    return Report(cases, "".join(lines))


_CARGO_TARGET = re.compile(
    r"(?m)^ +(?:Running (?:unittests )?(?:\S+ \()?\S*?([\w-]+)-[0-9a-f]{16}\S*|Doc-tests (\S+))$"
)
_CARGO_CASE = re.compile(r"(?m)^test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. (.*)$")
_DOCTEST_LINE = re.compile(r" ?\(line \d+\)")


def read_cargo(path: Path) -> Report:
    """Stable Rust reports in text alone. A doctest's name loses its line number, which any edit above it changes."""
    printed = path.read_text(encoding="utf-8", errors="replace")
    parts = _CARGO_TARGET.split(printed)
    targets = zip(parts[1::3], parts[2::3], parts[3::3], strict=True)
    return Report([case for binary, crate, text in targets for case in _cargo_cases(binary or crate, text)], printed)


def _cargo_cases(target: str, text: str) -> Iterator[CaseResult]:
    for run in re.split(r"(?m)^running \d+ tests?$", text):
        listing, _, failures = run.partition("\nfailures:\n")
        failed = {line.strip() for line in failures.rpartition("\nfailures:\n")[2].splitlines()}
        for name, said in _CARGO_CASE.findall(listing):
            outcome: Outcome = "failed"
            if said.startswith("ignored"):
                outcome = "skipped"
            # What a test's own child process prints can come between its name and its result.
            elif name not in failed and (said == "ok" or "\ntest result: " in run):
                outcome = "passed"
            file = name.partition(" - ")[0] if _DOCTEST_LINE.search(name) else None
            yield CaseResult(f"{target}::{_DOCTEST_LINE.sub('', name)}", outcome, file)
