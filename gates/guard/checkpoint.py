"""A checkpoint: what a long task reports about itself on the way."""

from collections.abc import Mapping
from typing import Any

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.result import Result

_DIGITS = 12


def rounded(value: float) -> float:
    """A result without floating-point noise, so that 1.0 − 0.7 is 0.3, and on a threshold rather than over it."""
    return round(value, _DIGITS)


class Checkpoint(Result):
    """The measurements at one point of a long task."""

    checkpoint_id: str
    reward: float
    """The intermediate reward so far."""
    progress: float
    """Toward the objective, measured independently, on the reward's scale."""
    cost: float
    """What this checkpoint alone cost, in any unit."""
    forecloses: bool
    """Whether the state rules out further progress."""
    kind: str | None = None
    correlation: float | None = None
    """Of reward and final objective. Without it, history supplies one."""

    @classmethod
    def read(cls, data: "Checkpoint | Mapping[str, Any]") -> "Checkpoint":
        """A checked checkpoint. Raises InputError for a measurement that is missing, not finite or out of range."""
        given = data.model_dump() if isinstance(data, Checkpoint) else data
        required = [name for name, field in cls.model_fields.items() if field.is_required()]
        missing = [name for name in required if given.get(name) is None]
        if missing:
            raise InputError(f"the checkpoint has no {', '.join(missing)}")
        if not isinstance(given["forecloses"], bool):
            raise InputError(f"forecloses {quoted(given['forecloses'])} is not true or false")
        for name in ("reward", "progress", "cost", "correlation"):
            if isinstance(given.get(name), bool):
                raise InputError(f"{name} {given[name]} is not a number")
        kind, correlation = given.get("kind"), given.get("correlation")
        return cls(
            checkpoint_id=values.text(given["checkpoint_id"], "checkpoint_id"),
            reward=values.number(given["reward"], "reward", -values.MAX_AMOUNT),
            progress=values.number(given["progress"], "progress", -values.MAX_AMOUNT),
            cost=values.non_negative(given["cost"], "cost"),
            forecloses=given["forecloses"],
            kind=None if kind in (None, "") else values.text(kind, "kind"),
            correlation=None if correlation is None else values.number(correlation, "correlation", -1, 1),
        )
