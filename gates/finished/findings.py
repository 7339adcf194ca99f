"""From finished sessions to what `compare` finds."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from effortgate.experiments.definition import ARM
from effortgate.gates.finished.grouping import Group, group_sessions, tell_tasks_apart
from effortgate.gates.finished.matches import evidence_in
from effortgate.gates.finished.question import as_sessions_spell_it, way_to_a_comparison, way_to_a_reward
from effortgate.gates.stats.intervals import ALPHA
from effortgate.gates.verdict import cautions, wording
from effortgate.gates.verdict.advice import advise, pick_of, sections
from effortgate.gates.verdict.client_settings import client_settings
from effortgate.gates.verdict.counting import LeftOut, Question, Setup
from effortgate.gates.verdict.evidence import SHARED_TASKS, TASK
from effortgate.gates.verdict.judge import Ruling, cell_result, judge
from effortgate.gates.verdict.results import ComparedCell, Findings
from effortgate.gates.verdict.task_columns import likely_task_column
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.reasons import in_words

ONE_LOOK = (
    "This is one look at finished data. Repeating it as the data grows gives false verdicts: "
    "that needs an experiment (`effortgate experiment start`)."
)


def findings_in(sessions: Sequence[SessionBrief], question: Question, refused: Sequence[SessionBrief] = ()) -> Findings:
    """What `compare` answers. Where several models ran the same tasks, one whole arm is advised for all of them.

    Advice for each model by itself could name an arm that another model beats on both cost and reward.
    """
    findings = compare_sessions(sessions, question, refused)
    is_plain = question.vary == "effort" and not (question.control or question.treatments)
    if not is_plain or len({session.model for session in sessions if TASK in session.tags}) < 2:
        return findings
    whole = compare_sessions(sessions, replace(question, vary=ARM), refused)
    arms = [cell.work.arm(name) for cell in whole.cells for name in (cell.control, cell.treatment)]
    on_the_same_tasks = len(sections(whole.cells)) == 1 and all(cell.paired for cell in whole.cells)
    if whole.pick is None or not on_the_same_tasks or len({arm.model for arm in arms}) < 2:
        return findings
    answer = {name: getattr(whole, name) for name in ("summary", "pick", "next_step", "client_settings")}
    if not findings.cells:
        answer |= {name: getattr(whole, name) for name in ("state", "excluded", "excluded_by_arm", "warnings")}
    return findings.model_copy(update=answer | {"arm_cells": whole.cells})


def compare_sessions(
    sessions: Sequence[SessionBrief], question: Question, refused: Sequence[SessionBrief] = ()
) -> Findings:
    """Take one look at all of these sessions. `refused` are those of faulty rows: each is its arm's loss.

    Example:
        compare_sessions(sessions, Question(control="high")).cells[0].verdict
    """
    question = as_sessions_spell_it(question, sessions)
    has_no_reward = bool(sessions) and all(session.reward is None for session in sessions)
    left_out = LeftOut()
    groups, confounded = group_sessions(sessions, refused, question, left_out)
    about_task_names = tell_tasks_apart(groups.values(), question.varied)
    found = [] if has_no_reward else evidence_in(groups, question, left_out)
    rulings = [judge(evidence) for _, evidence in found]
    cells = [_cell(ruling, category) for ruling, (category, _) in zip(rulings, found, strict=True)]
    _count_unshared(groups, rulings, left_out)

    if cells:
        summary, next_step = wording.summary(cells, question.margin) + ".", _next_step(cells)
    elif has_no_reward:
        summary = f"Nothing to compare: there is no reward in {plural(len(sessions), 'session')}."
        next_step = way_to_a_reward(sessions)
    else:
        summary, next_step = _why_nothing(question, left_out), way_to_a_comparison(sessions, question)
    return Findings(
        summary=summary,
        state="conclusive" if cells and all(cell.is_decided for cell in cells) else "inconclusive",
        pick=pick_of(advise(cells)),
        vary=question.vary,
        margin=question.margin,
        confidence=1 - ALPHA,
        cells=cells,
        excluded=left_out.by_reason(),
        excluded_by_arm=left_out.by_arm(),
        warnings=[*(_warnings(question, rulings, cells, confounded) if cells else ()), *about_task_names],
        next_step=next_step,
        client_settings=client_settings(advise(cells)),
    )


def _cell(ruling: Ruling, category: str) -> ComparedCell:
    evidence, cell = ruling.evidence, cell_result(ruling, category)
    return ComparedCell(
        **dict(cell),
        harness=evidence.work.harness,
        effort=evidence.work.effort,
        unshared_control=len(evidence.control.counted) - cell.n_control,
        unshared_treatment=len(evidence.treatment.counted) - cell.n_treatment,
    )


def _count_unshared(groups: Mapping[Setup, Group], rulings: Sequence[Ruling], left_out: LeftOut) -> None:
    """Count the sessions that the other arm has nothing to set against. A control's counts once for all treatments."""
    offered: dict[tuple[Setup, str], set[int]] = {}
    unshared: dict[tuple[Setup, str], set[int]] = {}
    for evidence, estimate, *_ in rulings:
        work = evidence.work
        for arm, used in zip(evidence.arms, (estimate.control, estimate.treatment), strict=True):
            key = Setup(work.harness, work.model, work.effort), arm.name
            in_match = set(map(id, arm.counted))
            offered.setdefault(key, set()).update(in_match)
            if len(used.sessions) < len(arm.counted):
                unshared.setdefault(key, set()).update(in_match.difference(map(id, used.sessions)))
    for (setup, name), in_a_match in offered.items():
        left_out.add(name, "unshared_task", len(unshared.get((setup, name), ())))
        left_out.add(name, "unshared_category", len(groups[setup][name].counted) - len(in_a_match))


def _why_nothing(question: Question, left_out: LeftOut) -> str:
    if excluded := left_out.by_reason():
        return f"Nothing to compare: no two arms differ only in {question.varied}. Left out: {in_words(excluded)}."
    return "Nothing to compare: there are no sessions."


def _next_step(cells: Sequence[ComparedCell]) -> str:
    steps = wording.what_to_use(cells)
    undecided = [cell for one in advise(cells) for cell in one.open] if cells[0].work.vary == ARM and steps else cells
    if any(not cell.is_decided and cell.break_even_usd for cell in undecided):
        steps.append("Without a verdict, a cheaper arm still pays if a failure costs you less than its break-even.")
    if cells[0].work.vary == "model" and len({cell.effort for cell in cells}) > 1:
        steps.append("For one pick among all models and efforts, give --vary arm.")
    return " ".join([*steps, ONE_LOOK])


def _warnings(
    question: Question,
    rulings: Sequence[Ruling],
    cells: Sequence[ComparedCell],
    confounded: Mapping[str, Mapping[str, str]],
) -> Iterator[str]:
    arms = (arm for ruling in rulings for arm in (ruling.estimate.control, ruling.estimate.treatment))
    used = list({id(session): session for arm in arms for session in arm.sessions}.values())
    yield from cautions.about_idle_arms(rulings)
    yield from _about_arms(question, cells, confounded)
    yield from _about_tasks(cells, used)
    if question.vary == "effort":
        yield from cautions.about_efforts(used, counts_hints=True)
    yield from cautions.about_rewards(used)
    yield from cautions.about_changed_tests(
        (arm.name, session)
        for ruling in rulings
        for arm, part in zip(ruling.evidence.arms, (ruling.estimate.control, ruling.estimate.treatment), strict=True)
        for session in part.sessions
    )
    yield from cautions.about_costs(used, by_task=any(cell.paired for cell in cells))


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
    decided = [cell for cell in cells if cell.is_decided]
    if uneven := [cell for cell in decided if cell.unshared_control or cell.unshared_treatment]:
        yield (
            f"{_in_some(uneven, cells)}tasks that only one arm ran are left out. "
            "The verdict holds even if the other arm failed them, but the figures then flatter that arm."
        )


def _in_some(some: Sequence[ComparedCell], cells: Sequence[ComparedCell]) -> str:
    """The opening of a sentence about these cells."""
    return "Here " if len(some) == len(cells) else f"In {len(some)} of {len(cells)} comparisons "
