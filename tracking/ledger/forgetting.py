"""Removing sessions so that they stay removed, here and in every home that shares an MLflow store.

A forgotten session leaves an entry with nothing but its identity, which keeps out whatever comes for it later. The
decision is an event, and reaches other homes as any does. `Intake(ledger, recalls=True)` lets a session back in.
"""

from collections.abc import Iterable, Sequence

from effortgate.tracking.basics.times import now
from effortgate.tracking.ledger.intake import exact_session
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.ledger.session_rows import Entry
from effortgate.tracking.sessions.events import Event, new_id
from effortgate.tracking.sessions.record import FORGOTTEN, Record, SessionKey, stamp_now

FORGET = "forget"
"""The kind of the event."""
_SESSIONS_PER_EVENT = 2000
"""An event must fit into the tags of one MLflow run."""


def forget(ledger: Ledger, entry_ids: Iterable[int]) -> int:
    """Forget sessions, with the provisional ones that were merged into them. Returns how many there were.

    Call it inside a transaction. With very many it lets others write in between.
    """
    sessions = [entry.record for entry in sessions_behind(ledger, entry_ids)]
    keys = {record.key for record in sessions}
    pointers = [entry.record for entry in ledger.merged_entries() if _real(ledger, entry).record.key in keys]
    records = sessions + pointers
    for start in range(0, len(records), _SESSIONS_PER_EVENT):
        if start:
            ledger.let_others_write()
        part = records[start : start + _SESSIONS_PER_EVENT]
        stamp = max(stamp_now(), *(record.life.since + 1 for record in part))  # another's clock may run ahead
        event = Event(new_id(), FORGET, "", now(), {"stamp": stamp, "sessions": [record.key for record in part]})
        ledger.events.add(event)
        follow(ledger, event)
    return len(sessions)


def sessions_behind(ledger: Ledger, entry_ids: Iterable[int]) -> Sequence[Entry]:
    """The sessions that these entries are, or were merged into, and that are not forgotten yet."""
    entries = [_real(ledger, entry) for entry in map(ledger.entry_by_id, entry_ids) if entry]
    return list({entry.id: entry for entry in entries if entry.state not in ("forgotten", "merged")}.values())


def follow(ledger: Ledger, event: Event) -> int:
    """Do what an event says, unless a session has been recalled since. Returns how many sessions that removed."""
    removed = 0
    for record in markers_of(event):
        old = ledger.entry(record.key)
        if old is None or old.record.life < record.life:
            ledger.save(record, old)
            removed += old is not None and old.state in ("live", "deleted")
    return removed


def markers_of(event: Event) -> list[Record]:
    """The empty records that an event leaves in the place of its sessions."""
    marker = (True, int(event.body["stamp"]))
    return [Record(*SessionKey(*key), claims={FORGOTTEN: marker}) for key in event.body["sessions"]]


def _real(ledger: Ledger, entry: Entry) -> Entry:
    if entry.state != "merged":
        return entry
    return exact_session(ledger, entry.record.session_id, entry.record.harness) or entry
