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


def _points(arms: Sequence[tuple[str, int, float, float | None]]) -> list[Point]:
    unbeaten = frontier([(cost, reward) for _, _, reward, cost in arms if cost is not None])
    return [Point(*arm, unbeaten=(arm[3], arm[2]) in unbeaten) for arm in arms]


def cell_name(cell: CellResult) -> str:
    return " · ".join(part for part in (cell.category, cell.model) if part)


def experiment_page(
    experiment: Experiment, readout: Readout, rows: Sequence[SessionBrief], now: datetime, simulated: bool
) -> Page:
    groups: dict[str, dict[str, tuple[str, int, float, float | None]]] = {}
    for cell in readout.cells:
        for arm, n, reward, cost in (
            (cell.control, cell.n_control, cell.mean_control, cell.cost_control),
            (cell.treatment, cell.n_treatment, cell.mean_treatment, cell.cost_treatment),
        ):
            if reward is not None:  # treatments may stand at different looks, so show the control at the latest
                group = groups.setdefault(cell_name(cell), {})
                group[arm] = max(
                    group.get(arm, (arm, 0, 0.0, None)), (arm, n, reward, cost), key=lambda found: found[1]
                )

    events = [(experiment.started_at, "Defined"), *((at, "Extended") for at in experiment.extensions)]
    for at, what in (
        (readout.opened_at, "First attributable session: the window opens"),
        (experiment.stopped_at, "Stopped"),
        (readout.released_at, "Released"),
        (readout.releases_by, "Releases at the latest"),
    ):
        events += [(at, what)] if at else []
    return Page(
        f"Experiment {experiment.name}",
        readout.summary,
        simulated,
        [(name, _points(list(arms.values()))) for name, arms in groups.items()],
        experiment,
        readout,
        sorted(events, key=lambda event: event[0]),
        _savings(experiment, readout, rows, now),
    )


NOT_MOVED = ("infra_failure", "other_arm", "other_effort")
"""Sessions that a switch between the experiment's arms would save nothing on."""


def _savings(experiment: Experiment, readout: Readout, rows: Sequence[SessionBrief], now: datetime) -> list[str]:
    """What moving a cell's work to a treatment that won would save, if the work goes on at its recent rate."""
    winners = sentences.recommended(readout.cells)
    if not winners:
        return []
    everything = experiment.model_copy(
        update={"since": datetime.min.replace(tzinfo=now.tzinfo), "assigned_only": False}
    )
    seen = gather(everything, [row for row in rows if not row.deleted], {}, now).observations
    found = []
    for cell in winners:
        if cell.cost_control is None or cell.cost_treatment is None:
            continue
        work = [s.row for s in seen if s.row and s.cell == (cell.model, cell.category) and s.reason not in NOT_MOVED]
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
    readouts: Sequence[Readout], rows: Sequence[SessionBrief], settings: Settings, simulated: bool
) -> Page:
    arms = summarise(rows, settings, {row.category for row in rows}, default_efforts=True)
    with_efforts = {(arm.category, arm.harness, arm.model) for arm in arms if arm.effort}
    groups: dict[str, list[tuple[str, int, float, float | None]]] = {}
    for arm in arms:
        if arm.mean_reward is not None and (arm.effort or (arm.category, arm.harness, arm.model) not in with_efforts):
            label = arm.arm if arm.effort else f"{arm.arm} (effort unknown)"
            groups.setdefault(arm.category or "", []).append((label, arm.n, arm.mean_reward, arm.mean_cost_usd))
    conclusive = sum(readout.state == "conclusive" for readout in readouts)
    rewarded = sum(row.reward is not None for row in rows)
    summary = (
        f"{conclusive} of {plural(len(readouts), 'experiment')} reached a conclusive verdict"
        if readouts
        else "No experiment has been started, so nothing here is a verdict"
    )
    summary += f"; {rewarded:,} of {plural(len(rows), 'session')} have a reward."
    return Page(
        "All arms and gates",
        summary,
        simulated,
        [(name, _points(found)) for name, found in groups.items()],
        gates=readouts,
    )
