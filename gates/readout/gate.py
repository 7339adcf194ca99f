"""From an experiment and the sessions to its readout."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from effortgate.experiments.assignment import Assignment
from effortgate.experiments.definition import Experiment
from effortgate.gates.grader.drift import Alarm, alarms
from effortgate.gates.readout import sentences
from effortgate.gates.readout.attribution import Observation, gather
from effortgate.gates.readout.fingerprint import readout_digest
from effortgate.gates.readout.looks import Comparison, costs, look_share, rewards
from effortgate.gates.readout.results import CellResult, FirstGiven, LookResult, Readout
from effortgate.gates.readout.window import Window, replay
from effortgate.gates.stats import intervals
from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.sessions.brief import SessionBrief


def read_out(
    experiment: Experiment,
    rows: Sequence[SessionBrief],
    assignments: Mapping[str, Assignment],
    now: datetime,
    given: Mapping[int, FirstGiven] | None = None,
) -> Readout:
    """`rows` come in order of ending. `given` holds the readout first given at each number of extensions."""
    experiment = experiment.as_of(now)
    evidence = gather(experiment, rows, assignments, now)
    window = replay(experiment, evidence, now)
    until = min(window.cutoff or now, now)
    inside = [seen for seen in evidence.observations if seen.entered <= until < seen.back_at]
    counted = [seen for seen in inside if seen.reason is None]

    excluded = Counter(evidence.outside)
    by_arm = {UNKNOWN: Counter(evidence.outside)} if evidence.outside else {}
    for seen in inside:
        if seen.reason:
            excluded[seen.reason] += 1
            by_arm.setdefault(seen.arm or UNKNOWN, Counter())[seen.reason] += 1

    earlier = given or {}
    stage = max([window.stage, *earlier])  # corrected data may decide a cell before an extension that was read out
    cells = [
        _cell(experiment, window, index, until, _first_verdict(earlier, stage, index))
        for index in range(len(window.comparisons))
    ]
    fingerprint = readout_digest(experiment, counted, [cell.verdict for cell in cells])
    first = earlier.get(stage)
    first = first if first and first.digest != fingerprint else None
    randomised = all(seen.randomised for seen in counted) if counted else experiment.assigned_only
    raised = _alarms(rows, counted, window, until)
    return Readout(
        experiment=experiment.name,
        summary=sentences.summary(experiment, window, cells, dict(excluded)),
        state=window.state,
        design="randomised" if randomised else "observational",
        retrospective=experiment.since is not None,
        margin=experiment.margin,
        opened_at=window.opened_at,
        released_at=window.released_at,
        releases_by=window.cutoff if window.state == "observing" else None,
        extensions=window.stage,
        digest=fingerprint,
        excluded=dict(sorted(excluded.items())),
        excluded_by_arm={arm: dict(sorted(counts.items())) for arm, counts in sorted(by_arm.items())},
        cells=cells,
        alarms=raised,
        warnings=sentences.warnings(experiment, counted, cells, first, raised),
        next_step=sentences.next_step(experiment, window, cells, dict(excluded)),
        first_given=first,
        sessions_since_release=0
        if experiment.stopped_at
        else sum(s.reason is None for s in evidence.observations) - len(counted),
    )


def _first_verdict(earlier: Mapping[int, FirstGiven], stage: int, index: int) -> intervals.Verdict | None:
    """A decisive verdict stands across extensions. `inconclusive` stands only until the next."""
    verdicts = {number: first.verdicts[index] for number, first in sorted(earlier.items())}
    return next((verdict for verdict in verdicts.values() if verdict != "inconclusive"), verdicts.get(stage))


def _cell(
    experiment: Experiment, window: Window, index: int, until: datetime, first: intervals.Verdict | None
) -> CellResult:
    comparison = window.comparisons[index]
    look = comparison.looks[-1] if comparison.looks else None
    arms = (look.control, look.treatment) if look else comparison.counted(until)
    fields: dict[str, Any] = {}
    for name, arm in zip(("control", "treatment"), arms, strict=True):
        fields[f"n_{name}"] = len(arm)
        if arm:
            fields[f"flagged_{name}"] = sum(seen.row.flagged for seen in arm if seen.row) / len(arm)
        if arm and look:
            cost = costs(arm)
            fields |= {f"mean_{name}": rewards(arm).mean, f"cost_{name}": cost.mean if cost.n else None}
    if look is None:
        fields["target"] = window.targets.get(index, experiment.per_cell)
    elif look.interval:
        fields |= dict(zip(("difference", "low", "high"), look.interval, strict=True))
        if ratio := intervals.cost_ratio(costs(look.control), costs(look.treatment), look.p):
            fields |= dict(zip(("cost_ratio", "cost_ratio_low", "cost_ratio_high"), ratio, strict=True))
        fields["sessions_needed"] = _sessions_needed(experiment, comparison)
    return CellResult(
        model=comparison.cell.model,
        category=comparison.cell.category,
        control=experiment.control,
        treatment=comparison.treatment,
        verdict=comparison.verdict,
        first_verdict=first if first != comparison.verdict else None,
        reason=comparison.reason,
        closed=comparison.closed,
        looks=[
            LookResult(at=taken.at, planned=taken.planned, n=taken.n, difference=found[0], low=found[1], high=found[2])
            for taken in comparison.looks
            if (found := taken.interval)
        ],
        **fields,
    )


def _sessions_needed(experiment: Experiment, comparison: Comparison) -> int | None:
    look = comparison.looks[-1]
    if comparison.verdict != "inconclusive":
        return 0
    if comparison.objected:  # more of the same would not help
        return None
    p = look_share(experiment, planned=True)
    size = intervals.size_for_no_worse(
        rewards(look.control), rewards(look.treatment), look.n, experiment.per_cell, p, experiment.margin
    )
    return size and size - look.n


def _alarms(rows: Sequence[SessionBrief], counted: list[Observation], window: Window, until: datetime) -> list[Alarm]:
    categories = {seen.row.category for seen in counted if seen.row and seen.source == "journal"}
    if not categories or window.opened_at is None:
        return []
    history = [r for r in rows if r.category in categories and r.ended_at and r.ended_at <= until and not r.deleted]
    return [alarm for alarm in alarms(history) if alarm.raised_at >= window.opened_at]
