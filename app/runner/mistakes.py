"""Warnings of the ordinary mistakes that leave a session saying little about its arm."""

from pathlib import Path

from effortgate.runner.collect import Transcript
from effortgate.runner.prepare import Plan
from effortgate.runner.supervise import Ending
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.harnesses.registry import harness_named, launcher_of, permission_advice
from effortgate.tracking.sessions.session import Session


def warn_of_transcript(plan: Plan, ending: Ending, transcript: Transcript | None, session: Session) -> None:
    """There is none, or it is not of the harness that was selected."""
    selected = plan.note.assignment.harness
    if transcript is None:
        if not plan.job.expects_transcript:
            return
        logger.warning("no transcript of session %s was found, so its effort is only a hint", session.session_id)
        hook = plan.harness.hook if plan.harness and plan.launcher.needs_hook(plan.job.command) else None
        if hook and hook.after_install and ending.cause == "exit":
            logger.warning("the hook did not report one. %s", hook.after_install)
    elif transcript.key.harness != selected:
        logger.warning("the arm was one of %s, but %s ran, and is credited", selected, transcript.key.harness)


def warn_of_permissions(session: Session, transcript: Path | None) -> None:
    """The agent was denied its edits. One that could only read may have been meant to, unless it then scored 0."""
    launcher = launcher_of(harness_named(session.harness))
    if session.denied_edits:
        what = f"was denied {plural(session.denied_edits, 'edit')}"
    elif session.reward == 0 and transcript and launcher.was_read_only(transcript):
        what = "could not write any file"
    else:
        return
    advice = permission_advice(session.harness)
    logger.warning("the agent %s, so this session says little about its arm. %s", what, advice)
