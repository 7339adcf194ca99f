"""How a turn can end, and whose failure a provider's error message tells of."""

import re
from typing import NamedTuple


class Ending(NamedTuple):
    """How a turn ended."""

    status: str
    failure: str | None = None


COMPLETED = Ending("completed")
INTERRUPTED = Ending("interrupted")

# The arm's own failures are results: they are scored, and their cost counts.
FULL_CONTEXT = Ending("completed", "context")
OUTPUT_LIMIT = Ending("completed", "output_limit")
REFUSAL = Ending("completed", "refusal")
CAP = Ending("completed", "cap")

# These say nothing about the arm.
QUOTA = Ending("infra_failure", "quota")
RATE_LIMIT = Ending("infra_failure", "rate_limit")
LOGIN = Ending("infra_failure", "login")
PROVIDER = Ending("infra_failure", "provider")

# Harnesses pass a provider's messages on in much the same words.
_OWN_FAILURES = {
    FULL_CONTEXT: (
        r"(?:prompt|input|conversation) (?:is )?too long|context[ _](?:window|length|limit)|request[ _]too[ _]large"
        r"|exceeds the maximum number of tokens|autocompact is thrashing"
    ),
    OUTPUT_LIMIT: r"output token maximum|max_output_tokens",
    REFUSAL: r"usage polic|content[ _](?:filter|policy)|safeguards flagged",
}
_QUOTA = r"quota|credit balance|(?:usage|spend|weekly|hour)[ _]limit|hit your .{0,20}limit|out of .{0,9}usage"


def own_failure_in(message: str) -> Ending | None:
    """The failure of the arm itself that a message tells of, if any."""
    return next((ending for ending, words in _OWN_FAILURES.items() if re.search(words, message, re.I)), None)


def ending_of_error(message: str, status: object = None) -> Ending:
    """For a request that failed. Without its HTTP status, the message may give that."""
    if status is None and (stated := re.search(r"(?:^|\(|(?:status|code|HTTP)\W{1,3})(4\d\d)\b", message)):
        status = stated[1]
    if str(status) == "429" or re.search(r"rate[ _]limit", message, re.I):
        return quota_in(message) or RATE_LIMIT
    if str(status) in ("401", "403"):
        return LOGIN
    return own_failure_in(message) or quota_in(message) or PROVIDER


def quota_in(message: str) -> Ending | None:
    """Tells a used-up quota, which lasts for hours, from a rate limit, which passes."""
    return QUOTA if re.search(_QUOTA, message, re.I) else None
