"""What a command or a page says, as a list of blocks. `terminal`, `markdown` and `html` each write any such list.

Blocks hold plain text and never markup, and the writers escape all of it, so users' text stays text.
"""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

Form = Literal["terminal", "markdown", "html"]
Tone = Literal["", "good", "warn", "bad", "busy"]

NOTHING = "-"
"""Stands for a figure that is unknown."""
UNPRICED_MARK = "*"
UNPRICED_NOTE = f"A cost marked {UNPRICED_MARK} leaves out sessions whose cost is unknown."
MAIN_VIEW = "all"
"""The anchor of a page's own blocks."""
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_COMMAND = re.compile(r"`(effortgate [^`<>]*)`")


class Span(NamedTuple):
    """Words that stand out from those around them."""

    text: str
    style: Literal["", "strong", "quiet", "code", "badge"] = ""
    tone: Tone = ""
    link: str | None = None
    """Only HTML shows it."""


Text = str | Span | list[str | Span]


class Headline(NamedTuple):
    """The answer, in a sentence. In a terminal it stays one line, so that scripts can take it."""

    text: str
    about: Text = ""
    """What it is the answer of."""


class Paragraph(NamedTuple):
    text: Text
    style: Literal["", "lede", "quiet"] = ""


class Caution(NamedTuple):
    text: str


class Code(NamedTuple):
    """Commands or settings, which are never wrapped in a way that would spoil pasting them."""

    lines: Sequence[str]


class Bullets(NamedTuple):
    items: Sequence[Text]


class Facts(NamedTuple):
    """Labels with their values. A value that is None or empty is left out."""

    rows: Sequence[tuple[str, Text | None]]


class Table(NamedTuple):
    headers: Sequence[str]
    """One that starts with `>` heads a column of numbers."""
    rows: Sequence[Sequence[Text | int | float | None]]
    anchors: Sequence[str] = ()
    """An id for each row, to which links can lead."""


class Bar(NamedTuple):
    label: Text
    value: str
    detail: Text
    share: float


class Bars(NamedTuple):
    """Parts of a whole, the largest first. Text shows them as a table."""

    headers: tuple[str, str, str]
    """Of the label, the detail and the value."""
    bars: Sequence[Bar]

    def as_table(self) -> Table:
        return Table(self.headers, [(bar.label, bar.detail, bar.value) for bar in self.bars])


class Interval(NamedTuple):
    """A difference, drawn against zero and the margin on an axis from `-reach` to `reach`."""

    low: float
    estimate: float | None
    high: float
    margin: float
    reach: float
    tone: Tone


class Progress(NamedTuple):
    done: int
    total: int


class Finding(NamedTuple):
    """One line of evidence: what was compared, a small picture, and what came of it."""

    subject: Text
    picture: Interval | Progress | None
    outcome: Text
    subject_detail: Text = ""
    outcome_detail: Text = ""


class Point(NamedTuple):
    """An arm in a `CostChart`."""

    label: str
    reward: float
    cost: float | None
    low: float | None = None
    """With `high`, the reward's interval."""
    high: float | None = None
    link: str | None = None
    style: Literal["", "pick", "hollow"] = ""
    """The pick is ringed. A hollow point is not on the line that joins the others."""


class CostChart(NamedTuple):
    """Reward against cost. Only HTML draws it, so put a table of the same figures beside it."""

    points: Sequence[Point]
    line: Literal["", "solid", "dashed"] = ""
    """Joins the points in their order."""
    rewards: tuple[float, float] | None = None
    """The ends of the reward axis, where charts side by side share them."""


class Look(NamedTuple):
    n: int
    low: float
    estimate: float | None
    high: float


class LooksChart(NamedTuple):
    """An interval as it narrows, task by task. Only HTML draws it."""

    looks: Sequence[Look]
    margin: float
    tone: Tone


class Square(NamedTuple):
    symbol: str
    styles: str
    """Its classes in the style sheet."""
    title: str = ""
    link: str | None = None


class Grid(NamedTuple):
    """A row of squares for each arm, and a column for each task."""

    numbers: Sequence[int]
    """Of the tasks."""
    rows: Sequence[tuple[str, Sequence[Square]]]
    legend: Sequence[Square]

    def as_blocks(self) -> "list[Block]":
        """For a fixed-width font. Each arm's name comes last, so that no name can push the squares out of line."""
        lines = []
        for first in range(0, len(self.numbers), 50):
            numbers = self.numbers[first : first + 50]
            lines.append(f"tasks {numbers[0]} to {numbers[-1]}")
            for arm, squares in self.rows:
                symbols = "".join(square.symbol for square in squares[first : first + 50])
                tens = (symbols[start : start + 10] for start in range(0, len(symbols), 10))
                lines.append(f"{' '.join(tens)}  {arm}")
        legend = "; ".join(f"{square.symbol} {square.title}" for square in self.legend if square.symbol)
        return [Paragraph(f"{legend}.", "quiet"), Code(lines)]


class Section(NamedTuple):
    title: Text
    blocks: "Sequence[Block]"
    name: str = ""
    """Its class in HTML."""


class Card(NamedTuple):
    """A section that HTML puts in a box."""

    title: Text
    blocks: "Sequence[Block]"
    tone: Tone = ""


class Columns(NamedTuple):
    """Blocks that HTML puts side by side where there is room."""

    blocks: "Sequence[Block]"
    name: str = ""


class Fold(NamedTuple):
    """Blocks that HTML shows after a click on the title."""

    title: Text
    blocks: "Sequence[Block]"
    is_open: bool = False


class Only(NamedTuple):
    """Blocks that only some of the writers show."""

    forms: Collection[Form]
    blocks: "Sequence[Block]"


Block = (
    Headline
    | Paragraph
    | Caution
    | Code
    | Bullets
    | Facts
    | Table
    | Bars
    | Finding
    | CostChart
    | LooksChart
    | Grid
    | Section
    | Card
    | Columns
    | Fold
    | Only
)


class View(NamedTuple):
    """What a page shows in place of its own blocks when the address ends in `#anchor`."""

    anchor: str
    group: str
    """Its heading in the menu."""
    name: str
    blocks: Sequence[Block]


class Page(NamedTuple):
    title: str
    blocks: Sequence[Block]
    """The first is the headline."""
    simulated: bool = False
    links: Sequence[Span] = ()
    """To other pages."""
    views: Sequence[View] = ()
    """Only HTML has them."""
    framed: bool = False
    """Whether it is for the frame in which MLflow shows an artifact, where no link works."""

    @property
    def summary(self) -> str:
        headline = self.blocks[0]
        assert isinstance(headline, Headline)
        return headline.text


def visible(text: object) -> str:
    """Control characters, which could recolour or rewrite a terminal, as escapes."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def spans(text: Text | int | float | None) -> Sequence[Span]:
    """The parts of a text, in which a command of ours between backticks is code."""
    if isinstance(text, Span):
        return (text,)
    if isinstance(text, list):
        return [span for part in text for span in spans(part)]
    return _spans_in(NOTHING if text is None else str(text))


@lru_cache(maxsize=4096)  # an overview's views repeat most of their words
def _spans_in(text: str) -> Sequence[Span]:
    # Splitting on a group puts its matches at the odd places.
    return tuple(Span(words, "code" if index % 2 else "") for index, words in enumerate(_COMMAND.split(text)) if words)


def joined(*parts: Text | None, by: str = " · ") -> list[str | Span]:
    """The parts that are not empty, with `by` between them."""
    text: list[str | Span] = []
    for part in filter(None, parts):
        text += [by] if text else []
        text += part if isinstance(part, list) else [part]
    return text
