"""`report`."""

from effortgate.reports.content import experiment_page, overview_page
from effortgate.reports.render import to_html, to_markdown
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.times import now
from effortgate.workspace.experiments import evaluate, find_experiment, load_experiments
from effortgate.workspace.opening import open_workspace


class Report(Result):
    summary: str
    html: str
    """One self-contained page."""
    markdown: str


def report(name: str | None = None, *, home: HomeLike = None) -> Report:
    """The report on one experiment, or on all arms and gates."""
    with open_workspace(home) as workspace:
        experiments = load_experiments(workspace) if name is None else [find_experiment(workspace, name)]
        rows = workspace.ledger.briefs(deleted=True)
        readouts = evaluate(workspace, experiments, rows)
        if name is None:
            page = overview_page(
                readouts, [row for row in rows if not row.deleted], workspace.settings, workspace.home.simulated
            )
        else:
            page = experiment_page(experiments[0], readouts[0], rows, now(), workspace.home.simulated)
    return Report(summary=page.summary, html=to_html(page), markdown=to_markdown(page))
