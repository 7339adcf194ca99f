"""`report` and `ui`: the pages, as text or served."""

import os
from collections.abc import Callable

from effortgate.mirroring.serving import Links
from effortgate.reports.building import Report, experiment_report, overview_report
from effortgate.tracking.basics.home import HomeLike
from effortgate.workspace.experiments import find_experiment
from effortgate.workspace.opening import open_workspace, syncing


def report(name: str | None = None, *, home: HomeLike = None) -> Report:
    """A report as HTML and as Markdown. No file is written.

    Args:
        name: The experiment to report on. By default the overview, which `ui` opens on.
        home: The home to use.

    Example:
        print(effortgate.report("triage-medium").markdown)
    """
    with open_workspace(home) as workspace:
        if name is None:
            return overview_report(workspace, os.fspath(home) if home else None)
        return experiment_report(workspace, name)


def ui(
    name: str | None = None,
    *,
    port: int = 5000,
    browser: bool = True,
    sync: bool = True,
    on_ready: Callable[[Links], None] | None = None,
    home: HomeLike = None,
) -> Links:
    """Serve the overview and the MLflow UI on loopback until interrupted. With a shared server, only find its links.

    Args:
        name: The experiment whose report to open. By default the overview is opened.
        port: The port to serve on.
        browser: Open the page in a browser.
        sync: Sync first, and now and then while serving.
        on_ready: Called with the links once they work.
        home: The home to use.

    Example:
        effortgate.ui("triage-medium", browser=False, on_ready=lambda links: print(links.url))
    """
    # Not at the top, since `report` needs no server.
    import webbrowser

    from effortgate.mirroring.serving import prepare, serve_until_interrupted
    from effortgate.tracking.mirror.target import tracking_uri

    sync = sync and syncing()
    with open_workspace(home) as workspace:
        experiment_id = find_experiment(workspace, name).id if name else None
        uri = tracking_uri(workspace.home, workspace.settings)
        links = prepare(workspace, uri, port, experiment_id, sync)

    def announce() -> None:
        if on_ready:
            on_ready(links)
        if browser:
            webbrowser.open(links.url)

    if links.serving:
        serve_until_interrupted(workspace.home, uri, port, sync, announce, os.fspath(home) if home else None)
    else:
        announce()
    return links
