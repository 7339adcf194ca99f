"""What following an experiment's advice would save."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from effortgate.experiments.assignment import is_replayed
from effortgate.experiments.definition import Experiment
from effortgate.gates.readout import sentences
from effortgate.gates.readout.attribution import gather
from effortgate.gates.readout.planning import steady_daily_rate
from effortgate.gates.readout.results import CellResult, Readout
from effortgate.gates.replay.sentences import SUCH_TASKS
from effortgate.tracking.basics.wording import dollars
from effortgate.tracking.sessions.brief import SessionBrief

MONTH_DAYS = 30
NOT_MOVED = ("infra_failure", "other_arm", "other_effort")
"""Sessions that a switch between the experiment's arms would save nothing on."""


class Saving(NamedTuple):
    """What one cell's winner saves against its control."""

    cell: CellResult
    place: str
    each: float
    """Dollars a session. It is negative where the winner costs more."""
    sessions_a_month: float | None
    """None where the work has no steady rate."""

    @property
    def in_words(self) -> str:
        switch = f"Running {self.cell.treatment} instead of {self.cell.control} {self.place} {self._verb}"
        each = f"{dollars(abs(self.each))} a session"
        if self.sessions_a_month is None:
            return f"{switch} {each}. No recent, regular work says what that makes a month."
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


def savings_of(
    experiment: Experiment, readout: Readout, sessions: Sequence[SessionBrief], now: datetime
) -> list[Saving]:
    """What moving each cell's work to a treatment that won would save, if the work goes on at its recent rate."""
    winners = sentences.recommended(readout.cells)
    if not winners:
        return []
    all_time = experiment.model_copy(update={"since": datetime.min.replace(tzinfo=now.tzinfo), "assigned_only": False})
    daily_work = [
        session
        for session in sessions
        if experiment.cell_of(session.model, session.category) and not session.deleted and not is_replayed(session)
    ]
    seen = gather(all_time, daily_work, {}, now).observations
    found = []
    for cell in winners:
        if cell.cost_control is None or cell.cost_treatment is None:
            continue
        in_cell = [observed for observed in seen if observed.cell == cell.key and observed.reason not in NOT_MOVED]
        rate = steady_daily_rate([observed.session for observed in in_cell if observed.session], now)
        each = cell.cost_control - cell.cost_treatment
        if cell.paired:  # a replay's tasks need not cost what daily work does
            found.append(Saving(cell, SUCH_TASKS, each, None))
        else:
            found.append(Saving(cell, sentences.place(experiment, cell), each, rate * MONTH_DAYS if rate else None))
    return found
