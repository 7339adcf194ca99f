"""Suspect the measurement before the phenomenon: signs that the journal grader misreads."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from math import fsum
from typing import Literal

from effortgate.gates.grader.drift import Alarm, alarms
from effortgate.gates.stats.correlation import Correlation, correlate
from effortgate.tracking.basics.names import UNKNOWN, is_known
from effortgate.tracking.basics.result import Result
from effortgate.tracking.scoring.journal.outline import loose
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.brief import SessionBrief

MIN_JOURNALS = 10
"""In a group, before its shares are a finding."""
WORRYING_SHARE = 0.3
WEAK_TRACKING = 0.3
OFTEN = 3

Dimension = Literal["category", "harness", "arm"]


class AuditGroup(Result):
    """The journals of one category, harness or arm. Each share is of `n`."""

    by: Dimension
    name: str
    n: int
    mean_grade: float | None
    ungraded: float
    no_deliverables: float
    """Graded, but with an empty work section."""
    at_floor: float
    at_ceiling: float
    penalised_outside_assessment: float
    tracking: Correlation
    """Of the grade with a check or an explicit reward, where sessions have both."""


class UnknownHeading(Result):
    heading: str
    category: str
    journals: int
    """Journals without deliverables that have items under it, among the most recent."""


class Audit(Result):
    findings: list[str]
    journals: int
    alarms: list[Alarm]
    unknown_headings: list[UnknownHeading]
    groups: list[AuditGroup]


def audit(
    rows: Sequence[SessionBrief], headings: Mapping[tuple[str, str], set[str]], floor: float, rubric: str
) -> Audit:
    """`headings` has the unknown headings of those journals that were read again, by harness and session id."""
    rows = [row for row in rows if row.journal and row.status != "infra_failure"]
    labels: dict[Dimension, Callable[[SessionBrief], str]] = {
        "category": lambda row: row.category,
        "harness": lambda row: row.harness,
        "arm": lambda row: Arm(row.harness, row.model or UNKNOWN, row.effort if is_known(row.effort) else None).name,
    }
    groups = []
    for by, label in labels.items():
        members: dict[str, list[SessionBrief]] = {}
        for row in rows:
            members.setdefault(label(row), []).append(row)
        groups += [_group(by, name, members[name], floor) for name in sorted(members)]
    raised, unknown = alarms(rows), _unknown_headings(rows, headings)

    findings = [f"Drift alarm: {alarm.sentence}" for alarm in raised]
    findings += [
        f'In {found.category}, {found.journals} journals without deliverables have items under "{found.heading}". If '
        "that is their work section, add it to grading.work_headings and run `effortgate regrade`."
        for found in unknown
    ]
    findings += [finding for group in groups if group.n >= MIN_JOURNALS for finding in _findings(group, groups)]
    if stale := sum(row.journal.rubric != rubric for row in rows if row.journal):
        findings.append(f"{stale:,} grades were made by another rubric than today's; `effortgate regrade` renews them.")
    return Audit(findings=findings, journals=len(rows), alarms=raised, unknown_headings=unknown, groups=groups)


def _group(by: Dimension, name: str, rows: list[SessionBrief], floor: float) -> AuditGroup:
    journals = [row.journal for row in rows if row.journal]
    graded = [journal for journal in journals if journal.grade is not None]
    grades = [journal.grade or 0.0 for journal in graded]
    pairs = [
        (row.rewards.journal, other)
        for row in rows
        if row.rewards.journal is not None
        and (other := row.rewards.check if row.rewards.explicit is None else row.rewards.explicit) is not None
    ]
    n = len(journals)
    return AuditGroup(
        by=by,
        name=name,
        n=n,
        mean_grade=fsum(grades) / len(grades) if grades else None,
        ungraded=1 - len(graded) / n,
        no_deliverables=sum(not journal.deliverables for journal in graded) / n,
        at_floor=sum(grade <= floor for grade in grades) / n,
        at_ceiling=sum(grade >= 1 for grade in grades) / n,
        penalised_outside_assessment=sum(bool(j.penalties) and not j.assessed for j in graded) / n,
        tracking=correlate(pairs, MIN_JOURNALS),
    )


def _findings(group: AuditGroup, groups: list[AuditGroup]) -> list[str]:
    if group.by != "category" and sum(other.by == group.by for other in groups) == 1:
        return []  # it would only repeat the categories
    shares = {
        "are ungraded": group.ungraded,
        "have an empty work section": group.no_deliverables,
        "are graded at the floor": group.at_floor,
        "are graded at the ceiling": group.at_ceiling,
        "draw penalties from outside an Assessment": group.penalised_outside_assessment,
    }
    where = f"In {group.by} {group.name}"
    found = [
        f"{where}, {share:.0%} of {group.n:,} journals {what}."
        for what, share in shares.items()
        if share >= WORRYING_SHARE
    ]
    if group.tracking.value is not None and group.tracking.value < WEAK_TRACKING:
        found.append(
            f"{where}, the grade barely tracks checks and explicit rewards (r = {group.tracking.value:.2f} over "
            f"{group.tracking.n:,} sessions); journals may be padded."
        )
    return found


def _unknown_headings(
    rows: Sequence[SessionBrief], headings: Mapping[tuple[str, str], set[str]]
) -> list[UnknownHeading]:
    """Headings that are common where no deliverables were found, and not where they were (as "Next steps" is)."""
    seen: dict[bool, Counter[tuple[str, str]]] = {True: Counter(), False: Counter()}
    read: dict[bool, Counter[str]] = {True: Counter(), False: Counter()}
    spelling: dict[str, str] = {}
    for row in rows:
        if row.journal and (names := headings.get((row.harness, row.session_id))) is not None:
            read[row.journal.deliverables > 0][row.category] += 1
            for name in {spelling.setdefault(loose(name), name) for name in sorted(names)}:
                seen[row.journal.deliverables > 0][row.category, name] += 1
    found: dict[str, list[UnknownHeading]] = {}
    for (category, name), count in sorted(seen[False].items(), key=lambda item: (-item[1], item[0])):
        usual = seen[True][category, name] / max(1, read[True][category])
        if count >= OFTEN and count / read[False][category] > 2 * usual:
            found.setdefault(category, []).append(UnknownHeading(heading=name, category=category, journals=count))
    return [heading for ranked in found.values() for heading in ranked[:3]]
