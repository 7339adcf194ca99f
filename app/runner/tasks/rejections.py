"""Why a commit makes no task, and what is probably wrong when hardly any does."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from effortgate.runner.tasks.file_kinds import is_launcher
from effortgate.runner.tasks.git import Git
from effortgate.runner.tasks.installs import leads_to_the_checkout

REASONS = {
    "passes_on_parent": "its tests pass without the change",
    "fails_on_commit": "its tests fail even with the change",
    "flaky": "its tests gave two different results",
    "timed_out": "its tests ran past --timeout",
    "cannot_start": "the test command could not be started",
    "setup_failed": "the setup failed",
    "no_test_to_run": "it changes only the data or helpers of tests",
    "duplicate": "it is the same change as a later commit",
    "unusable": "no work folder or task could be made of it",
}
NEARLY_ALL = 0.8


class Rejection(NamedTuple):
    commit: str
    reason: str
    output: str = ""


def likely_cause(
    rejections: Sequence[Rejection], kept: int, checkout: Path, test: str, environment: Mapping[str, str]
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
    if reason in ("passes_on_parent", "fails_on_commit") and (
        install := leads_to_the_checkout(checkout, test, environment)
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
