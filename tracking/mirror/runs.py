"""Runs as the mirror wants them and as it finds them, and the names of its own tags."""

import base64
import re
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from effortgate.tracking.basics.digests import digest

SESSIONS = "effortgate/sessions"
DECISIONS = "effortgate/decisions"
ARMS = "effortgate/arms"
READOUTS = "effortgate/readouts"
LESSONS = "effortgate/lessons"

KEY = "effortgate.key"
"""A hash of what the run stands for. MLflow's filters cannot match every text, but they can match a hash."""
CONTENT = "effortgate.content"
"""A hash of all that the run should hold. It is written last, so a run that has it is whole."""
BATCH = "effortgate.batch"
STATE = "effortgate.state"
LIVE, SUPERSEDED = "live", "superseded"
PAYLOAD = "effortgate.record"

_TAG_LIMIT = 7500  # MLflow cuts a value at 8,000 characters


@dataclass
class RunSpec:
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

    @cached_property
    def content(self) -> str:
        return digest(
            [self.name, self.tags, self.metrics, self.series, self.start, self.end, self.status, self.version]
        )

    def all_tags(self, batch: str) -> dict[str, str]:
        return self.tags | {"mlflow.runName": self.name[:250], KEY: self.key, STATE: LIVE, BATCH: batch}


class Run(NamedTuple):
    id: str
    deleted: bool
    status: str
    start: int | None
    tags: dict[str, str]
    metrics: frozenset[str] = frozenset()

    @property
    def key(self) -> str | None:
        return self.tags.get(KEY)

    @property
    def superseded(self) -> bool:
        return self.tags.get(STATE) == SUPERSEDED

    def holds(self, spec: RunSpec) -> bool:
        return self.tags.get(CONTENT) == spec.content and self.status == spec.status


class Experiment(NamedTuple):
    id: str
    name: str
    created: int
    tags: dict[str, str]


def keeper(runs: list[Run]) -> Run | None:
    """Of several runs for one thing, the one that every machine keeps: an active one, and then the lowest id."""
    return min((run for run in runs if not run.superseded), key=lambda run: (run.deleted, run.id), default=None)


def milliseconds(moment: datetime | None) -> int | None:
    return (
        None if moment is None else int(moment.replace(microsecond=0).timestamp()) * 1000 + moment.microsecond // 1000
    )


def safe_key(name: str) -> str:
    """A name as a tag or metric key, with a hash where characters had to go."""
    safe = re.sub(r"[^A-Za-z0-9_. -]|^\.|\.$", "_", name)[:60]
    return safe if safe == name else f"{safe}-{digest(name, 4)}"


def pack(payload: bytes) -> dict[str, str]:
    """A record as tags: plain JSON where it fits, else compressed and split."""
    if len(payload) <= _TAG_LIMIT:
        return {PAYLOAD: payload.decode()}
    packed = base64.b64encode(zlib.compress(payload)).decode()
    parts = [packed[start : start + _TAG_LIMIT] for start in range(0, len(packed), _TAG_LIMIT)]
    return {f"{PAYLOAD}.{index}": part for index, part in enumerate(parts)} | {PAYLOAD: f"parts:{len(parts)}"}


def unpack(tags: Mapping[str, str]) -> bytes | None:
    """None where the record is missing, or its writer was cut off halfway."""
    head = tags.get(PAYLOAD)
    if head is None or not head.startswith("parts:"):
        return head.encode() if head else None
    try:
        return zlib.decompress(base64.b64decode("".join(tags[f"{PAYLOAD}.{i}"] for i in range(int(head[6:])))))
    except (KeyError, ValueError, zlib.error):
        return None
