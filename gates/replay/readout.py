"""From a replay's history to its readout."""

import shlex
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from itertools import accumulate
from statistics import fmean

from effortgate.experiments.assignment import DENIALS_TAG
from effortgate.experiments.definition import ARM, AUTO, MAX_ROUNDS, Experiment
from effortgate.experiments.replay.grades import DISCARDED_TAG, GRADED_BY_TAG, LOST_BECAUSE_TAG, OVERRAN_TAG, WHY_LOST
from effortgate.experiments.replay.history import Attempt, History, Slot, StoppedBy, limit_hit
from effortgate.experiments.replay.schedule import ReplayCosts, costs_of
from effortgate.gates.replay.search import Search
from effortgate.gates.stats.betting import difference_interval
from effortgate.gates.verdict import wording
from effortgate.gates.verdict.advice import advise, guess_from, pick_of
from effortgate.gates.verdict.client_settings import client_settings
from effortgate.gates.verdict.counting import LeftOut
from effortgate.gates.verdict.judge import Ruling, cell_result
from effortgate.gates.verdict.results import (
    AttemptResult,
    CellResult,
    FirstGiven,
    Guess,
    LookResult,
    ReplayReadout,
    State,
    TaskResult,
)
from effortgate.gates.verdict.watching import watched, why_stale
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.times import LATEST, minute
from effortgate.tracking.basics.wording import dollars, plural
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.reasons import REASONS

_PAUSES: dict[StoppedBy | None, str] = {
    "quota": "it is paused, as the provider's quota is used up",
    "unknown_cost": "it is paused, as an attempt's cost is unknown",
    "agent_failed": "it is paused, as the agent could not work",
    "limits": "it is paused, as the control keeps running into an attempt's limits",
    "cluster": "it is paused, as its cluster was lost",
    "signal": "it was interrupted",
}
_WAYS_ON: dict[StoppedBy | None, str] = {
    "budget": "Give {} a larger --budget, which is the total over all its runs.",
    "quota": "When the quota is back, {} goes on.",
    "unknown_cost": "Once that cost is known, {} goes on.",
    "agent_failed": "Once the cause is fixed, {} goes on.",
    "limits": "Start again under a new name, with a higher --cost-limit or --timeout. To keep these limits, give {}.",
    "cluster": "When that is back, {} goes on.",
    "signal": "To go on, give {}.",
}


def read_out(
    history: History, first: FirstGiven | None = None, sessions: Sequence[SessionBrief] = (), now: datetime = LATEST
) -> ReplayReadout:
    """`first` is the readout that was kept when the replay first reached its verdicts, if it has.

    `sessions` are all of the home's, which show whether a verdict still holds.
    """
    replay = history.replay
    search = Search.of(history)
    stopped_by = _stopped_by(history, search)
    why_undecided = _why_undecided(history, stopped_by)
    cells = _about_their_tasks([_cell(history, search, ruling, why_undecided) for ruling in search.rulings()])
    used = sorted(search.counted())
    counted = [attempt for slot in used if (attempt := history.outcomes[slot].attempt)]
    spending = costs_of(history.attempts)
    opened_at = min((attempt.ended_at for attempt in history.attempts if attempt.reason is None), default=None)

    state: State = "observing" if opened_at else "not_started"
    released_at = None
    if stopped_by == "verdict":
        state, released_at = "conclusive", max(history.outcomes[slot].at for slot in used)
    elif why_undecided:
        state, released_at = "inconclusive", _ended_at(history, stopped_by)

    rewards = [[*slot, history.outcomes[slot].reward] for slot in used]
    fingerprint = digest([replay.id, rewards, [cell.verdict for cell in cells]])
    warnings = _warnings(history, counted, spending)
    changed_from = first if first and first.digest != fingerprint else None
    if changed_from:
        warnings.insert(0, f"Its sessions have changed since {minute(changed_from.at)}, when: {changed_from.summary}")
        cells = [
            cell.model_copy(update={"first_verdict": verdict if verdict != cell.verdict else None})
            for cell, verdict in zip(cells, changed_from.verdicts, strict=True)
        ]
    summary, cells = _summary(history, cells, stopped_by), watched(replay, cells, sessions, now)
    left_out, advice, tasks = _left_out(history.attempts), advise(cells), _task_results(history, set(used))
    guess = guess_from(cells, replay.margin) if state == "inconclusive" else None
    outcomes = Counter(map(_how_it_went, tasks))
    return ReplayReadout(
        experiment=replay.name,
        summary=summary,
        state=state,
        pick=pick_of(advice),
        design="randomised",
        retrospective=False,
        margin=replay.margin,
        opened_at=opened_at,
        released_at=released_at,
        releases_by=None,
        extensions=len(replay.extensions),
        digest=fingerprint,
        excluded=left_out.by_reason(),
        excluded_by_arm=left_out.by_arm(),
        cells=cells,
        alarms=[],
        warnings=warnings,
        next_step=_next_step(replay, cells, stopped_by, guess),
        client_settings=client_settings(advice),
        first_given=changed_from,
        stale=why_stale(cells),
        spent_usd=spending.known,
        stopped_by=stopped_by,
        total_tasks=len(history.tasks),
        tasks_told_apart=outcomes["told_apart"],
        tasks_all_passed=outcomes["all_passed"],
        tasks_none_passed=outcomes["none_passed"],
        guess=guess,
        dropped_tasks=sorted(history.dropped),
        time_limit_hits=_limit_hits(history, "time"),
        cost_limit_hits=_limit_hits(history, "cost"),
        denials=_denials(history),
        discarded_changes=_tagged(history, DISCARDED_TAG),
        overrun_checks=_tagged(history, OVERRAN_TAG),
        tasks=tasks,
    )


def _cell(history: History, search: Search, ruling: Ruling, why_undecided: str | None) -> CellResult:
    """Without `why_undecided` the replay is still going, so an undecided cell has figures but no verdict."""
    replay, rung = history.replay, search.rungs[ruling.treatment]
    cell = cell_result(ruling, replay.cells[0].category)
    added: dict[str, object] = {"state": rung.state, "relative_cost": rung.relative_cost}
    if rung.state == "not_tested":  # a ladder's error rate does not cover its interval
        added |= dict.fromkeys(("verdict", "reason", "low", "high", "low_like_these", "break_even_usd"))
        return cell.model_copy(update=added | {"closed": search.has_ruled_out(rung)})

    added |= {"looks": _looks(history, search, ruling), "closed": not rung.is_open or replay.stopped_at is not None}
    if ruling.is_decided:
        added["sessions_needed"] = 0
    elif rung.state == "no_saving":
        added["reason"] = "neither it nor a lower effort would cost a tenth less than the pick so far"
    elif why_undecided:
        added["reason"] = f"{why_undecided}, and {ruling.reason}" if ruling.objection else why_undecided
    else:
        added |= {"verdict": None, "reason": None, "target": len(history.tasks) * replay.rounds}
    return cell.model_copy(update=added)


def _about_their_tasks(cells: list[CellResult]) -> list[CellResult]:
    """After the first round a verdict is about the replayed tasks, and no longer about others like them."""
    if all(cell.low_like_these is None for cell in cells if cell.is_decided):
        return cells
    return [cell.model_copy(update={"work": cell.work._replace(place="on the tasks replayed")}) for cell in cells]


def _looks(history: History, search: Search, ruling: Ruling) -> list[LookResult]:
    pairs = ruling.evidence.pairs
    back_at = (max(history.outcomes[slot].at for slot in slots) for slots in search.slots_by_turn(ruling.treatment))
    differences = [pair.difference for pair in pairs]
    return [
        LookResult.of(at, True, n, difference_interval(differences[:n], search.bets))
        for n, at in enumerate(accumulate(back_at, max), 1)
    ]


def _stopped_by(history: History, search: Search) -> StoppedBy | None:
    if not search.is_waiting:
        return "verdict" if search.is_over else "tasks"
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


def _left_out(attempts: Sequence[Attempt]) -> LeftOut:
    left_out = LeftOut()
    for attempt in attempts:
        if attempt.reason and attempt.session and not attempt.session.running:
            left_out.add(attempt.slot.arm, attempt.reason)
    return left_out


def _limit_hits(history: History, limit: str) -> dict[str, int]:
    hits = Counter(attempt.slot.arm for attempt in history.attempts if limit_hit(attempt.session) == limit)
    return {arm: hits[arm] for arm in history.replay.arms}


def _tagged(history: History, tag: str) -> dict[str, int]:
    tagged = Counter(attempt.slot.arm for attempt in history.attempts if tag in attempt.tags)
    return {arm: tagged[arm] for arm in history.replay.arms}


def _task_results(history: History, used: set[Slot]) -> list[TaskResult]:
    replay = history.replay
    flagged = {attempt.slot: attempt for attempt in _flagged(history)}
    by_task: dict[str, list[AttemptResult]] = {task: [] for task in history.tasks}
    for slot in sorted(history.outcomes, key=lambda slot: (replay.arms.index(slot.arm), slot.repeat)):
        if slot.task in by_task:
            by_task[slot.task].append(_attempt_result(history, slot, slot in used, flagged.get(slot)))
    return [TaskResult(task=task, attempts=attempts) for task, attempts in by_task.items() if attempts]


def _how_it_went(task: TaskResult) -> str | None:
    by_arm: dict[str, list[float]] = {}
    for attempt in task.attempts:
        if attempt.counted and attempt.reward is not None:
            by_arm.setdefault(attempt.arm, []).append(attempt.reward)
    means = {round(fmean(rewards), 9) for rewards in by_arm.values()}
    if len(means) > 1:
        return "told_apart"
    return "all_passed" if means == {1} else "none_passed" if means == {0} else None


def _attempt_result(history: History, slot: Slot, counted: bool, flagged: Attempt | None) -> AttemptResult:
    attempt = history.outcomes[slot].attempt
    if attempt is None or attempt.session is None:
        lost = AttemptResult(arm=slot.arm, repeat=slot.repeat, reward=None, counted=counted)
        if flagged:
            return lost.model_copy(update={"attempt": flagged.id, "reached_checkout": True})
        reasons = [REASONS[one.reason] for one in history.attempts if one.slot == slot and one.reason]
        return lost.model_copy(update={"why_lost": reasons[-1] if reasons else "the task could not be set up"})
    discarded = attempt.tags.get(DISCARDED_TAG, "")
    return AttemptResult(
        arm=slot.arm,
        repeat=slot.repeat,
        reward=attempt.reward,
        counted=counted,
        attempt=attempt.id,
        session_id=attempt.session.session_id,
        cost_usd=attempt.cost,
        limit=limit_hit(attempt.session),
        why_lost=WHY_LOST.get(attempt.tags.get(LOST_BECAUSE_TAG, "")),
        discarded_changes=int(discarded) if discarded.isdecimal() else 0,
        check_overran=OVERRAN_TAG in attempt.tags,
    )


def _summary(history: History, cells: Sequence[CellResult], stopped_by: StoppedBy | None) -> str:
    clauses = [wording.summary(cells, history.replay.margin)]
    if stopped_by in _PAUSES and any(cell.verdict is None for cell in cells):
        clauses.append(_PAUSES[stopped_by])
    return "; ".join(clauses) + "."


def _next_step(
    replay: Experiment, cells: Sequence[CellResult], stopped_by: StoppedBy | None, guess: Guess | None
) -> str:
    steps = wording.what_to_use(cells)
    if stopped_by == "verdict":
        return " ".join(steps)
    if guess:
        steps.append(wording.guess_in_words(guess))
    may_be_tune = replay.vary == ARM and replay.repeats == AUTO
    again = "the same command" if may_be_tune else "the same `effortgate replay run` command"
    if replay.stopped_at:
        steps.append("It is stopped, so going on takes a new replay.")
    elif stopped_by == "tasks":
        extend = f"`effortgate experiment extend {shlex.quote(replay.name)}`"
        if replay.rounds < MAX_ROUNDS:
            steps.append(f"To run the tasks again until a verdict or the budget, give {again} with --repeats auto.")
        steps.append(f"For more tasks, add them to its task file, run {extend}, and then that command.")
    else:
        steps.append(_WAYS_ON.get(stopped_by, "Unless it is running now, {} goes on.").format(again))
    return " ".join(steps)


def _flagged(history: History) -> list[Attempt]:
    return [attempt for attempt in history.attempts if attempt.reason == "reached_checkout"]


def _denials(history: History) -> dict[str, int]:
    denials = dict.fromkeys(history.replay.arms, 0)
    for attempt in history.attempts:
        count = attempt.session.tags.get(DENIALS_TAG, "") if attempt.session else ""
        denials[attempt.slot.arm] += int(count) if count.isdecimal() else 0
    return denials


def _warnings(history: History, counted: Sequence[Attempt], spending: ReplayCosts) -> list[str]:
    replay = history.replay
    sessions = [(attempt, attempt.session) for attempt in counted if attempt.session]
    arms_by_remark = {
        "lost for good, and counted as the worst case for each end of the interval": [
            slot.arm for slot, outcome in history.outcomes.items() if outcome.attempt is None
        ],
        f"stopped at the time limit of {replay.timeout:g} s, and graded as far as the work got": [
            attempt.slot.arm for attempt in counted if limit_hit(attempt.session) == "time"
        ],
        "stopped at the cost limit, and graded as far as the work got": [
            attempt.slot.arm for attempt in counted if limit_hit(attempt.session) == "cost"
        ],
        "cut short by such a limit, so the interval's low end counts the control as having passed": [
            slot.arm for slot in history.control_cut_short
        ],
        "may have seen the solution, and so among the lost": [attempt.slot.arm for attempt in _flagged(history)],
        "changed tests or other frozen files, and were graded without those changes": [
            attempt.slot.arm for attempt in counted if DISCARDED_TAG in attempt.tags
        ],
        "checked again, as the check ran out of time": [
            attempt.slot.arm for attempt in counted if OVERRAN_TAG in attempt.tags
        ],
        "of unknown cost, so the cost ratio leaves out their tasks, which may be the dearest": [
            attempt.slot.arm for attempt in counted if attempt.cost is None
        ],
        "denied an edit or another tool for lack of a permission": [
            attempt.slot.arm for attempt, session in sessions if session.denied_edits or DENIALS_TAG in session.tags
        ],
        "counted at the effort that was asked for, which no transcript confirms": [
            attempt.slot.arm for attempt, session in sessions if session.effort_source == "hint"
        ],
    }
    found = [f"{_attempts_by_arm(arms)} {remark}." for remark, arms in arms_by_remark.items() if arms]
    earlier = history.tasks_graded_by_an_earlier_release
    if earlier and any(GRADED_BY_TAG in attempt.tags for attempt in counted):
        found.append(
            f"An earlier release began {plural(len(earlier), 'task')}, on which every arm is graded by the check's "
            "exit status alone."
        )
    if history.dropped:
        found.append(f"{plural(len(history.dropped), 'task')} could not be set up for any agent, and did not count.")
    if spending.unknown:
        found.append(f"The money spent lacks all or part of the cost of {plural(len(spending.unknown), 'attempt')}.")
    if spending.assumed:
        found.append(f"The budget also counts {dollars(spending.assumed)} for attempts cut short with no cost logged.")
    if counted and not any(attempt.reward for attempt in counted) and len(counted) >= 2 * len(replay.arms):
        found.append("No attempt earned any reward, so the arms tie only in failing. Check the tasks and the agent.")
    return found


def _attempts_by_arm(arms: Sequence[str]) -> str:
    counts = ", ".join(f"{count:,} of {arm}" for arm, count in Counter(arms).items())
    return f"{plural(len(arms), 'attempt')} ({counts}):"
