"""What `compare` reports."""

from typing import Literal

from effortgate.gates.readout.client_settings import ClientSetting
from effortgate.gates.readout.results import CellResult
from effortgate.tracking.basics.result import Result


class ComparedCell(CellResult):
    """One treatment against its control. It has a gate's fields, and the counts are of the sessions used."""

    harness: str | None = None
    """With `model` and `effort`, what both arms ran on. Each is null where it varies or is unknown."""
    effort: str | None = None
    unshared_control: int = 0
    """The arm's sessions that are left out because the other arm did not run their task."""
    unshared_treatment: int = 0

    @property
    def all_tied(self) -> bool:
        return self.paired and self.tasks_tied == self.n_tasks


class Findings(Result):
    """What one look at finished sessions lets you conclude."""

    summary: str
    """The answer in a sentence."""
    state: Literal["conclusive", "inconclusive"]
    """Conclusive if every cell has a verdict."""
    vary: str
    margin: float
    confidence: float
    """The chance that none of its verdicts is false."""
    cells: list[ComparedCell]
    excluded: dict[str, int]
    """The sessions left out, by reason. One counts if any cell of its arm leaves out its task or category."""
    excluded_by_arm: dict[str, dict[str, int]]
    """Under `unknown` are the sessions that belong to none of the arms."""
    warnings: list[str]
    next_step: str
    client_settings: list[ClientSetting]
    """The lines of a client's own settings that make the advice stick."""
