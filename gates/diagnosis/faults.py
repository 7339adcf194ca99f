"""The faults that `doctor` recognises, each with its fix. Sessions come in order of ending."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from effortgate.experiments.assignment import Assignment
from effortgate.gates.readout.results import Readout
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.harnesses.registry import harness_named, permission_advice
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.reasons import in_words

LOST_SHARE = 0.2
"""The share of assignments that may go missing before that is a fault."""
DRY_SPELL = 20
"""This many sessions in a row without something is a break, whatever came before."""

Sessions = Sequence[SessionBrief]


class Fault(NamedTuple):
    reason: str
    fix: str


def gap_of(session: SessionBrief) -> str | None:
    """Why it is not known what ran."""
    return session.model_gap or session.effort_gap


def none_assigned(readouts: Sequence[Readout]) -> Iterator[Fault]:
    for readout in readouts:
        if readout.state == "not_started" and "not_assigned" in readout.excluded:
            yield Fault(
                f"{readout.experiment} counts only assigned sessions, and none was",
                "Launch sessions with `effortgate run`, or pass the id from `select` to `log --assignment`.",
            )


def overridden_effort(sessions: Sessions, forced_now: Mapping[str, str]) -> Iterator[Fault]:
    """The variable may be set only where the agent runs, so the latest session speaks for it too."""
    forced = dict(forced_now)
    if sessions and sessions[-1].effort_mismatch and sessions[-1].effort_override:
        forced.setdefault(sessions[-1].harness, sessions[-1].effort_override)
    for harness, effort in forced.items():
        variable = harness_named(harness).effort_variable or "its effort variable"
        yield Fault(f"{variable}={effort} overrides the --effort flag", f"Unset {variable}.")


def lost_assignments(
    sessions: Sessions, assignments: Sequence[Assignment], returned: set[str], now: datetime
) -> Iterator[Fault]:
    missing = [assignment for assignment in assignments if assignment.id not in returned]
    if not missing:
        return
    expired = sum(assignment.expires_at <= now for assignment in missing)
    # Sessions that were logged without an assignment while some were out are most likely those assignments'.
    unassigned_ends = [session.ended_at for session in sessions if session.ended_at and not session.assignment]
    bypassed = sum(missing[0].at < ended <= now for ended in unassigned_ends)
    lost = max(expired, min(bypassed, len(missing)))
    none_came_back = len(missing) == len(assignments) and len(assignments) >= 3
    if none_came_back or lost > LOST_SHARE * len(assignments):
        reason = f"{len(missing)} of {plural(len(assignments), 'assignment')} never came back"
        if expired < len(missing):
            reason += f" ({len(missing) - expired} may still be running)"
        yield Fault(reason, "Pass the id from `select` to `log --assignment`, or use `effortgate run`.")


def efforts_never_run(sessions: Sessions) -> Iterator[Fault]:
    for effort in sorted({session.selected_effort for session in sessions if session.selected_effort}):
        confirmed = [s for s in sessions if s.selected_effort == effort and s.effort_source != "hint"]
        ran = Counter(session.effort for session in confirmed[-DRY_SPELL:])
        if not ran or effort in ran:
            continue
        usual, _ = ran.most_common(1)[0]
        fix = f"Check that the model supports {effort}, and that the flag is passed."
        if variable := harness_named(confirmed[-1].harness).effort_variable:
            fix += f" {variable} overrides it."
        yield Fault(f"{effort} was selected and never ran: the last {ran.total()} ran {usual} instead", fix)


def nothing_recorded(sessions: Sessions, any_logged: bool, gaps: Counter[str]) -> Iterator[Fault]:
    """`sessions` are without the infrastructure failures."""
    if not any_logged:
        yield Fault("no session has been logged", "Run `effortgate import`, or `effortgate hook install`.")
    elif not sessions:
        yield Fault("every session was an infrastructure failure", "Check the agent's login and quota.")
    elif all(gap_of(session) for session in sessions[-DRY_SPELL:]):
        fix = "Log with --transcript (an old client may not write the effort there), or with --model and --effort."
        yield Fault(f"no recent session says what ran: {in_words(gaps)}", fix)


def no_rewards(sessions: Sessions) -> Iterator[Fault]:
    latest = sessions[-DRY_SPELL:]
    if any(session.reward is not None for session in latest):
        return
    reason = "there is no session to grade"
    if latest:
        reason = f"the outcomes are all null: none of the last {len(latest)} sessions has a reward"
    fix = "Give each session a reward: `run --check CMD`, `log --journal FILE` or `log --session-id ID --reward R`."
    if any(session.journal for session in latest):
        fix = "The journals are ungraded; `effortgate audit` says why."
    yield Fault(reason, fix)


def denied_edits(sessions: Sessions) -> Iterator[Fault]:
    """A harness whose latest session that was assigned or rewarded could not edit: its rewards measure no arm.

    Other sessions may be meant only to read, and an earlier denial has been mended since.
    """
    measured = [session for session in sessions if session.assignment or session.reward is not None]
    for harness in sorted({session.harness for session in measured}):
        own = [session for session in measured if session.harness == harness]
        if own[-1].denied_edits:
            denied = sum(session.denied_edits > 0 for session in own)
            reason = f"{harness} was denied its edits in {denied} of {plural(len(own), 'session')}, the latest included"
            yield Fault(reason, permission_advice(harness))


def models_never_run(sessions: Sessions) -> Iterator[Fault]:
    ran = {session.model for session in sessions}
    stand_ins = {
        session.selected_model: session.model
        for session in sessions
        if session.selected_model and session.selected_model not in ran and not session.model_gap
    }
    for selected, model in stand_ins.items():
        yield Fault(
            f"{selected} was selected, but {model} ran and took the updates",
            f'If they are one model, set "{selected}" = "{model}" under [aliases] in the settings.',
        )


def windows_never_opened(readouts: Sequence[Readout]) -> Iterator[Fault]:
    for readout in readouts:
        if readout.state == "not_started":
            reason = f"{readout.experiment} has no attributable session"
            if readout.excluded:
                reason += f": {in_words(readout.excluded)}"
            yield Fault(reason, "Run a session in one of its cells, at one of its efforts, with a reward.")
