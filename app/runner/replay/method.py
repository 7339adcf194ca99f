"""How a replay's attempts are run and graded: the agent's command, and any score command."""

import os
import shutil
from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

from effortgate.experiments.assignment import harness_of, launch_of
from effortgate.experiments.definition import ARM, DIMENSIONS, Experiment
from effortgate.experiments.drafting import refuse_families
from effortgate.experiments.replay.history import History
from effortgate.experiments.replay.tasks import Task, make_task
from effortgate.hooks.settings_file import forced_effort
from effortgate.runner.job import check_command
from effortgate.runner.tasks.overlay import Overlay, Overlays
from effortgate.runner.variables import tag_variable
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.names import EFFORT_LEVELS
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.harnesses.commands import has_placeholder
from effortgate.tracking.harnesses.harness import Harness
from effortgate.tracking.harnesses.registry import harness_named, harness_of_program
from effortgate.tracking.sessions.brief import SessionBrief


class Method(NamedTuple):
    command: Sequence[str] = ()
    """The user's own. Without one, each harness gets its unattended command."""
    score: str | None = None
    """A command that grades every task, in place of the task's own."""
    overlays: Overlays | None = None

    @property
    def fingerprint(self) -> str:
        """All that is stored of it, since a command may hold a prompt or a key."""
        return digest([list(self.command), self.score])

    def command_for(self, replay: Experiment, arm: str, task: Task) -> Sequence[str]:
        harness = harness_named(harness_of(replay, arm))
        return self.command or harness.unattended_command("{prompt}", task.test_commands, replay.cost_limit)

    def nesting_client(self, replay: Experiment, task: Task) -> Harness | None:
        """A client that will start a sandbox of its own."""
        for arm in replay.arms:
            harness, command = harness_named(harness_of(replay, arm)), self.command_for(replay, arm, task)
            if harness.starts_own_sandbox(self.command or harness.with_every_tool(command, os.environ)):
                return harness
        return None

    def overlay_for(self, arm: str, task: Task) -> Overlay | None:
        return self.overlays[arm][task.repository] if self.overlays else None

    def graded_as(self, task: Task) -> Task:
        if self.score is None:
            return task
        return make_task(task.model_dump(by_alias=True) | {"check": None, "score": self.score})

    def check(self, history: History, tasks: Sequence[Task]) -> None:
        """Refuse, before anything is stored or spent, what could not be run or would change the replay."""
        replay = history.replay
        for task in tasks:
            self.graded_as(task)
        self.check_arms(replay, tasks[0])
        if any(attempt.reason is None and attempt.method != self.fingerprint for attempt in history.attempts):
            raise InputError(
                f"{quoted(replay.name)} has results from another command or --score, which cannot change; "
                "give the same again, or use a new name"
            )

    def check_arms(self, replay: Experiment, task: Task) -> None:
        """Refuse an arm that would not run as it is meant on this machine."""
        for arm in replay.arms:
            command = self.command_for(replay, arm, task)
            started = check_command(command)
            if started and started.name != harness_of(replay, arm):
                raise InputError(
                    f"{quoted(command[0])} starts {started.title}, but {arm} runs {harness_of(replay, arm)}"
                )
            if started:
                _refuse_forced_effort(replay, arm)

    def check_names(self, replay: Experiment, sessions: Sequence[SessionBrief]) -> None:
        """Catch a mistyped effort before any attempt is paid for. The user's own agent may have levels of its own."""
        refuse_families(replay, [])
        known = {*EFFORT_LEVELS, *(session.effort for session in sessions if session.effort_gap is None)}
        for effort in dict.fromkeys(launch_of(replay, replay.cells[0], arm).arm.effort for arm in replay.arms):
            if effort is None or effort in known:
                continue
            close = get_close_matches(effort, EFFORT_LEVELS, 1)
            if close and self._starts_known_client:
                raise InputError(
                    f"{quoted(effort)} is no known effort; did you mean {close[0]!r}? "
                    "If it is a new level, first import one session that ran at it"
                )
            logger.warning("%s is no known effort, and no session so far has run at it", quoted(effort))

    @property
    def _starts_known_client(self) -> bool:
        return not self.command or harness_of_program(self.command[0]) is not None

    def warn_of_mistakes(self, replay: Experiment, tasks: Sequence[Task], runs_here: bool = True) -> None:
        """Say, before anything is spent, what looks wrong and yet may be meant."""
        if variable := self._unread_variable(replay, tasks):
            logger.warning(
                "neither the command nor a task's setup names what varies, so every arm runs the same unless "
                "something reads %s",
                variable,
            )
        if self.command and not has_placeholder(self.command, "prompt"):
            logger.warning("the command has no {prompt}, so the agent is not told its task")
        for program in dict.fromkeys(self.command_for(replay, arm, tasks[0])[0] for arm in replay.arms):
            if "/" in program and not program.startswith("/"):
                logger.warning("the command starts in the work folder, so %s is looked for there", program)
            elif runs_here and not shutil.which(program):
                logger.warning("%s is not a program that can be started from here", program)

    def _unread_variable(self, replay: Experiment, tasks: Sequence[Task]) -> str | None:
        """The variable that holds the arm, if nothing is seen to pass the arm on. Such arms would read `no_worse`."""
        if self.overlays:
            return None
        texts = [*self.command, *(task.setup or "" for task in tasks)]
        if replay.tag:
            variables = [tag_variable(replay.tag)]
        else:
            unread = [name for name in _varied(replay) if not has_placeholder(self.command, name)]
            variables = [] if self._starts_known_client else [f"EFFORTGATE_{name.upper()}" for name in unread]
        return next((variable for variable in variables if not any(variable in text for text in texts)), None)


def _varied(replay: Experiment) -> list[str]:
    """The dimensions in which the arms differ."""
    if replay.vary != ARM:
        return [replay.vary]
    return [name for name in DIMENSIONS if len({getattr(replay.whole_arm(arm), name) for arm in replay.arms}) > 1]


def _refuse_forced_effort(replay: Experiment, arm: str) -> None:
    """Every attempt of the arm would be paid for, and none would count."""
    asked = launch_of(replay, replay.cells[0], arm).arm
    harness = harness_named(asked.harness)
    forced = forced_effort(harness)
    if asked.effort and forced and forced != asked.effort:
        raise InputError(
            f"{harness.effort_variable} is {quoted(forced)} in your environment or {harness.title}'s settings, "
            f"so no attempt would run at {asked.effort}; remove it first"
        )
