"""Telling a rollout's rows, and reaching into them. Every command imports this, so it imports nothing slow."""

from typing import Any

ROW_KINDS = ("session_meta", "turn_context", "event_msg", "token_usage_record")


def is_row(row: dict[str, Any]) -> bool:
    return row.get("type") in ROW_KINDS and isinstance(row.get("payload"), dict)


def dig(value: Any, *keys: str) -> Any:
    """What lies under a path of keys, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
