"""The runs that people look at in MLflow: arms, readouts and lessons, each computed from all sessions."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from effortgate.experiments.definition import Experiment
from effortgate.gates.readout.arm_table import ArmSummary, summarise
from effortgate.gates.readout.results import Readout
from effortgate.reports.content import Page, experiment_page
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import StoreError
from effortgate.tracking.basics.times import iso, now
from effortgate.tracking.mirror import views
from effortgate.tracking.mirror.client_store import ClientStore
from effortgate.tracking.mirror.runs import ARMS, LESSONS, READOUTS, SESSIONS, RunSpec, milliseconds, safe_key
from effortgate.tracking.mirror.summaries import publish, set_tags
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.workspace.experiments import evaluate, load_experiments
from effortgate.workspace.opening import Workspace

REPORT_FILE = "report.html"
POOLED = "pooled"
_NOTE = "mlflow.note.content"


def publish_summaries(workspace: Workspace, store: ClientStore) -> list[StoreError]:
    """Returns the errors instead of raising them: a deleted summary must not hold up the sessions."""
    every = workspace.ledger.briefs(deleted=True)
    rows = [row for row in every if not row.deleted]
    jobs: list[Callable[[], None]] = [
        partial(_publish_arms, workspace, store, rows),
        partial(_publish_readouts, workspace, store, every),
        partial(_publish_lessons, workspace, store, rows),
        partial(set_tags, store, SESSIONS, views.session_views()),
    ]
    errors = []
    for job in jobs:
        try:
            job()
        except StoreError as error:
            errors.append(error)
    return errors


def _known(**metrics: float | None) -> dict[str, float]:
    return {name: round(float(value), 10) for name, value in metrics.items() if value is not None}


def _label(workspace: Workspace) -> dict[str, str]:
    return {"simulated": "true"} if workspace.home.simulated else {}


def _publish_arms(workspace: Workspace, store: ClientStore, rows: Sequence[SessionBrief]) -> None:
    arms = summarise(rows, workspace.settings, {None, *(row.category for row in rows)}, default_efforts=True)
    several_harnesses = len({arm.harness for arm in arms}) > 1
    models = list(dict.fromkeys((arm.harness, arm.model) for arm in arms))
    specs = [_arm_run(arm, several_harnesses, _label(workspace)) for arm in arms]
    for arm, spec in zip(arms, specs, strict=True):
        spec.tags["mlflow.runColor"] = views.arm_colour(models.index((arm.harness, arm.model)), arm.effort)
    note = "Each run sums up all sessions of one arm. A pooled run merges a model's efforts. See the Views menu."
    note = "Simulated data. " * workspace.home.simulated + note
    publish(store, ARMS, specs, views.arm_views(Counter(arm.category for arm in arms)) | {_NOTE: note})


def _arm_run(arm: ArmSummary, with_harness: bool, label: dict[str, str]) -> RunSpec:
    # The UI cuts a long name at its end, so what differs most comes first.
    name = f"{arm.effort or POOLED} · {arm.model}" + (f" · {arm.harness}" if with_harness else "")
    tags = {
        "category": {None: views.ALL, views.ALL: "all (a category)"}.get(arm.category, arm.category or ""),
        "harness": arm.harness,
        "model": arm.model,
        "effort": arm.effort or POOLED,
        "arm": arm.arm,
        "pooled": str(arm.effort is None).lower(),
        "scope": views.category_hash(arm.category),
    }
    metrics = _known(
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
    return RunSpec(
        digest([arm.category, arm.arm], 32),
        name + (f" · {arm.category}" if arm.category else ""),
        tags | label,
        metrics,
        name_suffix="" if arm.category else " · all categories",
    )


def _publish_readouts(workspace: Workspace, store: ClientStore, rows: Sequence[SessionBrief]) -> None:
    experiments = load_experiments(workspace)
    specs = [
        _readout_run(experiment, readout, experiment_page(experiment, readout, rows, now(), workspace.home.simulated))
        for experiment, readout in zip(experiments, evaluate(workspace, experiments, rows), strict=True)
    ]
    for spec in specs:
        spec.tags |= _label(workspace)
    columns = {"tags.state": 110, "tags.summary": 640, "tags.design": 120}
    publish(store, READOUTS, specs, views.table_view(views.TABLE, "Gates", columns))


def _readout_run(experiment: Experiment, readout: Readout, page: Page) -> RunSpec:
    def files() -> dict[str, str]:
        from effortgate.reports.render import to_html, to_markdown

        return {
            REPORT_FILE: to_html(page),
            "report.md": to_markdown(page),
            "readout.json": readout.model_dump_json(indent=1),
        }

    times = {name: getattr(readout, name) for name in ("opened_at", "released_at")}
    tags = {
        "experiment": experiment.name,
        "definition": experiment.model_dump_json()[:7500],
        "state": readout.state,
        "design": readout.design,
        "summary": readout.summary[:7500],
        "digest": readout.digest,
        **{name: iso(moment) if moment else "not yet" for name, moment in times.items()},
    }
    spec = RunSpec(experiment.id, experiment.name, tags, start=milliseconds(experiment.started_at), artifacts=files)
    spec.version = digest([readout.model_dump(mode="json"), page.savings])
    for cell in readout.cells:
        key = "/".join(safe_key(part) for part in (cell.model, cell.category, cell.treatment) if part)
        tags[f"verdict/{key}"] = cell.verdict or "not yet"
        spec.metrics |= {f"n_control/{key}": float(cell.n_control), f"n_treatment/{key}": float(cell.n_treatment)}
        looks = {look.n: look for look in cell.looks}
        for name in ("difference", "low", "high") if looks else ():
            spec.series[f"{name}/{key}"] = [(n, getattr(look, name)) for n, look in looks.items()]
    return spec


def _publish_lessons(workspace: Workspace, store: ClientStore, rows: Sequence[SessionBrief]) -> None:
    if not any(row.lessons or row.lessons_withheld for row in rows):
        return
    from effortgate.workspace.lessons import report_in

    specs = [
        RunSpec(
            digest(lesson.lesson, 32),
            lesson.lesson,
            {"lesson": lesson.lesson, "status": lesson.status, "notes": "; ".join(lesson.notes)[:7500] or "none"}
            | _label(workspace),
            _known(**lesson.model_dump(include={"n", "raw_mean", "normalized_mean", "effect", "low", "high"})),
        )
        for lesson in report_in(workspace, rows)
    ]
    columns = {"tags.status": 100, **{f"metrics.{name}": 120 for name in ("effect", "low", "high", "n")}}
    columns |= {"tags.notes": 340, "metrics.raw_mean": 110, "metrics.normalized_mean": 150}
    publish(store, LESSONS, specs, views.table_view(views.TABLE, "Lessons", columns, order="effect"))
