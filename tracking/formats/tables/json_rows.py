"""Tables in JSON: a row to a line, a list of rows, or an object that wraps such a list."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.json_lines import ROWS_LOOKED_AT, load_document, objects
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.formats.other_logs import is_message, refuse_conversation
from effortgate.tracking.formats.tables.columns import field_alone, header_score, usual_field
from effortgate.tracking.formats.tables.grid import ROWS_AT_A_TIME, Cell, Grid, RefusedRow, as_cell

_Row = dict[str, Any]
_SHARED_FIELDS = ("harness", "model", "effort", "category")
"""What a wrapping object may state once for all of its rows."""
_SETTINGS = ("config", "metadata", "meta", "settings", "args")
"""The names of the objects in which a wrapper may state them instead."""
_WRAPPED_WITHIN = 2


def is_row(row: _Row, chosen: Mapping[str, str]) -> bool:
    """Whether a JSON object could be a row of a table, or wraps some."""
    return not is_message(row, chosen) and (header_score(row, chosen) > 0 or any(_wrapped_lists(row, chosen)))


def are_rows(rows: Sequence[_Row], chosen: Mapping[str, str]) -> bool:
    """Whether a file's first objects plainly are a table. Raises OtherLogError if they are a conversation.

    One object with a `model` or a `status` is not enough: logs, settings and lists of things to do have those too.
    """
    refuse_conversation(rows, chosen)
    has_rewards = any(field_alone(header, chosen) == "reward" for header in _headers_of(rows))
    if has_rewards or (rows and any(_wrapped_lists(rows[0], chosen))):
        return True
    telling = sum(_tells_of_a_session(row, chosen) for row in rows)
    return telling > 0 and 2 * telling >= len(rows)


def _tells_of_a_session(row: _Row, chosen: Mapping[str, str]) -> bool:
    """A status alone does so only beside an id that is called a session's."""
    headers = [header for header in row if usual_field(header) != "status"]
    is_a_sessions = any("session" in header.lower() for header in headers)
    return header_score(row if is_a_sessions else headers, chosen) > 0


def read_json_lines(path: Path, chosen: Mapping[str, str]) -> Grid:
    rows = objects(path)
    first_two = list(islice(rows, 2))
    if len(first_two) == 1 and isinstance(only := first_two[0][1], dict) and any(_wrapped_lists(only, chosen)):
        return _grid_of_document(only, chosen)
    return _grid_of(chain(first_two, rows))


def read_json(path: Path, chosen: Mapping[str, str]) -> Grid:
    """A file that is one JSON value. Its "lines" are the positions in its list of rows."""
    return _grid_of_document(load_document(path), chosen)


def _grid_of_document(document: Any, chosen: Mapping[str, str]) -> Grid:
    items = document if isinstance(document, list) else _unwrap(document, chosen)
    return _grid_of(
        (number, item if isinstance(item, dict) else Notice("the item is not a JSON object", number))
        for number, item in enumerate(items, 1)
    )


def _unwrap(document: _Row, chosen: Mapping[str, str]) -> list[Any]:
    """The rows that an object wraps, or else the object as one row."""
    lists = list(_wrapped_lists(document, chosen))
    if not lists:
        return [document]
    if len(lists) > 1:
        names = " and ".join(quoted(name) for name, _ in lists[:2])
        raise InputError(f"both {names} could be its list of rows; save the one that you mean as a file of its own")
    ((_, items),) = lists
    own_fields = {field_alone(header, chosen) for header in _headers_of(items)}
    shared: _Row = {}
    for place in (document, *map(document.get, _SETTINGS)):
        stated = own_fields | {field_alone(header, chosen) for header in shared}
        for header, value in place.items() if isinstance(place, dict) else ():
            if isinstance(value, str) and field_alone(header, chosen) in set(_SHARED_FIELDS) - stated:
                shared[header] = value
    return [shared | item if isinstance(item, dict) else item for item in items]


def _wrapped_lists(wrapper: _Row, chosen: Mapping[str, str], depth: int = 1) -> Iterator[tuple[str, list[Any]]]:
    """The lists of rows inside an object. Only rows with a reward count: settings list models too."""
    for name, value in wrapper.items():
        if isinstance(value, list):
            if any(field_alone(header, chosen) == "reward" for header in _headers_of(value[:ROWS_LOOKED_AT])):
                yield name, value
        elif isinstance(value, dict) and depth < _WRAPPED_WITHIN:
            for inner, items in _wrapped_lists(value, chosen, depth + 1):
                yield f"{name}.{inner}", items


def _headers_of(items: Iterable[Any]) -> Iterable[str]:
    return dict.fromkeys(chain.from_iterable(item for item in items if isinstance(item, dict)))


def _grid_of(items: Iterable[tuple[int, _Row | Notice]]) -> Grid:
    grid = Grid()
    rows = _rows_of_cells(items, grid.refused)
    while batch := list(islice(rows, ROWS_AT_A_TIME)):
        lines, cells = zip(*batch, strict=True)
        grid.extend({header: [row.get(header) for row in cells] for header in _headers_of(cells)}, lines)
    return grid


def _rows_of_cells(
    items: Iterable[tuple[int, _Row | Notice]], refused: list[RefusedRow]
) -> Iterator[tuple[int, dict[str, Cell]]]:
    """Each row with its line. What is no row is added to `refused`."""
    for line, item in items:
        if isinstance(item, Notice):
            refused.append(RefusedRow(item, {}))
            continue
        try:
            yield line, {header: value if type(value) is str else as_cell(value) for header, value in item.items()}
        except InputError as error:
            refused.append(RefusedRow(Notice(error.reason, line), {}))
