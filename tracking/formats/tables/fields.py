"""Reading a table's columns as the fields of sessions, a column at a time."""

from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.times import iso, now
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.formats.export import unguard
from effortgate.tracking.formats.findings import Options
from effortgate.tracking.formats.tables import conversion
from effortgate.tracking.formats.tables.cells import Numbers, is_missing
from effortgate.tracking.formats.tables.columns import RECORD, TAG_PREFIX, TASK, TIME_OF_DAY, cached_inside_input
from effortgate.tracking.formats.tables.conversion import Convert
from effortgate.tracking.formats.tables.efforts import split_effort
from effortgate.tracking.formats.tables.fairness import (
    Fault,
    refuse_biased_faults,
    refuse_lopsided_refusals,
    refuse_unscored_failures,
)
from effortgate.tracking.formats.tables.grid import Cell, Grid
from effortgate.tracking.formats.tables.layout import Layout

TASK_TAG = f"tag.{TASK}"
_CLOCK_SLACK = timedelta(days=1)
"""A time without a zone is read as UTC, so it may seem up to a day ahead."""


class Fields:
    """The values of every row. Raises InputError for a fault that refuses the whole table."""

    def __init__(self, grid: Grid, layout: Layout, options: Options) -> None:
        self.columns: dict[str, list[Any]] = {}
        """By the name of the field, as a record stores it. None stands for no value."""
        self.faults: dict[int, str] = {}
        """Why a row is refused, by its index."""
        self.notices: list[Notice] = []
        self._grid, self._layout, self._options = grid, layout, options
        self._is_export = RECORD in layout.header_of
        self._read_tags()
        self._read_fields()
        self._supply_what_was_set()
        self._split_efforts()
        self._check_outcomes()
        self._check_times()
        self._check_refusals()
        self._separate_hints()
        self._separate_reward_sources()
        self._take_cache_out_of_input()
        self._drop_partial_costs()

    def _read_tags(self) -> None:
        for name, header in self._layout.tags.items():
            try:
                field = f"tag.{values.text(name, 'tag name')}"
            except InputError as error:
                raise InputError(f"{error.reason}; rename the column") from None
            self.columns[field] = self._convert(field, header, partial(conversion.tag_value, name))

    def _read_fields(self) -> None:
        for field, header in self._layout.header_of.items():
            if field in (RECORD, TIME_OF_DAY):
                continue
            found = self._convert(field, header, self._converter(field))
            if field == "tags":
                for name in {name for tags in found if tags for name in tags}:
                    self._fill(name, [tags.get(name) if tags else None for tags in found])
            else:
                self._fill(TASK_TAG if field == TASK else field, found)

    def _converter(self, field: str) -> Convert:
        if field == TASK and self._layout.hides_task:
            return conversion.task_digest
        if (
            field == TASK
            and not self._is_export
            and conversion.are_whole_floats(self._layout.distinct[self._layout.header_of[TASK]])
        ):
            return conversion.task_number
        if field == "session_id" and self._is_export:
            return conversion.exported_id
        scale = None if self._is_export else self._options.reward_scale
        return conversion.converter(field, self._layout.numbers, self._layout.date_order, scale)

    def _convert(self, field: str, header: str, convert: Convert) -> list[Any]:
        """A column's values. Each different cell is read once, and the rows whose cell cannot be are refused."""
        cells, distinct = self._grid.columns[header], self._layout.distinct[header]
        if field == "ended_at" and TIME_OF_DAY in self._layout.header_of:
            cells = list(map(_date_and_time, cells, self._grid.columns[self._layout.header_of[TIME_OF_DAY]]))
            distinct = list(set(cells))
        is_guarded = self._is_export and self._grid.separator is not None
        read: dict[Cell, Any] = {}
        errors: dict[Cell, InputError] = {}
        for cell in distinct:
            try:
                read[cell] = convert(unguard(cell) if is_guarded and isinstance(cell, str) else cell)
            except InputError as error:
                errors[cell] = error.with_traceback(None)
        if errors:
            faulty = [(index, cell) for index, cell in enumerate(cells) if cell in errors]
            refuse_biased_faults(field, header, [Fault(self._grid.lines[i], cell, errors[cell]) for i, cell in faulty])
            for index, cell in faulty:
                self.faults.setdefault(index, errors[cell].reason)
        return list(map(read.get, cells))

    def _column(self, field: str) -> list[Any]:
        """A field's values. The column is added, empty, if the table lacks it."""
        return self.columns.setdefault(field, [None] * len(self._grid))

    def _fill(self, field: str, found: list[Any]) -> None:
        """Give a field these values, in the rows where it has none."""
        if held := self.columns.get(field):
            found = [new if old is None else old for old, new in zip(held, found, strict=True)]
        self.columns[field] = found

    def _warn(self, reason: str, line: int | None = None) -> None:
        self.notices.append(Notice(reason, line, refused=False))

    def _supply_what_was_set(self) -> None:
        for name, text in self._options.set_fields.items():
            field, value = supplied_value(name, text)
            if len(self._grid) and None not in self._column(field):
                self._warn(f"--set {name} changes nothing, as every row has its own")
            self._fill(field, [value] * len(self._grid))

    def _split_efforts(self) -> None:
        models = self.columns.get("model", [])
        splits = {name: split for name in dict.fromkeys(models) if name and (split := split_effort(name))}
        if not splits:
            return
        if not self._options.split_effort:
            name, (model, effort) = next(iter(splits.items()))
            if not self._is_export:
                self._warn(
                    f"the model {quoted(name)} ends in an effort; --split-effort reads it as {model} at {effort}"
                )
            return
        efforts = self._column("effort")
        for index, name in enumerate(models):
            if name in splits and efforts[index] in (None, splits[name][1]):
                models[index], efforts[index] = splits[name]

    def _check_outcomes(self) -> None:
        header = self._layout.header_of.get("status")
        if header is None or "reward" not in self.columns:
            return
        statuses = [None if index in self.faults else status for index, status in enumerate(self._grid.columns[header])]
        refuse_unscored_failures(header, statuses, self.columns["reward"], self._grid.lines)

    def _check_times(self) -> None:
        starts, ends = self.columns.get("started_at"), self.columns.get("ended_at")
        for index, (start, end) in enumerate(zip(starts or (), ends or (), strict=False)):
            if start and end and datetime.fromisoformat(start) > datetime.fromisoformat(end):
                self.faults.setdefault(index, f"started_at {start} is after ended_at {end}")
        latest = iso(now() + _CLOCK_SLACK)  # times in this form sort as text
        ahead = [(index, moment) for index, moment in enumerate(ends or starts or ()) if moment and moment > latest]
        if ahead:
            index, moment = ahead[0]
            rows = plural(len(ahead), "row is", "rows are")
            self._warn(f"{rows} dated in the future ({moment}); no gate counts one until then", self._grid.lines[index])

    def _check_refusals(self) -> None:
        header = self._layout.header_of.get("reward")
        if header is None or not (self.faults or self._grid.refused):
            return
        refused, landing = [], []
        for index, reward in enumerate(self.columns["reward"]):
            if reward is not None and index in self.faults:
                refused.append((Notice(self.faults[index], self._grid.lines[index]), reward))
            elif reward is not None:
                landing.append(reward)
        read_reward = self._converter("reward")
        for row in self._grid.refused:
            with suppress(InputError):
                if (reward := read_reward(row.cells.get(header))) is not None:
                    refused.append((row.notice, reward))
        refuse_lopsided_refusals(refused, landing)

    def _separate_hints(self) -> None:
        """An effort whose source is `hint` was asked for, and may not have run."""
        for index, source in enumerate(self.columns.pop("effort_source", ())):
            if source == "hint":
                self._move(index, "effort", "selected_effort")

    def _separate_reward_sources(self) -> None:
        for index, source in enumerate(self.columns.pop("reward_source", ())):
            if source not in (None, "explicit"):
                self._move(index, "reward", f"reward_{source}")

    def _move(self, index: int, field: str, target: str) -> None:
        """In one row, move a field's value to another field, unless that has its own."""
        if field not in self.columns:
            return
        targets = self.columns.get(target) or self._column(target)
        if targets[index] is None:
            targets[index] = self.columns[field][index]
        self.columns[field][index] = None

    def _take_cache_out_of_input(self) -> None:
        inputs, reads = self.columns.get("input_tokens"), self.columns.get("cache_read_tokens")
        if not (inputs and reads and cached_inside_input(self._layout.header_of.values())):
            return
        for index, (prompt, cached) in enumerate(zip(inputs, reads, strict=True)):
            if prompt and cached and prompt >= cached:
                inputs[index] = prompt - cached

    def _drop_partial_costs(self) -> None:
        """Only a whole record can say that a cost is partial. Without one, the cost would pass for the whole bill."""
        sources = self._grid.columns.get("cost_source", ())
        if self._is_export or "partial" not in sources:
            return
        partial_rows = [index for index, source in enumerate(sources) if source == "partial"]
        for field in self.columns.keys() & {"cost_usd", *values.TOKEN_FIELDS}:  # tokens would be priced in its place
            for index in partial_rows:
                self.columns[field][index] = None
        rows = plural(len(partial_rows), "row has", "rows have")
        self._warn(f"{rows} only part of a cost, so no cost or tokens are read there; an export to CSV keeps them")


def supplied_value(name: str, text: str) -> tuple[str, Any]:
    """The stored name and the value of a field that `--set NAME=TEXT` supplies."""
    if name == TASK or name.startswith(TAG_PREFIX):
        tag = values.text(name.removeprefix(TAG_PREFIX), "tag name")
        return f"tag.{tag}", values.text(text, f"tag {tag}", values.MAX_TAG_VALUE)
    return name, conversion.converter(name, Numbers())(text)


def _date_and_time(date: Cell, clock: Cell) -> Cell:
    if is_missing(date) or ":" not in str(clock):
        return date
    return f"{str(date).removesuffix('T00:00:00')} {clock}"  # a workbook's date has a time of its own
