"""The `result.json` of a trial: its task, its verifier's reward, what it spent, and how it ended.

A failure of the arm's own is a result. Any other says nothing of the arm.
"""

import json
import os
import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.json_lines import load_document
from effortgate.tracking.harnesses.endings import (
    CAP,
    FULL_CONTEXT,
    INTERRUPTED,
    LOGIN,
    OUTPUT_LIMIT,
    PROVIDER,
    QUOTA,
    RATE_LIMIT,
    REFUSAL,
    Ending,
    own_failure_in,
    quota_in,
)
from effortgate.tracking.harnesses.threads import Cost, Count

_EFFORT_OPTIONS = ("reasoning_effort", "effort")
"""What Harbor's agents call the option."""

_TIMEOUT = Ending("timeout")
_INFRASTRUCTURE = Ending("infra_failure")
_CRASH = "NonZeroAgentExitCodeError"
_CANCELLED = "CancelledError"
_OWN_FAILURES = {
    "AgentTimeoutError": _TIMEOUT,
    "AgentSafetyRefusalError": REFUSAL,
    "ContentPolicyViolationError": REFUSAL,
    "ContextLengthExceededError": FULL_CONTEXT,
    "ContextWindowExceededError": FULL_CONTEXT,
    "OutputLengthExceededError": OUTPUT_LIMIT,
    "OutputTokenExceededError": OUTPUT_LIMIT,
    _CRASH: INTERRUPTED,
}
_PROVIDERS_FAILURES = {
    "ApiUsageLimitError": QUOTA,
    "ApiRateLimitError": RATE_LIMIT,
    "RateLimitError": RATE_LIMIT,
    "AgentAuthenticationError": LOGIN,
    "AuthenticationError": LOGIN,
}
_PROVIDERS_WORDS = {
    RATE_LIMIT: re.compile(r"rate[ _]limit|too many requests|\b429\b", re.I),
    LOGIN: re.compile(r"unauthori[sz]ed|authentication|api key|log ?in again|\b401\b", re.I),
    PROVIDER: re.compile(r"overloaded|at capacity|server error|stream disconnected|(?:status|error):? 5\d\d\b", re.I),
}
_TAIL_BYTES = 16 * 1024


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


class _SourceTrial(Struct):
    action: str | None = None
    trial_id: str | None = None
    path: str | None = None


class _Config(Struct):
    source_trial: _SourceTrial | None = None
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
        if self.exception_type == _CRASH and has_valid_reward is not False:
            cause = cause or cause_of_crash(self.exception_message or "")
            if cause:
                return cause
        return _ending_of_exception(self.exception_type, has_valid_reward)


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
    def regraded(self) -> _SourceTrial | None:
        """The trial whose work this one only grades again."""
        source = self.config.source_trial if self.config else None
        return source if source and source.action == "regrade" else None

    @property
    def identity(self) -> str | None:
        return (self.regraded.trial_id if self.regraded else None) or self.id or self.trial_name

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
        return any(exception.exception_type == _CRASH for exception in self._exceptions)

    def ending(self, cause: Ending | None) -> Ending | None:
        """The gravest failure in any step, or None without one. `cause` is what its other files say of a crash."""
        endings = [exception.ending(cause) for exception in self._exceptions]
        if endings and self.verifier and not self.rewards and not self._was_cancelled:
            # Harbor keeps only the first exception, so the verifier's own shows only in the missing reward.
            endings.append(_INFRASTRUCTURE)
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
        return any(exception.exception_type == _CANCELLED for exception in self._exceptions)


def load_result(path: Path) -> TrialResult:
    try:
        return msgspec.convert(load_document(path), TrialResult)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"is not a valid trial result: {error}", path) from None


def _ending_of_exception(name: str, has_valid_reward: bool | None) -> Ending:
    """`has_valid_reward` is Harbor's own judgement, which a job can override and older versions do not write."""
    if name == _CANCELLED:
        return INTERRUPTED
    if name in _OWN_FAILURES and has_valid_reward is not False:
        return _OWN_FAILURES[name]
    if has_valid_reward:
        return INTERRUPTED
    return _PROVIDERS_FAILURES.get(name, _INFRASTRUCTURE)


def cause_of_crash(output: str) -> Ending | None:
    """Why a harness exited with an error, if its last event says so. Older Harbors call even a used-up quota a crash.

    Only that event is read: the rest is the task and its tools' output, which may speak of anything.
    """
    for line in reversed(output.splitlines()):
        try:
            event = json.loads(line)
        except (ValueError, RecursionError):
            continue
        if isinstance(event, dict):
            is_error = event.get("type") in ("error", "turn.failed") or event.get("is_error") is True
            said = [event.get(key) for key in ("error", "message", "result", "subtype")]
            return _ending_in(str(said)) if is_error else None
    return None


def end_of_output(path: Path) -> str:
    """The last of what a harness printed. The copy in the trial's result is cut off before that."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
            return file.read().decode(errors="replace")
    except (OSError, ValueError):
        return ""


def _ending_in(message: str) -> Ending | None:
    if "error_max_" in message:  # of turns, or of its budget
        return CAP
    if ending := own_failure_in(message) or quota_in(message):
        return ending
    return next((ending for ending, words in _PROVIDERS_WORDS.items() if words.search(message)), None)
