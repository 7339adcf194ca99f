"""Opening the store that a home mirrors to, with its failures turned into one-line errors."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from effortgate.tracking.basics.errors import EffortgateError, StoreError
from effortgate.tracking.basics.home import Home
from effortgate.tracking.ledger.damage import is_file_damage, is_garbled_text
from effortgate.tracking.mirror.client_store import ClientStore
from effortgate.tracking.mirror.databases import (
    OwnStoreDamageError,
    own_database_damage,
    require_installed_schema,
)
from effortgate.tracking.mirror.failures import bounded_waits, cause_of, is_store_failure
from effortgate.tracking.mirror.sqlite_store import open_own_store
from effortgate.tracking.mirror.target import is_database, own_uri, without_secrets
from effortgate.tracking.sessions.settings import load_settings


@contextmanager
def open_store(home: Home, uri: str) -> Iterator[ClientStore]:
    """The store at a tracking URI. A failure of the store, on opening or in the block, becomes a `StoreError`."""
    prefix = load_settings(home.settings).experiment_prefix.strip()
    try:
        with bounded_waits(uri), closing(_open(home, uri, prefix)) as store:
            yield store
    except EffortgateError:
        raise
    except Exception as error:
        if not is_store_failure(error):
            raise
        if uri == own_uri(home) and (cause := own_database_damage(home, thorough=True)):
            raise OwnStoreDamageError(home, cause) from None
        if is_file_damage(error) or is_garbled_text(error):  # then it is the ledger's, which the block used too
            raise
        raise _store_error(uri, prefix, error) from None  # the original may show a password


def _open(home: Home, uri: str, prefix: str) -> ClientStore:
    if uri == own_uri(home):
        return open_own_store(home, prefix)
    try:
        if is_database(uri):
            require_installed_schema(uri)
        store = ClientStore(uri, home.artifacts, prefix)
        _ = store.client  # so that a faulty URI fails here
    except ValueError as error:  # a malformed URI
        raise _store_error(uri, prefix, error) from None
    return store


def _store_error(uri: str, prefix: str, error: Exception) -> StoreError:
    names = f"{prefix.rstrip('/')}/effortgate/*".removeprefix("" if prefix else "/")
    permission = (
        f"this user needs EDIT on each of the experiments {names}, which whoever synced first owns. "
        "Have them or an admin grant it, or set experiment_prefix to have experiments of your own"
    )
    return StoreError(f"cannot sync with MLflow at {without_secrets(uri, uri)}: {cause_of(error, uri, permission)}")
