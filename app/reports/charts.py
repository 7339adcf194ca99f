"""The charts, as inline SVG that takes its colours from the page.

leather lays out the frame and the axes: it takes under a millisecond where matplotlib and Vega take 60, and an overview
has hundreds of charts. It has no bands and no labelled points, so those are drawn here.
"""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from html import escape
from itertools import chain, count
from typing import NamedTuple
from xml.etree.ElementTree import Element, tostring

from effortgate.reports.blocks import CostChart, LooksChart, Point, visible
from effortgate.tracking.basics.wording import dollars

_WIDTH, _HEIGHT = 380, 250
_CROP_TOP, _CROP_LEFT, _CROP_RIGHT, _CROP_BOTTOM = 10, 32, 2, 31
"""Of leather's wide margins."""
_LOG_FROM = 30
"""Costs that differ by more than this factor get a logarithmic axis."""
_LEAST_REWARD_SPAN = 0.5
"""A narrower axis would make noise look like a gap."""
_RADIUS = 5
_POINT_GAP = 2 * _RADIUS + 3
_LINE_HEIGHT = 16
_LETTER_WIDTH = 8
"""A generous mean. A browser draws the text, so its true width is not known here."""
_WIDEST_LABEL = 210
_TIDY_ROWS = 5
"""How many lines away from its point a label may lie to keep clear of all lines."""
_STYLED_BY_THE_PAGE = ("fill", "stroke", "stroke-width", "font-family", "font-size")


def cost_chart(chart: CostChart, has_links: bool = True) -> str:
    """No point or label hides another."""
    points = chart.points
    across, places = _cost_axis([point.cost for point in points])
    frame = _frame(across, _reward_axis(*chart.rewards or reward_range(points)))
    wanted = [frame.x(place) for place in places]
    xs = _spread(wanted, _RADIUS, frame.width)
    centres = [(x, frame.y(point.reward)) for x, point in zip(xs, points, strict=True)]
    intervals = [
        _Box(x, frame.y(point.high), x, frame.y(point.low))
        for x, point in zip(xs, points, strict=True)
        if point.low is not None and point.high is not None
    ]
    texts = [_shortened(visible(point.label)) for point in points]
    room = _Box(0, -math.inf, frame.width + 12, frame.height)
    labels = _place_labels(centres, texts, [interval.grown(3) for interval in intervals], room)

    joined = [centre for centre, point in zip(centres, points, strict=True) if chart.line and point.style != "hollow"]
    marks = [_path(chart.line, joined), *(_path("interval", [box[:2], box[2:]]) for box in intervals)]
    for point, centre, text, label in zip(points, centres, texts, labels, strict=True):
        marks.append(_point(point if has_links else point._replace(link=None), *centre, text, label))
    svg = frame.around(marks, top=min(0, *(label.box.top for label in labels)))
    moved = any(abs(x - place) > 1 for x, place in zip(xs, wanted, strict=True))
    return f'{svg}<p class="quiet">Near-equal costs are drawn apart.</p>' if moved else svg


def looks_chart(chart: LooksChart) -> str:
    """The early intervals may run off the axis, and are cut at its edge."""
    looks, margin, tone = chart
    last = looks[-1]
    needed = 2 * max(abs(last.low), abs(last.high), margin)  # so that both stay legible
    reach = next((reach for reach in (0.25, 0.5) if reach >= needed), 1.0)
    counts = range(0, last.n + 1, math.ceil(_round_step(last.n / 6)))
    frame = _frame(
        _Axis("Tasks", 0, last.n, tuple((n, f"{n:,}") for n in counts)),
        _Axis("Difference in reward", -reach, reach, ((-reach, f"-{reach:g}"), (0, "0"), (reach, f"+{reach:g}"))),
    )
    highs = [(0, 1.0), *((look.n, look.high) for look in looks)]
    lows = [(0, -1.0), *((look.n, look.low) for look in looks)]
    paths = {
        "band": highs + lows[::-1],
        "zero": [(0, 0.0), (last.n, 0.0)],
        "margin": [(0, -margin), (last.n, -margin)],
        f"last {tone}": [highs[-1], lows[-1]],
        "solid": [(look.n, look.estimate) for look in looks if look.estimate is not None],
    }
    return frame.around(_path(style, [(frame.x(n), frame.y(at)) for n, at in steps]) for style, steps in paths.items())


def reward_range(points: Iterable[Point]) -> tuple[float, float]:
    """The quarters between which all of these intervals lie."""
    ends = [end for point in points for end in (point.reward, point.low, point.high) if end is not None]
    low = math.floor(4 * min(ends, default=0.0)) / 4
    high = min(1.0, max(math.ceil(4 * max(ends, default=1.0)) / 4, low + _LEAST_REWARD_SPAN))
    return min(low, high - _LEAST_REWARD_SPAN), high


class _Axis(NamedTuple):
    """A scale as leather takes it, with given ticks: its own needs far longer to choose them than to draw a chart."""

    title: str
    low: float
    high: float
    labelled_ticks: tuple[tuple[float, str], ...]

    def contains(self, value: float) -> bool:
        return True

    def project(self, value: float, start: float, end: float) -> float:
        share = (min(max(value, self.low), self.high) - self.low) / (self.high - self.low)
        return round(start + share * (end - start), 1)

    def ticks(self) -> list[float]:
        return [value for value, _ in self.labelled_ticks]

    def format_tick(self, value: float, index: int, count: int) -> str:
        return self.labelled_ticks[index][1]


def _reward_axis(low: float, high: float) -> _Axis:
    quarters = [quarter / 4 for quarter in range(round(4 * low), round(4 * high) + 1)]
    return _Axis("Reward", low - 0.04 * (high - low), high, tuple((at, f"{at:g}") for at in quarters))


def _cost_axis(costs: Sequence[float | None]) -> tuple[_Axis, list[float]]:
    """The axis, and each cost's place on it. Its ends are round, so that many charts can share one frame."""
    known = [cost for cost in costs if cost is not None]
    if len(known) < len(costs):
        why = "not every cost is known" if known else "no cost is known"
        return _Axis(f"In order: {why}", -0.5, len(costs) - 0.5, ()), list(range(len(costs)))
    if min(known) > 0 and max(known) > _LOG_FROM * min(known):
        places = [math.log10(cost) for cost in known]
        low, high = math.floor(4 * min(places) - 1) / 4, math.ceil(4 * max(places) + 1) / 4
        powers = range(math.ceil(low), math.floor(high) + 1, math.ceil((high - low) / 4))
        ticks = tuple((float(power), _round_dollars(10.0**power)) for power in powers)
        return _Axis("Cost of a session (log scale)", low, high, ticks), places
    least_reach = 1.2 * max(known) or 1.0  # from zero, so that half the cost lies half as far along
    step = _round_step(least_reach / 4)
    quarter_steps = math.ceil(4 * least_reach / step)
    ticks = tuple((step * steps, _round_dollars(step * steps)) for steps in range(quarter_steps // 4 + 1))
    reach = step * quarter_steps / 4
    return _Axis("Cost of a session", -0.05 * reach, 1.08 * reach, ticks), known


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def _round_dollars(amount: float) -> str:
    return dollars(amount).removesuffix(".00")


class _Frame(NamedTuple):
    """Empty axes, with the size of the plot between them."""

    across: _Axis
    up: _Axis
    width: float
    height: float
    svg: str

    def x(self, value: float) -> float:
        return self.across.project(value, 0, self.width)

    def y(self, value: float) -> float:
        return self.up.project(value, self.height, 0)

    def around(self, marks: Iterable[str], top: float = 0) -> str:
        """`top` is negative where marks reach above the plot. The text beside a chart gives the same figures."""
        top += _CROP_TOP
        box = f"{_CROP_LEFT} {top:g} {_WIDTH - _CROP_LEFT - _CROP_RIGHT} {_HEIGHT - _CROP_BOTTOM - top:g}"
        content = self.svg.replace("<plot />", "".join(marks))
        return f'<svg class="chart" viewBox="{box}" aria-hidden="true">{content}</svg>'


class _EmptyPlot:
    """A shape as leather takes it, which only notes the room that it is given."""

    size: tuple[float, float]

    def validate_series(self, series: object) -> None:
        """Any will do."""

    def to_svg(self, width: float, height: float, *_: object) -> Element:
        self.size = width, height
        return Element("plot")


@lru_cache(maxsize=256)
def _frame(across: _Axis, up: _Axis) -> _Frame:
    import leather  # most syncs draw no chart

    chart, plot = leather.Chart(), _EmptyPlot()
    chart.set_x_scale(across)
    chart.set_y_scale(up)
    chart.add_x_axis(name=across.title)
    chart.add_y_axis(name=up.title)
    chart.add_series(leather.Series([(0, 0)]), plot)
    group = chart.to_svg_group(_WIDTH, _HEIGHT)
    del group[0]  # its background
    for element in group.iter():
        element.attrib = {name: value for name, value in element.items() if value and name not in _STYLED_BY_THE_PAGE}
    return _Frame(across, up, *plot.size, tostring(group, encoding="unicode"))


def _path(style: str, places: Sequence[Sequence[float]]) -> str:
    steps = " ".join([f"{x:g},{y:g}" for x, y in places])
    return f'<path class="{style}" d="M{steps}"/>' if places else ""


class _Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def overlaps_any(self, others: Iterable["_Box"]) -> bool:
        left, top, right, bottom = self
        for box in others:  # noqa: SIM110  # the inner loop, where `any` is slower
            if left < box.right and box.left < right and top < box.bottom and box.top < bottom:
                return True
        return False

    def grown(self, across: float, up: float = 0) -> "_Box":
        return _Box(self.left - across, self.top - up, self.right + across, self.bottom + up)


class _Label(NamedTuple):
    box: _Box
    leader: _Box | None = None
    """The line that leads from the point to a label that is not right beside it."""


def _point(point: Point, x: float, y: float, text: str, label: _Label) -> str:
    box = label.box
    # The label's end at the point is the one that is fixed, since the text's true width is not known.
    anchor, at = ("start", box.left) if box.left + box.right > 2 * x else ("end", box.right)
    if box.left + _LETTER_WIDTH < x < box.right - _LETTER_WIDTH:
        anchor, at = "middle", (box.left + box.right) / 2
    link = f' href="{escape(point.link)}" tabindex="-1"' if point.link else ""
    leader = _path("leader", [(x, label.leader.top), (x, label.leader.bottom)]) if label.leader else ""
    return (
        f'<a class="{f"point {point.style}".strip()}"{link}><title>{escape(visible(point.label))}</title>{leader}'
        f'<circle cx="{x:g}" cy="{y:g}" r="{_RADIUS}"/>'
        f'<text x="{at:g}" y="{box.bottom - 4:g}" text-anchor="{anchor}">{escape(text)}</text></a>'
    )


def _spread(places: Sequence[float], low: float, high: float) -> list[float]:
    """The places moved apart where they must be, evenly to both sides, in their order and between `low` and `high`."""
    gap = min(_POINT_GAP, (high - low) / max(1, len(places) - 1))
    order = sorted(range(len(places)), key=places.__getitem__)
    rightward, leftward = list(places), list(places)
    edge = low
    for rank, index in enumerate(order):
        rightward[index] = min(max(places[index], edge), high - gap * (len(order) - 1 - rank))
        edge = rightward[index] + gap
    edge = high
    for rank, index in reversed(list(enumerate(order))):
        leftward[index] = max(min(places[index], edge), low + gap * rank)
        edge = leftward[index] - gap
    return [round((one + other) / 2, 1) for one, other in zip(rightward, leftward, strict=True)]


@lru_cache(maxsize=256)
def text_width(text: str) -> float:
    def letters(letter: str) -> float:
        if unicodedata.east_asian_width(letter) in "WF":
            return 2
        return 1.6 if letter in "mw@%…" or letter.isupper() else 1

    return _LETTER_WIDTH * sum(map(letters, text))


def _shortened(text: str) -> str:
    while text_width(text) > _WIDEST_LABEL:
        text = text.removesuffix("…")[:-1][: _WIDEST_LABEL // _LETTER_WIDTH] + "…"
    return text


def _place_labels(
    centres: Sequence[tuple[float, float]], texts: Sequence[str], lines: list[_Box], room: _Box
) -> list[_Label]:
    """Each label covers no point and no other label. If it can do so near its point, it also touches no line."""
    dots = [_Box(x, y, x, y).grown(_RADIUS, _RADIUS) for x, y in centres]
    placed: dict[int, _Label] = {}
    # From the right, so that the labels of a crowd rise like stairs, and no leader has to cross one.
    from_right = sorted(range(len(centres)), key=lambda index: -centres[index][0])
    for index in from_right:
        (x, y), width = centres[index], text_width(texts[index])
        written = [label.box for label in placed.values()]
        taken = dots + [box.grown(6) for box in written]
        other_dots = dots[:index] + dots[index + 1 :]
        # The line between efforts mostly rises, which leaves room above on the left and below on the right.
        on_left = _Box(x - _RADIUS - 3 - width, y - _LINE_HEIGHT, x - _RADIUS - 3, y)
        on_right = _Box(x + _RADIUS + 3, y, x + _RADIUS + 3 + width, y + _LINE_HEIGHT)
        sides = (on_right, on_left) if index == from_right[0] else (on_left, on_right)
        beside = [_Label(box) for box in sides if not box.grown(6, _LINE_HEIGHT / 2).overlaps_any(other_dots)]
        lefts = (x - 4, x + 4 - width, min(max(x - width / 2, room.left), room.right - width - 1))
        near = (_above_and_below(x, y, width, [left], range(_TIDY_ROWS)) for left in lefts)
        tidy = (
            label
            for label in chain(beside, *near)
            if not label.box.overlaps_any(lines) and not (label.leader and label.leader.overlaps_any(written))
        )
        placed[index] = label = next(
            label
            for label in chain(tidy, beside, _above_and_below(x, y, width, lefts, count()))
            if room.left <= label.box.left and label.box.right <= room.right and label.box.bottom <= room.bottom
            if not label.box.overlaps_any(taken)
        )
        lines = [*lines, label.leader] if label.leader else lines
    return [placed[index] for index in range(len(centres))]


def _above_and_below(x: float, y: float, width: float, lefts: Sequence[float], rows: Iterable[int]) -> Iterator[_Label]:
    """Places ever further from the point."""
    for row in rows:
        rise = _RADIUS + 5 + row * _LINE_HEIGHT
        above = y - rise - _LINE_HEIGHT, _Box(x - 1, y - rise, x + 1, y - _RADIUS)
        below = y + rise, _Box(x - 1, y + _RADIUS, x + 1, y + rise)
        for top, leader in (above, below):
            for left in lefts:
                yield _Label(_Box(left, top, left + width, top + _LINE_HEIGHT), leader)
