"""Reaching an MLflow store with bounded waits, and telling of its failures in one line."""

import os
import re
import sqlite3
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from effortgate.tracking.basics.errors import EffortgateError, StoreError
from effortgate.tracking.mirror.target import QUIET_MLFLOW, is_remote, without_secrets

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
}
"""Words in a library's long message, and what to say in its place."""
_BUSY = re.compile(r"too many (429|50\d)")
_LONGEST_CAUSE = 300


@contextmanager
def bounded_waits(uri: str) -> Iterator[None]:
    with _mlflow_environment(), _bounded_retry_after() if is_remote(uri) else nullcontext():
        yield


@contextmanager
def reading_errors(uri: str) -> Iterator[None]:
    """For a store that is only read. Its failure in the block becomes a `StoreError`."""
    try:
        with bounded_waits(uri):
            yield
    except EffortgateError:
        raise
    except Exception as error:
        if not (isinstance(error, ValueError) or is_store_failure(error)):  # a malformed URI, or damaged JSON
            raise
        cause = cause_of(error, uri, "this user needs READ on the experiment")
        raise StoreError(f"cannot read MLflow at {without_secrets(uri, uri)}: {cause}") from None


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


def is_store_failure(error: Exception) -> bool:
    """Whether the error comes from the store or the way to it. Any other is a bug, and keeps its traceback."""
    if isinstance(error, OSError | sqlite3.Error | ImportError):  # a database's driver may be missing
        return True
    from alembic.util import CommandError
    from mlflow.exceptions import MlflowException
    from sqlalchemy.exc import SQLAlchemyError

    return isinstance(error, MlflowException | SQLAlchemyError | CommandError)


def http_status(error: BaseException) -> int | None:
    """The status of the answer that MLflow's client raised this for.

    The error itself says 500 for any JSON that is not MLflow's own, such as a gateway's 401.
    """
    answers = [frame.f_locals.get("response") for frame, _ in traceback.walk_tb(error.__traceback__)]
    statuses = [getattr(answer, "status_code", None) for answer in answers]
    return next((status for status in reversed(statuses) if isinstance(status, int)), None)


def cause_of(error: Exception, uri: str, permission: str) -> str:
    """Without any secret. `permission` says what to grant, if that is what is missing."""
    status, message = http_status(error), " ".join(str(getattr(error, "orig", None) or error).split())
    if status == 401:
        return "the login was refused (401); set MLFLOW_TRACKING_USERNAME and _PASSWORD, or _TOKEN"
    if status == 403:
        return f"permission was denied (403): {permission}"
    for words, plain_cause in _PLAIN_CAUSES.items():
        if words in message:
            return plain_cause
    if status in (408, 429) or (status or 0) >= 500 or _BUSY.search(message):
        message = f"the server is busy or failing: {message}"
    return without_secrets(message, uri)[:_LONGEST_CAUSE]
