"""Tying a journal to its session, and its grade to the session's record."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.harnesses.registry import canonical_harness
from effortgate.tracking.journal.grading import Journal, grade_journal, read_journal
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.ledger.session_rows import Entry
from effortgate.tracking.sessions.record import Grading, GradingResult, Record
from effortgate.tracking.sessions.settings import Rubric

MAX_WORDS_IN_NAME = 24
MAX_SESSIONS_NAMED = 3

_WORD = re.compile(r"[^\W_]+")
_START_OF_A_UUID = re.compile(r"[0-9a-f]{8,}")
_ENDS_IN_A_TIME = re.compile(r"-\d{8}T\d{6}$")
_DATE_OR_COUNT = re.compile(r"\d{1,5}|\d{1,4}(?:[-_.]\d{1,2})+|20\d{6}")


def grading_claim(path: Path, journal: Journal, rubric: Rubric, *records: Record | None) -> dict[str, Any]:
    """The `journal` origin's claim. A blocked rate stated in one of `records` beats the front matter's."""
    grade = grade_journal(journal, rubric, _stated_blocked_rate([record for record in records if record]))
    result = GradingResult(
        grade=grade.grade,
        deliverables=len(grade.deliverables),
        penalties=[penalty.signal for penalty in grade.penalties],
        assessed=grade.assessed,
        blocked_rate=grade.blocked_rate,
        rubric=grade.rubric,
        reason=grade.reason,
    )
    grading = Grading(
        path=str(path.resolve()),
        fingerprint=journal.fingerprint,
        session_id=journal.session_id,
        category=journal.category,
        result=result,
    )
    return {"grading": grading}


def _stated_blocked_rate(records: list[Record]) -> float | None:
    """The first that a user stated, or else the first that a table did."""
    rates = [record.user.get("blocked_rate") for record in records]
    rates += [record.table.get("blocked_rate") for record in records]
    return next((rate for rate in rates if rate is not None), None)


def journal_path(record: Record) -> str | None:
    """Where a session's journal was graded from, or else where it is said to be."""
    if record.grading:
        return record.grading["path"]
    return record.user.get("journal_path") or record.table.get("journal_path")


def journal_again(ledger: Ledger, record: Record) -> tuple[Path, Journal]:
    """A session's journal as it is today. Raises InputError if it has vanished, or another has taken its path.

    An edited file is still the journal, unless it names another session or several sessions were graded from its path.
    """
    path = Path(journal_path(record) or "")
    if not path.is_absolute():
        raise InputError("was never found", path)
    journal = read_journal(path)
    graded = record.grading
    if graded and journal.fingerprint != graded["fingerprint"] and journal.session_id != record.session_id:
        names_another_session = journal.session_id != graded["session_id"]
        if names_another_session or ledger.count_with_journal(str(path)) > 1:
            raise InputError("now holds another session's journal", path)
    return path, journal


def session_of(ledger: Ledger, path: Path, journal: Journal) -> Entry | None:
    """The one session that a journal belongs to, or None. Raises InputError where there are several."""
    harness = journal.harness and canonical_harness(journal.harness)
    for candidates in _searches(ledger, path, journal):
        by_id = {entry.id: entry for entry in candidates if harness in (None, entry.record.harness)}
        entries = list(by_id.values())
        if len(entries) > 1:
            records = [entry.record for entry in entries[:MAX_SESSIONS_NAMED]]
            names = ", ".join(quoted(f"{record.harness}:{record.session_id}") for record in records)
            raise InputError(f"the journal matches several sessions ({names}); use `log --journal`", path)
        if entries:
            return entries[0]
    return None


def _searches(ledger: Ledger, path: Path, journal: Journal) -> Iterator[list[Entry]]:
    """What each way of finding a journal's session gives, the surest way first."""
    if journal.session_id:
        yield _by_id(ledger, journal.session_id)
    yield _by_path(ledger, path.resolve())
    if not journal.session_id:
        yield _by_name(ledger, path.stem)


def _by_id(ledger: Ledger, session_id: str) -> list[Entry]:
    """Sessions with this id, or else those of whose id it is the short form."""
    exact = [entry for entry in ledger.entries_named(session_id) if entry.state in ("live", "deleted")]
    if exact:
        return exact
    if _START_OF_A_UUID.fullmatch(session_id):
        return ledger.entries_starting_with(session_id)
    # A short id that is not unique by itself is stored with its time, as in `a1b2-20260301T120000`.
    entries = ledger.entries_starting_with(f"{session_id}-2")
    return [entry for entry in entries if _ENDS_IN_A_TIME.search(entry.record.session_id)]


def _by_path(ledger: Ledger, path: Path) -> list[Entry]:
    """Sessions whose table row names this file, by its whole path or by the end of it."""
    endings = [str(Path(*path.parts[-size:])) for size in range(1, len(path.parts))]
    entries = ledger.entries_of_journals([str(path), *endings])
    return [entry for entry in entries if entry.record.table.get("journal_path")]


def _by_name(ledger: Ledger, stem: str) -> list[Entry]:
    """Sessions whose id is a run of whole words in the file's name. A run inside one that matched is passed over."""
    matched: list[tuple[int, int]] = []
    entries = []
    for start, end in _runs_of_words(stem):
        if any(outer_start <= start and end <= outer_end for outer_start, outer_end in matched):
            continue
        run = stem[start:end]
        if run != stem and _DATE_OR_COUNT.fullmatch(run):
            continue
        if found := _by_id(ledger, run):
            matched.append((start, end))
            entries += found
    return entries


def _runs_of_words(stem: str) -> list[tuple[int, int]]:
    """The start and end of the whole name and of each run of whole words in it, the longest first."""
    words = list(_WORD.finditer(stem))[:MAX_WORDS_IN_NAME]
    runs = {(first.start(), last.end()) for first in words for last in words if last.end() > first.start()}
    runs.add((0, len(stem)))
    return sorted(runs, key=lambda run: run[1] - run[0], reverse=True)
