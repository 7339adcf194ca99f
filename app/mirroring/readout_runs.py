"""What an experiment's readout looks like as an MLflow run."""

from functools import partial

from effortgate.experiments.definition import Experiment
from effortgate.gates.readout.results import CellResult, Readout
from effortgate.reports.content import Page
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.times import iso
from effortgate.tracking.mirror.runs import TAG_LIMIT, RunSpec, milliseconds, safe_key

REPORT_FILE = "report.html"
_NOT_YET = "not yet"
# Fields that the first release lacks. They follow from the definition and the data, which a run's tags cover. Were they
# part of its version, that release and this one would rewrite each other's run at every sync.
_LATER_FIELDS = {"confidence", "client_settings"}
_LATER_CELL_FIELDS = {
    "one_look",
    "paired",
    "n_tasks",
    "tasks_won",
    "tasks_lost",
    "tasks_tied",
    "confidence",
    "break_even_usd",
}


def readout_run(experiment: Experiment, readout: Readout, page: Page) -> RunSpec:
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
        artifacts=partial(_files, readout, page),
        version=_version(readout, page),
    )
    for cell in readout.cells:
        _add_cell(spec, cell)
    return spec


def _version(readout: Readout, page: Page) -> str:
    """A hash that changes whenever the run's files should be written again."""
    fields = readout.model_dump(mode="json", exclude=_LATER_FIELDS)
    fields["cells"] = [cell.model_dump(mode="json", exclude=_LATER_CELL_FIELDS) for cell in readout.cells]
    return digest([fields, page.savings])


def _add_cell(spec: RunSpec, cell: CellResult) -> None:
    key = "/".join(safe_key(part) for part in (cell.model, cell.category, cell.treatment) if part)
    spec.tags[f"verdict/{key}"] = cell.verdict or _NOT_YET
    spec.metrics[f"n_control/{key}"] = float(cell.n_control)
    spec.metrics[f"n_treatment/{key}"] = float(cell.n_treatment)
    last_look_at = {look.n: look for look in cell.looks}  # a step can hold only one value
    if last_look_at:
        for name in ("difference", "low", "high"):
            spec.series[f"{name}/{key}"] = [(n, getattr(look, name)) for n, look in last_look_at.items()]


def _files(readout: Readout, page: Page) -> dict[str, str]:
    from effortgate.reports.render import to_html, to_markdown

    return {
        REPORT_FILE: to_html(page),
        "report.md": to_markdown(page),
        "readout.json": readout.model_dump_json(indent=1),
    }
