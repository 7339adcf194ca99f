"""Running a task's tests in a prepared folder, and gathering the result of each."""

import os
import re
import shlex
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from effortgate.experiments.replay.tasks import Task
from effortgate.runner.executor import Executor
from effortgate.runner.tasks.folders import ShellResult, exchange_of, run_shell
from effortgate.runner.tasks.reports import CaseResult, Report, read_junit
from effortgate.runner.tasks.runners import PYTEST_OPTIONS, RUNNERS, UNITTEST_SCRIPT, reporting, runners_in

EXIT_STATUS = "the command's exit status"
"""It counts as one more test, since a command may check more than its runner reports."""
KEPT_OUTPUT_BYTES = 200_000
_LONGEST_ARGUMENT = 100_000
_NEVER_HOLDS_REPORTS = (".git", "node_modules", ".venv", ".tox", "__pycache__")
_TOO_LITTLE_COVERAGE = re.compile(
    r"FAIL Required test coverage|Coverage failure: total|"
    r"[Cc]overage (threshold )?for \w+ \(.*\) (not met|does not meet)"
)
"""As pytest-cov, coverage.py, Jest and Vitest say it."""


class Stage(Struct, frozen=True):
    """One run of a task's command."""

    files: tuple[str, ...]
    """What `{tests}` stands for. With none, the runner finds the suite."""
    is_own: bool = True
    """Whether these are the task's own tests, and not the rest of the suite."""
    one_by_one: bool = False
    """Whether the command runs once for each file, whose exit status then counts as a test."""
    reporting: bool = True
    """Whether each test's result is asked for."""
    required: frozenset[str] = frozenset()
    """The tests that must pass."""
    timeout: float | None = None
    """In seconds, where it is not the task's."""


class StageRun(NamedTuple):
    shell: ShellResult
    cases: dict[str, CaseResult]
    """What runners reported, by name."""
    exits: dict[str, int]
    """Of the command, or of each file."""
    seconds: float

    @property
    def overran(self) -> bool:
        return self.shell.ending.cause == "timeout"

    @property
    def passed(self) -> frozenset[str]:
        cases = [name for name, case in self.cases.items() if case.outcome == "passed"]
        return frozenset([*cases, *(name for name, status in self.exits.items() if status == 0)])


def run_stage(task: Task, stage: Stage, folder: Path, environment: Mapping[str, str], executor: Executor) -> StageRun:
    reports = Path(tempfile.mkdtemp(dir=exchange_of(folder)))
    statuses, script = reports / "statuses", reports / "check.sh"
    is_unknown = stage.reporting and not runners_in(task.command, folder)
    if is_unknown:  # pytest may stand behind it, as behind `make test`
        options = f"{shlex.quote(f'--junitxml={reports}/pytest.unknown')} {PYTEST_OPTIONS}"
        environment = {**environment, "PYTEST_ADDOPTS": f"{environment.get('PYTEST_ADDOPTS', '')} {options}"}

    commands = (
        [task.command_for([file]) for file in stage.files] if stage.one_by_one else [task.command_for(stage.files)]
    )
    if stage.reporting:
        shutil.copy(UNITTEST_SCRIPT, reports)
        commands = [reporting(command, folder, reports) for command in commands]
    if stage.one_by_one:
        commands = [f"(\n{command}\n)\necho $? >> {shlex.quote(str(statuses))}" for command in commands]
    command = "\n".join(commands)
    script.write_bytes(os.fsencode(command))
    started_at = script.stat().st_mtime_ns
    if script.stat().st_size > _LONGEST_ARGUMENT:  # as with the names of a whole suite
        command = f". {shlex.quote(str(script))}"
    began = time.monotonic()
    shell = run_shell(command, folder, environment, stage.timeout or task.timeout, executor, KEPT_OUTPUT_BYTES)
    seconds = time.monotonic() - began

    written = sorted(filter(_is_a_report, reports.glob("*")), key=lambda path: path.stat().st_mtime_ns)
    found = [RUNNERS[path.stem].read(path) for path in written]
    if is_unknown and not found:
        found = [read_junit(path) for path in sorted(_xml_files_since(started_at, folder))]
    output = "\n".join(filter(None, [*(report.printed for report in found), shell.output]))
    exits = {EXIT_STATUS: shell.ending.exit_status}
    outcomes = {case.outcome for report in found for case in report.cases}
    if outcomes and outcomes <= {"passed", "skipped"} and _TOO_LITTLE_COVERAGE.search(output):
        exits = {EXIT_STATUS: 0}  # which no attempt could raise, as its new tests are discarded
    if stage.one_by_one:
        lines = statuses.read_text(errors="replace").split() if statuses.is_file() else []
        exits = {file: int(line != "0") for file, line in zip(stage.files, lines, strict=False)}
    shell = shell._replace(output=output[-KEPT_OUTPUT_BYTES:])
    return StageRun(shell, _by_name(found, folder, task.repository), exits, seconds)


def _is_a_report(path: Path) -> bool:
    return path.stem in RUNNERS and _is_a_plain_file(path)


def _is_a_plain_file(path: Path) -> bool:
    """The tests ran the attempt's code, which may have left a link or a pipe."""
    return not path.is_symlink() and path.is_file()


def _xml_files_since(started_at: int, folder: Path) -> Iterator[Path]:
    """Those that the command wrote, and so none that an attempt brought with it."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in _NEVER_HOLDS_REPORTS]
        for path in (Path(parent, name) for name in names if name.endswith(".xml")):
            if _is_a_plain_file(path) and path.stat().st_ctime_ns > started_at:
                yield path


def _by_name(reports: list[Report], *folders: Path) -> dict[str, CaseResult]:
    """Names lose the path of the folder that they ran in, and tests of one name are numbered."""
    cases, seen = {}, Counter[str]()
    for case in (case for report in reports for case in report.cases):
        name = case.name.encode(errors="backslashreplace").decode()
        for folder in folders:
            name = name.replace(f"{folder}/", "")
        seen[name] += 1
        cases[name if seen[name] == 1 else f"{name} #{seen[name]}"] = case
    return cases
