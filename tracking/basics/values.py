"""The one place where a value that a user or a table states about a session is checked."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.names import canonical_effort
from effortgate.tracking.basics.rewards import REWARD_FIELDS
from effortgate.tracking.basics.times import iso, parse_time

STATUSES = ("completed", "interrupted", "timeout", "infra_failure")
TOKEN_FIELDS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
MAX_NAME = 200
MAX_TAG_VALUE = 2000
MAX_AMOUNT = 1e15
_MAX_DURATION = 10 * 365 * 86400
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def text(value: object, name: str, limit: int = MAX_NAME) -> str:
    """Trimmed text in one Unicode form, so that two spellings of a name are one name."""
    result = str(value).strip()
    if result.isascii() and result.isprintable() and 0 < len(result) <= limit:
        return result
    if _UNSTORABLE.search(result):
        raise InputError(f"{name} {quoted(value)} contains a NUL or bytes that are not text")
    if not 0 < len(result) <= limit:
        raise InputError(f"{name} {quoted(value)} must have 1 to {limit} characters")
    return unicodedata.normalize("NFC", result)


def finite(value: object, name: str) -> float:
    """Any number but NaN and the infinities."""
    try:
        result = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} {quoted(value)} is not a number") from None
    if not math.isfinite(result):
        raise InputError(f"{name} {result} is not a finite number")
    return result + 0.0  # no negative zero


def number(value: object, name: str, low: float = 0, high: float = MAX_AMOUNT) -> float:
    """A number between two bounds, both included."""
    result = finite(value, name)
    if not low <= result <= high:
        raise InputError(f"{name} {result:.12g} is outside [{low:g}, {high:g}]")
    return result


def non_negative(value: object, name: str, high: float = MAX_AMOUNT) -> float:
    """An amount, such as a cost or a duration."""
    result = finite(value, name)
    if result < 0:
        raise InputError(f"{name} {result:g} is negative")
    return result if result <= high else number(result, name, 0, high)


def share(value: object, name: str) -> float:
    """A number from 0 to 1."""
    return number(value, name, 0, 1)


def count(value: object, name: str) -> int:
    """A whole number that is not negative."""
    result = non_negative(value, name)
    if not result.is_integer():
        raise InputError(f"{name} {result:g} is not a whole number")
    return int(result)


def choice(value: object, name: str, allowed: Iterable[str]) -> str:
    """One of the allowed words, in any case and with spaces or hyphens for its underscores."""
    result = re.sub(r"[- ]", "_", str(value).strip().lower())
    if result not in allowed:
        raise InputError(f"{name} {quoted(value)} is not one of {', '.join(allowed)}")
    return result


def effort(value: object, name: str) -> str | None:
    """An effort in lower case, or None where the value says that none was stated."""
    result = canonical_effort(value)
    if result is not None and "@" in result:
        raise InputError(f"{name} {quoted(value)} must not contain '@'")
    return result and text(result, name)


def _names(value: Any, name: str) -> list[str] | None:
    items = value.split("|") if isinstance(value, str) else value
    if not isinstance(items, Iterable):
        raise InputError(f"{name} {quoted(value)} is not a list of names")
    return sorted({text(item, name) for item in items if str(item).strip()}) or None


def _time(value: object, name: str) -> str:
    return iso(parse_time(value, name))


CHECKS: dict[str, Callable[[Any, str], Any]] = {
    "model": text,
    "effort": effort,
    "selected_effort": effort,
    "effort_override": effort,
    "category": text,
    "status": lambda value, name: choice(value, name, STATUSES),
    **dict.fromkeys(REWARD_FIELDS.values(), share),
    "blocked_rate": share,
    "cost_usd": non_negative,
    "duration_s": lambda value, name: non_negative(value, name, _MAX_DURATION),
    "started_at": _time,
    "ended_at": _time,
    "lessons": _names,
    "journal_path": lambda value, name: text(value, name, 4096),
    **dict.fromkeys(TOKEN_FIELDS, count),
}


def tag_map(tags: object) -> Mapping[str, object]:
    """Tags as a mapping, which is empty where none were given."""
    if tags and not isinstance(tags, Mapping):
        raise InputError(f"tags {quoted(tags)} must map names to values")
    return tags if isinstance(tags, Mapping) else {}


def checked(fields: Mapping[str, object], tags: Mapping[str, object] | None = None) -> dict[str, Any]:
    """Fields and tags as a record stores them, without those that say nothing."""
    result = {name: CHECKS[name](value, name) for name, value in fields.items() if value is not None}
    started, ended = result.get("started_at"), result.get("ended_at")
    if started and ended and parse_time(started) > parse_time(ended):
        raise InputError(f"started_at {started} is after ended_at {ended}")
    for key, value in tag_map(tags).items():
        result[f"tag.{text(key, 'tag name')}"] = text(value, f"tag {key}", MAX_TAG_VALUE)
    return {name: value for name, value in result.items() if value is not None}
