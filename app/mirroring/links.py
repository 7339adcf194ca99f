"""The pages that `ui` points to."""

from effortgate.mirroring.overview_run import overview_link
from effortgate.mirroring.readout_runs import REPORT_FILE
from effortgate.tracking.basics.errors import EffortgateError
from effortgate.tracking.basics.result import Result
from effortgate.tracking.mirror import server, views
from effortgate.tracking.mirror.client_store import ClientStore
from effortgate.tracking.mirror.pages import OVERVIEW_PATH, Pages
from effortgate.tracking.mirror.runs import ARMS, KEY, LESSONS, READOUTS, SESSIONS, run_to_keep
from effortgate.tracking.mirror.stores import open_store
from effortgate.tracking.mirror.target import is_server, without_secrets
from effortgate.workspace.opening import Workspace


class Links(Result):
    """Where to look in the MLflow UI."""

    url: str
    """The page to open."""
    links: dict[str, str]
    """The overview and each saved view, by title."""
    serving: bool
    """False with a remote server, which needs nothing started."""


def find_links(workspace: Workspace, uri: str, port: int, experiment_id: str | None) -> Links:
    """Links into the store at `uri`. The page to open is the experiment's report, or without one the overview."""
    base = without_secrets(uri, uri) if is_server(uri) else f"http://{server.HOST}:{port}"
    has_lessons = any(session.lessons for session in workspace.ledger.briefs())
    with open_store(workspace.home, uri) as store:
        links = _view_links(store, base, has_lessons)
        if overview := overview_link(store, base) if is_server(uri) else base + OVERVIEW_PATH:
            links = {"Overview": overview} | links
        if experiment_id is None:
            url = overview or links["Reward by arm"]
        elif is_server(uri):
            url = _report_link(store, base, experiment_id)
        else:
            url = base + Pages.of(store).report(experiment_id)
    return Links(url=url, links=links, serving=not is_server(uri))


def _view_links(store: ClientStore, base: str, has_lessons: bool) -> dict[str, str]:
    arms = store.experiment(ARMS)
    links = {
        "Reward by arm": views.view_link(base, arms.id, views.BY_ARM, charts=True),
        "Arms with intervals": views.view_link(base, arms.id, views.BY_ARM),
        "Reward against cost": views.view_link(base, arms.id, views.BY_COST, charts=True),
        "Gates": views.view_link(base, store.experiment(READOUTS).id, views.TABLE),
        "Sessions": views.view_link(base, store.experiment(SESSIONS).id, views.SESSION_LIST),
    }
    if has_lessons:
        links["Lessons"] = views.view_link(base, store.experiment(LESSONS).id, views.TABLE)
    return links


def _report_link(store: ClientStore, base: str, experiment_id: str) -> str:
    readouts = store.experiment(READOUTS)
    pages = store.search(readouts, "active", (KEY, experiment_id))
    run = run_to_keep(run for page in pages for run in page)
    if run is None:
        raise EffortgateError("the experiment is not in MLflow yet; run `effortgate sync`")
    return views.artifact_link(base, readouts.id, run.id, REPORT_FILE)
