"""Which of a table's columns may name its tasks, where none was read as the task. Columns are tags by now."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from effortgate.gates.stats.intervals import Sample
from effortgate.gates.stats.repeats import (
    Labelled,
    difference_follows_labels,
    drawn_alike,
    follow_a_plan,
    rewards_follow_labels,
)
from effortgate.tracking.sessions.brief import SessionBrief

FEWEST_TASKS = 5
"""A column with fewer values is more often a level or a language, of which each has many tasks."""

_TASK_WORDS = "task|problem|puzzle|question|instance|case|sample|example|item"
_LIKE_A_TASK = re.compile(rf"{_TASK_WORDS}|id$|^test([-_ ]?name)?$", re.I)
_NAMES_A_TASK = re.compile(rf"({_TASK_WORDS}|test)([-_ ]?(id|name|key|number|index))?", re.I)
"""Unlike `task_type` or `user_id`, which are worth a hint but not a verdict."""


def columns_of_repeats(control: Sequence[SessionBrief], treatment: Sequence[SessionBrief]) -> list[str]:
    """The columns under which these arms may repeat tasks, those that tell most apart first."""
    sizes = {name: len(found) for name, found in values_by_tag([*control, *treatment]).items()}
    found = []
    for name in sorted(sizes, key=lambda name: (-sizes[name], name)):
        arms = _by_value(control, name), _by_value(treatment, name)
        has_repeats = any(sample.n > 1 for arm in arms for sample in arm.values())
        if min(map(len, arms)) > 1 and has_repeats and (_NAMES_A_TASK.fullmatch(name) or _act_like_tasks(*arms)):
            found.append(name)
    return found


def likely_task_column(sessions: Sequence[SessionBrief]) -> str | None:
    """Among the tags that are named like a task, and whose values repeat, the one that tells most apart."""
    sizes = {name: len(found) for name, found in values_by_tag(sessions).items() if _LIKE_A_TASK.search(name)}
    repeating = [name for name, size in sizes.items() if 1 < size <= len(sessions) / 2]
    return max(repeating, key=sizes.__getitem__, default=None)


def values_by_tag(sessions: Iterable[SessionBrief]) -> dict[str, set[str]]:
    found = defaultdict(set)
    for session in sessions:
        for name, value in session.tags.items():
            found[name].add(value)
    return dict(found)


def _by_value(sessions: Iterable[SessionBrief], name: str) -> Labelled:
    rewards = defaultdict(list)
    for session in sessions:
        if name in session.tags:
            rewards[session.tags[name]].append(session.reward or 0.0)
    return {value: Sample.of(found) for value, found in rewards.items()}


def _act_like_tasks(control: Labelled, treatment: Labelled) -> bool:
    """Repeats of a task resemble each other. Where no reward varies, nothing shows that they do not."""
    are_many = max(len(control), len(treatment)) >= FEWEST_TASKS
    are_planned = follow_a_plan(control, treatment)
    if difference_follows_labels(control, treatment):
        return are_planned or (are_many and drawn_alike(control, treatment))
    if not (are_many and are_planned):
        return False
    return rewards_follow_labels(control, treatment) or (_never_varies(control) and _never_varies(treatment))


def _never_varies(arm: Labelled) -> bool:
    return len({sample.mean for sample in arm.values()}) == 1 and not any(sample.squares for sample in arm.values())
