"""The runs that people look at in MLflow: arms, readouts, lessons and, on a shared server, the overview.

Each is computed from all of the ledger's sessions, and so can always be made again.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from effortgate.experiments.definition import Experiment
from effortgate.gates.arms import ArmSummary, summarise
from effortgate.gates.verdict.results import CellResult, Readout
from effortgate.reports.blocks import Page
from effortgate.reports.building import mirrored_page, overview_page
from effortgate.reports.html import to_html
from effortgate.reports.markdown import to_markdown
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.times import iso
from effortgate.tracking.mirror import views
from effortgate.tracking.mirror.client_store import ClientStore
from effortgate.tracking.mirror.runs import (
    ARMS,
    CONTENT,
    LESSONS,
    OVERVIEW,
    READOUTS,
    SESSIONS,
    TAG_LIMIT,
    WITHOUT_FILES,
    Run,
    RunSpec,
    milliseconds,
    run_to_keep,
    safe_key,
)
from effortgate.tracking.mirror.target import is_server
from effortgate.tracking.mirror.views import Pages
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.workspace.experiments import all_experiments, evaluate
from effortgate.workspace.opening import Workspace

_OVERVIEW_KEY = "overview"
_TO_OVERVIEW = "[Open the effortgate overview]"
_OVERVIEW_FILE = "overview.html"
_POOLED = "pooled"
"""Stands for the effort in a run that merges all of a model's efforts."""
_REPORT_FILE = "report.html"
_NOT_YET = "not yet"


def publish_summaries(workspace: Workspace, store: ClientStore) -> list[Exception]:
    """Bring all summaries up to date. Errors are returned, whatever they are: no summary may hold up the sessions."""
    all_sessions = workspace.ledger.briefs(deleted=True)
    live_sessions = [session for session in all_sessions if not session.deleted]
    jobs: list[Callable[[], object]] = [
        partial(_publish_arms, workspace, store, live_sessions),
        partial(_publish_readouts, workspace, store, all_sessions),
        partial(_publish_lessons, workspace, store, live_sessions),
        partial(_set_tags, store, SESSIONS, views.session_views()),
    ]
    if is_server(store.uri):  # any other store is shown by `ui`, which makes the overview at each visit
        jobs.append(partial(_publish_overview, workspace, store, all_sessions))
        jobs.append(partial(store.experiment, LESSONS))  # so that one user owns them all, and can grant them at once
    jobs.append(partial(_describe_experiments, store, workspace.home.simulated))
    errors = []
    with store.remembering_experiments():
        for job in jobs:
            try:
                job()
            except Exception as error:
                errors.append(error)
    return errors


def overview_link(store: ClientStore) -> str | None:
    """The overview on a shared server. None until a sync has published it, and where the server takes no files."""
    return _file_link(store, OVERVIEW, _OVERVIEW_KEY, _OVERVIEW_FILE)


def report_link(store: ClientStore, experiment_id: str) -> str | None:
    """The same for an experiment's report."""
    return _file_link(store, READOUTS, experiment_id, _REPORT_FILE)


def _file_link(store: ClientStore, name: str, key: str, file: str) -> str | None:
    experiment = store.experiment(name)
    run = run_to_keep(store.runs_of(experiment, key, "active"))
    if run is None or run.tags.get(CONTENT) == WITHOUT_FILES:
        return None
    return views.artifact_link(experiment.id, run.id, file)


def _publish(
    workspace: Workspace, store: ClientStore, name: str, specs: list[RunSpec], saved_views: Mapping[str, str]
) -> None:
    """Make an MLflow experiment hold exactly these runs and views of ours. What people added is left alone."""
    if workspace.home.simulated:
        for spec in specs:
            spec.tags["simulated"] = "true"
    experiment = store.experiment(name)
    by_key: dict[str, list[Run]] = {}
    for page in store.search(experiment, "active"):
        for run in page:
            if run.key:
                by_key.setdefault(run.key, []).append(run)
    kept = {spec.key: run_to_keep(by_key.get(spec.key, [])) for spec in specs}
    for key, runs in by_key.items():
        for run in runs:
            if run is not kept.get(key):
                store.supersede(run)

    work = [(spec, held) for spec in specs if (held := kept[spec.key]) is None or not held.holds(spec)]
    for start in range(0, len(work), store.batch_size):
        store.write(experiment, work[start : start + store.batch_size], "summary")
    _set_tags(store, name, saved_views)
    for key in filter(views.is_narrowed_view, experiment.tags.keys() - saved_views.keys()):
        store.untag_experiment(experiment, key)


def _set_tags(store: ClientStore, name: str, tags: Mapping[str, str]) -> None:
    experiment = store.experiment(name)
    for key, value in tags.items():
        if experiment.tags.get(key) != value:
            store.tag_experiment(experiment, key, value)


def _describe_experiments(store: ClientStore, simulated: bool) -> None:
    """Say what the arms' runs are. On a shared server, also lead from each MLflow experiment to the overview."""
    note = "Each run sums up all sessions of one arm. A pooled run merges a model's efforts. See the Views menu."
    if simulated:
        note = f"Simulated data. {note}"
    if is_server(store.uri) and (overview := overview_link(store)):
        link = f"{_TO_OVERVIEW}({overview.removeprefix('/')})"
        note = f"{link} {note} {views.KEEPING_A_VIEW}"
        for name in (READOUTS, SESSIONS):
            held = store.experiment(name).tags.get(views.NOTE, "")
            if not held or held.startswith(_TO_OVERVIEW):  # a description that someone wrote is left alone
                _set_tags(store, name, {views.NOTE: link})
    _set_tags(store, ARMS, {views.NOTE: note})


def _publish_overview(workspace: Workspace, store: ClientStore, sessions: Sequence[SessionBrief]) -> None:
    """No link can leave the frame in which MLflow shows an artifact, so the run's description has the links."""
    overview = overview_page(workspace, sessions=sessions)._replace(framed=True)
    page = to_html(overview)
    pages = Pages.of(store)
    if any(not session.deleted for session in sessions):  # their runs are written after the summaries
        pages = pages._replace(sessions_id=store.experiment(SESSIONS).id)
    targets = {"Arms": pages.arms(), "Gates": pages.readouts(), "Sessions": pages.sessions({})}
    links = " · ".join(f"[{title}]({link.removeprefix('/')})" for title, link in targets.items() if link)
    note = f"The runs behind the overview: {links}\n\n{views.KEEPING_A_VIEW}" if links else "No session is logged yet."
    tags = {"summary": overview.summary[:TAG_LIMIT], views.NOTE: note}
    spec = RunSpec(_OVERVIEW_KEY, "Overview", tags, artifacts=lambda: {_OVERVIEW_FILE: page}, version=digest(page))
    _publish(workspace, store, OVERVIEW, [spec], {})


def _publish_arms(workspace: Workspace, store: ClientStore, sessions: Sequence[SessionBrief]) -> None:
    categories = {None, *(session.category for session in sessions)}  # None is across all of them
    arms = summarise(sessions, workspace.settings, categories, default_efforts=True)
    runs_by_model = Counter(arm.model for arm in arms if arm.category is None)
    saved_views = views.arm_views(Counter(arm.category for arm in arms), runs_by_model)
    _publish(workspace, store, ARMS, _arm_runs(arms), saved_views)


def _arm_runs(arms: Sequence[ArmSummary]) -> list[RunSpec]:
    several_harnesses = len({arm.harness for arm in arms}) > 1
    models = list(dict.fromkeys((arm.harness, arm.model) for arm in arms))
    specs = []
    for arm in arms:
        colour = views.arm_colour(models.index((arm.harness, arm.model)), arm.effort)
        spec = RunSpec(
            key=digest([arm.category, arm.arm], 32),
            name=_arm_name(arm, several_harnesses),
            tags=_arm_tags(arm) | {"mlflow.runColor": colour},
            metrics=_arm_metrics(arm),
        )
        specs.append(spec)
    return specs


def _arm_name(arm: ArmSummary, with_harness: bool) -> str:
    # The UI shortens a long name at its end, so what differs most comes first.
    parts = [arm.effort or _POOLED, arm.model]
    if with_harness:
        parts.append(arm.harness)
    return " · ".join([*parts, arm.category or "all categories"])


def _arm_tags(arm: ArmSummary) -> dict[str, str]:
    if arm.category is None:
        category = views.ALL
    elif arm.category == views.ALL:
        category = "all (a category)"
    else:
        category = arm.category
    return {
        "category": category,
        "harness": arm.harness,
        "model": arm.model,
        "effort": arm.effort or _POOLED,
        "arm": arm.arm,
        "pooled": "true" if arm.effort is None else "false",
        "scope": views.category_hash(arm.category),
    }


def _arm_metrics(arm: ArmSummary) -> dict[str, float]:
    return _known_metrics(
        n=arm.n,
        reward_mean=arm.mean_reward,
        reward_low=arm.reward_low,
        reward_high=arm.reward_high,
        reward_normalized=arm.mean_normalized,
        cost_usd_mean=arm.mean_cost_usd,
        duration_s_mean=arm.mean_duration_s,
        flagged_share=arm.flagged_share or None,
        **{f"{field}_mean": mean for field, mean in arm.mean_tokens.items()},
    )


def _publish_readouts(workspace: Workspace, store: ClientStore, sessions: Sequence[SessionBrief]) -> None:
    experiments = all_experiments(workspace)
    specs = []
    for experiment, readout in zip(experiments, evaluate(workspace, experiments, sessions), strict=True):
        page = mirrored_page(workspace, experiment, readout, sessions)
        specs.append(_readout_run(experiment, readout, page))
    columns = {"tags.state": 110, "tags.summary": 640, "tags.design": 120}
    _publish(workspace, store, READOUTS, specs, views.table_view(views.TABLE, "Gates", columns))


def _readout_run(experiment: Experiment, readout: Readout, page: Page) -> RunSpec:
    spec = RunSpec(
        key=experiment.id,
        name=experiment.name,
        tags={
            "experiment": experiment.name,
            "definition": experiment.model_dump_json()[:TAG_LIMIT],
            "state": readout.state,
            "design": readout.design,
            "summary": readout.summary[:TAG_LIMIT],
            "digest": readout.digest,
            "opened_at": iso(readout.opened_at) if readout.opened_at else _NOT_YET,
            "released_at": iso(readout.released_at) if readout.released_at else _NOT_YET,
        },
        start=milliseconds(experiment.started_at),
        artifacts=partial(_readout_files, readout, page),
        version=digest([readout.model_dump(mode="json"), repr(page)]),
    )
    for cell in readout.cells:
        _add_cell(spec, cell)
    return spec


def _add_cell(spec: RunSpec, cell: CellResult) -> None:
    key = "/".join(safe_key(part) for part in (cell.model, cell.category, cell.treatment) if part)
    spec.tags[f"verdict/{key}"] = cell.verdict or _NOT_YET
    spec.metrics[f"n_control/{key}"] = float(cell.n_control)
    spec.metrics[f"n_treatment/{key}"] = float(cell.n_treatment)
    last_look_at = {look.n: look for look in cell.looks}  # a step can hold only one value
    if last_look_at:
        for name in ("difference", "low", "high"):
            spec.series[f"{name}/{key}"] = [(n, getattr(look, name)) for n, look in last_look_at.items()]


def _readout_files(readout: Readout, page: Page) -> dict[str, str]:
    return {
        _REPORT_FILE: to_html(page),
        "report.md": to_markdown(page),
        "readout.json": readout.model_dump_json(indent=1),
    }


def _publish_lessons(workspace: Workspace, store: ClientStore, sessions: Sequence[SessionBrief]) -> None:
    if not any(session.lessons or session.lessons_withheld for session in sessions):
        return
    from effortgate.workspace.lessons import report_in

    specs = []
    for lesson in report_in(workspace, sessions):
        notes = "; ".join(lesson.notes)[:TAG_LIMIT] or "none"
        metrics = lesson.model_dump(include={"n", "raw_mean", "normalized_mean", "effect", "low", "high"})
        tags = {"lesson": lesson.lesson, "status": lesson.status, "notes": notes}
        specs.append(RunSpec(digest(lesson.lesson, 32), lesson.lesson, tags, _known_metrics(**metrics)))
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


def _known_metrics(**metrics: float | None) -> dict[str, float]:
    """Those that have a value, without the last digits, in which two machines' sums may differ."""
    return {name: round(float(value), 10) for name, value in metrics.items() if value is not None}
