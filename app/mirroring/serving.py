"""Showing a home in the MLflow UI, and keeping it current while it is shown."""

import time
from collections.abc import Callable
from contextlib import suppress

from effortgate.mirroring.links import Links, find_links
from effortgate.mirroring.sync import SyncError, sync_in
from effortgate.tracking.basics.errors import EffortgateError
from effortgate.tracking.basics.home import Home
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.processes import detach, noting_signals
from effortgate.tracking.mirror import server
from effortgate.tracking.mirror.target import is_server
from effortgate.workspace.opening import Workspace

REFRESH_SECONDS = 300
"""How often to sync while serving. A gate can release by time alone, with no session to start a sync."""


def prepare(workspace: Workspace, uri: str, port: int, experiment_id: str | None, sync: bool) -> Links:
    """Bring the store up to date if it can be, and find its pages."""
    if not is_server(uri):
        server.check_port(port)
    if sync:
        try:
            sync_in(workspace)
        except SyncError as error:  # what the store already holds is still worth showing
            logger.warning("%s", error)
    return find_links(workspace, uri, port, experiment_id)


def serve_until_interrupted(
    home: Home, uri: str, port: int, sync: bool, on_ready: Callable[[], None], named_home: str | None
) -> None:
    with (
        noting_signals() as signals,
        suppress(KeyboardInterrupt),
        server.serve(home, uri, port, signals, named_home) as process,
    ):
        if not signals:
            on_ready()
        refreshed_at = time.monotonic()
        while not signals:
            if process.poll() is not None:
                raise EffortgateError(f"the MLflow UI ended by itself, with exit status {process.returncode}")
            if sync and time.monotonic() > refreshed_at + REFRESH_SECONDS:
                detach("sync", str(home.folder))
                refreshed_at = time.monotonic()
            time.sleep(0.1)
