"""Storing an import: many files, in transactions short enough for others to log meanwhile."""

import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.formats.findings import Finding, Options, Statement
from effortgate.tracking.formats.other_logs import OtherLogError, refuse_log_in_markdown
from effortgate.tracking.formats.tables.table import Table
from effortgate.tracking.from_mlflow.source import MlflowSource
from effortgate.tracking.importing import dropped_rows
from effortgate.tracking.importing.files import Content, Notices, read_frames, reading_files
from effortgate.tracking.importing.importer import Importer
from effortgate.tracking.importing.inputs import DATAFRAME, EVERYWHERE, Found, Input, find_inputs, find_usual_files
from effortgate.tracking.importing.row_identity import KnownTables, RowIdentity
from effortgate.tracking.importing.table_rows import NewSessions, refuse_reused_ids
from effortgate.tracking.ledger.billing import correct_history, reading_version
from effortgate.tracking.ledger.database import connect
from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.ledger.seen_files import JOURNAL, TABLE, FileState, KnownTable, Seen, state_of
from effortgate.tracking.ledger.session_rows import Entry
from effortgate.tracking.sessions.record import stamp_now
from effortgate.tracking.sessions.settings import Settings

if TYPE_CHECKING:
    from effortgate.tracking.from_mlflow.reading import Contents

ROWS_PER_PART = 5000
_FEW_FILES = 32
_MOST_FILES = 5000
TRANSACTION_SECONDS = 0.15
"""Others who log must wait for a transaction, so each is kept short."""
TABLE_READING = f"{TABLE} 3"
"""Change this when the same table would be read differently: every table is then read again."""

_Item = TypeVar("_Item")


Progress = Callable[[str, int, int | None], None]
"""Called with a step's name, how much more of it is done, and its total if that is known."""


class ImportResult(Result):
    """What an import did. A notice in `skipped` or `warnings` has a `path`, a `line` and a `reason`."""

    new: int
    updated: int
    unchanged: int
    skipped: list[Notice]
    refused: int
    """How many of `skipped` are faults: a record, or a file that was named."""
    warnings: list[Notice]
    """Faults that did not keep a session out."""
    waiting: int
    """Rows that wait for a session of their id."""
    usable: int
    """Sessions with a known model and effort, a reward and an end time."""
    unusable: dict[str, int]
    """The others, by their first reason."""
    forgotten: int = 0
    """Sessions that the files hold, and that stay out because of `forget`."""
    removed: int = 0
    """Sessions that `replace` removed, as their rows are gone."""


def import_into(
    ledger: Ledger, inputs: Sequence[Input], options: Options, progress: Progress | None = None
) -> ImportResult:
    """Import files, folders, DataFrames and MLflow experiments; with none, the harnesses' usual folders."""
    if options.replace and not (inputs and all(isinstance(item, Path | MlflowSource) for item in inputs)):
        raise InputError("--replace needs the path of each file or folder that the home is to match")
    notices = Notices()
    batch = Batch(ledger, options, notices, progress)
    correct_history(batch.intake)
    found, harbor = find_inputs(inputs, notices.faults) if inputs else (find_usual_files(), None)
    if harbor and harbor.files:
        from effortgate.tracking.upgrades import retire_harbor_phantoms

        if notice := retire_harbor_phantoms(ledger, *harbor):
            notices.faults.append(notice)
    batch.import_changed(found, read_frames(inputs, options))
    for source in inputs:
        if isinstance(source, MlflowSource):
            batch.import_experiments(source)
    return batch.result()


@contextmanager
def scratch_batch(options: Options, settings: Settings, notices: Notices) -> Iterator["Batch"]:
    """A batch inside a transaction of a ledger that is then thrown away."""
    with tempfile.TemporaryDirectory() as folder, closing(connect(Path(folder, "ledger.db"))) as db:
        ledger = Ledger(db, lambda: settings)
        with ledger.transaction():
            yield Batch(ledger, options, notices)


class _Pending(NamedTuple):
    """A file or a DataFrame that is about to be taken in."""

    found: Found
    state: FileState
    earlier: Seen | None = None

    @classmethod
    def new(cls, found: Found) -> "_Pending":
        if found is DATAFRAME:
            return cls(found, FileState(os.fsencode(found.path), 0, time.time_ns(), 0))
        return cls(found, state_of(found.path))

    @property
    def path(self) -> Path:
        return self.found.path

    @property
    def is_same_file(self) -> bool:
        """Whether it has not changed since it was last read."""
        return self.earlier is not None and self.earlier.states[0] == self.state

    def stamp(self) -> int:
        """How new it is. A file is newer than its former self, even if it was restored with an older time."""
        saved = min(self.state.modified_ns // 1000, stamp_now())
        return max(saved, self.earlier.stamp + 1000 if self.earlier else 1)

    @property
    def corrects_category(self) -> bool:
        """Importing a path again corrects its category. A wider import only fills gaps, and spares what is set."""
        if self.earlier is None:
            return self.found is DATAFRAME
        scope, given_for = self.found.scope, self.earlier.category_scope
        if given_for is None:
            return scope != EVERYWHERE
        return given_for == EVERYWHERE or (scope != EVERYWHERE and Path(scope).is_relative_to(given_for))


class Batch:
    """Stores what was read of the inputs of one import."""

    def __init__(self, ledger: Ledger, options: Options, notices: Notices, progress: Progress | None = None) -> None:
        self.ledger, self.intake = ledger, Intake(ledger, recalls=options.replace)
        self._options, self._notices = options, notices
        self._progress = progress or (lambda step, done, total: None)
        self._importer = Importer(self.intake, notices.faults, options.category, options.harness)
        self._known_tables = KnownTables(ledger.files)
        self._options_digest = _digest_of(options)
        self._transcript_reading = reading_version()
        self._unchanged: set[int] = set()
        self._removed = 0

    def import_changed(self, found: list[Found], frames: Iterable[Content]) -> None:
        """Read and store the files that may say something new."""
        pending = self._changed(found)
        self._take_files([file for file in pending if not file.found.is_journal], len(pending))
        for frame in frames:
            self.store(DATAFRAME, frame)
        # Journals come last, so that their sessions are there.
        self._take_journals([file for file in pending if file.found.is_journal], len(pending))

    def store(self, found: Found, content: Content) -> None:
        """Store an input that was not imported before."""
        with self.ledger.transaction():
            self._take(_Pending.new(found), content)

    def import_experiments(self, source: MlflowSource) -> None:
        from effortgate.tracking.from_mlflow.reading import Memory, read_experiments
        from effortgate.tracking.importing import from_experiments

        def recall(key: str) -> Memory:
            return Memory() if self._options.replace else from_experiments.recall(self.ledger, key)

        contents = read_experiments(source, self._options, recall)
        self._notices.add_all(Path(contents.name), contents.notices, contents.refusals)
        with self.ledger.transaction():
            self._removed += from_experiments.follow_removals(self.intake, contents)
            if contents.table is not None:
                state = FileState(from_experiments.note_name(contents), 0, time.time_ns(), 0)
                found = Found(Path(contents.name), EVERYWHERE, is_named=True)
                self._take(_Pending(found, state, self.ledger.files.named(state.name)), contents.table)
            self.store_traced(contents)

    def store_traced(self, contents: "Contents") -> None:
        """Store the sessions that an experiment's traces show, and their feedback."""
        from effortgate.tracking.importing.from_experiments import store_sessions

        with self.ledger.transaction():
            store_sessions(self._importer, contents, self._options)

    def store_journals(self, journals: Sequence[Found]) -> None:
        self._take_journals(list(map(_Pending.new, journals)), len(journals))

    def result(self) -> ImportResult:
        changes = dict.fromkeys(self._unchanged | self.intake.kept_out, "unchanged") | self.intake.changes
        counts: Counter[str] = Counter()
        gaps: Counter[str | None] = Counter()
        for entry_id, state, session in self.ledger.briefs_by_id(changes):
            if state in ("waiting", "forgotten"):
                counts[state] += 1
            elif session is not None:
                counts[changes[entry_id]] += 1
                gaps["deleted" if state == "deleted" else session.gap] += 1
        refusals = self._notices.refusals
        return ImportResult(
            new=counts["new"],
            updated=counts["updated"],
            unchanged=counts["unchanged"],
            skipped=refusals + self._notices.passed_over,
            refused=len(refusals),
            warnings=self._notices.warnings,
            waiting=counts["waiting"],
            forgotten=counts["forgotten"],
            removed=self._removed,
            usable=gaps.pop(None, 0),
            unusable={reason: count for reason, count in gaps.most_common() if reason},
        )

    def _changed(self, found_files: list[Found]) -> list[_Pending]:
        """The files that may say something new. The sessions of the others count as unchanged."""
        pending = []
        for found in found_files:
            earlier = self.ledger.files.get(found.path)
            if earlier and self._is_up_to_date(found, earlier):
                self._unchanged.update(earlier.rows)
            else:
                pending.append(_Pending(found, state_of(found.path), earlier))
        return pending

    def _is_up_to_date(self, found: Found, earlier: Seen) -> bool:
        if self._options.replace or (self._options.join and earlier.table):
            return False
        # A journal's grade changes only with the journal, or by `regrade`.
        is_read_alike = found.is_journal or earlier.reading in (self._transcript_reading, TABLE_READING)
        return is_read_alike and earlier.unchanged(self._options_digest)

    def _take_files(self, pending: list[_Pending], total: int) -> None:
        """Several files share a transaction, as a commit costs as much as twenty transcripts."""
        files, sizes = [file.found for file in pending], [file.state.size for file in pending]
        with reading_files(files, sizes, self._options) as contents:
            work = zip(pending, contents, strict=True)
            count, left = _FEW_FILES, len(pending)
            while part := _next_files(work, count):
                began = time.monotonic()
                with self.ledger.transaction():
                    for file, content in part:
                        self._take(file, content)
                left -= len(part)
                count = 2 * count if time.monotonic() - began < TRANSACTION_SECONDS else max(1, count // 2)
                # Nothing is read while the last files are written, so they should be few.
                count = min(count, _MOST_FILES, max(_FEW_FILES, left // 2))
                self._progress("Reading", len(part), total)

    def _take(self, file: _Pending, content: Content) -> None:
        if isinstance(content, Table):
            self._take_table(file, content)
        elif isinstance(content, Notice):  # what is known of its earlier rows is kept, for when it is mended
            self._notices.leave_out(file.path, content)
        else:
            fields = {name for finding in content if isinstance(finding, Statement) for name in finding.fields}
            self._note(
                file, self._store(file, _in_parts(content), self._turn_to(file), self._transcript_reading), fields
            )

    def _take_table(self, file: _Pending, table: Table) -> None:
        earlier = file.earlier
        own_entries = set(earlier.rows if earlier else ())
        dropped = set(earlier.dropped if earlier else ())
        # Version 0.1.0 let one numbered table overwrite another, so what it stored may not be this file's own.
        may_be_blended = (
            earlier and not earlier.reading and file.is_same_file and earlier.options == self._options_digest
        )
        try:
            trusted = set() if may_be_blended else own_entries | dropped
            refuse_reused_ids(
                self.ledger, table, self._options.harness, trusted, file.is_same_file or self._options.replace
            )
        except InputError as error:
            self._notices.leave_out(file.path, Notice(error.reason, error.line))
            return
        identity = RowIdentity(self.ledger, self._known_tables, table, self._options)
        if file.found is DATAFRAME:  # it has no path to be known by, only its rows
            file = file._replace(state=file.state._replace(name=os.fsencode(f"{file.path} {identity.fingerprint}")))
        known = identity.settle(file.state.name, file.is_same_file, len(own_entries))
        stamp = self._turn_to(file)

        def parts() -> Iterator[Sequence[Finding | int]]:
            yield from NewSessions(self._importer, table, identity, stamp).store(_in_parts(table.good_rows()))
            yield [*table.notices(), *identity.notices]

        self._note(file, self._store(file, parts(), stamp, TABLE_READING, known), table.field_names, table.is_export)

    def _turn_to(self, file: _Pending) -> int:
        """Set the importer up for a file. Returns the stamp of the file's claims."""
        self._importer.sources = []
        self._importer.corrects_category = file.corrects_category
        return file.stamp()

    def _store(
        self,
        file: _Pending,
        parts: Iterable[Sequence[Finding | int]],
        stamp: int,
        version: str,
        table: KnownTable | None = None,
    ) -> Seen:
        """Put a file's findings in the ledger. Returns the note of this reading."""
        importer = self._importer
        notices_before = len(self._notices.faults)
        entry_ids: list[int] = []
        for part in parts:
            entry_ids += importer.take(file.path, part, stamp)
            if len(part) == ROWS_PER_PART:
                self.ledger.let_others_write()
                self._progress("Rows", len(part), None)
        entry_ids = list(dict.fromkeys(entry_ids))
        is_complete = not any(notice.refused for notice in self._notices.faults[notices_before:])
        self._follow_other_options(file, entry_ids, is_complete)

        scope = file.earlier.category_scope if file.earlier else None
        if self._options.category and (scope is None or importer.corrects_category):
            scope = file.found.scope
        # A file with a refused record is read again next time, so that the refusal is reported again.
        options = self._options_digest if is_complete else ""
        states = list(dict.fromkeys([file.state, *map(state_of, importer.sources)]))
        return Seen(options, states, entry_ids, stamp, version, scope, table)

    def _note(self, file: _Pending, seen: Seen, fields: Iterable[str], is_export: bool = False) -> None:
        """Note that a file was read, and deal with the rows that it has lost."""
        seen.fields = sorted(fields)
        earlier = file.earlier
        if earlier and (seen.fields or earlier.is_table or earlier.dropped):
            newly_dropped = dropped_rows.note_what_was_dropped(self.ledger, earlier, seen)
            for notice in self._settle_dropped(seen, newly_dropped, is_export):
                self._notices.faults.append(notice.in_file(file.path))
        self.ledger.files.note(seen)

    def _settle_dropped(self, seen: Seen, newly_dropped: int, is_export: bool) -> list[Notice]:
        if self._options.replace and not seen.options:
            return [Notice("nothing is removed while a row is refused, as that row may be one to keep", refused=False)]
        if self._options.replace:
            removed, notices = dropped_rows.replace(self.intake, seen, is_export)
            self._removed += removed
            return notices
        sessions = plural(newly_dropped, "session")
        reason = f"its earlier import made {sessions} that this one does not; they still count until you pass --replace"
        return [Notice(reason, refused=False)] if newly_dropped else []

    def _follow_other_options(self, file: _Pending, entry_ids: list[int], is_complete: bool) -> None:
        """An unchanged file that is read with other options may give its rows other ids."""
        earlier = file.earlier
        if not (earlier and file.is_same_file) or earlier.options == self._options_digest:
            return
        if is_complete and earlier.options and len(earlier.rows) == len(entry_ids):
            _merge_former_sessions(self.intake, earlier, entry_ids)
        keeps_values = self._options.columns and not self._options.replace
        if keeps_values and earlier.options and set(earlier.rows) == set(entry_ids):
            reason = "it was imported before, and a value from then stays unless a column replaces it; see --replace"
            self._notices.faults.append(Notice(reason, refused=False).in_file(file.path))

    def _take_journals(self, pending: list[_Pending], total: int) -> None:
        for start in range(0, len(pending), _FEW_FILES):
            with self.ledger.transaction():
                for file in pending[start : start + _FEW_FILES]:
                    self._take_journal(file)
                    self._progress("Reading", 1, total)

    def _take_journal(self, file: _Pending) -> None:
        try:
            refuse_log_in_markdown(file.path)
            entry_id = self._importer.journals.take(file.path)
        except OtherLogError as error:
            self._notices.leave_out(file.path, Notice(error.reason, refused=file.found.is_named))
            return
        except InputError as error:
            self._notices.faults.append(Notice(error.reason, error.line).in_file(file.path))
            return
        if entry_id is not None:
            self.ledger.files.note(Seen(self._options_digest, [file.state], [entry_id], 0, JOURNAL))
            return
        reason = "the journal matches no session, by its front matter, its name or a journal_path"
        notices = self._notices.faults if file.found.is_named else self._notices.passed_over
        notices.append(Notice(reason, refused=file.found.is_named).in_file(file.path))


def _next_files(work: Iterable[tuple[_Pending, Content]], count: int) -> list[tuple[_Pending, Content]]:
    """The files for one transaction. A table ends the list, so that only one is in memory at a time."""
    part = []
    for file, content in islice(work, count):
        part.append((file, content))
        if isinstance(content, Table):
            break
    return part


def _in_parts(items: Sequence[_Item]) -> list[Sequence[_Item]]:
    return [items[start : start + ROWS_PER_PART] for start in range(0, len(items), ROWS_PER_PART)]


def _digest_of(options: Options) -> str:
    """Ledgers hold this, so an option that is left alone must not change it."""
    parts: list[object] = [dict(options.columns), options.date_order, options.category, options.harness]
    if options.set_fields or options.reward_scale or options.split_effort:
        parts += [dict(options.set_fields), options.reward_scale, options.split_effort]
    return digest(parts)


def _merge_former_sessions(intake: Intake, earlier: Seen, entry_ids: list[int]) -> None:
    """Fold the sessions of the earlier reading into those of this one.

    The entries are paired by their position, so both readings must have taken the whole file.
    """
    ledger = intake.ledger
    gone = (ledger.entry_by_id(entry_id) for entry_id in sorted(set(earlier.rows) - set(entry_ids)))
    former = [entry for entry in gone if entry and _is_table_only(entry)]
    if former:  # those that another file gave too are still that file's
        shared = {entry_id for seen in ledger.files.each() if seen.name != earlier.name for entry_id in seen.rows}
        former = [entry for entry in former if entry.id not in shared]
    successors = dict(zip(earlier.rows, entry_ids, strict=True))
    for entry in former:
        if successor := ledger.entry_by_id(successors[entry.id]):
            intake.absorb(entry.record.key, successor.record.key)
            intake.add(successor.record, latest=True)  # what the row says now beats all that was said under its old id


def _is_table_only(entry: Entry) -> bool:
    """Whether it is a live session of which only tables know, under an id that a table gave it."""
    record = entry.record
    has_own_id = not record.session_id.startswith("row-")  # `row_identity` follows the others
    return entry.state == "live" and has_own_id and not record.threads and record.origins <= {"table", "fill"}
