"""The six links over recent sessions: where the funnel narrows, and how to mend it."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from effortgate.experiments.assignment import Assignment
from effortgate.experiments.routing.learner import Learner, arms_of
from effortgate.gates.diagnosis.trace import LINKS, Link
from effortgate.gates.readout.results import Readout
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.harnesses.registry import harness_named
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.reasons import in_words
from effortgate.tracking.sessions.settings import Settings

LOST_SHARE = 0.2
DRY_SPELL = 20
"""This many sessions in a row without something is a break, whatever came before."""


class Problem(Result):
    """A fault outside the six links."""

    reason: str
    fix: str


class Diagnosis(Result):
    ok: bool
    summary: str
    first_broken: str | None
    sessions: int
    """The recent sessions that were looked at."""
    pending: int
    """Sessions that MLflow is behind on."""
    links: list[Link]
    problems: list[Problem]


class Symptoms(NamedTuple):
    rows: Sequence[SessionBrief]
    """Recent sessions, in order of ending."""
    assignments: Sequence[Assignment]
    returned: set[str]
    """The assignments that some session has joined."""
    waiting_rewards: int
    readouts: Sequence[Readout]
    forced_efforts: dict[str, str]
    """By harness, the effort that the environment forces now."""
    pending: int
    problems: list[Problem]


def diagnose(symptoms: Symptoms, settings: Settings, now: datetime) -> Diagnosis:
    rows = [row for row in symptoms.rows if row.status != "infra_failure"]
    recorded = [row for row in rows if not (row.model_gap or row.effort_gap)]
    joined = [row for row in recorded if row.reward is not None]
    links = [
        _selected(symptoms),
        _recorded(symptoms, rows, len(recorded), now),
        _graded(symptoms, rows),
        _learned(symptoms, rows, len(joined)),
        _arm_changed(rows, settings),
        _clock(symptoms.readouts),
    ]
    broken = next((link for link in links if not link.ok), None)
    if broken:
        summary = f'The first broken link is "{LINKS[broken.link]}": {broken.reason}.'
    elif symptoms.problems:
        summary = f"The six links hold, but {symptoms.problems[0].reason}."
    else:
        summary = f"All six links hold over the last {plural(len(symptoms.rows), 'session')}."
    return Diagnosis(
        ok=not broken and not symptoms.problems,
        summary=summary,
        first_broken=broken.link if broken else None,
        sessions=len(symptoms.rows),
        pending=symptoms.pending,
        links=links,
        problems=symptoms.problems,
    )


def _link(name: str, passed: int | None, fine: str, faults: list[tuple[str, str]], applies: bool = True) -> Link:
    if not faults:
        return Link(link=name, ok=True, reason=fine, passed=passed, applies=applies)
    reasons, fixes = zip(*faults, strict=True)
    return Link(link=name, ok=False, reason="; ".join(reasons), fix=" ".join(fixes), passed=passed)


def _selected(symptoms: Symptoms) -> Link:
    count = sum(bool(row.assignment or row.selected_effort) for row in symptoms.rows)
    faults = [
        (
            f"{readout.experiment} counts only assigned sessions, and none was",
            "Launch sessions with `effortgate run`, or pass the id from `select` to `log --assignment`.",
        )
        for readout in symptoms.readouts
        if readout.state == "not_started" and "not_assigned" in readout.excluded
    ]
    if not count and not symptoms.assignments:
        return _link("selected", 0, "nothing was selected; sessions are only observed", faults, applies=False)
    fine = f"{plural(len(symptoms.assignments), 'assignment')}; {plural(count, 'session')} with a selection"
    return _link("selected", count, fine, faults)


def _recorded(symptoms: Symptoms, rows: list[SessionBrief], count: int, now: datetime) -> Link:
    faults = []
    forced = {r.harness: r.effort_override for r in rows[-1:] if r.effort_mismatch and r.effort_override}
    for harness, level in (forced | symptoms.forced_efforts).items():
        variable = harness_named(harness).effort_variable
        faults.append((f"{variable}={level} overrides the --effort flag", f"Unset {variable}."))

    out = [assignment for assignment in symptoms.assignments if assignment.id not in symptoms.returned]
    expired = sum(assignment.expires_at <= now for assignment in out)
    # Sessions that were logged without an assignment while some were out are most likely those assignments'.
    since = out[0].at if out else now
    bypassed = sum(bool(not row.assignment and row.ended_at and since < row.ended_at <= now) for row in rows)
    none_back = len(out) == len(symptoms.assignments) >= 3
    if none_back or max(expired, min(bypassed, len(out))) > LOST_SHARE * len(symptoms.assignments):
        reason = f"{len(out)} of {plural(len(symptoms.assignments), 'assignment')} never came back"
        reason += f" ({len(out) - expired} may still be running)" if expired < len(out) else ""
        faults.append((reason, "Pass the id from `select` to `log --assignment`, or use `effortgate run`."))

    for effort in sorted({row.selected_effort or "" for row in rows} - {""}):
        known = [row.effort for row in rows if row.selected_effort == effort and row.effort_source != "hint"]
        ran = Counter(known[-DRY_SPELL:])
        if ran and effort not in ran:
            reason = (
                f"{effort} was selected and never ran: the last {ran.total()} ran {ran.most_common(1)[0][0]} instead"
            )
            faults.append((reason, f"Check that the model supports {effort} and that the flag is passed."))

    gaps = Counter(gap for row in rows if (gap := row.model_gap or row.effort_gap))
    if not symptoms.rows:
        faults.append(("no session has been logged", "Run `effortgate import`, or `effortgate hook install`."))
    elif not rows:
        faults.append(("every session was an infrastructure failure", "Check the agent's login and quota."))
    elif all(row.model_gap or row.effort_gap for row in rows[-DRY_SPELL:]):
        fix = "Log with --transcript (Claude Code writes the effort since 2.1.212), or with --model and --effort."
        faults.append((f"no recent session says what ran: {in_words(gaps)}", fix))
    fine = f"{count} of {len(rows)} have a known model and effort" + (f"; {in_words(gaps)}" if gaps else "")
    if mismatched := sum(row.effort_mismatch for row in rows):
        fine += f"; {mismatched} ran another effort than was selected"
    return _link("recorded", count, fine, faults)


def _graded(symptoms: Symptoms, rows: list[SessionBrief]) -> Link:
    count = sum(row.reward is not None for row in rows)
    faults = []
    if all(row.reward is None for row in rows[-DRY_SPELL:]):
        fix = "Give each session a reward: `run --check CMD`, `log --journal FILE` or `log --session-id ID --reward R`."
        if any(row.journal for row in rows[-DRY_SPELL:]):
            fix = "The journals are ungraded; `effortgate audit` says why."
        reason = f"the outcomes are all null: none of the last {min(len(rows), DRY_SPELL)} sessions has a reward"
        faults.append((reason if rows else "there is no session to grade", fix))
    return _link("graded", count, f"{count} of {len(rows)} have a reward", faults)


def _learned(symptoms: Symptoms, rows: list[SessionBrief], count: int) -> Link:
    waiting = f"; {plural(symptoms.waiting_rewards, 'reward waits', 'rewards wait')} for an unknown session id" * bool(
        symptoms.waiting_rewards
    )
    fix = "Log the reward under the same session id as the transcript."
    faults = [] if count else [(f"no session has both a known effort and a reward{waiting}", fix)]
    return _link("learned", count, f"{count} of {len(rows)} have both{waiting}", faults)


def _arm_changed(rows: list[SessionBrief], settings: Settings) -> Link:
    learner = Learner(settings)
    outcomes = [
        (arm, outcome) for row in rows for outcome in [learner.update(row)] for arm in arms_of(row, settings)[1:]
    ]
    updated = Counter(arm for arm, outcome in outcomes if outcome in ("updated", "penalised"))
    held_back = {arm for arm, outcome in outcomes if outcome == "held_back"}
    wanted = {
        arms[0]._replace(effort=row.selected_effort)
        for row in rows
        if row.selected_effort
        and (arms := arms_of(row, settings))
        and row.selected_effort != settings.default_effort_of(*arms[0][:2])
    }
    faults = [
        (
            f"{arm.name} was selected but never updated",
            "`effortgate trace SESSION` shows where one of its sessions stops.",
        )
        for arm in sorted(wanted - updated.keys() - held_back)
    ]
    ran = {row.model for row in rows}
    strays = {row.selected_model: row.model for row in rows if row.selected_model not in ran and not row.model_gap}
    faults += [
        (
            f"{selected} was selected, but {model} ran and took the updates",
            f'If they are one model, set "{selected}" = "{model}" under [aliases] in the settings.',
        )
        for selected, model in strays.items()
        if selected
    ]
    fine = f"{plural(len(updated), 'qualified arm')} changed" if updated else "no effort but the default has a reward"
    fine = "the only grades so far are at the floor, and held back" if held_back and not updated else fine
    return _link("arm_changed", updated.total(), fine, faults, applies=bool(updated))


def _clock(readouts: Sequence[Readout]) -> Link:
    faults = [
        (
            f"{readout.experiment} has no attributable session"
            + f": {in_words(readout.excluded)}" * bool(readout.excluded),
            "Run a session in one of its cells, at one of its efforts, with a reward.",
        )
        for readout in readouts
        if readout.state == "not_started"
    ]
    opened = sum(readout.opened_at is not None for readout in readouts)
    fine = f"the window of {plural(opened, 'experiment')} has opened" if opened else "no experiment is waiting"
    return _link("clock_started", None, fine, faults, applies=bool(opened))
