"""Putting what the readers found into the ledger."""

import os
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.formats.findings import Finding, Source, Statement
from effortgate.tracking.harnesses.threads import ThreadLog
from effortgate.tracking.importing.files import file_stamp, transcript_findings, transcript_session
from effortgate.tracking.importing.inputs import with_companions
from effortgate.tracking.ledger.billing import Billing
from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.sessions.record import Record, SessionKey, first_wins, stamp_now

if TYPE_CHECKING:
    from effortgate.tracking.importing.journals import Journals

_FOLDERS_ABOVE = 3
"""In how many folders, from a table's own upwards, a file that it names is looked for."""


class Importer:
    """Use it inside a transaction. `category` and `harness` are for what names none. It adds to `notices`."""

    def __init__(
        self, intake: Intake, notices: list[Notice], category: str | None = None, harness: str | None = None
    ) -> None:
        self.notices = notices
        self.sources: list[str] = []
        """Further files that the findings so far depend on."""
        self.corrects_category = False
        """Whether `category` replaces one that an earlier import gave. Otherwise it only fills a gap."""
        self.intake, self._ledger = intake, intake.ledger
        self._billing = Billing(intake)
        self.category, self.harness = category, harness
        self._found: dict[tuple[Path, str], Path | None] = {}
        self._current_file: Path | None = None
        self._rows_so_far: Counter[SessionKey] = Counter()
        """How many rows of the current file each session has had."""

    @cached_property
    def journals(self) -> "Journals":
        from effortgate.tracking.importing.journals import Journals  # the grader is slow to import

        return Journals(self.intake, self.notices)

    def take(self, path: Path, findings: Iterable[Finding | int], stamp: int | None = None) -> list[int]:
        """Returns the entry ids of the sessions found. `stamp` says how new the file is: by default, its time.

        A number among the findings is the entry id of a row that is stored already.
        """
        entry_ids = []
        for finding in findings:
            if isinstance(finding, int):
                entry_ids.append(finding)
            elif isinstance(finding, Statement):
                stamp = stamp or file_stamp(path)
                try:
                    entry_ids.append(self._store(path, finding, stamp))
                except InputError as error:
                    self.notices.append(Notice(error.reason, finding.line).in_file(path))
            elif isinstance(finding, ThreadLog):
                entry_ids.append(self._billing.add(finding))
                if self.category:
                    self.intake.add(self._with_category(Record(finding.harness, finding.session_id)))
            elif isinstance(finding, Source):
                self.sources.append(finding.path)
            else:
                self.notices.append(finding.in_file(path))
        return entry_ids

    def category_stamp(self) -> int:
        return stamp_now() if self.corrects_category else first_wins()

    def _store(self, path: Path, statement: Statement, stamp: int) -> int:
        key = self._session_of(path, statement)
        if record := statement.record:
            self.intake.add(record)
            statement.fields = statement.edited_fields(self._ledger.settings)
        claims = Record(*key)
        if statement.regrade is None:
            claims.claim("table", statement.fields, stamp + self._count_row(path, key))
        else:  # when its file was saved or copied says nothing of which grade is the later
            claims.claim("table", statement.fields, 0).claim(
                "regrade", statement.regrade, statement.regraded_at or stamp
            )
        if statement.recorded_at:
            claims.claim("fill", {"ended_at": statement.recorded_at}, stamp)
        if self.category:
            self._with_category(claims)
        if statement.bears_on_a_journal:
            named = statement.fields.get("journal_path")
            self.journals.grade_for_row(path, statement, self._find(path, named) if named else None, claims)
        entry_id = self.intake.add(claims)
        if statement.formerly and statement.harness:
            self.intake.absorb(SessionKey(statement.harness, statement.formerly), key)
        if statement.replaces:
            self.intake.absorb(statement.replaces, key)
        return entry_id

    def _session_of(self, path: Path, statement: Statement) -> SessionKey:
        if statement.transcript and (key := self._take_transcript(path, statement.transcript)):
            return key
        if statement.harness and not statement.bears_on_a_journal:
            return SessionKey(statement.harness, statement.session_id)  # if it was merged, the intake passes it on
        stands_alone = "model" in statement.fields
        return self.intake.key_for(statement.session_id, statement.harness or self.harness, stands_alone)

    def _count_row(self, path: Path, key: SessionKey) -> int:
        """How many earlier rows of this file were of the same session. Of several, the later is the newer."""
        if path != self._current_file:
            self._current_file, self._rows_so_far = path, Counter()
        self._rows_so_far[key] += 1
        return self._rows_so_far[key] - 1

    def _with_category(self, claims: Record) -> Record:
        return claims.claim("fill", {"category": self.category}, self.category_stamp())

    def _find(self, table: Path, named: str) -> Path | None:
        """A file that a table names: relative to the table's folder, to one above it, or to the current one."""
        if (table, named) in self._found:
            return self._found[table, named]
        folders = [*table.resolve().parents[:_FOLDERS_ABOVE], Path.cwd()]
        candidates = [folder / os.path.expanduser(named) for folder in folders]
        found = next((candidate for candidate in candidates if os.path.isfile(candidate)), None)
        self.sources.append(str(found or candidates[0]))
        self._found[table, named] = found
        return found

    def _take_transcript(self, table: Path, named: str) -> SessionKey | None:
        """Import the transcript that a row names, and return its session. Its faults do not refuse the row."""
        path = self._find(table, named)
        if path is None:
            return self._ledger.files.session_in(Path(named))
        key = None
        for file in with_companions(path):
            findings = transcript_findings(file)
            key = key or transcript_session(file, findings)
            self.take(file, (found.as_warning() if isinstance(found, Notice) else found for found in findings))
        return key
