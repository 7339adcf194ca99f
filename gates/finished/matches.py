"""Which arm is set against which, and on which of their sessions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from effortgate.experiments.definition import ARM, POOLED
from effortgate.gates.finished.grouping import Group, Meant
from effortgate.gates.means import mean_cost
from effortgate.gates.stats.intervals import ALPHA
from effortgate.gates.verdict.counting import LeftOut, Question, Setup
from effortgate.gates.verdict.evidence import TASK, Arms, ArmSessions, Evidence, Tasks, Work
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.names import UNCATEGORIZED, effort_rank
from effortgate.tracking.sessions.brief import SessionBrief

MAX_LISTED = 20


class _Match(NamedTuple):
    setup: Setup
    category: str
    arms: Arms
    all_categories: Arms | None = None


def evidence_in(groups: Mapping[Setup, Group], question: Question, left_out: LeftOut) -> list[tuple[str, Evidence]]:
    """Each treatment against its control, with the category of their work. They share the chance of a false verdict.

    Sessions of arms that meet no other are added to `left_out`.
    """
    _refuse_absent_arms(groups, question)
    matches: list[_Match] = []
    for setup, group in groups.items():
        control = question.control or _default_control(group, question)
        names = question.treatments or _in_order(group, question)
        treatments = [name for name in names if name in group and name != control]
        if control not in group or not treatments:
            for name, meant in group.items():
                left_out.add(name, "nothing_to_compare", len(meant.counted))
            continue
        for name in group.keys() - {control, *treatments}:
            left_out.add(name, "other_arm", len(group[name].counted))
        for treatment in treatments:
            matches += _matches_of(setup, {name: group[name] for name in (control, treatment)})

    found = []
    for match in matches:
        work, alpha = _work_of(match, matches, question), ALPHA / len(matches)
        evidence = Evidence(*match.arms, "one_look", alpha, question.margin, work, all_categories=match.all_categories)
        found.append((match.category, evidence))
    return found


def _in_order(group: Group, question: Question) -> list[str]:
    if question.vary == ARM:
        return list(group)
    return sorted(group, key=effort_rank if question.vary == "effort" else str)


def _work_of(match: _Match, matches: Sequence[_Match], question: Question) -> Work:
    """The harness is named only where a model ran in two."""
    harness, model, effort = match.setup
    words = []
    if match.category != POOLED and any(other.category != UNCATEGORIZED for other in matches):
        words.append(f"for {match.category}")
    if model:
        words.append(f"on {model}")
    if effort:
        words.append(f"at {effort} effort")
    if harness and any(other.setup.model == model and other.setup.harness != harness for other in matches):
        words.append(f"in {harness}")
    categories = question.categories if match.category == POOLED else (match.category,)
    return Work(question.vary, harness, model, effort, categories, " ".join(words), None, question.many_harnesses)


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
        return max(names, key=effort_rank, default=None)
    return max(names, key=lambda name: mean_cost(group[name].counted) or 0.0, default=None)


def _matches_of(setup: Setup, pair: Mapping[str, Meant]) -> list[_Match]:
    """One match across categories if the arms ran the same tasks, and otherwise one in each category."""
    control, treatment = (meant.counted for meant in pair.values())
    of_control, of_treatment = ({session.category for session in arm} for arm in (control, treatment))
    shared, either = of_control & of_treatment, of_control | of_treatment
    if not shared or Tasks.of(control).can_pair_with(Tasks.of(treatment)):
        return [_Match(setup, min(either) if len(either) == 1 else POOLED, _arms(pair))]

    parts = {name: _by_category(meant) for name, meant in pair.items()}
    in_all = {name: Meant() for name in pair}
    for name, meant in in_all.items():
        for category in shared:
            meant.extend(parts[name][category])
    all_categories = _arms(in_all)
    return [
        _Match(setup, category, _arms({name: parts[name][category] for name in pair}), all_categories)
        for category in sorted(shared)
    ]


def _by_category(meant: Meant) -> dict[str, Meant]:
    parts: defaultdict[str, Meant] = defaultdict(Meant)
    for session in meant.counted:
        parts[session.category].counted.append(session)
    for session in meant.lost:
        parts[session.category].lost.append(session)
    return parts


def _arms(pair: Mapping[str, Meant]) -> Arms:
    """The control's and the treatment's sessions, each with its count of losses."""
    on_tasks = all(TASK in session.tags for meant in pair.values() for session in meant.counted)
    arms = []
    for name, meant in pair.items():
        not_attempts = sum(map(_is_ungraded_daily_work, meant.lost)) if on_tasks else 0
        arms.append(ArmSessions(name, meant.counted, len(meant.lost) - not_attempts))
    return arms[0], arms[1]


def _is_ungraded_daily_work(session: SessionBrief) -> bool:
    """Such a session was no attempt at a benchmark's task, so it is no loss to the benchmark."""
    return TASK not in session.tags and session.reward is None and session.status == "completed"
