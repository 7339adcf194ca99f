"""The part of a home's work that one view of the overview is about."""

from typing import NamedTuple
from urllib.parse import quote

from effortgate.experiments.definition import Experiment
from effortgate.gates.verdict.results import CellResult


class Scope(NamedTuple):
    """One category, one model, or with neither all work."""

    category: str | None = None
    model: str | None = None

    @property
    def name(self) -> str | None:
        return self.category or self.model

    @property
    def anchor(self) -> str:
        """The id of its view, which is what follows `#` in the address."""
        if self.name is None:
            return "all"
        kind = "category" if self.category else "model"
        return f"{kind}={quote(self.name, safe='', errors='replace')}"

    def holds(self, experiment: Experiment, cell: CellResult) -> bool:
        """Whether an experiment's cell says something about this work."""
        if self.category:
            pooled_in = experiment.pool and (not experiment.categories or self.category in experiment.categories)
            return pooled_in or (not experiment.pool and cell.category == self.category)
        if self.model:
            return self.model in (cell.work.arm(cell.control).model, cell.work.arm(cell.treatment).model)
        return True


EVERYTHING = Scope()
