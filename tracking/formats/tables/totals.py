"""Telling a spreadsheet's row of totals from a task that is named `sum` or `mean`."""

import math
import re
from collections.abc import Mapping

from effortgate.tracking.basics.errors import quoted
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.formats.tables.columns import TASK, field_alone
from effortgate.tracking.formats.tables.grid import Cell, Grid, as_text

_SUMS = {f"{start}total{end}" for start in ("", "sub", "grand ") for end in ("", "s", ":", "s:")} | {"sum"}
_MEANS = {"average", "mean"}
_LABELS = {spell(word) for word in _SUMS | _MEANS for spell in (str.lower, str.upper, str.title, str.capitalize)}
_FIGURE = re.compile(r"(?:US)?\W{0,2}\d")
_RESULTS = ("reward", "cost_usd")


def remove_totals(grid: Grid, chosen: Mapping[str, str]) -> None:
    """Take the rows of totals out of a grid, each with a notice."""
    labelled = _labelled_rows(grid)
    if not labelled:
        return
    fields = {header: field_alone(header, chosen) for header in grid.columns}
    others = [index for index in range(len(grid)) if index not in labelled]
    always_filled = [header for header, cells in grid.columns.items() if all(as_text(cells[i]) for i in others)]
    totals = set()
    for index, header in labelled.items():
        label = as_text(grid.columns[header][index])
        may_be_a_name = fields[header] in (TASK, "session_id", "category", None)
        is_complete = all(as_text(grid.columns[name][index]) for name in always_filled if fields[name] not in _RESULTS)
        if may_be_a_name and is_complete and not _adds_up(grid, fields, index, others, label):
            continue
        totals.add(index)
        grid.notices.append(Notice(f"the {quoted(label)} row is not a session", grid.lines[index], refused=False))
    grid.remove(totals)


def _labelled_rows(grid: Grid) -> dict[int, str]:
    """The rows that start with a word such as `Total` and then hold only figures, each with that word's column."""
    found: dict[int, str] = {}
    for header, cells in grid.columns.items():
        labels = _LABELS.intersection(cells)
        if not labels:
            continue
        for index in (index for index, cell in enumerate(cells) if cell in labels):
            first, *rest = (text for text in map(as_text, grid.row(index).values()) if text)
            if first == cells[index] and all(_FIGURE.match(text) for text in rest):
                found.setdefault(index, header)
    return found


def _adds_up(grid: Grid, fields: Mapping[str, str | None], index: int, others: list[int], label: str) -> bool:
    """Whether a row comes last, and its rewards and costs are the sum or the mean of those above."""
    if len(others) < 2 or index < others[-1]:
        return False
    results = [grid.columns[header] for header, field in fields.items() if field in _RESULTS]
    results = [cells for cells in results if as_text(cells[index])]
    for cells in results:
        numbers = [number for other in others if (number := _roughly(cells[other])) is not None]
        mean = sum(numbers) / len(numbers) if numbers else 0
        stated = _roughly(cells[index])
        if stated is None:
            return False
        # A total may be either; but 0 or 1 is also what a task scores, so it counts only under its own name.
        expected = [mean] if label.lower() in _MEANS else [sum(numbers)]
        if stated not in (0, 1):
            expected = [mean, sum(numbers)]
        if not any(math.isclose(stated, value, rel_tol=0.005, abs_tol=0.005) for value in expected):
            return False
    return bool(results)


def _roughly(cell: Cell) -> float | None:
    """A cell's number, read well enough to check a total."""
    text = as_text(cell).lower()
    if text in ("true", "false"):
        return float(text == "true")
    try:
        return float(text.strip("$% ").replace(",", ".")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return None
