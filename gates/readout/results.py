"""What a gate reports."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from effortgate.experiments.definition import Cell
from effortgate.gates.grader.drift import Alarm
from effortgate.gates.readout.window import State
from effortgate.gates.stats.intervals import ALPHA, Verdict
from effortgate.tracking.basics.result import Result


class LookResult(Result):
    """The difference as one look found it, when the smaller arm had `n` sessions."""

    at: datetime
    planned: bool
    n: int
    difference: float
    low: float
    high: float


class CellResult(Result):
    """One treatment against the control in one cell. Before release it holds only counts."""

    model: str | None
    category: str
    control: str
    treatment: str
    n_control: int
    """Once released, the count at the look that stands."""
    n_treatment: int
    target: int | None = None
    """Before release: the count that each arm must reach."""
    mean_control: float | None = None
    mean_treatment: float | None = None
    difference: float | None = None
    """The treatment's mean reward less the control's."""
    low: float | None = None
    high: float | None = None
    cost_control: float | None = None
    """The mean cost of a session, in US dollars."""
    cost_treatment: float | None = None
    cost_ratio: float | None = None
    cost_ratio_low: float | None = None
    cost_ratio_high: float | None = None
    flagged_control: float | None = None
    """The share of the arm's sessions that the guard flagged."""
    flagged_treatment: float | None = None
    verdict: Verdict | None = None
    first_verdict: Verdict | None = None
    """The verdict first given, where late or corrected data has changed it."""
    reason: str | None = None
    """Why it is inconclusive."""
    sessions_needed: int | None = None
    """More sessions for each arm. 0 once decided; null where no planned look would be enough."""
    closed: bool = False
    """Whether it has had its last planned look."""
    one_look: bool = False
    """Whether it rests on a single look at all of its data, and not on the live gate's looks."""
    paired: bool = False
    """Whether the arms are compared by task."""
    n_tasks: int | None = None
    """Where they are: the tasks that both arms ran."""
    tasks_won: int | None = None
    """Those on which the treatment's mean reward is above the control's."""
    tasks_lost: int | None = None
    tasks_tied: int | None = None
    confidence: float | None = None
    """The level of this cell's intervals. It is above the readout's, which all looks and cells share."""
    break_even_usd: float | None = None
    """A cheaper treatment pays unless one failure costs more than this. Null if it is not cheaper or cannot lose."""
    looks: list[LookResult] = []  # noqa: RUF012

    @property
    def key(self) -> Cell:
        """The cell, which the results of all its treatments share."""
        return Cell(self.model, self.category)


class FirstGiven(Result):
    """A readout as it was first given."""

    at: datetime
    state: State
    digest: str
    summary: str
    verdicts: list[Verdict | None]
    """In the order of the cells."""
    rules: int = Field(1, exclude=True)
    """The version of the window's rules that gave it."""


class Readout(Result):
    """What an experiment lets you conclude."""

    experiment: str
    summary: str
    """The answer in a sentence."""
    state: State
    design: Literal["randomised", "observational"]
    retrospective: bool
    margin: float
    confidence: float = 1 - ALPHA
    """The chance that none of its verdicts is false, over all cells and looks."""
    opened_at: datetime | None
    released_at: datetime | None
    releases_by: datetime | None
    """While observing: when it releases even if the cells are not full."""
    extensions: int
    digest: str
    """A fingerprint of the rule, the counted sessions and the verdicts."""
    excluded: dict[str, int]
    excluded_by_arm: dict[str, dict[str, int]]
    """Under `unknown` are the sessions that belong to none of the arms."""
    cells: list[CellResult]
    alarms: list[Alarm]
    """Signs that the grader broke inside the window."""
    warnings: list[str]
    next_step: str
    first_given: FirstGiven | None
    """Set where late or corrected data has changed a released readout."""
    sessions_since_release: int = Field(0, exclude=True)
    """Kept out of the JSON, which later sessions must not alter."""
