"""From a job to the arguments and environment of its agent. Nothing is started or written here."""

import re
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from effortgate.experiments.assignment import Assignment
from effortgate.hooks.settings_file import is_installed
from effortgate.runner.variables import arm_variables
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.harnesses.commands import Order, ReadyCommand, resuming_error
from effortgate.tracking.harnesses.harness import Harness
from effortgate.tracking.harnesses.registry import (
    GENERIC,
    harness_named,
    harness_of_program,
    known_harnesses,
)
from effortgate.tracking.sessions.settings import Settings
from effortgate.workspace.launches import LaunchNote, find_transcript


class Job(NamedTuple):
    """One session to run: a command, on an arm, in a folder."""

    command: Sequence[str]
    assignment: Assignment
    """The arm and the category. It belongs to one session, so each attempt needs its own."""
    folder: Path
    """Where the agent starts."""
    environment: Mapping[str, str]
    """The agent's whole environment, before effortgate adds its own variables."""
    experiment: str | None = None
    """The name of the experiment that made the assignment."""
    prompt: str | None = None
    """What `{prompt}` stands for."""
    lessons: str = ""
    tags: Mapping[str, str] | None = None
    timeout: float | None = None
    halt_on_lock_in: bool = False
    journal: str | None = None
    """A journal's file, folder or pattern. Like `transcript`, it may hold `{session_id}`, and starts from `folder`."""
    transcript: str | None = None
    output: Path | None = None
    """A file to append the agent's output to. With one, the agent gets no standard input."""
    expects_transcript: bool = True
    """Whether to warn if none is found. A replay says that once for all of its attempts."""
    exchange: Path | None = None
    """Where the files that the agent is handed must lie, if not every folder will do."""
    prices: Settings | None = None
    """With these, its spending is followed while it runs."""
    cost_limit: float | None = None


class PreparedJob(NamedTuple):
    """A job that is ready to launch."""

    job: Job
    harness: Harness
    """The one that the command starts directly. For a wrapper it is the generic one."""
    command: ReadyCommand
    environment: dict[str, str]
    note: LaunchNote


def check_command(command: Sequence[str], with_lessons: bool = False) -> Harness | None:
    """Refuse a command that no arm could be run with. Returns the harness that it starts, if that is a known one."""
    if not command or isinstance(command, str):
        raise InputError("the command must be a list: the program, and then its arguments")
    harness = harness_of_program(command[0])
    if harness is None:
        return None
    harness.check_command(command, with_lessons)
    if harness.needs_hook(command) and not is_installed(harness):
        raise InputError(
            f"an interactive {harness.title} says which sessions are its own only to its hook: "
            f"run `effortgate hook install --harness {harness.name}` first"
        )
    return harness


def prepare(job: Job) -> PreparedJob:
    """Raises InputError for a job that cannot be run as it is."""
    assignment = job.assignment
    harness = check_command(job.command, with_lessons=bool(job.lessons))
    if harness and harness.name != assignment.harness:
        raise InputError(f"{quoted(job.command[0])} starts {harness.title}, but the arm is one of {assignment.harness}")

    order = Order(assignment.model, assignment.effort, str(uuid.uuid4()), assignment.category, job.lessons, job.prompt)
    harness = harness or GENERIC
    command = harness.build_command(job.command, order)
    launch_id = command.session_id or order.session_id
    if order.session_id not in launch_id and _names_a_session(launch_id, job.environment):
        raise resuming_error(f"there is already a session {quoted(launch_id)}")

    of_arm = harness_named(assignment.harness)
    environment = {
        **job.environment,
        **arm_variables(assignment.id, assignment, job.experiment),
        **of_arm.variables(order),
        "EFFORTGATE_SESSION_ID": launch_id,
    }
    fields = values.checked({"effort_override": _overriding_effort(of_arm, environment)}, job.tags)
    note = LaunchNote(assignment, launch_id, command.session_id, fields, _folder_variables(environment))
    note.is_wrapper = harness is GENERIC
    return PreparedJob(job, harness, command, environment, note)


def _names_a_session(session_id: str, environment: Mapping[str, str]) -> bool:
    if re.search(r"[/\\]", session_id):
        raise InputError(f"the session id {quoted(session_id)} must not be a path")
    return find_transcript(session_id, environment) is not None


def _overriding_effort(harness: Harness, environment: Mapping[str, str]) -> str | None:
    forced = environment.get(harness.effort_variable) if harness.effort_variable else None
    if forced:
        logger.warning("%s=%s overrides the selected effort", harness.effort_variable, forced)
    return forced or None


def _folder_variables(environment: Mapping[str, str]) -> dict[str, str]:
    names = {name for harness in known_harnesses() for name in harness.folder_variables}
    return {name: environment[name] for name in names if name in environment}
