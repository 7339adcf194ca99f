"""Runs as the mirror wants them and as it finds them, and the names of its own tags."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from effortgate.tracking.basics.digests import digest

# The names of the MLflow experiments.
SESSIONS = "effortgate/sessions"
EVENTS = "effortgate/decisions"
"""The name is stored in users' MLflow, so it stays."""
ARMS = "effortgate/arms"
READOUTS = "effortgate/readouts"
LESSONS = "effortgate/lessons"
OVERVIEW = "effortgate/overview"

KEY = "effortgate.key"
"""A hash of what the run stands for. MLflow's filters cannot match every text, but they can match a hash."""
CONTENT = "effortgate.content"
"""A hash of all that the run should hold. It is written last, so a run that has it is whole."""
BEING_WRITTEN = "being written"
"""The value of `CONTENT` while a run is updated."""
WITHOUT_FILES = "without files"
"""Its value where the artifacts could not be written. A summary is then written again by the next sync."""
BATCH = "effortgate.batch"
"""Which batch of which writer last wrote the run; see `feed`."""
STATE = "effortgate.state"
LIVE, SUPERSEDED = "live", "superseded"
"""A superseded run was removed by the mirror, and not by a user."""

TAG_LIMIT = 7500  # MLflow truncates a value at 8,000 characters
_NAME_LIMIT = 250


@dataclass
class RunSpec:
    """What a run should hold."""

    key: str
    name: str
    tags: dict[str, str]
    metrics: dict[str, float] = field(default_factory=dict)
    series: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    """Metrics with a value for each step."""
    start: int | None = None
    """Milliseconds. None is whenever the run was made."""
    end: int | None = None
    status: str = "FINISHED"
    artifacts: Callable[[], Mapping[str, str]] | None = None
    """Called only when the run is written. `version` must change whenever the result would."""
    version: str = ""
    digits: int = 4
    """The significant digits to which `metrics` are shown."""

    @cached_property
    def content(self) -> str:
        """A hash of what the run says."""
        return digest(
            [self.name, self.tags, self.metrics, self.series, self.start, self.end, self.status, self.version]
        )

    @property
    def shown_name(self) -> str:
        return self.name[:_NAME_LIMIT]

    @property
    def shown_metrics(self) -> dict[str, float]:
        return {name: rounded(value, self.digits) for name, value in self.metrics.items()}

    def all_tags(self, batch: str) -> dict[str, str]:
        """The run's tags with the mirror's own, but for `CONTENT`, which is written last."""
        return self.tags | {"mlflow.runName": self.shown_name, KEY: self.key, STATE: LIVE, BATCH: batch}


class Run(NamedTuple):
    """A run as it was found in a store."""

    id: str
    deleted: bool
    status: str
    start: int | None
    tags: dict[str, str]
    metrics: frozenset[str] = frozenset()
    """Their names."""

    @property
    def key(self) -> str | None:
        return self.tags.get(KEY)

    @property
    def superseded(self) -> bool:
        return self.tags.get(STATE) == SUPERSEDED

    @property
    def is_complete(self) -> bool:
        """Whether its last writer got to the end."""
        return self.status != "RUNNING" and self.tags.get(CONTENT) not in (None, "", BEING_WRITTEN)

    def holds(self, spec: RunSpec) -> bool:
        return self.tags.get(CONTENT) == spec.content and self.status == spec.status


class MlflowExperiment(NamedTuple):
    """What MLflow calls an experiment: a named group of runs."""

    id: str
    name: str
    created: int
    tags: dict[str, str]


def run_to_keep(runs: Iterable[Run]) -> Run | None:
    """Of several runs for one thing, the one that every machine keeps: an active one, and then the lowest id."""
    candidates = [run for run in runs if not run.superseded]
    return min(candidates, key=lambda run: (run.deleted, run.id), default=None)


def rounded(value: float, digits: int) -> float:
    """A value to so many significant digits. Its whole part is kept, so counts stay exact."""
    if abs(value) >= 10**digits:
        return round(value, 0)
    return float(f"{value:.{digits}g}")


def milliseconds(moment: datetime | None) -> int | None:
    """A time as MLflow stores it."""
    if moment is None:
        return None
    whole_seconds = int(moment.replace(microsecond=0).timestamp())
    return whole_seconds * 1000 + moment.microsecond // 1000


def safe_key(name: str) -> str:
    """A name as a tag or metric key, with a hash where characters had to go."""
    safe = re.sub(r"[^A-Za-z0-9_. -]|^\.|\.$", "_", name)[:60]
    return safe if safe == name else f"{safe}-{digest(name, 4)}"
