"""Whose failure it was when gptme ends on an error."""

from effortgate.tracking.harnesses.error_messages import own_failure_in, quota_in
from effortgate.tracking.harnesses.threads import LOGIN, PROVIDER, RATE_LIMIT, Ending


def ending_of(error_class: str, message: str) -> Ending:
    """gptme picks the class by looking for digits in the message, so a count of tokens can pass for a 401."""
    if error_class == "rate_limit":
        return quota_in(message) or RATE_LIMIT
    return own_failure_in(message) or quota_in(message) or (LOGIN if error_class == "auth_error" else PROVIDER)
