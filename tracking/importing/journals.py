"""Grading journals as they are imported: on their own, or because a row names one."""

from functools import lru_cache
from pathlib import Path

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.formats.findings import Statement
from effortgate.tracking.importing.files import file_stamp
from effortgate.tracking.journal.grading import Journal, read_journal
from effortgate.tracking.journal.matching import grading_claim, journal_again, session_of
from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.ledger.session_rows import Entry
from effortgate.tracking.sessions.record import Record


class Journals:
    """Use it inside a transaction. It adds its warnings to `notices`."""

    def __init__(self, intake: Intake, notices: list[Notice]) -> None:
        self._intake, self._ledger, self._notices = intake, intake.ledger, notices
        self._journal_of: dict[int, Path] = {}
        self._read = lru_cache(maxsize=8)(read_journal)  # many rows may name one journal

    def take(self, path: Path) -> int | None:
        """Grade a journal for the one session that it belongs to. Returns that entry's id, or None without one."""
        journal = read_journal(path)
        entry = session_of(self._ledger, path, journal)
        if entry is None:
            if journal.session_id:
                raise InputError(f"the journal matches no session: none has the id {journal.session_id!r}", path)
            return None
        if (other := self._journal_of.setdefault(entry.id, path)) != path:
            self._warn(path, f"{other} is of the same session; the newer file counts")
        claims = Record(*entry.record.key)
        self._grade(path, journal, claims, entry)
        return self._intake.add(claims)

    def grade_for_row(self, table: Path, statement: Statement, found: Path | None, claims: Record) -> None:
        """Add to a row's claims the grade of the journal that it names, or of an earlier one at a new blocked rate."""
        old = self._ledger.entry(claims.key)
        blocked_rate = statement.fields.get("blocked_rate")
        try:
            if found:
                self._grade(found, self._read(found), claims, old)
            elif old and old.record.grading:
                if blocked_rate not in (None, old.record.table.get("blocked_rate")):
                    self._grade(*journal_again(self._ledger, old.record), claims, old)
            elif named := statement.fields.get("journal_path"):
                raise InputError("was not found; import it once it is there", named)
        except InputError as error:
            self._warn(table, f"its journal {error}", statement.line)

    def _grade(self, path: Path, journal: Journal, claims: Record, old: Entry | None) -> None:
        claim = grading_claim(path, journal, self._ledger.settings.grading, claims, old.record if old else None)
        stamp = file_stamp(path)
        if old and old.record.grading and old.record.grading["path"] == claim["grading"]["path"]:
            stamp = max(stamp, old.record.graded_at + 1)  # a file is newer than its former self, whatever its time
        claims.claim("journal", claim, stamp)
        if reason := claim["grading"]["result"]["reason"]:
            self._warn(path, f"the journal is ungraded: {reason}")

    def _warn(self, path: Path, reason: str, line: int | None = None) -> None:
        self._notices.append(Notice(reason, line, refused=False).in_file(path))
