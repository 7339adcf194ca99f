"""Why a try gave no result, in words, and what the replay is to do about it."""

from pathlib import Path
from typing import NamedTuple

from effortgate.experiments.replay.history import Attempt, StoppedBy
from effortgate.experiments.replay.schedule import Fault
from effortgate.runner.session import Outcome
from effortgate.runner.tasks.errors import TaskError
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.harnesses.endings import LOGIN, QUOTA, RATE_LIMIT
from effortgate.tracking.harnesses.registry import harness_named, launcher_of, permission_advice

SHOWN_CHARACTERS = 300


class Failure(NamedTuple):
    why: str
    fault: Fault | None = None
    """Set if another try may cure it."""
    stops: StoppedBy | None = None
    """Set if no further attempt is to start."""


INTERRUPTED = Failure("it was interrupted")


def of_task(error: TaskError, fault: Fault) -> Failure:
    return Failure(f"{error}{_last_words(error.output)}", fault)


def of_infrastructure(outcome: Outcome, output: str, arm_has_worked: bool) -> Failure:
    """For a session whose status is `infra_failure`."""
    failure = outcome.session.failure
    said = _last_words(output)
    if failure == QUOTA.failure:
        return Failure(f"the provider's quota is used up{said}", stops="quota")
    if failure == LOGIN.failure:
        return Failure(f"the provider refused the login{said}", stops="agent_failed")
    if failure == RATE_LIMIT.failure:
        return Failure("the provider's rate limit was hit", "provider")
    if failure is None and (outcome.ending.cause == "not_launched" or not arm_has_worked):
        return Failure(f"the agent could not start{said}", stops="agent_failed")
    return Failure(f"the provider failed{said}", "provider")


def of_idle_agent(outcome: Outcome, output: str) -> Failure | None:
    """For an arm's first attempt, if it changed nothing: whether it was unable to, which is no result of the arm's."""
    session = outcome.session
    launcher = launcher_of(harness_named(session.harness))
    if session.denied_edits:
        why = f"the agent was denied {plural(session.denied_edits, 'edit')}. {permission_advice(session.harness)}"
    elif outcome.transcript and launcher.was_read_only(outcome.transcript):
        why = f"the agent could not write any file. {permission_advice(session.harness)}"
    elif (
        outcome.ending.cause == "exit"
        and outcome.ending.exit_status
        and not (session.output_tokens or session.cost_usd)
    ):
        why = f"the agent exited with status {outcome.ending.exit_status} before doing anything{_last_words(output)}"
    else:
        return None
    return Failure(why, stops="agent_failed")


def of_other_arm(attempt: Attempt) -> Failure:
    session = attempt.session
    assert session is not None, "only a session can show what ran"
    if attempt.reason == "hint_only":
        causes = f"{session.model} may take none, or the client may be too old to record it"
        return Failure(f"its transcript shows no effort: {causes}", "result")
    ran = f"{session.harness} ran {session.model or 'an unknown model'} at {session.effort or 'an unknown'} effort"
    forced = "; an environment variable forces that" if session.effort_override else ""
    return Failure(f"{ran}, which is not what was asked{forced}", "result")


def no_reward_yet(diffs: Path) -> str:
    return (
        f"no attempt has earned any reward, so the arms can only tie in failing. Their diffs are in {diffs}. "
        "If the agent and the tasks are sound, the same command goes on"
    )


def unknown_cost(attempt: Attempt) -> str:
    session = attempt.session
    assert session is not None, "an attempt without a session has no cost"
    if session.cost_source == "partial":
        cause = "part of it has no price; `effortgate sessions --json` names the models for [prices] in the settings"
    elif session.input_tokens or session.output_tokens:
        cause = f"{session.model} has no price; add one under [prices] in the settings"
    else:
        cause = "it left no transcript and logged no cost"
    by_hand = f"`effortgate log --harness {session.harness} --session-id {session.session_id} --cost USD`"
    return f"the cost of an attempt is unknown, so no budget can be kept: {cause}. You can state it with {by_hand}"


def _last_words(output: str) -> str:
    ending = " ".join(output[-10 * SHOWN_CHARACTERS :].split())[-SHOWN_CHARACTERS:]
    return f". It ended with: {ending}" if ending else ""
