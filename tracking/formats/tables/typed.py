"""Tables whose columns have types of their own: Parquet files and DataFrames. Their "lines" count the rows from 1."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.json_lines import CHUNK_BYTES, raw_chunks
from effortgate.tracking.formats.tables.columns import header_score
from effortgate.tracking.formats.tables.grid import NOT_A_TABLE, Cell, Grid, as_cell, refuse_repeated_headers

if TYPE_CHECKING:
    import pandas

_UNNAMED_INDEX = "__index_level_"
"""How pandas starts the name of a column in which it saves its row numbers."""


def read_parquet(path: Path, chosen: Mapping[str, str]) -> Grid:
    import pyarrow
    import pyarrow.parquet

    content = b"".join(raw_chunks(path, CHUNK_BYTES))  # it may be gzipped
    grid = Grid()
    try:
        with io.BytesIO(content) as file:
            parquet = pyarrow.parquet.ParquetFile(file)
            headers = [name for name in parquet.schema_arrow.names if not name.startswith(_UNNAMED_INDEX)]
            _check(headers, chosen)
            for batch in parquet.iter_batches():
                columns = {}
                for header in headers:
                    column = batch.column(header)
                    columns[header] = _cells(column.to_pylist(), pyarrow.types.is_float32(column.type))
                grid.extend(columns, range(len(grid) + 1, len(grid) + batch.num_rows + 1))
    except InputError:
        raise
    except (pyarrow.ArrowException, OverflowError, OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"is a damaged Parquet file: {cause}") from None
    return grid


def read_dataframe(frame: "pandas.DataFrame", chosen: Mapping[str, str]) -> Grid:
    """An index with a name is a column like any other."""
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    headers = [str(name).strip() for name in frame.columns]
    _check(headers, chosen)
    columns = {}
    for header, (_, series) in zip(headers, frame.items(), strict=True):
        found = series.astype(object).where(series.notna(), None).tolist()
        columns[header] = _cells(found, str(series.dtype).lower() == "float32")
    return Grid(columns, list(range(1, len(frame) + 1)))


def _check(headers: list[str], chosen: Mapping[str, str]) -> None:
    refuse_repeated_headers(headers)
    if not header_score(headers, chosen):
        raise InputError(NOT_A_TABLE)


def _cells(found: list[Any], is_single_precision: bool) -> list[Cell]:
    if is_single_precision:  # 0.1 would otherwise read 0.10000000149
        found = [None if number is None else float(f"{number:.7g}") for number in found]
    return list(map(as_cell, found))
