"""The guard's rules: the verdict on each checkpoint of a long task, from its own figures and from earlier sessions'.

A judgement holds all that is needed to make it again, and the digest of the one before, so a chain can be verified.
"""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any, Literal, NamedTuple

import msgspec

from effortgate.gates.stats.correlation import Correlation, correlate
from effortgate.tracking.basics import values
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.result import Result
from effortgate.tracking.sessions.brief import GUARD_VERDICTS
from effortgate.tracking.sessions.settings import GuardPolicy

GuardVerdict = Literal[
    "NO_INTERMEDIATE_REWARD", "LOCAL_OPTIMUM_LOCKED", "PROXY_DRIFT_DETECTED", "CHECKPOINT_HOARDING", "REWARD_ALIGNED"
]
SMALLEST_DIVISOR = 0.01
"""The gap between reward and progress is divided by the reward, but by no less than this."""
LONGEST_RUN = 50
"""How many checkpoints back a run, or a session's typical cost, is looked for."""
_DIGITS = 12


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


class CheckpointHistory(Result):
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
    history: CheckpointHistory

    @property
    def action(self) -> str:
        """The directive's word."""
        return GUARD_VERDICTS[self.verdict]


class _Hoard(NamedTuple):
    """A run of cheap checkpoints that gains reward while progress stands still. Digests cover the fields by name."""

    length: int
    reward_gain: float
    progress_gain: float


class _Signs(NamedTuple):
    """What a verdict rests on, besides the checkpoint itself."""

    any_reward_paid: bool
    correlation: float | None
    sessions_of_history: int
    gap: float
    """Between reward and progress."""
    divergence: float
    """The gap as a share of the reward."""
    typical_cost: float | None
    hoard: _Hoard | None


def judge(
    checkpoint: Checkpoint | Mapping[str, Any],
    policy: GuardPolicy | None = None,
    earlier: Sequence[Judgement] = (),
    history: CheckpointHistory | None = None,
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
    history = history or CheckpointHistory(correlation=Correlation(n=0))
    signs = _signs(point, [judgement.checkpoint for judgement in earlier], policy, history)
    verdict, reason = _verdict(point, signs, policy)
    fields = {
        "checkpoint_id": point.checkpoint_id,
        "verdict": verdict,
        "directive": f"{GUARD_VERDICTS[verdict]}: {reason}",
        "previous_digest": earlier[-1].digest if earlier else None,
        "receipts": _receipts(point, signs, history),
        "checkpoint": point.model_dump(),
        "policy": msgspec.to_builtins(policy),
        "history": history.model_dump(),
    }
    return Judgement.model_validate(fields | {"digest": judgement_digest(fields)})


def checked_policy(policy: GuardPolicy | Mapping[str, Any]) -> GuardPolicy:
    """The policy, once its thresholds are known to be in range. Raises InputError if one is not."""
    try:
        return msgspec.convert(msgspec.to_builtins(policy), GuardPolicy)
    except msgspec.ValidationError as error:
        raise InputError(f"bad guard policy: {error}") from None


def _signs(point: Checkpoint, earlier: list[Checkpoint], policy: GuardPolicy, history: CheckpointHistory) -> _Signs:
    so_far = [*earlier, point]
    gap = _rounded(abs(point.reward - point.progress))
    return _Signs(
        any_reward_paid=any(checkpoint.reward > 0 for checkpoint in so_far),
        correlation=history.correlation.value if point.correlation is None else point.correlation,
        sessions_of_history=history.correlation.n,
        gap=gap,
        divergence=_rounded(gap / max(point.reward, SMALLEST_DIVISOR)),
        typical_cost=_typical_cost(earlier, history.typical_cost),
        hoard=_find_hoard(so_far, policy, history.typical_cost),
    )


def _verdict(point: Checkpoint, signs: _Signs, policy: GuardPolicy) -> tuple[GuardVerdict, str]:
    """The first verdict that applies, and the reason for it."""
    reward, progress = f"reward {point.reward:g}", f"progress {point.progress:g}"
    if not signs.any_reward_paid:
        return "NO_INTERMEDIATE_REWARD", f"no reward has been paid yet ({reward})"
    if point.forecloses:
        return "LOCAL_OPTIMUM_LOCKED", f"the state forecloses further progress, at {reward} and {progress}"
    if signs.correlation is not None and signs.correlation < policy.min_correlation:
        measured = f"{signs.correlation:.4g}, below {policy.min_correlation:g}"
        return "PROXY_DRIFT_DETECTED", f"the reward's correlation with the objective is {measured}"
    if signs.correlation is None and policy.strict:
        unverified = f"unverified ({signs.sessions_of_history} sessions of history)"
        return "PROXY_DRIFT_DETECTED", f"the reward's correlation with the objective is {unverified}"
    if signs.divergence > policy.max_divergence and signs.gap > policy.tolerance:
        measured = f"{signs.divergence:.4g}, above {policy.max_divergence:g}"
        return "PROXY_DRIFT_DETECTED", f"{reward} and {progress} diverge by {measured}"
    if hoard := signs.hoard:
        gains = f"{hoard.reward_gain:.3g} reward and {hoard.progress_gain:.3g} progress"
        return "CHECKPOINT_HOARDING", f"{hoard.length} cheap checkpoints gained {gains}"
    return "REWARD_ALIGNED", f"{reward} is in line with {progress}"


def _receipts(point: Checkpoint, signs: _Signs, history: CheckpointHistory) -> dict[str, dict[str, Any]]:
    """The signs as a judgement shows them."""
    correlation: dict[str, Any]
    if point.correlation is not None:
        correlation = {"source": "given", "value": point.correlation}
    else:
        source = "unverified" if signs.correlation is None else "history"
        correlation = {"source": source, **history.correlation.model_dump()}
    hoard = signs.hoard._asdict() if signs.hoard else None
    return {
        "correlation": correlation,
        "cost": {"cost": point.cost, "typical": signs.typical_cost, "hoard": hoard},
        "progress": {"reward": point.reward, "progress": point.progress, "divergence": signs.divergence},
        "lock_in": {"forecloses": point.forecloses},
    }


def _find_hoard(checkpoints: Sequence[Checkpoint], policy: GuardPolicy, cost_in_history: float | None) -> _Hoard | None:
    """The shortest hoard that ends with the latest checkpoint."""
    longest = min(len(checkpoints), max(LONGEST_RUN, policy.hoard_length))
    for length in range(policy.hoard_length, longest + 1):
        earlier, run = checkpoints[:-length], checkpoints[-length:]
        cheap_up_to = policy.cheap_ratio * (_typical_cost(earlier, cost_in_history) or 0)
        if any(checkpoint.cost > cheap_up_to for checkpoint in run):
            continue
        reward_before = earlier[-1].reward if earlier else 0.0
        progress_before = earlier[-1].progress if earlier else 0.0
        reward_gain = _rounded(run[-1].reward - reward_before)
        progress_gain = _rounded(run[-1].progress - progress_before)
        gained_reward = reward_gain > 0 and reward_gain >= policy.hoard_gain
        if gained_reward and progress_gain <= policy.stall_ratio * reward_gain:
            return _Hoard(length, reward_gain, progress_gain)
    return None


def _typical_cost(earlier: Sequence[Checkpoint], cost_in_history: float | None) -> float | None:
    """The greater of the median costs in this session and in history, so that neither can be dragged down alone."""
    costs = []
    if earlier:
        costs.append(median(checkpoint.cost for checkpoint in earlier[-LONGEST_RUN:]))
    if cost_in_history is not None:
        costs.append(cost_in_history)
    return max(costs, default=None)


def _rounded(value: float) -> float:
    """A result without floating-point noise, so that 1.0 − 0.7 is 0.3, and on a threshold rather than over it."""
    return round(value, _DIGITS)


class FinishedSession(NamedTuple):
    """A session with checkpoints and a final outcome."""

    checkpoints: Sequence[Checkpoint]
    outcome: float


class KindReport(Result):
    """How well one kind of checkpoint predicts the final outcome."""

    kind: str | None
    n: int
    """Sessions with such a checkpoint and a final outcome."""
    correlation: float | None
    """Of the reward at a session's last such checkpoint and its outcome. This is what the guard uses."""
    low: float | None
    high: float | None
    own_correlation: float | None
    """The same for only the reward that this kind paid, without what earlier kinds had."""
    own_low: float | None
    verified: bool
    """Whether both intervals lie above `min_correlation`, so that the kind may be optimised directly."""


def history_of(sessions: Sequence[FinishedSession], kind: str | None, policy: GuardPolicy) -> CheckpointHistory:
    """What finished sessions say about one kind of checkpoint."""
    costs = [cost for session in sessions for cost in _costs_of_progress(session.checkpoints)]
    correlation, _ = _correlations(sessions, kind, policy)
    return CheckpointHistory(
        correlation=correlation, typical_cost=median(costs) if len(costs) >= policy.min_history else None
    )


def rank_kinds(sessions: Sequence[FinishedSession], policy: GuardPolicy) -> list[KindReport]:
    """A report on each kind of checkpoint: the verified ones first, and then by falling correlation."""
    kinds = {checkpoint.kind for session in sessions for checkpoint in session.checkpoints}
    reports = [_report_on(sessions, kind, policy) for kind in kinds]
    return sorted(reports, key=_rank)


def _rank(report: KindReport) -> tuple[bool, bool, float, str]:
    return not report.verified, report.correlation is None, -(report.correlation or 0), report.kind or ""


def _report_on(sessions: Sequence[FinishedSession], kind: str | None, policy: GuardPolicy) -> KindReport:
    total, own = _correlations(sessions, kind, policy)
    return KindReport(
        kind=kind,
        n=total.n,
        correlation=total.value,
        low=total.low,
        high=total.high,
        own_correlation=own.value,
        own_low=own.low,
        verified=all(low is not None and low >= policy.min_correlation for low in (total.low, own.low)),
    )


def _correlations(
    sessions: Sequence[FinishedSession], kind: str | None, policy: GuardPolicy
) -> tuple[Correlation, Correlation]:
    """The outcome's correlation with the reward at a kind's last checkpoint, and with the reward that the kind paid."""
    # One pair for each session: its checkpoints share one outcome, so they are not independent evidence.
    totals, own_parts = [], []
    for checkpoints, outcome in sessions:
        rewards, gains = [], []
        previous_reward = 0.0
        for checkpoint in checkpoints:
            if checkpoint.kind == kind:
                rewards.append(checkpoint.reward)
                gains.append(checkpoint.reward - previous_reward)
            previous_reward = checkpoint.reward
        if rewards:
            totals.append((rewards[-1], outcome))
            own_parts.append((sum(gains), outcome))
    return correlate(totals, policy.min_history), correlate(own_parts, policy.min_history)


def _costs_of_progress(checkpoints: Sequence[Checkpoint]) -> list[float]:
    """The cost of each checkpoint that made progress."""
    costs = []
    previous_progress = 0.0
    for checkpoint in checkpoints:
        if checkpoint.progress > previous_progress:
            costs.append(checkpoint.cost)
        previous_progress = checkpoint.progress
    return costs


_DIGESTED = ("checkpoint_id", "verdict", "directive", "previous_digest", "receipts", "checkpoint", "policy", "history")
"""What a digest covers. Users keep digests, so this never changes: a field that a judgement gains is left out."""
_DIGESTED_WITHIN = {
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


def judgement_digest(judgement: Mapping[str, Any]) -> str:
    """It covers the directive as that was worded at the time."""
    return digest(_digested_fields(judgement), 64)


def _digested_fields(judgement: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a judgement that its digest covers."""
    return {name: _digested_part(judgement[name], name) for name in _DIGESTED if name in judgement}


def _digested_part(value: Any, path: str) -> Any:
    if path not in _DIGESTED_WITHIN or not isinstance(value, Mapping):
        return value
    return {name: _digested_part(value[name], f"{path}.{name}") for name in _DIGESTED_WITHIN[path] if name in value}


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
    history = CheckpointHistory.model_validate(entry["history"])
    again = judge(entry["checkpoint"], checked_policy(entry["policy"]), earlier, history)
    if not entry["directive"].startswith(f"{again.action}:"):
        return again
    fields = again.model_dump() | {"directive": entry["directive"]}
    return Judgement.model_validate(fields | {"digest": judgement_digest(fields)})


def _differing_fields(entry: Mapping[str, Any], again: Judgement) -> list[str]:
    """The fields under the digest, and the digest itself, in which an entry differs from its new judgement."""
    stored = _digested_fields(entry) | {"digest": entry.get("digest")}
    expected = _digested_fields(again.model_dump()) | {"digest": again.digest}
    return [name for name, value in expected.items() if stored.get(name) != value]
