"""Numbers and dates as spreadsheets write them. What is ambiguous in one cell is settled by the whole table."""

import re
import unicodedata
import warnings
from datetime import UTC, datetime, timedelta

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.times import parse_time, utc

_MISSING = {"", "-", "–", "—", "n/a", "na", "#n/a", "null", "nil"}
_TRUE = {"true", "yes", "y", "t", "pass", "passed", "resolved", "success", "wahr", "vrai", "✓", "✅"}
_FALSE = {"false", "no", "n", "f", "fail", "failed", "unresolved", "failure", "falsch", "faux", "✗", "❌"}
_UNITS = {
    "cost_usd": re.compile(r"^(?:US)?\$\s*|\s*(?:\$|USD)$|^USD\s*", re.I),
    "duration_s": re.compile(r"\s*(?:s|secs?|seconds?)$", re.I),
}
_GROUPED = {mark: re.compile(rf"-?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+") for mark in ".,"}
_PLAIN = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|[-+]?(?:nan|inf|infinity)", re.I | re.A)
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(?:\d{4}|\d{2})\b")
_WHOLE_DATE = re.compile(r"\d{4}[/.-]\d\d?[/.-]\d\d?|(?=.*[a-z]{3}).*\b\d\d?(?:st|nd|rd|th)?\b.*\d\d", re.I)
_ZONES = {"EST": -5, "EDT": -4, "PST": -8, "PDT": -7, "CET": 1, "CEST": 2, "JST": 9, "UTC": 0, "GMT": 0, "Z": 0}
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)


def is_missing(value: object) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in _MISSING)


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().replace("−", "-")


class Conventions:
    """A table's decimal mark and its order of day and month, learned from the cells that leave no doubt."""

    def __init__(self, date_order: str | None, semicolons: bool) -> None:
        self._date_order = date_order
        self._orders: set[str] = set()
        self._marks: dict[str, set[str]] = {}
        self._semicolons = semicolons

    def learn_number(self, field: str, value: object) -> None:
        if isinstance(value, str) and (found := re.search(r"[\d.,]*([.,])\d+", value)):
            mark = found[1]
            if not _GROUPED[mark].fullmatch(found[0]) or field == "reward":
                self._marks.setdefault(field, set()).add(mark)

    def learn_date(self, value: object) -> None:
        if isinstance(value, str) and (found := _DAY_AND_MONTH.match(_tidy(value))):
            if re.fullmatch(r"\d\d-\d\d-\d\d", found[0]):  # the year may come first
                return
            if int(found[1]) > 12 or found[2] == ".":
                self._orders.add("dmy")
            elif int(found[3]) > 12:
                self._orders.add("mdy")

    def number(self, field: str, value: object) -> object:
        if not isinstance(value, str):
            if isinstance(value, bool) and field != "reward":
                raise InputError(f"{field} {value} is not a number")
            return value
        text = _tidy(value)
        if field == "reward" and text.lower() in _TRUE | _FALSE:
            return float(text.lower() in _TRUE)
        if field == "duration_s" and (clock := re.fullmatch(r"(\d{1,6}):(\d\d):(\d\d(?:\.\d+)?)", text)):
            return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3])
        percent = field in ("reward", "blocked_rate") and text.endswith("%")
        text = text.removesuffix("%").strip() if percent else _UNITS[field].sub("", text) if field in _UNITS else text
        text = re.sub(r"(?<=\d)[ '’](?=\d{3}\b)", "", text)
        if "," in text or "." in text:
            text = self._with_point(field, text)
        if not _PLAIN.fullmatch(text):
            raise InputError(f"{field} {quoted(value)} is not a number")
        return round(float(text) / 100, 14) if percent else float(text)

    def _with_point(self, field: str, text: str) -> str:
        mark = max(".,", key=text.rfind)
        other = ",."[".,".index(mark)]
        if other in text:
            whole, _, fraction = text.rpartition(mark)
            return f"{whole.replace(other, '')}.{fraction}" if _GROUPED[other].fullmatch(whole) else text
        if not _GROUPED[mark].fullmatch(text):
            return text.replace(",", ".")
        if text.count(mark) > 1 or field.endswith("_tokens"):
            return text.replace(mark, "")
        marks = self._marks.get(field) or {mark for found in self._marks.values() for mark in found}
        if marks == {other}:
            return text.replace(mark, "")
        if marks == {mark} or (not marks and self._semicolons == (mark == ",")) or (mark == "." and "." in marks):
            return text.replace(",", ".")
        raise InputError(f"{field} {quoted(text)} is ambiguous: the {mark!r} may mark decimals or thousands")

    def date(self, field: str, value: object) -> datetime:
        text = _tidy(str(value))
        if re.fullmatch(r"\d{5,19}(?:[.,]\d+)?", text, re.A) and not re.fullmatch(r"20\d{6}", text):
            return _from_number(field, float(text.replace(",", ".")))
        try:
            return parse_time(text)
        except InputError:
            pass
        found = _DAY_AND_MONTH.match(text)
        order = self._date_order or (next(iter(self._orders)) if len(self._orders) == 1 else None)
        if found and order is None and int(found[1]) != int(found[3]):
            raise InputError(f"{field} {quoted(value)} may be day/month or month/day; pass --date-order dmy or mdy")
        if len(text) < 80 and (found or _WHOLE_DATE.match(text)):
            moment = _spelled_out(text, day_first=bool(found) and order == "dmy")
            if moment and (not found or moment.day == int(found[1 if order == "dmy" else 3])):
                return utc(moment)
        raise InputError(f"{field} {quoted(value)} is not a date and time that can be read; ISO 8601 always works")


def _from_number(field: str, number: float) -> datetime:
    if 36526 <= number < 73051:  # a spreadsheet's serial day in this century
        return _SPREADSHEET_EPOCH + timedelta(milliseconds=round(number * 86_400_000))
    for scale in (1, 1e3, 1e6, 1e9):
        if 1e9 <= number / scale < 1e10:
            return datetime.fromtimestamp(number / scale, UTC)
    raise InputError(f"{field} {number:g} is neither a Unix time nor a spreadsheet's date")


def _spelled_out(text: str, day_first: bool) -> datetime | None:
    from dateutil import parser

    text = re.sub(r"\b(?:UTC|GMT)\s*(?=[-+]\d)", "", text)  # dateutil would flip the sign, as POSIX does
    zones = {name: hours * 3600 for name, hours in _ZONES.items()}
    if any(name not in zones for name in re.findall(r"\b[A-Z]{1,3}[SD]T\b", text)):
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
