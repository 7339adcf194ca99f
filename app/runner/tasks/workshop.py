"""What a replay uses: a fresh folder for each attempt, its diff, and its grade. Any number of threads may share one.

workshop = Workshop(stop)
with workshop.attempt(task, environment) as attempt:
    launch(task.full_prompt, attempt.folder, attempt.environment, allowed=task.test_commands)
    diff, graded, reached = attempt.diff(), attempt.grade(), attempt.reached_checkout(transcripts)
"""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from effortgate.experiments.replay.tasks import Task
from effortgate.runner.tasks import reach
from effortgate.runner.tasks.changes import Change
from effortgate.runner.tasks.errors import TaskError
from effortgate.runner.tasks.grading import Graded, grade
from effortgate.runner.tasks.installs import leads_to_the_checkout
from effortgate.runner.tasks.scratch import remove_abandoned, work_root
from effortgate.runner.tasks.shell import environment_in
from effortgate.runner.tasks.work_copy import WorkCopy, followed, prepared_folder, solution_of
from effortgate.tracking.basics.kept_process import Stop


class Attempt:
    """One agent's go at one task. Ask for its diff, grade and reach only after the agent has ended."""

    def __init__(self, task: Task, copy: WorkCopy, environment: Mapping[str, str], root: Path, stop: Stop) -> None:
        self.task = task
        self.folder = copy.folder
        self.environment = environment_in(copy.folder, environment)
        """For the agent: the variables given, without those that would lead git to another repository."""
        self.bookmark = copy.bookmark
        self._copy, self._root, self._stop = copy, root, stop
        self._checkout_before = reach.checkout_state(task.repository)
        self._snapshot: str | None = None

    def _result(self) -> str:
        self._snapshot = self._snapshot or self._copy.snapshot()
        return self._snapshot

    def changes(self) -> list[Change]:
        """What `grading.grade` takes."""
        return self._copy.changes(self._result())

    def diff(self) -> str:
        """All that the agent changed, committed or not, with what grading discards."""
        return self._copy.diff(self._result())

    def grade(self, variables: Mapping[str, str] | None = None) -> Graded:
        """Run the check or the score command in a clean copy, with any more `variables`."""
        return grade(self.task, self.changes(), self._root, {**self.environment, **(variables or {})}, self._stop)

    def reached_checkout(self, transcripts: Iterable[Path] = (), output: str = "") -> str | None:
        """Why it seems that the agent reached into the user's checkout, or None. `output` is what it printed."""
        if sign := reach.sign_left(self.task, self.folder, self.diff(), transcripts, output):
            return sign
        if reach.checkout_state(self.task.repository) != self._checkout_before:
            return "the checkout changed while it ran"
        return None


class Workshop:
    """Its methods raise `TaskError` for what is no agent's fault, and `Interrupted` once `stop` is wanted."""

    def __init__(self, stop: Stop | None = None) -> None:
        self.root = work_root()
        self._stop = stop or Stop()
        self._lock = threading.Lock()
        self._task_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._faults: dict[str, TaskError | None] = {}
        remove_abandoned(self.root)

    @contextmanager
    def attempt(self, task: Task, environment: Mapping[str, str], verify: bool = True) -> Iterator[Attempt]:
        """A fresh work folder, removed on leaving. `environment` is all of the variables, and the setup gets it too."""
        if verify:
            self.verify(task, environment)
        with prepared_folder(task, self.root, environment, self._stop, with_tests=not task.hide_tests) as folder:
            yield Attempt(task, followed(folder), environment, self.root, self._stop)

    def verify(self, task: Task, environment: Mapping[str, str]) -> None:
        """Refuse a task that, here and now, passes unsolved or fails solved: it would make any two arms look equal.

        Each task is tried once, so all of its arms get the same answer.
        """
        with self._lock:
            task_lock = self._task_locks[task.fingerprint]
        with task_lock:
            if task.fingerprint not in self._faults:
                self._faults[task.fingerprint] = self._fault(task, environment)
        if fault := self._faults[task.fingerprint]:
            raise fault

    def grade_unsolved(self, task: Task, environment: Mapping[str, str]) -> Graded:
        """The grade of an agent that does nothing."""
        return grade(task, [], self.root, environment, self._stop)

    def grade_solution(self, task: Task, environment: Mapping[str, str]) -> Graded:
        """The grade of an agent that makes the very change that solved the task."""
        return grade(task, solution_of(task), self.root, environment, self._stop)

    def _fault(self, task: Task, environment: Mapping[str, str]) -> TaskError | None:
        unsolved = self.grade_unsolved(task, environment)
        if unsolved.reward == 1 and task.must_fail_first:
            cause = leads_to_the_checkout(task.repository, task.command, environment)
            advice = cause or "If that is meant, give it `must_fail_first = false`."
            return TaskError(f"task {task.id} passes before any work is done. {advice}", unsolved.output)
        if task.solution and not task.score:
            solved = self.grade_solution(task, environment)
            if solved.reward != 1:
                cause = leads_to_the_checkout(task.repository, task.command, environment)
                advice = cause or "Is this the environment that it was mined in?"
                return TaskError(f"task {task.id} fails even with its own solution. {advice}", solved.output)
        elif unsolved.lacked_a_program and task.must_fail_first:
            advice = "If the agent is to write that program, give the task `must_fail_first = false`."
            return TaskError(f"the command of task {task.id} could not be started. {advice}", unsolved.output)
        return None
