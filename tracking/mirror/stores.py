"""Opening the store that a home mirrors to, with its failures turned into one-line errors."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from effortgate.tracking.basics.errors import EffortgateError, StoreError
from effortgate.tracking.basics.home import Home
from effortgate.tracking.mirror.client_store import ClientStore, mlflow_environment
from effortgate.tracking.mirror.sqlite_store import open_own_store
from effortgate.tracking.mirror.target import own_uri, without_secrets

_LIBRARIES = ("mlflow", "sqlalchemy", "alembic", "requests", "urllib3", "psycopg2")
_CAUSES = {
    "Connection refused": "the connection was refused",
    "timed out": "it did not answer in time",
    "NameResolutionError": "its host name is unknown",
    "error code 401": "the login was refused (401); set MLFLOW_TRACKING_USERNAME and _PASSWORD, or _TOKEN",
}


@contextmanager
def open_store(home: Home, uri: str) -> Iterator[ClientStore]:
    try:
        with mlflow_environment():
            store = open_own_store(home) if uri == own_uri(home) else ClientStore(uri, home.artifacts)
            with closing(store):
                yield store
    except EffortgateError:
        raise
    except Exception as error:
        if not isinstance(error, OSError | sqlite3.Error | ImportError) and not _from_library(error):
            raise
        text = " ".join(str(error).split())
        cause = next((plain for sign, plain in _CAUSES.items() if sign in text), without_secrets(text, uri)[:300])
        raise StoreError(f"cannot sync with MLflow at {without_secrets(uri, uri)}: {cause}") from None


def _from_library(error: BaseException) -> bool:
    """Whether MLflow, or a library under it, raised the error."""
    frame = error.__traceback__
    while frame:
        if frame.tb_frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
            return True
        frame = frame.tb_next
    return False
