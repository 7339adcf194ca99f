"""The detached process behind `log` and the hook: `python -m effortgate.background sync|hook HOME [FILE]`."""

import os
import sys
from contextlib import suppress
from pathlib import Path


def main(job: str, folder: str, *arguments: str) -> None:
    if job == "hook":
        from effortgate.hooks.intake import finish

        if not finish(folder, Path(arguments[0])):
            return
    if not os.path.isdir(folder):  # the home was removed meanwhile
        return
    if hasattr(os, "nice"):
        os.nice(10)
    from effortgate.mirroring.sync import SyncError, sync_in
    from effortgate.workspace.opening import open_workspace

    with (
        suppress(SyncError),
        open_workspace(folder, collect=False) as workspace,
    ):  # the ledger keeps the error for `doctor`
        sync_in(workspace, wait=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
