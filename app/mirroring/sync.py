"""Making the ledger and MLflow say the same. One process at a time does it, under a lock."""

import sqlite3
from contextlib import suppress
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from effortgate.tracking.basics.errors import StoreError
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.result import Result
from effortgate.workspace.opening import SYNC_ERROR, Workspace

if TYPE_CHECKING:
    from effortgate.tracking.importing.batch import Progress

ROUNDS = 3
"""If sessions keep arriving, a new process takes over after this many, so that this one returns."""


class SyncResult(Result):
    pushed: int
    """Sessions written to MLflow."""
    pulled: int
    """Sessions that changed here because of what MLflow held."""
    pending: int
    """Sessions that MLflow is still behind on."""
    error: str | None = None


class SyncError(StoreError):
    def __init__(self, result: SyncResult) -> None:
        super().__init__(
            f"{result.error}. The backlog ({result.pending:,}) is safe in the ledger; `effortgate sync` sends it"
        )
        self.result = result


def sync_in(
    workspace: Workspace, full: bool = False, progress: "Progress | None" = None, wait: bool = True
) -> SyncResult:
    counts, error = {"pushed": 0, "pulled": 0}, None
    lock = FileLock(workspace.home.sync_lock)
    for _ in range(ROUNDS):
        try:
            _acquire(lock, wait)
        except Timeout:
            break
        except OSError as failure:
            raise StoreError(f"the home {workspace.home.folder} cannot be written: {failure.strerror}") from None
        try:
            changes = workspace.ledger.version_seen()
            _round(workspace, full, progress or (lambda *_: None), counts)
        except StoreError as failure:
            error = str(failure)
        finally:
            lock.release()
        # Whoever logged meanwhile found the lock taken and left, so look again now that it is free.
        if error or workspace.ledger.version_seen() == changes:
            break
        wait, full = False, False
    else:
        workspace.sync_later()
    if workspace.ledger.meta(SYNC_ERROR) != error and (error or not workspace.ledger.pushed.count_pending()):
        with suppress(sqlite3.OperationalError):
            workspace.ledger.set_meta(SYNC_ERROR, error)
    result = SyncResult(**counts, pending=workspace.ledger.pushed.count_pending(), error=error)
    if error:
        raise SyncError(result)
    return result


def _acquire(lock: FileLock, wait: bool) -> None:
    try:
        lock.acquire(timeout=5 if wait else 0)
    except Timeout:
        if not wait:
            raise
        logger.warning("waiting for another sync to finish")
        lock.acquire()


def is_syncing(workspace: Workspace) -> bool:
    try:
        with FileLock(workspace.home.sync_lock, timeout=0):
            return False
    except Timeout:
        return True
    except OSError:
        return False


def _round(workspace: Workspace, full: bool, progress: "Progress", counts: dict[str, int]) -> None:
    from effortgate.mirroring.summaries import publish_summaries
    from effortgate.tracking.mirror.event_sync import EventSync
    from effortgate.tracking.mirror.session_sync import SessionSync
    from effortgate.tracking.mirror.stores import open_store
    from effortgate.tracking.mirror.target import tracking_uri

    with open_store(workspace.home, tracking_uri(workspace.home, workspace.settings)) as store:
        sessions, decisions = (
            SessionSync(store, workspace.ledger, workspace.home.simulated),
            EventSync(store, workspace.ledger),
        )
        decisions.pull(full)
        counts["pulled"] += sessions.pull(full, lambda done: progress("Pulling", done, None))
        errors = publish_summaries(workspace, store)
        decisions.push()
        total = workspace.ledger.pushed.count_pending()

        def pushed(done: int) -> None:
            counts["pushed"] += done
            progress("Pushing", done, total)

        sessions.push(pushed)
    if errors:
        raise errors[0]
