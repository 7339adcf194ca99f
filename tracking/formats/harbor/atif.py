"""ATIF, Harbor's trajectory format, with the trial's `result.json` beside it."""

from collections.abc import Generator, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from effortgate.tracking.basics import values
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.json_lines import load_document
from effortgate.tracking.basics.names import canonical_effort, canonical_model
from effortgate.tracking.basics.times import parse_time
from effortgate.tracking.formats.findings import Finding, Options, Reader, Source
from effortgate.tracking.formats.harbor import trial as harbor_trial
from effortgate.tracking.harnesses.registry import canonical_harness
from effortgate.tracking.harnesses.threads import Call, Cost, Count, ThreadLog


class _Metrics(Struct):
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
    session_id: str | None = None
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


class _Agent(Struct):
    name: str
    model_name: str | None = None


class _Trajectory(Struct):
    agent: _Agent
    steps: list[_Step]
    session_id: str | None = None
    final_metrics: _Totals | None = None
    continued_trajectory_ref: str | None = None

    def refers_to(self, name: str) -> bool:
        """Whether the file of this name continues this one, or is one of its subagents."""
        outcomes = (outcome for step in self.steps if step.observation for outcome in step.observation.results)
        paths = [ref.trajectory_path for outcome in outcomes for ref in outcome.subagent_trajectory_ref or ()]
        return any(path and Path(path).name == name for path in (self.continued_trajectory_ref, *paths))


def _load(path: Path) -> _Trajectory:
    try:
        return msgspec.convert(load_document(path), _Trajectory)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"is not a valid ATIF trajectory: {error}", path) from None


def _first_file(path: Path) -> Path:
    """Walk back from a continuation or a subagent to the file that the session began in."""
    seen = {path}
    while True:
        if "." in path.stem:
            siblings = [file for file in path.parent.glob("*.json") if path.name.startswith(file.name.split(".")[0])]
        elif any(step.is_copied_context for step in _load(path).steps):
            siblings = list(islice(path.parent.glob("*.json"), 200))
        else:
            return path
        for sibling in sorted(set(siblings) - seen):
            try:
                if _load(sibling).refers_to(path.name):
                    break
            except InputError:
                continue
        else:
            return path
        path = sibling
        seen.add(path)


def _call(metrics: _Metrics, model: str | None, effort: str | None) -> Call:
    extra = metrics.extra or {}
    written = extra.get("cache_creation_input_tokens") or extra.get("total_cache_creation_input_tokens") or 0
    cached = metrics.cached_tokens or 0
    fresh = max(0, (metrics.prompt_tokens or 0) - cached)
    written = min(fresh, written) if isinstance(written, int) and written > 0 else 0
    output = metrics.completion_tokens or 0
    return Call(model, effort, fresh - written, output, cached, written, reported_cost=metrics.cost_usd)


def read(path: Path, options: Options) -> Iterator[Finding]:
    first = _first_file(path)
    folders = first.resolve().parents
    if first.resolve().match("*/steps/*/agent/trajectory.json"):
        yield from _read_steps(folders[3])
        return
    chain = yield from _chain(first)
    result_paths = [first.parent / harbor_trial.FILE, folders[0].parent / harbor_trial.FILE]
    yield from (Source(str(file)) for file in result_paths)
    trial = harbor_trial.beside(first, result_paths)
    head = chain[0]
    own_id = head.session_id or f"atif-{digest(_opening(first, head))}"
    session_id = values.text(head.session_id or (trial and trial.identity) or own_id, "session_id")
    harness = canonical_harness(head.agent.name)
    yield from _threads(chain, harness, session_id)
    if trial:
        yield from trial.findings(harness, session_id, trial.identity if head.session_id else own_id)


def _read_steps(folder: Path) -> Iterator[Finding]:
    """A trial of several steps has one reward, so it is one session. Until it ends, only its folder names it."""
    harness, result = None, folder / harbor_trial.FILE
    yield Source(str(result))
    for file in sorted(folder.glob("steps/*/agent/trajectory.json")):
        chain = yield from _chain(file)
        harness = harness or canonical_harness(chain[0].agent.name)
        yield from _threads(chain, harness, folder.name, f"{file.parent.parent.name}/")
    if result.is_file():
        trial = harbor_trial.load(result)
        yield from trial.findings(harness, folder.name) if harness else trial.alone(folder.name)


def _chain(first: Path) -> Generator[Source, None, list[_Trajectory]]:
    """A trajectory and those that continue it."""
    chain = {first: _load(first)}
    last = chain[first]
    yield Source(str(first))
    while last.continued_trajectory_ref:
        onward = first.parent / values.text(last.continued_trajectory_ref, "continued_trajectory_ref", 255)
        yield Source(str(onward))
        if onward in chain or not onward.is_file():
            break
        last = chain[onward] = _load(onward)
    return list(chain.values())


def _threads(chain: list[_Trajectory], harness: str, session_id: str, prefix: str = "") -> Iterator[ThreadLog]:
    log = ThreadLog(harness, session_id, f"{prefix}main", metered=False)
    for trajectory in chain:
        for step in (step for step in trajectory.steps if not step.is_copied_context):
            if step.timestamp:
                log.saw(parse_time(step.timestamp, "timestamp"))
            if step.source == "agent" or step.metrics:
                model = step.model_name or trajectory.agent.model_name
                log.calls.append(_call(step.metrics or _Metrics(), model, canonical_effort(step.reasoning_effort)))
                log.metered |= step.metrics is not None

    totals = chain[-1].final_metrics
    if totals and (totals.prompt_tokens is not None or totals.completion_tokens is not None):
        yield _totals(log, f"{prefix}totals", totals, chain[0].agent.model_name)
    yield log


def _totals(log: ThreadLog, name: str, totals: _Totals, agent_model: str | None) -> ThreadLog:
    """The last file's totals, which include subagents. The steps then only say what ran."""
    models = {canonical_model(call.model, {}) for call in log.calls} or {agent_model}
    call = _call(totals, models.pop() if len(models) == 1 else None, None)
    costs = [step.reported_cost for step in log.calls if step.output]
    if call.reported_cost is None and None not in costs and sum(step.output for step in log.calls) == call.output:
        call.reported_cost = sum(cost or 0.0 for cost in costs) or None
    log.metered = False
    return ThreadLog(log.harness, log.session_id, name, main=False, calls=[call], summed=True)


def _opening(path: Path, trajectory: _Trajectory) -> str:
    """What tells a trajectory without an id from every other."""
    document = load_document(path)
    dated = trajectory.steps and trajectory.steps[0].timestamp
    return ascii([document["agent"], document["steps"][0]] if dated else document)


def recognises(document: dict[str, Any]) -> bool:
    return str(document.get("schema_version")).upper().startswith("ATIF") and "steps" in document


def read_trial(path: Path, options: Options) -> Iterator[Finding]:
    """A `result.json` leads to its trajectory, and stands alone only where there is none."""
    trajectories = [path.parent / "agent" / "trajectory.json", path.parent / "trajectory.json"]
    yield from (Source(str(file)) for file in trajectories)
    if found := next((file for file in trajectories if file.is_file()), None):
        yield from read(found, options)
    elif (trial := harbor_trial.load(path)).step_results and path.name == harbor_trial.FILE:
        yield from _read_steps(path.resolve().parent)
    else:
        yield from trial.alone(trial.identity)


READER = Reader(recognises, read)
TRIAL_READER = Reader(harbor_trial.recognises, read_trial)
