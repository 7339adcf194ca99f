"""Each column by which rows are looked up has a twin, `NAME_2`, with the same value and an index of its own.

A checksum cannot tell of a row that a query fails to find. But damage strikes one twin and not the other, so the same
query on the twins then finds another number of rows. That takes no longer than the lookup, however large the table.
"""

import re
import sqlite3
from collections.abc import Mapping
from functools import cache


class Twins:
    """The twinned columns of one table."""

    def __init__(self, table: str, *columns: str) -> None:
        self._table = table
        self._column = re.compile(rf"(?<![:\w])({'|'.join(columns)})\b")
        firsts = ", ".join(columns)
        self.columns = f"{firsts}, {self._of_twins(firsts)}"
        self.agree = f"({firsts}) IS ({self._of_twins(firsts)})"
        """As SQL, about one row."""
        self._comparison = cache(self._comparison_of)

    def find_the_same(
        self, db: sqlite3.Connection, lookup: str, parameters: Mapping[str, object], by: str = "count(*)"
    ) -> bool:
        """Whether a condition, with named parameters, gives the same sums by the columns as by their twins."""
        return bool(db.execute(self._comparison(lookup, by), parameters).fetchone()[0])

    def disagreeing(self, db: sqlite3.Connection) -> list[int]:
        """The rows in which a column differs from its twin. This reads the whole table."""
        return [rowid for (rowid,) in db.execute(f"SELECT rowid FROM {self._table} NOT INDEXED WHERE NOT {self.agree}")]

    def _comparison_of(self, lookup: str, by: str) -> str:
        query = f"(SELECT {by} FROM {self._table} WHERE {lookup})"
        return f"SELECT {query} = {self._of_twins(query)}"

    def _of_twins(self, sql: str) -> str:
        return self._column.sub(r"\1_2", sql)


SESSION_TWINS = Twins("sessions", "harness", "session_id", "state", "ended", "assignment", "journal_path", "guarded")
EVENT_TWINS = Twins("events", "id", "kind", "subject", "at")
