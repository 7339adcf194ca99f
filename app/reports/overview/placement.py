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
    beside: bool
    """Whether it lies right beside its point. If not, a line must lead to it."""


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


def place_labels(marks: Sequence[Mark], frame: Box) -> list[Label] | None:
    """A place for each mark's label that covers no point and no other label, or None if the frame is too small."""
    taken = [mark.dot for mark in marks]
    whiskers = [mark.whisker for mark in marks]
    labels: dict[int, Label] = {}
    # The outermost points choose first, since each has a side that no other wants.
    from_left = sorted(range(len(marks)), key=lambda index: marks[index].x)
    for index in dict.fromkeys([*from_left[-1:], *from_left]):
        mark = marks[index]
        leftward = index != from_left[-1]
        label = _first_free(mark, leftward, frame, taken + whiskers) or _first_free(mark, leftward, frame, taken)
        if label is None:
            return None
        labels[index] = label
        taken.append(label.box)
    return [labels[index] for index in range(len(marks))]


def _first_free(mark: Mark, leftward: bool, frame: Box, obstacles: Sequence[Box]) -> Label | None:
    for label in _candidates(mark, leftward, frame):
        if frame.contains(label.box) and not any(label.box.overlaps(other) for other in obstacles):
            return label
    return None


def _candidates(mark: Mark, leftward: bool, frame: Box) -> Iterator[Label]:
    """Beside the point, then at the ends of its interval, and then ever further above and below it."""
    width = text_width(mark.label)
    sides = [mark.x + RADIUS + 3, mark.x - RADIUS - 3 - width]
    if leftward:
        sides.reverse()
    centred = mark.x - width / 2

    def label(left: float, middle: float, beside: bool) -> Label:
        return Label(Box(left, middle - LINE_HEIGHT / 2, left + width, middle + LINE_HEIGHT / 2), beside)

    # The line between efforts mostly rises, which leaves room above on the left and below on the right.
    for left in sides:
        yield label(left, mark.y + (_STEP if left > mark.x else -_STEP), True)
    yield label(centred, min(mark.top, mark.y - RADIUS) - _STEP - 1, True)
    yield label(centred, max(mark.bottom, mark.y + RADIUS) + _STEP + 1, True)
    for steps in range(2, int((frame.bottom - frame.top) / _STEP)):
        for middle in (mark.y + steps * _STEP, mark.y - steps * _STEP):
            for left in (*sides, centred):
                yield label(left, middle, False)
