"""Auditing the grader on a home's sessions, which takes reading some of their journals again."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from effortgate.gates.grader.audit import Audit, audit
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.scoring.journal.grading import rubric_version, unknown_headings
from effortgate.tracking.scoring.journal.reading import read_journal
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.record import SessionKey
from effortgate.workspace.opening import Workspace

AUDIT_SAMPLE = 200
"""The most recent journals of each category, with deliverables and without, whose headings are read again."""


def audit_in(workspace: Workspace) -> Audit:
    sessions = workspace.ledger.briefs()
    settings = workspace.settings
    headings = {}
    for session in _sample(sessions):
        try:
            journal = read_journal(Path(session.journal_path or ""))
            headings[SessionKey(session.harness, session.session_id)] = unknown_headings(journal, settings.grading)
        except InputError:  # no journal text is stored, so one that has vanished cannot be looked at
            continue
    return audit(sessions, headings, settings.routing.floor, rubric_version(settings.grading))


def _sample(sessions: Sequence[SessionBrief]) -> list[SessionBrief]:
    """The sessions whose journals to read, from the categories in which some journal has no deliverables."""
    suspect_categories = {
        session.category for session in sessions if session.journal and not session.journal.deliverables
    }
    taken: Counter[tuple[str, bool]] = Counter()
    sample = []
    for session in reversed(sessions):
        if session.journal and session.category in suspect_categories:
            group = (session.category, session.journal.deliverables > 0)
            if taken[group] < AUDIT_SAMPLE:
                taken[group] += 1
                sample.append(session)
    return sample
