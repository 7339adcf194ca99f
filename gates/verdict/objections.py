"""Every reason to withhold a verdict. Each check says for itself when it applies, and objects in words or gives None.

Those about lost sessions and crashes leave a replay alone: its interval already takes the worst case for each lost
attempt, and its checks are known to fail on unfinished work.
"""

import math
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from msgspec.structs import replace as replace_fields

from effortgate.gates.means import mean_of
from effortgate.gates.stats.counts import DIFFERENT_BELOW, distributed_differently, interleaved, split_unevenly
from effortgate.gates.stats.intervals import Interval, verdict_of
from effortgate.gates.verdict.evidence import TASK, Arms, ArmSessions, Evidence, Tasks
from effortgate.gates.verdict.rules import Estimate, estimate_from
from effortgate.gates.verdict.task_columns import columns_of_repeats
from effortgate.tracking.basics.errors import quoted
from effortgate.tracking.basics.rewards import SCORER_TAG
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.sessions.brief import SessionBrief

Objection = Callable[[Evidence, Estimate], str | None]

IN_TURN = "the arms were not randomised, and do not alternate in time"
MIN_LEAD = 4
"""One arm may always be this many tasks ahead of the other, since sessions run several at a time."""
SUSPECT_BELOW = 0.05
"""A live verdict must survive the worst case for the arms' losses where they differ at this p-value."""
CRASHED = ("interrupted", "timeout")
"""The statuses of a session whose agent did not finish."""
MOST_OF_CONTROL = 0.5
"""`no_worse` never allows the loss of this share of the control's mean reward, whatever the margin."""


def unfair_look(evidence: Evidence, _: Estimate) -> str | None:
    why = why_unfair(evidence)
    return why and f"{why}; `effortgate compare` takes one look at all of their sessions"


def why_unfair(evidence: Evidence) -> str | None:
    """A live look takes each arm's earliest sessions, and treats them as independent.

    Without randomisation that favours one arm if the arms ran at different times, or came unequally far through one
    list of tasks. Repeats overstate the evidence.
    """
    control, treatment = evidence.control.counted, evidence.treatment.counted
    if evidence.rule != "live" or evidence.randomised or not control or not treatment:
        return None
    of_control, of_treatment = Tasks.of(control), Tasks.of(treatment)
    if of_control.size < len(control) or of_treatment.size < len(treatment):
        return "the arms were not randomised, and repeat their tasks"
    if not interleaved(*([session.ended_at for session in arm if session.ended_at] for arm in (control, treatment))):
        return IN_TURN
    behind, ahead = sorted((of_control.size, of_treatment.size))
    if of_control.are_from_one_list_with(of_treatment) and ahead - behind > max(MIN_LEAD, math.sqrt(behind)):
        return "the arms were not randomised, and one was further through the same tasks"
    return None


def no_common_work(evidence: Evidence, estimate: Estimate) -> str | None:
    if evidence.rule != "one_look" or estimate.paired:
        return None
    control, treatment = ({session.category for session in arm.counted} for arm in evidence.arms)
    if control and treatment and control.isdisjoint(treatment):
        return "the arms share no category, and too few tasks"
    return None


def uneven_losses(evidence: Evidence, _: Estimate) -> str | None:
    """Losses that show over all of the categories may be too few to show in each."""
    if evidence.rule == "betting":
        return None
    for arms in (evidence.all_categories, evidence.window or evidence.arms):
        if arms and _losses_differ(arms, DIFFERENT_BELOW):
            return f"the arms lost different shares of their sessions ({_losses_in_words(arms)})"
    return None


def mixed_reward_sources(evidence: Evidence, estimate: Estimate) -> str | None:
    used = [estimate.control.sessions, estimate.treatment.sessions]
    if evidence.window:
        used = [arm.counted for arm in evidence.window]
    sources = {session.reward_source or "" for sessions in used for session in sessions}
    if len(sources) < 2:
        return None
    return f"it mixes reward sources ({', '.join(sorted(sources))}); an experiment with --reward-source counts only one"


def different_scorers(evidence: Evidence, estimate: Estimate) -> str | None:
    sessions = [*estimate.control.sessions, *estimate.treatment.sessions]
    scorers = {session.tags[SCORER_TAG] for session in sessions if SCORER_TAG in session.tags}
    versioned = {scorer.rpartition(" ")[0] for scorer in scorers}
    if len(scorers - versioned) < 2:  # a score without a version may be of any
        return None
    return f"its rewards are from different scorers ({', '.join(sorted(scorers))}); evaluate both arms with one"


def different_category_mixes(evidence: Evidence, estimate: Estimate) -> str | None:
    if estimate.paired:
        return None
    control, treatment = (Counter([s.category for s in arm.counted]) for arm in evidence.window or evidence.arms)
    if not distributed_differently((control[category], treatment[category]) for category in control | treatment):
        return None
    return "it pools categories, and its arms have different category mixes"


def uneven_sample_ratio(evidence: Evidence, _: Estimate) -> str | None:
    control, treatment = evidence.assigned
    if not split_unevenly(control, treatment):
        return None
    return f"its sample ratio is {control} to {treatment}, although the arms were assigned evenly"


def rewarded_crashes(evidence: Evidence, estimate: Estimate) -> str | None:
    """A check that passes on unfinished work makes the arm that crashes more look as good, and cheaper."""
    if evidence.rule == "betting":
        return None
    control, treatment = estimate.control.sessions, estimate.treatment.sessions
    in_control, in_treatment = count_rewarded_crashes(control), count_rewarded_crashes(treatment)
    others = (len(control) - in_control, len(treatment) - in_treatment)
    if not distributed_differently([(in_control, in_treatment), others]):
        return None
    return (
        "one arm crashed or timed out more often, and a check rewarded that all the same "
        f"({evidence.control.name} in {in_control} of {len(control)} sessions, "
        f"{evidence.treatment.name} in {in_treatment} of {len(treatment)})"
    )


def rests_on_losses(evidence: Evidence, estimate: Estimate) -> str | None:
    """Losses too few to differ significantly can still make a narrow verdict, if they were all failures."""
    interval = estimate.interval
    if interval is None or estimate.verdict == "inconclusive" or evidence.rule == "betting":
        return None
    if evidence.rule == "live" and not _losses_differ(evidence.arms, SUSPECT_BELOW):
        return None
    extra_share = abs(evidence.control.lost_share - evidence.treatment.lost_share)
    widened = Interval(interval.estimate, interval.low - extra_share, interval.high + extra_share)
    if verdict_of(widened, evidence.margin) == verdict_of(interval, evidence.margin):
        return None
    losses = _losses_in_words(evidence.arms)
    return f"the arms lost different shares of their sessions, by enough to change the verdict ({losses})"


def rests_on_missing_tasks(evidence: Evidence, estimate: Estimate) -> str | None:
    """A harness that crashes often writes no row. That cannot be told from a task never run, so both are tried."""
    if estimate.verdict == "inconclusive" or evidence.randomised:
        return None
    of_control, of_treatment = Tasks.of(evidence.control.counted), Tasks.of(evidence.treatment.counted)
    if not of_control.are_from_one_list_with(of_treatment):
        return None
    is_unfinished = evidence.rule == "live"
    missing = _failures(of_control, of_treatment, is_unfinished), _failures(of_treatment, of_control, is_unfinished)
    if not any(missing):
        return None
    control, treatment = (
        ArmSessions(arm.name, [*arm.counted, *failures]) for arm, failures in zip(evidence.arms, missing, strict=True)
    )
    if _is_borne_out(estimate, replace(evidence, control=control, treatment=treatment)):
        return None
    gaps = " and ".join(
        f"{arm.name} lacks {plural(len(failures), 'task')}"
        for arm, failures in zip(evidence.arms, missing, strict=True)
        if failures
    )
    return (
        f"{gaps} that the other arm ran, and it reads {estimate.verdict.replace('_', ' ')} "
        "only if those were not failures; add their results, or take those tasks out of both arms"
    )


def rests_on_unread_repeats(evidence: Evidence, estimate: Estimate) -> str | None:
    """A table may name its tasks in a column that was not read as the task, so that repeats count as independent."""
    if estimate.verdict == "inconclusive" or estimate.paired or evidence.randomised:
        return None
    sessions = [*evidence.control.counted, *evidence.treatment.counted]
    if any(TASK in session.tags for session in sessions):
        return None
    for column in columns_of_repeats(evidence.control.counted, evidence.treatment.counted):
        control, treatment = (
            ArmSessions(arm.name, [replace_fields(s, tags={TASK: s.tags.get(column, "")}) for s in arm.counted])
            for arm in evidence.arms
        )
        if not _is_borne_out(estimate, replace(evidence, control=control, treatment=treatment, rule="one_look")):
            as_task, ignored = shlex.quote(f"task={column}"), shlex.quote(f"{column}=ignore")
            return (
                f"it reads {estimate.verdict.replace('_', ' ')} only if sessions of the same {quoted(column)} are not "
                f"repeats of one task; say which with --column {as_task} or --column {ignored}"
            )
    return None


def rests_on_unanswered(evidence: Evidence, estimate: Estimate) -> str | None:
    """A session that earned nothing and shows no spending, where others do, may have got no answer at all."""
    if estimate.verdict == "inconclusive" or evidence.rule == "betting":
        return None
    if not any(_shows_spending(session) for arm in evidence.arms for session in arm.counted):
        return None
    control, treatment = map(_without_unanswered, evidence.arms)
    counts = [(arm.name, kept.lost - arm.lost) for arm, kept in zip(evidence.arms, (control, treatment), strict=True)]
    if not any(count for _, count in counts):
        return None
    if _is_borne_out(estimate, replace(evidence, control=control, treatment=treatment)):
        return None
    which = " and ".join(f"{plural(count, 'session')} of {name}" for name, count in counts if count)
    return (
        f"{which} earned nothing and spent nothing that is known, and it reads {estimate.verdict.replace('_', ' ')} "
        "only if the provider was not at fault; if it was, give them the status infra_failure, and otherwise their "
        "cost or the status interrupted"
    )


def weak_control(evidence: Evidence, estimate: Estimate) -> str | None:
    """`no_worse` is empty where the control itself achieves little: two arms that solve nothing lose nothing."""
    achieved = mean_of(estimate.control.rewards) or 0.0
    if estimate.verdict != "no_worse" or estimate.interval is None:
        return None
    if estimate.interval.low > -allowed_loss(evidence.margin, achieved):
        return None
    if any(pair.put_off for pair in evidence.pairs):
        return None  # the treatment passes nearly every task, and the control's mean is of only a few
    return (
        f"{evidence.control.name} itself earns only {achieved:.2g}, and {evidence.treatment.name} may lose half of "
        f"that: the tasks are too hard, or the margin of {evidence.margin:g} is too wide"
    )


OBJECTIONS: Sequence[Objection] = (
    unfair_look,
    no_common_work,
    uneven_losses,
    mixed_reward_sources,
    different_scorers,
    different_category_mixes,
    uneven_sample_ratio,
    rewarded_crashes,
    rests_on_losses,
    rests_on_missing_tasks,
    rests_on_unread_repeats,
    rests_on_unanswered,
    weak_control,
)
"""The first that objects gives the reason."""
LIFTED_BY_MORE_DATA: Sequence[Objection] = (weak_control,)
"""The others say that the arms cannot be compared, however many sessions follow."""


def allowed_loss(margin: float, control_reward: float) -> float:
    """The loss that must be ruled out for `no_worse`."""
    return min(margin, MOST_OF_CONTROL * control_reward)


def count_rewarded_crashes(sessions: Iterable[SessionBrief]) -> int:
    """How many crashed or timed out, and still got a reward from a check."""
    return sum(
        session.status in CRASHED and session.reward_source == "check" and bool(session.reward) for session in sessions
    )


def _losses_differ(arms: Arms, below: float) -> bool:
    control, treatment = arms
    lost, kept = (control.lost, treatment.lost), (len(control.counted), len(treatment.counted))
    return distributed_differently([lost, kept], below)


def _losses_in_words(arms: Arms) -> str:
    return ", ".join(f"{arm.name} lost {arm.lost} of {arm.lost + len(arm.counted)}" for arm in arms)


def _failures(own: Tasks, other: Tasks, is_unfinished: bool) -> list[SessionBrief]:
    """A failure for each of the other arm's tasks that this one lacks. One that is only behind lacks none yet."""
    tasks = list(other.named)
    while is_unfinished and tasks and tasks[-1] not in own.named:
        tasks.pop()
    return [replace_fields(other.named[task][0], reward=0.0) for task in tasks if task not in own.named]


def _shows_spending(session: SessionBrief) -> bool:
    return bool(session.cost_usd or session.output_tokens)


def _without_unanswered(arm: ArmSessions) -> ArmSessions:
    """A cost of 0, or no figure at all, tells nothing in an arm that also earns rewards so, as a local model does."""
    rewarded = [session for session in arm.counted if session.reward]
    always_pays = not any(session.cost_usd == 0 for session in rewarded)
    always_shows = all(map(_shows_spending, rewarded)) and any(map(_shows_spending, arm.counted))

    def is_unanswered(session: SessionBrief) -> bool:
        if session.reward or session.failure or session.status != "completed":
            return False
        return (always_pays and session.cost_usd == 0) or (always_shows and not _shows_spending(session))

    kept = [session for session in arm.counted if not is_unanswered(session)]
    return ArmSessions(arm.name, kept, arm.lost + len(arm.counted) - len(kept))


def _is_borne_out(estimate: Estimate, other_reading: Evidence) -> bool:
    """Whether another reading of the same data gives this verdict, or one that implies it."""
    other = estimate_from(other_reading).verdict
    return other == estimate.verdict or (estimate.verdict, other) == ("no_worse", "better")
