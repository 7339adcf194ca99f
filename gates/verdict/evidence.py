"""Two arms set against each other: all that the judge is told."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from effortgate.experiments.definition import ARM
from effortgate.gates.stats.betting import Bets, TaskDifference
from effortgate.gates.stats.intervals import Sample
from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.brief import SessionBrief

TASK = "task"
"""The tag that names a session's task."""
SHARED_TASKS = 0.8
"""Arms are compared by task where they share at least this much of each one's tasks."""

Rule = Literal["live", "one_look", "betting"]
"""One of a few planned looks at sessions that keep coming; the only look at finished ones; a look after every task."""


class Work(NamedTuple):
    """What a comparison is made on, and so where its verdict holds. Treatments with the same `Work` are rivals."""

    vary: str = "effort"
    harness: str | None = None
    """With `model` and `effort`, what both arms ran on. Each is None where it varies or is unknown."""
    model: str | None = None
    effort: str | None = None
    categories: tuple[str, ...] = ()
    """Empty for all."""
    place: str = ""
    """In words, such as `for triage on gpt-5.5`. Empty where there is no other work to tell it from."""
    replay_tasks: int | None = None
    """In a replay, how many tasks it has."""
    many_harnesses: bool = False
    """Where whole arms vary: whether their names start with a harness."""

    def arm(self, name: str) -> Arm:
        """The harness, model and effort that the control or a treatment stands for."""
        if self.vary == ARM:
            return Arm.parse(name if self.many_harnesses else f"{self.harness or UNKNOWN}:{name}")
        harness = name if self.vary == "harness" else self.harness
        model = name if self.vary == "model" else self.model
        return Arm(harness or UNKNOWN, model or UNKNOWN, name if self.vary == "effort" else self.effort)


class ArmSessions(NamedTuple):
    name: str
    counted: Sequence[SessionBrief]
    """Each has a reward."""
    lost: int = 0
    """How many more were meant for this arm, but do not count: those with no reward, for example."""

    @property
    def lost_share(self) -> float:
        return self.lost / (self.lost + len(self.counted)) if self.lost else 0.0


Arms = tuple[ArmSessions, ArmSessions]
"""The control and the treatment."""


class Pair(NamedTuple):
    """One turn of a replay: the attempts of both arms on a task. None is one that is lost for good, or put off."""

    task: str
    control: Sequence[SessionBrief | None]
    treatment: Sequence[SessionBrief | None]
    put_off: bool = False
    """Whether the control was not run, since the treatment had passed."""
    control_was_cut: bool = False
    """Whether a limit ended it early. Limits bind the dearer and slower arm first, and may not help its rival pass."""

    @property
    def difference(self) -> TaskDifference:
        control = [session.reward if session else None for session in self.control]
        treatment = [session.reward if session else None for session in self.treatment]
        graded = TaskDifference.of(control, treatment)
        return graded._replace(least=TaskDifference.of([None], treatment).least) if self.control_was_cut else graded

    @property
    def is_whole(self) -> bool:
        return None not in (*self.control, *self.treatment)


@dataclass(frozen=True)
class Evidence:
    control: ArmSessions
    treatment: ArmSessions
    rule: Rule
    alpha: float
    """The chance of a false verdict that this look may take."""
    margin: float
    work: Work = Work()  # noqa: RUF009
    pairs: Sequence[Pair] = ()
    """For `betting`: the same sessions by turn, in the order in which they count."""
    bets: Bets | None = None
    randomised: bool = False
    """Whether chance chose the arm of every counted session."""
    window: Arms | None = None
    """For `live`: the arms up to the end of the window, which may be later than this look."""
    assigned: tuple[int, int] = (0, 0)
    """For `live`: how many of those that count were assigned at random."""
    all_categories: Arms | None = None
    """Where each category is judged by itself: the arms over all of them."""

    @property
    def arms(self) -> Arms:
        return self.control, self.treatment


class Earned(NamedTuple):
    """What one arm earned in a comparison, which its later sessions are held to."""

    sample: Sample
    source: str | None
    categories: tuple[str, ...]
    client_version: str | None
    """That of its last session."""

    @classmethod
    def of(cls, rewards: Sequence[float], sessions: Sequence[SessionBrief]) -> "Earned":
        versions = (session.client_version for session in reversed(sessions) if session.client_version)
        categories = tuple(sorted({session.category for session in sessions}))
        return cls(
            Sample.of(rewards), sessions[0].reward_source if sessions else None, categories, next(versions, None)
        )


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

    def are_from_one_list_with(self, other: "Tasks") -> bool:
        """Whether the arm with fewer tasks ran mostly those of the other."""
        return len(self.shared_with(other)) / min(self.size, other.size) >= SHARED_TASKS

    def can_pair_with(self, other: "Tasks") -> bool:
        shared = len(self.shared_with(other))
        return shared > 0 and shared / max(self.size, other.size) >= SHARED_TASKS

    def groups(self) -> list[list[SessionBrief]]:
        """The sessions of each task, named or not."""
        return [*self.named.values(), *([session] for session in self.unnamed)]
