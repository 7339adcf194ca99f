"""From an experiment and the sessions to its readout."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from effortgate.experiments.assignment import Assignment
from effortgate.experiments.definition import Cell, Experiment
from effortgate.gates.grader.drift import Alarm, alarms
from effortgate.gates.live.first_given import compare_with_first, first_verdict
from effortgate.gates.live.observations import Observation, Observed, gather
from effortgate.gates.live.window import Series, Window, look_share, window_of, work_of
from effortgate.gates.stats import intervals
from effortgate.gates.stats.intervals import Sample
from effortgate.gates.verdict import cautions, wording
from effortgate.gates.verdict.advice import advise, pick_of
from effortgate.gates.verdict.client_settings import client_settings
from effortgate.gates.verdict.counting import LeftOut
from effortgate.gates.verdict.evidence import Tasks
from effortgate.gates.verdict.judge import Ruling, cell_result, flagged_share
from effortgate.gates.verdict.objections import allowed_loss
from effortgate.gates.verdict.results import CellResult, FirstGiven, LookResult, Readout
from effortgate.gates.verdict.watching import Watch, watch_of, watched, why_stale
from effortgate.tracking.basics.times import LATEST, minute
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.reasons import in_words

MIN_EQUAL_REWARDS = 10
"""Before release, fewer equal rewards than this are no news."""
MANY_REPEATS = 2
"""From this many sessions a task on, an arm's sessions are a few tasks repeated."""


def read_out(
    experiment: Experiment,
    sessions: Sequence[SessionBrief],
    assignments: Mapping[str, Assignment],
    now: datetime,
    given: Mapping[int, FirstGiven] | None = None,
) -> Readout:
    """`sessions` come in order of ending. `given` holds the readout first given at each number of extensions."""
    given = given or {}
    experiment = experiment.as_of(now)
    observed = gather(experiment, sessions, assignments, now)
    window = window_of(experiment, observed, now)
    until = window.until(now)
    counted = observed.counted(until)
    left_out = _left_out(observed, until)

    stage = max([window.stage, *given])  # corrected data may decide a cell before an extension that was read out
    cells = [
        cell.model_copy(update={"first_verdict": first_verdict(given, stage, index, cell.verdict)})
        for index, cell in enumerate(_cells(experiment, window, until))
    ]
    cells = watched(experiment, cells, sessions, now)
    digest, changed_from, about_change = compare_with_first(experiment, observed, window, now, given.get(stage))
    raised = _alarms(sessions, counted, window, until)
    warnings = [
        *about_change,
        *dict.fromkeys(_warnings(experiment, window, counted, cells)),
        *(f"Grader alarm: {alarm.sentence} Run `effortgate audit`." for alarm in raised),
    ]
    later = 0 if experiment.stopped_at else sum(seen.reason is None for seen in observed.observations) - len(counted)
    return Readout(
        experiment=experiment.name,
        summary=_summary(experiment, window, cells, left_out.by_reason()),
        state=window.state,
        pick=pick_of(advise(cells)),
        design="randomised" if _is_randomised(experiment, counted) else "observational",
        retrospective=experiment.since is not None,
        margin=experiment.margin,
        opened_at=window.opened_at,
        released_at=window.released_at,
        releases_by=window.cutoff if window.state == "observing" else None,
        extensions=window.stage,
        digest=digest,
        excluded=left_out.by_reason(),
        excluded_by_arm=left_out.by_arm(),
        cells=cells,
        alarms=raised,
        warnings=warnings,
        next_step=_next_step(experiment, window, cells, observed, later=0),
        client_settings=client_settings(advise(cells)),
        first_given=changed_from,
        stale=why_stale(cells),
        sessions_since_release=later,
        next_step_since=_next_step(experiment, window, cells, observed, later) if later else None,
    )


class RoutingAdvice(NamedTuple):
    decided_at: datetime
    cell: Cell
    arm: str | None
    """None where the cell has a verdict, but no arm is advised."""


def advice_for_routing(
    experiment: Experiment, observed: Observed, window: Window, now: datetime
) -> list[RoutingAdvice]:
    """Routing follows only an experiment whose arms were all handed out at random.

    No extension changes a verdict, so a cell does not wait for the others.
    """
    until = window.until(now)
    decided_at: dict[Cell, datetime] = {}
    for series in window.series:
        if series.ruling and series.ruling.is_decided:
            looked_at = series.looks[-1].at if series.looks else until
            decided_at[series.cell] = max(looked_at, decided_at.get(series.cell, looked_at))
    if not decided_at or not _is_randomised(experiment, observed.counted(until)):
        return []
    advised = {one.cells[0].key: one.arm for one in advise(_cells(experiment, window, until))}
    return [RoutingAdvice(at, cell, advised[cell]) for cell, at in decided_at.items()]


def watches_for_routing(
    experiment: Experiment, window: Window, sessions: Sequence[SessionBrief], now: datetime
) -> list[tuple[Cell, Watch]]:
    """Routing heeds even an observational verdict, so far as to avoid an arm that it found worse."""
    advice = advise(_cells(experiment, window, window.until(now)))
    return [(one.cells[0].key, watch_of(experiment, one, sessions)) for one in advice]


def _is_randomised(experiment: Experiment, counted: Sequence[Observation]) -> bool:
    return all(seen.randomised for seen in counted) if counted else experiment.assigned_only


def _left_out(observed: Observed, until: datetime) -> LeftOut:
    left_out = LeftOut()
    for reason, count in observed.outside.items():
        left_out.add(None, reason, count)
    for seen in observed.inside(until):
        if seen.reason:
            left_out.add(seen.arm, seen.reason)
    return left_out


def _cells(experiment: Experiment, window: Window, until: datetime) -> list[CellResult]:
    return [
        _judged_cell(experiment, series, series.ruling)
        if series.ruling
        else _cell_so_far(experiment, series, until, window.targets.get(index, experiment.per_cell))
        for index, series in enumerate(window.series)
    ]


def _cell_so_far(experiment: Experiment, series: Series, until: datetime, target: int) -> CellResult:
    """Before its look a cell shows only counts, so that nobody stops on a lucky difference."""
    control, treatment = ([seen.session for seen in arm if seen.session] for arm in series.counted(until))
    return CellResult(
        work=work_of(experiment, series.cell),
        model=series.cell.model,
        category=series.cell.category,
        control=experiment.control,
        treatment=series.treatment,
        n_control=len(control),
        n_treatment=len(treatment),
        flagged_control=flagged_share(control),
        flagged_treatment=flagged_share(treatment),
        target=target,
    )


def _judged_cell(experiment: Experiment, series: Series, ruling: Ruling) -> CellResult:
    looks = [
        LookResult.of(look.at, look.planned, look.n, look.ruling.interval)
        for look in series.looks
        if look.ruling.interval and not series.unfair
    ]
    can_grow = series.looks and not series.settled and not experiment.stopped_at
    since = min(map(len, series.counted(LATEST))) - series.looks[-1].n if can_grow else 0
    added = {"closed": series.closed, "looks": looks, "sessions_since": since}
    added["sessions_needed"] = _sessions_needed(experiment, ruling)
    return cell_result(ruling, series.cell.category).model_copy(update=added)


def _sessions_needed(experiment: Experiment, ruling: Ruling) -> int | None:
    if ruling.is_decided:
        return 0
    if ruling.incomparable or ruling.interval is None or ruling.evidence.rule == "one_look":
        return None
    control, treatment = Sample.of(ruling.estimate.control.rewards), Sample.of(ruling.estimate.treatment.rewards)
    margin, n = allowed_loss(experiment.margin, control.mean), min(control.n, treatment.n)
    if not margin:
        return None
    p = look_share(experiment, planned=True)
    size = intervals.size_for_no_worse(control, treatment, n, experiment.per_cell, p, margin)
    return None if size is None else size - n


def _summary(experiment: Experiment, window: Window, cells: Sequence[CellResult], excluded: dict[str, int]) -> str:
    if window.state == "not_started":
        if excluded:
            return f"Not started: no session is attributable yet. Left out: {in_words(excluded)}."
        return f"Not started: no session has ended since {minute(experiment.counts_from)}."
    if window.state != "observing":
        return wording.summary(cells, experiment.margin) + "."
    if window.waiting_for:
        return f"No verdict yet: the look waits for {plural(window.waiting_for, 'assigned session')} to come back."
    missing = {}  # by cell and arm, so that a control which several treatments share is counted once
    for cell in cells:
        for arm, n in ((cell.control, cell.n_control), (cell.treatment, cell.n_treatment)):
            if cell.target and n < cell.target:
                missing[cell.key, arm] = cell.target - n
    deadline = f", or on {minute(window.cutoff)}" if window.cutoff else ""
    return f"No verdict yet: the gate releases after {plural(sum(missing.values()), 'more session')}{deadline}."


def _next_step(
    experiment: Experiment, window: Window, cells: Sequence[CellResult], observed: Observed, later: int
) -> str:
    """`later` counts the sessions since the release, which the step is to allow for."""
    if window.state == "not_started":
        step = "Start sessions with `effortgate run`; `effortgate doctor` finds the broken link if they do not count."
        if "before_start" in observed.outside:
            step += " To read out earlier sessions, start an experiment with --since."
        return step
    if window.waiting_for:
        return (
            "Log each with `effortgate log --assignment`. One that does not come back expires after "
            "routing.assignment_hours, and is left out."
        )
    if window.state == "observing":
        return "Keep running sessions; `effortgate run` and `effortgate select` hand out the arms evenly."
    return " ".join([*wording.what_to_use(cells), *_ways_to_go_on(experiment, window, cells, later)])


def _ways_to_go_on(experiment: Experiment, window: Window, cells: Sequence[CellResult], later: int) -> Iterator[str]:
    """What could decide the inconclusive cells."""
    undecided = [(s, s.ruling, c) for s, c in zip(window.series, cells, strict=True) if s.ruling and not c.is_decided]
    if any(series.unfair and not series.took_one_look for series, _, _ in undecided):
        yield (
            "Use `effortgate compare` on finished runs. For a live verdict, start a new experiment and let "
            "`effortgate run` or `effortgate select` choose the arms."
        )
    elif any(ruling.incomparable for _, ruling, _ in undecided):
        yield "More sessions will not cure arms that differ in more than their rewards: fix that cause first."

    extendable = [cell for series, ruling, cell in undecided if not series.closed and not ruling.incomparable]
    extend = f"`effortgate experiment extend {shlex.quote(experiment.name)}`"
    is_full = all(series.closed or series.next_look_after(window.looked_at) < LATEST for series, _, _ in undecided)
    if extendable and later and is_full:
        yield f"{plural(later, 'later session')} can count: {extend} takes the next look at once."
    elif extendable:
        needed = max((cell.sessions_needed or 0) - (cell.sessions_since if later else 0) for cell in extendable)
        if needed > 0:
            yield f"Equal arms would need about {needed:,} more sessions each."
        elif any(cell.low is not None and not cell.sessions_needed for cell in extendable):
            yield "No planned look is likely to show equal arms to be no worse, though a real difference may show."
        if experiment.stopped_at:
            yield "It is stopped, so going on takes a new experiment."
        else:
            yield f"{extend} goes on to the next look."
    elif any(series.took_one_look for series, _, _ in undecided):
        yield "History gets one look only, so going on takes a new experiment, without --since."
    elif any(series.closed for series, _, _ in undecided):
        yield "The last planned look has passed, so going on takes a new experiment."


def _warnings(
    experiment: Experiment, window: Window, counted: Sequence[Observation], cells: Sequence[CellResult]
) -> Iterator[str]:
    sessions = [seen.session for seen in counted if seen.session]
    rulings = [series.ruling for series in window.series if series.ruling]
    yield from cautions.about_idle_arms(rulings)
    if not_randomised := sum(not seen.randomised for seen in counted):
        yield (
            f"Observational: {not_randomised:,} of {plural(len(counted), 'session')} were not assigned at random, so a "
            "difference may come from the work that each arm was given."
        )
    if experiment.since:
        yield f"Retrospective: it admits sessions from {minute(experiment.since)}, chosen with hindsight."
    for series in window.series:
        if series.ruling:
            yield from _about_look(experiment, series, series.ruling)
    yield from _about_equal_rewards(counted, cells)
    yield from cautions.about_rewards(sessions)
    yield from cautions.about_changed_tests((seen.arm, seen.session) for seen in counted if seen.session)
    yield from cautions.about_efforts(sessions, counts_hints=experiment.trust_hint)
    if any(cell.cost_ratio for cell in cells):
        yield from cautions.about_costs(sessions, by_task=any(cell.paired for cell in cells))
    if flagged := sum(session.flagged for session in sessions):
        yield f"The guard flagged {plural(flagged, 'session')}; intermediate rewards never count."


def _about_look(experiment: Experiment, series: Series, ruling: Ruling) -> Iterator[str]:
    evidence, estimate = ruling.evidence, ruling.estimate
    what = f"{series.treatment} against {experiment.control} {evidence.work.place}"
    if series.took_one_look:
        way = "by task" if estimate.paired else "not by task, so the work may differ"
        yield (
            f"As {series.unfair}, {what} is one look at all that had ended by "
            f"{minute(experiment.started_at)}, {way}. Later sessions do not count."
        )
        for arm, used in zip(evidence.arms, (estimate.control, estimate.treatment), strict=True):
            if unshared := len(arm.counted) - len(used.sessions):
                yield (
                    f"{what} leaves out {plural(unshared, 'session')} on tasks that only {arm.name} ran. "
                    "If the other arm failed those and logged nothing, that flatters it."
                )
    elif not series.unfair:
        arms = [arm.counted for arm in evidence.arms if arm.counted]
        if any(len(arm) >= MANY_REPEATS * Tasks.of(arm).size for arm in arms):
            tasks = Tasks.of(session for arm in arms for session in arm).size
            yield f"{what} rests on {plural(tasks, 'repeated task')}, and may not hold for other tasks."


def _about_equal_rewards(counted: Sequence[Observation], cells: Sequence[CellResult]) -> Iterator[str]:
    rewards: dict[Cell | None, list[float | None]] = {}
    for seen in counted:
        if seen.session:
            rewards.setdefault(seen.cell, []).append(seen.session.reward)
    for cell in cells:
        in_cell = rewards.get(cell.key, [])
        enough = len(in_cell) >= (2 if cell.verdict else MIN_EQUAL_REWARDS)
        if enough and len(set(in_cell)) == 1:
            yield (
                f"Every reward {cell.work.place} is equal ({in_cell[0]:g}), so these sessions do not tell the "
                "arms apart. Make sure that the same check or grader can give another reward."
            )


def _alarms(
    sessions: Sequence[SessionBrief], counted: Sequence[Observation], window: Window, until: datetime
) -> list[Alarm]:
    """The drift alarms raised inside the window, in categories whose journal grades it counts."""
    categories = {seen.session.category for seen in counted if seen.session and seen.session.reward_source == "journal"}
    if not categories or window.opened_at is None:
        return []
    history = [
        session
        for session in sessions
        if session.category in categories and session.ended_at and session.ended_at <= until and not session.deleted
    ]
    return [alarm for alarm in alarms(history) if alarm.raised_at >= window.opened_at]
