"""The drift alarm: a CUSUM for each category on the journal grade, and on journals with no deliverables."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import accumulate
from typing import Literal, NamedTuple

from effortgate.tracking.basics.result import Result
from effortgate.tracking.sessions.brief import SessionBrief

MIN_BASELINE, MAX_BASELINE = 50, 200
"""How many earlier values a new one is compared with."""
LAG = 20
"""The latest values stay out of the baseline, so that a break does not drag it along."""
PRIOR_SQUARES = 0.1
"""Added to the baseline's sum of squares, so that a constant baseline has some spread."""
CLIP = 2.0
"""The most that one value can count, in standard deviations."""
SLACK = 0.5
"""Taken off the running sum at each value, so that noise does not build up."""
THRESHOLD = 10.0
"""The running sum above which an alarm is raised."""

Signal = Literal["grade_fell", "grade_rose", "no_deliverables"]


class Alarm(Result):
    """A lasting change in one category's grades, which may mean that the grader broke."""

    category: str
    signal: Signal
    began_at: datetime
    """The estimated time of the break."""
    raised_at: datetime
    before: float
    """The mean grade, or the share of journals without deliverables, in the baseline."""
    after: float
    """The same from the break to the alarm."""

    @property
    def sentence(self) -> str:
        if self.signal == "no_deliverables":
            change = f"journals without deliverables went from {self.before:.0%} to {self.after:.0%}"
        else:
            change = f"the mean grade went from {self.before:.2f} to {self.after:.2f}"
        return f"in {self.category}, {change} on {self.began_at:%Y-%m-%d}."


class _Observation(NamedTuple):
    at: datetime
    value: float


class _Break(NamedTuple):
    """A change in a series. `began` and `raised` are positions in it."""

    began: int
    raised: int
    baseline_mean: float


def alarms(sessions: Iterable[SessionBrief]) -> list[Alarm]:
    """All alarms, the earliest first, for sessions that come in order of ending."""
    grades = defaultdict(list)
    without_deliverables = defaultdict(list)
    for session in sessions:
        if session.journal is None or session.ended_at is None or session.status == "infra_failure":
            continue
        is_empty = not session.journal.deliverables
        without_deliverables[session.category].append(_Observation(session.ended_at, float(is_empty)))
        if session.journal.grade is not None:
            grades[session.category].append(_Observation(session.ended_at, session.journal.grade))

    found: list[Alarm] = []
    for category, series in grades.items():
        found += _alarms_in(category, series, of_grades=True)
    for category, series in without_deliverables.items():
        found += _alarms_in(category, series, of_grades=False)
    return sorted(found, key=lambda alarm: (alarm.began_at, alarm.category, alarm.signal))


def _alarms_in(category: str, series: Sequence[_Observation], of_grades: bool) -> Iterator[Alarm]:
    values = [observation.value for observation in series]
    # Grades may rise or fall. Fewer journals without deliverables are no cause for alarm.
    directions = (1, -1) if of_grades else (1,)
    for began, raised, before in _breaks(values, directions):
        after = math.fsum(values[began : raised + 1]) / (raised + 1 - began)
        signal: Signal = "no_deliverables"
        if of_grades:
            signal = "grade_rose" if after > before else "grade_fell"
        yield Alarm(
            category=category,
            signal=signal,
            began_at=series[began].at,
            raised_at=series[raised].at,
            before=before,
            after=after,
        )


def _breaks(values: Sequence[float], directions: Sequence[int]) -> Iterator[_Break]:
    """The CUSUM: a running sum, for each direction, of how far values stand from their baseline."""
    sums = [0.0, *accumulate(values)]
    squares = [0.0, *accumulate(value * value for value in values)]
    last_break = 0  # the baseline starts again there, so that one break is one alarm
    running_sum = dict.fromkeys(directions, 0.0)
    left_zero_at = dict.fromkeys(directions, 0)
    for index, value in enumerate(values):
        end = index - LAG
        begin = max(last_break, end - MAX_BASELINE)
        n = end - begin
        if n < MIN_BASELINE:
            continue
        mean = (sums[end] - sums[begin]) / n
        squared_deviations = max(0.0, squares[end] - squares[begin] - n * mean * mean)
        sd = math.sqrt((squared_deviations + PRIOR_SQUARES) / n)
        z = max(-CLIP, min(CLIP, (value - mean) / sd))
        for direction in directions:
            if running_sum[direction] == 0:
                left_zero_at[direction] = index
            running_sum[direction] = max(0.0, running_sum[direction] + direction * z - SLACK)
            if running_sum[direction] > THRESHOLD:
                # The sum may have left zero by chance before the break.
                last_break = _likeliest_start(sums, mean, left_zero_at[direction], index)
                yield _Break(last_break, index, mean)
                running_sum = dict.fromkeys(directions, 0.0)
                break


def _likeliest_start(sums: Sequence[float], mean: float, first: int, last: int) -> int:
    """The position from which the values up to `last` stand furthest from `mean`, for their number."""

    def evidence(start: int) -> float:
        count = last + 1 - start
        excess = sums[last + 1] - sums[start] - mean * count
        return excess**2 / count

    return max(range(first, last + 1), key=evidence)
