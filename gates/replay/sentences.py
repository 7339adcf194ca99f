"""A replay's readout in words: the answer, the warnings and the next step."""

import math
import shlex
from collections import Counter
from collections.abc import Sequence

from effortgate.experiments.definition import Replay
from effortgate.experiments.replay.history import Attempt, History, StoppedBy
from effortgate.experiments.replay.schedule import ReplayCosts as Spending
from effortgate.gates.readout.results import CellResult
from effortgate.gates.readout.sentences import RELATIONS, extent_and_cost, recommended
from effortgate.gates.replay.cells import reached_checkout
from effortgate.tracking.basics.wording import dollars, plural

SUCH_TASKS = "on tasks like those replayed"
_PAUSES: dict[StoppedBy | None, str] = {
    "quota": "it is paused, as the provider's quota is used up",
    "unknown_cost": "it is paused, as an attempt's cost is unknown",
    "agent_failed": "it is paused, as the agent could not work",
    "signal": "it was interrupted",
}
_AGAIN = "the same `effortgate replay run` command"
_WAYS_ON: dict[StoppedBy | None, str] = {
    "budget": f"Give {_AGAIN} a larger --budget, which is the total over all its runs.",
    "quota": f"When the quota is back, {_AGAIN} goes on.",
    "unknown_cost": f"Once that cost is known, {_AGAIN} goes on.",
    "agent_failed": f"Once the cause is fixed, {_AGAIN} goes on.",
    "signal": f"To go on, give {_AGAIN}.",
}


def summary(history: History, cells: Sequence[CellResult], stopped_by: StoppedBy | None) -> str:
    """The answer in one sentence."""
    clauses = [_finding(history, cell) for cell in cells]
    if stopped_by in _PAUSES and any(cell.verdict is None for cell in cells):
        clauses.append(_PAUSES[stopped_by])
    return "; ".join(clauses) + "."


def _finding(history: History, cell: CellResult) -> str:
    n_tasks = cell.n_tasks or 0
    ending = extent_and_cost(cell, history.replay.margin)
    if cell.verdict in RELATIONS:
        relation = f"{cell.treatment} {RELATIONS[cell.verdict]} {cell.control}"
        return f"{relation} on tasks like the {n_tasks:,} replayed{ending}"

    arms = f"{cell.treatment} against {cell.control}"
    if cell.verdict:
        clause = f"{arms} is inconclusive after {plural(n_tasks, 'replayed task')} ({cell.reason})"
    else:
        clause = f"{arms} has no verdict yet, after {n_tasks:,} of {plural(len(history.tasks), 'replayed task')}"
    if cell.low is not None:
        most_lost = math.ceil(-100 * cell.low) / 100  # rounded down, it could seem to be within the margin
        bound = f"on such tasks it loses at most {most_lost:.2f}" if most_lost < 1 else "no loss can be ruled out yet"
        clause += f": {bound}{ending}"
    return clause


def next_step(replay: Replay, cells: Sequence[CellResult], stopped_by: StoppedBy | None) -> str:
    steps = [f"Use {cell.treatment} {SUCH_TASKS}." for cell in recommended(cells)]
    if all(cell.verdict in RELATIONS for cell in cells):
        return " ".join(steps) or f"Keep {replay.control} {SUCH_TASKS}."
    if replay.stopped_at:
        steps.append("It is stopped, so going on takes a new replay.")
    elif stopped_by == "tasks":
        extend = f"`effortgate experiment extend {shlex.quote(replay.name)}`"
        steps.append(f"Add tasks to its task file, run {extend}, and then {_AGAIN}.")
    else:
        steps.append(_WAYS_ON.get(stopped_by, f"Unless it is running now, {_AGAIN} goes on."))
    return " ".join(steps)


def limit_hit(attempt: Attempt) -> str | None:
    """`time` or `cost`."""
    if attempt.session is None:
        return None
    if attempt.session.status == "timeout":
        return "time"
    return "cost" if attempt.session.failure == "cap" else None


def warnings(history: History, counted: Sequence[Attempt], spending: Spending) -> list[str]:
    replay = history.replay
    sessions = [(attempt, attempt.session) for attempt in counted if attempt.session]
    arms_by_remark = {
        "lost for good, and counted as the worst case for each end of the interval": [
            slot.arm for slot, outcome in history.outcomes.items() if outcome.attempt is None
        ],
        f"stopped at the time limit of {replay.timeout:g} s, and graded as far as the work got": [
            attempt.slot.arm for attempt in counted if limit_hit(attempt) == "time"
        ],
        "stopped at the cost limit, and graded as far as the work got": [
            attempt.slot.arm for attempt in counted if limit_hit(attempt) == "cost"
        ],
        "may have reached into the original checkout, where the solution lies, and still counted": [
            attempt.slot.arm for attempt in counted if reached_checkout(attempt)
        ],
        "of unknown cost, so the cost ratio leaves out their tasks, which may be the dearest": [
            attempt.slot.arm for attempt in counted if attempt.cost is None
        ],
        "denied an edit for lack of a permission": [
            attempt.slot.arm for attempt, session in sessions if session.denied_edits
        ],
        "counted at the effort that was asked for, which no transcript confirms": [
            attempt.slot.arm for attempt, session in sessions if session.effort_source == "hint"
        ],
    }
    found = [f"{_attempts_by_arm(arms)} {remark}." for remark, arms in arms_by_remark.items() if arms]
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
