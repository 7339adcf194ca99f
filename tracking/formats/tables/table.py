"""A table of results, read whole: one session to a row."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec

from effortgate.tracking.basics import values
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import InputError, StoreError, quoted
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.formats.findings import Options, Statement
from effortgate.tracking.formats.tables.cells import DATE_FIELDS, NUMBER_FIELDS, is_missing, is_no_number, read_date
from effortgate.tracking.formats.tables.columns import RECORD, TAG_PREFIX, TASK, usual_field
from effortgate.tracking.formats.tables.fields import TASK_TAG, Fields
from effortgate.tracking.formats.tables.grid import Cell, Grid, as_text
from effortgate.tracking.formats.tables.layout import Layout
from effortgate.tracking.formats.tables.search_runs import as_sessions, is_search_result
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.derive import derive
from effortgate.tracking.sessions.record import Record, decode_record
from effortgate.tracking.sessions.settings import Settings

_ARM_FIELDS = ("harness", "model", "effort", "category")
_CONTENT_LENGTH = 20


class Table:
    """Making one raises InputError for a fault that refuses every row. A row is known by its index."""

    def __init__(self, grid: Grid, options: Options) -> None:
        if is_search_result(grid.columns):
            grid = as_sessions(grid, options.columns)
        self._grid, self._options = grid, options
        self._layout = Layout(grid, options)
        fields = Fields(grid, self._layout, options)
        self._warnings = [*grid.notices, *self._layout.notices, *fields.notices]
        self._faults = fields.faults
        self._columns = dict(sorted(fields.columns.items()))
        self.session_ids: list[str | None] = self._columns.pop("session_id", [None] * len(grid))
        self.harnesses: list[str | None] = self._columns.pop("harness", [None] * len(grid))
        self.loose_id = self._layout.loose_id
        """The column of the ids, where its name does not say that they are those of sessions."""
        self._refuse_empty_rows()
        self._check_repeated_ids()

    def __len__(self) -> int:
        return len(self._grid)

    @property
    def field_names(self) -> set[str]:
        return set(self._columns)

    @property
    def is_export(self) -> bool:
        """Whether its rows may carry whole records."""
        return RECORD in self._layout.header_of

    @property
    def names_journals(self) -> bool:
        """Whether its rewards may depend on journals that have yet to be graded. An export holds their grades."""
        return any(self._columns.get("journal_path", ())) and not self.is_export

    @cached_property
    def contents(self) -> list[str]:
        """A fingerprint of each row."""
        return _row_contents(self._grid, self._layout, self._options.set_fields)

    def good_rows(self) -> list[int]:
        """The rows that are not refused."""
        return [index for index in range(len(self)) if index not in self._faults]

    def line_of(self, index: int) -> int:
        return self._grid.lines[index]

    def fields_of(self, index: int) -> dict[str, Any]:
        """What a row says, as a record stores it."""
        return {name: value for name, column in self._columns.items() if (value := column[index]) is not None}

    def statements(self, rows: Iterable[int] | None = None) -> Iterator[tuple[int, Statement]]:
        """These rows, or all good ones, each with its index. One without an id has an empty `session_id`."""
        records = self._cells_of(RECORD)
        cost_sources = self._grid.columns.get("cost_source")
        for index in self.good_rows() if rows is None else rows:
            session_id = self.session_ids[index] or ""
            statement = Statement(self.harnesses[index], session_id, self.fields_of(index), self._grid.lines[index])
            if records and not is_missing(records[index]):
                try:
                    statement.record = _record_of(records[index], statement)
                except InputError as error:
                    self._faults[index] = error.reason
                    continue
                statement.priced = cost_sources is not None and cost_sources[index] in ("priced", "partial")
            yield index, statement

    def notices(self) -> list[Notice]:
        """The refused rows in order, then the warnings. Ask after reading the statements, which may refuse more."""
        refusals = [Notice(reason, self.line_of(index)) for index, reason in self._faults.items()]
        refusals += [row.notice for row in self._grid.refused]
        warnings = self._warnings if len(self) or refusals else [Notice("holds no session", refused=False)]
        return sorted(refusals, key=lambda notice: notice.line or 0) + warnings

    def refused_rows(self) -> Iterator[Statement]:
        """For each refused row, what can be read of its arm, category and tags."""
        for index in sorted(self._faults):
            yield Statement(self.harnesses[index], "", _arm_part(self.fields_of(index)), self.line_of(index))
        for row in self._grid.refused:
            yield self._salvage(row.cells, row.notice.line)

    def _salvage(self, cells: Mapping[str, Cell], line: int | None) -> Statement:
        """Read a row of the wrong length as a table of its own, with only the cells that name its arm."""
        wanted = {self._layout.header_of.get(field) for field in _ARM_FIELDS} | set(self._layout.tags.values())
        columns = {header: [cells.get(header) if header in wanted else None] for header in self._grid.columns}
        with suppress(InputError):
            alone = Table(Grid(columns, [line or 0]), self._options)
            return Statement(alone.harnesses[0], "", _arm_part(alone.fields_of(0)), line)
        return Statement(None, "", {}, line)

    def _cells_of(self, field: str) -> list[Cell] | None:
        header = self._layout.header_of.get(field)
        return self._grid.columns[header] if header else None

    def _refuse_empty_rows(self) -> None:
        """Refuse the rows that have no id, no task and no field."""
        telling = [column for name, column in self._columns.items() if name == TASK_TAG or not name.startswith("tag.")]
        empty = list(range(len(self)))
        for column in (self.session_ids, *telling):
            empty = [index for index in empty if column[index] is None]
        for index in empty:
            self._faults.setdefault(index, "the row says nothing about a session")

    def _check_repeated_ids(self) -> None:
        """Rows may add to one session, but rows that disagree on what it was are not one session.

        Where the id may just number tasks, that refuses the table: its first rows would land under wrong ids.
        """
        repeated_ids = {name for name, count in Counter(self.session_ids).items() if name and count > 1}
        if not repeated_ids:
            return
        header = self._layout.header_of["session_id"]
        first_lines: dict[tuple[str | None, str | None], int] = {}
        said: dict[tuple[str | None, str | None], dict[str, Any]] = {}
        for index in self.good_rows():
            if self.session_ids[index] not in repeated_ids:
                continue
            key = self.harnesses[index], self.session_ids[index]
            first_line = first_lines.setdefault(key, self.line_of(index))
            fields, before = self.fields_of(index), said.setdefault(key, {})
            compared = [name for name in fields if self.loose_id or name in ("model", "effort")]
            differing = [name for name in compared if before.setdefault(name, fields[name]) != fields[name]]
            if not differing:
                continue
            self._faults[index] = (
                f"{header} {quoted(self.session_ids[index])} is on line {first_line} too, with another {differing[0]}; "
                f"if it is not a session id, pass --column {header}=tag, or --column task={header} if it names a task"
            )
            if self.loose_id:
                raise InputError(self._faults[index], None, self.line_of(index))


def overlap_notice(count: int, other: str) -> Notice:
    return Notice(
        f"{plural(count, 'row')} of it {'is' if count == 1 else 'are'} also in {other}, and both count; "
        "if they are the same runs, pass --join",
        refused=False,
    )


def _arm_part(fields: dict[str, Any]) -> dict[str, Any]:
    wanted = (*_ARM_FIELDS, "selected_effort")
    return {name: value for name, value in fields.items() if name in wanted or name.startswith("tag.")}


def _record_of(cell: Cell, statement: Statement) -> Record:
    """The whole record that an export put in a row."""
    try:
        record = decode_record(as_text(cell))
        session = derive(record, Settings())
        msgspec.json.decode(msgspec.json.encode(session), type=SessionBrief)
        values.checked({name: session[name] for name in ("model", "effort", "cost_usd", *values.TOKEN_FIELDS)})
    except StoreError as error:
        raise InputError(str(error)) from None
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise InputError(f"its {RECORD} cell is damaged ({error}); empty the cell to import the row") from None
    if (statement.harness, statement.session_id) != record.key:
        raise InputError(f"the harness or session_id was changed; empty its {RECORD} cell to import the row")
    return record


def _row_contents(grid: Grid, layout: Layout, supplied: Mapping[str, str]) -> list[str]:
    """One fingerprint for each row, the same however its file was saved and whatever `--column` makes of it.

    What `--set` supplies counts as a column. Ledgers hold these inside session ids, so how they are made never changes.
    """
    columns = []
    for header, cells in grid.columns.items():
        parts = {cell: _part(header, cell, layout) for cell in layout.distinct[header]}
        columns.append(list(map(parts.__getitem__, cells)))
    for name, value in supplied.items():
        if name not in layout.header_of and name.removeprefix(TAG_PREFIX) not in layout.tags:
            columns.append([_part(name.removeprefix(TAG_PREFIX), value, layout)] * len(grid))
    return [digest(sorted(filter(None, row)), _CONTENT_LENGTH) for row in zip(*columns, strict=True)]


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
