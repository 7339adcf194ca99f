"""Reading what an older release stored: format 1 (version 0.1.0) and format 2 (0.2.0).

Callers import this module only when such data turns up, so a home that has none pays nothing for it. Each released
format has a home in `tests/fixtures`, which must open whole.

Most changes need no code here. A field that a record, an event or a file's note gains has a default, and raising
`DERIVATION`, `READERS` or `GRADER` has every session derived, read or graded anew.
"""

import sqlite3
from collections.abc import Callable


def _same_tables(db: sqlite3.Connection) -> None:
    """Only the format's number rises, so that 0.1.0 refuses records with fields that it would drop."""


MIGRATIONS: dict[int, Callable[[sqlite3.Connection], None]] = {1: _same_tables}
"""For each older format of the ledger, the step that takes it to the next. It runs inside a transaction."""
