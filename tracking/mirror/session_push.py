"""Writing to MLflow the sessions that it is behind on."""

from collections.abc import Callable
from typing import NamedTuple

from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.ledger.tables import Entry, Pushed
from effortgate.tracking.mirror.client_store import ClientStore
from effortgate.tracking.mirror.feed import Feed
from effortgate.tracking.mirror.runs import KEY, Run, run_to_keep
from effortgate.tracking.mirror.session_runs import record_in, session_key, session_run


class _Pending(NamedTuple):
    """An entry that MLflow is behind on, and its run if it has one."""

    entry: Entry
    run: Run | None

    @property
    def needs_writing(self) -> bool:
        if self.run:
            return not self.run.deleted  # a deleted run takes no writes
        return self.entry.state != "merged"  # a provisional session that never had a run needs none


class SessionPush:
    """One push to the feed of sessions."""

    def __init__(self, store: ClientStore, ledger: Ledger, feed: Feed, simulated: bool) -> None:
        self._store = store
        self._ledger = ledger
        self._feed = feed
        self._experiment = feed.experiment
        self._simulated = simulated

    def push(self, progress: Callable[[int], None]) -> None:
        """`progress` gets the number of sessions written in each batch."""
        for page in self._ledger.pushed.pending_pages(self._store.batch_size):
            runs_by_id = self._store.fetch(self._experiment, [entry.run_id for entry in page if entry.run_id])
            batch = [self._with_run(entry, runs_by_id) for entry in page]
            run_ids = self._write([pending for pending in batch if pending.needs_writing])
            self._note(batch, run_ids)
            progress(sum(pending.needs_writing and pending.entry.state != "merged" for pending in batch))

    def _with_run(self, entry: Entry, runs_by_id: dict[str, Run]) -> _Pending:
        """Find an entry's run, and merge in what it holds: another machine may have written since the pull."""
        if not entry.run_id:
            return _Pending(entry, None)
        run = runs_by_id.get(entry.run_id)
        if run is None or run.superseded:
            pages = self._store.search(self._experiment, tag=(KEY, session_key(entry.record.key)))
            run = run_to_keep(match for page in pages for match in page)
        if run and (record := record_in(run)):
            with self._ledger.transaction():
                Intake(self._ledger).add(record)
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
            if entry.state == "merged":
                notes.append(Pushed(entry.id, None, entry.revision))
            elif run and run.deleted:  # to be written if it is restored
                notes.append(Pushed(entry.id, run.id, 0))
            else:
                notes.append(Pushed(entry.id, run_ids[entry.id], entry.revision))
        with self._ledger.transaction():
            self._ledger.pushed.note(notes)
            self._feed.noted()
