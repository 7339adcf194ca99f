"""Showing a home in the MLflow UI: the pages to point to, and keeping them current while they are shown."""

import time
from collections.abc import Callable
from contextlib import suppress

from effortgate.mirroring.sync import SyncError, sync_in
from effortgate.tracking.basics.errors import EffortgateError
from effortgate.tracking.basics.home import Home
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.processes import detach, noting_signals
from effortgate.tracking.basics.result import Result
from effortgate.tracking.mirror import server, views
from effortgate.tracking.mirror.client_store import ClientStore
from effortgate.tracking.mirror.runs import LESSONS
from effortgate.tracking.mirror.stores import open_store
from effortgate.tracking.mirror.target import is_server, without_secrets
from effortgate.tracking.mirror.views import OVERVIEW_PATH, Pages
from effortgate.workspace.experiments import all_experiments
from effortgate.workspace.opening import Workspace

REFRESH_SECONDS = 300
"""How often to sync while serving. A gate can release by time alone, with no session to start a sync."""


class Links(Result):
    """Where to look in the MLflow UI."""

    url: str
    """The page to open."""
    links: dict[str, str]
    """The overview and each saved view that has runs, by title."""
    serving: bool
    """False with a remote server, which needs nothing started."""


def prepare(workspace: Workspace, uri: str, port: int, experiment_id: str | None, sync: bool) -> Links:
    """Bring the store up to date if it can be, and find its pages."""
    if not is_server(uri):
        server.check_port(port)
    if sync:
        try:
            sync_in(workspace)
        except SyncError as error:  # what the store already holds is still worth showing
            logger.warning("%s", error)
    return _find_links(workspace, uri, port, experiment_id)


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


def _find_links(workspace: Workspace, uri: str, port: int, experiment_id: str | None) -> Links:
    """Links into the store at `uri`. The page to open is the experiment's report, or without one the overview."""
    from effortgate.mirroring.summaries import overview_link, report_link

    is_shared = is_server(uri)
    with open_store(workspace.home, uri) as store:
        pages = Pages.of(store)
        found = {
            "Overview": overview_link(store) if is_shared else OVERVIEW_PATH,
            "Reward by arm": pages.arms(charts=True),
            "Arms with intervals": pages.arms(),
            "Reward against cost": pages.arms(views.BY_COST, charts=True),
            "Gates": pages.readouts(),
            "Sessions": pages.sessions({}),
            "Lessons": _lessons_link(workspace, store),
        }
        if experiment_id is None:
            first = next(filter(None, found.values()), "/")
        elif not is_shared:
            first = pages.report(next(each.name for each in all_experiments(workspace) if each.id == experiment_id))
        elif report := report_link(store, experiment_id) or pages.readout(experiment_id):
            first = report
        else:
            raise EffortgateError("the experiment is not in MLflow yet; run `effortgate sync`")
    base = without_secrets(uri, uri) if is_shared else f"http://{server.HOST}:{port}"
    links = {title: base + link for title, link in found.items() if link}
    return Links(url=base + first, links=links, serving=not is_shared)


def _lessons_link(workspace: Workspace, store: ClientStore) -> str | None:
    if not any(session.lessons for session in workspace.ledger.briefs()):
        return None  # asking for the MLflow experiment would create it
    lessons = store.experiment(LESSONS)
    return views.view_link(lessons.id, views.TABLE) if store.has_runs(lessons) else None
