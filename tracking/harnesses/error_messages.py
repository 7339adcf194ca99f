"""What a provider's error message says about whose failure it was. Clients pass these on in much the same words."""

import re

from effortgate.tracking.harnesses.threads import FULL_CONTEXT, OUTPUT_LIMIT, QUOTA, REFUSAL, Ending

_OWN_FAILURES = {
    FULL_CONTEXT: re.compile(
        r"(?:prompt|input|conversation) (?:is )?too long|context[ _](?:window|length|limit)|request[ _]too[ _]large"
        r"|exceeds the maximum number of tokens|autocompact is thrashing",
        re.I,
    ),
    OUTPUT_LIMIT: re.compile(r"output token maximum|max_output_tokens", re.I),
    REFUSAL: re.compile(r"usage polic|content[ _](?:filter|policy)|safeguards flagged", re.I),
}
_QUOTA = re.compile(
    r"quota|credit balance|(?:usage|spend|weekly|hour)[ _]limit|hit your .{0,20}limit|out of .{0,9}usage", re.I
)


def own_failure_in(message: str) -> Ending | None:
    """The failure of the arm itself that a message tells of, if any."""
    return next((ending for ending, words in _OWN_FAILURES.items() if words.search(message)), None)


def quota_in(message: str) -> Ending | None:
    """Tells a used-up quota, which lasts for hours, from a rate limit, which passes."""
    return QUOTA if _QUOTA.search(message) else None
