"""`gate`: read out experiments from the ledger, and keep each readout as it was first given."""

from datetime import datetime
from typing import TYPE_CHECKING, overload

from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.times import now, parse_time
from effortgate.workspace.experiments import all_experiments, evaluate, find_experiment
from effortgate.workspace.opening import open_workspace

if TYPE_CHECKING:
    from effortgate.gates.readout.results import Readout


@overload
def gate(name: str, *, at: datetime | str | None = None, home: HomeLike = None) -> "Readout": ...
@overload
def gate(name: None = None, *, at: datetime | str | None = None, home: HomeLike = None) -> "list[Readout]": ...
def gate(
    name: str | None = None, *, at: datetime | str | None = None, home: HomeLike = None
) -> "Readout | list[Readout]":
    """Say what an experiment lets you conclude.

    Args:
        name: The experiment. Without it the result is a list of every experiment's readout.
        at: Use the sessions that had ended by then, and store nothing.
        home: The home's folder, if not the usual one.

    Example:
        print(effortgate.gate("cheaper").summary)
    """
    moment = parse_time(at, "--at") if at else None
    if moment and moment > now():
        logger.warning("--at lies in the future: this is what the gate would say then if no further session ended")
    with open_workspace(home) as workspace:
        if name is None:
            return evaluate(workspace, all_experiments(workspace), at=moment)
        (readout,) = evaluate(workspace, [find_experiment(workspace, name)], at=moment)
        return readout
