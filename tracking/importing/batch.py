"""Importing many files, in transactions short enough for others to log meanwhile."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path

from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.result import Result
from effortgate.tracking.formats.detection import usual_files
from effortgate.tracking.formats.findings import Finding, Options
from effortgate.tracking.importing import files
from effortgate.tracking.importing.importer import Importer
from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.ledger.seen_files import Seen, state_of
from effortgate.tracking.sessions.record import stamp_now

Progress = Callable[[str, int, int | None], None]
"""Called with a step's name, how much more of it is done, and its total if that is known."""

FINDINGS_PER_TRANSACTION = 1000

TRANSACTION_SECONDS = 0.15
"""Others who log must wait for a transaction, so each is kept short."""


class ImportResult(Result):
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


def import_into(
    ledger: Ledger,
    named: Sequence[Path],
    options: Options,
    category: str | None = None,
    harness: str | None = None,
    progress: Progress | None = None,
) -> ImportResult:
    run = _Import(ledger, options, category, harness, progress or (lambda *_: None))
    run.read(named)
    return run.result()


class _Import:
    def __init__(
        self, ledger: Ledger, options: Options, category: str | None, harness: str | None, progress: Progress
    ) -> None:
        self._ledger, self._options, self._progress = ledger, options, progress
        self._intake, self._seen = Intake(ledger), ledger.files
        self._importer = Importer(self._intake, category, harness)
        self._digest = digest([dict(options.columns), options.date_order, category, harness])
        self._named: set[Path] = set()
        self._passed_over: list[Notice] = []
        self._unchanged: set[int] = set()

    def read(self, named: Sequence[Path]) -> None:
        logs, journals, size = [], [], 0
        for path in self._expand(named):
            seen = self._seen.get(path)
            if seen and seen.unchanged(self._digest):
                self._unchanged.update(seen.rows)
            elif path.suffix.lower() in files.JOURNAL_SUFFIXES:
                journals.append(path)
            else:
                state = state_of(path)
                # A file that was changed is newer than its former self, even if it was restored with an older time.
                stamp = max(min(state[2] // 1000, stamp_now()), seen.stamp + 1000 if seen else 1)
                logs.append((path, state, stamp, seen))
                size += state[1]
        total = len(logs) + len(journals)
        with files.reading([path for path, *_ in logs], size, self._options) as contents:
            work, count = zip(logs, contents, strict=True), files.FILES_PER_TASK
            while batch := list(islice(work, count)):
                began = time.monotonic()
                with self._ledger.transaction():
                    for (path, state, stamp, seen), findings in batch:
                        self._take(path, state, stamp, seen, findings)
                quick = time.monotonic() - began < TRANSACTION_SECONDS  # a commit costs as much as twenty files
                count = min(2 * count, FINDINGS_PER_TRANSACTION) if quick else max(1, count // 2)
                self._progress("Reading", len(batch), total)
        for start in range(0, len(journals), files.FILES_PER_TASK):  # last, so that their sessions are there
            with self._ledger.transaction():
                for path in journals[start : start + files.FILES_PER_TASK]:
                    self._take_journal(path)
                    self._progress("Reading", 1, total)

    def _expand(self, named: Sequence[Path]) -> list[Path]:
        found: list[Path] = [] if named else sorted(usual_files())
        problems: list[tuple[Path, Notice]] = []
        for path in named:
            if os.path.isdir(path):
                found += files.walk(path, problems)
            else:
                self._named.add(path)
                found += [path] if path.suffix.lower() in files.JOURNAL_SUFFIXES else files.with_companions(path)
        for path, problem in problems:
            self._importer.take(path, [problem])
        return list({os.path.abspath(path): path for path in found}.values())

    def _take(
        self,
        path: Path,
        state: tuple[bytes, int, int, int],
        stamp: int,
        earlier: Seen | None,
        findings: Iterable[Finding],
    ) -> None:
        importer, rows, remaining = self._importer, list[int](), iter(findings)
        importer.sources, before = [], len(importer.notices)
        while part := list(islice(remaining, FINDINGS_PER_TRANSACTION)):
            if isinstance(part[0], files.UnknownFile) and path not in self._named:
                self._passed_over.append(Notice(part[0].reason, part[0].line, False).in_file(path))
                return
            rows += importer.take(path, part, stamp)
            if len(part) == FINDINGS_PER_TRANSACTION:
                self._ledger.let_others_write()
                self._progress("Rows", len(part), None)
        # A file with a refused record is read again next time, so that the refusal is reported again.
        complete = not any(notice.refused for notice in importer.notices[before:])
        if earlier and earlier.states[0] == state and earlier.options != self._digest:
            whole = complete and bool(earlier.options)
            importer.read_again(path, earlier.rows, list(dict.fromkeys(rows)), whole, bool(self._options.columns))
        self._seen.note(self._digest if complete else "", [state, *map(state_of, importer.sources)], rows, stamp)

    def _take_journal(self, path: Path) -> None:
        state = state_of(path)
        try:
            row = self._importer.journal(path)
        except InputError as error:
            self._importer.notices.append(Notice(error.reason, error.line, True).in_file(path))
            return
        if row is not None:
            self._seen.note(self._digest, [state], [row], 0)
            return
        reason = "the journal matches no session, by its front matter, its name or a journal_path"
        named = path in self._named
        (self._importer.notices if named else self._passed_over).append(Notice(reason, None, named).in_file(path))

    def result(self) -> ImportResult:
        changes = dict.fromkeys(self._unchanged, "unchanged") | self._intake.changes
        counts: Counter[str] = Counter()
        gaps: Counter[str | None] = Counter()
        for row_id, state, session in self._ledger.briefs_by_id(changes):
            if state == "waiting":
                counts["waiting"] += 1
            elif session is not None:
                counts[changes[row_id]] += 1
                gaps["deleted" if state == "deleted" else session.gap] += 1
        notices = list(dict.fromkeys(self._importer.notices))
        refused = [notice for notice in notices if notice.refused]
        return ImportResult(
            new=counts["new"],
            updated=counts["updated"],
            unchanged=counts["unchanged"],
            skipped=refused + self._passed_over,
            refused=len(refused),
            warnings=[notice for notice in notices if not notice.refused],
            waiting=counts["waiting"],
            usable=gaps.pop(None, 0),
            unusable={reason: count for reason, count in gaps.most_common() if reason},
        )
