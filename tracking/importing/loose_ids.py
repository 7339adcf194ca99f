"""A column named `id` may just number the rows, and then two tables would blend into sessions that never ran."""

from collections.abc import Collection

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.formats.tables.table import Table
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.sessions.record import WAITING

_WHAT_RAN = ("model", "effort", "category", "tag.task")


def refuse_reused_ids(
    ledger: Ledger, table: Table, harness: str | None, own_entries: Collection[int], is_same_file: bool
) -> None:
    """Raise InputError if the table gives another run an id that the ledger holds.

    `own_entries` came from this file before, so it may correct their results. Where only the options differ
    (`is_same_file`), it may correct anything.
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
            if is_elsewhere or entry.state == "merged" or (is_own and is_same_file):
                continue
            fields, held = table.fields_of(index), dict(entry.record.table)
            compared = fields if session_id.isdecimal() and not is_own else _WHAT_RAN
            for name in compared:
                if name in fields and held.get(name) not in (None, fields[name]):
                    raise InputError(_reason(table.loose_id, session_id, name, held[name]), None, table.line_of(index))


def _reason(column: str, session_id: str, field: str, held: object) -> str:
    return (
        f"{column} {quoted(session_id)} was read before with the {field.removeprefix('tag.')} {quoted(held)}, "
        f"so no row was read; pass --column {column}=tag if it is no session id, --column task={column} if it names "
        f"a task, or --column session_id={column} if these are the same sessions"
    )
