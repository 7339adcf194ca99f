"""How a trial ended: with a failure of the arm's own, which is a result, or with one that says nothing of the arm."""

import json
import os
import re
from pathlib import Path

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
    own_failure_in,
    quota_in,
)
from effortgate.tracking.harnesses.threads import Ending

TIMEOUT = Ending("timeout")
INFRASTRUCTURE = Ending("infra_failure")
CRASH = "NonZeroAgentExitCodeError"
CANCELLED = "CancelledError"
_OWN_FAILURES = {
    "AgentTimeoutError": TIMEOUT,
    "AgentSafetyRefusalError": REFUSAL,
    "ContentPolicyViolationError": REFUSAL,
    "ContextLengthExceededError": FULL_CONTEXT,
    "ContextWindowExceededError": FULL_CONTEXT,
    "OutputLengthExceededError": OUTPUT_LIMIT,
    "OutputTokenExceededError": OUTPUT_LIMIT,
    CRASH: INTERRUPTED,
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


def ending_of_exception(name: str, has_valid_reward: bool | None) -> Ending:
    """`has_valid_reward` is Harbor's own judgement, which a job can override and older versions do not write."""
    if name == CANCELLED:
        return INTERRUPTED
    if name in _OWN_FAILURES and has_valid_reward is not False:
        return _OWN_FAILURES[name]
    if has_valid_reward:
        return INTERRUPTED
    return _PROVIDERS_FAILURES.get(name, INFRASTRUCTURE)


def cause_of_crash(output: str) -> Ending | None:
    """Why a client exited with an error, if its last event says so. Older Harbors call even a used-up quota a crash.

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
    """The last of what a client printed. The copy in the trial's result is cut off before that."""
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
