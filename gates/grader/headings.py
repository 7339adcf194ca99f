"""Finding headings that may be a work section under a name that the rubric does not know."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from effortgate.tracking.basics.result import Result
from effortgate.tracking.scoring.journal.outline import loose
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.record import SessionKey

OFTEN = 3
"""In how many journals a heading must stand before it is suggested."""
MOST_PER_CATEGORY = 3


class UnknownHeading(Result):
    heading: str
    category: str
    journals: int
    """Journals without deliverables that have items under it, among the most recent."""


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
    """Headings that are common where no deliverables were found, and not where they were (as "Next steps" is)."""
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
        if count >= OFTEN and tally.share(name) > 2 * with_work[category].share(name)
    ]
    by_category = defaultdict(list)
    for candidate in sorted(candidates, key=lambda found: (-found.journals, found.category, found.heading)):
        by_category[candidate.category].append(candidate)
    return [candidate for ranked in by_category.values() for candidate in ranked[:MOST_PER_CATEGORY]]
