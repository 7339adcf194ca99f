"""Each arm's rewards and costs over all of its sessions."""

from collections.abc import Iterable, Mapping, Sequence
from math import fsum

from effortgate.experiments.normalisation import Baselines
from effortgate.experiments.routing.learner import Learner, arms_of
from effortgate.gates.stats.intervals import Sample, mean_interval
from effortgate.tracking.basics.names import effort_order, is_known
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.values import TOKEN_FIELDS
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.settings import Settings


class ArmSummary(Result):
    arm: str
    harness: str
    model: str
    effort: str | None
    """Null for a parent, which pools all efforts."""
    category: str | None
    """Null across categories."""
    n: int
    """Sessions with a reward. The means below are theirs."""
    mean_reward: float | None
    reward_low: float | None
    """A 95% interval."""
    reward_high: float | None
    mean_normalized: float | None
    """Across categories: the mean after allowing for how hard each session's category is."""
    mean_cost_usd: float | None
    mean_duration_s: float | None
    mean_tokens: dict[str, float]
    flagged_share: float | None
    """The share of its sessions that the guard flagged."""
    updates: int
    """Less than `n` where the floor streak held grades back."""
    alpha: float
    beta: float
    selected: int
    never_updated: bool
    """Whether it was selected, and yet no reward has reached it."""


def summarise(
    rows: Sequence[SessionBrief],
    settings: Settings,
    categories: Iterable[str | None],
    selected: Mapping[tuple[str, Arm], int] | None = None,
    default_efforts: bool = False,
) -> list[ArmSummary]:
    """The arms in each of `categories`, where None is all of them together.

    `selected` counts assignments by category and arm. With `default_efforts` the default effort has a row of its own.
    """
    learner, baselines = Learner(settings), Baselines.of(rows)
    by_identity: dict[tuple[str, str, str | None, str | None], list[SessionBrief]] = {}
    for row in rows:
        if learner.update(row) != "no_reward":
            by_identity.setdefault((row.category, row.harness, row.model, row.effort), []).append(row)

    wanted = set(categories)
    groups: dict[tuple[str | None, Arm], list[SessionBrief]] = {}
    for (category, *_), sessions in by_identity.items():
        arms = arms_of(sessions[0], settings)
        if default_efforts and len(arms) == 1 and is_known(sessions[0].effort):
            arms.append(arms[0]._replace(effort=sessions[0].effort))
        for scope in {None, category} & wanted:
            for arm in arms:
                groups.setdefault((scope, arm), []).extend(sessions)
    picks: dict[tuple[str | None, Arm], int] = {}
    for (category, arm), count in (selected or {}).items():
        qualified = arm.effort != settings.default_effort_of(arm.harness, arm.model)
        for key in {
            (scope, a) for scope in {None, category} & wanted for a in (arm.parent, arm if qualified else arm.parent)
        }:
            picks[key] = picks.get(key, 0) + count

    order = sorted(groups.keys() | picks.keys(), key=lambda k: (k[0] or "", *k[1][:2], effort_order(k[1].effort)))
    return [_summary(*key, groups.get(key, []), learner, baselines, picks.get(key, 0)) for key in order]


def _mean(values: list[float]) -> float | None:
    return fsum(values) / len(values) if values else None


def _summary(
    category: str | None, arm: Arm, rows: list[SessionBrief], learner: Learner, baselines: Baselines, selected: int
) -> ArmSummary:
    def mean_of(field: str) -> float | None:
        return _mean([value for row in rows if (value := getattr(row, field)) is not None])

    sample = Sample.of([row.reward or 0.0 for row in rows])
    low, high = mean_interval(sample)
    counter = learner.counter(arm, category)
    normalised = [] if category else [baselines.normalise(row.reward or 0.0, row.category) for row in rows]
    return ArmSummary(
        arm=arm.name,
        harness=arm.harness,
        model=arm.model,
        effort=arm.effort,
        category=category,
        n=sample.n,
        mean_reward=sample.mean if rows else None,
        reward_low=low,
        reward_high=high,
        mean_normalized=_mean(normalised),
        mean_cost_usd=mean_of("cost_usd"),
        mean_duration_s=mean_of("duration_s"),
        mean_tokens={name: mean for name in TOKEN_FIELDS if (mean := mean_of(name)) is not None},
        flagged_share=sum(row.flagged for row in rows if row.guard_verdict) / len(rows) if rows else None,
        updates=counter.updates,
        alpha=counter.alpha,
        beta=counter.beta,
        selected=selected,
        never_updated=bool(selected and not counter.updates),
    )


def frontier(points: Iterable[tuple[float, float]]) -> set[tuple[float, float]]:
    """The pairs of cost and reward that no other pair beats on one without losing on the other."""
    best: list[tuple[float, float]] = []
    for cost, reward in sorted(points, key=lambda point: (point[0], -point[1])):
        if not best or reward > best[-1][1]:
            best.append((cost, reward))
    return set(best)
