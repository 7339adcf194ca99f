"""Trying a request again when a server says that it is busy.

MLflow's own retries are turned off: they wait as long as a server asks, and repeat requests that may have succeeded.
"""

import traceback
from collections.abc import Callable
from functools import partial
from time import sleep
from typing import Any, TypeVar

BUSY = (429, 503)
PAUSES = (1.0, 2.0, 4.0)
"""Seconds before each further try, where the server names no time."""
LONGEST_PAUSE = 30.0
"""If a server asks for more, the work is left to a later sync."""

T = TypeVar("T")


class ServerBusyError(OSError):
    """A server that stayed busy."""


def patiently(request: Callable[[], T], again: Callable[[], T] | None = None) -> T:
    """The result of a request, tried a few times. `again` stands in for one that is not safe to repeat as it is."""
    pauses = list(PAUSES)
    while True:
        try:
            return request()
        except Exception as error:
            response = _response_in(error)
            if response is None or response.status not in BUSY:
                raise
            busy = f"the server is busy ({response.status})"
            if not pauses:
                raise ServerBusyError(f"{busy}, and still was after {len(PAUSES) + 1} tries") from None
            pause = _asked_pause(response, otherwise=pauses.pop(0))
            if pause > LONGEST_PAUSE:
                raise ServerBusyError(f"{busy}, and asks to be left alone for {pause:,.0f} seconds") from None
        sleep(pause)
        request = again or request


class PatientClient:
    """MLflow's client, with each of its methods called `patiently`."""

    def __init__(self, client: Any) -> None:
        self.once = client
        """The client itself."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(self.once, name)
        return lambda *arguments, **options: patiently(partial(method, *arguments, **options))


def _response_in(error: BaseException | None) -> Any:
    """The HTTP response behind an error. MLflow's errors do not keep it, but the function that raised was given it."""
    from urllib3 import HTTPResponse

    while error is not None and error.__traceback__:
        raised_in, _ = list(traceback.walk_tb(error.__traceback__))[-1]
        response = raised_in.f_locals.get("response")
        response = getattr(response, "raw", response)  # that of `requests` wraps that of urllib3
        if isinstance(response, HTTPResponse):
            return response
        error = error.__context__
    return None


def _asked_pause(response: Any, otherwise: float) -> float:
    from urllib3.exceptions import InvalidHeader
    from urllib3.util import Retry

    try:
        asked = Retry().get_retry_after(response)
    except InvalidHeader:
        asked = None
    return otherwise if asked is None else asked
