"""A comparison's warnings: what to keep in mind before trusting it."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from effortgate.gates.compare.question import Question
from effortgate.gates.compare.results import ComparedCell
from effortgate.gates.compare.ways_forward import likely_task_column
from effortgate.gates.means import mean_cost
from effortgate.gates.readout.arm_sessions import SHARED_TASKS, TASK
from effortgate.gates.readout.cautions import about_crashes, about_journals, about_partial_costs
from effortgate.gates.readout.one_look import OneLook
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.sessions.brief import SessionBrief


def warnings(
    question: Question,
    cells: Sequence[ComparedCell],
    used: Sequence[SessionBrief],
    confounded: Mapping[str, Mapping[str, str]],
) -> list[str]:
    """`used` are the sessions in any cell, and `confounded` is that of a `Grouping`."""
    if not cells:
        return []
    return [
        *_about_arms(question, cells, confounded),
        *_about_tasks(cells, used),
        *_about_efforts(question, used),
        *about_journals([session.reward_source for session in used]),
        *about_crashes(used),
        *_about_costs(cells, used),
    ]


def _about_arms(
    question: Question, cells: Sequence[ComparedCell], confounded: Mapping[str, Mapping[str, str]]
) -> Iterator[str]:
    if question.control is None and question.vary != "effort":
        has_costs = any(cell.cost_control for cell in cells)
        rule = "the arm that costs most" if has_costs else "the first arm by name"
        yield f"The control is {rule}. --control names another."
    compared = {arm for cell in cells for arm in (cell.control, cell.treatment)}
    for dimension, value_of in confounded.items():
        values = {arm: value for arm, value in value_of.items() if arm in compared}
        if len(set(values.values())) > 1:
            listed = ", ".join(f"{arm}: {value}" for arm, value in values.items())
            yield f"The arms differ in {dimension} too ({listed}), so a difference may come from that."


def about_idle_arms(cells: Sequence[ComparedCell], looks: Sequence[OneLook]) -> Iterator[str]:
    """An arm whose every request was refused, as with a dead API key, looks like one that failed every task."""
    idle = []
    for cell, look in zip(cells, looks, strict=True):
        for name, arm, other in (
            (cell.control, look.control, look.treatment),
            (cell.treatment, look.treatment, look.control),
        ):
            if arm.mean_reward == 0 and not mean_cost(arm.sessions) and mean_cost(other.sessions):
                idle.append(name)
    if idle:
        yield f"Check that {', '.join(dict.fromkeys(idle))} really ran: no session has any reward or any cost."


def _about_tasks(cells: Sequence[ComparedCell], used: Sequence[SessionBrief]) -> Iterator[str]:
    if unpaired := [cell for cell in cells if not cell.paired and cell.difference is not None]:
        cause = f"the arms share under {SHARED_TASKS:.0%} of their tasks"
        if not any(TASK in session.tags for session in used):
            option = shlex.quote(f"task={likely_task_column(used) or 'NAME'}")
            cause = f"no session has a task (--column {option} reads it from a table)"
        yield (
            f"{_in_some(unpaired, cells)}{cause}, so they are compared within each category. "
            "The work may differ between the arms, and a difference may come from that."
        )
    if tied := [cell for cell in cells if cell.all_tied]:
        yield f"{_in_some(tied, cells)}every task tied: these tasks do not tell the arms apart."
    decided = [cell for cell in cells if cell.verdict != "inconclusive"]
    if uneven := [cell for cell in decided if cell.unshared_control or cell.unshared_treatment]:
        yield (
            f"{_in_some(uneven, cells)}tasks that only one arm ran are left out. "
            "The verdict holds even if the other arm failed them, but the figures then flatter that arm."
        )


def _in_some(some: Sequence[ComparedCell], cells: Sequence[ComparedCell]) -> str:
    """The opening of a sentence about these cells."""
    return "Here " if len(some) == len(cells) else f"In {len(some)} of {len(cells)} comparisons "


def _about_efforts(question: Question, used: Sequence[SessionBrief]) -> Iterator[str]:
    if question.vary == "effort":
        if hints := sum(session.effort_source == "hint" for session in used):
            yield (
                f"For {plural(hints, 'session')} the effort is only a hint: it was asked for, and nothing confirms "
                "that it ran. They are counted."
            )
        if mismatched := sum(session.effort_mismatch for session in used):
            yield f"{plural(mismatched, 'session')} ran another effort than selected; the one that ran counts."


def _about_costs(cells: Sequence[ComparedCell], used: Sequence[SessionBrief]) -> Iterator[str]:
    unknown = sum(session.cost_usd is None for session in used)
    if used and unknown == len(used):
        yield "No session's cost is known, so there is no cost ratio and no break-even."
    elif unknown:
        warning = f"The costs leave out {unknown:,} of {plural(len(used), 'session')}, whose cost is unknown."
        if any(cell.paired for cell in cells):
            warning += " A task with no cost on one arm is left out of the other arm's cost too."
        yield warning
    free = sum(session.cost_usd == 0 for session in used)
    if 0 < free < len(used) - unknown:
        yield (
            f"A cost of 0 is counted for {plural(free, 'session')}. If that stands for a cost that was not recorded, "
            "the cost ratio and the break-even are wrong: leave such cells empty."
        )
    yield from about_partial_costs(used)
