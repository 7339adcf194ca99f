"""The charts, as inline SVG that takes its colours from the page.

They are drawn by leather, which takes under a millisecond for one where matplotlib and Vega take 60: an overview has
hundreds. It lays out the frame and the axes. It has no labelled points and no bands, so those are shapes of our own.
"""

import math
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

import leather

from effortgate.reports.blocks import CostChart, LooksChart, Point, visible
from effortgate.tracking.basics.wording import dollars

_WIDTH, _HEIGHT = 380, 250
_CROP_LEFT, _CROP_RIGHT, _CROP_BOTTOM = 32, 2, 31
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
    across, places = _cost_axis([point.cost for point in chart.points])
    low, high = chart.rewards or reward_range(chart.points)
    quarters = [quarter / 4 for quarter in range(round(4 * low), round(4 * high) + 1)]
    arms = _Arms(chart, places, has_links)
    group = _draw(arms, across, _Axis("Reward", low - 0.04 * (high - low), high, quarters, "{:g}".format))
    note = '<p class="quiet">Near-equal costs are drawn apart.</p>' if arms.moved else ""
    return _svg(group, arms.top) + note


def looks_chart(chart: LooksChart) -> str:
    """The early intervals may run off the axis, and are cut at its edge."""
    last = chart.looks[-1]
    needed = 2 * max(abs(last.low), abs(last.high), chart.margin)  # so that both stay legible
    reach = next((reach for reach in (0.25, 0.5) if reach >= needed), 1.0)
    tasks = _Axis("Tasks", 0, last.n, range(0, last.n + 1, math.ceil(_round_step(last.n / 6))), "{:,}".format)
    difference = _Axis("Difference in reward", -reach, reach, [-reach, 0, reach], lambda at: f"{at:+g}" if at else "0")
    return _svg(_draw(_Band(chart), tasks, difference))


def reward_range(points: Iterable[Point]) -> tuple[float, float]:
    """The quarters between which all of these intervals lie."""
    ends = [end for point in points for end in (point.reward, point.low, point.high) if end is not None]
    low = math.floor(4 * min(ends, default=0.0)) / 4
    high = min(1.0, max(math.ceil(4 * max(ends, default=1.0)) / 4, low + _LEAST_REWARD_SPAN))
    return min(low, high - _LEAST_REWARD_SPAN), high


class _Axis(leather.Scale):  # type: ignore[misc]
    """A linear scale with given ticks. leather's own takes ten times as long to choose them as to draw a chart."""

    def __init__(self, title: str, low: float, high: float, ticks: Sequence[float], words: Callable[[Any], str]):
        self.title, self.low, self.high, self._ticks, self._words = title, low, high, ticks, words

    def contains(self, value: float) -> bool:
        return True

    def project(self, value: float, start: float, end: float) -> float:
        share = (min(max(value, self.low), self.high) - self.low) / (self.high - self.low)
        return round(start + share * (end - start), 1)

    def ticks(self) -> Sequence[float]:
        return self._ticks

    def format_tick(self, value: float, *_: int) -> str:
        return self._words(value)


def _cost_axis(costs: Sequence[float | None]) -> tuple[_Axis, list[float]]:
    """The axis, and each cost's place on it."""
    known = [cost for cost in costs if cost is not None]
    if len(known) < len(costs):
        why = "not every cost is known" if known else "no cost is known"
        return _Axis(f"In order: {why}", -0.5, len(costs) - 0.5, [], str), list(range(len(costs)))
    if min(known) > 0 and max(known) > _LOG_FROM * min(known):
        places = [math.log10(cost) for cost in known]
        low, high = min(places) - 0.3, max(places) + 0.3
        powers = range(math.ceil(low), math.floor(high) + 1, math.ceil((high - low) / 3))
        return _Axis("Cost of a session (log scale)", low, high, powers, lambda at: _round_dollars(10.0**at)), places
    reach = 1.25 * max(known) or 1.0  # from zero, so that half the cost lies half as far along
    step = _round_step(reach / 4)
    ticks = [step * steps for steps in range(int(reach / step) + 1)]
    return _Axis("Cost of a session", -0.05 * reach, 1.05 * reach, ticks, _round_dollars), known


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def _round_dollars(amount: float) -> str:
    return dollars(amount).removesuffix(".00")


def _draw(shape: Any, across: _Axis, up: _Axis) -> Element:
    chart = leather.Chart()
    chart.set_x_scale(across)
    chart.set_y_scale(up)
    chart.add_x_axis(name=across.title)
    chart.add_y_axis(name=up.title)
    chart.add_series(leather.Series([(0, 0)]), shape)  # our shapes hold their own data
    group: Element = chart.to_svg_group(_WIDTH, _HEIGHT)
    del group[0]  # its background
    for element in group.iter():
        for name in _STYLED_BY_THE_PAGE:
            element.attrib.pop(name, None)
    return group


def _svg(group: Element, top: float = 0) -> str:
    """`top` is negative where labels reach above the plot. The text beside a chart gives the same figures."""
    box = f"{_CROP_LEFT} {top + 10:g} {_WIDTH - _CROP_LEFT - _CROP_RIGHT} {_HEIGHT - _CROP_BOTTOM - top - 10:g}"
    return f'<svg class="chart" viewBox="{box}" aria-hidden="true">{tostring(group, encoding="unicode")}</svg>'


def _path(parent: Element, style: str, places: Iterable[tuple[float, float]]) -> None:
    if steps := " ".join(f"{x:g},{y:g}" for x, y in places):
        SubElement(parent, "path", {"class": style, "d": f"M{steps}"})


class _Shape(leather.Shape):  # type: ignore[misc]
    def validate_series(self, series: object) -> None:
        """Any will do."""


class _Band(_Shape):
    def __init__(self, chart: LooksChart) -> None:
        self._chart = chart

    def to_svg(self, width: float, height: float, across: _Axis, up: _Axis, *_: object) -> Element:
        def at(n_tasks: int, difference: float) -> tuple[float, float]:
            return across.project(n_tasks, 0, width), up.project(difference, height, 0)

        looks, margin, tone = self._chart
        highs = [at(0, 1), *(at(look.n, look.high) for look in looks)]
        lows = [at(0, -1), *(at(look.n, look.low) for look in looks)]
        group = Element("g")
        _path(group, "band", highs + lows[::-1])
        _path(group, "zero", [at(0, 0), at(looks[-1].n, 0)])
        _path(group, "margin", [at(0, -margin), at(looks[-1].n, -margin)])
        _path(group, f"last {tone}", [highs[-1], lows[-1]])
        _path(group, "solid", [at(look.n, look.estimate) for look in looks if look.estimate is not None])
        return group


class _Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def overlaps_any(self, others: Iterable["_Box"]) -> bool:
        left, top, right, bottom = self
        return any(left < box.right and box.left < right and top < box.bottom and box.top < bottom for box in others)

    def grown(self, across: float, up: float = 0) -> "_Box":
        return _Box(self.left - across, self.top - up, self.right + across, self.bottom + up)


class _Label(NamedTuple):
    box: _Box
    leader: _Box | None = None
    """The line that leads from the point to a label that is not right beside it."""


class _Arms(_Shape):
    """Points with their intervals, labels and links."""

    def __init__(self, chart: CostChart, places: Sequence[float], has_links: bool) -> None:
        self._chart, self._places, self._has_links = chart, places, has_links
        self.moved = False
        self.top = 0.0

    def to_svg(self, width: float, height: float, across: _Axis, up: _Axis, *_: object) -> Element:
        points = self._chart.points
        wanted = [across.project(place, 0, width) for place in self._places]
        xs = _spread(wanted, _RADIUS, width)
        self.moved = any(abs(x - place) > 1 for x, place in zip(xs, wanted, strict=True))
        centres = [(x, up.project(point.reward, height, 0)) for x, point in zip(xs, points, strict=True)]

        group = Element("g")
        if self._chart.line:
            _path(group, self._chart.line, [at for at, p in zip(centres, points, strict=True) if p.style != "hollow"])
        intervals = []
        for x, point in zip(xs, points, strict=True):
            if point.low is not None and point.high is not None:
                top, bottom = up.project(point.high, height, 0), up.project(point.low, height, 0)
                _path(group, "interval", [(x, top), (x, bottom)])
                intervals.append(_Box(x - 3, top, x + 3, bottom))

        texts = [_shortened(visible(point.label)) for point in points]
        labels = _place_labels(centres, texts, intervals, _Box(0, -math.inf, width + 12, height))
        self.top = min(0, *(label.box.top for label in labels))
        for point, centre, text, label in zip(points, centres, texts, labels, strict=True):
            group.append(self._point(point, *centre, text, label))
        return group

    def _point(self, point: Point, x: float, y: float, text: str, label: _Label) -> Element:
        group = Element("a", {"class": f"point {point.style}".strip()})
        if point.link and self._has_links:
            group.attrib |= {"href": point.link, "tabindex": "-1"}
        SubElement(group, "title").text = visible(point.label)
        if label.leader:
            _path(group, "leader", [(x, label.leader.top), (x, label.leader.bottom)])
        SubElement(group, "circle", cx=f"{x:g}", cy=f"{y:g}", r=str(_RADIUS))
        # The end at the point is the one that is fixed, since the text's true width is not known.
        box = label.box
        anchor, at = ("start", box.left) if box.left + box.right > 2 * x else ("end", box.right)
        if box.left + _LETTER_WIDTH < x < box.right - _LETTER_WIDTH:
            anchor, at = "middle", (box.left + box.right) / 2
        SubElement(group, "text", {"x": f"{at:g}", "y": f"{box.bottom - 4:g}", "text-anchor": anchor}).text = text
        return group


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
    centres: Sequence[tuple[float, float]], texts: Sequence[str], lines: list[_Box], frame: _Box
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
        lefts = (x - 4, x + 4 - width, min(max(x - width / 2, frame.left), frame.right - width - 1))
        near = (_above_and_below(x, y, width, [left], range(_TIDY_ROWS)) for left in lefts)
        tidy = (
            label
            for label in chain(beside, *near)
            if not label.box.overlaps_any(lines) and not (label.leader and label.leader.overlaps_any(written))
        )
        placed[index] = label = next(
            label
            for label in chain(tidy, beside, _above_and_below(x, y, width, lefts, count()))
            if frame.left <= label.box.left and label.box.right <= frame.right and label.box.bottom <= frame.bottom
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
