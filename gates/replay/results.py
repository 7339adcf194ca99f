"""What a replay reports, beyond what every gate does."""

from effortgate.experiments.replay.history import StoppedBy
from effortgate.gates.readout.results import Readout
from effortgate.tracking.basics.result import Result


class AttemptResult(Result):
    """How one arm did on one task, in one repeat."""

    arm: str
    repeat: int
    reward: float | None
    """Null if it is lost for good."""
    counted: bool
    """Whether a verdict or an interval rests on it. One that came back after the verdict is only spending."""
    attempt: str | None = None
    """The attempt's id, which names its diff."""
    session_id: str | None = None
    cost_usd: float | None = None
    limit: str | None = None
    """`time` or `cost`, if it hit that limit."""
    reached_checkout: bool = False
    """Whether it reached into the original checkout, where the solution lies."""


class TaskResult(Result):
    task: str
    attempts: list[AttemptResult]
    """By arm, the control first, and then by repeat. Those that are not back are missing."""


class ReplayReadout(Readout):
    """What a replay lets you conclude. A cell's `looks` give its interval after each task, with `n` in tasks."""

    spent_usd: float
    """Over all runs, with retries and killed attempts."""
    stopped_by: StoppedBy | None
    """Why it last stopped. Null while it runs, after SIGKILL, and once `extend` has given it new tasks."""
    total_tasks: int
    dropped_tasks: list[str]
    """Those that failed before any agent started."""
    time_limit_hits: dict[str, int]
    """By arm."""
    cost_limit_hits: dict[str, int]
    tasks: list[TaskResult]
    """The tasks on which anything is back, in their order."""
