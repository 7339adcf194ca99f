"""What can be imported: files, folders and DataFrames."""

import sys
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeGuard

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.formats.findings import Options
from effortgate.tracking.formats.tables.table import Table
from effortgate.tracking.formats.tables.typed import read_dataframe

if TYPE_CHECKING:
    import pandas

Input: TypeAlias = "Path | pandas.DataFrame"
Inputs: TypeAlias = "str | PathLike[str] | pandas.DataFrame | Iterable[str | PathLike[str] | pandas.DataFrame]"
"""What a caller may pass: one path or DataFrame, or several."""

DATAFRAME = Path("DataFrame")
"""Stands for a DataFrame where a notice names its file."""


def as_inputs(given: Inputs) -> list[Input]:
    if isinstance(given, str | PathLike) or _is_dataframe(given) or not isinstance(given, Iterable):
        return [_as_input(given)]
    return [_as_input(item) for item in given]


def read_frame(frame: "pandas.DataFrame", options: Options) -> Table | Notice:
    """A DataFrame as a table, or why it is refused."""
    try:
        return Table(read_dataframe(frame, options.columns), options)
    except InputError as error:
        return Notice(error.reason, error.line)


def _as_input(item: object) -> Input:
    if isinstance(item, str | PathLike):
        return Path(item)
    if _is_dataframe(item):
        return item
    raise InputError(f"{quoted(item)} is neither a path nor a pandas DataFrame")


def _is_dataframe(item: object) -> "TypeGuard[pandas.DataFrame]":
    """Whoever holds a DataFrame has imported pandas, so nobody else need wait for that."""
    return "pandas" in sys.modules and isinstance(item, sys.modules["pandas"].DataFrame)
