"""Publishing runs that are computed from the ledger, and so can always be made again."""

from collections.abc import Mapping

from effortgate.tracking.mirror.client_store import ClientStore
from effortgate.tracking.mirror.runs import Run, RunSpec, run_to_keep
from effortgate.tracking.mirror.views import is_narrowed_view


def publish(store: ClientStore, name: str, specs: list[RunSpec], tags: Mapping[str, str]) -> None:
    """Make an experiment hold exactly these runs of effortgate's. Runs that people added are left alone."""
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
    work = []
    for spec in specs:
        kept_run = kept[spec.key]
        if kept_run is None or not kept_run.holds(spec):
            work.append((spec, kept_run))
    for start in range(0, len(work), store.batch_size):
        store.write(experiment, work[start : start + store.batch_size], "summary")
    set_tags(store, name, tags)


def set_tags(store: ClientStore, name: str, tags: Mapping[str, str]) -> None:
    """Give an MLflow experiment these tags, writing only those that differ, and drop the views of what is gone."""
    experiment = store.experiment(name)
    for key, value in tags.items():
        if experiment.tags.get(key) != value:
            store.tag_experiment(experiment, key, value)
    for key in experiment.tags.keys() - tags.keys():
        if is_narrowed_view(key):
            store.untag_experiment(experiment, key)
