"""`ui`: the MLflow UI, opened on the answer."""

import time
import webbrowser
from collections.abc import Callable
from contextlib import suppress

from effortgate.mirroring.summaries import REPORT_FILE
from effortgate.mirroring.sync import SyncError, sync_in
from effortgate.tracking.basics.errors import EffortgateError
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.processes import detach, noting_signals
from effortgate.tracking.basics.result import Result
from effortgate.tracking.mirror import server, views
from effortgate.tracking.mirror.client_store import ClientStore
from effortgate.tracking.mirror.runs import ARMS, KEY, LESSONS, READOUTS, SESSIONS, run_to_keep
from effortgate.tracking.mirror.stores import open_store
from effortgate.tracking.mirror.target import is_server, tracking_uri, without_secrets
from effortgate.workspace.experiments import find_experiment
from effortgate.workspace.opening import open_workspace, syncing

REFRESH_SECONDS = 300
"""A gate can release by time alone, with no session to start a sync."""


class Links(Result):
    url: str
    """The page to open."""
    links: dict[str, str]
    serving: bool
    """False with a remote server, which needs nothing started."""


def ui(
    name: str | None = None,
    *,
    port: int = 5000,
    browser: bool = True,
    sync: bool = True,
    on_ready: Callable[[Links], None] | None = None,
    home: HomeLike = None,
) -> Links:
    """Serve the UI on loopback until interrupted, opening on the arms or on one experiment's readout."""
    with open_workspace(home) as workspace:
        experiment_id = find_experiment(workspace, name).id if name else None
        uri = tracking_uri(workspace.home, workspace.settings)
        if not is_server(uri):
            server.check_port(port)
        try:
            if sync and syncing():
                sync_in(workspace)
        except SyncError as error:
            logger.warning("%s", error)
        base = without_secrets(uri, uri) if is_server(uri) else f"http://{server.HOST}:{port}"
        has_lessons = any(row.lessons for row in workspace.ledger.briefs())
        with open_store(workspace.home, uri) as store:
            links = _links(store, base, experiment_id, has_lessons)

    def ready() -> None:
        if on_ready:
            on_ready(links)
        if browser:
            webbrowser.open(links.url)

    if is_server(uri):
        ready()
        return links
    with (
        noting_signals() as signals,
        suppress(KeyboardInterrupt),
        server.serve(workspace.home, uri, port, signals) as process,
    ):
        if not signals:
            ready()
        refreshed = time.monotonic()
        while not signals:
            if process.poll() is not None:
                raise EffortgateError(f"the MLflow UI ended by itself, with exit status {process.returncode}")
            if sync and syncing() and time.monotonic() > refreshed + REFRESH_SECONDS:
                detach("sync", str(workspace.home.folder))
                refreshed = time.monotonic()
            time.sleep(0.1)
    return links


def _links(store: ClientStore, base: str, experiment_id: str | None, has_lessons: bool) -> Links:
    arms, readouts = store.experiment(ARMS), store.experiment(READOUTS)
    links = {
        "Reward by arm": views.view_link(base, arms.id, views.BY_ARM, charts=True),
        "Arms with intervals": views.view_link(base, arms.id, views.BY_ARM),
        "Reward against cost": views.view_link(base, arms.id, views.BY_COST, charts=True),
        "Gates": views.view_link(base, readouts.id, views.TABLE),
        "Sessions": views.view_link(base, store.experiment(SESSIONS).id, views.SESSION_LIST),
    }
    if has_lessons:
        links["Lessons"] = views.view_link(base, store.experiment(LESSONS).id, views.TABLE)
    url = links["Reward by arm"]
    if experiment_id:
        run = run_to_keep([run for page in store.search(readouts, "active", (KEY, experiment_id)) for run in page])
        if run is None:
            raise EffortgateError("the experiment is not in MLflow yet; run `effortgate sync`")
        url = views.artifact_link(base, readouts.id, run.id, REPORT_FILE)
    return Links(url=url, links=links, serving=not is_server(store.uri))
