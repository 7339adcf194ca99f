"""The runs that people look at in MLflow: arms, readouts and lessons, each computed from all sessions."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from effortgate.gates.arms import summarise
from effortgate.mirroring.arm_runs import arm_runs
from effortgate.mirroring.overview_run import OVERVIEW, overview_link, overview_run
from effortgate.mirroring.readout_runs import readout_run
from effortgate.mirroring.summary_values import known_metrics
from effortgate.reports.content import experiment_page
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import StoreError
from effortgate.tracking.basics.times import now
from effortgate.tracking.mirror import views
from effortgate.tracking.mirror.client_store import ClientStore
from effortgate.tracking.mirror.pages import Pages
from effortgate.tracking.mirror.runs import (
    ARMS,
    LESSONS,
    READOUTS,
    SESSIONS,
    TAG_LIMIT,
    RunSpec,
)
from effortgate.tracking.mirror.summaries import publish, set_tags
from effortgate.tracking.mirror.target import is_server
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.workspace.experiments import all_experiments, evaluate
from effortgate.workspace.opening import Workspace

_TO_OVERVIEW = "[Open the effortgate overview]"


def publish_summaries(workspace: Workspace, store: ClientStore) -> list[StoreError]:
    """Bring all summaries up to date. Errors are returned, since a deleted summary must not hold up the sessions."""
    all_sessions = workspace.ledger.briefs(deleted=True)
    live_sessions = [session for session in all_sessions if not session.deleted]
    jobs: list[Callable[[], None]] = [
        partial(_publish_arms, workspace, store, live_sessions),
        partial(_publish_readouts, workspace, store, all_sessions),
        partial(_publish_lessons, workspace, store, live_sessions),
        partial(set_tags, store, SESSIONS, views.session_views()),
    ]
    if is_server(store.uri):  # any other store is shown by `ui`, which makes the overview at each visit
        jobs.insert(0, partial(_publish_overview, workspace, store, all_sessions))
    errors = []
    with store.remembering_experiments():
        for job in jobs:
            try:
                job()
            except StoreError as error:
                errors.append(error)
    return errors


def _publish(workspace: Workspace, store: ClientStore, name: str, specs: list[RunSpec], tags: dict[str, str]) -> None:
    if workspace.home.simulated:
        for spec in specs:
            spec.tags["simulated"] = "true"
    publish(store, name, specs, tags)


def _publish_overview(workspace: Workspace, store: ClientStore, sessions: Sequence[SessionBrief]) -> None:
    _publish(workspace, store, OVERVIEW, [overview_run(workspace, sessions, Pages.of(store))], {})
    for name in (READOUTS, SESSIONS):
        note = store.experiment(name).tags.get(views.NOTE, "")
        if not note or note.startswith(_TO_OVERVIEW):  # a description that someone wrote is left alone
            set_tags(store, name, {views.NOTE: _link_back(store)})


def _link_back(store: ClientStore) -> str:
    """Markdown that leads from a shared server's experiment to the overview."""
    link = overview_link(store, "")
    return f"{_TO_OVERVIEW}({link.removeprefix('/')})" if link else ""


def _publish_arms(workspace: Workspace, store: ClientStore, sessions: Sequence[SessionBrief]) -> None:
    categories = {None, *(session.category for session in sessions)}  # None is across all of them
    arms = summarise(sessions, workspace.settings, categories, default_efforts=True)
    note = "Each run sums up all sessions of one arm. A pooled run merges a model's efforts. See the Views menu."
    if workspace.home.simulated:
        note = f"Simulated data. {note}"
    if is_server(store.uri):
        note = f"{_link_back(store)} {note} {views.KEEPING_A_VIEW}"
    runs_by_model = Counter(arm.model for arm in arms if arm.category is None)
    tags = views.arm_views(Counter(arm.category for arm in arms), runs_by_model) | {views.NOTE: note}
    _publish(workspace, store, ARMS, arm_runs(arms), tags)


def _publish_readouts(workspace: Workspace, store: ClientStore, sessions: Sequence[SessionBrief]) -> None:
    experiments = all_experiments(workspace)
    specs = []
    for experiment, readout in zip(experiments, evaluate(workspace, experiments, sessions), strict=True):
        page = experiment_page(experiment, readout, sessions, now(), workspace.home.simulated)
        specs.append(readout_run(experiment, readout, page))
    columns = {"tags.state": 110, "tags.summary": 640, "tags.design": 120}
    _publish(workspace, store, READOUTS, specs, views.table_view(views.TABLE, "Gates", columns))


def _publish_lessons(workspace: Workspace, store: ClientStore, sessions: Sequence[SessionBrief]) -> None:
    if not any(session.lessons or session.lessons_withheld for session in sessions):
        return
    from effortgate.workspace.lessons import report_in

    specs = []
    for lesson in report_in(workspace, sessions):
        notes = "; ".join(lesson.notes)[:TAG_LIMIT] or "none"
        metrics = lesson.model_dump(include={"n", "raw_mean", "normalized_mean", "effect", "low", "high"})
        tags = {"lesson": lesson.lesson, "status": lesson.status, "notes": notes}
        specs.append(RunSpec(digest(lesson.lesson, 32), lesson.lesson, tags, known_metrics(**metrics)))
    columns = {
        "tags.status": 100,
        "metrics.effect": 120,
        "metrics.low": 120,
        "metrics.high": 120,
        "metrics.n": 120,
        "tags.notes": 340,
        "metrics.raw_mean": 110,
        "metrics.normalized_mean": 150,
    }
    _publish(workspace, store, LESSONS, specs, views.table_view(views.TABLE, "Lessons", columns, order="effect"))
