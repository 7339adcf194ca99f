"""Excel workbooks. A row's "line" is its number in its sheet."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.formats.tables.columns import HEADER_WITHIN, header_score
from effortgate.tracking.formats.tables.grid import (
    NOT_A_TABLE,
    Cell,
    Grid,
    as_cell,
    as_text,
    refuse_repeated_headers,
)
from effortgate.tracking.formats.tables.totals import remove_totals

SHEET_COLUMN = "sheet"


class _Sheet(NamedTuple):
    title: str
    score: int
    """How many fields its header names."""
    grid: Grid


def read_workbook(path: Path, chosen: Mapping[str, str]) -> Grid:
    """The sheet that names the most fields, together with every other that has the same columns."""
    sheets = [sheet for title, rows in _load(path).items() if (sheet := _read_sheet(title, rows, chosen))]
    if not sheets:
        raise InputError(NOT_A_TABLE)
    best = max(sheets, key=lambda sheet: (sheet.score, len(sheet.grid)))
    is_alike = [sheet.grid.columns.keys() == best.grid.columns.keys() for sheet in sheets]
    grid = Grid()
    for sheet, alike in zip(sheets, is_alike, strict=True):
        if not alike:
            reason = f"the sheet {quoted(sheet.title)} is left out: its columns are not those of {quoted(best.title)}"
            grid.notices.append(Notice(reason, refused=False))
            continue
        if sum(is_alike) > 1:
            sheet.grid.columns.setdefault(SHEET_COLUMN, [sheet.title] * len(sheet.grid))
        grid.extend(sheet.grid.columns, sheet.grid.lines)
        for notice in sheet.grid.notices:
            grid.notices.append(Notice(f"in {quoted(sheet.title)}, {notice.reason}", notice.line, notice.refused))
    return grid


def _load(path: Path) -> dict[str, list[list[Cell]]]:
    """Each sheet's rows, with formulas as the values that were last worked out for them."""
    import openpyxl

    sheets = {}
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # of styles, which do not matter here
        try:
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some programs write a wrong size
                sheets[sheet.title] = [list(map(as_cell, row)) for row in sheet.iter_rows(values_only=True)]
        except Exception as error:  # openpyxl passes on whatever its ZIP and XML parsers raise
            reason = f"is not a known kind of workbook, or is damaged ({error}); save it as .xlsx, or unzip it"
            raise InputError(reason) from None
    return sheets


def _read_sheet(title: str, rows: list[list[Cell]], chosen: Mapping[str, str]) -> _Sheet | None:
    candidates = [[as_text(cell).strip() for cell in row] for row in rows[:HEADER_WITHIN]]
    scores = [header_score(names, chosen) for names in candidates]
    if not any(scores):
        return None
    position = scores.index(max(scores))
    headers = candidates[position]
    refuse_repeated_headers(headers, position + 1)
    body = {
        line: row
        for line, row in enumerate(rows[position + 1 :], position + 2)
        if row != rows[position] and any(as_text(cell).strip() for cell in row[: len(headers)])
    }
    columns = {
        header: [row[column] if column < len(row) else None for row in body.values()]
        for column, header in enumerate(headers)
        if header
    }
    grid = Grid(columns, list(body))
    remove_totals(grid, chosen)
    return _Sheet(title, max(scores), grid)
