"""Times. Inside effortgate every time is an aware `datetime` in UTC."""

import re
from datetime import UTC, datetime, timedelta

from effortgate.tracking.basics.errors import InputError, quoted

EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)
LATEST = datetime(3000, 1, 1, tzinfo=UTC)


def now() -> datetime:
    return datetime.now(UTC)


def utc(moment: datetime) -> datetime:
    """Convert to UTC. A time without a zone is taken as UTC already."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    if not EARLIEST <= aware < LATEST:
        raise InputError(f"the time {moment.isoformat()} is not between the years 1970 and 2999")
    return aware.astimezone(UTC)


def parse_time(value: object, name: str = "time") -> datetime:
    """Read an ISO 8601 time or date."""
    return utc(_as_written(value, name))


def parse_local_time(value: object, name: str) -> datetime:
    """The same, but one without a zone is in this machine's."""
    moment = _as_written(value, name)
    utc(moment)  # this refuses a year that the system could not convert
    return moment.astimezone(UTC)


def _as_written(value: object, name: str) -> datetime:
    if isinstance(value, datetime):
        return value
    text = str(value).strip().upper()
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return _with_hour_24(text, value, name)


def _with_hour_24(text: str, value: object, name: str) -> datetime:
    """Some logs write the first hour of a day as hour 24 of the day before."""
    try:
        return datetime.fromisoformat(re.sub(r"(?<=\d[T ])24(?=:\d\d)", "00", text)) + timedelta(days=1)
    except (ValueError, OverflowError):
        raise InputError(f"{name} {quoted(value)} is not an ISO 8601 time such as 2026-03-01T09:30:00Z") from None


def iso(moment: datetime) -> str:
    """A time as it is stored."""
    return moment.isoformat().replace("+00:00", "Z")


def minute(moment: datetime) -> str:
    """A time as people read it."""
    return f"{moment:%Y-%m-%d %H:%M} UTC"
