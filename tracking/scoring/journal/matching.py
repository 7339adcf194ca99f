"""Tying a journal to its session, and its grade to the session's record."""

import re
from pathlib import Path
from typing import Any

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.harnesses.registry import canonical_harness
from effortgate.tracking.ledger.entries import Entry
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.scoring.journal.grading import Journal, grade_journal, read_journal
from effortgate.tracking.sessions.record import Record
from effortgate.tracking.sessions.settings import Rubric

_DATE_OR_COUNT = re.compile(r"\d{1,5}|\d{1,4}(?:[-_.]\d{1,2})+|20\d{6}")


def grading_claim(path: Path, journal: Journal, rubric: Rubric, *records: Record | None) -> dict[str, Any]:
    """The `journal` origin's claim. A blocked rate stated in one of `records` beats the front matter's."""
    stated = [record.user.get("blocked_rate") for record in records if record]
    stated += [record.table.get("blocked_rate") for record in records if record]
    grade = grade_journal(journal, rubric, next((rate for rate in stated if rate is not None), None))
    result = {
        "grade": grade.grade,
        "deliverables": len(grade.deliverables),
        "penalties": [penalty.signal for penalty in grade.penalties],
        "assessed": grade.assessed,
        "blocked_rate": grade.blocked_rate,
        "rubric": grade.rubric,
        "reason": grade.reason,
    }
    source = {"path": str(path.resolve()), "fingerprint": journal.fingerprint, "session_id": journal.session_id}
    return {"grading": source | {"category": journal.category, "result": result}}


def journal_path(record: Record) -> str | None:
    graded = record.grading
    path: str | None = graded["path"] if graded else record.user.get("journal_path") or record.table.get("journal_path")
    return path


def journal_again(ledger: Ledger, record: Record) -> tuple[Path, Journal]:
    """A session's journal as it is today. Raises InputError if it has vanished, or another has taken its path.

    An edited file is still the journal, unless it names another session or several sessions were graded from its path.
    """
    path, graded = Path(journal_path(record) or ""), record.grading
    if not path.is_absolute():
        raise InputError("was never found", path)
    journal = read_journal(path)
    if graded and journal.fingerprint != graded["fingerprint"]:
        others = ledger.count_with_journal(str(path)) > 1
        if journal.session_id != record.session_id and (others or journal.session_id != graded["session_id"]):
            raise InputError("now holds another session's journal", path)
    return path, journal


def session_of(ledger: Ledger, path: Path, journal: Journal) -> Entry | None:
    """The one session that a journal belongs to, or None. Raises InputError where there are several."""
    harness = journal.harness and canonical_harness(journal.harness)
    for search in (
        lambda: _by_id(ledger, journal.session_id) if journal.session_id else [],
        lambda: _by_path(ledger, path.resolve()),
        lambda: [] if journal.session_id else _by_name(ledger, path.stem),
    ):
        found = {entry.id: entry for entry in search() if harness in (None, entry.record.harness)}  # type: ignore[no-untyped-call]
        if len(found) > 1:
            names = ", ".join(quoted(f"{e.record.harness}:{e.record.session_id}") for e in list(found.values())[:3])
            raise InputError(f"the journal matches several sessions ({names}); use `log --journal`", path)
        if found:
            return found.popitem()[1]
    return None


def _by_id(ledger: Ledger, session_id: str) -> list[Entry]:
    exact = [entry for entry in ledger.entries_named(session_id) if entry.state in ("live", "deleted")]
    if exact:
        return exact
    if re.fullmatch(r"[0-9a-f]{8,}", session_id):
        return ledger.entries_starting_with(session_id)
    # gptme-sessions' short ids are stored with their time.
    return [
        e for e in ledger.entries_starting_with(f"{session_id}-2") if re.search(r"-\d{8}T\d{6}$", e.record.session_id)
    ]


def _by_path(ledger: Ledger, path: Path) -> list[Entry]:
    """Sessions whose table row names this file, by its whole path or by the end of it."""
    names = [str(path), *(str(Path(*path.parts[-size:])) for size in range(1, len(path.parts)))]
    entries = ledger.entries_of_journals(names)
    return [entry for entry in entries if entry.record.table.get("journal_path")]


def _by_name(ledger: Ledger, stem: str) -> list[Entry]:
    """Sessions whose id is a run of whole words in the file's name, the longest runs first."""
    words = [found.span() for found in re.finditer(r"[^\W_]+", stem)][:24]
    spans = {(start, end) for start, _ in words for _, end in words if end > start} | {(0, len(stem))}
    taken: list[tuple[int, int]] = []
    entries = []
    for start, end in sorted(spans, key=lambda span: span[0] - span[1]):
        part = stem[start:end]
        if any(a <= start and end <= b for a, b in taken) or (part != stem and _DATE_OR_COUNT.fullmatch(part)):
            continue
        if found := _by_id(ledger, part):
            taken.append((start, end))
            entries += found
    return entries
