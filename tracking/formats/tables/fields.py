"""Reading a table's columns as the fields of sessions, a column at a time.

A row with a typo is refused alone. But where rows would be refused for how they turned out, the whole table is, as
those that land are a biased sample: of scores from 1 to 5, only the worst are also rewards from 0 to 1.
"""

import math
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.rewards import REWARD_FIELDS
from effortgate.tracking.basics.times import iso, now
from effortgate.tracking.basics.values import TOKEN_FIELDS
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.formats.export import unguard
from effortgate.tracking.formats.findings import Options
from effortgate.tracking.formats.tables import conversion
from effortgate.tracking.formats.tables.cells import AmbiguousNumberError, Numbers, is_missing
from effortgate.tracking.formats.tables.columns import RECORD, TAG, TAG_PREFIX, TASK, TIME_OF_DAY, cached_inside_input
from effortgate.tracking.formats.tables.conversion import FAILED, Convert, OffScaleError, split_effort, status_word
from effortgate.tracking.formats.tables.grid import Cell, Grid
from effortgate.tracking.formats.tables.layout import Layout
from effortgate.tracking.formats.tables.privacy import why_private
from effortgate.tracking.formats.tables.provider_errors import providers_errors

TASK_TAG = f"tag.{TASK}"
_CLOCK_SLACK = timedelta(days=1)
"""A time without a zone is read as UTC, so it may seem up to a day ahead."""

_OUTCOMES = ("reward", "status", "cost_usd", "duration_s", *TOKEN_FIELDS)
_BAD_ENDING = re.compile(r"err|fail|crash|exce|limit|exhaust|refus|time|invalid|incomplete|wrong|skip|oom|max", re.I)
_MORE_THAN_TYPOS = 3
_STANDARD_ERRORS = 3
"""How far the refused rows' mean reward may lie from the others' by chance."""
_NO_ROW = "No row was read, as leaving out only those would bias the rest"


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
        self._set_aside_providers_failures()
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
                self._take_object_of_tags(found)
            else:
                self._fill(TASK_TAG if field == TASK else field, found)

    def _take_object_of_tags(self, found: list[dict[str, str] | None]) -> None:
        """Each key of the column `tags` is held to what a column of that name would be."""
        for field in sorted({field for tags in found if tags for field in tags}):
            column = [tags.get(field) if tags else None for tags in found]
            name = field.removeprefix("tag.")
            is_wanted = self._layout.is_export or self._options.columns.get(name) == TAG
            if is_wanted or not (why := why_private(name, list(set(column)))):
                self._fill(field, column)
            else:
                self._warn(f"the tag {quoted(name)} {why}, so it is left out; to store it, pass --column {name}=tag")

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
            _refuse_biased_faults(
                field, header, [_Fault(self._grid.lines[i], cell, errors[cell]) for i, cell in faulty]
            )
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

    def _set_aside_providers_failures(self) -> None:
        """A script that catches an API's error often writes a score of 0, which would count against the arm."""
        rewards = self.columns.get("reward")
        if rewards is None or self._layout.is_export:
            return
        unrewarded = [index for index, reward in enumerate(rewards) if not reward]
        for header in self._layout.others:
            cells = self._grid.columns[header]
            errors = providers_errors(header, {cells[index] for index in unrewarded})
            if not errors:
                continue
            failed = [index for index in unrewarded if cells[index] in errors]
            statuses = self._column("status")
            for index in failed:
                statuses[index] = "infra_failure"
            self._warn(
                f"in {plural(len(failed), 'row')} the column {quoted(header)} tells of the provider's failure, "
                f"which is not held against the arm; to count those scores, pass --column {header}=ignore",
                self._grid.lines[failed[0]],
            )

    def _check_outcomes(self) -> None:
        header = self._layout.header_of.get("status")
        if header is None or "reward" not in self.columns:
            return
        statuses = [
            None if index in self.faults or read == "infra_failure" else status
            for index, (status, read) in enumerate(zip(self._grid.columns[header], self.columns["status"], strict=True))
        ]
        _refuse_unscored_failures(header, statuses, self.columns["reward"], self._grid.lines)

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
        _refuse_lopsided_refusals(refused, landing)

    def _separate_hints(self) -> None:
        """An effort whose source is `hint` was asked for, and may not have run."""
        for index, source in enumerate(self.columns.pop("effort_source", ())):
            if source == "hint":
                self._move(index, "effort", "selected_effort")

    def _separate_reward_sources(self) -> None:
        for index, source in enumerate(self.columns.pop("reward_source", ())):
            if source not in (None, "explicit"):
                self._move(index, "reward", REWARD_FIELDS[source])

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


class _Fault(NamedTuple):
    """A cell that cannot be read."""

    line: int
    cell: Cell
    error: InputError


def _refuse_biased_faults(field: str, header: str, faults: Sequence[_Fault]) -> None:
    """Raise InputError if the faults in one column are a pattern, and not typos."""
    if field not in _OUTCOMES:
        return
    off_scale = [fault for fault in faults if isinstance(fault.error, OffScaleError)]
    if len(off_scale) > 1:
        _refuse(off_scale, "pass --reward-scale LOW:HIGH with the lowest and the highest score possible")
    ambiguous = [fault for fault in faults if isinstance(fault.error, AmbiguousNumberError)]
    if len(ambiguous) > 1:  # only large amounts can be
        _refuse(ambiguous, "save the column with decimals, or without marks for thousands")
    counts = Counter(fault.cell for fault in faults)
    pattern = [fault for fault in faults if counts[fault.cell] > 1]
    shapes = Counter(_shape(fault.cell) for fault in faults)
    pattern = pattern or [fault for fault in faults if shapes[_shape(fault.cell)] >= _MORE_THAN_TYPOS]
    if field in ("reward", "status"):
        pattern = pattern or [fault for fault in faults if _BAD_ENDING.search(str(fault.cell))]
    if pattern and field == "reward":
        _refuse(pattern, "write 0 where the attempt counts as a failure, and nothing where it has no result")
    if pattern:
        _refuse(pattern, f"correct those cells, or pass --column {header}=tag")


def _refuse_unscored_failures(
    header: str, statuses: Sequence[Cell], rewards: Sequence[object], lines: list[int]
) -> None:
    """Raise InputError if rows say `failed` and have no reward, while others have one."""
    failed = {cell for cell in set(statuses) if status_word(cell) in FAILED}
    if not failed or all(reward is None for reward in rewards):
        return
    for line, status, reward in zip(lines, statuses, rewards, strict=True):
        if status in failed and reward is None:
            raise InputError(
                f"a row with the {header} {quoted(status)} has no reward. {_NO_ROW}: give it the reward 0, "
                "or the status infra_failure if the agent was not at fault",
                None,
                line,
            )


def _refuse_lopsided_refusals(refused: Sequence[tuple[Notice, float]], landing: Sequence[float]) -> None:
    """Raise InputError if the refused rows' rewards are plainly not like the others', whatever their fault is."""
    if len(refused) < _MORE_THAN_TYPOS or not landing:
        return
    rewards = [reward for _, reward in refused]
    of_refused, of_landing = statistics.fmean(rewards), statistics.fmean(landing)
    standard_error = statistics.pstdev([*rewards, *landing]) * math.sqrt(1 / len(rewards) + 1 / len(landing))
    if standard_error and abs(of_refused - of_landing) > _STANDARD_ERRORS * standard_error:
        first = min((notice for notice, _ in refused), key=lambda notice: notice.line or 0)
        raise InputError(
            f"{first.reason}. The {len(refused):,} faulty rows have a mean reward of {of_refused:.2f}, and the others "
            f"{of_landing:.2f}. {_NO_ROW}: correct them, or pass --column NAME=ignore for the column at fault",
            None,
            first.line,
        )


def _shape(cell: Cell) -> str:
    """Alike for cells that differ only in their numbers, such as `3/5` and `12/20`."""
    return re.sub(r"\d+", "0", str(cell))


def _refuse(faults: Sequence[_Fault], cure: str) -> None:
    first = faults[0]
    others = f", and {len(faults) - 1:,} more like it" if len(faults) > 1 else ""
    raise InputError(f"{first.error.reason}{others}. {_NO_ROW}: {cure}", None, first.line)
