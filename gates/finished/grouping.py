"""Sorting sessions into groups that differ only in what varies, and each group's sessions into arms."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from effortgate.experiments.definition import ARM
from effortgate.gates.verdict.counting import OTHER_WORK, LeftOut, Question, Setup, place
from effortgate.gates.verdict.evidence import TASK
from effortgate.tracking.basics.names import UNCATEGORIZED, UNKNOWN, effort_order
from effortgate.tracking.sessions.brief import SessionBrief

_CATEGORY = "category"
_COLLECTION_TAGS = ("dataset", "benchmark", "suite", "subset")
"""Tags that say which collection of tasks a task is from."""


@dataclass
class Meant:
    """The sessions that were meant for one arm."""

    counted: list[SessionBrief] = field(default_factory=list)
    lost: list[SessionBrief] = field(default_factory=list)
    """Those that do not count. If one arm has more of them, its mean is biased."""

    def extend(self, other: "Meant") -> None:
        self.counted += other.counted
        self.lost += other.lost


Group = dict[str, Meant]
"""The arms that may be compared with each other, by name."""


class Grouping(NamedTuple):
    groups: dict[Setup, Group]
    confounded: dict[str, dict[str, str]]
    """For each dimension that is not meant to vary, but that no arm ran two of: each arm's value of it."""


def group_sessions(
    sessions: Iterable[SessionBrief], refused: Iterable[SessionBrief], question: Question, left_out: LeftOut
) -> Grouping:
    """No arm blends two harnesses, models or efforts. Sessions that do not count are added to `left_out`."""
    meant = _by_setup_and_arm(sessions, question, left_out)
    for key, found in _by_setup_and_arm(refused, question, left_out, lost_as="refused").items():
        meant.setdefault(key, Meant()).extend(found)
    if question.vary == ARM:
        return Grouping(_whole_arms(meant, question, left_out), {})
    fixed = _fixed_by_the_arm(meant, question)
    groups: dict[Setup, Group] = {}
    for (setup, arm), found in meant.items():
        groups.setdefault(_without(setup, [question.vary, *fixed]), {}).setdefault(arm, Meant()).extend(found)
    groups = {setup: groups[setup] for setup in sorted(groups, key=_order)}
    _charge_strays(groups, left_out)
    return Grouping(groups, fixed)


def _by_setup_and_arm(
    sessions: Iterable[SessionBrief], question: Question, left_out: LeftOut, lost_as: str | None = None
) -> dict[tuple[Setup, str], Meant]:
    meant: defaultdict[tuple[Setup, str], Meant] = defaultdict(Meant)
    for found in sessions:
        session, setup, arm, reason = place(found, question)
        is_elsewhere = (question.models and setup.model not in question.models) or question.effort not in (
            None,
            setup.effort,
        )
        if reason and (reason in OTHER_WORK or is_elsewhere):
            left_out.add(None, reason)
        elif reason := lost_as or reason:
            left_out.add(arm, reason)
            if arm is not None:
                meant[setup, arm].lost.append(session)
        elif arm is not None:
            meant[setup, arm].counted.append(session)
    return meant


def _whole_arms(meant: Mapping[tuple[Setup, str], Meant], question: Question, left_out: LeftOut) -> dict[Setup, Group]:
    """One group. Sessions too vague to be in any arm are losses of each arm that they could be in."""
    running = [(setup, name) for (setup, name), found in meant.items() if found.counted]
    group: Group = {}
    for (setup, name), found in sorted(meant.items(), key=lambda item: _order(item[0][0])):
        candidates = [(other, arm) for other, arm in running if other != setup and _could_be(setup, other)]
        if not candidates:
            group[name] = found
            continue
        missing = next(part for part in Setup._fields if getattr(setup, part) != getattr(candidates[0][0], part))
        left_out.add(name, f"unknown_{missing}", len(found.counted))
        for candidate in candidates:
            meant[candidate].lost += found.counted + found.lost
    harness = (
        None if question.many_harnesses or not running else next(filter(None, (s.harness for s, _ in running)), None)
    )
    return {Setup(harness, None, None): group} if group else {}


def _fixed_by_the_arm(meant: Mapping[tuple[Setup, str], Meant], question: Question) -> dict[str, dict[str, str]]:
    """The dimensions that come with the arm, as when each model ran in its maker's harness.

    Grouping by one would leave nothing to compare. Efforts are compared only within one model and harness.
    """
    if question.vary == "effort":
        return {}
    fixed = {}
    for dimension in Setup._fields:
        pairs = {(arm, getattr(setup, dimension) or UNKNOWN) for (setup, arm), found in meant.items() if found.counted}
        value_of = dict(sorted(pairs))
        if dimension != question.vary and len(value_of) == len(pairs) and len(set(value_of.values())) > 1:
            fixed[dimension] = value_of
    return fixed


def _charge_strays(groups: dict[Setup, Group], left_out: LeftOut) -> None:
    """Sessions too vague to be in any group, and too few to be one, are losses of each group that they could be in."""
    comparable = [setup for setup, group in groups.items() if sum(bool(arm.counted) for arm in group.values()) > 1]
    for vague in [setup for setup in groups if setup not in comparable]:
        candidates = [setup for setup in comparable if _could_be(vague, setup)]
        if not candidates:
            continue
        missing = next(name for name in Setup._fields if getattr(vague, name) != getattr(candidates[0], name))
        for arm, found in groups.pop(vague).items():
            left_out.add(arm, f"unknown_{missing}", len(found.counted))
            for setup in candidates:
                if arm in groups[setup]:
                    groups[setup][arm].lost += found.counted + found.lost


def _without(setup: Setup, dimensions: Collection[str]) -> Setup:
    return Setup(*(None if name in dimensions else value for name, value in zip(Setup._fields, setup, strict=True)))


def _could_be(vague: Setup, other: Setup) -> bool:
    """Whether the two agree wherever the vague one is known."""
    return all(value in (None, others) for value, others in zip(vague, other, strict=True))


def _order(setup: Setup) -> tuple[str, str, tuple[int, str]]:
    return setup.model or "", setup.harness or "", effort_order(setup.effort)


def tell_tasks_apart(groups: Iterable[Group], varied: str) -> list[str]:
    """Rename tasks so that none is paired with its namesake, as when each dataset numbers its questions from 1.

    Returns the warnings. Namesakes that every arm ran stay one task: they may be repeats, which must not count as
    independent.
    """
    warnings = {}
    for group in groups:
        tags = {name for arm in group.values() for session in arm.counted for name in session.tags}
        for collection in (_CATEGORY, *filter(tags.__contains__, _COLLECTION_TAGS)):
            if collection != varied and (example := _rename_unshared(group, collection)):
                warnings[collection] = (
                    f"Some task names, such as {example}, occur in more than one {collection}. They count as repeats "
                    f"of one task where every arm ran them, and otherwise as a task of that {collection} alone."
                )
    return list(warnings.values())


def _rename_unshared(group: Group, collection: str) -> str | None:
    """Returns a name that one arm ran in two collections. Without such a name, nothing changes."""
    run_by_arm = [_tasks_run(arm.counted, collection) for arm in group.values() if arm.counted]
    reused = min((task for run in run_by_arm for task, places in run.items() if len(places) > 1), default=None)
    if reused is None:
        return None
    for arm in group.values():
        for index, session in enumerate(arm.counted):
            task, place = session.tags.get(TASK), _place_of(session, collection)
            if task and place and any(place not in run.get(task, ()) for run in run_by_arm):
                arm.counted[index] = replace(session, tags={**session.tags, TASK: f"{task} ({place})"})
    return reused


def _tasks_run(sessions: Iterable[SessionBrief], collection: str) -> dict[str, set[str]]:
    places = defaultdict(set)
    for session in sessions:
        if (place := _place_of(session, collection)) and (task := session.tags.get(TASK)):
            places[task].add(place)
    return places


def _place_of(session: SessionBrief, collection: str) -> str | None:
    if collection == _CATEGORY:
        return None if session.category == UNCATEGORIZED else session.category
    return session.tags.get(collection)
