"""ATIF, Harbor's trajectory format: the files that tell of one session, and what they say was spent."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from effortgate.tracking.basics import values
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.json_lines import load_document
from effortgate.tracking.basics.names import canonical_effort, canonical_model
from effortgate.tracking.harnesses.threads import Call, Cost, Count

_FOLDER_NAMES = ("agent", "sessions", "-app")
"""Ids that a converter falls back on by naming a session after a folder that every trial has."""
_MAX_SIBLINGS = 200
_MAX_FILE_NAME = 255

_CACHE_WRITE_KEYS = (
    "cache_creation_input_tokens",
    "cache_write_input_tokens",
    "cache_write_tokens",
    "input_cache_creation",
    "cacheWriteTokens",
)
"""ATIF has no field for cache writes, so each converter has its own key under `extra`. Totals may add `total_`."""
_WRITES_BESIDE_THE_PROMPT = ("mimo", "openclaw", "opencode", "opencode-v2", "rovodev-cli")
"""The converters that leave cache writes out of `prompt_tokens`."""
_NO_MODEL = "<synthetic>"
"""Marks a step that the harness made up by itself, such as an error message."""
_MAX_TOKENS = 10**12
_TOKEN_KINDS = ("input", "output", "cache_read", "cache_write")


class _Metrics(Struct):
    """`prompt_tokens` includes `cached_tokens`."""

    prompt_tokens: Count = None
    completion_tokens: Count = None
    cached_tokens: Count = None
    cost_usd: Cost = None
    extra: dict[str, Any] | None = None


class _Totals(_Metrics, rename=lambda name: name if name == "extra" else f"total_{name}"):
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


class _Step(Struct):
    source: str | None = None
    timestamp: str | None = None
    model_name: str | None = None
    reasoning_effort: str | float | None = None
    is_copied_context: bool | None = None
    metrics: _Metrics | None = None
    observation: _Observation | None = None
    extra: dict[str, Any] | None = None

    @property
    def is_a_subagents(self) -> bool:
        return bool(self.extra and self.extra.get("is_sidechain"))


class _Agent(Struct):
    name: str
    model_name: str | None = None


class _Trajectory(Struct):
    """One file."""

    agent: _Agent
    steps: list[_Step]
    session_id: str | None = None
    final_metrics: _Totals | None = None
    continued_trajectory_ref: str | None = None
    subagent_trajectories: "list[_Trajectory] | None" = None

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
    parts: list[_Trajectory]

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


def _load(path: Path) -> _Trajectory:
    try:
        return msgspec.convert(load_document(path), _Trajectory)
    except (msgspec.ValidationError, UnicodeError, RecursionError) as error:
        raise InputError(f"is not a valid ATIF trajectory: {error}", path) from None


class CallsAndTotal(NamedTuple):
    """What a trajectory says was spent."""

    calls: list[Call]
    """One for each of the agent's steps. A subagent's are marked `aside`."""
    total: list[Call]
    """All that was spent, by model where that is known. It is empty if the trajectory counts no tokens."""
    calls_fit_total: bool
    """False where the steps add up to more than the trajectory's own totals, which are then believed."""


def calls_and_total(chain: Chain) -> CallsAndTotal:
    """Only the last file's totals count: they cover the earlier files and the subagents."""
    calls = [call for part in chain.parts for call in _calls_in(part, chain.agent_name, is_subagent=False)]
    counted = [call for call in calls if call.prompt_size or call.output or call.reported_cost]
    totals = chain.parts[-1].final_metrics or _Metrics()
    of_steps = _sum(counted, None)
    models = {canonical_model(call.model, {}) for call in calls} or {chain.parts[0].agent.model_name}
    total = _total(totals, of_steps, models.pop() if len(models) == 1 else None, chain.agent_name)

    beyond_steps = Call(total.model, None)
    for kind in _TOKEN_KINDS:
        setattr(beyond_steps, kind, getattr(total, kind) - getattr(of_steps, kind))
    calls_fit = all(getattr(beyond_steps, kind) >= 0 for kind in _TOKEN_KINDS)
    if total.reported_cost is None and of_steps.output == total.output:
        total.reported_cost = of_steps.reported_cost
    if total.reported_cost is not None or not calls_fit:
        return CallsAndTotal(calls, [total], calls_fit)

    # Without a cost, the tokens are priced, and each model has its own price.
    by_model: dict[str | None, list[Call]] = {}
    for call in (*counted, beyond_steps):
        if call.prompt_size or call.output:
            by_model.setdefault(canonical_model(call.model, {}), []).append(call)
    return CallsAndTotal(calls, [_sum(group, model) for model, group in by_model.items()], calls_fit)


def _calls_in(trajectory: _Trajectory, agent_name: str, is_subagent: bool) -> Iterator[Call]:
    for step in trajectory.steps:
        is_reply = step.source == "agent" or step.metrics
        if is_reply and not step.is_copied_context and step.model_name != _NO_MODEL:
            metrics = step.metrics or _Metrics()
            call = _call(metrics, _cache_writes(metrics), agent_name)
            call.model = step.model_name or trajectory.agent.model_name
            call.effort = canonical_effort(step.reasoning_effort)
            call.aside = is_subagent or step.is_a_subagents
            yield call
    for subagent in trajectory.subagent_trajectories or ():
        yield from _calls_in(subagent, agent_name, is_subagent=True)


def _total(totals: _Metrics, of_steps: Call, model: str | None, agent_name: str) -> Call:
    """The trajectory's own totals, with the sum of its steps for any that it leaves out."""
    cached = of_steps.cache_read if totals.cached_tokens is None else totals.cached_tokens
    output = of_steps.output if totals.completion_tokens is None else totals.completion_tokens
    # Harbor writes a cost of 0 for a model that it has no price for.
    filled = _Metrics(totals.prompt_tokens, output, cached, totals.cost_usd or None)
    total = _call(filled, _cache_writes(totals) or of_steps.cache_write, agent_name)
    total.model = model
    if totals.prompt_tokens is None:
        total.input, total.cache_write = of_steps.input, of_steps.cache_write
    return total


def _call(metrics: _Metrics, cache_writes: int, agent_name: str) -> Call:
    cached = metrics.cached_tokens or 0
    uncached = max(0, (metrics.prompt_tokens or 0) - cached)
    if agent_name not in _WRITES_BESIDE_THE_PROMPT:
        cache_writes = min(uncached, cache_writes)
        uncached -= cache_writes
    output = metrics.completion_tokens or 0
    return Call(None, None, uncached, output, cached, cache_writes, reported_cost=metrics.cost_usd or None)


def _cache_writes(metrics: _Metrics) -> int:
    extra = metrics.extra or {}
    for key in _CACHE_WRITE_KEYS:
        count = extra.get(key) or extra.get(f"total_{key}")
        if isinstance(count, int) and 0 < count <= _MAX_TOKENS:
            return count
    return 0


def _sum(calls: list[Call], model: str | None) -> Call:
    """Its cost is unknown unless every reply has one."""
    total = Call(model, None)
    for kind in _TOKEN_KINDS:
        setattr(total, kind, sum(getattr(call, kind) for call in calls))
    if all(call.reported_cost is not None for call in calls if call.output):
        total.reported_cost = sum(call.reported_cost or 0.0 for call in calls) or None
    return total
