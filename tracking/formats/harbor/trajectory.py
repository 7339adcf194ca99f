"""ATIF, Harbor's trajectory format: loading a file, and finding the others that tell of the same session."""

from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from effortgate.tracking.basics import values
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.json_lines import load_document
from effortgate.tracking.harnesses.threads import Cost, Count

_FOLDER_NAMES = ("agent", "sessions", "-app")
"""Ids that a converter falls back on by naming a session after a folder that every trial has."""
_MAX_SIBLINGS = 200
_MAX_FILE_NAME = 255


class Metrics(Struct):
    """`prompt_tokens` includes `cached_tokens`."""

    prompt_tokens: Count = None
    completion_tokens: Count = None
    cached_tokens: Count = None
    cost_usd: Cost = None
    extra: dict[str, Any] | None = None


class _Totals(Metrics, rename=lambda name: name if name == "extra" else f"total_{name}"):
    prompt_tokens: Count = None
    completion_tokens: Count = None
    cached_tokens: Count = None
    cost_usd: Cost = None


class _Reference(Struct):
    trajectory_path: str | None = None


class _Outcome(Struct):
    subagent_trajectory_ref: list[_Reference] | None = None


class _Observation(Struct):
    results: list[_Outcome] = []


class Step(Struct):
    source: str | None = None
    timestamp: str | None = None
    model_name: str | None = None
    reasoning_effort: str | float | None = None
    is_copied_context: bool | None = None
    metrics: Metrics | None = None
    observation: _Observation | None = None
    extra: dict[str, Any] | None = None

    @property
    def is_a_subagents(self) -> bool:
        return bool(self.extra and self.extra.get("is_sidechain"))


class _Agent(Struct):
    name: str
    model_name: str | None = None


class Trajectory(Struct):
    """One file."""

    agent: _Agent
    steps: list[Step]
    session_id: str | None = None
    final_metrics: _Totals | None = None
    continued_trajectory_ref: str | None = None
    subagent_trajectories: "list[Trajectory] | None" = None

    def refers_to(self, name: str) -> bool:
        """Whether the file of this name continues this one, or is one of its subagents."""
        paths = [self.continued_trajectory_ref]
        for step in self.steps:
            for outcome in step.observation.results if step.observation else ():
                paths += [reference.trajectory_path for reference in outcome.subagent_trajectory_ref or ()]
        return any(path and Path(path).name == name for path in paths)


class Chain(NamedTuple):
    """A trajectory and those that continue it."""

    files: list[Path]
    """The last may not have been written yet."""
    parts: list[Trajectory]

    @property
    def agent_name(self) -> str:
        return self.parts[0].agent.name

    @property
    def session_id(self) -> str | None:
        """None also where the id is one that the agent writes for every trial."""
        written = self.parts[0].session_id
        return None if not written or is_placeholder(written, self.agent_name) else written

    def id_from_content(self) -> str:
        """For a trajectory without an id. Ledgers hold this, so it must not change."""
        document = load_document(self.files[0])
        steps = self.parts[0].steps
        is_dated = steps and steps[0].timestamp
        opening = [document["agent"], document["steps"][0]] if is_dated else document
        return f"atif-{digest(ascii(opening))}"


def is_placeholder(session_id: str, agent_name: str) -> bool:
    return session_id in ("unknown", agent_name, *_FOLDER_NAMES) or session_id.endswith("-unknown-session")


def load_chain(first: Path) -> Chain:
    files, parts = [first], [_load(first)]
    while reference := parts[-1].continued_trajectory_ref:
        onward = first.parent / values.text(reference, "continued_trajectory_ref", _MAX_FILE_NAME)
        if onward in files:
            break
        files.append(onward)
        if not onward.is_file():
            break
        parts.append(_load(onward))
    return Chain(files, parts)


def first_file(path: Path) -> Path:
    """Walk back from a continuation or a subagent to the file that the session began in."""
    seen = {path}
    while earlier := _file_before(path, seen):
        path = earlier
        seen.add(path)
    return path


def _file_before(path: Path, seen: set[Path]) -> Path | None:
    if "." in path.stem:  # such as trajectory.cont-1.json
        siblings = [file for file in path.parent.glob("*.json") if path.name.startswith(file.name.split(".")[0])]
    elif any(step.is_copied_context for step in _load(path).steps):
        siblings = list(islice(path.parent.glob("*.json"), _MAX_SIBLINGS))
    else:
        return None
    for sibling in sorted(set(siblings) - seen):
        try:
            if _load(sibling).refers_to(path.name):
                return sibling
        except InputError:
            continue  # it is no trajectory
    return None


def _load(path: Path) -> Trajectory:
    try:
        return msgspec.convert(load_document(path), Trajectory)
    except (msgspec.ValidationError, UnicodeError, RecursionError) as error:
        raise InputError(f"is not a valid ATIF trajectory: {error}", path) from None
