"""Merging into the ledger what other machines wrote to MLflow, and what users deleted or restored there."""

from collections.abc import Callable

from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.ledger.tables import Entry, Pushed
from effortgate.tracking.mirror.client_store import ClientStore
from effortgate.tracking.mirror.feed import Feed
from effortgate.tracking.mirror.runs import LIVE, SESSIONS, STATE, SUPERSEDED, Run, run_to_keep
from effortgate.tracking.mirror.session_runs import record_in, session_key, session_run
from effortgate.tracking.sessions.record import Record, SessionKey


class SessionPull:
    """One pull from the feed of sessions."""

    def __init__(self, store: ClientStore, ledger: Ledger, feed: Feed, simulated: bool) -> None:
        self._store = store
        self._ledger = ledger
        self._feed = feed
        self._experiment = feed.experiment
        self._simulated = simulated
        self._changed_entry_ids: set[int] = set()

    def pull(self, everything: bool, progress: Callable[[int], None]) -> int:
        """Returns the number of sessions that changed. `progress` gets the number of runs in each page."""
        if self._feed.is_new or everything:
            self._ledger.pushed.forget_runs()
        for page in self._feed.changes(everything):
            self._merge_page(page)
            progress(len(page))
        # Left by a writer that was cut off.
        for page in list(self._store.search(self._experiment, "active", unfinished=True)):
            self._merge_page(page)
        # Left likewise, or brought back by restoring the whole experiment.
        for page in list(self._store.search(self._experiment, "active", (STATE, SUPERSEDED))):
            for run in page:
                self._store.supersede(run)
        self._follow_deletions()
        return len(self._changed_entry_ids)

    def _merge_page(self, page: list[Run]) -> None:
        found = [(run, record) for run in page if (record := record_in(run))]
        records = [record for _, record in found]
        readable_ids = {run.id for run, _ in found}
        unreadable = [run for run in page if run.id not in readable_ids and run.key and run.is_complete]
        runs_by_id = self._with_noted_runs(page, records)
        surplus = []
        with self._ledger.transaction():
            intake = Intake(self._ledger)
            for run, record in found:
                surplus += self._merge_run(intake, run, record, runs_by_id)
            for run in unreadable:
                self._mend_run(run)
            for assignment in {record.assigned["id"] for record in records if "id" in record.assigned}:
                intake.unite(assignment)
            for entry_id, change in intake.changes.items():
                if change != "unchanged":
                    self._changed_entry_ids.add(entry_id)
        for run in surplus:
            self._store.supersede(run)

    def _mend_run(self, run: Run) -> None:
        """Have a run whose record is damaged written again, or else say that its session is missing here."""
        if run.deleted or run.superseded:
            return
        key = SessionKey(run.tags.get("harness", ""), run.tags.get("session_id", ""))
        entry = self._ledger.entry(key) if session_key(key) == run.key else None
        if entry is None:
            logger.warning(
                "the MLflow run %s of session %s is damaged and is left out; "
                "`effortgate sync --full` on the machine that logged it writes it again",
                run.id,
                key.session_id or "unknown",
            )
        elif entry.run_id in (None, run.id):
            self._ledger.pushed.note([Pushed(entry.id, run.id, 0)])

    def _with_noted_runs(self, page: list[Run], records: list[Record]) -> dict[str, Run]:
        """The page's runs by id, with any other runs that the ledger has noted for the same sessions."""
        in_page = {run.id: run for run in page}
        entries = [self._ledger.entry(record.key) for record in records]
        noted_ids = {entry.run_id for entry in entries if entry and entry.run_id}
        return self._store.fetch(self._experiment, sorted(noted_ids - in_page.keys())) | in_page

    def _merge_run(self, intake: Intake, run: Run, record: Record, runs_by_id: dict[str, Run]) -> list[Run]:
        """Merge one run's record. Returns the runs to remove, as when two machines each made one for its session."""
        before = self._ledger.entry(record.key)
        candidates = [run]
        intake.add(record)
        if before and before.run_id != run.id and before.run_id in runs_by_id:
            duplicate = runs_by_id[before.run_id]
            candidates.append(duplicate)
            if duplicate_record := record_in(duplicate):
                intake.add(duplicate_record)

        kept = run_to_keep(candidates)
        entry = self._ledger.entry(record.key)
        if entry and (kept or entry.run_id == run.id):
            was_behind = before is not None and before.pushed < before.revision
            revision = entry.revision if self._is_current(entry, kept, was_behind) else 0
            self._ledger.pushed.note([Pushed(entry.id, kept.id if kept else None, revision)])
        return [candidate for candidate in candidates if candidate is not kept]

    def _is_current(self, entry: Entry, run: Run | None, was_behind: bool) -> bool:
        """Whether MLflow needs no further write for this entry."""
        if entry.state == "merged":  # it has become another session, and should have no run
            return run is None
        if run is None:
            return False
        if was_behind:
            return run.holds(session_run(entry, self._simulated))
        # Only the records are compared. Another machine's settings or version may derive other tags from the same
        # record, and the two would then rewrite each other's runs for ever.
        record = record_in(run)
        return run.is_complete and record is not None and record.says_the_same(entry.record)

    def _follow_deletions(self) -> None:
        pages = self._store.search(self._experiment, "deleted", (STATE, LIVE))
        deleted = {run.id: run for page in pages for run in page}
        noted_ids = self._ledger.pushed.deleted_run_ids()
        newly_deleted = [run for run in deleted.values() if run.id not in noted_ids]
        # A run that is gone for good (`mlflow gc`) is not fetched, and so stays deleted.
        restored = list(self._store.fetch(self._experiment, sorted(noted_ids - deleted.keys())).values())
        if count := sum(not run.deleted and not run.superseded for run in restored):
            subject = plural(count, "deleted session was", "deleted sessions were")
            logger.warning("%s restored in MLflow, and will count again", subject)

        changed = newly_deleted + restored
        if any(run.deleted for run in changed):
            self._store.experiment(SESSIONS)  # deleting the experiment deletes every run; this raises if so
        with self._ledger.transaction():
            for run in changed:
                self._copy_deletion(run)

    def _copy_deletion(self, run: Run) -> None:
        """Make a session deleted or live, as its run is."""
        record = record_in(run)
        if record is None or run.superseded:
            return
        entry = self._ledger.entry(record.key)
        if entry is None or entry.run_id != run.id or entry.state == "merged":
            return
        self._ledger.save(entry.record, entry, deleted=run.deleted)
        if entry.pushed == entry.revision:
            self._ledger.pushed.note_current(entry.id)
        self._changed_entry_ids.add(entry.id)
