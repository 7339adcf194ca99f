"""One arm's sessions in a comparison, and the same sessions by task."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from effortgate.tracking.sessions.brief import SessionBrief

TASK = "task"
"""The tag that names a session's task."""
SHARED_TASKS = 0.8
"""Arms are compared by task where they share at least this much of each one's tasks."""


class ArmSessions(NamedTuple):
    name: str
    counted: Sequence[SessionBrief]
    """Each has a reward."""
    lost: int = 0
    """How many more were meant for this arm, but do not count: those with no reward, for example."""

    @property
    def lost_share(self) -> float:
        return self.lost / (self.lost + len(self.counted)) if self.lost else 0.0


class Tasks(NamedTuple):
    """Sessions by their task."""

    named: dict[str, list[SessionBrief]]
    unnamed: list[SessionBrief]
    """Those without a task. Each stands for a task that nothing else ran."""

    @classmethod
    def of(cls, sessions: Iterable[SessionBrief]) -> "Tasks":
        tasks = cls({}, [])
        for session in sessions:
            if task := session.tags.get(TASK):
                tasks.named.setdefault(task, []).append(session)
            else:
                tasks.unnamed.append(session)
        return tasks

    @property
    def size(self) -> int:
        return len(self.named) + len(self.unnamed)

    def shared_with(self, other: "Tasks") -> list[str]:
        return [task for task in self.named if task in other.named]

    def not_in(self, other: "Tasks") -> list[str]:
        return [task for task in self.named if task not in other.named]

    def are_from_one_list_with(self, other: "Tasks") -> bool:
        """Whether the arm with fewer tasks ran mostly those of the other."""
        return len(self.shared_with(other)) / min(self.size, other.size) >= SHARED_TASKS

    def can_pair_with(self, other: "Tasks") -> bool:
        shared = len(self.shared_with(other))
        return shared > 0 and shared / max(self.size, other.size) >= SHARED_TASKS

    def groups(self) -> list[list[SessionBrief]]:
        """The sessions of each task, named or not."""
        return [*self.named.values(), *([session] for session in self.unnamed)]


def can_pair(control: Iterable[SessionBrief], treatment: Iterable[SessionBrief]) -> bool:
    """Whether two arms' counted sessions share enough tasks to be compared by task."""
    return Tasks.of(control).can_pair_with(Tasks.of(treatment))
from effortgate.gates.means import OTHER_SESSIONS as OTHER_SESSIONS  # noqa  # FORWARD
