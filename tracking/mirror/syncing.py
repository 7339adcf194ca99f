"""Making a ledger's sessions and events, and their runs in MLflow, say the same."""

from collections.abc import Callable
from typing import NamedTuple

from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.ledger.forgetting import FORGET, follow
from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.ledger.session_rows import Entry
from effortgate.tracking.ledger.tables import Pushed
from effortgate.tracking.mirror.client_store import ClientStore
from effortgate.tracking.mirror.feed import Feed
from effortgate.tracking.mirror.runs import EVENTS, LIVE, SESSIONS, STATE, SUPERSEDED, Run, run_to_keep
from effortgate.tracking.mirror.session_runs import event_in, event_run, record_in, session_key, session_run
from effortgate.tracking.sessions.events import Event
from effortgate.tracking.sessions.record import Record, SessionKey

_WITHOUT_RUN = ("merged", "forgotten")
"""The states of an entry that is no session."""


class _Pending(NamedTuple):
    """An entry that MLflow is behind on, and its run if it has one."""

    entry: Entry
    run: Run | None

    @property
    def needs_writing(self) -> bool:
        if self.run:
            return not self.run.deleted  # a deleted run takes no writes
        return self.entry.state not in _WITHOUT_RUN


class SessionSync:
    """One pull and one push of a home's sessions."""

    def __init__(self, store: ClientStore, ledger: Ledger, simulated: bool) -> None:
        self._store = store
        self._ledger = ledger
        self._feed = Feed(store, ledger, SESSIONS)
        self._experiment = self._feed.experiment
        self._simulated = simulated
        self._changed_entry_ids: set[int] = set()

    def pull(self, everything: bool, progress: Callable[[int], None]) -> int:
        """Take in what other machines wrote to MLflow, and what users deleted or restored there.

        Returns the number of sessions that changed. `progress` gets the number of runs in each page.
        """
        if self._feed.is_new or everything:
            self._ledger.pushed.forget_runs()
        for page in self._feed.changes(everything):
            self._merge_page(page)
            progress(len(page))
        # Left by a writer that was interrupted.
        for page in list(self._store.search(self._experiment, "active", unfinished=True)):
            self._merge_page(page)
        # Left likewise, or brought back by restoring the whole experiment.
        for page in list(self._store.search(self._experiment, "active", (STATE, SUPERSEDED))):
            for run in page:
                self._store.supersede(run)
        self._follow_deletions()
        return len(self._changed_entry_ids)

    def push(self, progress: Callable[[int], None]) -> None:
        """Write the sessions that MLflow is behind on. `progress` gets the number written in each batch."""
        is_swept = False
        for page in self._ledger.pushed.pending_pages(self._store.batch_size):
            runs_by_id = self._store.fetch(self._experiment, [entry.run_id for entry in page if entry.run_id])
            batch = [self._with_run(entry, runs_by_id) for entry in page]
            if any(pending.entry.record.life.since for pending in batch):
                batch = self._erase_earlier_lives(batch)
                if not is_swept:
                    self._erase_superseded()
                    is_swept = True
            run_ids = self._write([pending for pending in batch if pending.needs_writing])
            self._note(batch, run_ids)
            progress(sum(pending.needs_writing and pending.entry.state != "merged" for pending in batch))

    def _erase_earlier_lives(self, batch: list[_Pending]) -> list[_Pending]:
        """Erase the runs from before a session was forgotten. Returns the batch without them."""
        outdated = {run.id: run for entry, run in batch if run and _is_outdated(run, entry)}
        if outdated:
            with self._feed.batch():  # so that a backup from before is known for one, and is read again
                self._store.erase(self._experiment, list(outdated.values()))
        return [_Pending(entry, None if run and run.id in outdated else run) for entry, run in batch]

    def _erase_superseded(self) -> None:
        """A run that another has replaced is only marked as deleted, and still tells of its session."""
        pages = self._store.search(self._experiment, "all", (STATE, SUPERSEDED))
        self._store.erase(
            self._experiment, [run for page in pages for run in page if self._tells_of_the_forgotten(run)]
        )

    def _tells_of_the_forgotten(self, run: Run) -> bool:
        record = record_in(run)
        entry = self._ledger.entry(record.key) if record else None
        return entry is not None and _is_outdated(run, entry)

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
        outdated = []
        for run in surplus:
            if self._tells_of_the_forgotten(run):
                outdated.append(run)
            else:
                self._store.supersede(run)
        self._store.erase(self._experiment, outdated)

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
        intake.add_copy(record)
        if before and before.run_id != run.id and before.run_id in runs_by_id:
            duplicate = runs_by_id[before.run_id]
            candidates.append(duplicate)
            if duplicate_record := record_in(duplicate):
                intake.add_copy(duplicate_record)

        entry = self._ledger.entry(record.key)
        kept = run_to_keep(one for one in candidates if not (entry and _is_outdated(one, entry)))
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
        # Only the records are compared. Another machine's settings may derive other tags from the same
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
        if entry is None or entry.run_id != run.id or entry.state in _WITHOUT_RUN:
            return
        self._ledger.save(entry.record, entry, deleted=run.deleted)
        if entry.pushed == entry.revision:
            self._ledger.pushed.note_current(entry.id)
        self._changed_entry_ids.add(entry.id)

    def _with_run(self, entry: Entry, runs_by_id: dict[str, Run]) -> _Pending:
        """Find an entry's run, and merge in what it holds: another machine may have written since the pull."""
        if not entry.run_id:
            return _Pending(entry, None)
        run = runs_by_id.get(entry.run_id)
        if entry.state == "forgotten":
            return _Pending(entry, run)
        if run is None or run.superseded:
            run = run_to_keep(self._store.runs_of(self._experiment, session_key(entry.record.key)))
        if run and (record := record_in(run)):
            with self._ledger.transaction():
                Intake(self._ledger).add_copy(record)
                entry = self._ledger.entry(entry.record.key) or entry
        return _Pending(entry, run)

    def _write(self, batch: list[_Pending]) -> dict[int, str]:
        """Returns the id of each run written, by entry id."""
        if not batch:
            return {}
        run_ids = {}
        with self._feed.batch() as batch_tag:
            work = [(session_run(entry, self._simulated), run) for entry, run in batch]
            for pending, run_id in zip(batch, self._store.write(self._experiment, work, batch_tag), strict=True):
                run_ids[pending.entry.id] = run_id
                if pending.entry.state == "merged":
                    self._store.supersede_id(run_id)
                elif pending.entry.state == "deleted":
                    self._store.delete(run_id)
        return run_ids

    def _note(self, batch: list[_Pending], run_ids: dict[int, str]) -> None:
        """Store in the ledger how far MLflow now is."""
        notes = []
        for entry, run in batch:
            if entry.state in _WITHOUT_RUN:
                notes.append(Pushed(entry.id, None, entry.revision))
            elif run and run.deleted:  # to be written if it is restored
                notes.append(Pushed(entry.id, run.id, 0))
            else:
                notes.append(Pushed(entry.id, run_ids[entry.id], entry.revision))
        with self._ledger.transaction():
            self._ledger.pushed.note(notes)
            self._feed.noted()


def _is_outdated(run: Run, entry: Entry) -> bool:
    """Whether a run is from before its session was forgotten."""
    life = entry.record.life
    if life.is_forgotten or not life.since:
        return life.is_forgotten
    record = record_in(run)
    return record is not None and record.life < life


class EventSync:
    """An event never changes, so both sides only grow. `use_event` raises for an event with a damaged body."""

    def __init__(self, store: ClientStore, ledger: Ledger, use_event: Callable[[Event], object]) -> None:
        self._use_event = use_event
        self._store = store
        self._ledger = ledger
        self._events = ledger.events
        self._feed = Feed(store, ledger, EVENTS)

    def pull(self, everything: bool) -> int:
        """Add the events that others wrote. Returns how many sessions they have removed."""
        if self._feed.is_new or everything:
            self._events.forget_pushed()
        forgotten = 0
        damaged = []
        for page in self._feed.changes(everything):
            with self._ledger.transaction():
                for run in page:
                    if event := event_in(run, self._use_event):
                        self._events.add(event)
                        self._events.note_pushed([event])
                        if event.kind == FORGET:
                            forgotten += follow(self._ledger, event)
                    elif run.key and run.is_complete and not run.deleted:
                        damaged.append(run)
        for run in damaged:
            if self._events.get(run.tags.get("kind", ""), run.key or "") is None:
                logger.warning(
                    "the MLflow run %s of a decision is damaged and is left out; "
                    "`effortgate sync --full` on the machine that made the decision writes it again",
                    run.id,
                )
        return forgotten

    def push(self) -> int:
        """Write the events that MLflow lacks. Returns how many."""
        pushed = 0
        while events := self._events.pending(self._store.batch_size):
            with self._feed.batch() as batch:
                self._store.write(self._feed.experiment, [(event_run(event), None) for event in events], batch)
            with self._ledger.transaction():
                self._events.note_pushed(events)
                self._feed.noted()
            pushed += len(events)
        return pushed
