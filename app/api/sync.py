"""`sync`: make the ledger and MLflow say the same. One process at a time does it, under a lock."""

from typing import TYPE_CHECKING

from effortgate.mirroring.sync import SyncResult, sync_in
from effortgate.tracking.basics.home import HomeLike
from effortgate.workspace.opening import open_workspace

if TYPE_CHECKING:
    from effortgate.tracking.importing.batch import Progress


def sync(*, full: bool = False, progress: "Progress | None" = None, home: HomeLike = None) -> SyncResult:
    """Pull, then publish the summaries, then push.

    Args:
        full: Read every run again, instead of only those that changed.
        progress: Called with a step's name, how many more sessions are done, and their total if it is known.
        home: The home to use.

    Example:
        effortgate.sync().pending
    """
    with open_workspace(home) as workspace:
        return sync_in(workspace, full, progress, wait=True)
