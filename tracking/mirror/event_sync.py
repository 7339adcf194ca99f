"""Keeping the ledger's events and their MLflow runs the same. An event never changes, so both sides only grow."""

import msgspec

from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.mirror.client_store import ClientStore
from effortgate.tracking.mirror.feed import Feed
from effortgate.tracking.mirror.payloads import unpack
from effortgate.tracking.mirror.runs import EVENTS
from effortgate.tracking.mirror.session_runs import event_run
from effortgate.tracking.sessions.events import decode_event


class EventSync:
    def __init__(self, store: ClientStore, ledger: Ledger) -> None:
        self._store = store
        self._ledger = ledger
        self._events = ledger.events
        self._feed = Feed(store, ledger, EVENTS)

    def pull(self, everything: bool) -> int:
        """Add the events that others wrote. Returns how many were new."""
        if self._feed.is_new or everything:
            self._events.forget_pushed()
        pulled = 0
        for page in self._feed.changes(everything):
            with self._ledger.transaction():
                for run in page:
                    try:
                        event = decode_event(unpack(run.tags) or b"")
                    except msgspec.DecodeError:  # not effortgate's
                        continue
                    pulled += self._events.add(event)
                    self._events.note_pushed([event])
        return pulled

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
