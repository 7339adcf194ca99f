"""Finding the rows of a table that scored nothing because the provider failed, which says nothing of their arm."""

import re
from collections.abc import Iterable

from effortgate.tracking.formats.tables.grid import Cell, as_text
from effortgate.tracking.formats.tables.privacy import words_of
from effortgate.tracking.harnesses.endings import own_failure_in

_ABOUT_ERRORS = {"error", "errors", "err", "exception", "failure", "reason", "status"}
_EXCEPTION = (
    r"(?:Api)?(?:RateLimit|UsageLimit)\w*|(?:Agent)?AuthenticationError|InternalServerError|OverloadedError"
    r"|ServiceUnavailable\w*|API(?:Connection|Timeout)Error|BadGateway\w*|ThrottlingException|ResourceExhausted\w*"
)
_STATUS = r"401|402|429|50[0234]|529"
_PHRASE = (
    r"rate[ _-]?limit|too many requests|overloaded|insufficient[ _](?:quota|credits?|balance)|credit balance"
    r"|quota[ _](?:exceeded|exhausted)|exceeded your (?:current )?quota|usage[ _]limit|resource[ _]exhausted"
    r"|service[ _]unavailable|bad[ _]gateway|gateway[ _]time-?out|internal[ _]server[ _]error|server_error"
    r"|(?:invalid|incorrect|missing)[ _](?:x-)?api[ _-]?key|authentication[ _](?:error|failed)|unauthori[sz]ed"
    r"|(?:provider|upstream)[ _](?:returned )?error|^(?:\w+\.)*api_?error\b|^connection error"
    r"|^request timed out|hit your (?:\w+ )?limit"
)
_IN_ANY_COLUMN = re.compile(
    rf"^\W*(?:error\W+)?(?:(?:\w+\.)*(?:{_EXCEPTION})\s*(?:[:(]|$)|(?:API error|error code)\W+(?:{_STATUS})\b"
    rf"|(?<=error: )(?:{_STATUS})\b)",
    re.I,
)
"""A cell that is nothing but a provider's error, as where a script saves the exception in place of the reply."""
_UNDER_A_TELLING_NAME = re.compile(
    rf"\b(?:{_EXCEPTION})|{_PHRASE}|(?:^|(?:error|status|code|HTTP)\W{{1,4}})(?:{_STATUS})\b", re.I
)
_OF_THE_TASK = re.compile(r"assert|expected|\bFAILED\b(?-i: \S+::)|\btest_\w", re.I)
"""A task may be about rate limits itself, and then its failing tests speak of them."""
_CHARACTERS_LOOKED_AT = 1000


def providers_errors(header: str, cells: Iterable[Cell]) -> set[Cell]:
    """Those of a column's cells that tell of a failure of the provider, or of the account with it."""
    sign = _IN_ANY_COLUMN if _ABOUT_ERRORS.isdisjoint(words_of(header)) else _UNDER_A_TELLING_NAME
    texts = ((cell, as_text(cell)[:_CHARACTERS_LOOKED_AT]) for cell in cells)
    return {
        cell for cell, text in texts if sign.search(text) and not (own_failure_in(text) or _OF_THE_TASK.search(text))
    }
