"""The loop of one `replay run`: start what the schedule and the budget allow, and take in what comes back."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from effortgate.experiments.replay.history import Slot, StoppedBy, assignment_for, give_up_event
from effortgate.experiments.replay.schedule import ReplayCosts, Retries, costs_of, next_slot, open_slots
from effortgate.gates.replay.standing import Standing, standings_of
from effortgate.runner.replay import faults
from effortgate.runner.replay.attempting import Attempter, awaiting_grade
from effortgate.runner.replay.faults import Failure
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.times import now
from effortgate.workspace.opening import Workspace
from effortgate.workspace.replays import load_history, replay_folder

TICK_SECONDS = 0.2
MAX_TASKS_IN_VAIN = 10
"""Arms that only fail tie, and would read `no_worse`. So a replay pauses once, when so many have earned nothing."""


class Limits(NamedTuple):
    """What may differ from one run of a replay to the next."""

    budget: float
    jobs: int = 1
    retry_wait: float = 5.0


class Progress(NamedTuple):
    total_tasks: int
    spent_usd: float
    standings: list[Standing]


class _InFlight(NamedTuple):
    slot: Slot
    attempt_id: str


class Loop:
    def __init__(
        self,
        workspace: Workspace,
        attempter: Attempter,
        limits: Limits,
        end_attempts: threading.Event,
        on_progress: Callable[[Progress], None],
    ) -> None:
        """Setting `end_attempts` must end all of the attempter's work."""
        self._workspace = workspace
        self._attempter = attempter
        self._limits = limits
        self._end_attempts = end_attempts
        self._on_progress = on_progress
        self._retries = Retries(limits.retry_wait)
        self._in_flight: dict[Future[Failure | None], _InFlight] = {}
        self._halted_by: StoppedBy | None = None
        self._read_ledger()
        self._failed_last_run = self._history.pause is not None and self._history.pause.stopped_by == "agent_failed"
        self._goes_on_in_vain = self._history.tasks_tried_in_vain >= MAX_TASKS_IN_VAIN

    def run(self) -> StoppedBy:
        with ThreadPoolExecutor(self._limits.jobs) as pool:
            try:
                while (stopped_by := self._advance(pool)) is None:
                    self._take_in()
            finally:
                self._end_attempts.set()
        return stopped_by

    def _read_ledger(self) -> None:
        self._version = self._workspace.ledger.version_seen()
        with self._workspace.ledger.snapshot():
            self._history = load_history(self._workspace, self._attempter.replay)
        standings = standings_of(self._history)
        self._undecided = [standing.treatment for standing in standings if not standing.is_decided]
        self._on_progress(Progress(len(self._history.tasks), costs_of(self._history.attempts).known, standings))

    def _advance(self, pool: ThreadPoolExecutor) -> StoppedBy | None:
        """Start all that may start. Returns why the run is over, once it is."""
        if not self._undecided:
            return "verdict"
        if self._attempter.stop.signals or self._history.replay.stopped_at:
            return "signal"
        while len(self._in_flight) < self._limits.jobs and self._start_grading(pool):
            pass
        costs = self._costs()
        if costs.unknown and self._halted_by is None:
            self._halt("unknown_cost", faults.unknown_cost(costs.unknown[0]))
        if self._history.tasks_tried_in_vain >= MAX_TASKS_IN_VAIN and not self._goes_on_in_vain:
            self._halt("agent_failed", faults.no_reward_yet(replay_folder(self._workspace.home, self._history.replay)))

        while self._halted_by is None and len(self._in_flight) < self._limits.jobs:
            slots = [flight.slot for flight in self._in_flight.values()]
            slot = next_slot(self._history, self._undecided, costs, slots, self._retries)
            if slot is None:
                return None if self._in_flight else self._with_nothing_to_start()
            if not costs.allows(self._limits.budget, [*self._arms_unpaid(), slot.arm]):
                return None if self._in_flight else "budget"  # those in flight may yet cost less than expected
            if time.monotonic() < self._retries.not_before:
                break
            assignment = assignment_for(self._history.replay, slot, now())
            has_worked = slot.arm in self._history.arms_that_worked
            future = pool.submit(self._attempter.attempt, slot, assignment, has_worked)
            self._in_flight[future] = _InFlight(slot, assignment.id)
        return None if self._in_flight else self._halted_by

    def _start_grading(self, pool: ThreadPoolExecutor) -> bool:
        """Work that is paid for comes first, and needs no budget."""
        busy = {flight.slot for flight in self._in_flight.values()}
        for slot, attempt in awaiting_grade(self._workspace.home, self._history).items():
            if slot not in busy and slot not in self._retries.set_aside and slot not in self._history.outcomes:
                self._in_flight[pool.submit(self._attempter.grade, attempt.id)] = _InFlight(slot, attempt.id)
                return True
        return False

    def _costs(self) -> ReplayCosts:
        """An attempt in flight is part of it only once its cost is logged."""
        in_flight = {flight.attempt_id for flight in self._in_flight.values()}
        attempts = self._history.attempts
        return costs_of([each for each in attempts if each.id not in in_flight or each.cost is not None])

    def _arms_unpaid(self) -> list[str]:
        paid = {attempt.id for attempt in self._history.attempts if attempt.cost is not None}
        return [flight.slot.arm for flight in self._in_flight.values() if flight.attempt_id not in paid]

    def _with_nothing_to_start(self) -> StoppedBy | None:
        """What is still open has been set aside, and no later result is left to earn it a last try."""
        slots = list(open_slots(self._history, self._undecided))
        if not slots:
            return "tasks"
        hopeless = [slot for slot in slots if slot in self._retries.set_aside]
        if any(slot.arm not in self._history.arms_that_worked for slot in hopeless) or not hopeless:
            return "agent_failed"
        # Failures on several tasks in a row look like an outage or a broken environment, which can be mended.
        if len({slot.task for slot in hopeless}) > 1 and not self._failed_last_run:
            self._halt(
                "agent_failed",
                "the tasks that are left gave no result. Nothing is counted against them yet; "
                "if they fail in the next run too, they are given up",
            )
            return "agent_failed"
        self._give_up(hopeless[0])
        return None

    def _take_in(self) -> None:
        if not self._in_flight:
            time.sleep(min(TICK_SECONDS, max(0.0, self._retries.not_before - time.monotonic())))
        done, _ = wait(self._in_flight, TICK_SECONDS, FIRST_COMPLETED)
        if done or self._version != self._workspace.ledger.version_seen():
            self._read_ledger()
        for future in done:
            slot = self._in_flight.pop(future).slot
            if failure := future.result():
                self._note_failure(slot, failure)
            else:
                self._retries.note_result(slot)

    def _note_failure(self, slot: Slot, failure: Failure) -> None:
        if failure.stops:
            self._halt(failure.stops, f"{slot.arm} on task {slot.task}: {failure.why}")
        if failure.fault is None:
            return
        gives_up = self._retries.note_failure(slot, failure.fault, time.monotonic())
        plan = "Given up" if gives_up else "Set aside for now"
        if not gives_up and slot not in self._retries.set_aside:
            plan = f"Trying again in {math.ceil(max(0.0, self._retries.not_before - time.monotonic()))} s"
        logger.warning("%s on task %s: %s. %s.", slot.arm, slot.task, failure.why.rstrip("."), plan)
        if gives_up:
            self._give_up(slot)
        elif self._retries.cannot_work(slot.arm, slot.arm in self._history.arms_that_worked):
            self._halt("agent_failed", f"{slot.arm} keeps giving no result; nothing is counted against it")

    def _give_up(self, slot: Slot) -> None:
        self._workspace.ledger.events.add(give_up_event(self._history, slot, now()))
        self._read_ledger()

    def _halt(self, stopped_by: StoppedBy, why: str) -> None:
        """Start no more. What is in flight is paid for, so it may finish."""
        if self._halted_by is None:
            self._halted_by = stopped_by
            logger.warning("%s", why)
