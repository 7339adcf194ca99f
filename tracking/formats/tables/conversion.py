"""From a cell to the value of a field. A cell that cannot be read raises InputError."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from effortgate.tracking.basics import values
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.json_lines import loads
from effortgate.tracking.basics.names import EFFORT_LEVELS, UNCATEGORIZED, UNKNOWN, canonical_model
from effortgate.tracking.basics.rewards import REWARD_SOURCES
from effortgate.tracking.basics.times import iso, utc
from effortgate.tracking.formats.tables.cells import (
    DATE_FIELDS,
    NUMBER_FIELDS,
    Numbers,
    is_missing,
    is_no_number,
    is_share_already,
    read_date,
)
from effortgate.tracking.formats.tables.grid import Cell, Nested, as_cell, as_text
from effortgate.tracking.harnesses.registry import canonical_harness

Convert = Callable[[Cell], Any]
"""Gives None for a cell that says nothing."""
FAILED = ("failed", "fail", "failure", "unresolved", "incorrect")
"""A status that says how the task went. The session itself ran to its end."""
_STATUS_WORDS = {
    **dict.fromkeys(("complete", "success", "succeeded", "ok", "done", "finished"), "completed"),
    **dict.fromkeys(("passed", "pass", "resolved", "correct", *FAILED), "completed"),
    **dict.fromkeys(("timed_out", "timedout"), "timeout"),
    **dict.fromkeys(("aborted", "cancelled", "canceled", "killed"), "interrupted"),
    **dict.fromkeys(("infra_error", "api_error", "rate_limited"), "infra_failure"),
}
_PLAIN_COUNT = re.compile(r"\d{1,15}", re.A).fullmatch
_PLAIN_AMOUNT = re.compile(r"0\.\d+|\d{1,8}(?:\.\d\d?|\.\d{4,})?", re.A).fullmatch
"""Not with three decimals, which could be thousands."""
_PLAIN_SHARE = re.compile(r"0\.\d+", re.A).fullmatch
_PLAIN_UTC_TIME = re.compile(
    r"(2\d{3}-\d\d-\d\dT(?!24)\d\d:\d\d:\d\d(?:\.(?!0{6})\d{6})?)(?:Z|\+00:00)", re.A
).fullmatch
"""Written as it is stored, but perhaps for its zone. Python 3.14 reads the hour 24, which is never stored."""
_PLAIN_NAME = re.compile(rf"[!-~]{{5,{values.MAX_NAME}}}").fullmatch
"""Longer than any word for a missing value."""
_SETTING = r"(?:(?:reasoning|thinking)(?:[-_ ]effort)?|effort)[=:_ -] ?"
_EFFORT_AT_THE_END = re.compile(
    rf"(.+?)(?: ?[(\[]|[-_:@ ])(?:{_SETTING})?({'|'.join(EFFORT_LEVELS)})(?:[-_ ](?:reasoning|thinking|effort))?[)\]]?",
    re.I,
)
_OWN_NAME = re.compile(r"(?:codex-max|qwen[\w.-]*-max|stral-medium)$", re.I)
"""Models whose own name ends like an effort."""


class OffScaleError(InputError):
    """A reward is a number, but not on the table's scale."""


def converter(
    field: str, numbers: Numbers, date_order: str | None = None, scale: tuple[float, float] | None = None
) -> Convert:
    """The function that reads the cells of a field."""
    if field == "lessons":
        return _lessons
    if field == "tags":
        return _tags
    read: Convert
    if field == "reward":
        read = partial(_reward, numbers, scale)
    elif field in NUMBER_FIELDS:
        read = partial(_number, numbers, field)
    elif field in DATE_FIELDS:
        read = partial(_date, date_order, field)
    else:
        read = _TEXTS.get(field) or partial(_checked, field)
    says_nothing = is_no_number if field in NUMBER_FIELDS or field in DATE_FIELDS else is_missing

    shortcut = _shortcut(field, scale)

    def convert(cell: Cell) -> Any:
        if type(cell) is str and (value := shortcut(cell)) is not None:
            return value
        if says_nothing(cell):
            return None
        if isinstance(cell, Nested):
            raise InputError(f"{field} {quoted(cell)} is not a single value")
        return read(cell)

    return convert


def _shortcut(field: str, scale: tuple[float, float] | None) -> Callable[[str], Any]:
    """Reads a cell as programs write it, which nearly every cell of a large table is. Gives None for any other."""
    if field in values.TOKEN_FIELDS:
        return lambda cell: int(cell) if _PLAIN_COUNT(cell) else None
    if field in ("cost_usd", "duration_s"):
        return lambda cell: float(cell) if _PLAIN_AMOUNT(cell) else None
    if field == "reward" and scale is None:
        return lambda cell: float(cell) if _PLAIN_SHARE(cell) else None
    if field in DATE_FIELDS:
        return _plain_time
    if field in ("session_id", "task"):
        return lambda cell: cell if _PLAIN_NAME(cell) else None
    return lambda cell: None


def _plain_time(cell: str) -> str | None:
    if cell[4:5] != "-":
        return None
    try:
        moment = datetime.fromisoformat(cell)
        in_utc = _PLAIN_UTC_TIME(cell)
        return f"{in_utc[1]}Z" if in_utc else iso(utc(moment))
    except ValueError:
        return None


def split_effort(name: str) -> tuple[str, str] | None:
    """The model and the effort, if a leaderboard wrote one into the model's name, as in `gpt-5.2-high`."""
    found = _EFFORT_AT_THE_END.fullmatch(name)
    if not found or _OWN_NAME.search(name):
        return None
    return found[1].strip(), found[2].lower()


def tag_value(name: str, cell: Cell) -> str | None:
    text = as_text(cell).strip()
    if not text or len(text) > values.MAX_TAG_VALUE:
        return None
    return values.text(text, f"tag {name}", values.MAX_TAG_VALUE)


def task_name(cell: Cell) -> str | None:
    if len(as_text(cell)) > values.MAX_TAG_VALUE:
        return task_digest(cell)
    return None if is_missing(cell) else tag_value("task", cell)


def are_whole_floats(cells: Iterable[Cell]) -> bool:
    """Whether a column reads `1.0`, `2.0`, as pandas writes whole numbers once one of them is missing."""
    return all(is_missing(cell) or re.fullmatch(r"\d{1,15}\.0", as_text(cell)) for cell in cells)


def task_number(cell: Cell) -> str | None:
    return None if is_missing(cell) else as_text(cell).removesuffix(".0")


def task_digest(cell: Cell) -> str | None:
    """A name for a task that is known only by its text. Equal texts get equal names."""
    return None if is_missing(cell) else f"task-{digest(ascii(as_text(cell).split()))}"


def exported_id(cell: Cell) -> str | None:
    """In an export every id is meant, even `none`."""
    return values.text(as_text(cell), "session_id") if as_text(cell) else None


def status_word(cell: Cell) -> str:
    return as_text(cell).strip().lower().replace(" ", "_").replace("-", "_")


def _reward(numbers: Numbers, scale: tuple[float, float] | None, cell: Cell) -> float:
    reward = values.finite(numbers.read(cell, "reward"), "reward")
    low, high = (0, 1) if scale is None or is_share_already(cell) else scale
    if not low <= reward <= high:
        raise OffScaleError(f"reward {reward:.12g} is outside [{low:g}, {high:g}]")
    return (reward - low) / (high - low)


def _number(numbers: Numbers, field: str, cell: Cell) -> Any:
    return values.CHECKS[field](numbers.read(cell, field), field)


def _date(order: str | None, field: str, cell: Cell) -> str:
    return iso(read_date(cell, field, order))


def _checked(field: str, cell: Cell) -> Any:
    return values.CHECKS[field](cell, field)


def _session_id(cell: Cell) -> str | None:
    return None if as_text(cell).lower() in ("none", "nan") else values.text(as_text(cell), "session_id")


def _harness(cell: Cell) -> str:
    return canonical_harness(values.text(cell, "harness"))


def _model(cell: Cell) -> str | None:
    return values.text(cell, "model") if canonical_model(str(cell), {}) else None


def _category(cell: Cell) -> str | None:
    return None if cell in (UNCATEGORIZED, UNKNOWN) else values.text(cell, "category")


def _status(cell: Cell) -> str:
    word = status_word(cell)
    if word not in values.STATUSES and word not in _STATUS_WORDS:
        raise InputError(f"status {quoted(cell)} is not one of {', '.join(values.STATUSES)}")
    return _STATUS_WORDS.get(word, word)


def _effort_source(cell: Cell) -> str:
    return as_text(cell).lower()


def _reward_source(cell: Cell) -> str:
    return values.choice(cell, "reward_source", REWARD_SOURCES)


def _lessons(cell: Cell) -> Any:
    if is_missing(cell):
        return None
    return values.CHECKS["lessons"](_parsed(cell) if isinstance(cell, Nested) else cell, "lessons")


def _tags(cell: Cell) -> dict[str, str]:
    """A `tags` column is a JSON object of tags. Anything else in it is one tag of that name."""
    tags: dict[str, Any] = {"tags": cell}
    if isinstance(cell, str) and cell.startswith("{"):
        with suppress(ValueError):
            tags = _parsed(cell)
    texts = {name: tag_value(name, as_cell(value)) for name, value in tags.items() if name.strip()}
    return {f"tag.{values.text(name, 'tag name')}": text for name, text in texts.items() if text}


def _parsed(cell: str) -> Any:
    return loads(cell.encode(errors="backslashreplace"))


_TEXTS: dict[str, Convert] = {
    "session_id": _session_id,
    "harness": _harness,
    "model": _model,
    "category": _category,
    "task": task_name,
    "status": _status,
    "effort_source": _effort_source,
    "reward_source": _reward_source,
}
