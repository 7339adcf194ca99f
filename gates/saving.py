"""What following the advice would save."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from effortgate.experiments.definition import Experiment
from effortgate.gates.live.observations import gather
from effortgate.gates.live.planning import steady_daily_rate
from effortgate.gates.verdict.advice import advise
from effortgate.gates.verdict.results import CellResult, Readout
from effortgate.tracking.basics.wording import dollars
from effortgate.tracking.sessions.brief import SessionBrief

MONTH_DAYS = 30
NOT_MOVED = ("infra_failure", "other_arm", "other_effort")
"""Sessions that a switch between the experiment's arms would save nothing on."""


class Saving(NamedTuple):
    """What one cell's winner saves against its control."""

    cell: CellResult
    each: float
    """Dollars a session. It is negative where the winner costs more."""
    sessions_a_month: float | None = None
    """None where the work has no steady rate."""

    @property
    def in_words(self) -> str:
        cell = self.cell
        switch = f"Running {cell.treatment} instead of {cell.control} {cell.work.place}".strip() + f" {self._verb}"
        each = f"{dollars(abs(self.each))} a session"
        if self.sessions_a_month is None:
            return f"{switch} {each}, or {dollars(1000 * abs(self.each))} in a thousand."
        rate = f"at the recent rate of {self.sessions_a_month:,.0f} sessions a month"
        return f"{switch} about {self._monthly} a month: {each}, {rate}."

    @property
    def in_short(self) -> str:
        words = f"That {self._verb} {dollars(abs(self.each))} a session"
        if self.sessions_a_month is not None:
            words += f", or about {self._monthly} a month"
        return words + "."

    @property
    def _monthly(self) -> str:
        """A forecast has no use for cents."""
        amount = abs(self.each) * (self.sessions_a_month or 0.0)
        return f"${amount:,.0f}" if amount >= 10 else dollars(amount)

    @property
    def _verb(self) -> str:
        return "saves" if self.each >= 0 else "costs an extra"


def savings_in(cells: Iterable[CellResult]) -> list[Saving]:
    """What each treatment that won saves on one session."""
    return [
        Saving(cell, cell.cost_control - cell.cost_treatment)
        for advice in advise(cells)
        if (cell := advice.winner) and cell.cost_control is not None and cell.cost_treatment is not None
    ]


def savings_of(
    experiment: Experiment, readout: Readout, sessions: Sequence[SessionBrief], now: datetime
) -> list[Saving]:
    """The same by the month, if the work goes on at its recent rate. Set tasks need not cost what daily work does."""
    savings = savings_in(readout.cells)
    if all(saving.cell.paired for saving in savings):
        return savings
    all_time = experiment.model_copy(update={"since": datetime.min.replace(tzinfo=now.tzinfo), "assigned_only": False})
    daily_work = [s for s in sessions if experiment.cell_of(s.model, s.category) and not s.deleted]
    moved = [seen for seen in gather(all_time, daily_work, {}, now).observations if seen.reason not in NOT_MOVED]

    def by_the_month(saving: Saving) -> Saving:
        rate = steady_daily_rate([seen.session for seen in moved if seen.session and seen.cell == saving.cell.key], now)
        return saving._replace(sessions_a_month=rate * MONTH_DAYS) if rate else saving

    return [saving if saving.cell.paired else by_the_month(saving) for saving in savings]
