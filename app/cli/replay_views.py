"""What `replay run` prints before it spends, and while it runs."""

import math
import time
from typing import TYPE_CHECKING

import click

from effortgate.cli.output import say
from effortgate.reports.blocks import visible
from effortgate.tracking.basics.wording import dollars, plural

if TYPE_CHECKING:
    from effortgate.gates.replay.outlook import Outlook
    from effortgate.gates.replay.planning import ReplayPlan
    from effortgate.gates.replay.standing import Standing
    from effortgate.runner.replay.loop import Progress

LABEL_WIDTH = 10
QUIET_SECONDS = 20
"""After this long with no task back, money that was spent gets a line too."""
HALF_BAR = 10
"""Characters on each side of zero. Each stands for a tenth of a point of reward."""


def show_plan(plan: "ReplayPlan", dry_run: bool) -> None:
    replay = plan.replay
    arms = f"{replay.tag or replay.vary} {', '.join(replay.treatments)} against {replay.control}"
    fixed = ", ".join(name for name in (replay.harness, *replay.models, replay.effort) if name)
    done = f", with {plan.tasks_done:,} done" if plan.tasks_done else ""
    say(
        f"{replay.name} {'would run' if dry_run else 'runs'} {arms} ({fixed}) on "
        f"{plural(plan.total_tasks, 'task')}{done}, within {dollars(plan.budget_usd)}.",
        lead=True,
    )
    say()
    cost_limit = f" and {dollars(replay.cost_limit)}" if replay.cost_limit else ", and no cost limit"
    _fact(
        "Attempts",
        f"Up to {plan.attempts_left:,}, {plan.jobs} at a time, each with a limit of {replay.timeout:g} s{cost_limit}. "
        "They run on this machine, in no sandbox of effortgate's.",
    )
    _fact("Cost", _cost(plan))
    so_far = f"{dollars(plan.spent_usd)} is spent. " if plan.spent_usd else ""
    _fact(
        "Budget",
        f"{so_far}No attempt starts that would pass it at the costs seen so far. Only what is in flight "
        f"({plural(plan.jobs, 'attempt')}) can overshoot it.",
    )
    treatments_by_chances: dict[str, list[str]] = {}
    for treatment, outlook in plan.outlooks.items():
        treatments_by_chances.setdefault(_chances(outlook, replay.margin), []).append(treatment)
    for chances, treatments in treatments_by_chances.items():
        _fact("Verdict", f"For {', '.join(treatments)}: {chances}" if len(replay.treatments) > 1 else chances)


def _fact(label: str, text: str) -> None:
    say(text, label.ljust(LABEL_WIDTH))


def _cost(plan: "ReplayPlan") -> str:
    if plan.usd_for_all is None:
        each = (plan.budget_usd - plan.spent_usd) / max(1, plan.attempts_left)
        return (
            f"Unknown until the first attempt ends. The budget covers all if one costs under {dollars(max(0, each))}, "
            "as the chances below assume."
        )
    costs = ", ".join(f"{dollars(cost)} on {arm}" for arm, cost in plan.usd_per_attempt.items() if cost is not None)
    basis = "your other sessions, whose work may differ" if plan.costs_from_history else "the attempts so far"
    unseen = [arm for arm, cost in plan.usd_per_attempt.items() if cost is None]
    assumed = f", and as much on {', '.join(unseen)}" if unseen else ""
    return f"About {dollars(plan.usd_for_all)} for all, at {costs}{assumed} (going by {basis}). {_reach(plan)}"


def _reach(plan: "ReplayPlan") -> str:
    if plan.tasks_in_budget == plan.total_tasks:
        return "The budget reaches all of the tasks."
    if (plan.tasks_in_budget or 0) <= plan.tasks_done:
        return "The budget, which is the total over all runs, does not cover one more task."
    return f"The budget reaches about {plan.tasks_in_budget:,} of the tasks."


def _chances(outlook: "Outlook", margin: float) -> str:
    text = (
        f"With {plural(outlook.tasks, 'task')} the chance of one is {_percent(outlook.chance_if_equal)} if the arms "
        f"are equal, and {_percent(outlook.chance_if_large_loss)} if the treatment loses 0.25 (simulated, on pass/fail "
        f"tasks). Such a loss usually shows in {_count(outlook.tasks_if_large_loss)} tasks. Equal arms usually need "
        f"{_count(outlook.tasks_if_equal)} for no worse at {margin:g}, and {_count(outlook.fewest_tasks, '')} if "
        "every task is a tie."
    )
    if outlook.usual_margin > margin and outlook.tasks:
        usual, best = (_rounded_up(reached) for reached in (outlook.usual_margin, outlook.best_margin))
        text += f" So few tasks usually reach a margin of {usual}"
        text += "." if best == usual else f", and {best} if all are ties."
    return text


def _rounded_up(margin: float) -> str:
    """Rounded down, it would be a margin that these tasks just fail to reach."""
    return f"{math.ceil(100 * margin) / 100:.2f}"


def _percent(chance: float) -> str:
    if chance < 0.01:
        return "under 1%"
    return "over 99%" if chance > 0.99 else f"about {chance:.0%}"


def _count(tasks: int | None, about: str = "about ") -> str:
    return "over 500" if tasks is None else f"{about}{tasks:,}"


class ProgressLines:
    """A line on standard error for each task that comes back, so that the interval is seen closing in."""

    def __init__(self, budget: float) -> None:
        self._budget = budget
        self._tasks_shown: dict[str, int] = {}
        self._spent_shown = 0.0
        self._shown_at = time.monotonic()

    def show(self, progress: "Progress") -> None:
        name_width = max(len(standing.treatment) for standing in progress.standings)
        money_is_due = progress.spent_usd != self._spent_shown and time.monotonic() > self._shown_at + QUIET_SECONDS
        for standing in progress.standings:
            n_tasks = len(standing.pairs)
            if n_tasks == self._tasks_shown.get(standing.treatment) and (standing.is_decided or not money_is_due):
                continue
            self._spent_shown, self._shown_at = progress.spent_usd, time.monotonic()
            self._tasks_shown[standing.treatment] = n_tasks
            total = str(progress.total_tasks)
            line = (
                f"{n_tasks:>{len(total)}}/{total} tasks {dollars(progress.spent_usd):>7} of {dollars(self._budget)}  "
                f"{standing.treatment:<{name_width}} {_interval(standing)}"
            )
            click.echo(visible(line), err=True)

    def close(self) -> None:
        if self._tasks_shown:
            click.echo(err=True)


def _interval(standing: "Standing") -> str:
    """The difference in reward, and a picture of it from −1 to +1."""
    low, high = standing.interval[1:] if standing.interval else (-1.0, 1.0)
    inside = range(round(low * HALF_BAR), round(high * HALF_BAR) + 1)
    bar = "".join("|" if step == 0 else "=" if step in inside else " " for step in range(-HALF_BAR, HALF_BAR + 1))
    verdict = f" {standing.verdict.replace('_', ' ')}" if standing.is_decided else ""
    return f"{low:+.2f} [{bar}] {high:+.2f}{verdict}"
