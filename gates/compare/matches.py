"""Which arm is set against which, and on which of their sessions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from effortgate.experiments.definition import POOLED
from effortgate.gates.compare.grouping import Attempts, Group, Setup
from effortgate.gates.compare.left_out import LeftOut
from effortgate.gates.compare.question import Question
from effortgate.gates.readout import validity
from effortgate.gates.readout.arm_sessions import TASK, ArmSessions, can_pair, mean_cost
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.names import EFFORT_LEVELS, effort_order
from effortgate.tracking.sessions.brief import SessionBrief

MAX_LISTED = 20


class Match(NamedTuple):
    """One treatment against its control. Each match becomes one cell of the result."""

    setup: Setup
    category: str
    control: ArmSessions
    treatment: ArmSessions
    objection: str | None = None
    """Why it can have no verdict, for a reason that its own sessions do not show."""


def find_matches(groups: Mapping[Setup, Group], question: Question, left_out: LeftOut) -> list[Match]:
    """Sessions that are in no match are added to `left_out`."""
    _refuse_absent_arms(groups, question)
    matches: list[Match] = []
    for setup, group in groups.items():
        control = question.control or _default_control(group, question)
        names = question.treatments or sorted(group, key=_effort_rank if question.vary == "effort" else str)
        treatments = [name for name in names if name in group and name != control]
        if control not in group or not treatments:
            for name, attempts in group.items():
                left_out.add(name, "nothing_to_compare", len(attempts.counted))
            continue
        for name in group.keys() - {control, *treatments}:
            left_out.add(name, "other_arm", len(group[name].counted))
        for treatment in treatments:
            matches += _matches_of(setup, group, control, treatment)
    return matches


def _refuse_absent_arms(groups: Mapping[Setup, Group], question: Question) -> None:
    present = sorted({name for group in groups.values() for name in group})
    for name in (question.control, *question.treatments):
        if present and name is not None and name not in present:
            listed = ", ".join(present[:MAX_LISTED]) + (", ..." if len(present) > MAX_LISTED else "")
            raise InputError(f"no session has the {question.varied} {quoted(name)}; they have {listed}")


def _default_control(group: Group, question: Question) -> str | None:
    """The highest effort, or else the dearest arm. Never the best, since choosing by reward would bias the result."""
    names = sorted(name for name in group if name not in question.treatments)
    names = [name for name in names if group[name].counted] or names
    if question.vary == "effort":
        return max(names, key=_effort_rank, default=None)
    return max(names, key=lambda name: mean_cost(group[name].counted) or 0.0, default=None)


def _effort_rank(effort: str) -> tuple[int, float]:
    """From low to high. A number is a budget of tokens, and a word that is no known level cannot be placed."""
    if effort.isdecimal():
        return 2, float(effort)
    if effort not in EFFORT_LEVELS:
        return 1, 0
    return 0 if effort == "none" else 3, effort_order(effort)[0]


def _matches_of(setup: Setup, group: Group, control: str, treatment: str) -> Iterator[Match]:
    """One match across categories if the arms ran the same tasks, and otherwise one in each category."""
    whole = {name: group[name] for name in (control, treatment)}
    parts = {name: _by_category(attempts) for name, attempts in whole.items()}
    run_by_control, run_by_treatment = ({c for c, part in parts[name].items() if part.counted} for name in whole)
    shared = sorted(run_by_control & run_by_treatment)
    either = run_by_control | run_by_treatment

    if not shared or can_pair(whole[control].counted, whole[treatment].counted):
        match = Match(setup, min(either) if len(either) == 1 else POOLED, *_arms(whole))
        if run_by_control and run_by_treatment and not can_pair(match.control.counted, match.treatment.counted):
            match = match._replace(objection="the arms share no category, and too few tasks")
        yield match
        return

    # Losses that show over all categories may be too few to show in each.
    in_shared = {name: Attempts() for name in whole}
    for name, attempts in in_shared.items():
        for category in shared:
            attempts.extend(parts[name][category])
    objection = validity.uneven_losses(*_arms(in_shared))
    for category in shared:
        in_category = _arms({name: parts[name][category] for name in whole})
        yield Match(setup, category, in_category[0], in_category[1], objection)


def _by_category(attempts: Attempts) -> dict[str, Attempts]:
    parts: defaultdict[str, Attempts] = defaultdict(Attempts)
    for session in attempts.counted:
        parts[session.category].counted.append(session)
    for session in attempts.lost:
        parts[session.category].lost.append(session)
    return parts


def _arms(pair: Mapping[str, Attempts]) -> tuple[ArmSessions, ArmSessions]:
    """The control's and the treatment's sessions, each with its count of losses."""
    on_tasks = all(TASK in session.tags for attempts in pair.values() for session in attempts.counted)
    control, treatment = (
        ArmSessions(name, attempts.counted, sum(not (on_tasks and _is_ungraded_daily_work(s)) for s in attempts.lost))
        for name, attempts in pair.items()
    )
    return control, treatment


def _is_ungraded_daily_work(session: SessionBrief) -> bool:
    """Such a session was no attempt at a benchmark's task, so it is no loss to the benchmark."""
    return TASK not in session.tags and session.reward is None
