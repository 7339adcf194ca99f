"""The verdict on one checkpoint of a long task, with its receipts and its place in a chain of digests."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from effortgate.gates.guard.checkpoint import Checkpoint, rounded
from effortgate.gates.guard.hoarding import Hoard, find_hoard, typical_cost
from effortgate.gates.guard.seal import seal
from effortgate.gates.stats.correlation import Correlation
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.result import Result
from effortgate.tracking.sessions.brief import GUARD_VERDICTS
from effortgate.tracking.sessions.settings import GuardPolicy

__all__ = ["Checkpoint", "GuardVerdict", "History", "Judgement", "checked_policy", "judge"]

GuardVerdict = Literal[
    "NO_INTERMEDIATE_REWARD", "LOCAL_OPTIMUM_LOCKED", "PROXY_DRIFT_DETECTED", "CHECKPOINT_HOARDING", "REWARD_ALIGNED"
]
SMALLEST_DIVISOR = 0.01
"""The gap between reward and progress is divided by the reward, but by no less than this."""


class History(Result):
    """What earlier sessions say about one kind of checkpoint."""

    correlation: Correlation
    typical_cost: float | None = None
    """The median cost of a checkpoint that made progress, of any kind."""


class Judgement(Result):
    """The verdict on one checkpoint, with all that is needed to make it again."""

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


class _Evidence(NamedTuple):
    """What a verdict rests on, besides the checkpoint itself."""

    any_reward_paid: bool
    correlation: float | None
    sessions_of_history: int
    gap: float
    """Between reward and progress."""
    divergence: float
    """The gap as a share of the reward."""
    typical_cost: float | None
    hoard: Hoard | None


def judge(
    checkpoint: Checkpoint | Mapping[str, Any],
    policy: GuardPolicy | None = None,
    earlier: Sequence[Judgement] = (),
    history: History | None = None,
) -> Judgement:
    """Judge one checkpoint. This reads and stores nothing.

    Args:
        checkpoint: A `Checkpoint`, or a mapping with its fields.
        policy: The thresholds. By default the built-in ones.
        earlier: The judgements on the session's earlier checkpoints, in order.
        history: What other sessions say about this kind of checkpoint.

    Example:
        point = {"checkpoint_id": "tests", "reward": 0.5, "progress": 0.5, "cost": 1, "forecloses": False}
        assert effortgate.judge(point).action == "PROCEED"
    """
    point = Checkpoint.read(checkpoint)
    policy = checked_policy(policy or GuardPolicy())
    history = history or History(correlation=Correlation(n=0))
    evidence = _evidence(point, [judgement.checkpoint for judgement in earlier], policy, history)
    verdict, reason = _verdict(point, evidence, policy)
    fields = {
        "checkpoint_id": point.checkpoint_id,
        "verdict": verdict,
        "directive": f"{GUARD_VERDICTS[verdict]}: {reason}",
        "previous_digest": earlier[-1].digest if earlier else None,
        "receipts": _receipts(point, evidence, history),
        "checkpoint": point.model_dump(),
        "policy": msgspec.to_builtins(policy),
        "history": history.model_dump(),
    }
    return Judgement.model_validate(fields | {"digest": seal(fields)})


def _evidence(point: Checkpoint, earlier: list[Checkpoint], policy: GuardPolicy, history: History) -> _Evidence:
    so_far = [*earlier, point]
    gap = rounded(abs(point.reward - point.progress))
    return _Evidence(
        any_reward_paid=any(checkpoint.reward > 0 for checkpoint in so_far),
        correlation=history.correlation.value if point.correlation is None else point.correlation,
        sessions_of_history=history.correlation.n,
        gap=gap,
        divergence=rounded(gap / max(point.reward, SMALLEST_DIVISOR)),
        typical_cost=typical_cost(earlier, history.typical_cost),
        hoard=find_hoard(so_far, policy, history.typical_cost),
    )


def _verdict(point: Checkpoint, evidence: _Evidence, policy: GuardPolicy) -> tuple[GuardVerdict, str]:
    """The first verdict that applies, and the reason for it."""
    reward, progress = f"reward {point.reward:g}", f"progress {point.progress:g}"
    if not evidence.any_reward_paid:
        return "NO_INTERMEDIATE_REWARD", f"no reward has been paid yet ({reward})"
    if point.forecloses:
        return "LOCAL_OPTIMUM_LOCKED", f"the state forecloses further progress, at {reward} and {progress}"
    if evidence.correlation is not None and evidence.correlation < policy.min_correlation:
        measured = f"{evidence.correlation:.4g}, below {policy.min_correlation:g}"
        return "PROXY_DRIFT_DETECTED", f"the reward's correlation with the objective is {measured}"
    if evidence.correlation is None and policy.strict:
        unverified = f"unverified ({evidence.sessions_of_history} sessions of history)"
        return "PROXY_DRIFT_DETECTED", f"the reward's correlation with the objective is {unverified}"
    if evidence.divergence > policy.max_divergence and evidence.gap > policy.tolerance:
        measured = f"{evidence.divergence:.4g}, above {policy.max_divergence:g}"
        return "PROXY_DRIFT_DETECTED", f"{reward} and {progress} diverge by {measured}"
    if hoard := evidence.hoard:
        gains = f"{hoard.reward_gain:.3g} reward and {hoard.progress_gain:.3g} progress"
        return "CHECKPOINT_HOARDING", f"{hoard.length} cheap checkpoints gained {gains}"
    return "REWARD_ALIGNED", f"{reward} is in line with {progress}"


def _receipts(point: Checkpoint, evidence: _Evidence, history: History) -> dict[str, dict[str, Any]]:
    """The evidence as a judgement shows it."""
    correlation: dict[str, Any]
    if point.correlation is not None:
        correlation = {"source": "given", "value": point.correlation}
    else:
        source = "unverified" if evidence.correlation is None else "history"
        correlation = {"source": source, **history.correlation.model_dump()}
    hoard = evidence.hoard._asdict() if evidence.hoard else None
    return {
        "correlation": correlation,
        "cost": {"cost": point.cost, "typical": evidence.typical_cost, "hoard": hoard},
        "progress": {"reward": point.reward, "progress": point.progress, "divergence": evidence.divergence},
        "lock_in": {"forecloses": point.forecloses},
    }


def checked_policy(policy: GuardPolicy | Mapping[str, Any]) -> GuardPolicy:
    """The policy, once its thresholds are known to be in range. Raises InputError if one is not."""
    try:
        return msgspec.convert(msgspec.to_builtins(policy), GuardPolicy)
    except msgspec.ValidationError as error:
        raise InputError(f"bad guard policy: {error}") from None
