"""`report`."""

import os

from effortgate.reports.building import Report, experiment_report, overview_report
from effortgate.tracking.basics.home import HomeLike
from effortgate.workspace.opening import open_workspace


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
