"""`report`."""

from effortgate.reports.building import Report, experiment_report, overview_report
from effortgate.tracking.basics.home import HomeLike
from effortgate.workspace.opening import open_workspace


def report(name: str | None = None, *, home: HomeLike = None) -> Report:
    """A report as HTML and as Markdown. No file is written.

    Args:
        name: The experiment to report on. By default all arms and gates.
        home: The home to use.

    Example:
        print(effortgate.report("triage-medium").markdown)
    """
    with open_workspace(home) as workspace:
        return overview_report(workspace) if name is None else experiment_report(workspace, name)
