"""What each column of one table is for, judged by its name, its cells and what the user said."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from math import ceil

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import quoted
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.formats.findings import Options
from effortgate.tracking.formats.tables import columns
from effortgate.tracking.formats.tables.cells import (
    DATE_FIELDS,
    NUMBER_FIELDS,
    Numbers,
    date_order_of,
    is_missing,
    is_small_number,
)
from effortgate.tracking.formats.tables.columns import IGNORE, TAG, TAG_PREFIX, TASK
from effortgate.tracking.formats.tables.grid import Cell, Grid, as_text
from effortgate.tracking.formats.tables.privacy import (
    holds_what_was_asked,
    is_prose,
    may_hold_tasks,
    names_content,
    why_private,
)

_MAY_BE_NO_DATE = ("time", "times", "start", "end")
"""Names under which a number is more often a duration or a position than a spreadsheet's day."""

_FEWEST_TASKS = 5
"""A column with fewer different values may hold versions of a prompt, or stock remarks."""
_MOST_TIMES_THE_MEAN = 3
"""No task has more rows than this many times the mean. An outcome, such as a stock message, often has."""


class Layout:
    """Raises InputError where the columns are ambiguous."""

    def __init__(self, grid: Grid, options: Options) -> None:
        self.notices: list[Notice] = []
        self.distinct: dict[str, list[Cell]] = {
            name: list(dict.fromkeys(cells)) for name, cells in grid.columns.items()
        }
        """Each column's different cells. Whatever is worked out for a cell is worked out once for each of these."""
        self._cells = grid.columns
        self._options = options
        self._has_semicolons = grid.separator == ";"
        self._chosen = columns.chosen_fields(list(grid.columns), options.columns)
        self._headers = list(grid.columns)
        no_dates = self._columns_that_only_look_like_dates()
        fields = columns.map_columns(self._headers, dict.fromkeys(no_dates, TAG) | self._chosen)
        self.header_of: dict[str, str] = {field: header for header, field in fields.items() if field != IGNORE}
        """The column of each field that has one."""
        self.is_export = columns.is_export(self._headers)
        """Whether effortgate wrote it, so that its tags are the user's own."""
        self.hides_task = False
        """Whether the task's column is private, so that only a digest of it may be kept."""
        self.others = [header for header in self._headers if header not in fields]
        """The columns that give no field, the task aside, and that the user did not say to ignore."""
        if TASK not in self.header_of:
            self._find_task()
        if TASK not in self.header_of:
            self._find_task_in_private_text(len(grid))
        self.tags: dict[str, str] = self._find_tags()
        """The column of each tag but the task."""

    @cached_property
    def numbers(self) -> Numbers:
        found = [
            (field, self.distinct[name]) for name, field in self._possible_fields.items() if field in NUMBER_FIELDS
        ]
        return Numbers(self._has_semicolons, found)

    @cached_property
    def date_order(self) -> str | None:
        dated = [header for header, field in self._possible_fields.items() if field in DATE_FIELDS]
        return self._options.date_order or date_order_of(cell for header in dated for cell in self.distinct[header])

    @property
    def loose_id(self) -> str | None:
        """The column of the session ids, where nothing says that it does not just number the rows or the tasks."""
        header = self.header_of.get("session_id")
        if header is None or header in self._chosen or "session" in header.lower():
            return None
        return header

    @property
    def _possible_fields(self) -> Mapping[str, str]:
        """A column that lost its field to a better one still shows how the table writes numbers and dates."""
        return {header: self._chosen.get(header) or columns.usual_field(header) or TAG for header in self._headers}

    @property
    def _has_task_as_a_tag(self) -> bool:
        return TAG_PREFIX + TASK in self._headers or self._chosen.get(TASK) == TAG

    def _warn(self, reason: str) -> None:
        self.notices.append(Notice(reason, refused=False))

    def _columns_that_only_look_like_dates(self) -> list[str]:
        found = []
        for header in self._headers:
            is_in_doubt = header not in self._chosen and columns.fold(header) in _MAY_BE_NO_DATE
            if is_in_doubt and columns.usual_field(header) and any(map(is_small_number, self.distinct[header])):
                found.append(header)
                self._warn(
                    f"the column {quoted(header)} holds numbers, not dates, so it is kept as a tag; "
                    f"if they are seconds, pass --column duration_s={header}"
                )
        return found

    def _find_task(self) -> None:
        free = [header for header in self._headers if header not in self._chosen]
        rivals = columns.headers_for(TASK, free)
        if not rivals or self._has_task_as_a_tag:
            return
        names = [header for header in rivals if not is_prose(header, self.distinct[header])]
        if not names:
            self._take_digests_as_tasks(rivals[0], "holds prose")
            return
        header = self.header_of[TASK] = names[0]
        finer = [other for other in names if len(self.distinct[other]) > len(self.distinct[header])]
        if finer:
            self._warn(
                f"the task is read from {quoted(header)}, though {quoted(finer[0])} tells more tasks apart; "
                f"to use that, pass --column task={finer[0]}"
            )

    def _find_task_in_private_text(self, rows: int) -> None:
        """Leaving out such a column would hide that a few tasks were repeated."""
        if self._has_task_as_a_tag or "task" in self._options.set_fields or self.is_export:
            return
        if rivals := [header for header in self._private if self._tells_tasks_apart(header, rows)]:
            header = max(rivals, key=lambda header: len(self.distinct[header]))
            self._take_digests_as_tasks(header, self._private[header])

    def _tells_tasks_apart(self, header: str, rows: int) -> bool:
        cells = self.distinct[header]
        if holds_what_was_asked(header):
            return len(cells) >= _FEWEST_TASKS or (len(cells) > 1 and any(" " in as_text(cell) for cell in cells))
        describes = not names_content(header) and is_prose(header, cells) and not any(map(is_missing, cells))
        if describes and _FEWEST_TASKS <= len(cells) <= rows / 2:
            return True
        # A finer column that is kept will be found among the tags, and this one may then be a setting or a group.
        finer = (other for other in self.others if len(self.distinct[other]) >= len(cells))
        return (
            may_hold_tasks(header, cells)
            and self._repeats_evenly(header, rows)
            and not any(self._repeats_evenly(other, rows, 1) for other in finer if other not in self._private)
        )

    def _repeats_evenly(self, header: str, rows: int, times_the_mean: int = _MOST_TIMES_THE_MEAN) -> bool:
        cells = self.distinct[header]
        if not _FEWEST_TASKS <= len(cells) <= rows / 2 or any(map(is_missing, cells)):
            return False
        return max(Counter(self._cells[header]).values()) <= times_the_mean * ceil(rows / len(cells))

    def _take_digests_as_tasks(self, header: str, why: str) -> None:
        self.header_of[TASK], self.hides_task = header, True
        self._warn(
            f"the column {quoted(header)} {why}, so each task is known by a digest of its text; "
            f"to store the text, pass --column task={header}, or --column {header}=tag if it is no task"
        )

    @cached_property
    def _private(self) -> dict[str, str]:
        """Why each column is private that the user did not ask for."""
        asked_for = {*self._chosen, *(header for header in self._headers if header.startswith(TAG_PREFIX))}
        whys = {header: why_private(header, self.distinct[header]) for header in self.others if header not in asked_for}
        return {header: why for header, why in whys.items() if why}

    def _find_tags(self) -> dict[str, str]:
        tags = {}
        task_header = self.header_of.get(TASK)
        for header in self.others:
            name = header.removeprefix(TAG_PREFIX).strip()
            if not name or (header == task_header and (name == TASK or self.hides_task)):
                continue
            if why := self._private.get(header):
                self._warn(
                    f"the column {quoted(header)} {why}, so it is left out; to store it, pass --column {header}=tag"
                )
                continue
            if any(isinstance(cell, str) and len(cell) > values.MAX_TAG_VALUE for cell in self.distinct[header]):
                self._warn(f"values of {quoted(name)} over {values.MAX_TAG_VALUE:,} characters are not kept as tags")
            tags[f"{TASK}_column" if name == TASK and task_header else name] = header
        return tags
