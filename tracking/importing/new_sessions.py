"""Storing in one step the rows of a table that are new sessions. Most rows of a large table are."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, cast

from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.formats.findings import Finding, Statement
from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.sessions.claims import Claims, Filled, Stated
from effortgate.tracking.sessions.record import Record, SessionKey

FEWEST = 50
"""Fewer findings than this are taken one by one."""


class Defaults(NamedTuple):
    """What an import gives the rows that name none."""

    harness: str | None
    category: str | None
    category_stamp: int


def store_new_sessions(
    intake: Intake, findings: Sequence[Finding], stamp: int, defaults: Defaults
) -> dict[int, tuple[SessionKey, int]]:
    """Returns, by its position among the findings, the session and the entry id of each row that was stored."""
    statements = {position: found for position, found in enumerate(findings) if isinstance(found, Statement)}
    if any(_names_another_session(statement) for statement in statements.values()):
        return {}
    rows_of_id = Counter(statement.session_id for statement in statements.values())
    in_use = intake.ledger.ids_in_use(list(rows_of_id))
    filled: Filled = {"category": defaults.category} if defaults.category else {}
    records: dict[int, tuple[Record, Claims]] = {}
    for position, statement in statements.items():
        fields, session_id = statement.fields, statement.session_id
        harness = statement.harness or defaults.harness or (UNKNOWN if "model" in fields else None)
        is_new = rows_of_id[session_id] == 1 and session_id not in in_use
        if harness and is_new and not (statement.bears_on_a_journal or statement.recorded_at):
            record = Record(harness, session_id).claim("table", fields, stamp)
            if filled:
                record.claim("fill", filled, defaults.category_stamp)
            records[position] = record, Claims(cast(Stated, fields), {}, filled, None, {})
    entry_ids = intake.ledger.save_new(list(records.values()))
    intake.changes.update(dict.fromkeys(entry_ids, "new"))
    return {
        position: (record.key, entry_id)
        for (position, (record, _)), entry_id in zip(records.items(), entry_ids, strict=True)
    }


def _names_another_session(statement: Statement) -> bool:
    """Whether taking it may touch a session of another id, so that the order of the rows matters."""
    return bool(statement.record or statement.transcript or statement.formerly or statement.replaces)
