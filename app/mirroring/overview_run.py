"""The overview as an MLflow run, for a shared server, which cannot serve a page of ours."""

from collections.abc import Sequence

from effortgate.reports.building import overview_in
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.mirror import views
from effortgate.tracking.mirror.client_store import ClientStore
from effortgate.tracking.mirror.pages import Pages
from effortgate.tracking.mirror.runs import KEY, TAG_LIMIT, RunSpec, run_to_keep
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.workspace.opening import Workspace

OVERVIEW = "effortgate/overview"
"""The name of the MLflow experiment."""
RUN_KEY = "overview"
OVERVIEW_FILE = "overview.html"


def overview_run(workspace: Workspace, sessions: Sequence[SessionBrief], pages: Pages) -> RunSpec:
    """No link can leave the frame in which MLflow shows an artifact, so the run's description has the links."""
    from effortgate.reports.overview.render import to_html

    overview = overview_in(workspace, sessions=sessions)
    page = to_html(overview, framed=True)
    gates = views.view_link("", pages.readouts_id, views.TABLE)
    targets = {"Arms": pages.arms(), "Gates": gates, "Sessions": pages.sessions({})}
    links = " · ".join(f"[{title}]({link.removeprefix('/')})" for title, link in targets.items())
    tags = {
        "summary": overview.summary[:TAG_LIMIT],
        views.NOTE: f"The runs behind the overview: {links}\n\n{views.KEEPING_A_VIEW}",
    }
    return RunSpec(RUN_KEY, "Overview", tags, artifacts=lambda: {OVERVIEW_FILE: page}, version=digest(page))


def overview_link(store: ClientStore, base: str) -> str | None:
    """None until a sync has published it."""
    experiment = store.experiment(OVERVIEW)
    run = run_to_keep(run for page in store.search(experiment, "active", (KEY, RUN_KEY)) for run in page)
    return views.artifact_link(base, experiment.id, run.id, OVERVIEW_FILE) if run else None
