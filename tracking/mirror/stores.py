"""Opening the store that a home mirrors to, with its failures turned into one-line errors."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext

from effortgate.tracking.basics.errors import EffortgateError, StoreError
from effortgate.tracking.basics.home import Home
from effortgate.tracking.ledger.damage import is_file_damage, is_garbled_text
from effortgate.tracking.mirror.client_store import ClientStore
from effortgate.tracking.mirror.databases import (
    OwnStoreDamageError,
    own_database_damage,
    require_installed_schema,
)
from effortgate.tracking.mirror.sqlite_store import open_own_store
from effortgate.tracking.mirror.target import QUIET_MLFLOW, is_database, is_remote, own_uri, without_secrets
from effortgate.tracking.sessions.settings import load_settings

# MLflow's client tries a request again after a dropped connection, a timeout, or the status 408, 429, 500, 502, 503 or
# 504. With its defaults a server that is down takes four minutes to report; with these, the pauses are 0, 2 and 4 s.
_RETRIES = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}
LONGEST_RETRY_AFTER = 15
"""Seconds. The sync's lock is held meanwhile, and what is left is sent by the next sync."""
_PLAIN_CAUSES = {
    "Connection refused": "the connection was refused",
    "timed out": "it did not answer in time",
    "NameResolutionError": "its host name is unknown",
    "Connection aborted": "it kept dropping the connection",
    "error code 401": "the login was refused (401); set MLFLOW_TRACKING_USERNAME and _PASSWORD, or _TOKEN",
}
"""Words in a library's long message, and what to say in its place."""
_BUSY = re.compile(
    r"^(INTERNAL_ERROR|REQUEST_LIMIT_EXCEEDED|TEMPORARILY_UNAVAILABLE):|(error code|too many) (429|50\d)"
)
_LONGEST_CAUSE = 300


@contextmanager
def open_store(home: Home, uri: str) -> Iterator[ClientStore]:
    """The store at a tracking URI. A failure of the store, on opening or in the block, becomes a `StoreError`."""
    prefix = load_settings(home.settings).experiment_prefix.strip()
    bounded_waits = _bounded_retry_after() if is_remote(uri) else nullcontext()
    try:
        with _mlflow_environment(), bounded_waits, closing(_open(home, uri, prefix)) as store:
            yield store
    except EffortgateError:
        raise
    except Exception as error:
        if not _is_store_failure(error):
            raise
        if uri == own_uri(home) and (cause := own_database_damage(home, thorough=True)):
            raise OwnStoreDamageError(home, cause) from None
        if is_file_damage(error) or is_garbled_text(error):  # then it is the ledger's, which the block used too
            raise
        raise _store_error(uri, error) from None  # the original may show a password


def _open(home: Home, uri: str, prefix: str) -> ClientStore:
    if uri == own_uri(home):
        return open_own_store(home, prefix)
    try:
        if is_database(uri):
            require_installed_schema(uri)
        store = ClientStore(uri, home.artifacts, prefix)
        _ = store.client  # so that a faulty URI fails here
    except ValueError as error:  # a malformed URI
        raise _store_error(uri, error) from None
    return store


@contextmanager
def _mlflow_environment() -> Iterator[None]:
    """Quiet, bounded settings for MLflow's client, put back afterwards for the sake of the host program."""
    wanted = QUIET_MLFLOW | {name: os.environ.get(name, value) for name, value in _RETRIES.items()}
    before = {name: os.environ.get(name) for name in wanted}
    os.environ.update(wanted)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _bounded_retry_after() -> Iterator[None]:
    """MLflow waits as long as a server's `Retry-After` asks, up to six hours, and has no setting for less."""
    from unittest.mock import patch

    from urllib3.util import Retry

    asked = Retry.parse_retry_after
    with patch.object(Retry, "parse_retry_after", lambda retry, text: min(asked(retry, text), LONGEST_RETRY_AFTER)):
        yield


def _is_store_failure(error: Exception) -> bool:
    """Whether the error comes from the store or the way to it. Any other is a bug, and keeps its traceback."""
    if isinstance(error, OSError | sqlite3.Error | ImportError):  # a database's driver may be missing
        return True
    from alembic.util import CommandError
    from mlflow.exceptions import MlflowException
    from sqlalchemy.exc import SQLAlchemyError

    return isinstance(error, MlflowException | SQLAlchemyError | CommandError)


def _store_error(uri: str, error: Exception) -> StoreError:
    return StoreError(f"cannot sync with MLflow at {without_secrets(uri, uri)}: {_cause(uri, error)}")


def _cause(uri: str, error: Exception) -> str:
    message = " ".join(str(error).split())
    for words, plain_cause in _PLAIN_CAUSES.items():
        if words in message:
            return plain_cause
    if _BUSY.search(message):
        message = f"the server is busy or failing: {message}"
    return without_secrets(message, uri)[:_LONGEST_CAUSE]
