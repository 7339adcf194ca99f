"""Checking a chain of judgements, by making each one again from its own inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

from effortgate.gates.guard.judging import History, Judgement, checked_policy, judge
from effortgate.gates.guard.seal import seal, sealed_fields
from effortgate.tracking.basics.result import Result


class Verification(Result):
    """Whether a chain holds, and if not, where it first breaks."""

    ok: bool
    entries: int
    first_difference: int | None = None
    """The position, from 1, of the first entry that differs."""
    checkpoint_id: str | None = None
    reason: str | None = None


def verify(entries: Sequence[Any]) -> Verification:
    """Judge every entry again from its own inputs, and compare all that its digest covers."""
    chain: list[Judgement] = []
    for position, entry in enumerate(entries, 1):
        try:
            chain.append(_judge_again(entry, chain))
            differing = _differing_fields(entry, chain[-1])
            reason = f"its {', '.join(differing)} cannot be reproduced" if differing else None
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            reason = f"it is not a complete entry ({str(error).splitlines()[0]})"
        if reason:
            name = str(entry.get("checkpoint_id")) if isinstance(entry, dict) else None
            return Verification(
                ok=False, entries=len(entries), first_difference=position, checkpoint_id=name, reason=reason
            )
    return Verification(ok=True, entries=len(entries))


def _judge_again(entry: Mapping[str, Any], earlier: Sequence[Judgement]) -> Judgement:
    """Today's judgement on an entry's inputs, in the entry's own words if both give the same action."""
    history = History.model_validate(entry["history"])
    again = judge(entry["checkpoint"], checked_policy(entry["policy"]), earlier, history)
    if not entry["directive"].startswith(f"{again.action}:"):
        return again
    fields = again.model_dump() | {"directive": entry["directive"]}
    return Judgement.model_validate(fields | {"digest": seal(fields)})


def _differing_fields(entry: Mapping[str, Any], again: Judgement) -> list[str]:
    """The fields under the digest, and the digest itself, in which an entry differs from its new judgement."""
    stored = sealed_fields(entry) | {"digest": entry.get("digest")}
    expected = sealed_fields(again.model_dump()) | {"digest": again.digest}
    return [name for name, value in expected.items() if stored.get(name) != value]
