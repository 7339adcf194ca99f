"""`doctor`'s checks on recent sessions, each fault with its fix.

Six links lead from choosing an effort to counting in an experiment. What is said of them is for people who have not
read the manual. A fault's reason starts with a word of ours, since it may become a sentence.
"""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from pydantic import Field

from effortgate.experiments.assignment import Assignment
from effortgate.experiments.definition import Experiment
from effortgate.experiments.routing.learner import Learner, arms_of
from effortgate.gates.verdict.results import Readout
from effortgate.gates.verdict.watching import awaiting_retest
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.harnesses.registry import harness_named
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.reasons import in_words
from effortgate.tracking.sessions.settings import Settings

LINKS = {
    "selected": "The effort was chosen in advance",
    "recorded": "The model and effort that ran are known",
    "graded": "The outcome has a reward",
    "learned": "The reward and the effort are in one session",
    "arm_changed": "The reward is credited to that effort",
    "clock_started": "An experiment counts it",
}
"""Each link's code, and its title."""
LOST_SHARE = 0.2
"""The share of assignments that may go missing before that is a fault."""
DRY_SPELL = 20
"""This many sessions in a row without something is a break, whatever came before."""
_LET_EFFORTGATE_CHOOSE = (
    "Start the agent with `effortgate run`, or pass the id that `effortgate select` prints to "
    "`effortgate log --assignment ID`."
)

Sessions = Sequence[SessionBrief]
"""In order of ending."""


class Link(Result):
    """One of the six checks. `link` is its code."""

    link: str
    ok: bool
    reason: str
    applies: bool = True
    """False where there is nothing to check, which is not a fault."""
    fix: str | None = None
    passed: int | None = None
    """In `doctor`: the recent sessions that got this far."""


class Problem(Result):
    """Something that is wrong, and what to do about it."""

    reason: str
    fix: str


class Diagnosis(Result):
    """Whether sessions reach the statistics, and if not, the first link that is broken."""

    ok: bool
    summary: str
    first_broken: str | None
    sessions: int
    """The recent sessions that were looked at."""
    pending: int
    """Sessions that MLflow is behind on."""
    links: list[Link]
    """Empty if the home is damaged."""
    problems: list[Problem]
    """What is wrong outside the six links."""
    notes: list[str] = Field(default_factory=list)
    """Worth knowing, though nothing is broken."""
    repairs: list[str] = Field(default_factory=list)
    """What a repair did."""


class Symptoms(NamedTuple):
    """What `doctor` gathers from a home."""

    sessions: Sessions
    """The recent ones."""
    assignments: Sequence[Assignment]
    returned: set[str]
    """The assignments that some session has joined."""
    waiting_rewards: int
    readouts: Sequence[Readout]
    forced_efforts: dict[str, str]
    """By harness, the effort that the environment forces now."""
    pending: int
    problems: list[Problem]
    has_replayed: bool = False
    """Whether the home has a replay's sessions, which are not among `sessions`."""


def diagnose(symptoms: Symptoms, settings: Settings, now: datetime) -> Diagnosis:
    if symptoms.has_replayed and not (symptoms.sessions or symptoms.assignments or symptoms.readouts):
        return _only_replays(symptoms)
    sessions = [session for session in symptoms.sessions if session.status != "infra_failure"]
    links = [
        _selected(symptoms),
        _recorded(symptoms, sessions, now),
        _graded(sessions),
        _learned(sessions, symptoms.waiting_rewards),
        _arm_changed(sessions, settings),
        _clock(symptoms.readouts),
    ]
    broken = next((link for link in links if not link.ok), None)
    if broken:
        summary = _sentence(broken.reason)
    elif symptoms.problems:
        summary = f"Sessions are being counted, but {symptoms.problems[0].reason}."
    else:
        summary = f"Nothing is wrong with {_the_last(len(symptoms.sessions), 'session')}."
    return Diagnosis(
        ok=not broken and not symptoms.problems,
        summary=summary,
        first_broken=broken.link if broken else None,
        sessions=len(symptoms.sessions),
        pending=symptoms.pending,
        links=links,
        problems=symptoms.problems,
    )


def stale_verdicts(readouts: Sequence[tuple[Experiment, Readout]]) -> list[Problem]:
    experiments = [experiment for experiment, _ in readouts]
    return [
        Problem(reason=f"the verdict of {experiment.name} is stale: {stale.why}", fix=f"Test again: `{stale.retest}`.")
        for experiment, readout in readouts
        for stale in awaiting_retest(experiment, readout.cells, experiments)
    ]


def _only_replays(symptoms: Symptoms) -> Diagnosis:
    summary = "Every session here comes from a replay, and `effortgate gate NAME` says which of them counted."
    if symptoms.problems:
        summary += f" But {symptoms.problems[0].reason}."
    return Diagnosis(
        ok=not symptoms.problems,
        summary=summary,
        first_broken=None,
        sessions=0,
        pending=symptoms.pending,
        links=[
            Link(link=name, ok=True, applies=False, reason="there are no sessions outside replays") for name in LINKS
        ],
        problems=symptoms.problems,
    )


def damaged(problems: list[Problem]) -> Diagnosis:
    """The diagnosis of a damaged home. Its links are not checked, since they would be judged on part of it."""
    summary = _sentence("; ".join(problem.reason for problem in problems))
    return Diagnosis(ok=False, summary=summary, first_broken=None, sessions=0, pending=0, links=[], problems=problems)


def _sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def _the_last(count: int, noun: str) -> str:
    return f"the last {noun if count == 1 else plural(count, noun)}"


def _link(name: str, passed: int | None, if_fine: str, found: Iterable[Problem], applies: bool = True) -> Link:
    found = list(found)
    if not found:
        return Link(link=name, ok=True, reason=if_fine, passed=passed, applies=applies)
    reason = "; ".join(problem.reason for problem in found)
    return Link(link=name, ok=False, reason=reason, fix=" ".join(problem.fix for problem in found), passed=passed)


def _selected(symptoms: Symptoms) -> Link:
    count = sum(bool(session.assignment or session.selected_effort) for session in symptoms.sessions)
    found = _none_assigned(symptoms.readouts)
    if not count and not symptoms.assignments:
        return _link(
            "selected",
            0,
            "effortgate chose none of these efforts; only `effortgate run` and `select` do",
            found,
            applies=False,
        )
    if_fine = f"chosen for {count} of {plural(len(symptoms.sessions), 'session')}"
    if symptoms.assignments:
        if_fine += f"; `run` and `select` made {plural(len(symptoms.assignments), 'choice')}"
    return _link("selected", count, if_fine, found)


def _none_assigned(readouts: Sequence[Readout]) -> Iterator[Problem]:
    for readout in readouts:
        if readout.state == "not_started" and "not_assigned" in readout.excluded:
            yield Problem(
                reason=f"the experiment {readout.experiment} counts only sessions whose effort effortgate chose, "
                "and there is none",
                fix=_LET_EFFORTGATE_CHOOSE,
            )


def _recorded(symptoms: Symptoms, sessions: Sessions, now: datetime) -> Link:
    gaps = Counter(gap for session in sessions if (gap := _gap_of(session)))
    found = [
        *_overridden_effort(sessions, symptoms.forced_efforts),
        *_lost_assignments(sessions, symptoms.assignments, symptoms.returned, now),
        *_efforts_never_run(sessions),
        *_nothing_recorded(sessions, bool(symptoms.sessions), gaps),
    ]
    count = len(sessions) - gaps.total()
    if_fine = f"{count} of {len(sessions)} have a known model and effort"
    if gaps:
        if_fine += f"; {in_words(gaps)}"
    if mismatched := sum(session.effort_mismatch for session in sessions):
        if_fine += f"; {mismatched} ran at another effort than the one chosen"
    return _link("recorded", count, if_fine, found)


def _gap_of(session: SessionBrief) -> str | None:
    """Why it is not known what ran."""
    return session.model_gap or session.effort_gap


def _overridden_effort(sessions: Sessions, forced_now: Mapping[str, str]) -> Iterator[Problem]:
    """The variable may be set only where the agent runs, so the latest session speaks for it too."""
    forced = dict(forced_now)
    if sessions and sessions[-1].effort_mismatch and sessions[-1].effort_override:
        forced.setdefault(sessions[-1].harness, sessions[-1].effort_override)
    for harness, effort in forced.items():
        variable = harness_named(harness).effort_variable or "its effort variable"
        yield Problem(
            reason=f"the variable {variable}={effort} overrides any effort that is chosen",
            fix=f"Unset {variable}, in your shell and in the agent's own settings.",
        )


def _lost_assignments(
    sessions: Sessions, assignments: Sequence[Assignment], returned: set[str], now: datetime
) -> Iterator[Problem]:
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
        reason = f"no session was logged for {len(missing)} of the {plural(len(assignments), 'choice')} of an effort"
        if expired < len(missing):
            reason += f" ({len(missing) - expired} may still be running)"
        yield Problem(reason=reason, fix=_LET_EFFORTGATE_CHOOSE)


def _efforts_never_run(sessions: Sessions) -> Iterator[Problem]:
    for effort in sorted({session.selected_effort for session in sessions if session.selected_effort}):
        confirmed = [s for s in sessions if s.selected_effort == effort and s.effort_source != "hint"]
        ran = Counter(session.effort for session in confirmed[-DRY_SPELL:])
        if not ran or effort in ran:
            continue
        usual, _ = ran.most_common(1)[0]
        fix = f"Check that the model supports {effort}, and that the agent is given that effort."
        if variable := harness_named(confirmed[-1].harness).effort_variable:
            fix += f" The variable {variable} overrides it, if set."
        latest = _the_last(ran.total(), "such session")
        instead = f"{usual or 'an unknown'} effort"
        yield Problem(reason=f"the effort {effort} was chosen, but {latest} ran at {instead}", fix=fix)


def _nothing_recorded(sessions: Sessions, any_logged: bool, gaps: Counter[str]) -> Iterator[Problem]:
    """`sessions` are without the infrastructure failures."""
    if not any_logged:
        fix = "`effortgate import` reads your agent's past sessions, and `effortgate hook install` logs new ones."
        yield Problem(reason="no session has been logged", fix=fix)
    elif not sessions:
        reason = "every session failed for a cause outside the model, such as a login, a quota or the network"
        yield Problem(reason=reason, fix="Check the agent's login and quota.")
    elif all(_gap_of(session) for session in sessions[-DRY_SPELL:]):
        fix = (
            "Give `effortgate log` both --model and --effort, or the agent's --transcript. An old version of an agent "
            "may not write its effort there."
        )
        yield Problem(reason=f"no recent session says which model and effort ran: {in_words(gaps)}", fix=fix)


def _graded(sessions: Sessions) -> Link:
    count = sum(session.reward is not None for session in sessions)
    found = [*_denied_edits(sessions), *_no_rewards(sessions)]
    return _link("graded", count, f"{count} of {len(sessions)} have a reward", found)


def _denied_edits(sessions: Sessions) -> Iterator[Problem]:
    """A harness whose latest session that was assigned or rewarded could not edit: its rewards measure no arm.

    Other sessions may be meant only to read, and an earlier denial has been mended since.
    """
    measured = [session for session in sessions if session.assignment or session.reward is not None]
    for harness in sorted({session.harness for session in measured}):
        own = [session for session in measured if session.harness == harness]
        if own[-1].denied_edits:
            denied = sum(session.denied_edits > 0 for session in own)
            share = f"{denied} of {plural(len(own), 'session')}"
            reason = f"the agent {harness} was not allowed to edit files in {share}, the latest included"
            yield Problem(reason=reason, fix=harness_named(harness).permission_advice)


def _no_rewards(sessions: Sessions) -> Iterator[Problem]:
    latest = sessions[-DRY_SPELL:]
    if any(session.reward is not None for session in latest):
        return
    reason = "there is no session to reward"
    if latest:
        reason = f"there is no reward, a score of how well the work went, in {_the_last(len(latest), 'session')}"
    fix = (
        "Rate sessions with `effortgate rate`, let your tests score them with `effortgate run --check CMD`, or give a "
        "score from 0 to 1 with `effortgate log --session-id ID --reward R`."
    )
    if any(session.journal for session in latest):
        fix = "Their journals could not be graded; `effortgate audit` says why."
    yield Problem(reason=reason, fix=fix)


def _learned(sessions: Sessions, waiting_rewards: int) -> Link:
    count = sum(session.reward is not None and not _gap_of(session) for session in sessions)
    waiting = ""
    if waiting_rewards:
        waiting = f"; {plural(waiting_rewards, 'reward names', 'rewards name')} a session id that is not logged"
    found = []
    if not count:
        reason = f"no session has both a reward and a known effort{waiting}"
        fix = "Add the reward to the session that ran: `effortgate log --session-id ID --reward R`."
        found.append(Problem(reason=reason, fix=f"{fix} `effortgate sessions` shows the ids."))
    return _link("learned", count, f"{count} of {len(sessions)} have both{waiting}", found)


def _arm_changed(sessions: Sessions, settings: Settings) -> Link:
    learner = Learner(settings)
    updated: Counter[Arm] = Counter()
    held_back: set[Arm] = set()
    selected: set[Arm] = set()
    for session in sessions:
        outcome = learner.update(session)
        arms = arms_of(session, settings)
        if not arms:
            continue
        parent, *qualified = arms
        if outcome in ("updated", "penalised"):
            updated.update(qualified)
        elif outcome == "held_back":
            held_back.update(qualified)
        if session.selected_effort not in (None, settings.default_effort_of(parent.harness, parent.model)):
            selected.add(parent._replace(effort=session.selected_effort))

    fix = "Find one of those sessions with `effortgate sessions`, and `effortgate trace ID` says what it lacks."
    never_updated = sorted(selected - updated.keys() - held_back)
    found = [
        Problem(reason=f"no reward has been credited to {arm.name}, though it was chosen", fix=fix)
        for arm in never_updated
    ]
    found += _models_never_run(sessions)
    if updated:
        if_fine = f"rewards were credited to {plural(len(updated), 'pairing')} of a model and an effort"
    elif held_back:
        if_fine = "the only rewards so far are journal grades so low that they count only if several follow in a row"
    else:
        if_fine = "no effort other than a model's default has a reward yet"
    return _link("arm_changed", updated.total(), if_fine, found, applies=bool(updated))


def _models_never_run(sessions: Sessions) -> Iterator[Problem]:
    ran = {session.model for session in sessions}
    stand_ins = {
        session.selected_model: session.model
        for session in sessions
        if session.selected_model and session.selected_model not in ran and not session.model_gap
    }
    for selected, model in stand_ins.items():
        yield Problem(
            reason=f"the model {selected} was chosen, but {model} ran and was credited with the rewards",
            fix=f'If they are one model, set "{selected}" = "{model}" under [aliases] in effortgate.toml.',
        )


def _clock(readouts: Sequence[Readout]) -> Link:
    opened = sum(readout.opened_at is not None for readout in readouts)
    if_fine = f"{plural(opened, 'experiment has', 'experiments have')} counted sessions"
    if not opened:
        if_fine = "no experiment is waiting for sessions"
    return _link("clock_started", None, if_fine, _experiments_without_sessions(readouts), applies=bool(opened))


def _experiments_without_sessions(readouts: Sequence[Readout]) -> Iterator[Problem]:
    for readout in readouts:
        if readout.state == "not_started":
            reason = f"the experiment {readout.experiment} has not counted any session yet"
            if readout.excluded:
                reason += f" (left out: {in_words(readout.excluded)})"
            fix = (
                f"Log a session with a reward, and with a model, category and effort that `effortgate experiment show "
                f"{shlex.quote(readout.experiment)}` lists. `effortgate run` chooses them for you."
            )
            yield Problem(reason=reason, fix=fix)
