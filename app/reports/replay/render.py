"""A replay's report as HTML and as Markdown. It names the files of diffs, and never holds a diff or a prompt."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from effortgate.experiments.definition import Replay
from effortgate.gates.replay.results import ReplayReadout
from effortgate.reports import templates
from effortgate.reports.blocks import visible
from effortgate.reports.replay.figures import figures_of
from effortgate.reports.replay.grid import GridTask, grid_of, legend_of
from effortgate.reports.replay.narrowing import lay_out, some_looks
from effortgate.tracking.mirror.pages import OVERVIEW_PATH, Pages

TASKS_IN_A_LINE = 50
"""Of the grid in Markdown."""
TASKS_IN_MARKDOWN = 30
"""Its table is cut at so many, to fit into a pull request."""


def to_html(
    replay: Replay, readout: ReplayReadout, simulated: bool, diffs: Path | None = None, pages: Pages | None = None
) -> str:
    """One self-contained page.

    Give `diffs`, the folder of them, only for a report that stays on this machine. With `pages`, those of the server
    that serves it, the report links to the overview, and not to the diffs: a browser would not follow such links.
    """
    links = {path.name: path.as_uri() for path in diffs.glob("*.diff")} if diffs and not pages else {}
    return templates.html(
        "replay/page.html.jinja",
        **_values(replay, readout, grid_of(replay, readout), diffs),
        simulated=simulated,
        links=links,
        overview_path=OVERVIEW_PATH if pages else None,
        lay_out=lay_out,
    )


def to_markdown(replay: Replay, readout: ReplayReadout, simulated: bool, diffs: Path | None = None) -> str:
    grid = grid_of(replay, readout)
    widest_gaps = sorted(grid, key=lambda task: -task.gap)[:TASKS_IN_MARKDOWN]
    return templates.markdown(
        "replay/page.md.jinja",
        **_values(replay, readout, grid, diffs),
        simulated=simulated,
        grid_lines=_grid_lines(replay.arms, grid),
        listed=sorted(widest_gaps, key=lambda task: task.number),
        some_looks=some_looks,
    )


def _values(replay: Replay, readout: ReplayReadout, grid: list[GridTask], diffs: Path | None) -> dict[str, object]:
    return {
        "replay": replay,
        "readout": readout,
        "held_fixed": [name for name in (replay.harness, *replay.models, replay.effort) if name],
        "figures_of": figures_of,
        "grid": grid,
        "legend": legend_of(grid),
        "squares": [square for task in grid for square in task.squares],
        "is_local": diffs is not None and diffs.is_dir(),
        "to_folder": shlex.join(["cd", str(diffs) if diffs and diffs.is_dir() else f"mlruns/replays/{replay.id}"]),
        "example": _example(grid),
    }


def _example(grid: Sequence[GridTask]) -> tuple[str, str] | None:
    """A task on which the arms are furthest apart, and the command that shows two of its answers side by side."""
    for task in sorted(grid, key=lambda task: -task.gap):
        control, *treatments = task.squares
        answered = [square for square in treatments if square.diff_names]
        if control.diff_names and answered:
            other = max(answered, key=lambda square: abs((square.reward or 0.0) - (control.reward or 0.0)))
            command = shlex.join(["diff", "--side-by-side", control.diff_names[0], other.diff_names[0]])
            return f"{control.arm} and {other.arm} on {task.name}", command
    return None


def _grid_lines(arms: Sequence[str], grid: Sequence[GridTask]) -> list[str]:
    """The grid for a fixed-width font. Each arm's name comes last, so that no name can push the squares out of line."""
    lines = []
    for first in range(0, len(grid), TASKS_IN_A_LINE):
        tasks = grid[first : first + TASKS_IN_A_LINE]
        lines.append(f"tasks {tasks[0].number} to {tasks[-1].number}")
        for index, arm in enumerate(arms):
            symbols = "".join(task.squares[index].symbol for task in tasks)
            tens = (symbols[start : start + 10] for start in range(0, len(symbols), 10))
            lines.append(f"{' '.join(tens)}  {visible(arm)}")
    return lines
