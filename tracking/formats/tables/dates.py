"""Dates as spreadsheets write them. What is ambiguous in one cell is settled by the whole table."""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.times import parse_time, utc
from effortgate.tracking.formats.tables.cells import tidy
from effortgate.tracking.formats.tables.grid import Cell

DATE_FIELDS = ("started_at", "ended_at")

_DAY_AND_MONTH = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(?:\d{4}|\d{2})\b")
_WHOLE_DATE = re.compile(r"\d{4}[/.-]\d\d?[/.-]\d\d?|(?=.*[a-z]{3}).*\b\d\d?(?:st|nd|rd|th)?\b.*\d\d", re.I)
_ZONES = {"EST": -5, "EDT": -4, "PST": -8, "PDT": -7, "CET": 1, "CEST": 2, "JST": 9, "UTC": 0, "GMT": 0, "Z": 0}
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_SERIAL_DAYS = (36526, 73051)
"""The numbers that a spreadsheet gives the days of this century."""
_LONGEST = 80
_UNIX_SECONDS = (1e9, 1e10)
_NUMBER = re.compile(r"\d{5,19}(?:[.,]\d+)?", re.A)
_COMPACT_DATE = re.compile(r"20\d{6}")
_SMALL_NUMBER = re.compile(r"(?!20\d{6}$)\d{1,9}(?:[.,]\d+)?", re.A)
_YEAR_MAY_LEAD = re.compile(r"\d\d-\d\d-\d\d")


def date_order_of(cells: Iterable[Cell]) -> str | None:
    """`dmy` or `mdy`, if the dates that leave no doubt all agree on one."""
    orders = set()
    for cell in cells:
        found = _DAY_AND_MONTH.match(tidy(cell)) if isinstance(cell, str) else None
        if not found or _YEAR_MAY_LEAD.fullmatch(found[0]):
            continue
        first, mark, second = found.groups()
        if int(first) > 12 or mark == ".":
            orders.add("dmy")
        elif int(second) > 12:
            orders.add("mdy")
    return orders.pop() if len(orders) == 1 else None


def is_small_number(cell: Cell) -> bool:
    """Whether a cell is a number that is too small to be a Unix time."""
    return _SMALL_NUMBER.fullmatch(str(cell)) is not None


def read_date(cell: Cell, field: str, order: str | None) -> datetime:
    """A date and time in UTC. `order` is that of day and month, where it is known."""
    text = tidy(str(cell))
    if _NUMBER.fullmatch(text) and not _COMPACT_DATE.fullmatch(text):
        return _from_number(field, float(text.replace(",", ".")))
    with suppress(InputError):
        return parse_time(text)
    moment = None
    if found := _DAY_AND_MONTH.match(text):
        first, second = int(found[1]), int(found[3])
        if order is None and first != second:
            raise InputError(f"{field} {quoted(cell)} may be day/month or month/day; pass --date-order dmy or mdy")
        moment = _spelled_out(text, day_first=order == "dmy")
        if moment and moment.day != (first if order == "dmy" else second):  # dateutil swaps what does not fit
            moment = None
    elif len(text) < _LONGEST and _WHOLE_DATE.match(text):
        moment = _spelled_out(text, day_first=False)
    if moment is None:
        raise InputError(f"{field} {quoted(cell)} is not a date and time that can be read; ISO 8601 always works")
    return utc(moment)


def _from_number(field: str, number: float) -> datetime:
    if _SERIAL_DAYS[0] <= number < _SERIAL_DAYS[1]:
        return _SPREADSHEET_EPOCH + timedelta(milliseconds=round(number * 86_400_000))
    for per_second in (1, 1e3, 1e6, 1e9):
        if _UNIX_SECONDS[0] <= number / per_second < _UNIX_SECONDS[1]:
            return datetime.fromtimestamp(number / per_second, UTC)
    raise InputError(f"{field} {number:g} is neither a Unix time nor a spreadsheet's date")


def _spelled_out(text: str, day_first: bool) -> datetime | None:
    from dateutil import parser

    text = re.sub(r"\b(?:UTC|GMT)\s*(?=[-+]\d)", "", text)  # dateutil would flip the sign, as POSIX does
    zones = {name: hours * 3600 for name, hours in _ZONES.items()}
    if len(text) >= _LONGEST or any(name not in zones for name in re.findall(r"\b[A-Z]{1,3}[SD]T\b", text)):
        return None
    try:
        with warnings.catch_warnings(action="error"):
            # Two defaults show up a missing year, month or day, which dateutil would otherwise invent.
            first, second = (
                parser.parse(text, default=datetime(2000 + n, n, n, tzinfo=UTC), dayfirst=day_first, tzinfos=zones)
                for n in (1, 3)
            )
        return first if first.astimezone(UTC) == second.astimezone(UTC) else None
    except (ValueError, ArithmeticError, Warning):
        return None
