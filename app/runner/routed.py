"""A session whose arm is chosen by routing, and whose reward comes from the user's own command."""

import os
from collections.abc import Sequence
from pathlib import Path

from effortgate.experiments.routing.selection import Selection
from effortgate.runner.session import Outcome, Scorer
from effortgate.runner.work_folder import starting_folder
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.kept_process import Stop
from effortgate.tracking.basics.names import UNCATEGORIZED
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.harnesses.commands import has_placeholder
from effortgate.tracking.harnesses.harness import Harness
from effortgate.tracking.harnesses.registry import launcher_of
from effortgate.tracking.ledger.intake import provisional_id
from effortgate.tracking.scoring.checks import Check
from effortgate.tracking.sessions.record import WAITING, SessionKey
from effortgate.workspace.launches import key_of
from effortgate.workspace.opening import Workspace, open_workspace


def seconds(value: float | None, option: str) -> float | None:
    return None if value is None else values.number(value, option, 0.001, 1e8)


def check_of(check: str | None, score: str | None, timeout: float | None, must_fail_first: bool) -> Check | None:
    """The one command that gives the reward, if there is one."""
    limit = seconds(timeout, "--check-timeout")
    if check and score:
        raise InputError("--check and --score each give the reward, so pass only one")
    if command := check or score:
        return Check(command, limit, graded=bool(score))
    if must_fail_first:
        raise InputError("--must-fail-first needs --check or --score")
    return None


def require_failure(check: Check, harness: Harness | None, command: Sequence[str], stop: Stop) -> None:
    """Refuse a check that passes before the work is done: it would give every arm full marks."""
    folder = starting_folder(launcher_of(harness), list(command), Path.cwd())
    before = check.run(folder, os.environ, stop)
    if stop.wanted:
        raise InputError(f"{check.noun} was interrupted, so nothing was launched")
    if not before.started:
        advice = "If the agent is to create it, add `|| false`"
        raise InputError(f"{check.noun} could not be started, so nothing was launched. {advice}")
    if before.reward == 1:
        raise InputError(f"{check.noun} already passes, so it cannot tell one arm from another. Nothing was launched")


def scorer_of(check: Check, stop: Stop) -> Scorer:
    def score(outcome: Outcome) -> float | None:
        if outcome.folder.resolve() != Path.cwd():
            logger.warning("the agent worked in %s, so %s runs there", outcome.folder, check.noun)
        scored = check.run(outcome.folder, outcome.environment, stop)
        if scored.remark:
            logger.warning("%s", scored.remark)
        return scored.reward

    return score


def with_rating(scorer: Scorer | None, home: Path) -> Scorer:
    """Also ask for a rating. It is stored while the session still counts as running, so a look waits for it."""

    def score(outcome: Outcome) -> float | None:
        from effortgate.runner.asking import ask_for_rating
        from effortgate.workspace.rating import reward_of, store_rating

        reward = scorer(outcome) if scorer else None
        answer = ask_for_rating()
        if answer.rating:
            with open_workspace(home) as workspace:
                store_rating(workspace, key_of(outcome.session), reward_of(answer.rating), answer.category)
        return reward

    return score


def lessons_for(
    workspace: Workspace,
    command: Sequence[str],
    selection: Selection,
    task: str | None,
    folder: str | os.PathLike[str] | None,
) -> str:
    """Draw the lessons that match the task, or else the command's own words, and note them for the session."""
    from effortgate.workspace.lessons import match_in

    if task is None:
        task = " ".join(argument for argument in command[1:] if not argument.startswith("-"))
    return match_in(workspace, task, SessionKey(WAITING, provisional_id(selection.assignment)), folder).text


def warn_of_unused_category(command: Sequence[str], selection: Selection) -> None:
    """For a category that routing chose: the agent must be told, or it does other work than the session is filed as."""
    if selection.category != UNCATEGORIZED and not has_placeholder(command, "category"):
        logger.warning(
            "the category %s was chosen; unless the agent reads EFFORTGATE_CATEGORY, pass --category",
            selection.category,
        )
