"""What `gate`, `compare` and a replay report. A field that is excluded serves the pages, and is not in the JSON."""

from datetime import datetime
from pkgutil import resolve_name
from typing import Literal, NamedTuple

from pydantic import Field

from effortgate.experiments.definition import Cell
from effortgate.experiments.replay.history import StoppedBy
from effortgate.gates.grader.drift import Alarm
from effortgate.gates.stats.intervals import ALPHA, Interval, Verdict
from effortgate.gates.verdict.evidence import Earned, Work
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.wording import times

State = Literal["not_started", "observing", "conclusive", "inconclusive"]
ArmState = Literal["better", "no_worse", "worse", "no_saving", "not_tested", "undecided"]

WIDEST_COST_RANGE = 100
"""A cost ratio's interval is not shown if its high end is more than this many times its low end."""
TOO_FEW_COSTS = "too few for a range"


class LookResult(Result):
    """The difference as one look found it, when the smaller arm had `n` sessions, or in a replay after `n` turns."""

    at: datetime
    planned: bool
    n: int
    difference: float
    low: float
    high: float

    @classmethod
    def of(cls, at: datetime, planned: bool, n: int, interval: Interval) -> "LookResult":
        return cls(at=at, planned=planned, n=n, difference=interval.estimate, low=interval.low, high=interval.high)


class Staleness(NamedTuple):
    why: str
    """A clause, which names the work."""
    since: datetime
    retest: str
    """The command that tests again."""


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
    state: ArmState | None = None
    """In a replay: its verdict, or that it was left as it saves too little, was never reached, or is still open."""
    rounds: float | None = None
    """In a replay: how often it ran each of its tasks, on average."""
    low_like_these: float | None = None
    """After the first round `low` is about the replayed tasks. This is the same bound for other tasks like them."""
    put_off: int = 0
    """In a replay: the turns in which the control was not run, since the treatment had passed."""
    confidence: float | None = None
    """The level of this cell's intervals. It is above the readout's, which all looks and cells share."""
    break_even_usd: float | None = None
    """A cheaper treatment pays unless one failure costs more than this. Null if it is not cheaper or cannot lose."""
    looks: list[LookResult] = []  # noqa: RUF012
    work: Work = Field(default=Work(), exclude=True, repr=False)
    relative_cost: float | None = Field(default=None, exclude=True)
    """Its cost for each dollar of the control's, where a ladder knows that better than the two mean costs do."""
    objection: str | None = Field(default=None, exclude=True)
    """The name of the check that withheld its verdict."""
    unpriced_control: int = Field(default=0, exclude=True)
    """The sessions that the mean cost leaves out."""
    unpriced_treatment: int = Field(default=0, exclude=True)
    sessions_since: int = Field(default=0, exclude=True)
    """How many the smaller arm has gained since the look that stands, which an extension would count."""
    earned: list[Earned] = Field(default_factory=list, exclude=True, repr=False)
    """Once it has a verdict: the control's, and the treatment's."""
    stale: Staleness | None = Field(default=None, exclude=True)
    """Set once later sessions show that the verdicts on its work no longer hold."""
    client_change: str | None = Field(default=None, exclude=True)
    """Set where the advised arm now runs on another version of its client."""

    @property
    def key(self) -> Cell:
        """The cell, which the results of all its treatments share."""
        return Cell(self.model, self.category)

    @property
    def is_decided(self) -> bool:
        return self.verdict not in (None, "inconclusive")

    @property
    def is_left(self) -> bool:
        """Whether a search has ruled it out without a verdict."""
        return self.state in ("no_saving", "not_tested") and self.closed

    @property
    def all_tied(self) -> bool:
        """Whether it is one look at tasks of which none tells the arms apart."""
        return self.one_look and self.paired and self.tasks_tied == self.n_tasks

    def is_worse_within(self, margin: float) -> bool:
        """Whether it is worse, but by less than the margin."""
        return self.verdict == "worse" and self.low is not None and self.low > -margin

    @property
    def cost_range(self) -> tuple[float, float] | None:
        """The cost ratio's interval, unless it is too wide to say anything, as it is for a few sessions."""
        low, high = self.cost_ratio_low, self.cost_ratio_high
        return (low, high) if low and high and high / low <= WIDEST_COST_RANGE else None

    @property
    def cost_ratio_in_words(self) -> str | None:
        if not self.cost_ratio:
            return None
        if ends := self.cost_range:
            return f"{times(self.cost_ratio)}, from {times(ends[0])} to {times(ends[1])}"
        return f"{times(self.cost_ratio)}, {TOO_FEW_COSTS}"


class ComparedCell(CellResult):
    """One treatment against its control. It has a gate's fields, and the counts are of the sessions used."""

    harness: str | None = None
    """With `model` and `effort`, what both arms ran on. Each is null where it varies or is unknown."""
    effort: str | None = None
    unshared_control: int = 0
    """The arm's sessions that are left out because the other arm did not run their task."""
    unshared_treatment: int = 0


class Pick(Result):
    """The one arm to use. A part is null where the sessions do not state it."""

    harness: str | None
    model: str | None
    effort: str | None


class Guess(Result):
    """The arm that looks best where there is no verdict. Nothing acts on it."""

    arm: str
    failure_usd: float | None
    """The price of one failure at which `instead` would look best. Null if no price changes the guess."""
    instead: str | None
    instead_is_dearer: bool
    """Whether that is so above this price, or below it."""


class ClientSetting(Result):
    """A line for a client's settings, or a command. Show the `instruction`, and then the `line` as code."""

    arm: str
    """The advised arm, as `harness:model@effort`."""
    instruction: str
    """Where the line goes, and whether it reaches further than the advice."""
    line: str


class FirstGiven(Result):
    """A readout as it was first given."""

    at: datetime
    state: State
    digest: str
    summary: str
    verdicts: list[Verdict | None]
    """In the order of the cells."""
    rules: int = Field(default=1, exclude=True)
    """The version of the window's rules that gave it."""


class Readout(Result):
    """What an experiment lets you conclude. In a notebook it shows as a table."""

    experiment: str
    summary: str
    """The answer in a sentence."""
    state: State
    pick: Pick | None = None
    """Null where there is none, or categories disagree."""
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
    client_settings: list[ClientSetting] = []  # noqa: RUF012
    """The lines of a client's own settings that make the advice stick."""
    first_given: FirstGiven | None
    """Set where late or corrected data has changed a released readout."""
    stale: str | None = None
    """Why a verdict no longer holds. Its cells stay as they were given, but it advises nothing."""
    sessions_since_release: int = Field(default=0, exclude=True)
    """Kept out of the JSON, which later sessions must not alter."""
    next_step_since: str | None = Field(default=None, exclude=True)
    """The next step, where those later sessions change it."""

    @property
    def next_step_now(self) -> str:
        return self.next_step_since or self.next_step

    @property
    def advising_cells(self) -> list[CellResult]:
        return self.cells

    def _repr_html_(self) -> str:
        return str(resolve_name("effortgate.reports.result:to_notebook")(self))  # pages lie above this layer


class AttemptResult(Result):
    """How one arm did on one task, in one round."""

    arm: str
    repeat: int
    """The round, from 0."""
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
    """Whether it may have seen the solution. If so, it is lost."""
    why_lost: str | None = None
    """Why its check gave it no reward, or why it is lost for good."""
    discarded_changes: int = 0
    """The frozen files that it changed."""
    check_overran: bool = False
    """Whether its check ran out of time, and was run again."""


class TaskResult(Result):
    task: str
    attempts: list[AttemptResult]
    """By arm, the control first, and then by repeat. Those that are not back are missing."""


class ReplayReadout(Readout):
    """What a replay lets you conclude. A cell's `looks` give its interval after each turn."""

    spent_usd: float
    """Over all runs, with retries and killed attempts."""
    stopped_by: StoppedBy | None
    """Why it last stopped. Null while it runs, after SIGKILL, and once `extend` has given it new tasks."""
    total_tasks: int
    tasks_told_apart: int
    """Those on which the arms' rewards differ. With the next two, it goes by the attempts that count."""
    tasks_all_passed: int
    tasks_none_passed: int
    guess: Guess | None
    """Set where it has ended short of its verdicts."""
    dropped_tasks: list[str]
    """Those that failed before any agent started."""
    time_limit_hits: dict[str, int]
    """By arm."""
    cost_limit_hits: dict[str, int]
    denials: dict[str, int]
    """By arm: the uses of a tool that its client refused for lack of a permission."""
    discarded_changes: dict[str, int]
    """By arm, the attempts that changed a frozen file."""
    overrun_checks: dict[str, int]
    tasks: list[TaskResult]
    """The tasks on which anything is back, in their order."""


class Findings(Result):
    """What one look at finished sessions lets you conclude."""

    summary: str
    """The answer in a sentence."""
    state: Literal["conclusive", "inconclusive"]
    """Conclusive if every cell has a verdict."""
    pick: Pick | None
    """Null where there is none, or categories disagree."""
    vary: str
    margin: float
    confidence: float
    """The chance that none of its verdicts is false."""
    cells: list[ComparedCell]
    arm_cells: list[ComparedCell] = []  # noqa: RUF012
    """Where efforts vary and several models ran the same tasks: the whole arms' comparisons, which give the pick."""
    excluded: dict[str, int]
    """The sessions left out, by reason. One counts if any cell of its arm leaves out its task or category."""
    excluded_by_arm: dict[str, dict[str, int]]
    """Under `unknown` are the sessions that belong to none of the arms."""
    warnings: list[str]
    next_step: str
    client_settings: list[ClientSetting]
    """The lines of a client's own settings that make the advice stick."""

    @property
    def next_step_now(self) -> str:
        return self.next_step

    @property
    def advising_cells(self) -> list[ComparedCell]:
        return self.arm_cells or self.cells
