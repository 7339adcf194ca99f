"""`sync`: make the ledger and MLflow say the same. One process at a time does it, under a lock."""

from typing import TYPE_CHECKING

from effortgate.mirroring.sync import SyncResult, sync_in
from effortgate.tracking.basics.home import HomeLike
from effortgate.workspace.opening import open_workspace

if TYPE_CHECKING:
    from effortgate.tracking.importing.batch import Progress


def sync(*, full: bool = False, progress: "Progress | None" = None, home: HomeLike = None) -> SyncResult:
    """Pull, then publish the summaries, then push. `full` reads every run again instead of only those that changed."""
    with open_workspace(home) as workspace:
        return sync_in(workspace, full, progress, wait=True)
