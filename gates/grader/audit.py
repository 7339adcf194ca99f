"""The audit: signs, in the grades of many sessions, that the journal grader misreads."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import fsum
from typing import Literal

from effortgate.gates.grader.drift import Alarm, alarms
from effortgate.gates.stats.correlation import Correlation, correlate
from effortgate.tracking.basics.names import UNKNOWN, is_known
from effortgate.tracking.basics.result import Result
from effortgate.tracking.journal.outline import loose
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.record import SessionKey

MIN_JOURNALS = 10
"""In a group, before its shares are a finding."""
WORRYING_SHARE = 0.3
WEAK_TRACKING = 0.3
OFTEN = 3
"""In how many journals a heading must stand before it is suggested."""
MOST_PER_CATEGORY = 3
_WORK_DONE = frozenset(
    {"accomplished", "accomplishments", "achieved", "achievements", "built", "changed", "changes", "completed"}
    | {"deliverables", "delivered", "did", "done", "fixed", "fixes", "implemented", "landed", "performed", "shipped"}
)
_NEUTRAL = frozenset(
    {"what", "was", "were", "has", "been", "got", "i", "we", "the", "this", "session", "today", "key", "main"}
    | {"work", "tasks", "items", "actions", "steps", "code", "made", "applied", "taken", "summary"}
)
_PHRASES = frozenset({"actions taken", "steps taken", "summary of changes", "summary of work"})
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
    """A heading that may be a work section under a name that the rubric does not know."""

    heading: str
    category: str
    journals: int
    """Journals without deliverables that have items under it, among the most recent."""


class Audit(Result):
    """The audit's findings as sentences, and the figures behind them."""

    findings: list[str]
    journals: int
    alarms: list[Alarm]
    unknown_headings: list[UnknownHeading]
    groups: list[AuditGroup]


def audit_grades(
    sessions: Sequence[SessionBrief], headings: Mapping[SessionKey, set[str]], floor: float, rubric: str
) -> Audit:
    """Audit these sessions' grades. `headings` has the unknown headings of the journals that were read again."""
    sessions = [session for session in sessions if session.journal and session.status != "infra_failure"]
    groups = [
        *_groups("category", sessions, floor),
        *_groups("harness", sessions, floor),
        *_groups("arm", sessions, floor),
    ]
    raised = alarms(sessions)
    unknown = likely_work_headings(sessions, headings)

    findings = [f"Drift alarm: {alarm.sentence}" for alarm in raised]
    findings += [
        f'In {found.category}, {found.journals} journals without deliverables have items under "{found.heading}". If '
        "that is their work section, add it to grading.work_headings and run `effortgate regrade`."
        for found in unknown
    ]
    for group in groups:
        if group.n >= MIN_JOURNALS:
            findings += _findings(group, groups)
    if stale := sum(session.journal.rubric != rubric for session in sessions if session.journal):
        findings.append(f"{stale:,} grades were made by another rubric than today's; `effortgate regrade` renews them.")
    return Audit(findings=findings, journals=len(sessions), alarms=raised, unknown_headings=unknown, groups=groups)


def _groups(by: Dimension, sessions: list[SessionBrief], floor: float) -> list[AuditGroup]:
    members = defaultdict(list)
    for session in sessions:
        members[_group_name(by, session)].append(session)
    return [_group(by, name, members[name], floor) for name in sorted(members)]


def _group_name(by: Dimension, session: SessionBrief) -> str:
    if by == "category":
        return session.category
    if by == "harness":
        return session.harness
    effort = session.effort if is_known(session.effort) else None
    return Arm(session.harness, session.model or UNKNOWN, effort).name


def _group(by: Dimension, name: str, sessions: list[SessionBrief], floor: float) -> AuditGroup:
    journals = [session.journal for session in sessions if session.journal]
    graded = [journal for journal in journals if journal.grade is not None]
    grades = [journal.grade or 0.0 for journal in graded]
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
        penalised_outside_assessment=sum(bool(journal.penalties) and not journal.assessed for journal in graded) / n,
        tracking=correlate(_grade_and_outcome(sessions), MIN_JOURNALS),
    )


def _grade_and_outcome(sessions: list[SessionBrief]) -> list[tuple[float, float]]:
    """Each journal grade beside its session's explicit reward or check, where it has one."""
    pairs = []
    for session in sessions:
        rewards = session.rewards
        outcome = rewards.check if rewards.explicit is None else rewards.explicit
        if rewards.journal is not None and outcome is not None:
            pairs.append((rewards.journal, outcome))
    return pairs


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


@dataclass
class _Tally:
    """How many journals were read, and how many of them have each heading."""

    journals: int = 0
    headings: Counter[str] = field(default_factory=Counter)

    def share(self, heading: str) -> float:
        return self.headings[heading] / max(1, self.journals)


def likely_work_headings(
    sessions: Sequence[SessionBrief], headings: Mapping[SessionKey, set[str]]
) -> list[UnknownHeading]:
    """Headings that name work done, and are common where no deliverables were found but not where they were."""
    with_work: defaultdict[str, _Tally] = defaultdict(_Tally)
    without_work: defaultdict[str, _Tally] = defaultdict(_Tally)
    first_spelling: dict[str, str] = {}
    for session in sessions:
        names = headings.get(SessionKey(session.harness, session.session_id))
        if session.journal is None or names is None:
            continue
        tallies = with_work if session.journal.deliverables else without_work
        tally = tallies[session.category]
        tally.journals += 1
        tally.headings.update({first_spelling.setdefault(loose(name), name) for name in sorted(names)})

    candidates = [
        UnknownHeading(heading=name, category=category, journals=count)
        for category, tally in without_work.items()
        for name, count in tally.headings.items()
        if count >= OFTEN and names_work_done(name) and tally.share(name) > 2 * with_work[category].share(name)
    ]
    by_category = defaultdict(list)
    for candidate in sorted(candidates, key=lambda found: (-found.journals, found.category, found.heading)):
        by_category[candidate.category].append(candidate)
    return [candidate for ranked in by_category.values() for candidate in ranked[:MOST_PER_CATEGORY]]


def names_work_done(heading: str) -> bool:
    """Whether a heading says that work was done, and nothing else: not "Blockers", "Not done" or "Changes needed".

    Every item under a work heading raises the grade, so a heading with a word that is not listed here does not pass.
    """
    name = loose(heading)
    telling_words = set(name.split()) - _NEUTRAL
    return name in _PHRASES or (bool(telling_words) and telling_words <= _WORK_DONE)
