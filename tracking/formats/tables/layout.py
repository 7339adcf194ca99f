"""What each column of one table is for, judged by its name, its cells and what the user said."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import quoted
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.formats.findings import Options
from effortgate.tracking.formats.tables import columns
from effortgate.tracking.formats.tables.cells import DATE_FIELDS, NUMBER_FIELDS, Numbers, date_order_of, is_small_number
from effortgate.tracking.formats.tables.columns import IGNORE, TAG, TAG_PREFIX, TASK
from effortgate.tracking.formats.tables.grid import Cell, Grid, Nested

_MAY_BE_NO_DATE = ("time", "times", "start", "end")
"""Names under which a number is more often a duration or a position than a spreadsheet's day."""

_WORDS_IN_PROSE = 8
_WORDS_UNDER_A_TELLING_NAME = 3
_TELLING_NAME = re.compile(
    r"(?:prompt|question|instruction|statement|problem|query|input|output|response|reply|completion|answer|message"
    r"|content|text|reasoning|patch)s?$",
    re.I,
)
_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff\u0e00-\u0e7f]{1,2}|[^\s\u3040-\u30ff\u4e00-\u9fff\u0e00-\u0e7f]+")
"""In scripts that put no spaces between words, two characters count as one."""
_JSON_TEXT = re.compile(r'"(?:[^"\\]|\\.)*"')
_CHARACTERS_LOOKED_AT = 2000


class Layout:
    """Raises InputError where the columns are ambiguous."""

    def __init__(self, grid: Grid, options: Options) -> None:
        self.notices: list[Notice] = []
        self.distinct: dict[str, list[Cell]] = {
            name: list(dict.fromkeys(cells)) for name, cells in grid.columns.items()
        }
        """Each column's different cells. Whatever is worked out for a cell is worked out once for each of these."""
        self._options = options
        self._has_semicolons = grid.separator == ";"
        self._chosen = columns.chosen_fields(list(grid.columns), options.columns)
        self._headers = list(grid.columns)
        no_dates = self._columns_that_only_look_like_dates()
        fields = columns.map_columns(self._headers, dict.fromkeys(no_dates, TAG) | self._chosen)
        self.header_of: dict[str, str] = {field: header for header, field in fields.items() if field != IGNORE}
        """The column of each field that has one."""
        self.hides_task = False
        """Whether the task's column is prose, so that only a digest of it may be kept."""
        if TASK not in self.header_of:
            self._find_task()
        self.tags: dict[str, str] = self._find_tags(fields)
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
        if not rivals or TAG_PREFIX + TASK in self._headers or self._chosen.get(TASK) == TAG:
            return
        names = [header for header in rivals if not _is_prose(header, self.distinct[header])]
        header = self.header_of[TASK] = (names or rivals)[0]
        if not names:
            self.hides_task = True
            self._warn(
                f"the column {quoted(header)} holds prose, so each task is known by a digest of its text; "
                f"to store the text, pass --column task={header}"
            )
        finer = [other for other in names if len(self.distinct[other]) > len(self.distinct[header])]
        if finer:
            self._warn(
                f"the task is read from {quoted(header)}, though {quoted(finer[0])} tells more tasks apart; "
                f"to use that, pass --column task={finer[0]}"
            )

    def _find_tags(self, fields: Mapping[str, str]) -> dict[str, str]:
        tags = {}
        task_header = self.header_of.get(TASK)
        for header in self._headers:
            name = header.removeprefix(TAG_PREFIX).strip()
            if header in fields or not name or (header == task_header and (name == TASK or self.hides_task)):
                continue
            was_asked_for = header in self._chosen or header.startswith(TAG_PREFIX)
            if not was_asked_for and _is_prose(header, self.distinct[header]):
                self._warn(
                    f"the column {quoted(header)} holds prose, so it is left out; "
                    f"to store it, pass --column {header}=tag"
                )
                continue
            if any(isinstance(cell, str) and len(cell) > values.MAX_TAG_VALUE for cell in self.distinct[header]):
                self._warn(f"values of {quoted(name)} over {values.MAX_TAG_VALUE:,} characters are not kept as tags")
            tags[f"{TASK}_column" if name == TASK and task_header else name] = header
        return tags


def _is_prose(header: str, cells: Iterable[Cell]) -> bool:
    """Whether any cell of a column reads like a sentence. Prompts and replies must not be stored, but labels may."""
    enough = _WORDS_UNDER_A_TELLING_NAME if _TELLING_NAME.search(header) else _WORDS_IN_PROSE
    for cell in cells:
        if not isinstance(cell, str) or (cell.isascii() and " " not in cell and "\n" not in cell):
            continue
        texts = _JSON_TEXT.findall(cell) if isinstance(cell, Nested) else [cell]
        if any(len(_WORD.findall(text[:_CHARACTERS_LOOKED_AT])) >= enough for text in texts):
            return True
    return False
