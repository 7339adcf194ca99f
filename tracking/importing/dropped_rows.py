"""What a table said when it was last read, and no longer says. `--replace` takes that out of the home."""

import os
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.ledger.forgetting import forget, sessions_behind
from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.ledger.seen_files import Seen, state_of
from effortgate.tracking.ledger.session_rows import Entry
from effortgate.tracking.sessions.record import FORGOTTEN, Record

_OF_A_TABLE = {"table", "fill", "journal", FORGOTTEN.partition(".")[0]}
"""The origins of a session that rows alone have told of."""
_CLAIM = "table."
_SESSIONS_PER_TRANSACTION = 2000


class Replaced(NamedTuple):
    removed: int
    notices: list[Notice]


def note_what_was_dropped(ledger: Ledger, earlier: Seen, seen: Seen) -> int:
    """Carry over to a file's new note what its earlier readings gave. Returns how many sessions are newly dropped."""
    seen.fields = sorted({*earlier.fields, *seen.fields})
    left_behind = [member.key for member in seen.table.members if member.index is None] if seen.table else []
    former = {*earlier.rows, *earlier.dropped, *(entry.id for entry in map(ledger.entry, left_behind) if entry)}
    rows = set(seen.rows)
    seen.dropped = sorted({entry.id for entry in sessions_behind(ledger, former - rows)} - rows)
    return len(set(seen.dropped).intersection(earlier.rows))


def replace(intake: Intake, seen: Seen, is_export: bool) -> Replaced:
    """Forget the sessions of the rows that are gone, and withdraw the values that are. `seen` is the new reading.

    A session that something else tells of stays, without what only this file said. An export's rows are whole records,
    which do not show who said what, so no value of theirs is withdrawn.
    """
    ledger = intake.ledger
    others = _other_holders(ledger, seen)
    dropped = sessions_behind(ledger, seen.dropped)
    shared = [entry for entry in dropped if entry.id in others or not is_only_a_row(entry)]
    removed = forget(ledger, {entry.id for entry in dropped} - {entry.id for entry in shared})
    if not is_export:
        for number, entry_id in enumerate([*(entry.id for entry in shared), *seen.rows], 1):
            if entry := ledger.entry_by_id(entry_id):
                _withdraw(intake, entry, seen, others.get(entry_id, ()))
            if number % _SESSIONS_PER_TRANSACTION == 0:
                ledger.let_others_write()
    seen.dropped = [entry.id for entry in shared if entry.id in others]  # they go once no other file has them
    if not shared:
        return Replaced(removed, [])
    sessions = plural(len(shared), "session that it no longer holds stays", "sessions that it no longer holds stay")
    reason = f"{sessions}, as another file or a log tells of the same; `effortgate forget` removes any session"
    return Replaced(removed, [Notice(reason, refused=False)])


def _other_holders(ledger: Ledger, seen: Seen) -> dict[int, list[Seen]]:
    """The other inputs that hold each of this file's sessions. A file that is gone may be this one, renamed."""
    own = {*seen.rows, *seen.dropped}
    holders = defaultdict(list)
    for other in ledger.files.each():
        shared = own.intersection(other.rows) if other.name != seen.name and not other.is_journal else ()
        if shared and (not os.path.isabs(other.name) or state_of(other.name).size >= 0):
            for entry_id in shared:
                holders[entry_id].append(other)
    return holders


def is_only_a_row(entry: Entry) -> bool:
    return not entry.record.threads and entry.record.origins <= _OF_A_TABLE


def _withdraw(intake: Intake, entry: Entry, seen: Seen, others: Collection[Seen]) -> None:
    """Withdraw the values under this file's fields that this reading did not state, and no other input has."""
    if any(other.is_table and not other.fields for other in others):  # an earlier release did not note its fields
        return
    own = set(seen.fields).difference(*(other.fields for other in others))
    stale = [
        name.removeprefix(_CLAIM)
        for name, (value, stamp) in entry.record.claims.items()
        if stamp < seen.stamp and value is not None and name.startswith(_CLAIM) and name.removeprefix(_CLAIM) in own
    ]
    if stale:
        intake.add(Record(*entry.record.key).claim("table", dict.fromkeys(stale), seen.stamp))
