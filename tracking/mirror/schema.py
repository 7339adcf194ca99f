"""Checking a database's schema before MLflow opens it.

MLflow's client migrates an older database just by opening it, and the MLflow that made it can then no longer read it.
That is for its owner to decide, so a database that effortgate did not make is used only at the installed schema.
"""

import re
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
