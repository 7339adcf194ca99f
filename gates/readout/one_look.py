"""One look at all of two arms' finished sessions: by task where they ran the same ones, and otherwise as two samples.

The error rate holds for one look. Repeating it as the sessions grow gives false verdicts.
"""

from dataclasses import dataclass, replace

from effortgate.gates.means import mean_cost, mean_reward
from effortgate.gates.readout import validity
from effortgate.gates.readout.arm_sessions import ArmSessions, Tasks
from effortgate.gates.stats import intervals, paired
from effortgate.gates.stats.break_even import break_even
from effortgate.gates.stats.intervals import Interval, Sample, Verdict, verdict_of
from effortgate.gates.stats.paired import Tally
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.sessions.brief import SessionBrief


@dataclass(frozen=True)
class ArmFigures:
    """One arm in a look. Each mean is over its tasks, so that a repeated task weighs no more than another."""

    sessions: list[SessionBrief]
    """Those that the look used."""
    unshared: int
    """How many it left out because the other arm did not run their task."""
    mean_reward: float | None
    mean_cost: float | None


@dataclass(frozen=True)
class OneLook:
    control: ArmFigures
    treatment: ArmFigures
    alpha: float
    difference: float | None
    """The treatment's mean reward less the control's."""
    interval: Interval | None
    """For the difference. None with too little data."""
    cost_ratio: Interval | None
    tally: Tally | None
    """None unless the look is by task."""
    verdict: Verdict
    reason: str | None = None
    """Why it is inconclusive."""
    objected: bool = False
    """Whether the reason is that the arms cannot be compared, which more sessions would not cure."""

    @property
    def paired(self) -> bool:
        return self.tally is not None

    @property
    def n_tasks(self) -> int | None:
        """How many tasks both arms ran, if the look is by task."""
        return None if self.tally is None else sum(self.tally)

    @property
    def break_even_usd(self) -> float | None:
        if self.interval is None or self.objected:
            return None
        return break_even(self.control.mean_cost, self.treatment.mean_cost, self.interval.low)

    def is_borne_out_by(self, other: "OneLook") -> bool:
        """Whether another reading of the same data gives this verdict, or one that implies it."""
        return other.verdict == self.verdict or (self.verdict, other.verdict) == ("no_worse", "better")


def look_once(control: ArmSessions, treatment: ArmSessions, alpha: float, margin: float) -> OneLook:
    """Compare two arms, with a chance of at most `alpha` of a false verdict.

    Arms that cannot be paired (see `can_pair`) should come one category at a time: differing mixes get no verdict.
    """
    control_tasks = Tasks.of(control.counted)
    treatment_tasks = Tasks.of(treatment.counted)
    if control_tasks.can_pair_with(treatment_tasks):
        look = _look_by_task(control_tasks, treatment_tasks, alpha, margin)
    else:
        look = _look_at_samples(control_tasks, treatment_tasks, alpha, margin)

    objection = _objection(look, control, treatment, margin)
    if objection is None and look.verdict != "inconclusive":
        return look
    if look.paired and look.interval is None and objection is None:
        reason = f"the arms share only {plural(look.n_tasks or 0, 'task')}, and a verdict needs {paired.MIN_TASKS}"
    else:
        reason = why_inconclusive(control, treatment, look.interval, objection, margin)
    return replace(look, verdict="inconclusive", reason=reason, objected=objection is not None)


def why_inconclusive(
    control: ArmSessions, treatment: ArmSessions, interval: Interval | None, objection: str | None, margin: float
) -> str:
    """The reason for a look's having no verdict."""
    if not control.counted and not treatment.counted:
        return "the cell is empty"
    for arm in (control, treatment):
        if not arm.counted:
            return f"{arm.name} has no sessions" + (f", and {objection}" if objection else "")
    if objection:
        return objection
    if interval is None:
        only_one_session = min(len(control.counted), len(treatment.counted)) == 1
        return "an arm has only one session" if only_one_session else "an arm ran only one task"
    if interval.low > 0 or interval.high < 0:
        return "the interval excludes zero by less than half a session's worth"
    if interval.low > -margin:
        return "there are too few sessions to rule out rare failures"
    return "the interval is too wide to decide"


def _look_by_task(control: Tasks, treatment: Tasks, alpha: float, margin: float) -> OneLook:
    shared = control.shared_with(treatment)
    control_groups = [control.named[task] for task in shared]
    treatment_groups = [treatment.named[task] for task in shared]
    control_rewards = [mean_reward(group) for group in control_groups]
    treatment_rewards = [mean_reward(group) for group in treatment_groups]
    differences = [b - a for a, b in zip(control_rewards, treatment_rewards, strict=True)]
    interval = paired.difference_interval(differences, alpha)

    control_costs, treatment_costs = [], []
    for control_group, treatment_group in zip(control_groups, treatment_groups, strict=True):
        control_cost, treatment_cost = mean_cost(control_group), mean_cost(treatment_group)
        if control_cost is not None and treatment_cost is not None:
            control_costs.append(control_cost)
            treatment_costs.append(treatment_cost)

    return OneLook(
        control=_figures(control, control_groups, control_rewards, control_costs),
        treatment=_figures(treatment, treatment_groups, treatment_rewards, treatment_costs),
        alpha=alpha,
        difference=Sample.of(differences).mean,
        interval=interval,
        cost_ratio=paired.cost_ratio(control_costs, treatment_costs, alpha),
        tally=paired.tally(differences),
        verdict=verdict_of(interval, margin) if interval else "inconclusive",
    )


def _look_at_samples(control: Tasks, treatment: Tasks, alpha: float, margin: float) -> OneLook:
    control_groups, treatment_groups = control.groups(), treatment.groups()
    control_rewards = [mean_reward(group) for group in control_groups]
    treatment_rewards = [mean_reward(group) for group in treatment_groups]
    control_costs = [cost for cost in map(mean_cost, control_groups) if cost is not None]
    treatment_costs = [cost for cost in map(mean_cost, treatment_groups) if cost is not None]

    interval: Interval | None = None
    verdict: Verdict = "inconclusive"
    control_sample, treatment_sample = Sample.of(control_rewards), Sample.of(treatment_rewards)
    if min(control_sample.n, treatment_sample.n) >= 2:
        clearance = _continuity_correction(control_rewards, treatment_rewards)
        interval, verdict = intervals.compare(control_sample, treatment_sample, alpha, margin, clearance)

    return OneLook(
        control=_figures(control, control_groups, control_rewards, control_costs),
        treatment=_figures(treatment, treatment_groups, treatment_rewards, treatment_costs),
        alpha=alpha,
        difference=treatment_sample.mean - control_sample.mean if control_rewards and treatment_rewards else None,
        interval=interval,
        cost_ratio=intervals.cost_ratio(Sample.of(control_costs), Sample.of(treatment_costs), alpha),
        tally=None,
        verdict=verdict,
    )


def _continuity_correction(control: list[float], treatment: list[float]) -> float:
    """Half the step in which pass rates move. Without it, one look that spends all of α errs more often than α."""
    if not {*control, *treatment} <= {0.0, 1.0}:
        return 0.0
    return 0.5 / min(len(control), len(treatment))


def _figures(tasks: Tasks, used: list[list[SessionBrief]], rewards: list[float], costs: list[float]) -> ArmFigures:
    sessions = [session for group in used for session in group]
    total = sum(map(len, tasks.named.values())) + len(tasks.unnamed)
    return ArmFigures(
        sessions=sessions,
        unshared=total - len(sessions),
        mean_reward=Sample.of(rewards).mean if rewards else None,
        mean_cost=Sample.of(costs).mean if costs else None,
    )


def _objection(look: OneLook, control: ArmSessions, treatment: ArmSessions, margin: float) -> str | None:
    used_control = ArmSessions(control.name, look.control.sessions)
    used_treatment = ArmSessions(treatment.name, look.treatment.sessions)
    return (
        validity.uneven_losses(control, treatment)
        or validity.mixed_reward_sources(used_control, used_treatment)
        or (None if look.paired else validity.different_category_mixes(control, treatment))
        or validity.rewarded_crashes(used_control, used_treatment)
        or validity.verdict_rests_on_losses(control, treatment, look.interval, look.verdict, margin)
    )
