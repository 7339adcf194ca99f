"""What an MLflow experiment holds, in the same form whichever way it was reached. None of it is a prompt or a reply."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from effortgate.tracking.harnesses.spans import Span

SESSION = "mlflow.trace.session"
SOURCE_RUN = "mlflow.sourceRun"
TOKENS = "mlflow.trace.tokenUsage"
COST = "mlflow.trace.cost"
_SIZE = "mlflow.trace.sizeBytes"
_FINALIZED = "mlflow.trace.infoFinalized"
METADATA = (SESSION, SOURCE_RUN, TOKENS, COST, _SIZE, _FINALIZED)
"""All that is read of a trace's metadata. The rest has parts of its prompt and reply."""
_REWARD_SOURCES = {"HUMAN": "human", "LLM_JUDGE": "judge", "AI_JUDGE": "judge"}


class Experiment(NamedTuple):
    id: str
    name: str
    created: int | None


class Run(Struct, gc=False):
    id: str
    status: str
    start: int | None
    """Milliseconds, as all times here."""
    end: int | None
    deleted: bool
    params: dict[str, str] = {}
    metrics: dict[str, float] = {}
    tags: dict[str, str] = {}


class Feedback(Struct, gc=False):
    id: str
    name: str
    value: Any
    """None where the scorer failed."""
    source: str
    """As a source of reward."""
    by: str | None
    at: int
    valid: bool
    overrides: str | None
    is_about_session: bool
    run_id: str | None
    """The evaluation that gave it."""
    scorer: str | None
    """A digest of the scorer's definition."""

    @classmethod
    def of(cls, source_type: str, metadata: Mapping[str, Any], **fields: Any) -> "Feedback":
        return cls(
            source=_REWARD_SOURCES.get(source_type, "check"),
            is_about_session=SESSION in metadata,
            run_id=metadata.get("mlflow.assessment.sourceRunId"),
            scorer=metadata.get("mlflow.assessment.scorerDigest"),
            **fields,
        )


class Trace(Struct, gc=False):
    id: str
    start: int
    duration: int | None
    state: str
    tags: dict[str, str] = {}
    metadata: dict[str, str] = {}
    feedback: list[Feedback] = []

    @property
    def session(self) -> str | None:
        return self.metadata.get(SESSION)

    @property
    def is_from_mlflow(self) -> bool:
        """Whether MLflow's own tracing made it, rather than a program that speaks OpenTelemetry."""
        return _SIZE in self.metadata or _FINALIZED in self.metadata

    @property
    def is_of_a_run(self) -> bool:
        return SOURCE_RUN in self.metadata

    @property
    def version(self) -> tuple[object, ...]:
        """Changes as spans arrive."""
        return self.id, self.state, self.start, self.duration, sorted(self.figures(TOKENS).items())

    def figures(self, key: str) -> dict[str, float]:
        """Its `TOKENS` or its `COST`, by kind."""
        with suppress(ValueError, AttributeError):
            found = json.loads(self.metadata.get(key) or "{}")
            return {kind: figure for kind, figure in found.items() if isinstance(figure, int | float)}
        return {}


class Store(Protocol):
    """A tracking store, open for reading."""

    def experiments(self, name: str | None = None) -> list[Experiment]:
        """The active ones, or those of one name."""

    def runs(self, experiment: Experiment) -> Iterable[Run]:
        """All of them, the deleted ones too."""

    def traces(self, experiment: Experiment, since: int | None = None, rated: str | None = None) -> Iterable[Trace]:
        """All of them; or those begun since a time; or at least those that have feedback of the name `rated`."""

    def traces_by_id(self, experiment: Experiment, trace_ids: Sequence[str]) -> Iterable[Trace]:
        """Those that still exist."""

    def spans(self, experiment: Experiment, traces: Sequence[Trace]) -> Iterator[tuple[str, list[Span]]]:
        """Each trace's id and spans, a few at a time. A trace whose spans cannot be had is left out."""
