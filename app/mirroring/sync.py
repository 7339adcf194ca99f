"""Making the ledger and MLflow say the same. One process at a time does it, under a lock."""

import sqlite3
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from effortgate.tracking.basics.errors import EffortgateError, StoreError
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.result import Result
from effortgate.workspace.opening import SYNC_ERROR, Workspace

if TYPE_CHECKING:
    from effortgate.tracking.importing.batch import Progress

ROUNDS = 3
"""If sessions keep arriving, a new process takes over after this many, so that this one returns."""


class SyncResult(Result):
    """What a sync did, and what it left."""

    pushed: int
    """Sessions written to MLflow."""
    pulled: int
    """Sessions that changed here because of what MLflow held."""
    pending: int
    """Sessions that MLflow is still behind on."""
    error: str | None = None


class SyncError(StoreError):
    """A sync that failed. `result` says how far it got."""

    def __init__(self, result: SyncResult) -> None:
        super().__init__(
            f"{result.error}. The backlog ({result.pending:,}) is safe in the ledger; `effortgate sync` sends it"
        )
        self.result = result


@dataclass
class _Counts:
    """Kept as a sync goes, so that they survive its failure."""

    pushed: int = 0
    pulled: int = 0


def sync_in(
    workspace: Workspace, full: bool = False, progress: "Progress | None" = None, wait: bool = True
) -> SyncResult:
    """Sync an open home. Without `wait`, leave the work to a sync that is already going."""
    counts = _Counts()
    error = None
    lock = FileLock(workspace.home.sync_lock)
    for _ in range(ROUNDS):
        try:
            _acquire(lock, wait)
        except Timeout:
            break
        except OSError as failure:
            raise StoreError(f"the home {workspace.home.folder} cannot be written: {failure.strerror}") from None
        try:
            version_before = workspace.ledger.version_seen()
            _round(workspace, full, progress or _no_progress, counts)
        except StoreError as failure:
            error = str(failure)
        finally:
            lock.release()
        # Whoever logged meanwhile found the lock taken and left, so look again now that it is free.
        if error or workspace.ledger.version_seen() == version_before:
            break
        wait = False
        full = False
    else:
        workspace.sync_later()

    pending = workspace.ledger.pushed.count_pending()
    if error or not pending:  # an old error stands until its backlog has gone
        _store_error(workspace, error)
    result = SyncResult(pushed=counts.pushed, pulled=counts.pulled, pending=pending, error=error)
    if error:
        raise SyncError(result)
    return result


def _no_progress(step: str, done: int, total: int | None) -> None:
    pass


def _store_error(workspace: Workspace, error: str | None) -> None:
    """Keep a sync's error for `doctor` and later commands to show, or clear it."""
    if workspace.ledger.meta(SYNC_ERROR) != error:
        with suppress(sqlite3.OperationalError):  # the ledger may be read-only, or its disk full
            workspace.ledger.set_meta(SYNC_ERROR, error)


def _acquire(lock: FileLock, wait: bool) -> None:
    try:
        lock.acquire(timeout=5 if wait else 0)
    except Timeout:
        if not wait:
            raise
        logger.warning("waiting for another sync to finish")
        lock.acquire()


def is_syncing(workspace: Workspace) -> bool:
    """Whether some process is syncing this home."""
    try:
        with FileLock(workspace.home.sync_lock, timeout=0):
            return False
    except Timeout:
        return True
    except OSError:
        return False


def _round(workspace: Workspace, full: bool, progress: "Progress", counts: _Counts) -> None:
    """Pull, push, and publish the summaries. They go before a long push, so that it does not delay the answer."""
    from effortgate.mirroring.summaries import publish_summaries
    from effortgate.tracking.mirror.stores import open_store
    from effortgate.tracking.mirror.syncing import EventSync, SessionSync
    from effortgate.tracking.mirror.target import is_remote, tracking_uri
    from effortgate.workspace.damage import use_event

    home, ledger = workspace.home, workspace.ledger
    with open_store(home, tracking_uri(home, workspace.settings)) as store:
        sessions = SessionSync(store, ledger, home.simulated)
        events = EventSync(store, ledger, use_event)
        counts.pulled += events.pull(full)
        counts.pulled += sessions.pull(full, lambda done: progress("Pulling", done, None))
        errors: list[Exception] = []
        try:
            counts.pulled += _read_followed(workspace, full)
        except EffortgateError as error:
            errors.append(StoreError(f"the experiments of the setting [mlflow]: {error}"))
        total = ledger.pushed.count_pending()

        def note_pushed(done: int) -> None:
            counts.pushed += done
            progress("Pushing", done, total)

        if is_remote(store.uri) and total <= store.batch_size:  # an upload may take minutes to fail
            events.push()
            sessions.push(note_pushed)
        errors += publish_summaries(workspace, store)
        events.push()
        sessions.push(note_pushed)
        if errors:
            raise errors[0]


def _read_followed(workspace: Workspace, full: bool) -> int:
    """Read what is new in the experiments that the settings name. Returns how many sessions changed."""
    from effortgate.tracking.mirror.target import tracking_uri

    followed = workspace.settings.mlflow
    if not followed.experiments or workspace.home.simulated:
        return 0
    from effortgate.tracking.importing.from_experiments import follow

    uri = followed.uri.strip().rstrip("/") or tracking_uri(workspace.home, workspace.settings)
    return follow(workspace.ledger, uri, followed, full)
