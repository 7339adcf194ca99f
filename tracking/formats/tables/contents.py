"""A fingerprint of each row's content, the same however its file was saved and whatever `--column` makes of it.

Ledgers hold these inside session ids, so the way that they are made never changes.
"""

import unicodedata
from collections.abc import Mapping
from contextlib import suppress

from effortgate.tracking.basics import values
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.formats.tables.cells import NUMBER_FIELDS, is_missing, is_no_number
from effortgate.tracking.formats.tables.columns import TAG_PREFIX, TASK, usual_field
from effortgate.tracking.formats.tables.dates import DATE_FIELDS, read_date
from effortgate.tracking.formats.tables.grid import Cell, Grid, as_text
from effortgate.tracking.formats.tables.layout import Layout

CONTENT_LENGTH = 20


def row_contents(grid: Grid, layout: Layout, supplied: Mapping[str, str]) -> list[str]:
    """One fingerprint for each row. What `--set` supplies counts as a column of the table."""
    columns = []
    for header, cells in grid.columns.items():
        parts = {cell: _part(header, cell, layout) for cell in layout.distinct[header]}
        columns.append(list(map(parts.__getitem__, cells)))
    for name, value in supplied.items():
        if name not in layout.header_of and name.removeprefix(TAG_PREFIX) not in layout.tags:
            columns.append([_part(name.removeprefix(TAG_PREFIX), value, layout)] * len(grid))
    return [digest(sorted(filter(None, row)), CONTENT_LENGTH) for row in zip(*columns, strict=True)]


def _part(header: str, cell: Cell, layout: Layout) -> str | None:
    """One cell, spelled in one way."""
    field = usual_field(header)
    if is_missing(cell) or (field in NUMBER_FIELDS and is_no_number(cell)):
        return None
    if field is None or field == TASK:
        return ascii((header.strip().casefold(), _plain(cell)))
    with suppress(InputError):
        if field in NUMBER_FIELDS:
            cell = values.number(layout.numbers.read(cell, field), field)
        elif field in DATE_FIELDS:
            cell = read_date(cell, field, layout.date_order).isoformat()
    return ascii((field, _plain(cell).casefold()))


def _plain(cell: Cell) -> str:
    return unicodedata.normalize("NFC", as_text(cell).strip())
