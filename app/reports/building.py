"""Making a report from what a home holds."""

from effortgate.reports.content import Page, experiment_page, overview_page
from effortgate.reports.render import to_html, to_markdown
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.times import now
from effortgate.workspace.experiments import evaluate, find_experiment, load_experiments
from effortgate.workspace.opening import Workspace


class Report(Result):
    """A report, in each of its forms."""

    summary: str
    """The answer, in a sentence."""
    html: str
    """One self-contained page."""
    markdown: str


def experiment_report(workspace: Workspace, name: str) -> Report:
    experiment = find_experiment(workspace, name)
    sessions = workspace.ledger.briefs(deleted=True)
    (readout,) = evaluate(workspace, [experiment], sessions)
    return _render(experiment_page(experiment, readout, sessions, now(), workspace.home.simulated))


def overview_report(workspace: Workspace) -> Report:
    sessions = workspace.ledger.briefs(deleted=True)
    readouts = evaluate(workspace, load_experiments(workspace), sessions)
    live_sessions = [session for session in sessions if not session.deleted]
    return _render(overview_page(readouts, live_sessions, workspace.settings, workspace.home.simulated))


def _render(page: Page) -> Report:
    return Report(summary=page.summary, html=to_html(page), markdown=to_markdown(page))
