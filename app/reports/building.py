"""Making pages from what a home holds."""

from collections.abc import Sequence

from effortgate.experiments.definition import Experiment
from effortgate.gates.saving import savings_of
from effortgate.gates.spend import expenses_of
from effortgate.gates.verdict.results import Readout, ReplayReadout
from effortgate.reports.blocks import Block, Page, Span
from effortgate.reports.html import to_html
from effortgate.reports.markdown import to_markdown
from effortgate.reports.overview.advice import Gate
from effortgate.reports.overview.page import overview_of
from effortgate.reports.replay import task_blocks
from effortgate.reports.result import result_page
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.times import now
from effortgate.tracking.mirror.views import OVERVIEW_PATH, Pages
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.workspace.experiments import all_experiments, evaluate, find_experiment
from effortgate.workspace.opening import Workspace
from effortgate.workspace.replays import replay_folder, task_subjects


class Report(Result):
    """A report, in each of its forms."""

    summary: str
    """The answer, in a sentence."""
    html: str
    """One self-contained page."""
    markdown: str


def experiment_report(workspace: Workspace, name: str) -> Report:
    return _report_of(experiment_page(workspace, name))


def overview_report(workspace: Workspace, named_home: str | None = None) -> Report:
    return _report_of(overview_page(workspace, named_home))


def experiment_page(workspace: Workspace, name: str, pages: Pages | None = None) -> Page:
    """For this machine, so a replay's page names its commits and its diffs. `name` may also be the id.

    With `pages`, those of the server that serves it, it links to the overview and to its run. It then does not link
    to the diffs, since a browser would not follow a link from a server to a file.
    """
    by_id = (experiment for experiment in all_experiments(workspace) if experiment.id == name)
    experiment = next(by_id, None) or find_experiment(workspace, name)
    sessions = workspace.ledger.briefs(deleted=True)
    (readout,) = evaluate(workspace, [experiment], sessions)
    tasks = []
    if isinstance(readout, ReplayReadout):
        diffs = replay_folder(workspace.home, experiment)
        tasks = task_blocks(experiment, readout, diffs, task_subjects(experiment), links_to_files=not pages)
    page = _result_page(workspace, experiment, readout, sessions, tasks)
    if not pages:
        return page
    links = [Span("Overview", link=OVERVIEW_PATH), Span("Its run in MLflow", link=pages.readout(experiment.id))]
    return page._replace(links=links)


def mirrored_page(
    workspace: Workspace, experiment: Experiment, readout: Readout, sessions: Sequence[SessionBrief]
) -> Page:
    """An experiment's page for MLflow, which says nothing of this machine or its repositories."""
    tasks = task_blocks(experiment, readout) if isinstance(readout, ReplayReadout) else []
    return _result_page(workspace, experiment, readout, sessions, tasks)._replace(framed=True)


def overview_page(
    workspace: Workspace,
    named_home: str | None = None,
    sessions: Sequence[SessionBrief] | None = None,
    pages: Pages | None = None,
) -> Page:
    """`named_home` goes into the page's commands. `sessions` are all of them, if the caller has them already."""
    if sessions is None:
        sessions = workspace.ledger.briefs(deleted=True)
    experiments = all_experiments(workspace)
    gates = [
        Gate(experiment, readout, savings_of(experiment, readout, sessions, now()))
        for experiment, readout in zip(experiments, evaluate(workspace, experiments, sessions), strict=True)
    ]
    expenses = expenses_of(workspace.ledger.with_timelines(None, None))
    page = overview_of(sessions, expenses, gates, workspace.settings, named_home, pages)
    return page._replace(simulated=workspace.home.simulated)


def _result_page(
    workspace: Workspace,
    experiment: Experiment,
    readout: Readout,
    sessions: Sequence[SessionBrief],
    tasks: Sequence[Block],
) -> Page:
    savings = [saving.in_words for saving in savings_of(experiment, readout, sessions, now())]
    return result_page(readout, experiment, savings, tasks)._replace(simulated=workspace.home.simulated)


def _report_of(page: Page) -> Report:
    return Report(summary=page.summary, html=to_html(page), markdown=to_markdown(page))
