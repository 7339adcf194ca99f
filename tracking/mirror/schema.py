"""Checking a database's schema, before MLflow opens it and before effortgate writes to it with SQL.

MLflow's client migrates an older database just by opening it, and the MLflow that made it can then no longer read it.
That is for its owner to decide, so a database that effortgate did not make is used only at the installed schema.
"""

import re
import sqlite3
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from effortgate.tracking.basics.errors import StoreError
from effortgate.tracking.mirror.target import without_secrets

_SERVE_IT = (
    "serve it with the MLflow that made it (`mlflow server --backend-store-uri URI`), and set MLFLOW_TRACKING_URI "
    "to that server's address"
)
_REVISION_LINE = re.compile(r"^(revision|down_revision)\b[^=\n]*=(.*)", re.M)


class _Table(NamedTuple):
    """One of MLflow's tables, as `SqliteStore` reads and writes it."""

    key: str
    text: str
    numbers: str


_METRIC_NUMBERS = "value timestamp step is_nan"
_TABLES = {
    "experiments": _Table(
        key="experiment_id",
        text="name artifact_location lifecycle_stage",
        numbers="experiment_id creation_time last_update_time",
    ),
    "experiment_tags": _Table(key="key experiment_id", text="key value", numbers="experiment_id"),
    "runs": _Table(
        key="run_uuid",
        text="run_uuid name status artifact_uri lifecycle_stage source_type source_name source_version "
        "entry_point_name user_id",
        numbers="start_time end_time experiment_id",
    ),
    "tags": _Table(key="key run_uuid", text="key value run_uuid", numbers=""),
    "metrics": _Table(key=f"key run_uuid {_METRIC_NUMBERS}", text="key run_uuid", numbers=_METRIC_NUMBERS),
    "latest_metrics": _Table(key="key run_uuid", text="key run_uuid", numbers=_METRIC_NUMBERS),
}
_TEXT_TYPE = re.compile("CHAR|TEXT|CLOB", re.I)
_NUMBER_TYPE = re.compile("INT|FLOAT|DOUBLE|REAL|BOOL", re.I)


def misfit(db: sqlite3.Connection) -> str | None:
    """The first way in which MLflow's tables are not what `SqliteStore` expects, if there is one.

    Most releases of MLflow have a new schema revision, and few touch these tables, so the revision says nothing.
    """
    return next((fault for name, table in _TABLES.items() for fault in _misfits(db, name, table)), None)


def _misfits(db: sqlite3.Connection, name: str, table: _Table) -> Iterator[str]:
    columns = db.execute('SELECT name, type, "notnull" AND dflt_value IS NULL, pk FROM pragma_table_info(?)', (name,))
    expected = dict.fromkeys(table.text.split(), _TEXT_TYPE) | dict.fromkeys(table.numbers.split(), _NUMBER_TYPE)
    found = {column: (declared_type, is_required, in_key) for column, declared_type, is_required, in_key in columns}
    if not found:
        yield f"the table {name} is gone"
    for column in sorted(expected.keys() - found.keys()):
        yield f"the column {name}.{column} is gone"
    for column, (declared_type, is_required, _) in found.items():
        if column in expected and not expected[column].search(declared_type):
            yield f"the column {name}.{column} has another type, {declared_type}"
        if column not in expected and is_required:
            yield f"the new column {name}.{column} needs a value"

    key = set(table.key.split())
    if {column for column, (_, _, in_key) in found.items() if in_key} != key:
        yield f"the table {name} has another primary key"
    # Under a narrower unique key, writing one row would replace another.
    identity = {"name"} if name == "experiments" else key
    unique = """SELECT name FROM pragma_index_list(?) WHERE "unique" AND origin != 'pk'"""
    for (index,) in db.execute(unique, (name,)).fetchall():
        if not identity <= {column for (column,) in db.execute("SELECT name FROM pragma_index_info(?)", (index,))}:
            yield f"the table {name} has a new unique key"


class Schemas(NamedTuple):
    """The schema revisions that the installed MLflow knows."""

    current: str
    older: frozenset[str]


@cache
def installed_schemas() -> Schemas:
    """Read from the text of MLflow's migrations, because importing them would add two seconds to every sync."""
    package = find_spec("mlflow")
    if package is None or package.origin is None:
        raise ImportError("the mlflow package is not installed")
    found: dict[str, set[str]] = {"revision": set(), "down_revision": set()}
    for migration in Path(package.origin).parent.glob("store/db_migrations/versions/*.py"):
        for name, value in _REVISION_LINE.findall(migration.read_text(encoding="utf-8")):
            found[name].update(re.findall(r"""["'](\w+)["']""", value))
    (current,) = found["revision"] - found["down_revision"]
    return Schemas(current, older=frozenset(found["down_revision"]))


def require_installed_schema(uri: str) -> None:
    """Raise a `StoreError` that says what to do, if opening this database would migrate it or fail to."""
    import mlflow

    revision = _revision_of(uri)
    if revision in (None, installed_schemas().current):
        return

    if revision in installed_schemas().older:
        fault = f"has an older schema ({revision}) than MLflow {mlflow.__version__}"
        otherwise = "back it up and run `mlflow db upgrade URI`, after which the older MLflow cannot read it"
    else:
        fault = f"has a newer schema ({revision}) than MLflow {mlflow.__version__} knows"
        otherwise = "upgrade the mlflow package where effortgate is installed"
    raise StoreError(
        f"the MLflow store {without_secrets(uri, uri)} {fault}, and was left untouched. "
        f"Either {_SERVE_IT}; or {otherwise}"
    )


def _revision_of(uri: str) -> str | None:
    """The database's schema revision, or None if MLflow has yet to create its tables there."""
    import sqlalchemy
    from alembic.migration import MigrationContext

    url = sqlalchemy.make_url(uri)
    is_plain_file = url.get_backend_name() == "sqlite" and "uri" not in url.query
    if is_plain_file and not Path(url.database or "").is_file():
        return None  # connecting would create it
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as connection:
        return MigrationContext.configure(connection).get_current_revision()
