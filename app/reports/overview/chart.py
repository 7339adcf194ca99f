"""Where everything goes in a chart of reward against cost. `chart.html.jinja` draws it as SVG."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from effortgate.reports.blocks import visible
from effortgate.reports.overview.curves import EffortMeans
from effortgate.reports.overview.placement import (
    LINE_HEIGHT,
    OVERHANG,
    TIDY_ROWS,
    Box,
    Label,
    Mark,
    place_labels,
    spread,
    text_width,
)
from effortgate.tracking.basics.wording import dollars

WIDTH, HEIGHT = 340, 210
LEFT, RIGHT, TOP, BELOW = 34, 332, 26, 38
"""The plot's edges, and the room under it for the cost axis."""
INSET = 14
LOG_FROM = 30
"""Costs that differ by more than this factor get a logarithmic axis."""
WIDEST_LABEL = 140
"""Under half the plot, so that a label fits on one side of any point."""
LEAST_REWARD_SPAN = 0.5
"""A narrower axis would make noise look like a gap."""


class Tick(NamedTuple):
    at: float
    text: str


class Point(NamedTuple):
    means: EffortMeans
    mark: Mark
    label: Label

    @property
    def runs_rightward(self) -> bool:
        """The label's end at the point is the one that is fixed, since the text's true width is not known."""
        return self.label.box.left + self.label.box.right > 2 * self.mark.x


class Chart(NamedTuple):
    height: int
    points: list[Point]
    cost_ticks: list[Tick]
    reward_ticks: list[Tick]
    cost_title: str
    moved: bool
    """Whether points were moved apart."""
    width: int = WIDTH
    left: int = LEFT
    right: int = RIGHT

    @property
    def bottom(self) -> int:
        return self.height - BELOW


class _CostAxis(NamedTuple):
    positions: list[float]
    ticks: list[Tick]
    title: str


def reward_range(efforts: Iterable[EffortMeans]) -> tuple[float, float]:
    """The quarters between which all of these intervals lie. Charts side by side share it."""
    ends = [end for means in efforts for end in (means.reward, means.low, means.high) if end is not None]
    low = math.floor(4 * min(ends, default=0.0)) / 4
    high = math.ceil(4 * max(ends, default=1.0)) / 4
    high = min(1.0, max(high, low + LEAST_REWARD_SPAN))
    return min(low, high - LEAST_REWARD_SPAN), high


def lay_out(efforts: Sequence[EffortMeans], rewards: tuple[float, float]) -> Chart:
    """The chart grows taller until every label has a place."""
    axis = _cost_axis([means.cost for means in efforts])
    across = spread(axis.positions, LEFT + INSET, RIGHT - INSET / 2)
    moved = any(abs(x - wanted) > 1 for x, wanted in zip(across, axis.positions, strict=True))
    for headroom, tidy in _attempts(len(efforts)):
        height = HEIGHT + headroom
        y = _scale(*rewards, height - BELOW - INSET / 2, TOP + headroom)
        marks = [_mark(means, x, y) for means, x in zip(efforts, across, strict=True)]
        if (
            labels := place_labels(marks, Box(LEFT + INSET - OVERHANG - 1, 0, WIDTH, height - BELOW), tidy)
        ) is not None:
            break
    assert labels is not None, "with two lines for each label, every one has a place"
    quarters = range(round(4 * rewards[0]), round(4 * rewards[1]) + 1)
    reward_ticks = [Tick(y(quarter / 4), f"{quarter / 4:g}") for quarter in quarters]
    points = [Point(*parts) for parts in zip(efforts, marks, labels, strict=True)]
    return Chart(height, points, axis.ticks, reward_ticks, axis.title, moved)


def _attempts(n_labels: int) -> Iterator[tuple[int, bool]]:
    """Ever more room above the plot: first for tidy labels, and then for any that hide nothing."""
    row = int(LINE_HEIGHT)
    yield from ((rows * row, True) for rows in range(TIDY_ROWS + 1))
    yield from ((headroom, False) for headroom in range(0, (2 * n_labels + 3) * row, 2 * row))


def _mark(means: EffortMeans, x: float, y: Callable[[float], float]) -> Mark:
    label = visible(means.label)
    while text_width(label) > WIDEST_LABEL:
        label = label.removesuffix("…")[:-1] + "…"
    high = means.reward if means.high is None else means.high
    low = means.reward if means.low is None else means.low
    return Mark(x, y(means.reward), y(high), y(low), label)


def _scale(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    return lambda value: start + (value - low) / (high - low) * (end - start)


def _cost_axis(costs: Sequence[float | None]) -> _CostAxis:
    known = [cost for cost in costs if cost is not None]
    if len(known) < len(costs):
        x = _scale(-0.5, len(costs) - 0.5, LEFT, RIGHT)
        why = "not every cost is known" if known else "no cost is known"
        return _CostAxis([x(place) for place in range(len(costs))], [], f"In order of effort: {why}")
    if min(known) > 0 and max(known) > LOG_FROM * min(known):
        return _logarithmic_axis(known)
    return _linear_axis(known)


def _linear_axis(costs: Sequence[float]) -> _CostAxis:
    """From zero, so that half the cost lies half as far along."""
    reach = 1.25 * max(costs) or 1.0
    power = 10 ** math.floor(math.log10(reach / 4))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= reach / 4)
    x = _scale(0, reach, LEFT + INSET, RIGHT - INSET)
    ticks = [Tick(x(steps * step), _round_dollars(steps * step)) for steps in range(int(reach / step) + 1)]
    return _CostAxis([x(cost) for cost in costs], ticks, "Cost of a session")


def _logarithmic_axis(costs: Sequence[float]) -> _CostAxis:
    low, high = math.log10(min(costs)) - 0.3, math.log10(max(costs)) + 0.3
    x = _scale(low, high, LEFT + INSET, RIGHT - INSET)
    powers = range(math.ceil(low), math.floor(high) + 1, math.ceil((high - low) / 4))
    ticks = [Tick(x(power), _round_dollars(10.0**power)) for power in powers]
    return _CostAxis([x(math.log10(cost)) for cost in costs], ticks, "Cost of a session (log scale)")


def _round_dollars(amount: float) -> str:
    return dollars(amount).removesuffix(".00")
