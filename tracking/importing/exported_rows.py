"""What a row of an export says beyond the record that it carries."""

from typing import Any

import msgspec

from effortgate.tracking.sessions.derive import derive
from effortgate.tracking.sessions.record import Record
from effortgate.tracking.sessions.settings import Settings

_ROUNDING = 1e-6
"""A spreadsheet rounds what it saves."""


def edited_fields(fields: dict[str, Any], record: Record, was_priced: bool, settings: Settings) -> dict[str, Any]:
    """The cells that differ from the record: they were edited, or derived by other settings."""
    session = msgspec.to_builtins(derive(record, settings))
    session |= {f"reward_{source}": value for source, value in session["rewards"].items()}
    session |= {f"tag.{name}": value for name, value in session["tags"].items()}
    if was_priced and session["cost_usd"] is not None:  # today's prices beat those at the time of the export
        session["cost_usd"] = fields.get("cost_usd")
    edits = {name: value for name, value in fields.items() if not _same(value, session.get(name))}
    for name, measured in (("reward_journal", record.grading), ("reward_checkpoints", record.guard.get("checkpoints"))):
        if name in edits and measured:  # only an explicit reward can overrule what was measured
            edits.setdefault("reward", edits.pop(name))
    return edits


def _same(value: object, held: object) -> bool:
    if isinstance(value, float) and isinstance(held, float):
        return abs(value - held) <= _ROUNDING
    return value == held
