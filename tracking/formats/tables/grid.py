"""A table as its file holds it: named columns of cells, before any of them is given a meaning."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.notices import Notice

NOT_A_TABLE = "is not a known transcript, nor a table with a reward, model, effort or cost column (see --column)"
ROWS_AT_A_TIME = 5000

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
