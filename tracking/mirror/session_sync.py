"""Keeping the ledger's sessions and their MLflow runs the same, in both directions."""

import logging
from collections.abc import Callable

import msgspec

from effortgate.tracking.basics.wording import plural
from effortgate.tracking.ledger.entries import Entry
from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.ledger.push_state import Pushed
from effortgate.tracking.mirror.client_store import ClientStore
from effortgate.tracking.mirror.feed import Feed
from effortgate.tracking.mirror.runs import CONTENT, KEY, LIVE, SESSIONS, STATE, SUPERSEDED, Run, keeper, unpack
from effortgate.tracking.mirror.session_runs import session_key, session_run
from effortgate.tracking.sessions.record import Record, decode_record


class SessionSync:
    def __init__(self, store: ClientStore, ledger: Ledger, simulated: bool) -> None:
        self._store, self._ledger, self._simulated = store, ledger, simulated
        self._feed = Feed(store, ledger, SESSIONS)
        self.experiment = self._feed.experiment
        self._pulled: set[int] = set()

    def pull(self, everything: bool, progress: Callable[[int], None]) -> int:
        """Merge in what others wrote, deleted or restored. Returns the number of sessions that changed."""
        if self._feed.is_new or everything:
            self._ledger.pushed.forget_runs()
        for page in self._feed.changes(everything):
            self._take(page)
            progress(len(page))
        # Left by a writer that was cut off, or brought back by restoring the whole experiment.
        for page in list(self._store.search(self.experiment, "active", unfinished=True)):
            self._take(page)
        for page in list(self._store.search(self.experiment, "active", (STATE, SUPERSEDED))):
            for run in page:
                self._store.supersede(run)
        self._follow_deletions()
        return len(self._pulled)

    def _take(self, runs: list[Run]) -> None:
        found = [(run, record) for run in runs if (record := _record_of(run))]
        known = {entry.run_id for _, record in found if (entry := self._ledger.entry(record.key))}
        rivals = self._store.fetch(self.experiment, sorted(filter(None, known - {run.id for run in runs})))
        rivals |= {run.id: run for run in runs}
        surplus = []
        with self._ledger.transaction():
            intake = Intake(self._ledger)
            for run, record in found:
                before = self._ledger.entry(record.key)
                rival = rivals.get(before.run_id or "") if before and before.run_id != run.id else None
                intake.add(record)
                if rival and (theirs := _record_of(rival)):
                    intake.add(theirs)
                candidates = [run, rival] if rival else [run]
                kept = keeper(candidates)
                surplus += [other for other in candidates if other is not kept]
                if (entry := self._ledger.entry(record.key)) and (kept or entry.run_id == run.id):
                    self._adopt(entry, kept, was_behind=before is not None and before.pushed < before.revision)
            for assignment in {record.assigned["id"] for _, record in found if "id" in record.assigned}:
                intake.unite(assignment)
            self._pulled |= {row for row, change in intake.changes.items() if change != "unchanged"}
        for run in surplus:
            self._store.supersede(run)

    def _adopt(self, entry: Entry, run: Run | None, was_behind: bool) -> None:
        """Note which run is a session's, and whether it still needs writing."""
        if run is None:
            current = entry.state == "merged"
        elif was_behind or entry.state == "merged":
            current = entry.state != "merged" and run.holds(session_run(entry, self._simulated))
        else:  # tags that another machine's settings derive differently are no reason to write
            theirs = _record_of(run)
            whole = run.status != "RUNNING" and run.tags.get(CONTENT, " ").isalnum()
            current = whole and theirs is not None and theirs.says_the_same(entry.record)
        self._ledger.pushed.note([Pushed(entry.id, run.id if run else None, entry.revision if current else 0)])

    def _follow_deletions(self) -> None:
        deleted = [run for page in self._store.search(self.experiment, "deleted", (STATE, LIVE)) for run in page]
        noted = self._ledger.pushed.deleted_run_ids()
        # A run that is gone for good (`mlflow gc`) is not fetched, and so stays deleted.
        restored = self._store.fetch(self.experiment, sorted(noted - {run.id for run in deleted}))
        changed = [run for run in deleted if run.id not in noted] + list(restored.values())
        if back := sum(not run.deleted and not run.superseded for run in restored.values()):
            logging.getLogger("effortgate").warning(
                "%s restored in MLflow, and will count again",
                plural(back, "deleted session was", "deleted sessions were"),
            )
        if any(run.deleted for run in changed):
            self._store.experiment(SESSIONS)  # deleting the experiment deletes every run; this raises if so
        with self._ledger.transaction():
            for run in changed:
                entry = (record := _record_of(run)) and self._ledger.entry(record.key)
                if entry and entry.run_id == run.id and entry.state != "merged" and not run.superseded:
                    self._ledger.save(entry.record, entry, deleted=run.deleted)
                    if entry.pushed == entry.revision:
                        self._ledger.pushed.note_current(entry.id)
                    self._pulled.add(entry.id)

    def push(self, progress: Callable[[int], None]) -> None:
        """Write every session that MLflow is behind on, calling `progress` with the number in each batch."""
        for page in self._ledger.pushed.pending_pages(self._store.batch_size):
            runs = self._store.fetch(self.experiment, [entry.run_id for entry in page if entry.run_id])
            work = []
            for entry in page:
                run = runs.get(entry.run_id or "")
                if entry.run_id and (run is None or run.superseded):
                    matches = self._store.search(self.experiment, tag=(KEY, session_key(entry.record.key)))
                    run = keeper([match for matches_page in matches for match in matches_page])
                if run and (theirs := _record_of(run)):  # another machine may have written since the pull
                    with self._ledger.transaction():
                        Intake(self._ledger).add(theirs)
                        entry = self._ledger.entry(entry.record.key) or entry
                work.append((entry, run))
            progress(self._write(work))

    def _write(self, work: list[tuple[Entry, Run | None]]) -> int:
        # A provisional session that never had a run needs none, and a deleted run takes no writes.
        writes = [(entry, run) for entry, run in work if (not run.deleted if run else entry.state != "merged")]
        run_ids: list[str] = []
        if writes:
            with self._feed.batch() as batch:
                specs = [(session_run(entry, self._simulated), run) for entry, run in writes]
                run_ids = self._store.write(self.experiment, specs, batch)
                for (entry, _), run_id in zip(writes, run_ids, strict=True):
                    if entry.state == "merged":
                        self._store.supersede(Run(run_id, False, "", None, {}))
                    elif entry.state == "deleted":
                        self._store.delete(run_id)
        noted = [Pushed(entry.id, None, entry.revision) for entry, _ in work if entry.state == "merged"]
        noted += [Pushed(entry.id, run.id, 0) for entry, run in work if run and run.deleted and entry.state != "merged"]
        noted += [Pushed(e.id, r, e.revision) for (e, _), r in zip(writes, run_ids, strict=True) if e.state != "merged"]
        with self._ledger.transaction():
            self._ledger.pushed.note(noted)
            self._feed.noted()
        return sum(entry.state != "merged" for entry, _ in writes)


def _record_of(run: Run) -> Record | None:
    """None for a run that is not effortgate's, or whose record was edited by hand."""
    payload = unpack(run.tags)
    try:
        record = decode_record(payload) if payload else None
    except msgspec.DecodeError:
        return None
    return record if record and session_key(record.key) == run.key else None
