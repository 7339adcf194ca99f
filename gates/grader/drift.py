"""The drift alarm: a CUSUM for each category on the journal grade, and on journals with no deliverables."""

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import accumulate
from typing import Literal

from effortgate.tracking.basics.result import Result
from effortgate.tracking.sessions.brief import SessionBrief

MIN_BASELINE, MAX_BASELINE = 50, 200
LAG = 20
PRIOR_SQUARES = 0.1
CLIP, SLACK, THRESHOLD = 2.0, 0.5, 10.0

Signal = Literal["grade_fell", "grade_rose", "no_deliverables"]


class Alarm(Result):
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


def alarms(rows: Iterable[SessionBrief]) -> list[Alarm]:
    """`rows` come in order of ending."""
    series: dict[tuple[str, bool], tuple[list[datetime], list[float]]] = {}
    for row in rows:
        if row.journal and row.ended_at and row.status != "infra_failure":
            for is_grade, value in ((False, float(not row.journal.deliverables)), (True, row.journal.grade)):
                if value is not None:
                    ends, values = series.setdefault((row.category, is_grade), ([], []))
                    ends.append(row.ended_at)
                    values.append(value)
    found = []
    for (category, is_grade), (ends, values) in series.items():
        for start, end, before in _breaks(values, both_ways=is_grade):
            after = math.fsum(values[start : end + 1]) / (end + 1 - start)
            signal: Signal = "no_deliverables" if not is_grade else "grade_rose" if after > before else "grade_fell"
            found.append(
                Alarm(
                    category=category,
                    signal=signal,
                    began_at=ends[start],
                    raised_at=ends[end],
                    before=before,
                    after=after,
                )
            )
    return sorted(found, key=lambda alarm: (alarm.began_at, alarm.category, alarm.signal))


def _breaks(values: Sequence[float], both_ways: bool) -> Iterator[tuple[int, int, float]]:
    """For each break: where it began, where the alarm came, and the baseline's mean."""
    sums = [0.0, *accumulate(values)]
    squares = [0.0, *accumulate(value * value for value in values)]
    floor = 0  # after a break the baseline starts again, so that one break is one alarm
    scores, starts = [0.0, 0.0], [0, 0]
    for index, value in enumerate(values):
        end = index - LAG
        begin = max(floor, end - MAX_BASELINE)
        n = end - begin
        if n < MIN_BASELINE:
            continue
        mean = (sums[end] - sums[begin]) / n
        sd = math.sqrt((max(0.0, squares[end] - squares[begin] - n * mean * mean) + PRIOR_SQUARES) / n)
        z = max(-CLIP, min(CLIP, (value - mean) / sd))
        for side, sign in enumerate((1, -1) if both_ways else (1,)):
            if scores[side] == 0:
                starts[side] = index
            scores[side] = max(0.0, scores[side] + sign * z - SLACK)
            if scores[side] > THRESHOLD:
                # The sum may have left zero by chance before the break, so take the likeliest start since then.
                floor = max(
                    range(starts[side], index + 1),
                    key=lambda k: (sums[index + 1] - sums[k] - mean * (index + 1 - k)) ** 2 / (index + 1 - k),
                )
                yield floor, index, mean
                scores = [0.0, 0.0]
                break
