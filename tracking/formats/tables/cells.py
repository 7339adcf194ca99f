"""Numbers and dates as spreadsheets write them. What is ambiguous in one cell is settled by the whole table."""

import re
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.times import parse_time, utc
from effortgate.tracking.basics.values import TOKEN_FIELDS
from effortgate.tracking.formats.tables.grid import Cell

NUMBER_FIELDS = ("reward", "blocked_rate", "cost_usd", "duration_s", *TOKEN_FIELDS)
DATE_FIELDS = ("started_at", "ended_at")

_MISSING = {"", "-", "–", "—", "n/a", "na", "#n/a", "null", "nil"}
_NO_NUMBER = _MISSING | {"nan", "nat", "none", "<na>"}
_TRUE = {"true", "yes", "y", "t", "pass", "passed", "resolved", "success", "wahr", "vrai", "✓", "✅"}
_FALSE = {"false", "no", "n", "f", "fail", "failed", "unresolved", "failure", "falsch", "faux", "✗", "❌"}
_UNITS = {
    "cost_usd": re.compile(r"^(?:US)?\$\s*|\s*(?:\$|USD)$|^USD\s*", re.I),
    "duration_s": re.compile(r"\s*(?:s|secs?|seconds?)$", re.I),
}
_GROUPED = {mark: re.compile(rf"-?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+") for mark in ".,"}
_PLAIN = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|[-+]?(?:nan|inf|infinity)", re.I | re.A)
_BEYOND_DOUBT = re.compile(r"\d+|0\.\d+|\d+\.(?:\d\d?|\d{4,})", re.A)
"""What programs write, and no convention reads differently. Nearly every cell is of this kind."""
_LAST_MARK = re.compile(r"[\d.,]*([.,])\d+")
_CLOCK = re.compile(r"(\d{1,6}):(\d\d):(\d\d(?:\.\d+)?)")
_SPACE_FOR_THOUSANDS = re.compile(r"(?<=\d)[ '’](?=\d{3}\b)")

_DAY_AND_MONTH = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(?:\d{4}|\d{2})\b")
_WHOLE_DATE = re.compile(r"\d{4}[/.-]\d\d?[/.-]\d\d?|(?=.*[a-z]{3}).*\b\d\d?(?:st|nd|rd|th)?\b.*\d\d", re.I)
_ZONES = {"EST": -5, "EDT": -4, "PST": -8, "PDT": -7, "CET": 1, "CEST": 2, "JST": 9, "UTC": 0, "GMT": 0, "Z": 0}
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_SERIAL_DAYS = (36526, 73051)
"""The numbers that a spreadsheet gives the days of this century."""
_LONGEST_DATE = 80
_UNIX_SECONDS = (1e9, 1e10)
_TIME_AS_NUMBER = re.compile(r"\d{5,19}(?:[.,]\d+)?", re.A)
_COMPACT_DATE = re.compile(r"20\d{6}")
_SMALL_NUMBER = re.compile(r"(?!20\d{6}$)\d{1,9}(?:[.,]\d+)?", re.A)
_YEAR_MAY_LEAD = re.compile(r"\d\d-\d\d-\d\d")


class AmbiguousNumberError(InputError):
    """A mark in a number may be for decimals or for thousands."""


def is_missing(cell: Cell) -> bool:
    """Whether a cell says that it has no value."""
    return cell is None or (isinstance(cell, str) and cell.strip().lower() in _MISSING)


def is_no_number(cell: Cell) -> bool:
    """Whether a cell of a column of numbers or times has no value, which Python writes in ways of its own."""
    return cell is None or (isinstance(cell, str) and cell.strip().lower() in _NO_NUMBER)


def is_share_already(cell: Cell) -> bool:
    """Whether a reward is a percentage or a word such as TRUE, which no scale applies to."""
    return isinstance(cell, str) and (cell.rstrip().endswith("%") or _tidy(cell).lower() in _TRUE | _FALSE)


def _tidy(text: str) -> str:
    """Without outer spaces, full-width digits and typeset minus signs."""
    return text.strip() if text.isascii() else unicodedata.normalize("NFKC", text).strip().replace("−", "-")


class Numbers:
    """Reads a table's numbers, with the decimal mark that it learns from the cells that leave no doubt."""

    def __init__(self, has_semicolons: bool = False, columns: Sequence[tuple[str, Sequence[Cell]]] = ()) -> None:
        """`columns` holds the field and the cells of each column of numbers."""
        self._has_semicolons = has_semicolons
        self._columns = columns

    @cached_property
    def _marks(self) -> dict[str, set[str]]:
        """Each field's decimal marks. They are looked for only once a cell is in doubt."""
        marks: dict[str, set[str]] = {}
        for field, cells in self._columns:
            for found in (_LAST_MARK.search(cell) for cell in cells if isinstance(cell, str)):
                if found and (field == "reward" or not _GROUPED[found[1]].fullmatch(found[0])):
                    marks.setdefault(field, set()).add(found[1])
        return marks

    def read(self, cell: Cell, field: str) -> Cell:
        """The number in a cell, which `values` has yet to check."""
        if not isinstance(cell, str):
            return cell
        if _BEYOND_DOUBT.fullmatch(cell):
            return float(cell)
        text = _tidy(cell)
        if field == "reward" and text.lower() in _TRUE | _FALSE:
            return float(text.lower() in _TRUE)
        if field == "duration_s" and (clock := _CLOCK.fullmatch(text)):
            return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3])
        is_percentage = field in ("reward", "blocked_rate") and text.endswith("%")
        if is_percentage:
            text = text.removesuffix("%").strip()
        elif field in _UNITS:
            text = _UNITS[field].sub("", text)
        text = _SPACE_FOR_THOUSANDS.sub("", text)
        if "," in text or "." in text:
            text = self._with_point(text, field)
        if not _PLAIN.fullmatch(text):
            raise InputError(f"{field} {quoted(cell)} is not a number")
        return round(float(text) / 100, 14) if is_percentage else float(text)

    def _with_point(self, text: str, field: str) -> str:
        """The number with a point for its decimals, and no mark for its thousands."""
        last = max(".,", key=text.rfind)
        other = "," if last == "." else "."
        if other in text:
            whole, _, fraction = text.rpartition(last)
            return f"{whole.replace(other, '')}.{fraction}" if _GROUPED[other].fullmatch(whole) else text
        if not _GROUPED[last].fullmatch(text):
            return text.replace(",", ".")
        if text.count(last) > 1 or field in TOKEN_FIELDS:
            return text.replace(last, "")
        decimal_mark = self._decimal_mark(field, last)
        if decimal_mark is None:
            raise AmbiguousNumberError(
                f"{field} {quoted(text)} is ambiguous: the {last!r} may mark decimals or thousands"
            )
        return text.replace(",", ".") if decimal_mark == last else text.replace(last, "")

    def _decimal_mark(self, field: str, in_doubt: str) -> str | None:
        """The mark that this column uses for decimals, else the one that the table uses, if that is clear."""
        marks = self._marks.get(field) or {mark for found in self._marks.values() for mark in found}
        if len(marks) == 1:
            return next(iter(marks))
        usual = "," if self._has_semicolons and not marks else "."
        return usual if in_doubt == usual else None


def date_order_of(cells: Iterable[Cell]) -> str | None:
    """`dmy` or `mdy`, if the dates that leave no doubt all agree on one."""
    orders = set()
    for cell in cells:
        found = _DAY_AND_MONTH.match(_tidy(cell)) if isinstance(cell, str) else None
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
    text = _tidy(str(cell))
    if _TIME_AS_NUMBER.fullmatch(text) and not _COMPACT_DATE.fullmatch(text):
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
    elif len(text) < _LONGEST_DATE and _WHOLE_DATE.match(text):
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
    if len(text) >= _LONGEST_DATE or any(name not in zones for name in re.findall(r"\b[A-Z]{1,3}[SD]T\b", text)):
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
