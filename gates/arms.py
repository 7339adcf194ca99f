"""Each arm's rewards and costs over all of its sessions."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from effortgate.experiments.normalisation import Baselines
from effortgate.experiments.routing.learner import Learner, arms_of
from effortgate.gates.means import Means, mean_of
from effortgate.tracking.basics.names import effort_order, is_known
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.values import TOKEN_FIELDS
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.settings import Settings


class DefaultEffort(Result):
    """A model's sessions at its default effort. The fields mean what they mean in `ArmSummary`."""

    effort: str
    n: int
    mean_reward: float
    reward_low: float | None
    reward_high: float | None
    mean_cost_usd: float | None
    partial_costs: int = 0
    unpriced: int = 0


class ArmSummary(Result):
    """One arm's plain means, and its counters in routing."""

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
    partial_costs: int = 0
    """How many of its costs leave out calls that have no price, or that were not logged."""
    unpriced: int = 0
    """How many of its sessions have no cost, and are left out of the mean."""
    mean_duration_s: float | None
    mean_tokens: dict[str, float]
    flagged_share: float | None
    """The share of its sessions that the guard flagged."""
    updates: int
    """Less than `n` where the floor streak held grades back."""
    alpha: float
    """With `beta`, its Beta counters."""
    beta: float
    selected: int
    """How many assignments it has had."""
    never_updated: bool
    """Whether it was selected, and yet no reward has reached it."""
    default_effort: DefaultEffort | None = None
    """For a parent: its sessions at the default effort, which routing counts in the parent alone."""


class _Group(NamedTuple):
    """The sessions that one summary is of."""

    category: str | None
    """None for all categories together."""
    arm: Arm


def summarise(
    sessions: Sequence[SessionBrief],
    settings: Settings,
    categories: Iterable[str | None],
    selected: Mapping[tuple[str, Arm], int] | None = None,
    default_efforts: bool = False,
) -> list[ArmSummary]:
    """The arms in each of `categories`, where None is all of them together.

    `selected` counts assignments by category and arm. With `default_efforts` the default effort is listed as an arm.
    """
    learner = Learner(settings)
    rewarded = []
    for session in sessions:
        if learner.update(session) != "no_reward":
            rewarded.append(session)

    wanted = set(categories)
    members = _sessions_by_group(rewarded, settings, wanted, default_efforts)
    selections = _selections_by_group(selected or {}, settings, wanted)
    baselines = Baselines.of(sessions)
    return [
        _summary(group, members.get(group, []), settings, learner, baselines, selections[group])
        for group in sorted(members.keys() | selections.keys(), key=_table_order)
    ]


def _table_order(group: _Group) -> tuple[str, str, str, tuple[int, str]]:
    return group.category or "", group.arm.harness, group.arm.model, effort_order(group.arm.effort)


def _groups(category: str, arms: Sequence[Arm], wanted: set[str | None]) -> list[_Group]:
    """The wanted groups that work of this category on these arms belongs to."""
    return [_Group(scope, arm) for scope in (None, category) if scope in wanted for arm in arms]


def _sessions_by_group(
    sessions: Sequence[SessionBrief], settings: Settings, wanted: set[str | None], default_efforts: bool
) -> dict[_Group, list[SessionBrief]]:
    # Sessions that are alike are placed together, which is quicker than working out the arms of each.
    alike: dict[tuple[str, str, str | None, str | None], list[SessionBrief]] = {}
    for session in sessions:
        alike.setdefault((session.category, session.harness, session.model, session.effort), []).append(session)

    members: dict[_Group, list[SessionBrief]] = {}
    for batch in alike.values():
        first = batch[0]
        arms = arms_of(first, settings)
        ran_default_effort = len(arms) == 1 and is_known(first.effort)
        if default_efforts and ran_default_effort:
            arms.append(arms[0]._replace(effort=first.effort))
        for group in _groups(first.category, arms, wanted):
            members.setdefault(group, []).extend(batch)
    return members


def _selections_by_group(
    selected: Mapping[tuple[str, Arm], int], settings: Settings, wanted: set[str | None]
) -> Counter[_Group]:
    selections: Counter[_Group] = Counter()
    for (category, arm), count in selected.items():
        arms = [arm.parent]
        if arm.effort not in (None, settings.default_effort_of(arm.harness, arm.model)):
            arms.append(arm)
        for group in _groups(category, arms, wanted):
            selections[group] += count
    return selections


def _summary(
    group: _Group,
    sessions: list[SessionBrief],
    settings: Settings,
    learner: Learner,
    baselines: Baselines,
    selected: int,
) -> ArmSummary:
    category, arm = group
    means = Means.of(sessions)
    counter = learner.counter(arm, category)
    mean_normalised = None
    if category is None:
        mean_normalised = mean_of(
            [baselines.normalise(session.reward or 0.0, session.category) for session in sessions]
        )
    mean_tokens = {name: _mean_of_field(sessions, name) for name in TOKEN_FIELDS}
    flagged = sum(session.flagged for session in sessions if session.guard_verdict)
    return ArmSummary(
        arm=arm.name,
        harness=arm.harness,
        model=arm.model,
        effort=arm.effort,
        category=category,
        n=means.n,
        mean_reward=means.reward if sessions else None,
        reward_low=means.low,
        reward_high=means.high,
        mean_normalized=mean_normalised,
        mean_cost_usd=means.cost,
        partial_costs=means.partial_costs,
        unpriced=means.unpriced,
        mean_duration_s=_mean_of_field(sessions, "duration_s"),
        mean_tokens={name: mean for name, mean in mean_tokens.items() if mean is not None},
        flagged_share=flagged / len(sessions) if sessions else None,
        updates=counter.updates,
        alpha=counter.alpha,
        beta=counter.beta,
        selected=selected,
        never_updated=selected > 0 and counter.updates == 0,
        default_effort=None if arm.effort else _default_effort(arm, sessions, settings),
    )


def _default_effort(parent: Arm, sessions: list[SessionBrief], settings: Settings) -> DefaultEffort | None:
    effort = settings.default_effort_of(parent.harness, parent.model)
    at_default = [session for session in sessions if session.effort == effort]
    if effort is None or not at_default:
        return None
    means = Means.of(at_default)
    return DefaultEffort(
        effort=effort,
        n=means.n,
        mean_reward=means.reward,
        reward_low=means.low,
        reward_high=means.high,
        mean_cost_usd=means.cost,
        partial_costs=means.partial_costs,
        unpriced=means.unpriced,
    )


def _mean_of_field(sessions: list[SessionBrief], field: str) -> float | None:
    """Over the sessions for which it is known."""
    return mean_of([value for session in sessions if (value := getattr(session, field)) is not None])


def frontier(points: Iterable[tuple[float, float]]) -> set[tuple[float, float]]:
    """The pairs of cost and reward that no other pair beats on one without losing on the other."""
    unbeaten = set()
    best_reward = float("-inf")
    for cost, reward in sorted(points, key=lambda point: (point[0], -point[1])):
        if reward > best_reward:
            unbeaten.add((cost, reward))
            best_reward = reward
    return unbeaten
