"""Where everything goes in the chart of an interval that narrows, task by task."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from effortgate.gates.readout.results import LookResult

WIDTH, HEIGHT = 340, 190
LEFT, RIGHT, TOP, BOTTOM = 38, 332, 22, 152
REACHES = (0.25, 0.5, 1.0)
"""How far the axis may run on each side of zero."""
ROOM = 2
"""The axis reaches this many times as far as the last interval and the margin, so that both stay legible."""


class Place(NamedTuple):
    x: float
    y: float


class Tick(NamedTuple):
    at: float
    text: str


class Narrowing(NamedTuple):
    band: list[Place]
    """Along the interval's high end, and back along its low end."""
    estimates: list[Place]
    last_low: Place
    last_high: Place
    zero: float
    margin: float
    task_ticks: list[Tick]
    difference_ticks: list[Tick]
    width: int = WIDTH
    height: int = HEIGHT
    left: int = LEFT
    right: int = RIGHT
    bottom: int = BOTTOM


def lay_out(looks: Sequence[LookResult], margin: float) -> Narrowing:
    """The early intervals may run off the axis, and are cut at its edge."""
    last = looks[-1]
    needed = ROOM * max(abs(last.low), abs(last.high), margin)
    reach = next((reach for reach in REACHES if reach >= needed), REACHES[-1])

    def place(n_tasks: int, difference: float) -> Place:
        from_top = (reach - min(max(difference, -reach), reach)) / (2 * reach)
        return Place(LEFT + (RIGHT - LEFT) * n_tasks / last.n, TOP + (BOTTOM - TOP) * from_top)

    highs = [place(0, 1.0), *(place(look.n, look.high) for look in looks)]
    lows = [place(0, -1.0), *(place(look.n, look.low) for look in looks)]
    differences = (reach, 0.0, -reach)
    return Narrowing(
        band=highs + lows[::-1],
        estimates=[place(look.n, look.difference) for look in looks],
        last_low=lows[-1],
        last_high=highs[-1],
        zero=place(0, 0.0).y,
        margin=place(0, -margin).y,
        task_ticks=[Tick(place(n, 0.0).x, f"{n:,}") for n in range(0, last.n + 1, _round_step(last.n))],
        difference_ticks=[Tick(place(0, value).y, _signed(value)) for value in differences],
    )


def some_looks(looks: Sequence[LookResult]) -> list[LookResult]:
    """A few evenly spaced looks and the last, for a table in place of the chart."""
    step = _round_step(looks[-1].n)
    return [look for look in looks if look.n % step == 0 or look is looks[-1]]


def _round_step(n_tasks: int) -> int:
    """One that divides so many tasks into at most six parts."""
    least = max(1.0, n_tasks / 6)
    power: int = 10 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def _signed(value: float) -> str:
    return f"{value:+g}".replace("-", "−") if value else "0"
