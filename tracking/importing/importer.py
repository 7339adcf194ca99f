"""Putting what the readers found into the ledger."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.formats.findings import Finding, Options, Source, Statement
from effortgate.tracking.harnesses.threads import ThreadLog
from effortgate.tracking.importing.files import read_file, transcript_session, with_companions
from effortgate.tracking.ledger.billing import Billing
from effortgate.tracking.ledger.entries import Entry
from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.sessions.derive import derive
from effortgate.tracking.sessions.record import Record, SessionKey, first_wins, stamp_now
from effortgate.tracking.sessions.settings import Settings

if TYPE_CHECKING:
    from effortgate.tracking.scoring.journal.grading import Journal


class Importer:
    """Use it inside a transaction."""

    def __init__(self, intake: Intake, category: str | None = None, harness: str | None = None) -> None:
        self.notices: list[Notice] = []
        self.sources: list[str] = []
        """Further files that the findings so far depend on."""
        self._intake, self._ledger = intake, intake.ledger
        self._billing = Billing(intake)
        self._category, self._harness = category, harness
        self._journal_of: dict[int, Path] = {}
        self._table: Path | None = None
        self._repeats: dict[SessionKey, int] = {}

    def take(self, path: Path, findings: Iterable[Finding], stamp: int | None = None) -> list[int]:
        """Returns the rows of the sessions found. `stamp` says how new a table is: by default, its file's time."""
        rows = []
        for finding in findings:
            if isinstance(finding, ThreadLog):
                rows.append(self._billing.add(finding))
                self._fill(SessionKey(finding.harness, finding.session_id))
            elif isinstance(finding, Statement):
                stamp = stamp or file_stamp(path)
                try:
                    rows.append(self._statement(path, finding, stamp))
                except InputError as error:
                    self.notices.append(Notice(error.reason, finding.line, True).in_file(path))
            elif isinstance(finding, Source):
                self.sources.append(finding.path)
            else:
                self.notices.append(Notice(finding.reason, finding.line, finding.refused).in_file(path))
        return rows

    def read_again(self, path: Path, before: list[int], after: list[int], whole: bool, other_columns: bool) -> None:
        """An unchanged table was read with other options, which may have given its rows other identities.

        Rows are paired by their position, and so only if both readings took the `whole` table.
        """
        former = [row for row in map(self._table_only_entry, sorted(set(before) - set(after))) if row]
        if former and whole and len(before) == len(after):
            successors = dict(zip(before, after, strict=True))
            for entry in former:
                if successor := self._ledger.entry_by_id(successors[entry.id]):
                    self._intake.absorb(entry.record.key, successor.record.key)
        elif former:
            reason = (
                f"its earlier import made {plural(len(former), 'session')} that this one does not; they still count"
            )
            self.notices.append(Notice(reason, None, False).in_file(path))
        elif other_columns and before:
            reason = "it was imported before, and a value from then stays unless a column replaces it"
            self.notices.append(Notice(reason, None, False).in_file(path))

    def _table_only_entry(self, row: int) -> Entry | None:
        """A live session of which only tables know."""
        entry = self._ledger.entry_by_id(row)
        if entry and entry.state == "live" and not entry.record.threads and entry.record.origins <= {"table", "fill"}:
            return entry
        return None

    def _fill(self, key: SessionKey) -> None:
        if self._category:
            self._intake.add(Record(*key).claim("fill", {"category": self._category}, first_wins()))

    def _statement(self, path: Path, stated: Statement, stamp: int) -> int:
        harness = stated.harness or self._harness or (UNKNOWN if stated.anonymous else None)
        key = self._transcript(path, stated.transcript) if stated.transcript else None
        key = key or self._intake.key_for(stated.session_id, harness, "model" in stated.fields)
        if stated.record:
            self._intake.add(stated.record)
            stated.fields = _edits(stated.fields, stated.record, stated.priced, self._ledger.settings)
        if path != self._table:
            self._table, self._repeats = path, {}
        # Of several rows for one session, the later is the newer.
        repeats = self._repeats[key] = self._repeats.get(key, -1) + 1
        claims = Record(*key).claim("table", stated.fields, stamp + repeats)
        if stated.recorded_at:
            claims.claim("fill", {"ended_at": stated.recorded_at}, stamp)
        if self._category:
            claims.claim("fill", {"category": self._category}, first_wins())
        if stated.loose_id:
            self._check_loose_id(stated, key)
        if stated.fields.keys() & {"journal_path", "blocked_rate"}:
            self._grade_for_row(path, stated, claims)
        row = self._intake.add(claims)
        if stated.formerly and stated.harness:
            self._intake.absorb(SessionKey(stated.harness, stated.formerly), key)
        return row

    def _check_loose_id(self, stated: Statement, key: SessionKey) -> None:
        """A column named `id` may number tasks, and then two tables would blend into sessions that never ran."""
        old = self._ledger.entry(key)
        for name in ("model", "effort", "category") if old else ():
            if (held := old and old.record.table.get(f"{name}")) and stated.fields.get(name, held) != held:
                raise InputError(
                    f"{stated.loose_id} {stated.session_id!r} was imported before with the {name} {held!r}; "
                    f"pass --column {stated.loose_id}=tag if it is no session id, "
                    f"or --column session_id={stated.loose_id} if it is"
                )

    def _grade_for_row(self, table: Path, stated: Statement, claims: Record) -> None:
        from effortgate.tracking.scoring.journal.matching import journal_again

        old, named = self._ledger.entry(claims.key), stated.fields.get("journal_path")
        try:
            if found := named and self._find(table, named):
                self._grade(found, claims, old)
            elif old and old.record.grading:
                if "blocked_rate" in stated.fields and stated.fields["blocked_rate"] != old.record.table.get(
                    "blocked_rate"
                ):
                    path, journal = journal_again(self._ledger, old.record)
                    self._grade(path, claims, old, journal)
            elif named:
                raise InputError("was not found; import it once it is there", named)
        except InputError as error:
            self.notices.append(Notice(f"its journal {error}", stated.line, False).in_file(table))

    def _find(self, table: Path, named: str) -> Path | None:
        """A file that a table names: relative to the table's folder, or to one above it."""
        folders = table.resolve().parents
        candidates = [folder / os.path.expanduser(named) for folder in (*folders[:3], Path.cwd())]
        found = next((candidate for candidate in candidates if os.path.isfile(candidate)), None)
        self.sources.append(str(found or candidates[0]))
        return found

    def _transcript(self, table: Path, named: str) -> SessionKey | None:
        path = self._find(table, named)
        if path is None:
            return self._ledger.files.session_in(Path(named))
        key = None
        for file in with_companions(path):
            findings = list(read_file(file, Options(), transcripts_only=True))
            key = key or transcript_session(file, findings)
            self.take(file, (Notice(f.reason, f.line, False) if isinstance(f, Notice) else f for f in findings))
        return key

    def _grade(self, path: Path, claims: Record, old: Entry | None, journal: "Journal | None" = None) -> None:
        from effortgate.tracking.scoring.journal.grading import read_journal
        from effortgate.tracking.scoring.journal.matching import grading_claim

        rubric = self._ledger.settings.grading
        claim = grading_claim(path, journal or read_journal(path), rubric, claims, old and old.record)
        held, since = (old.record.grading, old.record.graded_at) if old else (None, 0)
        same_file = held is not None and held["path"] == claim["grading"]["path"]
        claims.claim("journal", claim, max(file_stamp(path), since + 1 if same_file else 0))
        if reason := claim["grading"]["result"]["reason"]:
            self.notices.append(Notice(f"the journal is ungraded: {reason}", None, False).in_file(path))

    def journal(self, path: Path) -> int | None:
        """Grade a journal for the one session that it belongs to. None if it matches none."""
        from effortgate.tracking.scoring.journal.grading import read_journal
        from effortgate.tracking.scoring.journal.matching import session_of

        journal = read_journal(path)
        entry = session_of(self._ledger, path, journal)
        if entry is None:
            if journal.session_id:
                raise InputError(f"the journal matches no session: none has the id {journal.session_id!r}", path)
            return None
        if (other := self._journal_of.setdefault(entry.id, path)) != path:
            self.notices.append(
                Notice(f"{other} is of the same session; the newer file counts", None, False).in_file(path)
            )
        claims = Record(*entry.record.key)
        self._grade(path, claims, entry, journal)
        return self._intake.add(claims)


def file_stamp(path: Path) -> int:
    """Of two files, the one saved later is the newer, in whichever order they are imported."""
    return min(path.stat().st_mtime_ns // 1000, stamp_now())


def _edits(fields: dict[str, Any], record: Record, priced: bool, settings: Settings) -> dict[str, Any]:
    """The cells of an exported row that differ from its record: they were edited, or derived by other settings."""
    session = msgspec.to_builtins(derive(record, settings))
    session |= {f"reward_{source}": value for source, value in session["rewards"].items()}
    session |= {f"tag.{name}": value for name, value in session["tags"].items()}

    def same(value: object, held: object) -> bool:
        if isinstance(value, float) and isinstance(held, float):
            return abs(value - held) <= 1e-6  # a spreadsheet rounds what it saves
        return value == held

    if priced and session["cost_usd"] is not None:  # today's prices beat those at the time of the export
        session["cost_usd"] = fields.get("cost_usd")
    edits = {name: value for name, value in fields.items() if not same(value, session.get(name))}
    for name, measured in (("reward_journal", record.grading), ("reward_checkpoints", record.guard.get("checkpoints"))):
        if name in edits and measured:  # only an explicit reward can overrule what was measured
            edits.setdefault("reward", edits.pop(name))
    return edits
