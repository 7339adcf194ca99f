"""Warnings about the sessions that verdicts rest on: what to keep in mind, though it withholds none."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from effortgate.gates.means import OTHER_SESSIONS, count_unpriced, mean_cost
from effortgate.gates.verdict.judge import Ruling
from effortgate.gates.verdict.objections import count_rewarded_crashes
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.sessions.brief import SessionBrief

CHANGED_TESTS = "changed_tests"
"""The tag of a session of `run --check` that changed test files which existed, with their number."""


def about_idle_arms(rulings: Sequence[Ruling]) -> Iterator[str]:
    """An arm whose every request was refused, as with a dead API key, looks like one that failed every task."""
    idle = []
    for ruling in rulings:
        used = ruling.estimate.control.sessions, ruling.estimate.treatment.sessions
        for arm, own, other in zip(ruling.evidence.arms, used, reversed(used), strict=True):
            if own and not any(session.reward for session in own) and not mean_cost(own) and mean_cost(other):
                idle.append(arm.name)
    if idle:
        yield f"Check that {', '.join(dict.fromkeys(idle))} really ran: no session has any reward or any cost."


def about_efforts(sessions: Sequence[SessionBrief], counts_hints: bool) -> Iterator[str]:
    if counts_hints and (hints := sum(session.effort_source == "hint" for session in sessions)):
        yield (
            f"For {plural(hints, 'session')} the effort is only a hint: it was asked for, and nothing confirms "
            "that it ran. They are counted."
        )
    if mismatched := sum(session.effort_mismatch for session in sessions):
        yield f"{plural(mismatched, 'session')} ran another effort than selected; the one that ran counts."


def about_rewards(sessions: Sequence[SessionBrief]) -> Iterator[str]:
    if graded := sum(session.reward_source == "journal" for session in sessions):
        yield (
            f"{graded:,} of {plural(len(sessions), 'reward')} are journal grades. They count what the agent "
            "reported, not what it did, so an arm that lists more can look better."
        )
    if crashes := count_rewarded_crashes(sessions):
        yield (
            f"A check rewarded {plural(crashes, 'session')} that crashed or timed out. "
            "Make sure that it fails on unfinished work."
        )


def about_changed_tests(sessions: Iterable[tuple[str | None, SessionBrief]]) -> Iterator[str]:
    """Each session comes with its arm, and may come more than once."""
    arms = {(session.harness, session.session_id): arm for arm, session in sessions if CHANGED_TESTS in session.tags}
    if arms:
        counts = ", ".join(f"{count:,} of {arm}" for arm, count in Counter(arms.values()).most_common())
        yield (
            f"{plural(len(arms), 'session')} ({counts}) changed test files that existed, so a check may have passed on "
            f"weaker tests. They have the tag {CHANGED_TESTS}."
        )


def about_costs(sessions: Sequence[SessionBrief], by_task: bool) -> Iterator[str]:
    """What the costs of these sessions leave out."""
    unknown = count_unpriced(sessions)
    if sessions and unknown == len(sessions):
        yield "No session's cost is known, so there is no cost ratio and no break-even."
    elif unknown:
        warning = f"The costs leave out {unknown:,} of {plural(len(sessions), 'session')}, whose cost is unknown."
        if by_task:
            warning += " A task with no cost on one arm is left out of the other arm's cost too."
        yield warning
    free = sum(session.cost_usd == 0 for session in sessions)
    if 0 < free < len(sessions) - unknown:
        yield (
            f"A cost of 0 is counted for {plural(free, 'session')}. If that stands for a cost that was not recorded, "
            "the cost ratio and the break-even are wrong: leave such cells empty."
        )
    if uncertain := sum(session.cost_uncertain for session in sessions):
        yield (
            f"The cost of {plural(uncertain, 'session')} may be too low, as the log cannot settle it, so the cost "
            "ratio may be off. `effortgate sessions --json` gives the reason in `notes`."
        )
    if partial := sum(session.cost_source == "partial" and not session.cost_uncertain for session in sessions):
        yield (
            f"The cost of {plural(partial, 'session')} is partial: it leaves out calls that have no price, so the "
            "cost ratio may be off. Add their model to [prices] in the settings."
        )
    if split := sum(OTHER_SESSIONS in session.tags for session in sessions):
        yield (
            f"The cost of {plural(split, 'session')} is partial: `run`'s command also worked in other sessions, such "
            f"as one that it resumed, so the cost ratio may be off. They have the tag {OTHER_SESSIONS}."
        )
