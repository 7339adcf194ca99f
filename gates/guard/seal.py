"""The digest of a judgement. Users keep these, so what a digest covers never changes.

A field that a judgement gains later is left out. The directive is covered as it was worded at the time.
"""

from collections.abc import Mapping
from typing import Any

from effortgate.tracking.basics.digests import digest

_SEALED = ("checkpoint_id", "verdict", "directive", "previous_digest", "receipts", "checkpoint", "policy", "history")
_SEALED_WITHIN = {
    "receipts": ("correlation", "cost", "progress", "lock_in"),
    "receipts.correlation": ("source", "n", "value", "low", "high"),
    "receipts.cost": ("cost", "typical", "hoard"),
    "receipts.cost.hoard": ("length", "reward_gain", "progress_gain"),
    "receipts.progress": ("reward", "progress", "divergence"),
    "receipts.lock_in": ("forecloses",),
    "checkpoint": ("checkpoint_id", "reward", "progress", "cost", "forecloses", "kind", "correlation"),
    "policy": (
        "min_correlation",
        "max_divergence",
        "tolerance",
        "strict",
        "min_history",
        "cheap_ratio",
        "hoard_length",
        "hoard_gain",
        "stall_ratio",
    ),
    "history": ("correlation", "typical_cost"),
    "history.correlation": ("n", "value", "low", "high"),
}


def sealed_fields(judgement: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a judgement that its digest covers."""
    return {name: _sealed_part(judgement[name], name) for name in _SEALED if name in judgement}


def seal(judgement: Mapping[str, Any]) -> str:
    """A judgement's digest."""
    return digest(sealed_fields(judgement), 64)


def _sealed_part(value: Any, path: str) -> Any:
    if path not in _SEALED_WITHIN or not isinstance(value, Mapping):
        return value
    return {name: _sealed_part(value[name], f"{path}.{name}") for name in _SEALED_WITHIN[path] if name in value}
