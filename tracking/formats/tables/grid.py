"""A table as its file holds it: named columns of cells, before any of them is given a meaning."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.formats.tables.columns import TASK, field_alone

NOT_A_TABLE = "is not a known transcript, nor a table with a reward, model, effort or cost column (see --column)"
ROWS_AT_A_TIME = 5000

_SUMS = {f"{start}total{end}" for start in ("", "sub", "grand ") for end in ("", "s", ":", "s:")} | {"sum"}
_MEANS = {"average", "mean"}
_LABELS = {spell(word) for word in _SUMS | _MEANS for spell in (str.lower, str.upper, str.title, str.capitalize)}
_FIGURE = re.compile(r"(?:US)?\W{0,2}\d")
_RESULTS = ("reward", "cost_usd")


Cell = str | int | float | None


class Nested(str):
    """A list or an object in a cell, as JSON."""

    __slots__ = ()


class RefusedRow(NamedTuple):
    """A row that gives no session, with whatever cells it has."""

    notice: Notice
    cells: Mapping[str, Cell]


@dataclass
class Grid:
    columns: dict[str, list[Cell]] = field(default_factory=dict)
    lines: list[int] = field(default_factory=list)
    """Where each row is in the file."""
    refused: list[RefusedRow] = field(default_factory=list)
    """The rows that could not even be split into cells."""
    notices: list[Notice] = field(default_factory=list)
    separator: str | None = None
    """Set for delimited text."""

    def __len__(self) -> int:
        return len(self.lines)

    def row(self, index: int) -> dict[str, Cell]:
        return {header: cells[index] for header, cells in self.columns.items()}

    def extend(self, columns: Mapping[str, Iterable[Cell]], lines: Sequence[int]) -> None:
        """Add rows at the end. A column that only some rows have is empty in the others."""
        for header, cells in columns.items():
            if header not in self.columns:
                self.columns[header] = [None] * len(self)
            self.columns[header].extend(cells)
        self.lines.extend(lines)
        for column in self.columns.values():
            column.extend([None] * (len(self) - len(column)))

    def remove(self, indexes: set[int]) -> None:
        for header, cells in self.columns.items():
            self.columns[header] = [cell for index, cell in enumerate(cells) if index not in indexes]
        self.lines = [line for index, line in enumerate(self.lines) if index not in indexes]


def as_cell(value: Any) -> Cell:
    """A value from JSON, a workbook or a DataFrame. Numbers stay numbers, so no decimal mark is in doubt."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float | Decimal):
        return None if math.isnan(value) else float(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, dict | list | tuple):
        return _nested(value)
    if hasattr(value, "tolist"):  # one of NumPy's values
        return as_cell(value.tolist())
    return str(value)


def as_text(cell: Cell) -> str:
    """A cell as text. A whole number has no decimals, whichever way it was stored."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell)


def refuse_repeated_headers(headers: Sequence[str], line: int | None = None) -> None:
    seen = set()
    for header in filter(None, headers):
        if header in seen:
            raise InputError(f"has two columns named {quoted(header)}", None, line)
        seen.add(header)


def _nested(value: object) -> Nested:
    try:
        return Nested(json.dumps(value, sort_keys=True, ensure_ascii=False, default=as_cell))
    except (RecursionError, TypeError):
        raise InputError("a value is nested too deeply, or is not JSON") from None


def remove_totals(grid: Grid, chosen: Mapping[str, str]) -> None:
    """Take out a spreadsheet's rows of totals, each with a notice, but not a task that is named `sum` or `mean`."""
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
