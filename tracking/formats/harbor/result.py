"""The `result.json` of a trial: its task, its verifier's reward, what it spent, and how it ended."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.json_lines import load_document
from effortgate.tracking.formats.harbor import failures
from effortgate.tracking.harnesses.threads import Cost, Count, Ending

_EFFORT_OPTIONS = ("reasoning_effort", "effort")
"""What Harbor's agents call the option."""


class _Model(Struct):
    name: str | None = None


class _AgentInfo(Struct):
    name: str | None = None
    model_info: _Model | None = None


class _AgentConfig(Struct):
    name: str | None = None
    model_name: str | None = None
    kwargs: dict[str, Any] | None = None


class _VerifierConfig(Struct):
    disable: bool | None = None


class _Config(Struct):
    agent: _AgentConfig | None = None
    verifier: _VerifierConfig | None = None


class Spent(Struct):
    """`prompt_tokens` includes `cached_tokens`."""

    prompt_tokens: Count = field(name="n_input_tokens", default=None)
    cached_tokens: Count = field(name="n_cache_tokens", default=None)
    output_tokens: Count = field(name="n_output_tokens", default=None)
    cost_usd: Cost = None


class _VerifierResult(Struct):
    rewards: dict[str, float] | None = None


class _Policy(Struct):
    has_valid_reward: bool


class _Exception(Struct):
    exception_type: str
    exception_message: str | None = None
    policy: _Policy | None = None

    def ending(self, cause: Ending | None) -> Ending:
        has_valid_reward = self.policy.has_valid_reward if self.policy else None
        if self.exception_type == failures.CRASH and has_valid_reward is not False:
            cause = cause or failures.cause_of_crash(self.exception_message or "")
            if cause:
                return cause
        return failures.ending_of_exception(self.exception_type, has_valid_reward)


class _Step(Struct):
    agent_result: Spent | None = None
    exception_info: _Exception | None = None


class _Timing(Struct):
    started_at: str | None = None
    finished_at: str | None = None


class TrialResult(_Timing):
    """The parts of the file that effortgate uses, under Harbor's names."""

    id: str | None = None
    trial_name: str | None = None
    task_name: str | None = None
    source: str | None = None
    config: _Config | None = None
    agent_info: _AgentInfo | None = None
    agent_result: Spent | None = None
    agent_execution: _Timing | None = None
    verifier: _Timing | None = None
    verifier_result: _VerifierResult | None = None
    exception_info: _Exception | None = None
    step_results: list[_Step] | None = None

    @property
    def identity(self) -> str | None:
        return self.id or self.trial_name

    @property
    def agent_name(self) -> str | None:
        return (self.agent_info.name if self.agent_info else None) or self._asked.name

    @property
    def model(self) -> str | None:
        model_info = self.agent_info.model_info if self.agent_info else None
        return (model_info.name if model_info else None) or self._asked.model_name

    @property
    def asked_effort(self) -> object:
        options = self._asked.kwargs or {}
        return next((options[name] for name in _EFFORT_OPTIONS if options.get(name) is not None), None)

    @property
    def rewards(self) -> dict[str, float]:
        return (self.verifier_result.rewards if self.verifier_result else None) or {}

    @property
    def working_time(self) -> _Timing:
        """The agent's own time, without the sandbox's and the verifier's, where the result tells them apart."""
        return self.agent_execution or self

    @property
    def spent(self) -> Spent:
        if self.agent_result:
            return self.agent_result
        steps = [step.agent_result for step in self.step_results or () if step.agent_result]
        # A total is unknown where any step's share of it is.
        columns = zip(*map(msgspec.structs.astuple, steps), strict=True)
        return Spent(*(None if None in column else sum(column) for column in columns))

    @property
    def has_crashed(self) -> bool:
        return any(exception.exception_type == failures.CRASH for exception in self._exceptions)

    def ending(self, cause_of_crash: Ending | None) -> Ending | None:
        """The gravest failure in any step, or None without one. `cause_of_crash` is what its other files say."""
        endings = [exception.ending(cause_of_crash) for exception in self._exceptions]
        if endings and self.verifier and not self.rewards and not self._was_cancelled:
            # Harbor keeps only the first exception, so the verifier's own shows only in the missing reward.
            endings.append(failures.INFRASTRUCTURE)
        return max(endings, key=lambda ending: values.STATUSES.index(ending.status), default=None)

    def reward(self, ending: Ending | None) -> float | None:
        """The verifier's. An arm that failed before it could be verified scores 0, as it does in Harbor's own means."""
        if len(self.rewards) == 1:
            return next(iter(self.rewards.values()))
        if self.rewards:
            return self.rewards.get("reward")
        is_unverified = self.config and self.config.verifier and self.config.verifier.disable
        if ending is None or ending.status == "infra_failure" or self._was_cancelled or is_unverified:
            return None
        return 0.0

    @property
    def _asked(self) -> _AgentConfig:
        return (self.config.agent if self.config else None) or _AgentConfig()

    @property
    def _exceptions(self) -> list[_Exception]:
        raised = [self.exception_info, *(step.exception_info for step in self.step_results or ())]
        return [exception for exception in raised if exception]

    @property
    def _was_cancelled(self) -> bool:
        return any(exception.exception_type == failures.CANCELLED for exception in self._exceptions)


def load_result(path: Path) -> TrialResult:
    try:
        return msgspec.convert(load_document(path), TrialResult)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"is not a valid trial result: {error}", path) from None
