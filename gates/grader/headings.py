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

_WORK_DONE = frozenset(
    {"accomplished", "accomplishments", "achieved", "achievements", "built", "changed", "changes", "completed"}
    | {"deliverables", "delivered", "did", "done", "fixed", "fixes", "implemented", "landed", "performed", "shipped"}
)
_NEUTRAL = frozenset(
    {"what", "was", "were", "has", "been", "got", "i", "we", "the", "this", "session", "today", "key", "main"}
    | {"work", "tasks", "items", "actions", "steps", "code", "made", "applied", "taken", "summary"}
)
_PHRASES = frozenset({"actions taken", "steps taken", "summary of changes", "summary of work"})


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


def names_work_done(heading: str) -> bool:
    """Whether a heading says that work was done, and nothing else: not "Blockers", "Not done" or "Changes needed".

    Every item under a work heading raises the grade, so a heading with a word that is not listed here does not pass.
    """
    name = loose(heading)
    telling_words = set(name.split()) - _NEUTRAL
    return name in _PHRASES or (bool(telling_words) and telling_words <= _WORK_DONE)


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
