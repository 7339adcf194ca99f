"""What a report says, apart from how it is drawn."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from effortgate.experiments.definition import Experiment
from effortgate.gates.readout import sentences
from effortgate.gates.readout.arm_table import frontier, summarise
from effortgate.gates.readout.attribution import gather
from effortgate.gates.readout.planning import RECENT_DAYS, daily_rate
from effortgate.gates.readout.results import CellResult, Readout
from effortgate.tracking.basics.wording import dollars, plural
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.settings import Settings

MONTH_DAYS = 30


class Point(NamedTuple):
    """An arm, placed by its mean reward and mean cost."""

    label: str
    n: int
    reward: float
    cost: float | None
    unbeaten: bool
    """Whether no other arm in its group has both a higher reward and a lower cost."""


class Page(NamedTuple):
    """All that a report's templates show."""

    title: str
    summary: str
    simulated: bool
    groups: list[tuple[str, list[Point]]]
    """Arms that did the same kind of work, and so can be compared."""
    experiment: Experiment | None = None
    readout: Readout | None = None
    timeline: Sequence[tuple[datetime, str]] = ()
    savings: Sequence[str] = ()
    gates: Sequence[Readout] = ()


class _Means(NamedTuple):
    label: str
    n: int
    reward: float
    cost: float | None


def _points(arms: Sequence[_Means]) -> list[Point]:
    unbeaten = frontier([(arm.cost, arm.reward) for arm in arms if arm.cost is not None])
    return [Point(*arm, unbeaten=(arm.cost, arm.reward) in unbeaten) for arm in arms]


def cell_name(cell: CellResult) -> str:
    return " · ".join(part for part in (cell.category, cell.model) if part)


def experiment_page(
    experiment: Experiment, readout: Readout, sessions: Sequence[SessionBrief], now: datetime, simulated: bool
) -> Page:
    """The report on one experiment."""
    return Page(
        title=f"Experiment {experiment.name}",
        summary=readout.summary,
        simulated=simulated,
        groups=_arms_by_cell(readout),
        experiment=experiment,
        readout=readout,
        timeline=_timeline(experiment, readout),
        savings=_savings(experiment, readout, sessions, now),
    )


def _arms_by_cell(readout: Readout) -> list[tuple[str, list[Point]]]:
    groups: dict[str, dict[str, _Means]] = {}
    for cell in readout.cells:
        for arm, n, reward, cost in (
            (cell.control, cell.n_control, cell.mean_control, cell.cost_control),
            (cell.treatment, cell.n_treatment, cell.mean_treatment, cell.cost_treatment),
        ):
            if reward is None:
                continue
            group = groups.setdefault(cell_name(cell), {})
            # Treatments may stand at different looks, so show the control at the latest.
            if arm not in group or n > group[arm].n:
                group[arm] = _Means(arm, n, reward, cost)
    return [(name, _points(list(arms.values()))) for name, arms in groups.items()]


def _timeline(experiment: Experiment, readout: Readout) -> list[tuple[datetime, str]]:
    milestones = [
        (experiment.started_at, "Defined"),
        *((at, "Extended") for at in experiment.extensions),
        (readout.opened_at, "First attributable session: the window opens"),
        (experiment.stopped_at, "Stopped"),
        (readout.released_at, "Released"),
        (readout.releases_by, "Releases at the latest"),
    ]
    dated = [(at, what) for at, what in milestones if at]
    return sorted(dated, key=lambda milestone: milestone[0])


NOT_MOVED = ("infra_failure", "other_arm", "other_effort")
"""Sessions that a switch between the experiment's arms would save nothing on."""


def _savings(experiment: Experiment, readout: Readout, sessions: Sequence[SessionBrief], now: datetime) -> list[str]:
    """What moving a cell's work to a treatment that won would save, if the work goes on at its recent rate."""
    winners = sentences.recommended(readout.cells)
    if not winners:
        return []
    everything = experiment.model_copy(
        update={"since": datetime.min.replace(tzinfo=now.tzinfo), "assigned_only": False}
    )
    seen = gather(everything, [session for session in sessions if not session.deleted], {}, now).observations
    found = []
    for cell in winners:
        if cell.cost_control is None or cell.cost_treatment is None:
            continue
        in_cell = [observed for observed in seen if observed.cell == (cell.model, cell.category)]
        work = [observed.row for observed in in_cell if observed.row and observed.reason not in NOT_MOVED]
        monthly = daily_rate(work, now) * MONTH_DAYS
        each = cell.cost_control - cell.cost_treatment
        switch = f"Running {cell.treatment} instead of {cell.control} {sentences.place(experiment, cell)}"
        verb = "saves" if each >= 0 else "costs an extra"
        if monthly:
            found.append(
                f"{switch} {verb} about {dollars(abs(each) * monthly)} a month: "
                f"{dollars(abs(each))} a session, at the recent rate of {monthly:,.0f} sessions a month."
            )
        else:
            found.append(f"{switch} {verb} {dollars(abs(each))} a session; none ran in the last {RECENT_DAYS} days.")
    return found


def overview_page(
    readouts: Sequence[Readout], sessions: Sequence[SessionBrief], settings: Settings, simulated: bool
) -> Page:
    arms = summarise(sessions, settings, {session.category for session in sessions}, default_efforts=True)
    with_efforts = {(arm.category, arm.harness, arm.model) for arm in arms if arm.effort}
    groups: dict[str, list[_Means]] = {}
    for arm in arms:
        if arm.mean_reward is not None and (arm.effort or (arm.category, arm.harness, arm.model) not in with_efforts):
            label = arm.arm if arm.effort else f"{arm.arm} (effort unknown)"
            groups.setdefault(arm.category or "", []).append(_Means(label, arm.n, arm.mean_reward, arm.mean_cost_usd))
    conclusive = sum(readout.state == "conclusive" for readout in readouts)
    rewarded = sum(session.reward is not None for session in sessions)
    summary = (
        f"{conclusive} of {plural(len(readouts), 'experiment')} reached a conclusive verdict"
        if readouts
        else "No experiment has been started, so nothing here is a verdict"
    )
    summary += f"; {rewarded:,} of {plural(len(sessions), 'session')} have a reward."
    return Page(
        "All arms and gates",
        summary,
        simulated,
        [(name, _points(found)) for name, found in groups.items()],
        gates=readouts,
    )
