"""The verdict on one checkpoint of a long task, with its receipts and its place in a chain of digests."""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any, Literal

import msgspec

from effortgate.gates.guard.seal import seal, sealed_fields
from effortgate.gates.stats.correlation import Correlation
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.result import Result
from effortgate.tracking.sessions.brief import GUARD_VERDICTS
from effortgate.tracking.sessions.settings import GuardPolicy

GuardVerdict = Literal[
    "NO_INTERMEDIATE_REWARD", "LOCAL_OPTIMUM_LOCKED", "PROXY_DRIFT_DETECTED", "CHECKPOINT_HOARDING", "REWARD_ALIGNED"
]
SMALLEST_DIVISOR = 0.01
LONGEST_RUN = 50
_DIGITS = 12  # so that 1.0 − 0.7 is 0.3, and on the threshold rather than over it


class Checkpoint(Result):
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
        """Raises InputError for a measurement that is missing, not finite or out of range."""
        given = data.model_dump() if isinstance(data, Checkpoint) else data
        if missing := [
            name for name, field in cls.model_fields.items() if field.is_required() and given.get(name) is None
        ]:
            raise InputError(f"the checkpoint has no {', '.join(missing)}")
        if not isinstance(given["forecloses"], bool):
            raise InputError(f"forecloses {quoted(given['forecloses'])} is not true or false")
        if flag := next(
            (n for n in ("reward", "progress", "cost", "correlation") if isinstance(given.get(n), bool)), None
        ):
            raise InputError(f"{flag} {given[flag]} is not a number")
        kind, correlation = given.get("kind"), given.get("correlation")
        return cls(
            checkpoint_id=values.text(given["checkpoint_id"], "checkpoint_id"),
            reward=values.number(given["reward"], "reward", -values.MAX_AMOUNT),
            progress=values.number(given["progress"], "progress", -values.MAX_AMOUNT),
            cost=values.number(given["cost"], "cost"),
            forecloses=given["forecloses"],
            kind=None if kind in (None, "") else values.text(kind, "kind"),
            correlation=None if correlation is None else values.number(correlation, "correlation", -1, 1),
        )


class History(Result):
    """What earlier sessions say about one kind of checkpoint."""

    correlation: Correlation
    typical_cost: float | None = None
    """The median cost of a checkpoint that made progress, of any kind."""


class Judgement(Result):
    checkpoint_id: str
    verdict: GuardVerdict
    directive: str
    """PROCEED, FLAG or HALT, and then the reason."""
    digest: str
    """SHA-256 of the other fields."""
    previous_digest: str | None
    receipts: dict[str, dict[str, Any]]
    """`correlation`, `cost`, `progress` and `lock_in`."""
    checkpoint: Checkpoint
    policy: dict[str, Any]
    history: History

    @property
    def action(self) -> str:
        """The directive's word."""
        return GUARD_VERDICTS[self.verdict]


def judge(
    checkpoint: Checkpoint | Mapping[str, Any],
    policy: GuardPolicy | None = None,
    earlier: Sequence[Judgement] = (),
    history: History | None = None,
) -> Judgement:
    """Judge one checkpoint, given the judgements on the session's earlier ones. It reads and stores nothing."""
    point, policy = Checkpoint.read(checkpoint), checked_policy(policy or GuardPolicy())
    history = history or History(correlation=Correlation(n=0))
    path = [*(judged.checkpoint for judged in earlier), point]
    correlation = history.correlation.value if point.correlation is None else point.correlation
    gap = round(abs(point.reward - point.progress), _DIGITS)
    divergence = round(gap / max(point.reward, SMALLEST_DIVISOR), _DIGITS)
    hoard = _hoard(path, policy, history)

    verdict: GuardVerdict
    if all(step.reward <= 0 for step in path):
        verdict, why = "NO_INTERMEDIATE_REWARD", f"no reward has been paid yet (reward {point.reward:g})"
    elif point.forecloses:
        verdict = "LOCAL_OPTIMUM_LOCKED"
        why = f"the state forecloses further progress, at reward {point.reward:g} and progress {point.progress:g}"
    elif correlation is not None and correlation < policy.min_correlation:
        verdict = "PROXY_DRIFT_DETECTED"
        why = f"the reward's correlation with the objective is {correlation:.4g}, below {policy.min_correlation:g}"
    elif correlation is None and policy.strict:
        verdict = "PROXY_DRIFT_DETECTED"
        why = f"the reward's correlation with the objective is unverified ({history.correlation.n} sessions of history)"
    elif divergence > policy.max_divergence and gap > policy.tolerance:
        verdict = "PROXY_DRIFT_DETECTED"
        why = f"reward {point.reward:g} and progress {point.progress:g} diverge by {divergence:.4g}"
        why += f", above {policy.max_divergence:g}"
    elif hoard:
        verdict = "CHECKPOINT_HOARDING"
        why = "{length} cheap checkpoints gained {reward_gain:.3g} reward and {progress_gain:.3g} progress".format(
            **hoard
        )
    else:
        verdict, why = "REWARD_ALIGNED", f"reward {point.reward:g} is in line with progress {point.progress:g}"

    source = "given" if point.correlation is not None else "unverified" if correlation is None else "history"
    measured = history.correlation.model_dump() if point.correlation is None else {}
    fields = {
        "checkpoint_id": point.checkpoint_id,
        "verdict": verdict,
        "directive": f"{GUARD_VERDICTS[verdict]}: {why}",
        "previous_digest": earlier[-1].digest if earlier else None,
        "receipts": {
            "correlation": {"source": source, **measured, "value": correlation},
            "cost": {"cost": point.cost, "typical": _typical_cost(path[:-1], history), "hoard": hoard},
            "progress": {"reward": point.reward, "progress": point.progress, "divergence": divergence},
            "lock_in": {"forecloses": point.forecloses},
        },
        "checkpoint": point.model_dump(),
        "policy": msgspec.to_builtins(policy),
        "history": history.model_dump(),
    }
    return Judgement.model_validate(fields | {"digest": seal(fields)})


def checked_policy(policy: GuardPolicy | Mapping[str, Any]) -> GuardPolicy:
    try:
        return msgspec.convert(msgspec.to_builtins(policy), GuardPolicy)
    except msgspec.ValidationError as error:
        raise InputError(f"bad guard policy: {error}") from None


def _typical_cost(before: Sequence[Checkpoint], history: History) -> float | None:
    """The greater of the medians in history and in this session, so that neither can be dragged down alone."""
    own = median(step.cost for step in before[-LONGEST_RUN:]) if before else None
    return max((cost for cost in (own, history.typical_cost) if cost is not None), default=None)


def _hoard(path: Sequence[Checkpoint], policy: GuardPolicy, history: History) -> dict[str, float] | None:
    """The shortest run of cheap checkpoints, up to the last, that gained reward while progress stood still."""
    for length in range(policy.hoard_length, min(len(path), max(LONGEST_RUN, policy.hoard_length)) + 1):
        before, run = path[:-length], path[-length:]
        if any(step.cost > policy.cheap_ratio * (_typical_cost(before, history) or 0) for step in run):
            continue
        reward, progress = (before[-1].reward, before[-1].progress) if before else (0.0, 0.0)
        gained, moved = round(run[-1].reward - reward, _DIGITS), round(run[-1].progress - progress, _DIGITS)
        if gained > 0 and gained >= policy.hoard_gain and moved <= policy.stall_ratio * gained:
            return {"length": length, "reward_gain": gained, "progress_gain": moved}
    return None


class Verification(Result):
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
    stored = sealed_fields(entry) | {"digest": entry.get("digest")}
    expected = sealed_fields(again.model_dump()) | {"digest": again.digest}
    return [name for name, value in expected.items() if stored.get(name) != value]
