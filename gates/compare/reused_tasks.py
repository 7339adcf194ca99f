"""Task names that stand for several tasks, as when each dataset numbers its questions from 1."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from effortgate.gates.compare.grouping import Group
from effortgate.gates.readout.arm_sessions import TASK
from effortgate.tracking.basics.names import UNCATEGORIZED
from effortgate.tracking.sessions.brief import SessionBrief

_CATEGORY = "category"
_COLLECTION_TAGS = ("dataset", "benchmark", "suite", "subset")
"""Tags that say which collection of tasks a task is from."""


def tell_tasks_apart(groups: Iterable[Group], varied: str) -> list[str]:
    """Rename tasks so that none is paired with its namesake from another collection. Returns the warnings.

    Namesakes that every arm ran stay one task: they may be repeats, which must not count as independent.
    """
    warnings = {}
    for group in groups:
        for collection in (_CATEGORY, *_COLLECTION_TAGS):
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
