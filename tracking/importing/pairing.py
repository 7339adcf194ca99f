"""Telling which rows of a revised table are which of its earlier rows."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from typing import Any, TypeVar

Row = TypeVar("Row")
Earlier = TypeVar("Earlier")
Fields = Mapping[str, Any]

_WHAT_RAN = {"harness", "model", "effort", "selected_effort", "category", "tag.task", "started_at", "ended_at"}


def pair_equal(rows: Mapping[Row, Hashable], earlier: Mapping[Earlier, Hashable]) -> dict[Row, Earlier]:
    """Pair rows whose values are equal, one to one and in order."""
    waiting: dict[Hashable, list[Earlier]] = defaultdict(list)
    for old, value in reversed(list(earlier.items())):
        waiting[value].append(old)
    return {row: waiting[value].pop() for row, value in rows.items() if waiting.get(value)}


def pair_revised(rows: Mapping[Row, Fields], earlier: Mapping[Earlier, Fields]) -> dict[Row, Earlier]:
    """Pair rows by the fields that both versions have, from the surest evidence to the least sure.

    1. All of those fields agree: a column was added or removed.
    2. They agree on what ran: a result was corrected.
    3. They agree but for one field, and that accounts for every earlier row that is left: a name was corrected.
       Taking only some would pick out the rows of another run that happened to end the same way.
    """
    shared = _names_in(rows) & _names_in(earlier)
    if not shared:
        return {}
    pairs: dict[Row, Earlier] = {}
    for names in (shared, shared & _WHAT_RAN):
        pairs |= _pair_on(names, rows, earlier)
        paired = set(pairs.values())
        rows = {row: fields for row, fields in rows.items() if row not in pairs}
        earlier = {old: fields for old, fields in earlier.items() if old not in paired}
    if rows and earlier and len(shared) > 1:
        for corrected in sorted(shared & _WHAT_RAN):
            renamed = _pair_on(shared - {corrected}, rows, earlier)
            if len(renamed) == len(earlier):
                return pairs | renamed
    return pairs


def _names_in(rows: Mapping[Any, Fields]) -> set[str]:
    return {name for fields in rows.values() for name in fields}


def _pair_on(
    names: Collection[str], rows: Mapping[Row, Fields], earlier: Mapping[Earlier, Fields]
) -> dict[Row, Earlier]:
    def value_of(fields: Fields) -> str:
        return repr([fields.get(name) for name in names])

    return pair_equal(
        {row: value_of(fields) for row, fields in rows.items()},
        {old: value_of(fields) for old, fields in earlier.items()},
    )
