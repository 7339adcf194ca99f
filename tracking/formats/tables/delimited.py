"""CSV and TSV as spreadsheets save them: with any separator, a title, comments and blank rows."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.json_lines import MAX_LINE_BYTES, TOO_LONG, is_larger_than, raw_chunks
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.text_files import decode
from effortgate.tracking.formats.tables.columns import HEADER_WITHIN, header_score
from effortgate.tracking.formats.tables.grid import (
    NOT_A_TABLE,
    ROWS_AT_A_TIME,
    Grid,
    RefusedRow,
    refuse_repeated_headers,
    remove_totals,
)

MAX_TABLE_BYTES = 2**30
_SEPARATORS = ",;\t|"
_LONGEST_HEADER = 100_000
_RULE = re.compile(r"[-=:+]{3,}")
"""A cell of the line that Markdown or a database draws under a header."""


class _Header(NamedTuple):
    names: list[str]
    separator: str
    last_line: int
    """A header's cell may hold a line break."""

    @property
    def width(self) -> int:
        """Up to its last named column."""
        return max(position for position, name in enumerate(self.names, 1) if name)


def read_delimited(path: Path, chosen: Mapping[str, str]) -> Grid:
    content = _content(path)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    header = _find_header([line[:_LONGEST_HEADER] for line in islice(_lines(content), HEADER_WITHIN)], chosen)
    refuse_repeated_headers(header.names, header.last_line)
    grid = Grid({name: [] for name in header.names if name}, separator=header.separator)
    rows = _rows(content, header, grid.refused)
    while batch := list(islice(rows, ROWS_AT_A_TIME)):
        lines, cells = zip(*batch, strict=True)
        columns = zip(header.names, zip(*cells, strict=False), strict=False)
        grid.extend({name: _shared(column) for name, column in columns if name}, lines)
    remove_totals(grid, chosen)
    return grid


def _shared(cells: Sequence[str]) -> Iterator[str]:
    """With one object for all equal cells, which saves memory and speeds up every later pass over the column."""
    first: dict[str, str] = {}
    return map(first.setdefault, cells, cells)


def _content(path: Path) -> bytes:
    """The whole file, as UTF-8."""
    if is_larger_than(MAX_TABLE_BYTES, path):
        raise InputError(f"is larger than a table's limit of {MAX_TABLE_BYTES // 2**30} GiB; split it", path)
    return decode(b"".join(raw_chunks(path))).encode(errors="replace")


def _lines(content: bytes) -> Iterator[str]:
    for number, line in enumerate(io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline=""), 1):
        if len(line) >= MAX_LINE_BYTES:
            raise InputError(TOO_LONG, None, number)
        yield line.lstrip("\ufeff")  # files that were joined keep each one's mark


def _find_header(head: list[str], chosen: Mapping[str, str]) -> _Header:
    """The first line, and the separator, that name the most fields."""
    best, best_score = None, 0
    for skipped in range(len(head)):
        for separator in _SEPARATORS:
            reader = csv.reader(head[skipped:], delimiter=separator, skipinitialspace=True)
            try:
                header = _Header([cell.strip() for cell in next(reader)], separator, skipped + reader.line_num)
            except csv.Error:
                continue
            score = header_score(header.names, chosen)
            splits_finer = best and header.last_line == best.last_line and len(header.names) > len(best.names)
            if score > best_score or (score == best_score and splits_finer):
                best, best_score = header, score
    if best is None:
        raise InputError(NOT_A_TABLE)
    return best


def _rows(content: bytes, header: _Header, refused: list[RefusedRow]) -> Iterator[tuple[int, list[str]]]:
    """Each row that fits the header, with its line. The others are added to `refused`."""
    is_exhausted = False

    def lines() -> Iterator[str]:
        nonlocal is_exhausted
        yield from islice(_lines(content), header.last_line, None)
        is_exhausted = True

    reader = csv.reader(lines(), delimiter=header.separator, skipinitialspace=True)
    width = header.width
    next_line = header.last_line + 1
    try:
        for raw in reader:
            line, next_line = next_line, header.last_line + reader.line_num + 1
            cells = list(map(str.strip, raw))
            fault = None
            if is_exhausted:  # only a row with an open quote reads past its own last line
                fault = "a quote is never closed, so the rest of the file cannot be read"
            elif cells == header.names or _is_decoration(cells, width):
                continue
            elif len(cells) < width or any(cells[width:]):
                found = "one cell" if len(cells) == 1 else f"{len(cells)} cells"
                fault = f"the row has {found} and the header has {width}"
            elif next_line > line + 1 and _swallows_rows(cells, header):
                fault = f"a stray quote joins this row and those up to line {next_line - 1}"
            if fault:
                refused.append(RefusedRow(Notice(fault, line), dict(zip(header.names, cells, strict=False))))
            else:
                yield line, cells
    except csv.Error as error:
        raise InputError(f"is not valid CSV: {error}", None, next_line) from None


def _is_decoration(cells: list[str], width: int) -> bool:
    """Whether a row is blank, a ruled line or a comment."""
    if cells and cells[0][:1].isalnum():
        return False
    filled = [cell for cell in cells if cell]
    if all(_RULE.fullmatch(cell) for cell in filled):
        return True
    return cells[0].startswith("#") and (len(filled) == 1 or len(cells) < width)


def _swallows_rows(cells: list[str], header: _Header) -> bool:
    """Whether the further lines inside a row's cells look like rows themselves."""
    further_lines = [part for cell in cells for part in cell.splitlines()[1:]]
    if header.width <= 2 or not further_lines:
        return False
    return all(part.count(header.separator) == header.width - 1 for part in further_lines)
