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
    if isinstance(value, datetime):
        return utc(value)
    text, next_day = re.subn(r"(?<=\d[T ])24(?=:\d\d)", "00", str(value).strip().upper())
    try:
        moment = datetime.fromisoformat(text) + timedelta(days=next_day)
    except (ValueError, OverflowError):
        raise InputError(f"{name} {quoted(value)} is not an ISO 8601 time such as 2026-03-01T09:30:00Z") from None
    return utc(moment)


def iso(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")


def minute(moment: datetime) -> str:
    """A time as people read it."""
    return f"{moment:%Y-%m-%d %H:%M} UTC"
