"""What a gate reports."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from effortgate.gates.grader.drift import Alarm
from effortgate.gates.readout.window import State
from effortgate.gates.stats.intervals import Verdict
from effortgate.tracking.basics.result import Result

READOUT = "readout"
"""The kind of event that keeps a readout as it was first given."""


class LookResult(Result):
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
    looks: list[LookResult] = []  # noqa: RUF012


class FirstGiven(Result):
    """A readout as it was first given."""

    at: datetime
    state: State
    digest: str
    summary: str
    verdicts: list[Verdict | None]
    """In the order of the cells."""


class Readout(Result):
    experiment: str
    summary: str
    """The answer in a sentence."""
    state: State
    design: Literal["randomised", "observational"]
    retrospective: bool
    margin: float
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
