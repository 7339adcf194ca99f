"""A report's charts as inline SVG. They are narrow enough for a phone, and use shape rather than colour."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from textwrap import shorten

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter

from effortgate.gates.readout.results import CellResult
from effortgate.reports.blocks import visible
from effortgate.reports.content import Point, cell_name
from effortgate.tracking.basics.wording import dollars

WIDTH = 4.6
INK, ACCENT, FAINT = "#1b1f24", "#0b5cad", "#6b7480"


@contextmanager
def _chart(height: float) -> Iterator[Axes]:
    """Empty axes in the reports' style, which holds only inside the block."""
    style = {"svg.fonttype": "none", "svg.hashsalt": "effortgate", "text.parse_math": False, "font.size": 9.5}
    # The browser draws the text, so a glyph that matplotlib's own font lacks does not matter.
    with matplotlib.rc_context(style), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
        axes = Figure(figsize=(WIDTH, height), layout="constrained").subplots()
        axes.spines[["top", "right"]].set_visible(False)
        yield axes


def _inline_svg(axes: Axes) -> str:
    """The chart without the prologue and namespaces that only an SVG file needs."""
    figure = axes.figure
    assert isinstance(figure, Figure)
    output = io.StringIO()
    figure.savefig(output, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    text = output.getvalue()
    return re.sub(r' xmlns(:\w+)?="[^"]*"', "", text[text.index("<svg") :], count=2)


def _label(text: str, width: int) -> str:
    text = visible(text)
    return shorten(text, width, placeholder="…") if " " in text[:width] else text[:width]


def intervals(cells: Sequence[CellResult], margin: float) -> str:
    """Each cell's interval for the difference, against zero and the margin."""
    with _chart(0.95 + 0.62 * len(cells)) as axes:
        reach = 1.1 * max(1.5 * margin, *(abs(end or 0) for cell in cells for end in (cell.low, cell.high)))
        axes.axvline(0, color=INK, linewidth=1)
        axes.axvline(-margin, color=FAINT, linewidth=1, linestyle="--")
        axes.annotate("margin ", (-margin, 1), xycoords=("data", "axes fraction"), ha="right", va="bottom", color=FAINT)
        axes.annotate(" equal", (0, 1), xycoords=("data", "axes fraction"), ha="left", va="bottom")
        for row, cell in enumerate(cells):
            fill = "white" if cell.verdict == "inconclusive" else ACCENT
            axes.plot([cell.low or 0, cell.high or 0], [row, row], color=ACCENT, linewidth=2, marker="|", markersize=9)
            axes.plot([cell.difference or 0], [row], "o", color=ACCENT, markerfacecolor=fill, markersize=8)
            name = _label(f"{cell.treatment} · {cell_name(cell)}", 42)
            verdict = str(cell.verdict).replace("_", " ")
            text = f"{name}: {verdict}"
            axes.text(
                -reach, row - 0.26, text, bbox={"facecolor": "white", "edgecolor": "none", "pad": 1.5}, clip_on=True
            )
        axes.set(
            xlim=(-reach, reach), ylim=(len(cells) - 0.6, -0.65), yticks=[], xlabel="Reward: treatment less control"
        )
        axes.xaxis.set_major_locator(MaxNLocator(6))
        axes.spines["left"].set_visible(False)
        return _inline_svg(axes)


def reward_against_cost(points: Sequence[Point]) -> str:
    """Points carry the numbers of their rows in the table, because arms' names are too long for a chart."""
    placed = [(point.cost, point, number) for number, point in enumerate(points, 1) if point.cost is not None]
    costs = [cost for cost, *_ in placed]
    rewards = [point.reward for _, point, _ in placed]
    with _chart(2.5) as axes:
        best = sorted((cost, point.reward) for cost, point, _ in placed if point.unbeaten)
        axes.plot([cost for cost, _ in best], [reward for _, reward in best], color=ACCENT, linewidth=1, zorder=1)
        for cost, point, number in placed:
            fill, ink = (ACCENT, "white") if point.unbeaten else ("white", INK)
            axes.plot([cost], [point.reward], "o", color=ACCENT, markerfacecolor=fill, markersize=16, clip_on=False)
            axes.text(cost, point.reward, str(number), color=ink, ha="center", va="center_baseline", fontsize=9)
        if min(costs) > 0 and max(costs) > 30 * min(costs):
            axes.set_xscale("log")
            axes.xaxis.set_minor_formatter(NullFormatter())
        else:
            axes.set_xlim(0, 1.15 * max(costs) or 1)
            axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.xaxis.set_major_formatter(lambda value, _: dollars(value))
        # A wide reward axis, so that noise does not look like a gap.
        axes.set(ylim=(max(-0.05, min(rewards) - 0.15), min(1.05, max(rewards) + 0.15)))
        axes.set(xlabel="Mean cost of a session", ylabel="Mean reward")
        axes.grid(color="#e3e6ea", linewidth=0.6)
        return _inline_svg(axes)
