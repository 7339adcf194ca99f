"""Which arm is set against which, and on which of their sessions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from effortgate.experiments.definition import POOLED
from effortgate.gates.compare.grouping import Attempts, Group, Setup
from effortgate.gates.compare.left_out import LeftOut
from effortgate.gates.compare.question import Question
from effortgate.gates.means import mean_cost
from effortgate.gates.readout import validity
from effortgate.gates.readout.arm_sessions import TASK, ArmSessions, can_pair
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


def _matches_of(setup: Setup, group: Group, control: str, treatment: str) -> list[Match]:
    """One match across categories if the arms ran the same tasks, and otherwise one in each category."""
    whole = {name: group[name] for name in (control, treatment)}
    run_by_control = {session.category for session in group[control].counted}
    run_by_treatment = {session.category for session in group[treatment].counted}
    run_by_either = run_by_control | run_by_treatment
    overall = min(run_by_either) if len(run_by_either) == 1 else POOLED

    if not run_by_control or not run_by_treatment or can_pair(group[control].counted, group[treatment].counted):
        return [Match(setup, overall, *_arms(whole))]
    if shared := run_by_control & run_by_treatment:
        return _matches_by_category(setup, whole, sorted(shared))
    return [Match(setup, overall, *_arms(whole), objection="the arms share no category, and too few tasks")]


def _matches_by_category(setup: Setup, pair: Mapping[str, Attempts], categories: Sequence[str]) -> list[Match]:
    parts = {name: _by_category(attempts) for name, attempts in pair.items()}
    # Losses that show over all of the categories may be too few to show in each.
    in_all = {name: Attempts() for name in pair}
    for name, attempts in in_all.items():
        for category in categories:
            attempts.extend(parts[name][category])
    objection = validity.uneven_losses(*_arms(in_all))
    return [
        Match(setup, category, *_arms({name: parts[name][category] for name in pair}), objection=objection)
        for category in categories
    ]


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
    arms = []
    for name, attempts in pair.items():
        not_attempts = sum(map(_is_ungraded_daily_work, attempts.lost)) if on_tasks else 0
        arms.append(ArmSessions(name, attempts.counted, len(attempts.lost) - not_attempts))
    return arms[0], arms[1]


def _is_ungraded_daily_work(session: SessionBrief) -> bool:
    """Such a session was no attempt at a benchmark's task, so it is no loss to the benchmark."""
    return TASK not in session.tags and session.reward is None and session.status == "completed"
