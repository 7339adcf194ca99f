"""One attempt, from its fresh folder to its grade. Several run at once, each in a thread of its own."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from effortgate.experiments.assignment import ASSIGNMENT, CHECKOUT_TAG, Assignment
from effortgate.experiments.definition import Experiment
from effortgate.experiments.replay.history import Attempt, History, Slot, attempt_event, attempt_of
from effortgate.experiments.replay.tasks import Task
from effortgate.runner.prepare import Job, prepare
from effortgate.runner.replay import faults
from effortgate.runner.replay.faults import Failure
from effortgate.runner.replay.kept_work import KeptWork
from effortgate.runner.replay.method import Method
from effortgate.runner.session import run_session
from effortgate.runner.tasks import reach
from effortgate.runner.tasks import workshop as folders
from effortgate.runner.tasks.errors import Interrupted, TaskError
from effortgate.runner.tasks.grading import grade
from effortgate.runner.tasks.scratch import scratch_folder
from effortgate.runner.tasks.work_copy import reopened
from effortgate.runner.variables import arm_variables
from effortgate.tracking.basics import values
from effortgate.tracking.basics.home import Home
from effortgate.tracking.basics.kept_process import Stop
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.importing.one_session import LogRequest, record_session
from effortgate.workspace.launches import find_transcript
from effortgate.workspace.opening import open_workspace
from effortgate.workspace.replays import diff_path, session_of


@dataclass(frozen=True)
class Attempter:
    """Its methods return None for a result that counts, and otherwise why there is none."""

    home: Home
    replay: Experiment
    tasks: Mapping[str, Task]
    method: Method
    workshop: folders.Workshop
    stop: Stop

    def attempt(self, slot: Slot, assignment: Assignment, arm_has_worked: bool) -> Failure | None:
        kept = KeptWork(diff_path(self.home, self.replay, assignment.id))
        task, environment = self.tasks[slot.task], self._environment(assignment)
        try:
            self.workshop.verify(self.method.graded_as(task), environment)
            # Where --score replaces the check, only a solution gives the check anything to say about the environment.
            with self.workshop.attempt(task, environment, verify=task.solution is not None) as place:
                if self.stop.wanted:
                    return faults.INTERRUPTED
                failure = self._let_agent_work(slot, assignment, place, kept, arm_has_worked)
        except Interrupted:
            return faults.INTERRUPTED
        except TaskError as error:
            return faults.of_task(error, "result" if kept.bookmark else "setup")
        finally:
            kept.forget_folder()
        return failure or self.grade(assignment.id)

    def _let_agent_work(
        self, slot: Slot, assignment: Assignment, place: folders.Attempt, kept: KeptWork, arm_has_worked: bool
    ) -> Failure | None:
        with scratch_folder(self.workshop.root) as scratch:
            job = Job(
                self.method.command_for(self.replay, slot.arm, place.task),
                assignment,
                place.folder,
                place.environment,
                experiment=self.replay.name,
                prompt=place.task.full_prompt,
                timeout=self.replay.timeout,
                output=scratch / "output",
                expects_transcript=not self.method.command,
            )
            plan = prepare(job)
            with open_workspace(self.home.folder, collect=False) as workspace:
                workspace.ledger.events.add(attempt_event(assignment, slot, self.method.fingerprint))
            kept.note_folder(place.bookmark)
            outcome = run_session(self.home.folder, plan, None, self.stop, sync=False)
            output = (scratch / "output").read_text(encoding="utf-8", errors="replace")

        if outcome.ending.cause == "signal":
            return faults.INTERRUPTED
        if outcome.session.status == "infra_failure":
            return faults.of_infrastructure(outcome, output, arm_has_worked)
        changes = place.changes()
        if not changes and not arm_has_worked and (failure := faults.of_idle_agent(outcome, output)):
            return failure
        reached = place.reached_checkout(filter(None, [outcome.transcript]), output)
        if reached:
            logger.warning("%s on task %s may have reached into your checkout: %s", slot.arm, slot.task, reached)
        kept.keep(place.diff(), changes, reached is not None)
        return None

    def grade(self, attempt_id: str) -> Failure | None:
        """Grade the changes that were kept of an attempt."""
        kept = KeptWork(diff_path(self.home, self.replay, attempt_id))
        with open_workspace(self.home.folder, collect=False) as workspace:
            event = workspace.ledger.events.get(ASSIGNMENT, attempt_id)
            session = session_of(workspace, attempt_id)
            assert event and session, "changes are kept only once their session is logged"
            attempt = attempt_of(self.replay, event, session)
            if attempt.reason not in (None, "no_reward"):
                kept.forget_changes()
                return faults.of_other_arm(attempt)

            changes, reached_checkout = kept.read()
            task = self.method.graded_as(self.tasks[attempt.slot.task])
            environment = self._environment(Assignment.of(event)) | {"EFFORTGATE_SESSION_ID": session.session_id}
            try:
                graded = grade(task, changes, self.workshop.root, environment, self.stop)
            except Interrupted:
                return faults.INTERRUPTED
            except TaskError as error:
                return faults.of_task(error, "result")
            if graded.reward is None:
                return Failure(graded.remark or "the score command gave no reward", "result")
            fields = values.checked({"reward_check": graded.reward}, {CHECKOUT_TAG: "yes"} if reached_checkout else {})
            record_session(workspace.ledger, LogRequest(fields, session.session_id, session.harness))
        kept.forget_changes()
        return None

    def _environment(self, assignment: Assignment) -> dict[str, str]:
        return {**os.environ, **arm_variables(assignment.id, assignment, self.replay.name)}


def awaiting_grade(home: Home, history: History) -> dict[Slot, Attempt]:
    """The attempts that are paid for and not graded."""
    return {
        attempt.slot: attempt
        for attempt in history.attempts
        if attempt.reason == "no_reward" and KeptWork(diff_path(home, history.replay, attempt.id)).awaits_grade
    }


def rescue_finished_work(home: Home, history: History, tasks: Mapping[str, Task]) -> None:
    """Keep the work of agents that had ended when their `replay run` was killed, before its folders are removed."""
    for attempt in history.attempts:
        kept = KeptWork(diff_path(home, history.replay, attempt.id))
        if bookmark := kept.bookmark:
            had_ended = attempt.session is not None and attempt.session.status in ("completed", "timeout")
            if had_ended and attempt.reason == "no_reward" and not kept.awaits_grade and (copy := reopened(bookmark)):
                assert attempt.session is not None, "only a session can have ended"
                snapshot = copy.snapshot()
                diff = copy.diff(snapshot)
                transcript = find_transcript(attempt.session.session_id, os.environ)
                sign = reach.sign_left(tasks[attempt.slot.task], copy.folder, diff, filter(None, [transcript]))
                kept.keep(diff, copy.changes(snapshot), reached_checkout=sign is not None)
            kept.forget_folder()
        if attempt.reason is None:
            kept.forget_changes()
