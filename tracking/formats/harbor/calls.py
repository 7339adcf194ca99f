"""What a trajectory says was spent: call by call, and in total."""

from collections.abc import Iterator
from typing import NamedTuple

from effortgate.tracking.basics.names import canonical_effort, canonical_model
from effortgate.tracking.formats.harbor.trajectory import Chain, Metrics, Trajectory
from effortgate.tracking.harnesses.threads import Call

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
"""Marks a step that the client made up by itself, such as an error message."""
_MAX_TOKENS = 10**12
_TOKEN_KINDS = ("input", "output", "cache_read", "cache_write")


class Spending(NamedTuple):
    calls: list[Call]
    """One for each of the agent's steps. A subagent's are marked `aside`."""
    total: list[Call]
    """All that was spent, by model where that is known. It is empty if the trajectory counts no tokens."""
    calls_fit_total: bool
    """False where the steps add up to more than the trajectory's own totals, which are then believed."""


def spending_in(chain: Chain) -> Spending:
    """Only the last file's totals count: they cover the earlier files and the subagents."""
    calls = [call for part in chain.parts for call in _calls_in(part, chain.agent_name, is_subagent=False)]
    counted = [call for call in calls if call.prompt_size or call.output or call.reported_cost]
    totals = chain.parts[-1].final_metrics or Metrics()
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
        return Spending(calls, [total], calls_fit)

    # Without a cost, the tokens are priced, and each model has its own price.
    by_model: dict[str | None, list[Call]] = {}
    for call in (*counted, beyond_steps):
        if call.prompt_size or call.output:
            by_model.setdefault(canonical_model(call.model, {}), []).append(call)
    return Spending(calls, [_sum(group, model) for model, group in by_model.items()], calls_fit)


def _calls_in(trajectory: Trajectory, agent_name: str, is_subagent: bool) -> Iterator[Call]:
    for step in trajectory.steps:
        is_reply = step.source == "agent" or step.metrics
        if is_reply and not step.is_copied_context and step.model_name != _NO_MODEL:
            metrics = step.metrics or Metrics()
            call = _call(metrics, _cache_writes(metrics), agent_name)
            call.model = step.model_name or trajectory.agent.model_name
            call.effort = canonical_effort(step.reasoning_effort)
            call.aside = is_subagent or step.is_a_subagents
            yield call
    for subagent in trajectory.subagent_trajectories or ():
        yield from _calls_in(subagent, agent_name, is_subagent=True)


def _total(totals: Metrics, of_steps: Call, model: str | None, agent_name: str) -> Call:
    """The trajectory's own totals, with the sum of its steps for any that it leaves out."""
    cached = of_steps.cache_read if totals.cached_tokens is None else totals.cached_tokens
    output = of_steps.output if totals.completion_tokens is None else totals.completion_tokens
    # Harbor writes a cost of 0 for a model that it has no price for.
    filled = Metrics(totals.prompt_tokens, output, cached, totals.cost_usd or None)
    total = _call(filled, _cache_writes(totals) or of_steps.cache_write, agent_name)
    total.model = model
    if totals.prompt_tokens is None:
        total.input, total.cache_write = of_steps.input, of_steps.cache_write
    return total


def _call(metrics: Metrics, cache_writes: int, agent_name: str) -> Call:
    cached = metrics.cached_tokens or 0
    uncached = max(0, (metrics.prompt_tokens or 0) - cached)
    if agent_name not in _WRITES_BESIDE_THE_PROMPT:
        cache_writes = min(uncached, cache_writes)
        uncached -= cache_writes
    output = metrics.completion_tokens or 0
    return Call(None, None, uncached, output, cached, cache_writes, reported_cost=metrics.cost_usd or None)


def _cache_writes(metrics: Metrics) -> int:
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
