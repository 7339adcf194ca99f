"""Rows of the ledger that cannot be read, and how to speak of them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec

from effortgate.tracking.basics.errors import StoreError

REPAIR = "`effortgate doctor --repair`"
UNREADABLE = (msgspec.DecodeError, ValueError, TypeError, LookupError, AttributeError)
"""What decoding a damaged value can raise, or using one that decoded to the wrong shape."""
_NAMED = 3

Part = Literal["record", "derived", "revision", "event", "thread", "file"]
_WORDS: dict[Part, str] = {
    "record": "the record of session {}",
    "derived": "what was derived for session {}",
    "revision": "an earlier revision of session {}",
    "event": "the event {}",
    "thread": "the list of calls of session {}",
    "file": "the note of how {} was imported",
}


class Damage(NamedTuple):
    """One row that cannot be read."""

    part: Part
    rowid: int
    name: str
    """The session's id, the event's kind and id, or the file's path."""

    def __str__(self) -> str:
        return _WORDS[self.part].format(self.name)


def describe(damage: Sequence[Damage]) -> str:
    named = ", ".join(map(str, damage[:_NAMED]))
    more = f" and {len(damage) - _NAMED:,} more rows" if len(damage) > _NAMED else ""
    return f"the ledger is damaged: {named}{more} cannot be read"


class DamageError(StoreError):
    """A command needs rows that are damaged."""

    def __init__(self, *damage: Damage) -> None:
        super().__init__(f"{describe(damage)}; run {REPAIR}")
        self.damage = damage
