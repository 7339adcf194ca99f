"""One comparison's looks under the live rule, and the verdict that stands after them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from effortgate.experiments.definition import Cell, Experiment
from effortgate.gates.readout import validity
from effortgate.gates.readout.arm_sessions import ArmSessions
from effortgate.gates.readout.attribution import LOSSES, Observation
from effortgate.gates.readout.one_look import OneLook, why_inconclusive
from effortgate.gates.stats import intervals
from effortgate.gates.stats.intervals import Interval, Sample, Verdict
from effortgate.tracking.basics.times import LATEST
from effortgate.tracking.sessions.brief import SessionBrief


class Look(NamedTuple):
    at: datetime
    planned: bool
    p: float
    """The share of the error budget that it spends."""
    control: list[Observation]
    treatment: list[Observation]
    interval: Interval | None
    verdict: Verdict

    @property
    def counts(self) -> tuple[int, int]:
        return len(self.control), len(self.treatment)

    @property
    def n(self) -> int:
        return min(self.counts)


@dataclass
class Comparison:
    """One treatment against the control in one cell."""

    cell: Cell
    treatment: str
    control_seen: list[Observation]
    """All of the control's observations, counted or not."""
    treatment_seen: list[Observation]
    planned_at: list[datetime] = field(default_factory=list)
    """The times of the planned looks that have been reached."""
    looks: list[Look] = field(default_factory=list)
    """The last is the one that stands."""
    one_look: OneLook | None = None
    """The single look at history that stands in their place, where they would have cut the arms unfairly."""
    unfair: str | None = None
    """Why they would have."""
    verdict: Verdict | None = None
    reason: str | None = None
    """Why it is inconclusive."""
    objected: bool = False
    """Whether that is because the arms cannot be compared."""
    closed: bool = False
    """Whether it has had its last planned look."""

    def counted(self, until: datetime) -> tuple[list[Observation], list[Observation]]:
        """The control's and the treatment's observations that a look at this time counts."""
        control = [seen for seen in self.control_seen if seen.reason is None and seen.entered <= until]
        treatment = [seen for seen in self.treatment_seen if seen.reason is None and seen.entered <= until]
        return control, treatment

    @property
    def settled(self) -> bool:
        """Whether no extension can change it."""
        return self.closed or self.verdict not in (None, "inconclusive")

    def withhold(self, reason: str) -> None:
        """Withhold the verdict, because the arms cannot be compared."""
        self.verdict = "inconclusive"
        self.reason = reason
        self.objected = True

    def reopen(self) -> None:
        """Withdraw an inconclusive verdict while an extension is observing."""
        self.looks = []
        self.unfair = None
        self.verdict = None
        self.reason = None
        self.objected = False


def comparisons_of(experiment: Experiment, observations: Iterable[Observation]) -> list[Comparison]:
    """Every comparison of an experiment, before any look."""
    by_arm: dict[tuple[Cell | None, str | None], list[Observation]] = {}
    for seen in observations:
        by_arm.setdefault((seen.cell, seen.arm), []).append(seen)

    comparisons = []
    for cell in experiment.cells:
        control_seen = by_arm.get((cell, experiment.control), [])
        for treatment in experiment.treatments:
            comparison = Comparison(cell, treatment, control_seen, by_arm.get((cell, treatment), []))
            comparison.planned_at = _planned_times(comparison, experiment.per_cell)
            comparisons.append(comparison)
    return comparisons


def _planned_times(comparison: Comparison, per_cell: int) -> list[datetime]:
    """When the slower arm reached each planned size."""
    control, treatment = comparison.counted(LATEST)
    reached = [size for size in intervals.planned_sizes(per_cell) if size <= min(len(control), len(treatment))]
    return [max(control[size - 1].ended, treatment[size - 1].ended) for size in reached]


def comparison_alpha(experiment: Experiment) -> float:
    """The chance of a false verdict that each comparison may take."""
    return intervals.ALPHA / (len(experiment.cells) * len(experiment.treatments))


def look_share(experiment: Experiment, planned: bool) -> float:
    """The part of that chance which one look spends."""
    return comparison_alpha(experiment) * (intervals.PLANNED_SHARE if planned else intervals.UNPLANNED_SHARE)


def decide(experiment: Experiment, comparison: Comparison, opened_at: datetime, cutoff: datetime) -> None:
    """Take the comparison's looks up to the cutoff, and set its verdict."""
    planned_times = [at for at in comparison.planned_at if at <= cutoff]
    comparison.closed = len(planned_times) == len(intervals.LOOK_MULTIPLES)
    comparison.looks = _take_looks(experiment, comparison, planned_times, cutoff)
    standing = comparison.looks[-1]

    objection = _objection(experiment, comparison, opened_at, cutoff)
    comparison.objected = objection is not None
    comparison.verdict = "inconclusive" if objection else standing.verdict
    comparison.reason = None
    if comparison.verdict == "inconclusive":
        control = arm_sessions(experiment.control, standing.control)
        treatment = arm_sessions(comparison.treatment, standing.treatment)
        comparison.reason = why_inconclusive(control, treatment, standing.interval, objection, experiment.margin)


def _take_looks(
    experiment: Experiment, comparison: Comparison, planned_times: list[datetime], cutoff: datetime
) -> list[Look]:
    """The planned looks up to the first verdict. Without one, also an unplanned look at any sessions since."""
    looks = []
    for at in dict.fromkeys(planned_times):  # sizes that were reached at one moment make one look
        looks.append(_look(experiment, comparison, at, planned=True))
        if looks[-1].verdict != "inconclusive":
            return looks
    if not comparison.closed:
        unplanned = _look(experiment, comparison, cutoff, planned=False)
        if not looks or unplanned.counts != looks[-1].counts:
            looks.append(unplanned)
    return looks


def _look(experiment: Experiment, comparison: Comparison, at: datetime, planned: bool) -> Look:
    control, treatment = comparison.counted(at)
    p = look_share(experiment, planned)
    if min(len(control), len(treatment)) < 2:
        return Look(at, planned, p, control, treatment, None, "inconclusive")
    interval, verdict = intervals.compare(rewards(control), rewards(treatment), p, experiment.margin)
    return Look(at, planned, p, control, treatment, interval, verdict)


def _objection(experiment: Experiment, comparison: Comparison, opened_at: datetime, cutoff: datetime) -> str | None:
    """Why the comparison must stay inconclusive, judged on each arm's sessions inside the window, counted or not."""
    looked_at = comparison.looks[-1].at

    def inside_window(arm: list[Observation]) -> list[Observation]:
        return [seen for seen in arm if opened_at <= seen.ended and seen.entered <= cutoff and seen.back_at > looked_at]

    control_seen = inside_window(comparison.control_seen)
    treatment_seen = inside_window(comparison.treatment_seen)
    control = arm_sessions(experiment.control, control_seen)
    treatment = arm_sessions(comparison.treatment, treatment_seen)
    return (
        validity.uneven_losses(control, treatment)
        or validity.mixed_reward_sources(control, treatment)
        or validity.different_category_mixes(control, treatment)
        or validity.uneven_sample_ratio(_count_randomised(control_seen), _count_randomised(treatment_seen))
    )


def _count_randomised(arm: list[Observation]) -> int:
    return sum(seen.randomised for seen in arm if seen.reason is None)


def arm_sessions(name: str, arm: Sequence[Observation]) -> ArmSessions:
    """An arm's counted sessions, each with the reward that the experiment counts, and its number of losses."""
    counted = [_as_counted(seen.session, seen) for seen in arm if seen.reason is None and seen.session]
    return ArmSessions(name, counted, lost=sum(seen.reason in LOSSES for seen in arm))


def _as_counted(session: SessionBrief, seen: Observation) -> SessionBrief:
    if seen.source == session.reward_source:
        return session
    return replace(session, reward=seen.reward, reward_source=seen.source)


def rewards(arm: Sequence[Observation]) -> Sample:
    return Sample.of([seen.reward for seen in arm])


def costs(arm: Sequence[Observation]) -> Sample:
    """The costs that are known."""
    return Sample.of([seen.session.cost_usd for seen in arm if seen.session and seen.session.cost_usd is not None])
