"""Why a commit made no task, and what is probably wrong when hardly any makes one."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from effortgate.runner.tasks.git import Git
from effortgate.runner.tasks.installs import leads_to_the_checkout
from effortgate.runner.tasks.protection import is_launcher
from effortgate.tracking.basics.result import Result

REASONS = {
    "passes_on_parent": "its tests pass without the change",
    "fails_on_commit": "its tests fail even with the change",
    "flaky": "its tests gave two different results",
    "timed_out": "its tests ran past --timeout",
    "cannot_start": "the test command could not be started",
    "setup_failed": "the setup failed",
    "install_failed": "the dependencies of its day could not be installed",
    "no_test_to_run": "it changes only the data or helpers of tests",
    "no_test_command": "no way to run its tests is known",
    "lost_in_route": "its change would not count, had an agent made it",
    "duplicate": "another task already has its change",
    "unusable": "no work folder or task could be made of it",
}
NEARLY_ALL = 0.8
_HAVE_CAUSES = ("fails_on_commit", "cannot_start", "setup_failed", "install_failed", "unusable")
_TELLING_LINES = (
    r"\b(ModuleNotFoundError|ImportError|SyntaxError): .*",
    r"(Cannot find (module|package)|no required module provides|cannot find package) .*",
    r"\S+: (command )?not found|.*No such file or directory.*",
    r"\b(\w*(Error|Exception|Warning)|error(\[\w+\])?|panic|undefined): .*",
    r"(npm error|×|\bERR_\w+) .*",
    r"no tests ran|No test files found|No tests found",
)
"""The most telling first."""


class Rejection(NamedTuple):
    commit: str
    reason: str
    output: str = ""

    @property
    def error(self) -> str | None:
        """The line that says what went wrong, without what differs from one commit to the next."""
        for pattern in _TELLING_LINES if self.reason in _HAVE_CAUSES else ():
            if found := re.search(pattern, self.output):
                line = re.sub(r"(?<![\w.])/[^\s'\":)]+|\b[0-9a-f]{10,}\b", "…", found[0])
                return None if line.startswith("AssertionError") else line.removesuffix(" (…)").strip()[:120]
        return None


class Cause(Result):
    """Commits that were rejected alike."""

    reason: str
    error: str | None
    """The error that they share, if they show one."""
    count: int
    commit: str
    """The newest of them."""
    output: str
    """The end of what it printed."""


def causes_of(rejections: Sequence[Rejection]) -> list[Cause]:
    """The commonest first. Errors that only one commit shows are put together under its reason."""
    shared = Counter((one.reason, one.error) for one in rejections)
    groups: dict[tuple[str, str | None], list[Rejection]] = {}
    for one in rejections:
        groups.setdefault((one.reason, one.error if shared[one.reason, one.error] > 1 else None), []).append(one)
    causes = [
        Cause(reason=reason, error=error, count=len(alike), commit=alike[0].commit, output=alike[0].output)
        for (reason, error), alike in groups.items()
    ]
    return sorted(causes, key=lambda cause: -cause.count)


def likely_cause(
    rejections: Sequence[Rejection], kept: int, checkout: Path, test: str | None, environment: Mapping[str, str]
) -> str | None:
    """What to change, if nearly all commits were rejected."""
    if not rejections or len(rejections) < NEARLY_ALL * (len(rejections) + kept):
        return None
    [(reason, _)] = Counter(rejection.reason for rejection in rejections).most_common(1)
    outputs = [rejection.output for rejection in rejections if rejection.reason == reason]
    if reason == "fails_on_commit" and (missing := _ignored_file_named_in(outputs, checkout)):
        return (
            f"The tests seem to need {missing}, which git ignores, so a work folder lacks it. "
            f"Pass --copy {missing}, or a --setup command that makes it."
        )
    if test is None and reason in ("passes_on_parent", "fails_on_commit", "cannot_start", "no_test_to_run"):
        return None  # the command has worked on the latest commit, so the commits' own errors say more
    if (
        test
        and reason in ("passes_on_parent", "fails_on_commit")
        and (install := leads_to_the_checkout(checkout, test, environment))
    ):
        return install
    return {
        "passes_on_parent": "The tests seem not to run the work folder's code. Is the project installed elsewhere, "
        "as by an editable install? Does the test command exit with 0 when a test fails?",
        "fails_on_commit": "A work folder holds only what git tracks. Pass --setup to install dependencies or generate "
        "files, and --copy for ignored files. Put a build step into --test, and see that the tests import the work "
        "folder's code, as with PYTHONPATH=src.",
        "flaky": "The tests depend on chance, on timing or on something outside their folder.",
        "timed_out": "Raise --timeout, or put {tests} into --test so that only a commit's own tests run.",
        "cannot_start": "The test command runs in a fresh folder. Put its program on the PATH or give its full path.",
        "setup_failed": "The setup runs in a fresh folder, which holds one commit and no tags or ignored files.",
        "install_failed": "Can this machine reach your package registry? Else pass a --setup that installs them.",
        "no_test_to_run": "Leave {tests} out of --test, so that all of the tests run.",
    }.get(reason)


def _ignored_file_named_in(outputs: Sequence[str], checkout: Path) -> str | None:
    """An ignored file or folder of the checkout that the errors in most of these outputs name."""
    ignored = Git(checkout).fields("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    errors = ["\n".join(re.findall(r"(?im)^.*(?:error|no such|not found|cannot).*$", output)) for output in outputs]
    for path in (Path(name) for name in ignored):
        if path.name == "node_modules":
            sign = "Cannot find (module|package) '[^./]"
        elif is_launcher(f"{path}/") or is_launcher(str(path)) or "venv" in path.name:
            continue
        else:
            sign = rf"(?<![^\s./'\"]){re.escape(path.stem)}(?![\w-])"
        if sum(bool(re.search(sign, error)) for error in errors) > len(errors) / 2:
            return str(path)
    return None
