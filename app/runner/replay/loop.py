"""One `replay run`: find or define its replay, start what the schedule and budget allow, and take in what returns."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from effortgate.experiments.definition import Experiment, repeats_event, start_event
from effortgate.experiments.drafting import ReplayDraft, check_same, define_replay, new_tasks
from effortgate.experiments.replay.history import (
    Attempt,
    History,
    Pause,
    Slot,
    StoppedBy,
    assignment_for,
    give_up_event,
    pause_event,
)
from effortgate.experiments.replay.schedule import ReplayCosts, Retries, costs_of, next_slot, turns_ahead
from effortgate.gates.replay.search import Search
from effortgate.gates.verdict.judge import Ruling
from effortgate.gates.verdict.results import ReplayReadout
from effortgate.runner.executor import Executor
from effortgate.runner.replay.method import Method
from effortgate.runner.replay.recording import AttemptRunner, Failure, awaiting_grade, rescue_finished_work
from effortgate.runner.tasks.folders import remove_abandoned
from effortgate.runner.tasks.task_file import read_tasks
from effortgate.tracking.basics import values
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.home import Home
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.processes import noting_signals
from effortgate.tracking.basics.times import now
from effortgate.workspace.experiments import load_experiments
from effortgate.workspace.opening import Workspace
from effortgate.workspace.replays import (
    evaluate_replay,
    extend_replay,
    has_had_verdict,
    load_history,
    load_replays,
    replay_folder,
)

TICK_SECONDS = 0.2
MAX_JOBS = 64
MAX_TASKS_IN_VAIN = 10
"""Arms that only fail tie, and would read `no_worse`. So a replay pauses once, when so many have earned nothing."""
MIN_CUT_SHORT = 3
"""It also pauses once, when limits have cut the control short so often, and in a larger share than the margin."""


class Limits(NamedTuple):
    """What may differ from one run of a replay to the next."""

    budget: float
    jobs: int = 1
    retry_wait: float = 5.0

    @classmethod
    def checked(cls, budget: float, jobs: int | None, retry_wait: float = 5.0) -> "Limits":
        return cls(
            budget=values.number(budget, "--budget", 1e-6, 1e9),
            jobs=checked_jobs(1 if jobs is None else jobs),
            retry_wait=values.number(retry_wait, "--retry-wait", 0, 3600),
        )


def checked_jobs(jobs: int) -> int:
    return values.count(values.number(jobs, "--jobs", 1, MAX_JOBS), "--jobs")


class ReplayProgress(NamedTuple):
    total_tasks: int
    spent_usd: float
    rulings: list[Ruling]


@contextmanager
def only_run_of(home: Home, name: str) -> Iterator[None]:
    """Two runs of one replay would pay for the same attempts, each within the whole budget."""
    name = values.text(name, "the experiment's name")
    lock = FileLock(home.store / "replays" / f"{digest(name)}.lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"another `replay run` of {quoted(name)} is running; let it end first") from None
    try:
        yield
    finally:
        lock.release()


def history_to_go_on(workspace: Workspace, draft: ReplayDraft, method: Method) -> History:
    """The history of the replay that has the draft's name, or an empty one of a new replay. Nothing is stored."""
    replay = define_replay(draft, workspace.settings.aliases, now())
    if any(other.name == replay.name for other in load_experiments(workspace)):
        raise InputError(f"{quoted(replay.name)} is the name of a live experiment; use a new name")
    if stored := next((other for other in load_replays(workspace) if other.name == replay.name), None):
        check_same(stored, replay, draft)
        if stored.stopped_at:
            raise InputError(f"{quoted(stored.name)} was stopped, so going on takes a new name")
        history = load_history(workspace, stored)
        if not Search.of(history).is_over:
            history = replace(history, replay=stored.with_repeats(replay.repeats))
    else:
        method.check_names(replay, workspace.ledger.briefs())
        history = load_history(workspace, replay)
    method.check(history, draft.tasks)
    return history


def run_replay(
    workspace: Workspace,
    replay: Experiment,
    draft: ReplayDraft,
    method: Method,
    limits: Limits,
    on_progress: Callable[[ReplayProgress], None],
    executor: Executor,
    runner_class: type[AttemptRunner] = AttemptRunner,
) -> ReplayReadout:
    """Store the replay if it is new, and run attempts until there is a reason to stop. Hold `only_run_of` meanwhile."""
    workspace.ledger.events.add(start_event(replay))
    tasks = {task.id: task for task in draft.tasks}
    rescue_finished_work(workspace.home, load_history(workspace, replay), tasks)
    if has_had_verdict(workspace, replay):  # the first verdict stands, whatever has since become of its sessions
        return evaluate_replay(workspace, replay).model_copy(update={"stopped_by": "verdict"})

    stored = load_history(workspace, replay).replay
    if (stored.rules, stored.repeats) != (replay.rules, replay.repeats):
        workspace.ledger.events.add(repeats_event(replay, now()))
    remove_abandoned()
    with noting_signals() as signals:
        executor.signals = signals
        runner = runner_class(workspace.home, replay, tasks, method, executor, limits.budget)
        stopped_by = _Loop(workspace, runner, limits, on_progress).run()
        workspace.ledger.events.add(pause_event(replay, Pause(now(), stopped_by, limits.budget)))
    return evaluate_replay(workspace, replay)


def append_new_tasks(workspace: Workspace, replay: Experiment, task_file: Path) -> Experiment:
    """Extend a replay, unless it is running: that run has not read the new tasks."""
    path = task_file.expanduser().absolute()
    with only_run_of(workspace.home, replay.name):
        return extend_replay(workspace, replay, path, new_tasks(replay, read_tasks(path), str(path)))


class _InFlight(NamedTuple):
    slot: Slot
    attempt_id: str


class _Loop:
    def __init__(
        self, workspace: Workspace, runner: AttemptRunner, limits: Limits, on_progress: Callable[[ReplayProgress], None]
    ) -> None:
        self._workspace = workspace
        self._runner = runner
        self._limits = limits
        self._on_progress = on_progress
        self._retries = Retries(limits.retry_wait)
        self._in_flight: dict[Future[Failure | None], _InFlight] = {}
        self._halted_by: StoppedBy | None = None
        self._read_ledger()
        self._failed_last_run = self._history.pause is not None and self._history.pause.stopped_by == "agent_failed"
        self._goes_on_in_vain = self._history.tasks_tried_in_vain >= MAX_TASKS_IN_VAIN
        self._keeps_its_limits = _limits_hinder(self._history)

    def run(self) -> StoppedBy:
        with ThreadPoolExecutor(self._limits.jobs) as pool:
            try:
                while (stopped_by := self._advance(pool)) is None:
                    self._take_in()
            finally:
                self._runner.executor.stop()
        return stopped_by

    def _read_ledger(self) -> None:
        self._version = self._workspace.ledger.version_seen()
        with self._workspace.ledger.snapshot():
            self._history = load_history(self._workspace, self._runner.replay)
        self._search = Search.of(self._history)
        rulings = self._search.rulings()
        self._on_progress(ReplayProgress(len(self._history.tasks), costs_of(self._history.attempts).known, rulings))

    def _advance(self, pool: ThreadPoolExecutor) -> StoppedBy | None:
        """Start all that may start. Returns why the run is over, once it is."""
        if self._search.is_over:
            return "verdict"
        if self._runner.executor.signals or self._history.replay.stopped_at:
            return "signal"
        while len(self._in_flight) < self._limits.jobs and self._start_grading(pool):
            pass
        costs = self._costs()
        if costs.unknown and self._halted_by is None:
            self._halt("unknown_cost", _unknown_cost(costs.unknown[0]))
        if self._history.tasks_tried_in_vain >= MAX_TASKS_IN_VAIN and not self._goes_on_in_vain:
            self._halt("agent_failed", _no_reward_yet(replay_folder(self._workspace.home, self._history.replay)))
        if not self._keeps_its_limits and _limits_hinder(self._history):
            self._halt("limits", "the control keeps running into an attempt's limits, so no arm is likely to pass")
        if why := self._runner.why_nothing_can_run():
            self._halt("cluster", why)

        while self._halted_by is None and len(self._in_flight) < self._limits.jobs:
            slots, can_start = [flight.slot for flight in self._in_flight.values()], self._runner.can_start()
            slot = next_slot(self._history, filter(can_start, self._wanted()), costs, slots, self._retries)
            if slot is None:
                is_waiting = self._in_flight or not all(map(can_start, self._wanted()))
                return None if is_waiting else self._with_nothing_to_start()
            if not costs.allows(self._limits.budget, [*self._arms_unpaid(), slot.arm]):
                return None if self._in_flight else "budget"  # those in flight may yet cost less than expected
            if self._start_grading(pool):  # a place has come free since, and this slot's work may be paid for
                continue
            if time.monotonic() < self._retries.not_before or not self._runner.place(slot):
                break
            assignment = assignment_for(self._history.replay, slot, now())
            has_worked = slot.arm in self._history.arms_that_worked
            future = pool.submit(self._runner.attempt, slot, assignment, has_worked)
            self._in_flight[future] = _InFlight(slot, assignment.id)
        return None if self._in_flight else self._halted_by

    def _wanted(self) -> Iterator[Slot]:
        return self._search.wanted(turns_ahead(self._limits.jobs))

    def _start_grading(self, pool: ThreadPoolExecutor) -> bool:
        """Work that is paid for comes first, and needs no budget."""
        busy = {flight.slot for flight in self._in_flight.values()}
        for slot, attempt in awaiting_grade(self._workspace.home, self._history).items():
            is_due = slot not in busy and slot not in self._retries.set_aside and slot not in self._history.outcomes
            if is_due and self._runner.place(slot):
                self._in_flight[pool.submit(self._runner.grade_kept_work, attempt)] = _InFlight(slot, attempt.id)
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
        slots = list(self._wanted())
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
            to_wait = self._retries.not_before - time.monotonic()
            time.sleep(to_wait if 0 < to_wait < TICK_SECONDS else TICK_SECONDS)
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


def _limits_hinder(history: History) -> bool:
    cut_short = len(history.control_cut_short)
    if cut_short < MIN_CUT_SHORT:
        return False
    turns = {(slot.task, slot.repeat) for slot in history.outcomes}
    return cut_short > history.replay.margin * len(turns)


def _no_reward_yet(diffs: Path) -> str:
    return (
        f"no attempt has earned any reward, so the arms can only tie in failing. Their diffs are in {diffs}. "
        "If the agent and the tasks are sound, the same command goes on"
    )


def _unknown_cost(attempt: Attempt) -> str:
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
