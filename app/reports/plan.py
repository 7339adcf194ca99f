"""A replay's plan, as it is shown before anything is spent."""

import math

from effortgate.experiments.assignment import ladders_of
from effortgate.experiments.definition import ARM
from effortgate.gates.replay.outlook import HORIZON, Outlook
from effortgate.gates.replay.planning import ReplayPlan, VerdictCost
from effortgate.gates.replay.search import PILOT
from effortgate.gates.stats.paired import MIN_TASKS
from effortgate.reports.blocks import NOTHING, Block, Facts, Headline, Paragraph, Section, Table
from effortgate.tracking.basics.wording import dollars, plural


def plan_blocks(plan: ReplayPlan, dry_run: bool) -> list[Block]:
    defined = plan.replay
    arms = f"{defined.tag or defined.vary} {', '.join(defined.treatments)} against {defined.control}"
    if defined.vary == ARM:
        arms = f"{plural(len(defined.treatments), 'arm')} against {defined.control}"
    fixed = ", ".join(name for name in (defined.harness, *defined.models, defined.effort) if name)
    done = f", with {plan.tasks_done:,} done" if plan.tasks_done else ""
    headline = (
        f"{defined.name} {'would run' if dry_run else 'runs'} {arms}{f' ({fixed})' if fixed else ''} on "
        f"{plural(plan.total_tasks, 'task')}{done}, within {dollars(plan.budget_usd)}."
    )
    facts = [("Order", _order(plan)), ("Attempts", _attempts(plan)), ("Cost", _cost(plan)), ("Budget", _budget(plan))]
    facts += [("Tasks", _few_tasks(plan)), ("Machines", _machines(plan)), ("In vain", _in_vain(plan))]
    treatments_by_chances: dict[str, list[str]] = {}
    for treatment, outlook in plan.outlooks.items():
        treatments_by_chances.setdefault(_chances(outlook, plan), []).append(treatment)
    for chances, treatments in treatments_by_chances.items():
        facts.append(("Verdict", f"For {', '.join(treatments)}: {chances}" if len(defined.treatments) > 1 else chances))
    return [Headline(headline), Section("", _arms(plan)), Section("", [Facts(facts)]), Section("", _margins(plan))]


def _arms(plan: ReplayPlan) -> list[Block]:
    defined = plan.replay
    if defined.vary != ARM:
        return []
    arms = [defined.control, *(arm for ladder in ladders_of(defined) for arm in ladder)]
    rows = [(arm, plan.sources.get(arm, "the control" if arm == defined.control else "a treatment")) for arm in arms]
    return [Table(("Arm", "Why"), rows)]


def _order(plan: ReplayPlan) -> str | None:
    if plan.replay.vary != ARM:
        return None
    return (
        f"Every arm runs {PILOT} tasks. Then each model's efforts are tested from the highest down, until one is worse "
        "or would save too little."
    )


def _attempts(plan: ReplayPlan) -> str:
    defined = plan.replay
    count = "Round after round, until a verdict or the budget" if defined.repeats == "auto" else None
    cost_limit = f" and {dollars(defined.cost_limit)}" if defined.cost_limit else ", and no cost limit"
    return (
        f"{count or f'Up to {plan.attempts_left:,}'}, {plan.jobs} at a time, each with a limit of "
        f"{defined.timeout:g} s{cost_limit}. "
        f"They run {'in a sandbox, with the network open' if plan.sandbox else 'unconfined, as you'}."
    )


def _few_tasks(plan: ReplayPlan) -> str | None:
    if plan.total_tasks >= MIN_TASKS or plan.replay.rounds == 1:
        return None
    return "A verdict on so few would be about them alone, and say next to nothing about your other work."


def _machines(plan: ReplayPlan) -> str | None:
    if not plan.machines:
        return None
    return f"{', '.join(plan.machines)}. All arms of a task run on the same one."


def _in_vain(plan: ReplayPlan) -> str | None:
    if plan.attempts_past_verdict <= 1:
        return None
    cost = "" if plan.usd_past_verdict is None else f", for up to {dollars(plan.usd_past_verdict)},"
    return (
        f"With {plan.jobs} at a time, about {plural(plan.attempts_past_verdict, 'attempt')}{cost} would start that "
        f"{'each' if plan.replay.vary == ARM else 'the'} verdict does not need (simulated). A lower --jobs wastes less."
    )


def _budget(plan: ReplayPlan) -> str:
    so_far = f"{dollars(plan.spent_usd)} is spent. " if plan.spent_usd else ""
    return (
        f"{so_far}No attempt starts that would pass it at the costs seen so far. A known client is ended at it, so "
        "each job can overshoot it by one request; any other agent, by one attempt."
    )


def _cost(plan: ReplayPlan) -> str:
    has_an_end = plan.replay.repeats != "auto"
    if plan.usd_for_all is None:
        each = dollars(max(0, plan.budget_usd - plan.spent_usd) / max(1, plan.attempts_left))
        covers = f" The budget covers all if one costs under {each}, as the chances below assume." if has_an_end else ""
        return f"Unknown until the first attempt ends.{covers}"
    costs = ", ".join(f"{dollars(cost)} on {arm}" for arm, cost in plan.usd_per_attempt.items() if cost is not None)
    basis = "your other sessions, whose work may differ" if plan.costs_from_history else "the attempts so far"
    unseen = [arm for arm, cost in plan.usd_per_attempt.items() if cost is None]
    assumed = f", and as much on {', '.join(unseen)}" if unseen else ""
    opening = f"About {dollars(plan.usd_for_all)} for all, at" if has_an_end else "An attempt costs about"
    return f"{opening} {costs}{assumed} (going by {basis}). {_reach(plan)}"


def _reach(plan: ReplayPlan) -> str:
    if plan.tasks_in_budget == plan.total_tasks:
        return "The budget reaches all of the tasks."
    if (plan.tasks_in_budget or 0) <= plan.tasks_done:
        return "The budget, which is the total over all runs, does not cover one more task."
    return f"The budget reaches about {plan.tasks_in_budget:,} of the tasks."


def _chances(outlook: Outlook, plan: ReplayPlan) -> str:
    margin = plan.replay.margin
    needed = (
        f"usually shows in {_count(outlook.tasks_if_large_loss)} tasks. Equal arms usually need "
        f"{_count(outlook.tasks_if_equal)} for no worse at {margin:g}, and {_count(outlook.fewest_tasks, '')} if "
        "every task is a tie."
    )
    if plan.replay.repeats == "auto" and plan.usd_for_all is None:
        return f"The chance of one depends on how far the budget reaches. A loss of 0.25 {needed}"
    tasks = plural(outlook.tasks, "task")
    if outlook.tasks > plan.total_tasks:
        tasks = f"{plural(plan.total_tasks, 'task')}, run {outlook.tasks / plan.total_tasks:.1f} times each,"
    text = (
        f"With {tasks} the chance of one is {_percent(outlook.chance_if_equal)} if the arms are equal, and "
        f"{_percent(outlook.chance_if_large_loss)} if the treatment loses 0.25 (simulated, on pass/fail tasks). "
        f"Such a loss {needed}"
    )
    if outlook.usual_margin > margin and outlook.tasks:
        usual, best = (_rounded_up(reached) for reached in (outlook.usual_margin, outlook.best_margin))
        text += f" So few tasks usually reach a margin of {usual}"
        text += "." if best == usual else f", and {best} if all are ties."
    return text


def _margins(plan: ReplayPlan) -> list[Block]:
    """Once money is spent, the margin can no longer be chosen."""
    costs = [cost for cost in plan.margins if not plan.spent_usd or cost.margin == plan.replay.margin]
    if not costs:
        return []
    intro = f"What {'the first' if plan.replay.vary == ARM else 'a'} verdict usually takes, if the arms are equal:"
    notes = [] if plan.spent_usd else ["The margin is the loss of reward that you accept; --margin sets it."]
    if plan.saving_is_assumed and any(cost.repays_after for cost in costs):
        notes.append("A treatment of unknown cost is priced like the dearest arm, and taken to save half once in use.")
    if any((cost.turns or math.inf) > plan.total_tasks * plan.replay.rounds for cost in costs):
        notes.append("With --repeats auto the tasks run again, as often as the budget allows.")
    headers = ("Margin", ">Rounds", ">Attempts", ">Cost", "Budget", "Repays itself after")
    table = Table(headers, [_margin_row(cost, plan) for cost in costs])
    return [Paragraph(intro), table, *([Paragraph(" ".join(notes), "quiet")] if notes else [])]


def _margin_row(cost: VerdictCost, plan: ReplayPlan) -> list[str]:
    margin = f"{cost.margin:.2f}" if round(cost.margin, 2) == cost.margin else f"{cost.margin:g}"
    margin += " (yours)" if cost.margin == plan.replay.margin else ""
    tasks = max(1, plan.total_tasks)
    if not cost.turns or not cost.attempts:
        return [margin, f"over {HORIZON / tasks:.1f}", *[NOTHING] * 4]
    budget = "reaches it" if cost.in_budget else "falls short"
    if cost.usd is None:
        budget = f"reaches it at {dollars(plan.budget_usd / cost.attempts)} an attempt"
    return [
        margin,
        f"{cost.turns / tasks:.1f}",
        f"{cost.attempts:,}",
        NOTHING if cost.usd is None else dollars(cost.usd),
        budget,
        plural(cost.repays_after, "session") if cost.repays_after else "never" if cost.usd else NOTHING,
    ]


def _rounded_up(margin: float) -> str:
    """Rounded down, it would be a margin that these tasks just fail to reach."""
    return f"{math.ceil(100 * margin) / 100:.2f}"


def _percent(chance: float) -> str:
    if chance < 0.01:
        return "under 1%"
    return "over 99%" if chance > 0.99 else f"about {chance:.0%}"


def _count(tasks: int | None, about: str = "about ") -> str:
    return f"over {HORIZON}" if tasks is None else f"{about}{tasks:,}"
