"""Tables whose cells have types of their own: Parquet files, DataFrames and Excel workbooks.

A row's "line" counts from 1, or is its number in its sheet.
"""

import io
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.json_lines import raw_chunks
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.formats.tables.columns import HEADER_WITHIN, header_score
from effortgate.tracking.formats.tables.grid import (
    NOT_A_TABLE,
    Cell,
    Grid,
    as_cell,
    as_text,
    refuse_repeated_headers,
    remove_totals,
)

if TYPE_CHECKING:
    import pandas

_UNNAMED_INDEX = "__index_level_"
"""How pandas starts the name of a column in which it saves its row numbers."""
_SHEET_COLUMN = "sheet"


def read_parquet(path: Path, chosen: Mapping[str, str]) -> Grid:
    import pyarrow
    import pyarrow.parquet

    content = b"".join(raw_chunks(path))  # it may be gzipped
    grid = Grid()
    try:
        with io.BytesIO(content) as file:
            parquet = pyarrow.parquet.ParquetFile(file)
            headers = [name for name in parquet.schema_arrow.names if not name.startswith(_UNNAMED_INDEX)]
            _check_headers(headers, chosen)
            for batch in parquet.iter_batches():
                columns = {}
                for header in headers:
                    column = batch.column(header)
                    columns[header] = _cells(column.to_pylist(), pyarrow.types.is_float32(column.type))
                grid.extend(columns, range(len(grid) + 1, len(grid) + batch.num_rows + 1))
    except InputError:
        raise
    except (pyarrow.ArrowException, OverflowError, OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"is a damaged Parquet file: {cause}") from None
    return grid


def read_dataframe(frame: "pandas.DataFrame", chosen: Mapping[str, str]) -> Grid:
    """An index with a name is a column like any other."""
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    headers = [str(name).strip() for name in frame.columns]
    _check_headers(headers, chosen)
    columns = {}
    for header, (_, series) in zip(headers, frame.items(), strict=True):
        found = series.astype(object).where(series.notna(), None).tolist()
        columns[header] = _cells(found, str(series.dtype).lower() == "float32")
    return Grid(columns, list(range(1, len(frame) + 1)))


def _check_headers(headers: list[str], chosen: Mapping[str, str]) -> None:
    refuse_repeated_headers(headers)
    if not header_score(headers, chosen):
        raise InputError(NOT_A_TABLE)


def _cells(found: list[Any], is_single_precision: bool) -> list[Cell]:
    if is_single_precision:  # 0.1 would otherwise read 0.10000000149
        found = [None if number is None else float(f"{number:.7g}") for number in found]
    return list(map(as_cell, found))


class _Sheet(NamedTuple):
    title: str
    score: int
    """How many fields its header names."""
    grid: Grid


def read_workbook(path: Path, chosen: Mapping[str, str]) -> Grid:
    """The sheet that names the most fields, together with every other that has the same columns."""
    sheets = [sheet for title, rows in _rows_by_sheet(path).items() if (sheet := _read_sheet(title, rows, chosen))]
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
            sheet.grid.columns.setdefault(_SHEET_COLUMN, [sheet.title] * len(sheet.grid))
        grid.extend(sheet.grid.columns, sheet.grid.lines)
        for notice in sheet.grid.notices:
            grid.notices.append(Notice(f"in {quoted(sheet.title)}, {notice.reason}", notice.line, notice.refused))
    return grid


def _rows_by_sheet(path: Path) -> dict[str, list[list[Cell]]]:
    """Each sheet's rows, with formulas as the values that were last worked out for them."""
    import openpyxl

    sheets = {}
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # of styles, which do not matter here
        try:
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some programs write a wrong size
                sheets[sheet.title] = [list(map(as_cell, row)) for row in sheet.iter_rows(values_only=True)]
        except Exception as error:  # openpyxl passes on whatever its ZIP and XML parsers raise
            cause = str(error).partition("\n")[0]
            reason = f"is not a known kind of workbook, or is damaged ({cause}); save it as .xlsx, or unzip it"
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
