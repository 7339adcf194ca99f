"""Decisions, stored as events that never change: definitions, extensions, assignments, readouts and probations."""

import os
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from effortgate.tracking.basics.errors import StoreError

EVENT_FORMAT = 1


class Event(Struct):
    id: str
    kind: str
    subject: str
    """The experiment or lesson that it concerns, or empty."""
    at: datetime
    body: dict[str, Any]
    format: int = EVENT_FORMAT


def new_id() -> str:
    return os.urandom(8).hex()


_decode = msgspec.json.Decoder(Event).decode


def decode_event(data: bytes | str) -> Event:
    event = _decode(data)
    if event.format > EVENT_FORMAT:
        raise StoreError(f"a decision has format {event.format}, newer than this version's {EVENT_FORMAT}; upgrade")
    return event
