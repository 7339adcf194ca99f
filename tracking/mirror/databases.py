"""Creating, upgrading and checking MLflow databases, so that no race or crash leaves half of one.

MLflow's client migrates an older database just by opening it, and the MLflow that made it can then no longer read it.
That is for its owner to decide, so only a database that effortgate made is upgraded.
"""

import os
import re
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from effortgate.tracking.basics.errors import StoreError
from effortgate.tracking.basics.home import Home
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.ledger.damage import file_damage, is_file_damage, is_garbled_text
from effortgate.tracking.ledger.database import create_once, lock_of
from effortgate.tracking.mirror.target import QUIET_MLFLOW, own_uri, sqlite_uri, without_secrets

BUSY_SECONDS = 60
_TABLES_READ = ("experiments", "experiment_tags", "runs", "tags")

# Collecting garbage, flushing each migration and tearing MLflow down would double the time of this short process.
# Large pages make a long sync quicker, and `doctor`'s reading of the whole file.
_CREATE = """
import gc, os, sys
gc.disable()
import mlflow, sqlalchemy
settings = "PRAGMA synchronous = OFF; PRAGMA page_size = 16384"
sqlalchemy.event.listen(sqlalchemy.Engine, "connect", lambda db, _: db.executescript(settings))
mlflow.MlflowClient(sys.argv[2]).search_experiments()
os.fsync(os.open(sys.argv[1], os.O_RDWR))
os._exit(0)
"""
_SERVE_IT = (
    "serve it with the MLflow that made it (`mlflow server --backend-store-uri URI`), and set MLFLOW_TRACKING_URI "
    "to that server's address"
)
_REVISION_LINE = re.compile(r"^(revision|down_revision)\b[^=\n]*=(.*)", re.M)


class OwnStoreDamageError(StoreError):
    def __init__(self, home: Home, cause: str) -> None:
        super().__init__(
            f"the MLflow store {home.mlflow_db} is damaged ({cause}); "
            "`effortgate doctor --repair` sets it aside and builds it again from the ledger"
        )


def prepare_own_database(home: Home) -> None:
    """Make sure that the database exists, at the schema of the installed MLflow, and can be written with SQL."""
    if not home.mlflow_db.exists():
        create_once(home.mlflow_db, partial(_build, home))
    with closing(_connect(home.mlflow_db)) as db:
        revision = _revision(db)
        if revision is None:
            raise OwnStoreDamageError(home, "it has no schema")
        if revision == installed_schemas().current:
            _require_fit(home, db)
            return
        may_upgrade = revision in installed_schemas().older and _is_ours(db)
    if may_upgrade:
        _upgrade(home)
    else:
        require_installed_schema(own_uri(home))


def own_database_damage(home: Home, thorough: bool) -> str | None:
    """What is wrong with the file, if anything. This reads all of it; `thorough` also decodes what a sync reads."""
    if not home.mlflow_db.exists():
        return None
    try:
        with closing(_connect(home.mlflow_db)) as db:
            if not _revision(db):
                return "it has no schema"
            if cause := file_damage(db, thorough):
                return cause
            for table in _TABLES_READ if thorough else ():
                for _row in db.execute(f"SELECT * FROM {table}"):
                    pass
            return None
    except sqlite3.DatabaseError as error:
        if is_garbled_text(error):
            return "some of its text cannot be read"
        return str(error) if is_file_damage(error) else None


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None)


def _revision(db: sqlite3.Connection) -> str | None:
    try:
        if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchone() is None:
            return None
    except UnicodeDecodeError:  # SQLite's message quotes the damage
        return None
    found = db.execute("SELECT version_num FROM alembic_version").fetchone()
    return found[0] if found and str(found[0]).isalnum() else None


def _is_ours(db: sqlite3.Connection) -> bool:
    """Whether effortgate was the first to use it. The user's own MLflow may have put a database at the same path."""
    query = "SELECT name, creation_time FROM experiments WHERE experiment_id != 0 ORDER BY experiment_id LIMIT 1"
    name, created = db.execute(query).fetchone() or ("", 0)
    earlier_default_run = db.execute("SELECT 1 FROM runs WHERE experiment_id = 0 AND start_time < ?", (created,))
    return earlier_default_run.fetchone() is None and name.split("/")[-2:-1] == ["effortgate"]


def _require_fit(home: Home, db: sqlite3.Connection) -> None:
    """A new or upgraded copy is checked before it takes the store's place, so that the older MLflow still opens it."""
    if fault := misfit(db):
        from importlib.metadata import version

        raise StoreError(
            f"this effortgate cannot write the tables of MLflow {version('mlflow')} ({fault}), so {home.mlflow_db} "
            "was left as it was. Upgrade effortgate, or install an earlier MLflow"
        )


def _build(home: Home, path: Path) -> None:
    scratch = _scratch_file(home)
    _run_mlflow(home, ["-c", _CREATE, str(scratch), sqlite_uri(scratch)], failure="cannot be created")
    with closing(_connect(scratch)) as db:
        _require_fit(home, db)
    scratch.replace(path)


def _upgrade(home: Home) -> None:
    """MLflow's migrations are not atomic, so they run on a copy, which is written back in one transaction."""
    with lock_of(home.mlflow_db), closing(_connect(home.mlflow_db)) as db:
        # Keep SQLite's own lock until the end, so that no running UI writes what the copy would lack.
        db.executescript("BEGIN EXCLUSIVE; PRAGMA locking_mode = EXCLUSIVE; COMMIT;")
        revision = _revision(db)
        if revision == installed_schemas().current:  # another process was first
            return
        scratch = _scratch_file(home)
        backup = home.mlflow_db.with_name(f"{home.mlflow_db.name}.backup-{revision}")
        try:
            _copy(db, scratch)
            scratch.replace(backup)
            _copy(db, scratch)
            failure = "cannot be upgraded for the installed MLflow, and was left as it was"
            _run_mlflow(home, ["-m", "mlflow", "db", "upgrade", sqlite_uri(scratch)], failure)
            with closing(_connect(scratch)) as upgraded:
                _require_fit(home, upgraded)
                upgraded.backup(db)
        finally:
            scratch.unlink(missing_ok=True)
    logger.warning("upgraded %s for the installed MLflow; the old store is kept as %s", home.mlflow_db, backup.name)


def _copy(db: sqlite3.Connection, path: Path) -> None:
    with closing(_connect(path)) as copy:
        db.backup(copy)


def _scratch_file(home: Home) -> Path:
    """Call it under the lock. The name is this process's own, because MLflow's outlives a parent that is killed."""
    name = f"{home.mlflow_db.name}.partial"
    for stale in home.store.glob(f"{name}-*"):
        stale.unlink(missing_ok=True)
    return home.store / f"{name}-{os.getpid()}"


def _run_mlflow(home: Home, arguments: list[str], failure: str) -> None:
    """In a process of its own, because MLflow keeps a database open for as long as it lives."""
    command = [sys.executable, "-P", *arguments]
    done = subprocess.run(command, env=os.environ | QUIET_MLFLOW, capture_output=True, text=True, cwd=home.folder)
    if done.returncode:
        lines = [line for line in done.stderr.strip().splitlines() if "Error" in line]
        cause = lines[-1] if lines else f"exit status {done.returncode}"
        raise StoreError(f"{home.mlflow_db} {failure}: {cause}")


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

    revision = _revision_at(uri)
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


def _revision_at(uri: str) -> str | None:
    """The database's schema revision, or None if MLflow has yet to create its tables there."""
    import sqlalchemy
    from alembic.migration import MigrationContext

    url = sqlalchemy.make_url(uri)
    is_plain_file = url.get_backend_name() == "sqlite" and "uri" not in url.query
    if is_plain_file and not Path(url.database or "").is_file():
        return None  # connecting would create it
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as connection:
        return MigrationContext.configure(connection).get_current_revision()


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
