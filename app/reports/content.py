"""What an experiment's report says, apart from how it is drawn."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from effortgate.experiments.definition import Experiment
from effortgate.gates.arms import frontier
from effortgate.gates.readout import sentences
from effortgate.gates.readout.results import CellResult, Readout
from effortgate.reports.savings import savings_of
from effortgate.tracking.sessions.brief import SessionBrief

MOST_NAMED = 5
"""A headline names this many cells for each verdict, and counts the rest."""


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
    experiment: Experiment
    readout: Readout
    timeline: Sequence[tuple[datetime, str]]
    savings: Sequence[str]
    diffs: Path | None = None
    """The folder of a replay's diffs. Only a report that stays on this machine names it."""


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
        summary=_headline(experiment, readout),
        simulated=simulated,
        groups=_arms_by_cell(readout),
        experiment=experiment,
        readout=readout,
        timeline=_timeline(experiment, readout),
        savings=[saving.in_words for saving in savings_of(experiment, readout, sessions, now)],
    )


def _headline(experiment: Experiment, readout: Readout) -> str:
    """The readout's summary, but with the cells named where that only counts them."""
    if len(readout.cells) <= sentences.MAX_FINDINGS or any(
        cell.verdict is None or cell.paired for cell in readout.cells
    ):
        return readout.summary
    clauses = []
    for treatment in experiment.treatments:
        places: defaultdict[str, list[str]] = defaultdict(list)
        for cell in readout.cells:
            if cell.treatment == treatment:
                places[str(cell.verdict).replace("_", " ")].append(sentences.place(experiment, cell))
        verdicts = [f"{verdict} {_listed(where)}" for verdict, where in places.items()]
        clauses.append(f"{treatment} is {'; '.join(verdicts)}")
    return f"Against {experiment.control}, {'; '.join(clauses)}."


def _listed(places: Sequence[str]) -> str:
    """`for code, docs and triage`, from `for code`, `for docs` and `for triage`."""
    names = [places[0], *(place.removeprefix("for ") for place in places[1:MOST_NAMED])]
    if more := len(places) - len(names):
        names.append(f"{more:,} more")
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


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
