"""A replay's attempts in its home: storing each as it goes, keeping its work, and saying why one gave no result.

An agent's work is paid for when it ends. With its changes kept, a kill during the grading costs only the grading.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from effortgate.experiments.assignment import CHECKOUT_TAG, Assignment
from effortgate.experiments.definition import Experiment
from effortgate.experiments.replay.grades import (
    CHECK_SUFFIX,
    DISCARDED_TAG,
    GRADED_BY_TAG,
    LOST_BECAUSE_TAG,
    OVERRAN_TAG,
    WHY_LOST,
)
from effortgate.experiments.replay.history import Attempt, History, Slot, StoppedBy, attempt_event, attempt_of
from effortgate.experiments.replay.schedule import Fault, Purse, costs_of
from effortgate.experiments.replay.tasks import Task
from effortgate.runner.agent import AgentObserver
from effortgate.runner.executor import Executor
from effortgate.runner.job import PreparedJob
from effortgate.runner.replay.attempt import (
    AttemptJob,
    AttemptObserver,
    AttemptResult,
    OutOfBudget,
    Work,
    run_attempt,
    work_in,
)
from effortgate.runner.replay.method import Method
from effortgate.runner.sandbox.clients import keep_logs, was_confined
from effortgate.runner.session import FinishedSession, recording, why_it_could_not_edit
from effortgate.runner.tasks.folders import Interrupted, keep_while, refuse_full_disk, remove_abandoned, reopened
from effortgate.runner.tasks.git import Change, TaskError
from effortgate.runner.tasks.grading import Graded, Standard, grade
from effortgate.runner.tasks.verifying import Verifier
from effortgate.runner.variables import arm_variables
from effortgate.tracking.basics import values
from effortgate.tracking.basics.home import Home
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.text_files import write_atomically
from effortgate.tracking.harnesses.endings import LOGIN, QUOTA, RATE_LIMIT
from effortgate.tracking.harnesses.registry import harness_named
from effortgate.tracking.importing.one_session import LogRequest, record_session
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.events import Event
from effortgate.tracking.sessions.settings import load_settings
from effortgate.workspace.experiments import find_assignment
from effortgate.workspace.launches import find_transcript
from effortgate.workspace.opening import open_workspace
from effortgate.workspace.replays import changes_path, diff_path, load_history, replay_folder, session_of

SHOWN_CHARACTERS = 300


class Failure(NamedTuple):
    why: str
    fault: Fault | None = None
    """Set if another try may cure it."""
    stops: StoppedBy | None = None
    """Set if no further attempt is to start."""


INTERRUPTED = Failure("it was interrupted")
OUT_OF_BUDGET = Failure("it was ended, as the budget is spent", stops="budget")


class WorkOrder(NamedTuple):
    """All that an agent's part of an attempt takes, on any machine."""

    replay: Experiment
    slot: Slot
    event: Event
    job: AttemptJob
    arm_has_worked: bool


class AttemptRunner:
    """Takes an attempt through its steps on this machine: `_verify`, `_work` and `_grade`. A cluster has a subclass.

    Threads share it. `attempt` and `grade_kept_work` return None for a result that counts, and else why there is none.
    """

    def __init__(
        self,
        home: Home,
        replay: Experiment,
        tasks: Mapping[str, Task],
        method: Method,
        executor: Executor,
        budget: float,
    ) -> None:
        self.replay = replay
        self.executor = executor
        self._home, self._tasks, self._method = home, dict(tasks), method
        self._verifier = Verifier(executor, standards_folder(home, replay))
        history = self._history()
        self._purse = Purse(budget, costs_of(history.attempts))
        self._begun_by_exit_status = history.tasks_graded_by_an_earlier_release
        for name in self._begun_by_exit_status & tasks.keys():  # that release froze all that `tests` lists
            self._tasks[name] = tasks[name].model_copy(update={"protect": tasks[name].protect + tasks[name].tests})

    def why_nothing_can_run(self) -> str | None:
        return None

    def can_start(self) -> Callable[[Slot], bool]:
        """Which slots there is a place for just now."""
        return lambda slot: True

    def place(self, slot: Slot) -> bool:
        """Keep a place, if there still is one, for the `attempt` or `grade_kept_work` that comes next."""
        return True

    def attempt(self, slot: Slot, assignment: Assignment, arm_has_worked: bool) -> Failure | None:
        replay, method, task = self.replay, self._method, self._tasks[slot.task]
        variables = arm_variables(assignment.id, assignment, replay.name)
        try:
            standard = self._standard_of(slot, variables)
            # Where --score replaces the check, only a solution gives the check anything to say about the environment.
            if task.solution and method.score:
                self._verify(slot, task.model_copy(update={"suite": ()}), variables, None)
        except Interrupted:
            return INTERRUPTED
        except TaskError as error:
            refuse_full_disk()
            return _of_task(error, "setup")

        job = AttemptJob(
            task,
            method.graded_as(task),
            method.command_for(replay, slot.arm, task),
            assignment,
            replay.name,
            replay.timeout,
            bool(method.command),
            load_settings(self._home.settings),
            replay.cost_limit,
            overlay=method.overlay_for(slot.arm, task),
            standard=standard,
        )
        order = WorkOrder(replay, slot, attempt_event(assignment, slot, method.fingerprint), job, arm_has_worked)
        return self._work(order) or self._grade_kept(slot, assignment.id)

    def grade_kept_work(self, attempt: Attempt) -> Failure | None:
        """For one of `awaiting_grade`."""
        return self._grade_kept(attempt.slot, attempt.id)

    def _grade_kept(self, slot: Slot, attempt_id: str) -> Failure | None:
        stored = _StoredAttempt(self._home, self.replay, attempt_id)
        variables = arm_variables(attempt_id, stored.assignment(), self.replay.name)
        variables["EFFORTGATE_SESSION_ID"] = stored.session().session_id
        task = self._method.graded_as(self._tasks[slot.task])
        try:
            standard = self._standard_of(slot, variables)
            return stored.store_grade(self._grade(slot, task, stored.changes(), variables, standard))
        except Interrupted:
            return INTERRUPTED
        except TaskError as error:
            refuse_full_disk()
            return _of_task(error, "result")

    def _standard_of(self, slot: Slot, variables: Mapping[str, str]) -> Standard:
        """All arms of a task are graded in the way that its first attempt was."""
        task = self._method.graded_as(self._tasks[slot.task])
        earlier = Standard.of_the_command_alone(task) if task.id in self._begun_by_exit_status else None
        return self._verify(slot, task, variables, earlier)

    def _verify(self, slot: Slot, task: Task, variables: Mapping[str, str], earlier: Standard | None) -> Standard:
        return self._verifier.verify(task, {**os.environ, **variables}, earlier)

    def _work(self, order: WorkOrder) -> Failure | None:
        return do_work(self._home, order, self.executor, self._purse)

    def _grade(
        self, slot: Slot, task: Task, changes: list[Change], variables: Mapping[str, str], standard: Standard
    ) -> Graded:
        return grade(task, changes, {**os.environ, **variables}, self.executor, standard)

    def _history(self) -> History:
        with open_workspace(self._home.folder, collect=False) as workspace:
            return load_history(workspace, self.replay)


def standards_folder(home: Home, replay: Experiment) -> Path:
    return replay_folder(home, replay) / "required-tests"


def do_work(home: Home, order: WorkOrder, executor: Executor, purse: Purse) -> Failure | None:
    """Run the agent and log its session. Unless there is a failure, its changes are kept to be graded."""
    stored = _StoredAttempt(home, order.replay, order.event.id)
    recorder = _AttemptRecorder(stored, order.event, order.slot, order.arm_has_worked, purse)
    try:
        run_attempt(order.job, executor, recorder)
    except Interrupted as why:
        stored.give_up_folder()
        return OUT_OF_BUDGET if isinstance(why, OutOfBudget) else INTERRUPTED
    except TaskError as error:
        refuse_full_disk()  # which, like any other error, leaves the agent's work to the next run
        stored.give_up_folder()
        return _of_task(error, "result" if recorder.has_started else "setup")
    return recorder.failure


def awaiting_grade(home: Home, history: History) -> dict[Slot, Attempt]:
    """The attempts that are paid for and not graded."""
    return {
        attempt.slot: attempt
        for attempt in history.attempts
        if attempt.reason == "no_reward" and _StoredAttempt(home, history.replay, attempt.id).awaits_grade
    }


def rescue_finished_work(home: Home, history: History, tasks: Mapping[str, Task]) -> None:
    """Keep the work of agents that had ended when their `replay run` was killed, before its folders are removed."""
    for attempt in history.attempts:
        stored, session = _StoredAttempt(home, history.replay, attempt.id), attempt.session
        if bookmark := stored.bookmark:
            is_unkept = attempt.reason == "no_reward" and not stored.awaits_grade
            if copy := reopened(bookmark):
                keep_logs(copy.folder, os.environ)
                if is_unkept and session and session.status in ("completed", "timeout"):
                    transcript = find_transcript(session.session_id, os.environ)
                    stored.keep(work_in(tasks[attempt.slot.task], copy, transcript, confined=was_confined(copy.folder)))
            stored.forget_folder()
        if attempt.reason is None:
            stored.forget_changes()


class _KeptChanges(Struct):
    changes: list[tuple[bytes, bytes | None, bytes | None, str, str]]
    """Each path is in bytes, since a file's name need not be valid text."""
    reached_checkout: bool


class _StoredAttempt:
    """What a home holds of an attempt: its event, session, diff and check's output, and its changes until graded."""

    def __init__(self, home: Home, replay: Experiment, attempt_id: str) -> None:
        self.home, self.replay = home, replay
        self._id = attempt_id
        self._diff = diff_path(home, replay, attempt_id)
        self._changes = changes_path(home, replay, attempt_id)
        self._bookmark = self._diff.with_suffix(".folder")

    @property
    def awaits_grade(self) -> bool:
        return self._changes.exists()

    @property
    def bookmark(self) -> str | None:
        """Where the agent works, from its start until the attempt is over."""
        return os.fsdecode(self._bookmark.read_bytes()) if self._bookmark.exists() else None

    def start(self, event: Event, folder: Path, bookmark: str) -> None:
        with open_workspace(self.home.folder, collect=False) as workspace:
            workspace.ledger.events.add(event)
        self._diff.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self._bookmark, os.fsencode(bookmark))
        keep_while(folder, self._bookmark)

    def assignment(self) -> Assignment:
        with open_workspace(self.home.folder, collect=False) as workspace:
            return find_assignment(workspace, self._id)

    def session(self) -> SessionBrief:
        with open_workspace(self.home.folder, collect=False) as workspace:
            session = session_of(workspace, self._id)
        assert session, "it is asked for only once it is logged"
        return session

    def keep(self, work: Work) -> None:
        write_atomically(self._diff, work.diff.encode())
        changes = [(os.fsencode(change.path), *change[1:]) for change in work.changes]
        write_atomically(
            self._changes, msgspec.msgpack.encode(_KeptChanges(changes, work.reached_checkout is not None))
        )

    def changes(self) -> list[Change]:
        return [Change(os.fsdecode(change[0]), *change[1:]) for change in self._kept().changes]

    def store_grade(self, graded: Graded) -> Failure | None:
        write_atomically(self._diff.with_suffix(CHECK_SUFFIX), _check_log(graded).encode(errors="backslashreplace"))
        if graded.reward is None:
            return Failure(graded.remark or "the score command gave no reward", "result")
        tags = _tags_of(graded) | ({CHECKOUT_TAG: "yes"} if self._kept().reached_checkout else {})
        session = self.session()
        with open_workspace(self.home.folder, collect=False) as workspace:
            fields = values.checked({"reward_check": graded.reward}, tags)
            record_session(workspace.ledger, LogRequest(fields, session.session_id, session.harness))
        self.forget_changes()
        return None

    def forget_folder(self) -> None:
        self._bookmark.unlink(missing_ok=True)

    def give_up_folder(self) -> None:
        """For one that was left behind, as it was still wanted when its attempt ended."""
        self.forget_folder()
        remove_abandoned()

    def forget_changes(self) -> None:
        self._changes.unlink(missing_ok=True)

    def _kept(self) -> _KeptChanges:
        return msgspec.msgpack.decode(self._changes.read_bytes(), type=_KeptChanges)


def _tags_of(graded: Graded) -> dict[str, str]:
    tags = {
        GRADED_BY_TAG: graded.graded_by,
        LOST_BECAUSE_TAG: graded.lost_because,
        DISCARDED_TAG: len(graded.discarded),
        OVERRAN_TAG: graded.overran and "yes",
    }
    return {name: str(value) for name, value in tags.items() if value}


def _check_log(graded: Graded) -> str:
    """What the check printed, under what was made of it."""
    reward = "none" if graded.reward is None else f"{graded.reward:g}"
    why = WHY_LOST[graded.lost_because] if graded.lost_because else graded.remark
    lines = [f"Reward: {reward} ({why})" if why else f"Reward: {reward}"]
    lines += [f"Did not pass: {name}" for name in graded.unpassed]
    lines += [f"Discarded: {path}" for path in graded.discarded]
    return "\n".join([*lines, "", graded.output, ""])


class _AttemptRecorder(AttemptObserver):
    def __init__(self, stored: _StoredAttempt, event: Event, slot: Slot, arm_has_worked: bool, purse: Purse) -> None:
        self.has_started = False
        self._purse = purse
        self.failure: Failure | None = None
        """Why the work was not accepted."""
        self._stored, self._event, self._slot, self._arm_has_worked = stored, event, slot, arm_has_worked

    @contextmanager
    def session(self, prepared: PreparedJob, bookmark: str) -> Iterator[AgentObserver]:
        if self._purse.is_overdrawn:
            raise OutOfBudget("the budget is spent")
        self._stored.start(self._event, prepared.job.folder, bookmark)
        self.has_started = True
        with recording(self._stored.home.folder, prepared, scorer=None, sync=False, purse=self._purse) as recorder:
            yield recorder
        self._finished = recorder.finished

    def accept(self, ungraded: AttemptResult) -> None:
        self.failure = self._keep(ungraded)
        self._stored.forget_folder()

    def _keep(self, ungraded: AttemptResult) -> Failure | None:
        work, slot = ungraded.work, self._slot
        if self._finished.session.status == "infra_failure":
            return _of_infrastructure(self._finished, ungraded.output, self._arm_has_worked)
        is_idle_at_first = not work.changes and not self._arm_has_worked
        if is_idle_at_first and (failure := _of_idle_agent(self._finished, ungraded.output)):
            return failure

        if sign := work.reached_checkout:
            logger.warning(
                "%s on task %s may have seen the solution, and counts as lost: %s", slot.arm, slot.task, sign
            )
        self._stored.keep(work)
        session = self._stored.session()
        reason = attempt_of(self._stored.replay, self._event, session).reason
        if reason in (None, "no_reward"):
            return None
        self._stored.forget_changes()
        return _of_other_arm(session, reason)


def _of_task(error: TaskError, fault: Fault) -> Failure:
    return Failure(f"{error}{_last_words(error.output)}", fault)


def _of_infrastructure(finished: FinishedSession, output: str, arm_has_worked: bool) -> Failure:
    """For a session whose status is `infra_failure`."""
    failure = finished.session.failure
    said = _last_words(output)
    if failure == QUOTA.failure:
        return Failure(f"the provider's quota is used up{said}", stops="quota")
    if failure == LOGIN.failure:
        return Failure(f"the provider refused the login{said}", stops="agent_failed")
    if failure == RATE_LIMIT.failure:
        return Failure("the provider's rate limit was hit", "provider")
    if failure is None and (finished.ending.cause == "not_launched" or not arm_has_worked):
        return Failure(f"the agent could not start{said}", stops="agent_failed")
    return Failure(f"the provider failed{said}", "provider")


def _of_idle_agent(finished: FinishedSession, output: str) -> Failure | None:
    """For an arm's first attempt, if it changed nothing: whether it was unable to, which is no result of the arm's."""
    session, ending = finished.session, finished.ending
    if what := why_it_could_not_edit(finished):
        why = f"the agent {what}. {harness_named(session.harness).permission_advice}"
    elif ending.cause == "exit" and ending.exit_status and not (session.output_tokens or session.cost_usd):
        why = f"the agent exited with status {ending.exit_status} before doing anything{_last_words(output)}"
    else:
        return None
    return Failure(why, stops="agent_failed")


def _of_other_arm(session: SessionBrief, reason: str | None) -> Failure:
    if reason == "hint_only":
        causes = f"{session.model} may take none, or the client may be too old to record it"
        return Failure(f"its transcript shows no effort: {causes}", "result")
    ran = f"{session.harness} ran {session.model or 'an unknown model'} at {session.effort or 'an unknown'} effort"
    forced = "; an environment variable forces that" if session.effort_override else ""
    return Failure(f"{ran}, which is not what was asked{forced}", "result")


def _last_words(output: str) -> str:
    ending = " ".join(output[-10 * SHOWN_CHARACTERS :].split())[-SHOWN_CHARACTERS:]
    return f". It ended with: {ending}" if ending else ""
