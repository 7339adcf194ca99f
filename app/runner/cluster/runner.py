"""A replay's attempts on a cluster: each step is a worker's, and all that is recorded or decided stays here."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from effortgate.experiments.assignment import LOST_WORKER_TAG, MACHINE_TAG, Assignment
from effortgate.experiments.definition import Experiment
from effortgate.experiments.replay.history import Attempt, Slot
from effortgate.experiments.replay.placement import Placement
from effortgate.experiments.replay.schedule import costs_of
from effortgate.experiments.replay.tasks import Task
from effortgate.runner.cluster.checkouts import manifests_of, packs_of, with_full_hashes
from effortgate.runner.cluster.executor import Cluster, Remote, WorkerLost
from effortgate.runner.cluster.returns import AttemptAway, store
from effortgate.runner.cluster.worker import Member
from effortgate.runner.executor import Executor
from effortgate.runner.replay.method import Method
from effortgate.runner.replay.recording import INTERRUPTED, AttemptRunner, Failure, WorkOrder, standards_folder
from effortgate.runner.tasks.git import Change
from effortgate.runner.tasks.grading import Graded, Standard
from effortgate.runner.tasks.verifying import Verifier
from effortgate.tracking.basics.home import Home
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.sessions.settings import Settings
from effortgate.workspace.opening import open_workspace
from effortgate.workspace.replays import session_of

MOST_MACHINES_TRIED = 3
"""For an arm that has worked nowhere. After so many, the fault is taken to be the arm's."""


class ClusterRunner(AttemptRunner):
    def __init__(
        self,
        home: Home,
        replay: Experiment,
        tasks: Mapping[str, Task],
        method: Method,
        executor: Executor,
        budget: float,
    ) -> None:
        assert isinstance(executor, Cluster)
        self._cluster, self._home, self.replay = executor, home, replay
        self._away: dict[str, AttemptAway] = {}
        self._recovering = threading.Lock()
        with ThreadPoolExecutor() as pool:  # first, since it changes what has been spent
            list(pool.map(self._recover_from, executor.workers))
        super().__init__(home, replay, tasks, method, executor, budget)
        self._placement = Placement(self._history().attempts)
        self._placed: dict[Slot, Remote] = {}
        self._has_had: set[tuple[Remote, str]] = set()
        self._verifiers: dict[Remote, Verifier] = {}
        self._task_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._machines_failed = 0
        executor.is_overdrawn = lambda: self._purse.is_overdrawn
        executor.on_spending, executor.on_join = self._note_spending, self._recover_from

    def why_nothing_can_run(self) -> str | None:
        return self._cluster.why_it_gave_out()

    def can_start(self) -> Callable[[Slot], bool]:
        machines, free = self._cluster.machines, {remote.machine for remote in self._free_threads()}
        return lambda slot: not free.isdisjoint(self._placement.machines_for(slot, machines))

    def place(self, slot: Slot) -> bool:
        machines, free = self._placement.machines_for(slot, self._cluster.machines), self._free_threads()
        able = [one for one in free if one.machine in machines]
        # One that has had the task need not verify it again.
        remote = max(able, key=lambda one: ((one, slot.task) in self._has_had, free[one]), default=None)
        if remote:
            self._placed[slot] = remote
            self._has_had.add((remote, slot.task))
            self._placement.note_start(slot, remote.machine)
        return remote is not None

    def _free_threads(self) -> Counter[Remote]:
        return Counter({one: one.threads for one in self._cluster.workers}) - Counter(list(self._placed.values()))

    def attempt(self, slot: Slot, assignment: Assignment, arm_has_worked: bool) -> Failure | None:
        """An agent that cannot work on one machine must not be graded there, just because it works on another."""
        machine = self._placed[slot].machine
        assignment = replace(assignment, tags=assignment.tags | {MACHINE_TAG: machine})
        step = partial(super().attempt, slot, assignment, self._placement.has_worked(slot.arm, machine))
        return self._on_its_worker(slot, step, arm_has_worked)

    def grade_kept_work(self, attempt: Attempt) -> Failure | None:
        return self._on_its_worker(attempt.slot, partial(super().grade_kept_work, attempt), arm_has_worked=True)

    def _on_its_worker(self, slot: Slot, step: Callable[[], Failure | None], arm_has_worked: bool) -> Failure | None:
        remote = self._placed[slot]
        try:
            failure = step()
            if failure is None:
                self._placement.note_result(slot, remote.machine)
            elif self._another_machine_may_do(slot, remote, failure, arm_has_worked):
                return Failure(failure.why)
            return failure
        except WorkerLost as lost:
            is_over = self._cluster.stopping or self._cluster.why_it_gave_out()
            return INTERRUPTED if is_over else Failure(str(lost), "provider")
        finally:
            del self._placed[slot]

    def _another_machine_may_do(self, slot: Slot, remote: Remote, failure: Failure, arm_has_worked: bool) -> bool:
        machines = self._cluster.machines
        if failure.fault == "setup" and self._placement.note_unfit(slot.task, remote.machine, machines):
            logger.warning("%s: %s. Trying another machine.", remote.machine, failure.why.rstrip("."))
            return True
        if failure.stops not in ("agent_failed", "quota") or set(machines) <= {remote.machine}:
            return False
        self._machines_failed += 1
        if not arm_has_worked and self._machines_failed >= MOST_MACHINES_TRIED:
            return False
        for other in self._cluster.workers:
            if other.machine == remote.machine:
                self._cluster.leave_out(other, failure.why)
        return True

    def _verify(self, slot: Slot, task: Task, variables: Mapping[str, str], earlier: Standard | None) -> Standard:
        """The first machine finds the task's tests. Each other shows that it can hold an attempt to the same."""
        remote = self._placed[slot]
        made = _RemoteVerifier(self._cluster, remote, standards_folder(self._home, self.replay))
        with self._task_locks[task.id]:
            return self._verifiers.setdefault(remote, made).verify(task, variables, earlier)

    def _work(self, order: WorkOrder) -> Failure | None:
        job, remote, attempt_id = order.job, self._placed[order.slot], order.job.assignment.id
        task, graded_as = with_full_hashes([job.task, job.graded_as])
        job = job._replace(task=task, graded_as=graded_as, prices=_for_a_worker(job.prices or Settings()))
        if self._cluster.stopping:
            return INTERRUPTED
        lost = None
        with open_workspace(self._home.folder, collect=False) as workspace:
            workspace.ledger.events.add(order.event)
            away = AttemptAway(workspace, job.assignment)
            with away.noted(), self._following(attempt_id, away):
                try:
                    failure, returned = self._cluster.call(remote, Member.work, order._replace(job=job))
                    store(workspace, self.replay, attempt_id, returned)
                    self._cluster.note_stored(attempt_id)
                except WorkerLost as error:
                    away.log_as_lost()
                    lost = error
            session = session_of(workspace, attempt_id)
        at_least = costs_of(self._history().attempts).expected(order.slot.arm) if lost else 0.0
        self._purse.note(attempt_id, max(at_least, (session.cost_usd if session else None) or 0.0))
        if lost:
            raise lost
        return failure

    def _grade(
        self, slot: Slot, task: Task, changes: list[Change], variables: Mapping[str, str], standard: Standard
    ) -> Graded:
        [task] = with_full_hashes([task])
        return self._cluster.call(self._placed[slot], Member.grade, task, changes, variables, standard)

    @contextmanager
    def _following(self, attempt_id: str, away: AttemptAway) -> Iterator[None]:
        self._away[attempt_id] = away
        try:
            yield
        finally:
            del self._away[attempt_id]

    def _note_spending(self, attempt_id: str, dollars: float) -> None:
        if away := self._away.get(attempt_id):
            self._purse.note(attempt_id, dollars)
            away.note_cost(dollars)

    def _recover_from(self, remote: Remote) -> None:
        """A worker may still hold what was lost with it or with an earlier command: costs, and finished work."""
        sessions = {attempt.id: attempt.session for attempt in self._history().attempts}
        lost = [name for name, session in sessions.items() if session and LOST_WORKER_TAG in session.tags]
        for attempt_id, returned in self._cluster.left_on(remote, lost).items() if lost else ():
            with self._recovering, open_workspace(self._home.folder, collect=False) as workspace:
                session = session_of(workspace, attempt_id)
                if session and LOST_WORKER_TAG in session.tags:  # and another worker of its machine was not first
                    store(workspace, self.replay, attempt_id, returned)
            self._cluster.note_stored(attempt_id)


class _RemoteVerifier(Verifier):
    def __init__(self, cluster: Cluster, remote: Remote, folder: Path) -> None:
        super().__init__(cluster, folder)
        self._cluster, self._remote = cluster, remote

    def _verify(self, task: Task, environment: Mapping[str, str], earlier: Standard | None) -> Standard:
        [task] = with_full_hashes([task])
        if wanted := self._cluster.call(self._remote, Member.lacking, task.repository, manifests_of(task)):
            self._cluster.call(self._remote, Member.store_packs, task.repository, packs_of(task.repository, wanted))
        return self._cluster.call(self._remote, Member.verify, task, environment, earlier)


def _for_a_worker(settings: Settings) -> Settings:
    """Only what prices and judges a session. The address of a tracking server may hold a password."""
    return Settings(
        aliases=settings.aliases, default_effort=settings.default_effort, prices=settings.prices, guard=settings.guard
    )
