"""An experiment's definition, which cannot change once it is started."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from effortgate.tracking.basics.result import Result
from effortgate.tracking.sessions.events import Event

START, EXTEND, STOP = "experiment.start", "experiment.extend", "experiment.stop"
POOLED = "all"
"""The category of a cell that pools categories."""
DIMENSIONS = ("effort", "model", "harness")
"""What can be varied besides a tag."""


class Cell(NamedTuple):
    model: str | None
    """None where the model is what varies."""
    category: str


class Experiment(Result):
    id: str
    name: str
    harness: str | None
    """Null where the harness is what varies."""
    models: list[str]
    categories: list[str]
    """With `pool`, the categories to pool; all of them if it is empty."""
    pool: bool = False
    vary: str = "effort"
    """`effort`, `model`, `harness` or `tag:NAME`."""
    effort: str | None = None
    """The effort held fixed while something else varies."""
    control: str
    treatments: list[str]
    since: datetime | None = None
    """History is admitted from this time on, which makes the readout retrospective."""
    days: float = 7
    per_cell: int = 24
    margin: float = 0.10
    trust_hint: bool = False
    reward_source: str | None = None
    assigned_only: bool = False
    launch_as: dict[str, str] = {}  # noqa: RUF012
    """Models as they were typed, such as `claude-sonnet-4-6[1m]`, where that is not their canonical name."""
    started_at: datetime
    extensions: list[datetime] = []  # noqa: RUF012
    stopped_at: datetime | None = None

    @property
    def arms(self) -> list[str]:
        return [self.control, *self.treatments]

    @property
    def cells(self) -> list[Cell]:
        models: list[str | None] = [*self.models] or [None]
        return [Cell(model, category) for model in models for category in ([POOLED] if self.pool else self.categories)]

    @property
    def tag(self) -> str | None:
        return self.vary.removeprefix("tag:") if self.vary not in DIMENSIONS else None

    @property
    def counts_from(self) -> datetime:
        return self.since or self.started_at

    def cell_of(self, model: str | None, category: str) -> Cell | None:
        if (self.models and model not in self.models) or (self.categories and category not in self.categories):
            return None
        return Cell(model if self.models else None, POOLED if self.pool else category)

    def as_of(self, moment: datetime) -> "Experiment":
        """Without the extensions and the stop that came later."""
        stopped = self.stopped_at if self.stopped_at and self.stopped_at <= moment else None
        return self.model_copy(
            update={"extensions": [at for at in self.extensions if at <= moment], "stopped_at": stopped}
        )


def covers(experiment: Experiment, cell: Cell, category: str) -> bool:
    """Whether work of this category falls in this cell."""
    return experiment.cell_of(cell.model, category) == cell


def start_event(experiment: Experiment) -> Event:
    body = experiment.model_dump(mode="json", exclude={"extensions", "stopped_at"})
    return Event(experiment.id, START, experiment.id, experiment.started_at, body)


def experiments_from(starts: Iterable[Event], extensions: Iterable[Event], stops: Iterable[Event]) -> list[Experiment]:
    """Replay events, each kind the oldest first.

    Where two machines started one name, the earlier keeps it and the later is called `name~` and the start of its id.
    """
    extended: dict[str, dict[int, datetime]] = {}
    for event in extensions:  # two machines that extend the same readout have extended it once
        extended.setdefault(event.subject, {}).setdefault(event.body["number"], event.at)
    stopped: dict[str, datetime] = {}
    for event in stops:
        stopped.setdefault(event.subject, event.at)
    by_name: dict[str, Experiment] = {}
    for event in starts:
        name = event.body["name"] if event.body["name"] not in by_name else f"{event.body['name']}~{event.id[:6]}"
        later = {"extensions": sorted(extended.get(event.id, {}).values()), "stopped_at": stopped.get(event.id)}
        by_name[name] = Experiment.model_validate(event.body | later | {"name": name})
    return list(by_name.values())
