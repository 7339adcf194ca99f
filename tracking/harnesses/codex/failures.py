"""Whose failure it was when a Codex turn ends on an error."""

from effortgate.tracking.harnesses import threads
from effortgate.tracking.harnesses.codex.rows import dig, text_at
from effortgate.tracking.harnesses.error_messages import own_failure_in, quota_in
from effortgate.tracking.harnesses.threads import Ending

_BY_CAUSE = {
    "context_window_exceeded": threads.FULL_CONTEXT,
    "session_budget_exceeded": threads.CAP,
    "cyber_policy": threads.REFUSAL,
    "bio_policy": threads.REFUSAL,
    "misalignment_policy_violation": threads.REFUSAL,
    "invalid_prompt": threads.REFUSAL,
    "usage_limit_exceeded": threads.QUOTA,
    "api_key_spend_limit_exceeded": threads.QUOTA,
    "project_spend_limit_exceeded": threads.QUOTA,
    "organization_spend_limit_exceeded": threads.QUOTA,
    "rate_limit_exceeded": threads.RATE_LIMIT,
    "unauthorized": threads.LOGIN,
}
_BY_HTTP_STATUS = {"401": threads.LOGIN, "403": threads.LOGIN, "429": threads.RATE_LIMIT}


def ending_of(error: object) -> Ending:
    """A finished turn's ending, from its `error`, if it has one."""
    cause = dig(error, "codex_error_info")
    if not cause:
        return threads.COMPLETED
    status = None
    if isinstance(cause, dict):  # such as {"http_connection_failed": {"http_status_code": 401}}
        cause, details = next(iter(cause.items()))
        status = dig(details, "http_status_code")
    for name, ending in _BY_CAUSE.items():
        if name.replace("_", "") == str(cause).lower().replace("_", ""):  # some versions write camel case
            return ending
    message = text_at(error, "message") or ""
    return _BY_HTTP_STATUS.get(str(status)) or own_failure_in(message) or quota_in(message) or threads.PROVIDER
