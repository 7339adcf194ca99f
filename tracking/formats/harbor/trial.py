"""The `result.json` of a Harbor trial: its verifier's reward, and how it ended."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.json_lines import load_document
from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.formats.findings import Finding, Statement
from effortgate.tracking.harnesses.registry import canonical_harness
from effortgate.tracking.harnesses.threads import Cost, Count

FILE = "result.json"
_STATUSES = {
    "AgentTimeoutError": "timeout",
    "CancelledError": "interrupted",
    "NonZeroAgentExitCodeError": "interrupted",
    "AgentSafetyRefusalError": "completed",
    "ContentPolicyViolationError": "completed",
    "ContextLengthExceededError": "completed",
    "ContextWindowExceededError": "completed",
    "OutputLengthExceededError": "completed",
    "OutputTokenExceededError": "completed",
}
"""The exceptions that are the agent's own result. Any other is a failure of the provider, sandbox or verifier,
unless the result itself says that its reward is valid."""


class _Model(Struct):
    name: str | None = None


class _Agent(Struct):
    name: str = UNKNOWN
    model_info: _Model | None = None


class _AgentConfig(Struct):
    kwargs: dict[str, Any] = {}


class _Config(Struct):
    agent: _AgentConfig | None = None


class _Spent(Struct):
    n_input_tokens: Count = None
    n_cache_tokens: Count = None
    n_output_tokens: Count = None
    cost_usd: Cost = None


class _Verifier(Struct):
    rewards: dict[str, float] | None = None


class _Policy(Struct):
    has_valid_reward: bool


class _Exception(Struct):
    exception_type: str
    policy: _Policy | None = None

    @property
    def status(self) -> str:
        valid = self.policy and self.policy.has_valid_reward
        if valid is False and self.exception_type != "CancelledError":
            return "infra_failure"
        return _STATUSES.get(self.exception_type, "interrupted" if valid else "infra_failure")


class _Step(Struct):
    agent_result: _Spent | None = None
    exception_info: _Exception | None = None


class _Timing(Struct):
    started_at: str | None = None
    finished_at: str | None = None


class Trial(_Timing):
    id: str | None = None
    trial_name: str | None = None
    task_name: str | None = None
    source: str | None = None
    config: _Config | None = None
    agent_info: _Agent | None = None
    agent_result: _Spent | None = None
    agent_execution: _Timing | None = None
    verifier_result: _Verifier | None = None
    exception_info: _Exception | None = None
    step_results: list[_Step] | None = None

    @property
    def identity(self) -> str | None:
        return self.id or self.trial_name

    def findings(self, harness: str, session_id: str, formerly: str | None = None, **more: object) -> Iterator[Finding]:
        rewards = (self.verifier_result and self.verifier_result.rewards) or {}
        reward = rewards.get("reward", next(iter(rewards.values())) if len(rewards) == 1 else None)
        if rewards and reward is None:
            yield Notice(f"the trial has several rewards and none is named 'reward': {', '.join(rewards)}")
        raised = [self.exception_info, *(step.exception_info for step in self.step_results or ())]
        statuses = [exception.status for exception in raised if exception]
        timing = self.agent_execution or self
        asked = self.config.agent.kwargs if self.config and self.config.agent else {}
        fields = {
            "model": self.agent_info and self.agent_info.model_info and self.agent_info.model_info.name,
            "selected_effort": asked.get("reasoning_effort"),
            "reward_check": reward,
            "status": max(statuses, key=values.STATUSES.index, default=None),
            "started_at": timing.started_at,
            "ended_at": timing.finished_at,
        }
        tags = {name: value for name, value in (("task", self.task_name), ("dataset", self.source)) if value}
        try:
            yield Statement(harness, session_id, values.checked(fields | more, tags), formerly=formerly)
        except InputError as error:
            yield Notice(f"in the trial's {FILE}: {error.reason}")

    def alone(self, session_id: str | None) -> Iterator[Finding]:
        """The trial as a session, for an agent that wrote no trajectory."""
        if session_id is None:
            raise InputError("is a trial result without an id, a trial_name or a trajectory")
        spent = self.agent_result or _sum([step.agent_result for step in self.step_results or () if step.agent_result])
        return self.findings(
            canonical_harness((self.agent_info or _Agent()).name),
            values.text(session_id, "id"),
            input_tokens=spent.n_input_tokens and max(0, spent.n_input_tokens - (spent.n_cache_tokens or 0)),
            cache_read_tokens=spent.n_cache_tokens,
            output_tokens=spent.n_output_tokens,
            cost_usd=spent.cost_usd,
        )


def _sum(steps: list[_Spent]) -> _Spent:
    """A total is unknown where any step's share of it is."""
    columns = zip(*map(msgspec.structs.astuple, steps), strict=True)
    return _Spent(*(None if None in column else sum(column) for column in columns))


def recognises(document: dict[str, Any]) -> bool:
    return "verifier_result" in document or ("trial_name" in document and "agent_info" in document)


def load(path: Path) -> Trial:
    try:
        return msgspec.convert(load_document(path), Trial)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"is not a valid trial result: {error}", path) from None


def beside(trajectory: Path, candidates: list[Path]) -> Trial | None:
    """The result that belongs to a trajectory: in its folder, or above its `agent` folder."""
    for path in candidates if trajectory.resolve().parent.name == "agent" else candidates[:1]:
        if path.is_file() and isinstance(document := load_document(path), dict) and recognises(document):
            return load(path)
    return None
