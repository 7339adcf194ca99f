"""Signs that two arms cannot be compared, whatever their rewards say. Each gives its objection in words, or None."""

from collections import Counter
from collections.abc import Iterable

from effortgate.gates.readout.arm_sessions import ArmSessions
from effortgate.gates.stats.counts import DIFFERENT_BELOW, distributed_differently, split_unevenly
from effortgate.gates.stats.intervals import Interval, Verdict, verdict_of
from effortgate.tracking.sessions.brief import SessionBrief

CRASHED = ("interrupted", "timeout")
"""The statuses of a session whose agent did not finish."""


def uneven_losses(control: ArmSessions, treatment: ArmSessions) -> str | None:
    if not losses_differ(control, treatment, DIFFERENT_BELOW):
        return None
    return f"the arms lost different shares of their sessions ({_losses_in_words(control, treatment)})"


def losses_differ(control: ArmSessions, treatment: ArmSessions, below: float) -> bool:
    lost = (control.lost, treatment.lost)
    kept = (len(control.counted), len(treatment.counted))
    return distributed_differently([lost, kept], below)


def verdict_rests_on_losses(
    control: ArmSessions, treatment: ArmSessions, interval: Interval | None, verdict: Verdict, margin: float
) -> str | None:
    """Losses too few to differ significantly can still make a narrow verdict, if they were all failures."""
    if interval is None or verdict == "inconclusive":
        return None
    extra_share = abs(control.lost_share - treatment.lost_share)
    widened = Interval(interval.estimate, interval.low - extra_share, interval.high + extra_share)
    if verdict_of(widened, margin) == verdict_of(interval, margin):
        return None
    losses = _losses_in_words(control, treatment)
    return f"the arms lost different shares of their sessions, by enough to change the verdict ({losses})"


def _losses_in_words(control: ArmSessions, treatment: ArmSessions) -> str:
    return ", ".join(f"{arm.name} lost {arm.lost} of {arm.lost + len(arm.counted)}" for arm in (control, treatment))


def mixed_reward_sources(control: ArmSessions, treatment: ArmSessions) -> str | None:
    sources = {session.reward_source or "" for arm in (control, treatment) for session in arm.counted}
    if len(sources) < 2:
        return None
    return f"it mixes reward sources ({', '.join(sorted(sources))}); an experiment with --reward-source counts only one"


def different_category_mixes(control: ArmSessions, treatment: ArmSessions) -> str | None:
    in_control = Counter(session.category for session in control.counted)
    in_treatment = Counter(session.category for session in treatment.counted)
    counts = [(in_control[category], in_treatment[category]) for category in in_control | in_treatment]
    if not distributed_differently(counts):
        return None
    return "it pools categories, and its arms have different category mixes"


def uneven_sample_ratio(assigned_control: int, assigned_treatment: int) -> str | None:
    if not split_unevenly(assigned_control, assigned_treatment):
        return None
    return f"its sample ratio is {assigned_control} to {assigned_treatment}, although the arms were assigned evenly"


def count_rewarded_crashes(sessions: Iterable[SessionBrief]) -> int:
    """How many crashed or timed out, and still got a reward from a check."""
    return sum(
        session.status in CRASHED and session.reward_source == "check" and bool(session.reward) for session in sessions
    )


def rewarded_crashes(control: ArmSessions, treatment: ArmSessions) -> str | None:
    """A check that passes on unfinished work makes the arm that crashes more look as good, and cheaper."""
    in_control = count_rewarded_crashes(control.counted)
    in_treatment = count_rewarded_crashes(treatment.counted)
    others = (len(control.counted) - in_control, len(treatment.counted) - in_treatment)
    if not distributed_differently([(in_control, in_treatment), others]):
        return None
    return (
        "one arm crashed or timed out more often, and a check rewarded that all the same "
        f"({control.name} in {in_control} of {len(control.counted)} sessions, "
        f"{treatment.name} in {in_treatment} of {len(treatment.counted)})"
    )
