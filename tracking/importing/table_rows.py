"""Storing a table's rows: refusing ids that other runs have, and saving the new sessions in one step."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import cast

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.formats.findings import Finding
from effortgate.tracking.formats.tables.table import Table
from effortgate.tracking.importing.importer import Importer
from effortgate.tracking.importing.row_identity import RowIdentity
from effortgate.tracking.importing.workers import working_ahead
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.ledger.session_rows import NewEntry, new_entry
from effortgate.tracking.sessions.record import WAITING, Claims, Filled, Record, Stated

PARALLEL_FROM_ROWS = 15_000
_PARTS_AHEAD = 2
_MOST_WORKERS = 3
"""More would only take memory, as the ledger cannot be written faster."""
_NEVER_CORRECTED = ("model", "effort", "category", "tag.task")
"""A row that differs in one of these is of another run."""


_Entries = dict[int, NewEntry]
"""By the index of their row."""


def refuse_reused_ids(
    ledger: Ledger, table: Table, harness: str | None, own_entries: Collection[int], may_correct_all: bool
) -> None:
    """Raise InputError if the table gives another run an id that the ledger holds.

    A column named `id` may just number the rows, and then two tables would blend into sessions that never ran.
    `own_entries` came from this file before, so it may correct their results. With `may_correct_all`, as where only
    the options differ, it may correct anything.
    """
    if table.loose_id is None:
        return
    for index in table.good_rows():
        session_id = table.session_ids[index]
        if session_id is None:
            continue
        row_harness = table.harnesses[index] or harness
        for entry in ledger.entries_named(session_id):
            is_own = entry.id in own_entries
            is_elsewhere = row_harness is not None and entry.record.harness not in (row_harness, UNKNOWN, WAITING)
            if is_elsewhere or entry.state == "merged" or (is_own and may_correct_all):
                continue
            fields, held = table.fields_of(index), dict(entry.record.table)
            compared = fields if session_id.isdecimal() and not is_own else _NEVER_CORRECTED
            for name in compared:
                if name in fields and held.get(name) not in (None, fields[name]):
                    raise InputError(_reason(table.loose_id, session_id, name, held[name]), None, table.line_of(index))


def _reason(column: str, session_id: str, field: str, held: object) -> str:
    return (
        f"{column} {quoted(session_id)} was read before with the {field.removeprefix('tag.')} {quoted(held)}, "
        f"so no row was read; pass --column {column}=tag if it is no session id, --column task={column} if it names "
        f"a task, or --column session_id={column} if these are the same sessions"
    )


class NewSessions:
    """The quick way for the rows whose id is unused, as most of a large table's are. Use it inside a transaction."""

    def __init__(self, importer: Importer, table: Table, identity: RowIdentity, stamp: int) -> None:
        self._importer, self._identity, self._stamp = importer, identity, stamp
        self._ledger = importer.intake.ledger
        self._settings = self._ledger.settings
        self._category_stamp = importer.category_stamp()
        self._new_rows: set[int] = set()
        # Otherwise a row may touch a session of another id, so that the order of the rows matters.
        if not (table.is_export or identity.merges_sessions):
            session_ids = identity.session_ids()
            alone = [name for name, rows in Counter(session_ids).items() if name and rows == 1]
            unused = set(alone) - self._ledger.ids_in_use(alone)
            self._new_rows = {index for index, name in enumerate(session_ids) if name in unused}

    def store(self, parts: Sequence[Sequence[int]]) -> Iterator[list[Finding | int]]:
        """Store the new sessions among these rows, a part at a time.

        Yields each part's rows in order: the entry id of one that was stored, and the statement of one that was not.
        """
        workers = _MOST_WORKERS if len(self._new_rows) >= PARALLEL_FROM_ROWS else 0
        with working_ahead(self._entries_of, parts, _Entries, _PARTS_AHEAD, workers) as prepared:
            for part, entries in zip(parts, prepared, strict=True):
                taken: dict[int, Finding | int] = {**self._save(entries)}
                taken.update(self._identity.statements([index for index in part if index not in taken]))
                yield [taken[index] for index in part if index in taken]

    def _entries_of(self, rows: Sequence[int]) -> _Entries:
        """What the ledger is to store for each new session. This may run in a worker."""
        default_harness, category = self._importer.harness, self._importer.category
        filled: Filled = {"category": category} if category else {}
        entries = {}
        for index, statement in self._identity.statements(filter(self._new_rows.__contains__, rows)):
            fields = statement.fields
            harness = statement.harness or default_harness or (UNKNOWN if "model" in fields else None)
            if harness and not statement.bears_on_a_journal:
                record = Record(harness, statement.session_id).claim("table", fields, self._stamp)
                if filled:
                    record.claim("fill", filled, self._category_stamp)
                claims = Claims(cast(Stated, fields), {}, filled, None, {})
                entries[index] = new_entry(record, self._settings, claims)
        return entries

    def _save(self, entries: _Entries) -> dict[int, int]:
        """Store those whose id nobody has taken meanwhile. Returns their entry ids, by the index of their row."""
        if self._ledger.settings != self._settings:  # they were edited, so the entries may be derived wrongly
            return {}
        entry_ids = self._ledger.save_new(list(entries.values()))
        stored = {index: entry_id for index, entry_id in zip(entries, entry_ids, strict=True) if entry_id is not None}
        self._importer.intake.changes.update(dict.fromkeys(stored.values(), "new"))
        return stored
