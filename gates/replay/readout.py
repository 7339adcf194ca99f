"""From a replay's history to its readout."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime

from effortgate.experiments.replay.history import Attempt, History, Slot, StoppedBy
from effortgate.experiments.replay.history import SlotOutcome as Outcome
from effortgate.experiments.replay.schedule import costs_of as spending_of
from effortgate.gates.readout.advice import settings_for
from effortgate.gates.readout.results import FirstGiven
from effortgate.gates.readout.window import State
from effortgate.gates.replay import sentences
from effortgate.gates.replay.cells import cell_result, reached_checkout
from effortgate.gates.replay.results import AttemptResult, ReplayReadout, TaskResult
from effortgate.gates.replay.standing import Standing, standings_of
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.times import minute


def read_out(history: History, first: FirstGiven | None = None) -> ReplayReadout:
    """`first` is the readout that was kept when the replay first reached its verdicts, if it has."""
    replay = history.replay
    standings = standings_of(history)
    stopped_by = _stopped_by(history, standings)
    why_undecided = _why_undecided(history, stopped_by)
    cells = [cell_result(history, standing, why_undecided) for standing in standings]
    used = _slots_used(history, standings)
    counted = [attempt for slot in used if (attempt := history.outcomes[slot].attempt)]
    spending = spending_of(history.attempts)
    opened_at = min((attempt.ended_at for attempt in history.attempts if attempt.reason is None), default=None)

    state: State = "observing" if opened_at else "not_started"
    released_at = None
    if stopped_by == "verdict":
        state, released_at = "conclusive", max(history.outcomes[slot].at for slot in used)
    elif why_undecided:
        state, released_at = "inconclusive", _ended_at(history, stopped_by)

    rewards = [[*slot, history.outcomes[slot].reward] for slot in used]
    fingerprint = digest([replay.id, rewards, [cell.verdict for cell in cells]])
    warnings = sentences.warnings(history, counted, spending)
    changed_from = first if first and first.digest != fingerprint else None
    if changed_from:
        warnings.insert(0, f"Its sessions have changed since {minute(changed_from.at)}, when: {changed_from.summary}")
        cells = [
            cell.model_copy(update={"first_verdict": verdict if verdict != cell.verdict else None})
            for cell, verdict in zip(cells, changed_from.verdicts, strict=True)
        ]
    left_out = _left_out(history.attempts)
    return ReplayReadout(
        experiment=replay.name,
        summary=sentences.summary(history, cells, stopped_by),
        state=state,
        design="randomised",
        retrospective=False,
        margin=replay.margin,
        opened_at=opened_at,
        released_at=released_at,
        releases_by=None,
        extensions=len(replay.extensions),
        digest=fingerprint,
        excluded=dict(sum(left_out.values(), Counter[str]())),
        excluded_by_arm={arm: dict(counts) for arm, counts in left_out.items()},
        cells=cells,
        alarms=[],
        warnings=warnings,
        next_step=sentences.next_step(replay, cells, stopped_by),
        client_settings=settings_for(replay, cells, work="tasks like those replayed"),
        first_given=changed_from,
        sessions_since_release=0,
        spent_usd=spending.known,
        stopped_by=stopped_by,
        total_tasks=len(history.tasks),
        dropped_tasks=sorted(history.dropped),
        time_limit_hits=_limit_hits(history, "time"),
        cost_limit_hits=_limit_hits(history, "cost"),
        tasks=_task_results(history, set(used)),
    )


def _stopped_by(history: History, standings: Sequence[Standing]) -> StoppedBy | None:
    undecided = [standing for standing in standings if not standing.is_decided]
    if not undecided:
        return "verdict"
    if all(len(standing.pairs) == len(history.tasks) for standing in undecided):
        return "tasks"
    if history.pause is None or history.pause.stopped_by in ("verdict", "tasks"):
        return None
    return history.pause.stopped_by


def _why_undecided(history: History, stopped_by: StoppedBy | None) -> str | None:
    """None for a replay that is running, or only paused."""
    if stopped_by == "tasks":
        return "the tasks ran out"
    if history.replay.stopped_at:
        return "it was stopped"
    return "the budget ran out" if stopped_by == "budget" else None


def _ended_at(history: History, stopped_by: StoppedBy | None) -> datetime:
    replay = history.replay
    if stopped_by == "tasks":
        return max((outcome.at for outcome in history.outcomes.values()), default=replay.started_at)
    return replay.stopped_at or (history.pause.at if history.pause else replay.started_at)


def _slots_used(history: History, standings: Sequence[Standing]) -> list[Slot]:
    """Those that some treatment's figures rest on."""
    replay = history.replay
    slots = {
        Slot(pair.task, arm, repeat)
        for standing in standings
        for pair in standing.pairs
        for arm in (replay.control, standing.treatment)
        for repeat in range(replay.repeats)
    }
    return sorted(slots)


def _left_out(attempts: Sequence[Attempt]) -> dict[str, Counter[str]]:
    by_arm: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for attempt in attempts:
        if attempt.reason and attempt.session and not attempt.session.running:
            by_arm[attempt.slot.arm][attempt.reason] += 1
    return dict(sorted(by_arm.items()))


def _limit_hits(history: History, limit: str) -> dict[str, int]:
    hits = Counter(attempt.slot.arm for attempt in history.attempts if sentences.limit_hit(attempt) == limit)
    return {arm: hits[arm] for arm in history.replay.arms}


def _task_results(history: History, used: set[Slot]) -> list[TaskResult]:
    replay = history.replay
    results = []
    for task in history.tasks:
        slots = [Slot(task, arm, repeat) for arm in replay.arms for repeat in range(replay.repeats)]
        back = [slot for slot in slots if slot in history.outcomes]
        if back:
            attempts = [_attempt_result(slot, history.outcomes[slot], slot in used) for slot in back]
            results.append(TaskResult(task=task, attempts=attempts))
    return results


def _attempt_result(slot: Slot, outcome: Outcome, counted: bool) -> AttemptResult:
    attempt = outcome.attempt
    if attempt is None or attempt.session is None:
        return AttemptResult(arm=slot.arm, repeat=slot.repeat, reward=None, counted=counted)
    return AttemptResult(
        arm=slot.arm,
        repeat=slot.repeat,
        reward=attempt.reward,
        counted=counted,
        attempt=attempt.id,
        session_id=attempt.session.session_id,
        cost_usd=attempt.cost,
        limit=sentences.limit_hit(attempt),
        reached_checkout=reached_checkout(attempt),
    )
