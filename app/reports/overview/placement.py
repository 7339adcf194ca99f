"""Placing a chart's points and labels so that none hides another. All lengths are in the chart's own units."""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

RADIUS = 4.5
POINT_GAP = 2 * RADIUS + 3
"""The least distance between two points' centres, along the cost axis."""
LINE_HEIGHT = 14.0
LETTER_WIDTH = 7.2
"""A generous mean for the labels' font. A browser draws the text, so its true width is not known here."""
_BROAD_LETTERS = "mwMW@%…"
TIDY_ROWS = 4
"""How many lines away from its point a tidy label may lie."""
OVERHANG = 4
"""How far a label reaches past its leader."""
_CLEARANCE = 6
_STEP = LINE_HEIGHT / 2


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def overlaps(self, other: "Box") -> bool:
        return (
            self.left < other.right and other.left < self.right and self.top < other.bottom and other.top < self.bottom
        )

    def overlaps_any(self, others: Sequence["Box"]) -> bool:
        return any(map(self.overlaps, others))

    def contains(self, other: "Box") -> bool:
        across = self.left <= other.left and other.right <= self.right
        return across and self.top <= other.top and other.bottom <= self.bottom


class Mark(NamedTuple):
    """A point with its interval, which runs from `top` to `bottom`."""

    x: float
    y: float
    top: float
    bottom: float
    label: str

    @property
    def dot(self) -> Box:
        return Box(self.x - RADIUS, self.y - RADIUS, self.x + RADIUS, self.y + RADIUS)

    @property
    def whisker(self) -> Box:
        return Box(self.x - 3, self.top, self.x + 3, self.bottom)


class Label(NamedTuple):
    box: Box
    leader: Box | None = None
    """The line that leads from the point to a label that is not right beside it."""


def spread(positions: Sequence[float], low: float, high: float) -> list[float]:
    """Move positions apart to `POINT_GAP`, as little as may be, in their order and between `low` and `high`."""
    gap = min(POINT_GAP, (high - low) / max(1, len(positions) - 1))
    order = sorted(range(len(positions)), key=positions.__getitem__)

    def start_of(cluster: list[int]) -> float:
        width = gap * (len(cluster) - 1)
        centre = sum(positions[index] for index in cluster) / len(cluster)
        return max(low, min(high - width, centre - width / 2))

    clusters: list[list[int]] = []
    for index in order:
        clusters.append([index])
        while len(clusters) > 1 and start_of(clusters[-2]) + gap * len(clusters[-2]) > start_of(clusters[-1]):
            last = clusters.pop()
            clusters[-1] += last
    moved = list(positions)
    for cluster in clusters:
        for place, index in enumerate(cluster):
            moved[index] = start_of(cluster) + gap * place
    return moved


def text_width(text: str) -> float:
    width = 0.0
    for letter in text:
        if unicodedata.east_asian_width(letter) in "WF":
            width += 2 * LETTER_WIDTH
        else:
            width += 1.6 * LETTER_WIDTH if letter in _BROAD_LETTERS or letter.isupper() else LETTER_WIDTH
    return width


def place_labels(marks: Sequence[Mark], frame: Box, tidy: bool) -> list[Label] | None:
    """A place for each mark's label that covers no point and no other label, or None if the frame is too small.

    With `tidy`, no label touches an interval or a leader either, and no leader is long.
    """
    solid = [mark.dot for mark in marks]
    lines = [mark.whisker for mark in marks]
    rows = TIDY_ROWS if tidy else int((frame.bottom - frame.top) / LINE_HEIGHT)
    labels: dict[int, Label] = {}
    # The outermost points choose first, since each has a side that no other wants.
    from_right = sorted(range(len(marks)), key=lambda index: -marks[index].x)
    for index in dict.fromkeys([*from_right[-1:], *from_right]):
        mark = marks[index]
        others = [other for other in marks if other is not mark]
        for label in _candidates(mark, others, rows, leftward=index != from_right[0]):
            if not frame.contains(label.box) or label.box.overlaps_any(solid):
                continue
            crosses = label.leader and label.leader.overlaps_any([placed.box for placed in labels.values()])
            if not tidy or not (crosses or label.box.overlaps_any(lines)):
                break
        else:
            return None
        labels[index] = label
        solid.append(label.box._replace(left=label.box.left - _CLEARANCE, right=label.box.right + _CLEARANCE))
        if label.leader:
            lines.append(label.leader)
    return [labels[index] for index in range(len(marks))]


def _candidates(mark: Mark, others: Sequence[Mark], rows: int, leftward: bool) -> Iterator[Label]:
    """Beside the point, if it cannot be taken for another's there, and then ever further above and below it."""
    width = text_width(mark.label)

    def box_at(left: float, middle: float) -> Box:
        return Box(left, middle - LINE_HEIGHT / 2, left + width, middle + LINE_HEIGHT / 2)

    # The line between efforts mostly rises, which leaves room above on the left and below on the right.
    sides = [box_at(mark.x - RADIUS - 3 - width, mark.y - _STEP), box_at(mark.x + RADIUS + 3, mark.y + _STEP)]
    for box in sides if leftward else reversed(sides):
        surroundings = Box(box.left - _CLEARANCE, box.top - _STEP, box.right + _CLEARANCE, box.bottom + _STEP)
        if not surroundings.overlaps_any([other.dot for other in others]):
            yield Label(box)
    for row in range(rows):
        rise = RADIUS + 5 + _STEP + row * LINE_HEIGHT
        above = Box(mark.x - 1, mark.y - rise + _STEP, mark.x + 1, mark.y - RADIUS)
        below = Box(mark.x - 1, mark.y + RADIUS, mark.x + 1, mark.y + rise - _STEP)
        for middle, leader in ((mark.y - rise, above), (mark.y + rise, below)):
            for left in (mark.x - OVERHANG, mark.x + OVERHANG - width):
                yield Label(box_at(left, middle), leader)
