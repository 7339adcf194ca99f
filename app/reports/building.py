"""Making a report from what a home holds."""

from collections.abc import Sequence

from effortgate.experiments.definition import Experiment, Replay
from effortgate.reports import render
from effortgate.reports.content import Page, experiment_page
from effortgate.reports.overview import render as overview_render
from effortgate.reports.overview.advice import Gate
from effortgate.reports.overview.page import Overview, overview_of
from effortgate.reports.savings import savings_of
from effortgate.tracking.basics.errors import NotFoundError
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.times import now
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.workspace.experiments import all_experiments, evaluate, find_experiment
from effortgate.workspace.opening import Workspace
from effortgate.workspace.replays import replay_folder
from effortgate.workspace.spending import expenses_in


class Report(Result):
    """A report, in each of its forms."""

    summary: str
    """The answer, in a sentence."""
    html: str
    """One self-contained page."""
    markdown: str


def experiment_report(workspace: Workspace, name: str) -> Report:
    page = _page_of(workspace, find_experiment(workspace, name))
    return Report(summary=page.summary, html=render.to_html(page), markdown=render.to_markdown(page))


def experiment_page_by_id(workspace: Workspace, experiment_id: str) -> Page:
    for experiment in all_experiments(workspace):
        if experiment.id == experiment_id:
            return _page_of(workspace, experiment)
    raise NotFoundError("this home has no such experiment")


def _page_of(workspace: Workspace, experiment: Experiment) -> Page:
    sessions = workspace.ledger.briefs(deleted=True)
    (readout,) = evaluate(workspace, [experiment], sessions)
    page = experiment_page(experiment, readout, sessions, now(), workspace.home.simulated)
    return page._replace(diffs=replay_folder(workspace.home, experiment)) if isinstance(experiment, Replay) else page


def overview_report(workspace: Workspace, named_home: str | None = None) -> Report:
    overview = overview_in(workspace, named_home)
    return Report(
        summary=overview.summary, html=overview_render.to_html(overview), markdown=overview_render.to_markdown(overview)
    )


def overview_in(
    workspace: Workspace, named_home: str | None = None, sessions: Sequence[SessionBrief] | None = None
) -> Overview:
    """`named_home` goes into the page's commands. `sessions` are all of them, if the caller has them already."""
    if sessions is None:
        sessions = workspace.ledger.briefs(deleted=True)
    experiments = all_experiments(workspace)
    gates = [
        Gate(experiment, readout, savings_of(experiment, readout, sessions, now()))
        for experiment, readout in zip(experiments, evaluate(workspace, experiments, sessions), strict=True)
    ]
    return overview_of(
        sessions, expenses_in(workspace), gates, workspace.settings, workspace.home.simulated, named_home
    )
