# TEMP
from typing import Any, NamedTuple

from effortgate.reports.replay import task_blocks
from effortgate.reports.result import result_page
from effortgate.reports.savings import savings_of


class Page(NamedTuple):
    page: Any
    savings: Any


def experiment_page(experiment: Any, readout: Any, sessions: Any, now: Any, simulated: bool) -> Page:
    savings = [saving.in_words for saving in savings_of(experiment, readout, sessions, now)]
    tasks = task_blocks(experiment, readout) if experiment.kind == "replay" else []
    return Page(result_page(readout, experiment, savings, tasks)._replace(simulated=simulated, framed=True), savings)
