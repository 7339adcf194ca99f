"""The spans of an OpenTelemetry trace, as MLflow stores them."""

import math
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from msgspec import Struct

_MOST = 10**12


class Event(Struct, gc=False):
    attributes: dict[str, Any] | None = None


class Span(Struct, gc=False):
    name: str
    span_id: str = ""
    parent_span_id: str | None = None
    start_time_unix_nano: int = 0
    end_time_unix_nano: int | None = None
    attributes: dict[str, Any] = {}
    """Each value is JSON, which is decoded only if it is asked for."""
    events: list[Event] = []

    @property
    def started(self) -> datetime:
        return _moment(self.start_time_unix_nano)

    @property
    def ended(self) -> datetime:
        return _moment(self.end_time_unix_nano or self.start_time_unix_nano)

    @property
    def exceptions(self) -> list[str]:
        """Each as `TYPE: MESSAGE`."""
        raised = [event.attributes for event in self.events if event.attributes]
        return [f"{one['exception.type']}: {one.get('exception.message')}" for one in raised if "exception.type" in one]

    def get(self, name: str) -> Any:
        value = self.attributes.get(name)
        if isinstance(value, str):
            with suppress(ValueError, RecursionError):
                return msgspec.json.decode(value)
        return value

    def text(self, name: str) -> str | None:
        value = self.get(name)
        return value if isinstance(value, str) and value.strip() else None

    def number(self, name: str) -> float | None:
        """Some clients send their numbers as text."""
        try:
            value = float(self.get(name))
        except (TypeError, ValueError):
            return None
        return value if math.isfinite(value) and 0 <= value <= _MOST else None

    def count(self, name: str) -> int:
        return int(self.number(name) or 0)


def _moment(nanoseconds: int) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=nanoseconds // 1000)
